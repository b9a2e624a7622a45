"""The element-wise functions: each one's value in NumPy, and beside it its derivative for each input.

The core has a kernel of the same name. A derivative takes the incoming gradient g, the inputs and the output y, and
gives an expression: a view, a number, or a function's name followed by expressions. None means that it is zero.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from plait._arrays import Array

Derivative: TypeAlias = Callable[..., Any] | None


class Function(NamedTuple):
    value: Callable[..., Array]
    derivatives: tuple[Derivative, ...]
    kernel: str | None = None  # if it is not of the same name


def _sigmoid(x: Array) -> Array:
    return np.asarray(np.exp(-np.logaddexp(0, -x)))


def _normal_below(x: Array) -> Array:
    return np.asarray(np.vectorize(math.erfc, otypes=[float])(-x / math.sqrt(2)) / 2)


def _normal_density(x: Array) -> Array:
    return np.asarray(np.exp(-x * x / 2) / math.sqrt(2 * math.pi))


def _gelu_logit(x: Array, cubic: float = 0.044715) -> Array:
    """(1 + tanh(u)) / 2 is the sigmoid of 2 u."""
    return np.asarray(2 * math.sqrt(2 / math.pi) * (x + cubic * x**3))


def _gelu_tanh_slope(x: Array) -> Array:
    return np.asarray(_sigmoid(_gelu_logit(x)) * (1 + _sigmoid(-_gelu_logit(x)) * _gelu_logit(x, 3 * 0.044715)))


def to_bfloat16(x: Array) -> Array:
    """The nearest float32 whose lower 16 bits are zero. A tie goes to the even one."""
    bits = x.astype(np.float32).view(np.uint32)
    rounded = (bits + np.uint32(0x7FFF) + (bits >> np.uint32(16) & np.uint32(1))) & np.uint32(0xFFFF0000)
    return np.where(np.isnan(x), x, rounded.view(np.float32))


def _define(value: Callable[..., Any], *derivatives: Derivative, kernel: str | None = None) -> Function:
    return Function(value, derivatives, kernel)


FUNCTIONS = {
    "copy": _define(lambda a: a, lambda g, a, y: g),
    "negative": _define(np.negative, lambda g, a, y: ("negative", g)),
    "abs": _define(np.abs, lambda g, a, y: ("abs_slope", g, a)),
    "sqrt": _define(np.sqrt, lambda g, a, y: ("divide", g, ("add", y, y))),
    "exp": _define(np.exp, lambda g, a, y: ("multiply", g, y)),
    "log": _define(np.log, lambda g, a, y: ("divide", g, a)),
    "tanh": _define(np.tanh, lambda g, a, y: ("tanh_slope", g, y)),
    "sigmoid": _define(_sigmoid, lambda g, a, y: ("sigmoid_slope", g, y)),
    "relu": _define(lambda a: np.maximum(a, 0), lambda g, a, y: ("relu_slope", g, y)),
    "gelu": _define(lambda a: a * _normal_below(a), lambda g, a, y: ("gelu_slope", g, a)),
    "gelu_tanh": _define(
        lambda a: np.maximum(a, -1000) * _sigmoid(_gelu_logit(a)), lambda g, a, y: ("gelu_tanh_slope", g, a)
    ),
    "softplus": _define(lambda a: np.logaddexp(0, a), lambda g, a, y: ("multiply", g, ("sigmoid", a))),
    "silu": _define(lambda a: np.maximum(a, -1000) * _sigmoid(a), lambda g, a, y: ("silu_slope", g, a)),
    "sin": _define(np.sin, lambda g, a, y: ("multiply", g, ("cos", a))),
    "cos": _define(np.cos, lambda g, a, y: ("multiply", ("negative", g), ("sin", a))),
    "erf": _define(
        np.vectorize(math.erf, otypes=[float]),
        lambda g, a, y: ("exp_shifted_slope", g, math.log(2 / math.sqrt(math.pi)), ("multiply", a, a)),
    ),
    "log1p": _define(np.log1p, lambda g, a, y: ("divide", g, ("add", a, 1))),
    "add": _define(np.add, lambda g, a, b, y: g, lambda g, a, b, y: g),
    "subtract": _define(np.subtract, lambda g, a, b, y: g, lambda g, a, b, y: ("negative", g)),
    "multiply": _define(np.multiply, lambda g, a, b, y: ("multiply", g, b), lambda g, a, b, y: ("multiply", g, a)),
    "divide": _define(
        np.divide,
        lambda g, a, b, y: ("divide", g, b),
        lambda g, a, b, y: ("multiply", ("negative", g), ("divide", y, b)),
    ),
    "power": _define(
        np.power,
        lambda g, a, b, y: ("where", b, ("multiply", ("multiply", g, b), ("power", a, ("subtract", b, 1))), 0),
        lambda g, a, b, y: ("where", a, ("multiply", ("multiply", g, y), ("log", a)), 0),
    ),
    "maximum": _define(
        np.maximum, lambda g, a, b, y: ("maximum_slope", g, a, b), lambda g, a, b, y: ("maximum_slope", g, b, a)
    ),
    "minimum": _define(
        np.minimum, lambda g, a, b, y: ("maximum_slope", g, b, a), lambda g, a, b, y: ("maximum_slope", g, a, b)
    ),
    "where": _define(
        lambda a, b, c: np.where(a != 0, b, c),
        None,
        lambda g, a, b, c, y: ("where", a, g, 0),
        lambda g, a, b, c, y: ("where", a, 0, g),
    ),
    "less": _define(np.less, None, None),
    "less_equal": _define(np.less_equal, None, None),
    "equal": _define(np.equal, None, None),
    "not_equal": _define(np.not_equal, None, None),
    # The parts of a logsumexp that is safe at minus infinity. Its shift cancels out, and so has no derivative.
    "finite_or_zero": _define(lambda a: np.where(np.isfinite(a), a, 0), None),
    "exp_shifted": _define(lambda a, b: np.exp(a - b), lambda g, a, b, y: ("exp_shifted_slope", g, a, b), None),
    "log_of_sum": _define(np.log, lambda g, a, y: ("divide_or_zero", g, a), kernel="log"),
    # The root in a norm, whose gradient at zero is zero.
    "root_of_sum": _define(np.sqrt, lambda g, a, y: ("divide_or_zero", g, ("add", y, y)), kernel="sqrt"),
    # The rest serve only in derivatives.
    "divide_or_zero": _define(lambda a, b: np.where(b == 0, 0, a / b), None, None),
    "where_equal": _define(lambda a, b, c: np.where(a == b, c, 0), None, None, None),
    "where_best": _define(lambda a, b, c: np.where((a == b) | np.isnan(a), c, -np.inf), None, None, None),
    "abs_slope": _define(lambda g, x: g * np.sign(x), None, None),
    "tanh_slope": _define(lambda g, y: g * (1 - y * y), None, None),
    "sigmoid_slope": _define(lambda g, y: g * y * (1 - y), None, None),
    "relu_slope": _define(lambda g, y: np.where(y <= 0, 0, g), None, None),
    "gelu_slope": _define(lambda g, x: g * (_normal_below(x) + x * _normal_density(x)), None, None),
    "gelu_tanh_slope": _define(lambda g, x: g * _gelu_tanh_slope(np.clip(x, -1000, 1000)), None, None),
    "silu_slope": _define(lambda g, x: g * _sigmoid(x) * (1 + np.clip(x, -1000, 1000) * _sigmoid(-x)), None, None),
    "exp_shifted_slope": _define(lambda g, x, shift: g * np.exp(x - shift), None, None, None),
    "maximum_slope": _define(lambda g, a, b: np.where(a < b, 0, np.where(a == b, g / 2, g)), None, None, None),
    # This is what a product in bfloat16 is lowered to, if one side is a vector.
    "multiply_bfloat16": _define(lambda a, b: to_bfloat16(a) * to_bfloat16(b), None, None),
    # These take the place of two calls, once the derivatives have been taken.
    "add_of_product": _define(lambda a, b, c: a * b + c, None, None, None),
    "tanh_slope_of_product": _define(lambda a, b, y: a * b * (1 - y * y), None, None, None),
    "sigmoid_slope_of_product": _define(lambda a, b, y: a * b * y * (1 - y), None, None, None),
}
