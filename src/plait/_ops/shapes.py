"""Ops that make, join, cut and rearrange tensors."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, get_args

from plait import _core
from plait._engine.blocks import block
from plait._engine.ir.sizes import (
    Size,
    Symbol,
    Unknown,
    fix,
    is_constant,
    is_length,
    larger,
    product,
    quotient,
    smaller,
)
from plait._engine.ir.views import Kind, Shape, View, fresh
from plait._engine.tracing import primitives
from plait._engine.tracing.leaves import as_array, check_integers, leaf
from plait._engine.tracing.primitives import apply, as_one_of, count_up, fill, integers, view_of, write
from plait._ops import reductions
from plait._ops.common import Axes, Operand, axes_of, axis_of, result

if TYPE_CHECKING:
    from plait._ops.tensor import Tensor

PadMode: TypeAlias = Literal["constant", "edge", "reflect", "wrap"]


def as_shape(sizes: tuple[Any, ...]) -> tuple[int, ...]:
    """`f(2, 3)` and `f((2, 3))` mean the same."""
    shape = tuple(sizes[0]) if len(sizes) == 1 and isinstance(sizes[0], tuple | list) else sizes
    if len(shape) > _core.MAX_RANK:
        raise ValueError(f"a tensor cannot have more than {_core.MAX_RANK} axes, and this would have {len(shape)}")
    return shape


def whole_numbers(numbers: Iterable[Any]) -> list[Size]:
    return [number if isinstance(number, Symbol) else operator.index(number) for number in numbers]


def sizes_of(shape: tuple[Any, ...]) -> list[Size]:
    sizes = whole_numbers(shape)
    if any(size < 0 for size in sizes):
        raise ValueError(f"a shape cannot have a negative size, as {shape} does")
    return sizes


def zeros(*shape: int | Sequence[int]) -> Tensor:
    """A tensor of zeros."""
    return full(as_shape(shape), "0")


def ones(*shape: int | Sequence[int]) -> Tensor:
    """A tensor of ones."""
    return full(as_shape(shape), "1")


@block
def full(shape: tuple[int, ...], value: str) -> Tensor:
    """The value is given as text, which makes it part of the signature."""
    sizes = sizes_of(shape)
    if sizes and not is_length(sizes[-1]):
        sizes[-1] = fix(sizes[-1])  # a width
    return result(fill(fresh(tuple(sizes)), float(value)))


@block
def arange(start: float, stop: float | None = None, step: float = 1) -> Tensor:
    """The numbers from `start` up to but not including `stop`; or, given one, from zero. Integers give integers."""
    if stop is None:
        start, stop = 0, start
    if not all(isinstance(number, int | float) for number in (start, stop, step)):
        raise TypeError(f"arange takes Python numbers, not {start!r}, {stop!r} and {step!r}")
    if step == 0:
        raise ValueError("the step of arange cannot be zero")
    if not (isinstance(start, int) and isinstance(stop, int) and isinstance(step, int)):
        positions = count_up(max(math.ceil((stop - start) / step), 0))
        return result(apply("add", apply("multiply", positions, step), start))
    count = larger(-quotient(start - stop, fix(step)), 0)
    span = larger(count - 1, 0) * step
    check_integers(smaller(span, 0), larger(span, 0))
    values = apply("add", apply("multiply", count_up(count), step), start)
    return result(integers(values, (start + smaller(span, 0), start + larger(span, 0))))


@block
def reshape(x: Operand, shape: tuple[int, ...]) -> Tensor:
    view, sizes = view_of(x), whole_numbers(shape)
    for axis, size in enumerate(sizes):
        # A number that is one of the tensor's lengths stands for it. Any other, but for the first, is a width.
        if not is_constant(size) and not is_length(size) and size != -1:
            is_a_length = any(not is_constant(n) and n == size for n in view.shape)
            sizes[axis] = size if is_a_length or axis == 0 else fix(size)
    unknown = [axis for axis, size in enumerate(sizes) if size == -1]
    known = product(size for axis, size in enumerate(sizes) if axis not in unknown)
    if len(unknown) == 1 and known > 0:
        sizes[unknown[0]] = quotient(view.size, known)
    if any(size < 0 for size in sizes) or product(sizes) != view.size:
        raise ValueError(f"cannot reshape a tensor of shape {view.shape} into {shape}")
    return result(primitives.reshape(view, tuple(sizes)))


def transpose(x: Operand, axes: Sequence[int] | None = None) -> Tensor:
    """Put the axes in the given order; by default, reverse them."""
    return _transpose(x, None if axes is None else tuple(axes))


@block
def _transpose(x: Operand, axes: tuple[int, ...] | None) -> Tensor:
    view = view_of(x)
    order = list(range(view.rank))[::-1] if axes is None else [axis_of(view, axis) for axis in axes]
    if sorted(order) != list(range(view.rank)):
        raise ValueError(f"axes {axes} are not an order of the axes of shape {view.shape}")
    return result(view.permute(order))


def flip(x: Operand, axis: int | Sequence[int] | None = None) -> Tensor:
    """Reverse the order along some axes; by default, along all."""
    return _flip(x, _as_tuples(axis))


@block
def _flip(x: Operand, axis: Axes) -> Tensor:
    view = view_of(x)
    for number in axes_of(view, axis):
        view = view.flip(number)
    return result(view)


@block
def chunk(x: Operand, chunks: int, axis: int = 0) -> tuple[Tensor, ...]:
    """Cut into equal pieces along an axis. As in PyTorch, if they cannot be equal the last is smaller."""
    view, count = view_of(x), operator.index(chunks)
    axis = axis_of(view, axis)
    if count < 1:
        raise ValueError(f"the number of chunks must be at least 1, not {count}")
    size = view.shape[axis]
    width = quotient(size + count - 1, count)
    starts = [i * width for i in range(count) if i * width < size or size == 0]
    return tuple(result(view.narrow(axis, start, smaller(width, size - start))) for start in starts)


def _as_tensors(parts: Sequence[Operand], name: str) -> tuple[Any, ...]:
    """The others take the kind of the tensors, if that is wider, so that all can be joined as one node."""
    if not parts:
        raise ValueError(f"{name} needs at least one tensor")
    widest = min((Kind(part._kind) for part in parts if isinstance(part, _core.Handle)), default=Kind.BOOLEAN)

    def as_tensor(part: Operand) -> Any:
        array, kind = as_array(part)
        return leaf(array, min(kind, widest))

    return tuple(part if isinstance(part, _core.Handle | Unknown) else as_tensor(part) for part in parts)


def concat(tensors: Iterable[Operand], axis: int = 0) -> Tensor:
    """Join along an axis that they have."""
    parts = tuple(tensors)
    whole: Tensor | None = _core.join(parts, False) if axis == 0 else None
    return _concat(_as_tensors(parts, "concat"), axis) if whole is None else whole


def append(x: Operand, rows: Operand) -> Tensor:
    """`concat([x, rows])` for a tensor that keeps growing, such as a cache of keys and values.

    The result shares the memory of `x`, so only the new rows are copied. `x` keeps its value, and appending to it a
    second time copies it.
    """
    whole: Tensor | None = _core.append((x, rows))
    return concat([x, rows]) if whole is None else whole


def stack(tensors: Iterable[Operand], axis: int = 0) -> Tensor:
    """Join along a new axis."""
    parts = tuple(tensors)
    whole: Tensor | None = _core.join(parts, True)
    if whole is None:
        parts = _as_tensors(parts, "stack")
        whole = _core.join(parts, True)
    if whole is None:
        whole = _stack(parts)
    return whole if axis == 0 else _move_first_axis(whole, axis)


def add_n(tensors: Iterable[Operand]) -> Tensor:
    """The sum of any number of tensors of one shape. That of none is a zero."""
    parts = tuple(tensors)
    return reductions.sum(stack(parts), 0) if parts else zeros()


def joined(views: Sequence[View], axis: int) -> View:
    first = views[0]
    for view in views:
        if view.rank != first.rank or view.without([axis]).shape != first.without([axis]).shape:
            raise ValueError(f"cannot join shapes {first.shape} and {view.shape} along axis {axis}")
    shape: Shape = (*first.shape[:axis], sum(view.shape[axis] for view in views), *first.shape[axis + 1 :])
    out = as_one_of(fresh(shape), views)
    start: Size = 0
    for view in views:
        write(out.narrow(axis, start, view.shape[axis]), view)
        start = start + view.shape[axis]
    return out


@block
def _concat(parts: tuple[Tensor, ...], axis: int) -> Tensor:
    views = [view_of(part) for part in parts]
    return result(joined(views, axis_of(views[0], axis)))


@block
def _stack(parts: tuple[Operand, ...]) -> Tensor:
    views = [view_of(part) for part in parts]
    for view in views:
        if view.shape != views[0].shape:
            raise ValueError(f"expected tensors of one shape, but found {views[0].shape} and {view.shape}")
    return result(joined([view.insert(0) for view in views], 0))


@block
def _move_first_axis(x: Tensor, axis: int) -> Tensor:
    view = view_of(x)
    return result(view.move(0, axis_of(view, axis)))


def pad(
    x: Operand, pad_width: int | Sequence[Any], mode: PadMode = "constant", *, constant_values: float = 0
) -> Tensor:
    """Add elements at the ends of each axis, as `numpy.pad` does.

    `pad_width` is a pair `(before, after)` for each axis, first to last; or one pair, or one number, for them all.
    The new elements are `constant_values`, or by the other modes copies of the "edge", or a mirror image ("reflect"),
    or those of the other end ("wrap").
    """
    if isinstance(constant_values, list | tuple) or getattr(constant_values, "shape", None):
        raise ValueError(f"pad takes one constant, not {constant_values}: for several, pad once with each")
    return _pad(x, _as_tuples(pad_width), mode, constant_values)


def _as_tuples(numbers: Any) -> Any:
    """A block would take a list of numbers for a tensor."""
    return tuple(map(_as_tuples, numbers)) if isinstance(numbers, Iterable) else numbers


@block
def _pad(x: Operand, pad_width: Any, mode: PadMode, value: float) -> Tensor:
    if mode not in get_args(PadMode):
        raise ValueError(f'the mode of pad must be "constant", "edge", "reflect" or "wrap", not {mode!r}')
    view = view_of(x)
    filler = view_of(bool(value) if view.kind == Kind.BOOLEAN and value in (0, 1) else value)
    for axis, (before, after) in enumerate(_pairs(pad_width, view)):
        if is_constant(view.shape[axis]) and before + after == 0:
            continue  # a width stays a width
        ends = _end(view, axis, before, mode, filler), _end(view.flip(axis), axis, after, mode, filler).flip(axis)
        view = joined([ends[0], view, ends[1]], axis)
    return result(view)


def _pairs(pad_width: Any, view: View) -> list[list[Size]]:
    widths = pad_width if isinstance(pad_width, tuple) else (pad_width, pad_width)
    pairs = widths if all(isinstance(pair, tuple) for pair in widths) else (widths,)
    pairs = pairs * view.rank if len(pairs) == 1 else pairs
    if len(pairs) != view.rank or any(len(pair) != 2 or pair[0] < 0 or pair[1] < 0 for pair in pairs):
        raise ValueError(
            f"pad takes a pair (before, after) of numbers from 0 up for each axis of shape {view.shape}, "
            f"or one pair for all, not {pad_width}"
        )
    return list(map(whole_numbers, pairs))


def _end(view: View, axis: int, count: Size, mode: PadMode, filler: View) -> View:
    """The elements that go before the first."""
    size, shape = view.shape[axis], (*view.shape[:axis], count, *view.shape[axis + 1 :])
    if mode == "constant":
        return filler.broadcast(shape)
    needed = {"edge": 1, "reflect": count + 1, "wrap": count}[mode]
    if size < needed and count > 0:
        raise ValueError(f"axis {axis} of shape {view.shape} is too short to pad by {count} in mode {mode!r}")
    if mode == "edge":
        return view.narrow(axis, 0, 1).broadcast(shape)
    return view.narrow(axis, 1, count).flip(axis) if mode == "reflect" else view.narrow(axis, size - count, count)


def padded(view: View, padding: dict[int, int], value: float) -> View:
    """With `padding[axis]` more elements at both ends of each of those axes."""
    if not any(padding.values()):
        return view
    out = inside = fill(fresh(tuple(size + 2 * padding.get(axis, 0) for axis, size in enumerate(view.shape))), value)
    for axis, amount in padding.items():
        inside = inside.narrow(axis, amount, view.shape[axis])
    write(inside, view)
    return out
