"""The two operations from which one dynamic program gives marginals, the best structure or a sample.

On the way up, `total` combines the ways to build an item. On the way down, `shares` divides the item's probability
among those ways: in proportion, all to the best, or all to one that is drawn.
"""

from __future__ import annotations

from typing import Literal, TypeAlias

from plait._engine.blocks import block
from plait._engine.tracing import primitives
from plait._engine.tracing.primitives import apply, count_up, first_largest, largest, uniform, view_of
from plait._ops import reductions
from plait._ops.common import result
from plait._ops.tensor import Tensor

Semiring: TypeAlias = Literal["sum", "max", "sample"]

FORBIDDEN = -float("inf")


def total(scores: Tensor, axis: int, semiring: Semiring) -> Tensor:
    return reductions.max(scores, axis) if semiring == "max" else reductions.logsumexp(scores, axis)


@block
def shares(scores: Tensor, axis: int, semiring: Semiring) -> Tensor:
    """Weights that sum to one along the axis. In the semiring "sum" they are zeros where every way is forbidden."""
    view = view_of(scores)
    axis %= view.rank
    if semiring == "sum":
        shift = apply("finite_or_zero", largest([axis], view, requires_grad=False))
        weights = apply("exp", apply("subtract", view, shift))
        divisor = apply("maximum", primitives.total([axis], weights), 0.5)  # The sum is zero, or at least one.
        return result(apply("divide", weights, divisor))
    ways = view.move(axis, view.rank - 1)
    if semiring == "sample":  # With Gumbel's noise, each is the largest as often as softmax says.
        draws = apply("maximum", uniform(ways.shape), 2.0**-25)
        ways = apply("subtract", ways, apply("log", apply("negative", apply("log", draws))))
    chosen = apply("equal", count_up(view.shape[axis]), first_largest([view.rank - 1], ways))
    return result(chosen.move(view.rank - 1, axis))
