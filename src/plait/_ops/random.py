"""Random tensors. Like a dropout mask, each is fixed when it is written, by a key from the stream of `seed`.

So they are fresh at each call of a block and each iteration of a scan, and the same however they are batched.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from plait._engine.blocks import block
from plait._engine.tracing.primitives import apply, checked, integers, largest, run_along, total, uniform, view_of
from plait._ops.common import Operand, axis_of, result
from plait._ops.shapes import as_shape, sizes_of

if TYPE_CHECKING:
    from plait._ops.tensor import Tensor


def rand(*shape: int | Sequence[int]) -> Tensor:
    """Random numbers, uniform from zero up to but not including one. They are fresh at each call of a block."""
    return _rand(as_shape(shape))


@block
def _rand(shape: tuple[int, ...]) -> Tensor:
    return result(uniform(tuple(sizes_of(shape))))


def randn(*shape: int | Sequence[int]) -> Tensor:
    """Random numbers from the standard normal distribution. They are fresh at each call of a block."""
    return _randn(as_shape(shape))


@block
def _randn(shape: tuple[int, ...]) -> Tensor:
    """By Box and Muller's transform."""
    sizes = tuple(sizes_of(shape))
    radius = apply("sqrt", apply("multiply", -2, apply("log", apply("subtract", 1, uniform(sizes)))))
    angle = apply("multiply", 2 * math.pi, uniform(sizes))
    return result(apply("multiply", radius, apply("cos", angle)))


@block
def bernoulli(p: Operand) -> Tensor:
    """For each probability, a float that is one with that probability and otherwise zero. It passes no gradient."""
    view = view_of(p)
    in_range = apply("minimum", apply("less_equal", 0, view), apply("less_equal", view, 1))
    error = ValueError("bernoulli takes probabilities from 0 to 1: for logits, take their sigmoid")
    return result(checked(apply("less", uniform(view.shape), view), in_range, error))


@block
def categorical(logits: Operand, axis: int = -1) -> Tensor:
    """A class drawn from softmax(logits) along an axis, as an integer tensor. For probabilities, pass their log."""
    view = view_of(logits)
    axis = axis_of(view, axis)
    classes = view.shape[axis]
    if classes < 1:
        raise ValueError(f"categorical needs at least one class, but shape {view.shape} has none along axis {axis}")
    weights = apply("exp_shifted", view, largest([axis], view, requires_grad=False))
    up_to = run_along("running_sum", axis, weights)
    whole = up_to.narrow(axis, classes - 1, 1)
    # The draw falls in the stretch of one class, whose number is that of the stretches which end before it.
    draw = apply("multiply", uniform(whole.shape), whole)
    chosen = total([axis], up_to, draw, function="less_equal")
    error = ValueError("categorical takes logits that are finite or minus infinity, with at least one finite")
    return result(integers(checked(chosen, apply("less", 0, whole), error), (0, classes - 1)).without([axis]))
