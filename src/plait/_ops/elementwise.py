"""Ops that treat each element alone. Their derivatives are in the engine's table of functions."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from plait import _core
from plait._engine.blocks import block
from plait._engine.ir.sizes import Size, larger, smaller
from plait._engine.ir.views import Kind, View
from plait._engine.tracing.leaves import check_integers
from plait._engine.tracing.primitives import (
    apply,
    as_one_of,
    copy,
    dropout_mask,
    exact,
    integers,
    known_bounds,
    view_of,
)
from plait._ops.common import Operand, are_integers, result

if TYPE_CHECKING:
    from plait._ops.tensor import Tensor


@block
def tanh(x: Operand) -> Tensor:
    """The hyperbolic tangent."""
    return result(apply("tanh", x))


@block
def sigmoid(x: Operand) -> Tensor:
    """1 / (1 + exp(-x))."""
    return result(apply("sigmoid", x))


@block
def relu(x: Operand) -> Tensor:
    """max(x, 0)."""
    return result(apply("relu", x))


@block
def gelu(x: Operand, approximate: str = "none") -> Tensor:
    """x P(N < x), for a standard normal N. With `approximate="tanh"` it is the formula that GPT-2 uses."""
    if approximate not in ("none", "tanh"):
        raise ValueError(f'approximate must be "none" or "tanh", not {approximate!r}')
    return result(apply("gelu" if approximate == "none" else "gelu_tanh", x))


@block
def leaky_relu(x: Operand, negative_slope: float = 0.01) -> Tensor:
    """x where it is positive, and `negative_slope` x elsewhere."""
    view = view_of(x)
    return result(apply("where", apply("less", 0, view), view, apply("multiply", view, negative_slope)))


@block
def silu(x: Operand) -> Tensor:
    """x sigmoid(x), also called swish."""
    return result(apply("silu", x))


@block
def log_sigmoid(x: Operand) -> Tensor:
    """log(sigmoid(x)), without underflow."""
    return result(apply("negative", apply("softplus", apply("negative", x))))


@block
def softplus(x: Operand) -> Tensor:
    """log(1 + exp(x))."""
    return result(apply("softplus", x))


@block
def exp(x: Operand) -> Tensor:
    """e to the power x."""
    return result(apply("exp", x))


@block
def log(x: Operand) -> Tensor:
    """The natural logarithm."""
    return result(apply("log", x))


@block
def log1p(x: Operand) -> Tensor:
    """log(1 + x), accurate however small x is."""
    return result(apply("log1p", x))


@block
def sin(x: Operand) -> Tensor:
    """The sine of an angle in radians."""
    return result(apply("sin", x))


@block
def cos(x: Operand) -> Tensor:
    """The cosine of an angle in radians."""
    return result(apply("cos", x))


@block
def erf(x: Operand) -> Tensor:
    """The error function: 2 P(N < x sqrt(2)) - 1, for a standard normal N."""
    return result(apply("erf", x))


@block
def sqrt(x: Operand) -> Tensor:
    """The square root."""
    return result(apply("sqrt", x))


def _arithmetic(function: str, extremes: Callable[..., list[Size]], *operands: Operand) -> Tensor:
    """Integers give integers. `extremes` takes their bounds to values between which the result lies."""
    views = [view_of(operand) for operand in operands]
    out = apply(function, *views)
    if not are_integers(*views):
        return result(out)
    bounds = [pair for pair in map(known_bounds, views) if pair]
    for low, high in bounds:
        check_integers(low, high)
    if len(bounds) < len(views):
        return result(integers(out, None))
    values = extremes(*bounds)
    return result(integers(out, (functools.reduce(smaller, values), functools.reduce(larger, values))))


@block
def abs(x: Operand) -> Tensor:
    """The absolute value."""
    return _arithmetic("abs", lambda x: [0, *x, -x[0], -x[1]], x)


@block
def negative(x: Operand) -> Tensor:
    return _arithmetic("negative", lambda x: [-x[0], -x[1]], x)


@block
def add(a: Operand, b: Operand) -> Tensor:
    return _arithmetic("add", lambda a, b: [a[0] + b[0], a[1] + b[1]], a, b)


@block
def subtract(a: Operand, b: Operand) -> Tensor:
    return _arithmetic("subtract", lambda a, b: [a[0] - b[1], a[1] - b[0]], a, b)


@block
def multiply(a: Operand, b: Operand) -> Tensor:
    return _arithmetic("multiply", lambda a, b: [x * y for x in a for y in b], a, b)


@block
def divide(a: Operand, b: Operand) -> Tensor:
    return result(apply("divide", a, b))


@block
def power(a: Operand, b: Operand) -> Tensor:
    views = view_of(a), view_of(b)
    out = apply("power", *views)
    return result(exact(out) if are_integers(*views) else out)


@block
def square(x: Operand) -> Tensor:
    view = view_of(x)
    out = apply("multiply", view, view)
    return result(exact(out) if are_integers(view) else out)


def _as_extreme(out: View, pick: Callable[[Size, Size], Size], a: View, b: View) -> View:
    """The view, with the kind and bounds of the larger or the smaller of each pair."""
    out = as_one_of(out, (a, b))
    if out.kind == Kind.INTEGER and (first := known_bounds(a)) and (second := known_bounds(b)):
        return out.as_kind(Kind.INTEGER, (pick(first[0], second[0]), pick(first[1], second[1])))
    return out


def _extreme(function: str, pick: Callable[[Size, Size], Size], a: Operand, b: Operand) -> Tensor:
    views = view_of(a), view_of(b)
    return result(_as_extreme(apply(function, *views), pick, *views))


@block
def maximum(a: Operand, b: Operand) -> Tensor:
    """The larger of each pair. Where they are equal, each gets half of the gradient."""
    return _extreme("maximum", larger, a, b)


@block
def minimum(a: Operand, b: Operand) -> Tensor:
    """The smaller of each pair. Where they are equal, each gets half of the gradient."""
    return _extreme("minimum", smaller, a, b)


@block
def clip(x: Operand, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """x, raised to `min` and then lowered to `max`. An element that is at a limit keeps its gradient."""
    view = view_of(x)
    if min is not None:
        low = view_of(min)
        view = _as_extreme(apply("where", apply("less", view, low), low, view), larger, view, low)
    if max is not None:
        high = view_of(max)
        view = _as_extreme(apply("where", apply("less", high, view), high, view), smaller, view, high)
    return result(view)


@block
def where(condition: Operand, a: Operand, b: Operand) -> Tensor:
    """`a` where the condition holds, and `b` elsewhere."""
    views = view_of(condition), view_of(a), view_of(b)
    return result(as_one_of(apply("where", *views), views[1:]))


@block
def compare(relation: str, a: Operand, b: Operand) -> Tensor:
    views = view_of(_apart_from_exact(a)), view_of(_apart_from_exact(b))
    if are_integers(*views):  # One side may be too large to be exact, but not both.
        first, second = map(known_bounds, views)
        if first and second and larger(-first[0], first[1]) > _core.LARGEST_ID:
            check_integers(*second)
    return result(apply(relation, *views, kind=Kind.BOOLEAN))


def _apart_from_exact(operand: Operand) -> Operand:
    """The first integer that is not exact as a float would be rounded to the last that is, so it is rounded away."""
    if isinstance(operand, int) and operand in (-_core.LARGEST_ID - 1, _core.LARGEST_ID + 1):
        return operand + (1 if operand > 0 else -1)
    return operand


@block
def logical(function: str, a: Operand, b: Operand) -> Tensor:
    views = view_of(a), view_of(b)
    if any(view.kind != Kind.BOOLEAN for view in views):
        raise TypeError("&, | and ~ take the results of comparisons, not numbers")
    return result(apply(function, *views, kind=Kind.BOOLEAN))


@block
def detach(x: Operand) -> Tensor:
    return result(copy(view_of(x), requires_grad=False))


@block
def _copy(x: Operand) -> Tensor:
    return result(copy(view_of(x)))


def unchanged(x: Tensor) -> Tensor:
    """A parameter is copied, for it may change later."""
    return _copy(x) if type(x) is not _core.Handle and isinstance(x, _core.Handle) else x


def check_dropout(p: float) -> None:
    if not 0 <= p <= 1:
        raise ValueError(f"the probability of dropout must be from 0 to 1, not {p}")


def dropout(x: Tensor, p: float = 0.5, *, training: bool) -> Tensor:
    """While training, zero each element with probability `p`, and scale the rest by 1 / (1 - p)."""
    check_dropout(p)
    return _dropout(x, math.floor(p * 2**24)) if training and p else unchanged(x)


@block
def _dropout(x: Operand, threshold: int) -> Tensor:
    view = view_of(x)
    return result(apply("multiply", view, dropout_mask(view.shape, threshold)))
