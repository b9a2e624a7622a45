"""Ops that make, join, cut and rearrange tensors."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from plait import _core
from plait._engine import primitives
from plait._engine.blocks import block
from plait._engine.leaves import as_array, leaf
from plait._engine.primitives import as_one_of, fill, view_of, write
from plait._engine.sizes import Size, Symbol, Unknown, fix, is_constant, is_length, product, quotient, smaller
from plait._engine.views import Kind, Shape, View, fresh
from plait._ops import reductions
from plait._ops.common import Operand, axis_of, result

if TYPE_CHECKING:
    from plait._ops.tensor import Tensor


def as_shape(sizes: tuple[Any, ...]) -> tuple[int, ...]:
    """`f(2, 3)` and `f((2, 3))` mean the same."""
    shape = tuple(sizes[0]) if len(sizes) == 1 and isinstance(sizes[0], tuple | list) else sizes
    if len(shape) > _core.MAX_RANK:
        raise ValueError(f"a tensor cannot have more than {_core.MAX_RANK} axes, and this would have {len(shape)}")
    return shape


def _whole_numbers(shape: tuple[Any, ...]) -> list[Size]:
    return [size if isinstance(size, Symbol) else operator.index(size) for size in shape]


def zeros(*shape: int | Sequence[int]) -> Tensor:
    """A tensor of zeros."""
    return full(as_shape(shape), "0")


def ones(*shape: int | Sequence[int]) -> Tensor:
    """A tensor of ones."""
    return full(as_shape(shape), "1")


@block
def full(shape: tuple[int, ...], value: str) -> Tensor:
    """The value is given as text, which makes it part of the signature."""
    sizes = _whole_numbers(shape)
    if any(size < 0 for size in sizes):
        raise ValueError(f"a shape cannot have a negative size, as {shape} does")
    if sizes and not is_length(sizes[-1]):
        sizes[-1] = fix(sizes[-1])  # a width
    return result(fill(fresh(tuple(sizes)), float(value)))


@block
def reshape(x: Operand, shape: tuple[int, ...]) -> Tensor:
    view, sizes = view_of(x), _whole_numbers(shape)
    for axis, size in enumerate(sizes):
        # A number that is one of the tensor's lengths stands for it. Any other, but for the first, is a width.
        if not is_length(size) and size != -1:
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


def padded(view: View, padding: dict[int, int], value: float) -> View:
    """With `padding[axis]` more elements at both ends of each of those axes."""
    if not any(padding.values()):
        return view
    out = inside = fill(fresh(tuple(size + 2 * padding.get(axis, 0) for axis, size in enumerate(view.shape))), value)
    for axis, amount in padding.items():
        inside = inside.narrow(axis, amount, view.shape[axis])
    write(inside, view)
    return out
