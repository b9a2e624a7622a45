"""Ops that put elements in order. NaN counts as the largest."""

from __future__ import annotations

from typing import TYPE_CHECKING

from plait._engine.blocks import block
from plait._engine.ir.views import View
from plait._engine.tracing.primitives import apply, integers, take, top, view_of
from plait._ops.common import Operand, along, axis_of, result

if TYPE_CHECKING:
    from plait._ops.tensor import Tensor


@block
def topk(x: Operand, k: int, axis: int = -1) -> tuple[Tensor, Tensor]:
    """The `k` largest elements along an axis, best first, and their positions."""
    view = view_of(x)
    axis, last = axis_of(view, axis), view.rank - 1
    if not 0 <= k <= view.shape[axis]:
        raise ValueError(f"cannot take the top {k} along axis {axis} of shape {view.shape}")
    view = view.move(axis, last)
    positions = top(view, k)
    values = take(view.insert(last), last + 1, positions)
    return result(values.move(last, axis)), result(positions.move(last, axis))


@block
def argsort(x: Operand, axis: int | None = -1, *, descending: bool = False) -> Tensor:
    """The positions that sort an axis, as an integer tensor. Equal elements keep their order."""
    view, axis = along(x, axis)
    last = view.rank - 1
    return result(_order(view.move(axis, last), descending).move(last, axis))


@block
def sort(x: Operand, axis: int | None = -1, *, descending: bool = False) -> Tensor:
    """The elements in order along an axis. As in NumPy it gives the values alone: `argsort` gives their positions."""
    view, axis = along(x, axis)
    last = view.rank - 1
    view = view.move(axis, last)
    return result(take(view.insert(last), last + 1, _order(view, descending)).move(last, axis))


def _order(view: View, descending: bool) -> View:
    """Along the last axis."""
    last, count = view.rank - 1, view.shape[-1]
    if descending:
        return top(view, count)
    # The ascending order is the reverse of the descending one in which the last of equals wins.
    from_the_end = top(view.flip(last), count).flip(last)
    return integers(apply("subtract", count - 1, from_the_end), (0, count - 1))
