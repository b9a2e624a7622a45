"""Layers that treat each row alone, whatever the leading axes."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from plait._engine.blocks import block
from plait._ops.common import Operand
from plait._ops.elementwise import check_dropout, dropout, relu
from plait._ops.products import linear
from plait._ops.tensor import Parameter, Tensor
from plait.nn._initial import filled, uniform
from plait.nn._module import Module


class Linear(Module):
    """y = W x + b, from `[..., in_features]` to `[..., out_features]`.

    `weight` is `[out_features, in_features]`. It and `bias` start uniform within 1 / sqrt(in_features).
    """

    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        self.in_features, self.out_features = in_features, out_features
        self.weight = uniform(out_features, in_features, fan=in_features)
        self.bias = uniform(out_features, fan=in_features) if bias else None

    def __call__(self, x: Operand) -> Tensor:
        return linear(x, self.weight, self.bias)


class LoRA(Module):
    """A `Linear` that stays as it is, and a change of low rank that learns: y = W x + b + (alpha / rank) B A x.

    That is the adapter of Hu et al. (2022). `a` is `[rank, in_features]`, and starts as a `Linear`'s weight does. `b`
    is `[out_features, rank]`, and starts as zeros. Without `alpha`, it is twice the rank.
    """

    def __init__(self, layer: Linear, rank: int = 8, alpha: float | None = None) -> None:
        self.layer, self.scale = layer, 2.0 if alpha is None else alpha / rank
        self.a = uniform(rank, layer.in_features, fan=layer.in_features)
        self.b = filled(layer.out_features, rank, value=0)
        for parameter in layer.parameters():
            parameter.requires_grad = False

    def __call__(self, x: Operand) -> Tensor:
        return self.layer(x) + linear(linear(x, self.a) * self.scale, self.b)


class Dropout(Module):
    """`plait.dropout` in training mode, and nothing after `eval()`."""

    def __init__(self, p: float = 0.5) -> None:
        self.p = p

    @property
    def p(self) -> float:
        """The probability of dropping an element. It may be set."""
        return self._p

    @p.setter
    def p(self, p: float) -> None:
        check_dropout(p)
        self._p = float(p)

    def __call__(self, x: Tensor) -> Tensor:
        return dropout(x, self.p, training=self.training)


class WithDropoutRate(Module):
    """A layer whose `dropout` is a number, as it is in PyTorch."""

    _dropout: Dropout

    @property
    def dropout(self) -> float:
        """The probability of dropout. It may be set."""
        return self._dropout.p

    @dropout.setter
    def dropout(self, p: float) -> None:
        self._dropout.p = p


class Sequential(Module):
    """Calls each layer on the result of the one before. A layer may be any function, such as `plait.relu`."""

    def __init__(self, *layers: Callable[[Any], Any]) -> None:
        self._layers = layers

    def __call__(self, x: Any) -> Any:
        for layer in self._layers:
            x = layer(x)
        return x

    def __getitem__(self, index: int) -> Any:
        return self._layers[index]

    def __len__(self) -> int:
        return len(self._layers)

    def _members(self) -> Iterator[tuple[str, Parameter | Module]]:
        return ((name.removeprefix("_layers."), member) for name, member in super()._members())


class MLP(Module):
    """Linear layers of the given sizes, input first, with the activation and dropout after all but the last."""

    def __init__(
        self, sizes: Sequence[int], *, activation: Callable[[Tensor], Tensor] = relu, dropout: float = 0.0
    ) -> None:
        if len(sizes) < 2:
            raise ValueError(f"an MLP needs at least an input size and an output size, but got {list(sizes)}")
        self.layers = [Linear(inputs, outputs) for inputs, outputs in itertools.pairwise(sizes)]
        self.activation = activation
        self.dropout = Dropout(dropout)

    @block
    def __call__(self, x: Tensor) -> Tensor:
        for layer in self.layers[:-1]:
            x = self.dropout(self.activation(layer(x)))
        return self.layers[-1](x)
