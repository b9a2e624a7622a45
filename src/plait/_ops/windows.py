"""Convolution and pooling: products and reductions over a view that slides a window along some axes."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from plait._engine.blocks import block
from plait._engine.ir.sizes import Size, fix, product, quotient, same
from plait._engine.ir.views import View, fresh
from plait._engine.tracing.primitives import (
    apply,
    contract,
    contract_windows,
    copy,
    largest_in_windows,
    reshape,
    total,
    view_of,
    write,
)
from plait._ops.common import Operand, result
from plait._ops.reductions import average
from plait._ops.shapes import padded

if TYPE_CHECKING:
    from plait._ops.tensor import Tensor

Sizes: TypeAlias = int | Sequence[int]

_WIDE = 48  # floats in a row of a window


class Window(NamedTuple):
    """How a window slides along one axis."""

    width: int
    stride: int
    padding: int
    dilation: int

    @property
    def reach(self) -> int:
        return (self.width - 1) * self.dilation


class Windows:
    """One `Window` for each axis. As an argument of a block it is all part of the signature."""

    def __init__(self, rank: int, width: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes = 1) -> None:
        settings = [for_each_axis(sizes, rank) for sizes in (width, stride, padding, dilation)]
        self.each = tuple(map(Window._make, zip(*settings, strict=True)))
        if any(min(w.width, w.stride, w.dilation) < 1 or w.padding < 0 for w in self.each):
            raise ValueError(f"widths, strides and dilations must be positive, and padding not negative: {self.each}")
        self._hash = hash(self.each)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Windows) and self.each == other.each

    def check_rank(self, view: View) -> None:
        rank = len(self.each)
        if view.rank not in (rank + 1, rank + 2):
            layout = "length" if rank == 1 else "height, width"
            raise ValueError(f"expected [{layout}, channels] or [n, {layout}, channels], but found shape {view.shape}")

    def counts(self, view: View) -> list[Size]:
        """How many windows fit along each of the axes before the last."""
        self.check_rank(view)
        rank = len(self.each)
        room = [
            size + 2 * w.padding - w.reach - 1 for size, w in zip(view.shape[-1 - rank : -1], self.each, strict=True)
        ]
        if any(size < 0 for size in room):
            spans = tuple(w.reach + 1 for w in self.each)
            raise ValueError(f"an input of shape {view.shape} is too small for a window of {spans}: pad it")
        return [quotient(size, w.stride) + 1 for size, w in zip(room, self.each, strict=True)]

    def over(self, view: View, padding_value: float) -> View:
        """[..., which window, where in it, channels], with one axis of each for each that slides."""
        counts, rank = self.counts(view), len(self.each)
        first = view.rank - 1 - rank
        return self.cut(padded(view, {first + i: w.padding for i, w in enumerate(self.each)}, padding_value), counts)

    def cut(self, view: View, counts: Sequence[Size]) -> View:
        """The same, for a view that has its padding."""
        rank = len(self.each)
        first = view.rank - 1 - rank
        for i, (count, w) in enumerate(zip(counts, self.each, strict=True)):
            view = view.windows(first + i, count, w.width, w.stride, w.dilation).move(first + i + 1, first + rank + i)
        return view


def for_each_axis(sizes: Sizes, rank: int) -> list[int]:
    numbers = list(sizes) if isinstance(sizes, tuple | list) else [sizes] * rank
    if len(numbers) != rank:
        raise ValueError(f"expected one number or {rank}, but found {sizes}")
    return [operator.index(number) for number in numbers]  # type: ignore[arg-type]


def _check_channels(view: View, channels: Size) -> None:
    if view.shape[-1] != channels:
        raise ValueError(f"expected {channels} channels on the last axis, but found shape {view.shape}")


def _split(view: View, axis: int, groups: int) -> View:
    """One axis as two: which group, and where in it."""
    size = fix(view.shape[axis]) // groups
    return view.windows(axis, groups, size, size)


@block
def convolve(x: Operand, weight: Tensor, bias: Tensor | None, windows: Windows, groups: int) -> Tensor:
    """The weight is [out channels, in channels / groups, window...], as PyTorch's is."""
    view, filters, rank, groups = view_of(x), view_of(weight), len(windows.each), int(groups)
    windows.counts(view)
    outputs, inputs = filters.shape[:2]
    _check_channels(view, inputs * groups)
    if groups > 1:
        out = _convolve_groups(view, filters, windows, groups)
        return result(out if bias is None else apply("add", out, bias))
    first = windows.each[0]
    if rank == 1 and first.stride == 1 and first.padding <= first.reach and outputs <= inputs:
        return result(_multiply_then_slide(view, filters, view_of(0.0 if bias is None else bias), first))
    return result(_slide_then_multiply(view, filters, None if bias is None else view_of(bias), windows))


def _slide_then_multiply(view: View, filters: View, bias: View | None, windows: Windows) -> View:
    rank = len(windows.each)
    patches = windows.over(view if same(view.strides[-1], 1) else copy(view), 0)
    filters = filters.move(1, rank + 1)
    if rank == 1:  # A sequence is a picture of one row.
        patches, filters = patches.insert(patches.rank - 2).insert(patches.rank - 3), filters.insert(1)
    # With the outputs innermost, the filters' gradient fills whole vectors however few the inputs.
    is_narrow = filters.shape[2] * filters.shape[3] < _WIDE
    filters = copy(filters.move(0, 3)).move(3, 0) if is_narrow else copy(filters)
    out = contract_windows(patches, filters, bias)
    return out.without([out.rank - 3]) if rank == 1 else out


def _convolve_groups(view: View, filters: View, windows: Windows, groups: int) -> View:
    rank, last = len(windows.each), view.rank - 1
    patches = windows.over(view, 0)
    positions, outputs = patches.shape[:last], filters.shape[0]
    if filters.shape[1] == 1:  # Depthwise: products of one channel would leave the vectors empty.
        taps = _split(copy(filters.select(1, 0).move(0, rank)), rank, groups)  # [window..., groups, outputs of each]
        patches = patches.append(taps.shape[-1])
        out = total(range(last, last + rank), patches, taps, function="multiply")
        return reshape(out, (*positions, outputs))
    depth = product(filters.shape[1:])
    patches = _split(patches, last + rank, groups).move(last + rank, last)  # [..., groups, window..., inputs]
    patches = reshape(copy(patches), (*positions, groups, 1, depth))
    rows = _split(reshape(copy(filters.move(1, rank + 1)), (outputs, depth)), 0, groups)
    return reshape(contract(patches, rows), (*positions, outputs))


@block
def convolve_transposed(
    x: Operand, weight: Tensor, bias: Tensor | None, windows: Windows, groups: int, output_padding: tuple[int, ...]
) -> Tensor:
    """Each position adds its filters into a window. The weight is [in channels, out channels / groups, window...]."""
    view, filters, rank, groups = view_of(x), view_of(weight), len(windows.each), int(groups)
    windows.check_rank(view)
    _check_channels(view, filters.shape[0])
    if not all(0 <= extra < max(w.stride, w.dilation) for extra, w in zip(output_padding, windows.each, strict=True)):
        raise ValueError(f"output_padding must be from 0 to below the stride or the dilation, not {output_padding}")
    last, first = view.rank - 1, view.rank - 1 - rank
    counts = view.shape[first:last]
    sizes = [
        (count - 1) * w.stride + w.reach + 1 + int(extra)
        for count, w, extra in zip(counts, windows.each, output_padding, strict=True)
    ]
    if any(count < 1 or size <= 2 * w.padding for count, size, w in zip(counts, sizes, windows.each, strict=True)):
        raise ValueError(f"an input of shape {view.shape} leaves no output once the padding is taken off")
    columns = reshape(copy(filters.move(1, rank + 1)), (filters.shape[0], product(filters.shape[1:])))
    columns = _split(columns, 0, groups).move(1, 2)  # [groups, window and outputs, inputs]
    products = contract(_split(view, last, groups).insert(last + 1), columns)
    products = reshape(products, (*view.shape[:-1], groups, *filters.shape[2:], filters.shape[1]))
    full = fresh((*view.shape[:first], *sizes, groups * filters.shape[1]))
    write(full, view_of(0.0 if bias is None else bias))
    targets = _split(windows.cut(full, counts), last + rank, groups)
    write(targets, products.move(last, last + rank), accumulate=True)
    for axis, (size, w) in enumerate(zip(sizes, windows.each, strict=True), first):
        full = full.narrow(axis, w.padding, size - 2 * w.padding)
    return result(full)


def _multiply_then_slide(view: View, filters: View, bias: View, window: Window) -> View:
    """Multiply each row by all the filters' columns, and add each product where it belongs.

    With fewer outputs than inputs this moves less than cutting patches does, and padding costs no arithmetic.
    """
    (outputs, inputs, _), axis = filters.shape, view.rank - 2
    length = view.shape[axis]
    columns = reshape(filters.move(2, 0), (window.width * outputs, inputs))
    products = reshape(contract(view.insert(axis + 1), columns), (*view.shape[:-1], window.width, outputs))
    full = fresh((*view.shape[:axis], length + window.reach, outputs))
    write(full, bias)
    for position in range(window.width):
        start = window.reach - position * window.dilation
        write(full.narrow(axis, start, length), products.select(axis + 1, position), accumulate=True)
    return full.narrow(axis, window.reach - window.padding, length - window.reach + 2 * window.padding)


@block
def pool(x: Operand, windows: Windows, by_max: bool) -> Tensor:
    if any(2 * w.padding > w.width for w in windows.each):
        raise ValueError(f"the padding of a pool can be at most half of its width: {windows.each}")
    view = windows.over(view_of(x), -float("inf") if by_max else 0)
    axes = list(range(view.rank - 1 - len(windows.each), view.rank - 1))
    return result(largest_in_windows(view, len(axes)) if by_max else average(axes, view).without(axes))


_cached_windows = functools.lru_cache(64)(Windows)


def _pooling_windows(width: Sizes, stride: Sizes | None, padding: Sizes) -> Windows:
    stride = width if stride is None else stride
    make = _cached_windows if type(width) is type(stride) is type(padding) is int else Windows
    return make(2, width, stride, padding)


def max_pool2d(x: Operand, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0) -> Tensor:
    """The largest value in each window of `[height, width, channels]`. The stride is the window's size by default."""
    return pool(x, _pooling_windows(kernel_size, stride, padding), True)


def avg_pool2d(x: Operand, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0) -> Tensor:
    """The mean of each window of `[height, width, channels]`. Padding counts as zeros."""
    return pool(x, _pooling_windows(kernel_size, stride, padding), False)
