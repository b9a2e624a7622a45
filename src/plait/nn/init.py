"""Initial weights, by PyTorch's rules. Each function changes a parameter in place. `plait.seed` fixes them."""

from __future__ import annotations

import math
from collections.abc import Callable
from statistics import NormalDist
from typing import Literal, TypeAlias

import numpy as np

from plait._arrays import Array
from plait._engine.modes import generator
from plait._ops.tensor import Parameter
from plait.nn._initial import orthogonal

__all__ = [
    "calculate_gain", "constant_", "eye_", "kaiming_normal_", "kaiming_uniform_", "normal_", "ones_", "orthogonal_",
    "trunc_normal_", "uniform_", "xavier_normal_", "xavier_uniform_", "zeros_",
]  # fmt: skip

Mode: TypeAlias = Literal["fan_in", "fan_out"]


def _fill(tensor: Parameter, weights: Callable[[tuple[int, ...]], Array]) -> Parameter:
    if not isinstance(tensor, Parameter):
        raise TypeError(
            f"only a whole Parameter can be initialised in place, not a {type(tensor).__name__}: "
            "for a part of one, write `parameter[part] = values` under plait.no_grad()"
        )
    tensor.assign(weights(tensor.shape))
    return tensor


def constant_(tensor: Parameter, val: float) -> Parameter:
    """`val` everywhere."""
    return _fill(tensor, lambda shape: np.full(shape, val))


def zeros_(tensor: Parameter) -> Parameter:
    """Zeros."""
    return constant_(tensor, 0)


def ones_(tensor: Parameter) -> Parameter:
    """Ones."""
    return constant_(tensor, 1)


def eye_(tensor: Parameter) -> Parameter:
    """The identity matrix, or as much of it as fits."""
    if tensor.ndim != 2:
        raise ValueError(f"eye_ needs a matrix, but found shape {tensor.shape}")
    return _fill(tensor, lambda shape: np.eye(shape[0], shape[1]))


def uniform_(tensor: Parameter, a: float = 0.0, b: float = 1.0) -> Parameter:
    """Uniform from `a` to `b`."""
    return _fill(tensor, lambda shape: generator().uniform(a, b, shape))


def normal_(tensor: Parameter, mean: float = 0.0, std: float = 1.0) -> Parameter:
    """Normal."""
    return _fill(tensor, lambda shape: generator().normal(mean, std, shape))


def trunc_normal_(tensor: Parameter, mean: float = 0.0, std: float = 1.0, a: float = -2.0, b: float = 2.0) -> Parameter:
    """Normal, but only from `a` to `b`. These are values, not numbers of standard deviations."""
    normal = NormalDist(mean, std)
    low, high = normal.cdf(a), normal.cdf(b)
    if not low < high:
        raise ValueError(f"a normal distribution with {mean=} and {std=} has no values from {a} to {b}")

    def draw(shape: tuple[int, ...]) -> Array:
        weights = generator().normal(mean, std, shape)
        outside = (weights < a) | (weights > b)
        weights[outside] = list(map(normal.inv_cdf, generator().uniform(low, high, outside.sum())))
        return weights

    return _fill(tensor, draw)


def orthogonal_(tensor: Parameter, gain: float = 1.0) -> Parameter:
    """A random matrix whose rows or columns are orthonormal, times `gain`. Axes after the first count as one."""
    columns, _ = _fans(tensor)
    return _fill(tensor, lambda shape: gain * orthogonal(shape[0], columns).reshape(shape))


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor on a layer's weights that makes up for an activation. `param` is the slope of "leaky_relu"."""
    slope = 0.01 if param is None else param
    linear = ["linear", "conv1d", "conv2d", "conv_transpose1d", "conv_transpose2d", "sigmoid"]
    gains = dict.fromkeys(linear, 1.0)
    gains |= {"tanh": 5 / 3, "relu": math.sqrt(2), "leaky_relu": math.sqrt(2 / (1 + slope**2)), "selu": 3 / 4}
    if nonlinearity not in gains:
        raise ValueError(f"no gain is known for {nonlinearity!r}: choose from {', '.join(gains)}")
    return gains[nonlinearity]


def _fans(tensor: Parameter) -> tuple[int, int]:
    """The inputs of one output, and the outputs of one input, for weights of `[outputs, inputs, window...]`."""
    if tensor.ndim < 2:
        raise ValueError(f"expected weights with two axes or more, but found shape {tensor.shape}")
    outputs, inputs, *window = tensor.shape
    return inputs * math.prod(window), outputs * math.prod(window)


def _uniform_with_std(tensor: Parameter, std: float) -> Parameter:
    return uniform_(tensor, -math.sqrt(3) * std, math.sqrt(3) * std)


def _xavier_std(tensor: Parameter, gain: float) -> float:
    return gain * math.sqrt(2 / sum(_fans(tensor)))


def xavier_uniform_(tensor: Parameter, gain: float = 1.0) -> Parameter:
    """Uniform, with a standard deviation of gain sqrt(2 / (fan in + fan out)), after Glorot and Bengio (2010)."""
    return _uniform_with_std(tensor, _xavier_std(tensor, gain))


def xavier_normal_(tensor: Parameter, gain: float = 1.0) -> Parameter:
    """Normal, with the standard deviation of `xavier_uniform_`."""
    return normal_(tensor, 0, _xavier_std(tensor, gain))


def _kaiming_std(tensor: Parameter, slope: float, mode: Mode, nonlinearity: str) -> float:
    if mode not in ("fan_in", "fan_out"):
        raise ValueError(f'mode must be "fan_in" or "fan_out", not {mode!r}')
    fan_in, fan_out = _fans(tensor)
    return calculate_gain(nonlinearity, slope) / math.sqrt(fan_in if mode == "fan_in" else fan_out)


def kaiming_uniform_(
    tensor: Parameter, a: float = 0.0, mode: Mode = "fan_in", nonlinearity: str = "leaky_relu"
) -> Parameter:
    """Uniform, with a standard deviation of gain / sqrt(fan), after He et al. (2015). `a` is the negative slope."""
    return _uniform_with_std(tensor, _kaiming_std(tensor, a, mode, nonlinearity))


def kaiming_normal_(
    tensor: Parameter, a: float = 0.0, mode: Mode = "fan_in", nonlinearity: str = "leaky_relu"
) -> Parameter:
    """Normal, with the standard deviation of `kaiming_uniform_`."""
    return normal_(tensor, 0, _kaiming_std(tensor, a, mode, nonlinearity))
