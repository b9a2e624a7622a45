"""Ops on matrices. But for `diagonal`, they take the last two axes, and any before those number the matrices."""

from __future__ import annotations

from typing import TYPE_CHECKING

from plait._engine.blocks import block
from plait._engine.ir.sizes import Size, larger, smaller
from plait._engine.ir.views import View
from plait._engine.tracing.primitives import apply, as_one_of, count_up, invert, log_determinant, view_of
from plait._ops.common import Operand, axis_of, result
from plait._ops.shapes import sizes_of, whole_numbers

if TYPE_CHECKING:
    from plait._ops.tensor import Tensor


def _compared_with_diagonal(relation: str, rows: Size, columns: Size, k: int) -> View:
    """Whether each element's column is in this relation to that of diagonal `k` in its row."""
    [offset] = whole_numbers([k])
    return apply(relation, count_up(columns), apply("add", count_up(rows), offset).append(1))


@block
def eye(n: int, m: int | None = None, k: int = 0) -> Tensor:
    """An `[n, m]` matrix, square by default, with ones on the diagonal, or on the one `k` above it."""
    rows, columns = sizes_of((n, n if m is None else m))
    return result(_compared_with_diagonal("equal", rows, columns, k))


def _matrices(x: Operand, name: str) -> View:
    view = view_of(x)
    if view.rank < 2:
        raise ValueError(f"{name} needs a matrix, but found shape {view.shape}")
    return view


@block
def tril(x: Operand, k: int = 0) -> Tensor:
    """The lower triangle: zeros above the diagonal, or above the one `k` above it."""
    view = _matrices(x, "tril")
    kept = _compared_with_diagonal("less_equal", view.shape[-2], view.shape[-1], k)
    return result(as_one_of(apply("where", kept, view, 0), [view, view_of(False)]))


@block
def triu(x: Operand, k: int = 0) -> Tensor:
    """The upper triangle: zeros below the diagonal, or below the one `k` above it."""
    view = _matrices(x, "triu")
    dropped = _compared_with_diagonal("less", view.shape[-2], view.shape[-1], k)
    return result(as_one_of(apply("where", dropped, 0, view), [view, view_of(False)]))


@block
def diagonal(x: Operand, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """The elements `[i, i + offset]` of two axes, which give way to a new last axis."""
    view, [k] = _matrices(x, "diagonal"), whole_numbers([offset])
    axes = [axis_of(view, axis1), axis_of(view, axis2)]
    if axes[0] == axes[1]:
        raise ValueError(f"diagonal needs two different axes, not {axis1} and {axis2}")
    (rows, down), (columns, across) = (view.axes[axis] for axis in axes)
    top, left = larger(-k, 0), larger(k, 0)
    count = larger(smaller(rows - top, columns - left), 0)
    return result(view.with_axes([*view.without(axes).axes, (count, down + across)], top * down + left * across))


def _squares(x: Operand, name: str) -> View:
    view = _matrices(x, name)
    if view.shape[-2] != view.shape[-1]:
        raise ValueError(f"{name} needs a square matrix, but found shape {view.shape}")
    return view


@block
def logdet(x: Operand) -> Tensor:
    """The logarithm of the determinant: NaN if that is negative. If it is zero, minus infinity with a NaN gradient."""
    return result(log_determinant(_squares(x, "logdet")))


@block
def inv(x: Operand) -> Tensor:
    """The inverse. A singular matrix raises ValueError when the inverse is computed."""
    return result(invert(_squares(x, "inv")))
