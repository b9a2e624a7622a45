"""Indexing, by NumPy's rules."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from plait import _core
from plait._engine.blocks import block
from plait._engine.ir.sizes import Real, Size, Symbol, larger, one_if_negative, product, quotient, smaller
from plait._engine.ir.views import Kind, View
from plait._engine.tracing.interpreter import current
from plait._engine.tracing.leaves import check_integers
from plait._engine.tracing.primitives import apply, broadcast_shape, check_ids, reshape, take, view_of
from plait._ops.common import Operand, result

if TYPE_CHECKING:
    from plait._ops.tensor import Tensor


class MaskError(IndexError):
    """The shape that a boolean index gives depends on its value, so the caller must turn it into positions."""


def ids_of(ids: Any) -> View:
    """Like `view_of`, but an empty list is a list of ids."""
    view = view_of(ids)
    return view.as_kind(Kind.INTEGER) if isinstance(ids, list | tuple) and not ids else view


def take_rows(table: View, axis: int, ids: View) -> View:
    """The ids' axes take the place of the indexed one."""
    after, added = table.rank - axis - 1, ids.rank
    table = table.with_axes(table.axes[:axis] + [(1, 0)] * added + table.axes[axis:])
    return take(table, axis + added, ids.with_axes(ids.axes + [(1, 0)] * after))


@block
def lookup(table: Tensor, ids: Operand) -> Tensor:
    """Rows of a matrix. A negative id is a mistake here."""
    matrix, view = view_of(table), ids_of(ids)
    check_ids(view, 0, matrix.shape[0], "id", f"a table of {matrix.shape[0]} rows")
    return result(take_rows(matrix, 0, view))


@block
def index(x: Tensor, key: Any) -> Tensor:
    view = view_of(x)
    items = list(key) if isinstance(key, tuple) else [key]
    is_lookup = current().is_table(view) and bool(items) and isinstance(items[0], int | Symbol)
    items = [_checked(item) for item in items]
    if is_lookup or any(isinstance(item, View) for item in items):
        items = [view_of(item) if isinstance(item, int | Symbol) else item for item in items]
    listed = [position for position, item in enumerate(items) if isinstance(item, View)]
    together = listed == list(range(listed[0], listed[-1] + 1)) if listed else True

    arrays: dict[int, View] = {}
    axis = 0
    for item in _without_ellipsis(items, view):
        if item is None:
            view = view.insert(axis)
        elif isinstance(item, slice):
            view = _slice(view, axis, item)
        elif isinstance(item, View):
            size = view.shape[axis]
            check_ids(item, -size, size, "index", f"an axis of size {size}")
            arrays[axis] = item
        else:
            size = view.shape[axis]
            if not -size <= item < size:
                raise IndexError(f"index {item} is out of range for an axis of size {size}")
            view = view.select(axis, item + one_if_negative(item) * size)
            continue
        axis += 1
    return result(_gather(view, arrays, together) if arrays else view)


def _checked(item: Any) -> Any:
    if isinstance(item, _core.Handle | list | tuple):
        item = ids_of(item)
    if isinstance(item, View) and item.kind == Kind.BOOLEAN:
        raise MaskError("a block cannot index by a mask, for the shape would depend on values: use plait.where")
    if isinstance(item, bool | Real) or not (
        item is None or item is ... or isinstance(item, int | Symbol | slice | View)
    ):
        raise IndexError(f"an index is an integer, a slice, None, ... or a list or tensor of integers, not {item!r}")
    return item


def _without_ellipsis(items: list[Any], view: View) -> list[Any]:
    used = sum(item is not None and item is not ... for item in items)
    ellipses = [position for position, item in enumerate(items) if item is ...]
    if used > view.rank or len(ellipses) > 1:
        raise IndexError(f"too many indices ({used + len(ellipses)}) for a tensor of shape {view.shape}")
    at = ellipses[0] if ellipses else len(items)
    return [*items[:at], *[slice(None)] * (view.rank - used), *items[at + 1 :]]


def _slice(view: View, axis: int, bounds: slice) -> View:
    size, step = view.shape[axis], 1 if bounds.step is None else operator.index(bounds.step)
    if step == 0:
        raise ValueError("the step of a slice cannot be zero")
    lowest, highest = (0, size) if step > 0 else (-1, size - 1)

    def place(bound: Any, default: Size) -> Size:
        if bound is None:
            return default
        if not isinstance(bound, int | Symbol):
            raise IndexError(f"the bounds of a slice must be Python integers, not {type(bound).__name__}")
        return smaller(larger(bound + one_if_negative(bound) * size, lowest), highest)

    start, stop = (
        place(bounds.start, lowest if step > 0 else highest),
        place(bounds.stop, highest if step > 0 else lowest),
    )
    distance = larger(stop - start if step > 0 else start - stop, 0)
    return view.narrow(axis, start, quotient(distance + abs(step) - 1, abs(step)), step)


def _gather(view: View, arrays: dict[int, View], together: bool) -> View:
    """Several arrays of indices become one, into their axes laid end to end."""
    first, sizes = min(arrays) if together else 0, [view.shape[axis] for axis in arrays]
    others = [axis for axis in range(view.rank) if axis not in arrays]
    view = view.permute([*others[:first], *arrays, *others[first:]])
    if len(arrays) == 1:
        return take_rows(view, first, *arrays.values())
    try:
        broadcast_shape(list(arrays.values()))
    except ValueError as error:
        raise IndexError(f"the indices do not go together: {error}") from None
    check_integers(0, product(sizes) - 1)
    flat = view_of(0)
    for ids, size in zip(arrays.values(), sizes, strict=True):
        wrapped = apply("where", apply("less", ids, 0), apply("add", ids, size), ids)
        flat = apply("add", apply("multiply", flat, size), wrapped)
    merged = reshape(view, (*view.shape[:first], product(sizes), *view.shape[first + len(arrays) :]))
    return take_rows(merged, first, flat)


def masks_as_positions(shape: tuple[int, ...], key: Any) -> tuple[Any, ...]:
    """The key, with each boolean array replaced by the positions at which it is true."""
    items = [
        np.asarray(item) if isinstance(item, _core.Handle | list) and is_mask(item) else item
        for item in (key if isinstance(key, tuple) else (key,))
    ]
    spans = [item.ndim if is_mask(item) else int(item is not None and item is not ...) for item in items]
    positions: list[Any] = []
    axis = 0
    for item, span in zip(items, spans, strict=True):
        if is_mask(item) and (not span or item.shape != shape[axis : axis + span]):
            raise IndexError(f"a mask of shape {item.shape} does not fit axis {axis} of shape {shape}")
        positions += item.nonzero() if is_mask(item) else [item]
        axis += len(shape) - sum(spans) if item is ... else span
    return tuple(positions)


def is_mask(item: Any) -> bool:
    if isinstance(item, _core.Handle):
        return item._kind == Kind.BOOLEAN
    if isinstance(item, list):
        return (
            bool(item) and (isinstance(item[0], bool | np.bool_) or is_mask(item[0])) and np.asarray(item).dtype == bool
        )
    return isinstance(item, np.ndarray) and item.dtype == bool
