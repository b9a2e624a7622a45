"""Ops that take or put elements at positions along one axis."""

from __future__ import annotations

from typing import TYPE_CHECKING

from plait._engine.blocks import block
from plait._engine.ir.sizes import Size
from plait._engine.ir.views import Kind, View
from plait._engine.tracing.primitives import (
    apply,
    broadcast_shape,
    check_ids,
    checked,
    copy,
    count_up,
    integers,
    known_bounds,
    put,
    take,
    view_of,
)
from plait._ops.common import Operand, along, are_integers, axis_of, result
from plait._ops.indexing import ids_of
from plait._ops.reductions import bounds_of_sums
from plait._ops.shapes import sizes_of

if TYPE_CHECKING:
    from plait._ops.tensor import Tensor


def _check_positions(ids: View, size: Size) -> None:
    check_ids(ids, -size, size, "index", f"an axis of size {size}")


@block
def take_along_axis(x: Operand, indices: Operand, axis: int | None = -1) -> Tensor:
    """For axis 1, `out[i, j] = x[i, indices[i, j]]`: PyTorch's `gather`. The other axes are broadcast."""
    (view, axis), ids = along(x, axis), ids_of(indices)
    if ids.rank != view.rank:
        raise ValueError(f"a tensor of shape {view.shape} needs indices with as many axes, not of shape {ids.shape}")
    _check_positions(ids, view.shape[axis])
    return result(take(view.insert(axis), axis + 1, ids))


@block
def scatter_add(x: Operand, axis: int, index: Operand, src: Operand) -> Tensor:
    """x with `src` added at the positions `index`: for axis 0, `out[index[i, j], j] += src[i, j]`.

    `index` and `src` are broadcast together, and along the other axes to `x`. An `index` of one axis is laid along
    `axis`, so `scatter_add(zeros(nodes, width), 0, targets, messages)` sums the messages to each node of a graph.
    """
    view, ids, values = view_of(x), ids_of(index), view_of(src)
    axis = axis_of(view, axis)
    if ids.rank == 1:
        ids = ids.with_axes([(1, 0)] * axis + ids.axes + [(1, 0)] * (view.rank - axis - 1))
    shape = broadcast_shape([ids, values])
    others = [number for number in range(view.rank) if number != axis]
    if not ids.rank == len(shape) == view.rank or any(shape[i] not in (view.shape[i], 1) for i in others):
        raise ValueError(
            f"cannot add values of shape {values.shape} at an index of shape {ids.shape} to shape {view.shape}: "
            f"they must agree on all axes but {axis}"
        )
    _check_positions(ids, view.shape[axis])
    out = _scattered(view, axis, ids, values)
    if not are_integers(view, values):
        return result(out)
    start, added = known_bounds(view), bounds_of_sums(values, shape[axis])
    bounds = (start[0] + added[0], start[1] + added[1]) if start and added else None
    return result(integers(out, bounds, _scattered(apply("abs", view), axis, ids, apply("abs", values))))


def _scattered(view: View, axis: int, ids: View, values: View) -> View:
    out = copy(view.as_kind(Kind.REAL))
    put(out.insert(axis), axis + 1, ids, values)
    return out


@block
def one_hot(labels: Operand, num_classes: int) -> Tensor:
    """Integers with a new last axis, which are one at each label and zero elsewhere."""
    ids, [count] = ids_of(labels), sizes_of((num_classes,))
    check_ids(ids, 0, count, "label", f"{count} classes")
    if not known_bounds(ids):
        in_range = apply("minimum", apply("less_equal", 0, ids), apply("less", ids, count))
        ids = checked(ids, in_range, IndexError("a computed label is out of range for the classes of one_hot"))
    return result(integers(apply("equal", ids.append(1), count_up(count)), (0, 1)))
