"""What the families of ops share."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from plait._arrays import Array
from plait._engine.ir.views import Kind, View
from plait._engine.tracing.interpreter import current
from plait._engine.tracing.leaves import check_integers
from plait._engine.tracing.primitives import reshape, view_of

if TYPE_CHECKING:
    from plait._ops.tensor import Tensor

Operand: TypeAlias = "Tensor | float | Array | Sequence[Any]"
Axes: TypeAlias = int | tuple[int, ...] | None


def result(view: View) -> Tensor:
    if view.kind == Kind.INTEGER and view.bounds:
        check_integers(*view.bounds)
    tensor: Tensor = current().wrap(view)
    return tensor


def axis_of(view: View, axis: int, extra: int = 0) -> int:
    """Counted from the front. `extra` allows for axes that are about to be added."""
    number, rank = operator.index(axis), view.rank + extra
    if not -rank <= number < rank:
        raise ValueError(f"axis {number} is out of range for shape {view.shape}")
    return number % rank


def axes_of(view: View, axes: Axes) -> list[int]:
    if axes is None:
        return list(range(view.rank))
    numbers = sorted(axis_of(view, axis) for axis in (axes if isinstance(axes, tuple) else (axes,)))
    if len(set(numbers)) < len(numbers):
        raise ValueError(f"an axis is repeated in {axes}")
    return numbers


def along(x: Operand, axis: int | None) -> tuple[View, int]:
    """The view, and the axis counted from the front. As in NumPy, None means the one axis of the flattened tensor."""
    view = view_of(x)
    return (reshape(view, (view.size,)), 0) if axis is None else (view, axis_of(view, axis))


def are_integers(*views: View) -> bool:
    return all(view.kind != Kind.REAL for view in views)
