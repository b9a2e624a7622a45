"""Matrix products."""

from __future__ import annotations

from typing import TYPE_CHECKING

from plait._engine.blocks import block
from plait._engine.ir.views import View
from plait._engine.tracing.primitives import apply, broadcast_shape, contract, exact, view_of
from plait._ops.common import Operand, are_integers, axis_of, result
from plait._ops.reductions import length

if TYPE_CHECKING:
    from plait._ops.tensor import Tensor


@block
def matmul(a: Operand, b: Operand) -> Tensor:
    """`a @ b`, by NumPy's rules."""
    left, right = view_of(a), view_of(b)
    if not left.rank or not right.rank or left.shape[-1] != right.shape[max(0, right.rank - 2)]:
        raise ValueError(f"cannot multiply matrices of shapes {left.shape} and {right.shape}: the inner sizes differ")
    out = _matmul(left, right)
    return result(exact(out, _matmul(apply("abs", left), apply("abs", right))) if are_integers(left, right) else out)


def _matmul(left: View, right: View) -> View:
    if right.rank == 1:
        return contract(left, right)
    right = right.move(right.rank - 2, right.rank - 1)
    if left.rank == 1:
        return contract(left, right)
    return contract(left.insert(left.rank - 1), right.insert(right.rank - 2))


@block
def linear(x: Operand, weight: Operand, bias: Operand | None = None) -> Tensor:
    """`x @ weight.T + bias`."""
    rows, matrix = view_of(x), view_of(weight)
    if not rows.rank or rows.shape[-1] != matrix.shape[1]:
        raise ValueError(f"expected an input whose last axis has size {matrix.shape[1]}, but found shape {rows.shape}")
    out = contract(rows.insert(rows.rank - 1), matrix)
    return result(out if bias is None else apply("add", out, bias))


@block
def cosine_similarity(a: Operand, b: Operand, axis: int = -1, eps: float = 1e-8) -> Tensor:
    """a . b / (max(|a|, eps) max(|b|, eps)) along an axis.

    The others are broadcast, so `a[:, None]` and `b[None]` compare each row with each, in one matrix product.
    """
    views = [view_of(a), view_of(b)]
    shape = broadcast_shape(views)
    axis, last = axis_of(views[0].broadcast(shape), axis), len(shape) - 1

    def direction(view: View) -> View:
        view = view.with_axes([(1, 0)] * (len(shape) - view.rank) + view.axes).move(axis, last)
        view = view.broadcast((*view.shape[:-1], shape[axis]))
        return apply("divide", view, apply("maximum", length([last], view), eps))

    return result(contract(*map(direction, views)))
