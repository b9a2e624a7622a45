"""Matrix products."""

from __future__ import annotations

from typing import TYPE_CHECKING

from plait._engine.blocks import block
from plait._engine.primitives import apply, contract, view_of
from plait._ops.common import Operand, result

if TYPE_CHECKING:
    from plait._ops.tensor import Tensor


@block
def matmul(a: Operand, b: Operand) -> Tensor:
    """`a @ b`, by NumPy's rules."""
    left, right = view_of(a), view_of(b)
    if not left.rank or not right.rank or left.shape[-1] != right.shape[max(0, right.rank - 2)]:
        raise ValueError(f"cannot multiply matrices of shapes {left.shape} and {right.shape}: the inner sizes differ")
    if right.rank == 1:
        return result(contract(left, right))
    right = right.move(right.rank - 2, right.rank - 1)
    if left.rank == 1:
        return result(contract(left, right))
    return result(contract(left.insert(left.rank - 1), right.insert(right.rank - 2)))


@block
def linear(x: Operand, weight: Operand, bias: Operand | None = None) -> Tensor:
    """`x @ weight.T + bias`."""
    rows, matrix = view_of(x), view_of(weight)
    if not rows.rank or rows.shape[-1] != matrix.shape[1]:
        raise ValueError(f"expected an input whose last axis has size {matrix.shape[1]}, but found shape {rows.shape}")
    out = contract(rows.insert(rows.rank - 1), matrix)
    return result(out if bias is None else apply("add", out, bias))
