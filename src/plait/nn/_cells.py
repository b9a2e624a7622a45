"""Recurrent cells. Each is a block that reads as its equations, so a cell of your own is as fast."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

from plait._engine.blocks import block
from plait._ops.elementwise import relu, sigmoid, tanh
from plait._ops.products import linear
from plait._ops.shapes import chunk, zeros
from plait._ops.tensor import Tensor
from plait.nn._initial import orthogonal, uniform
from plait.nn._module import Module


class _Cell(Module):
    """Holds V (`weight_ih`), W (`weight_hh`) and their biases, with the gates' rows one above another."""

    _gates: int

    def __init__(self, input_size: int, hidden_size: int, bias: bool = True) -> None:
        self.input_size, self.hidden_size = input_size, hidden_size
        rows = self._gates * hidden_size
        self.weight_ih = uniform(rows, input_size, fan=hidden_size)
        self.weight_hh = uniform(rows, hidden_size, fan=hidden_size)
        self.bias_ih = uniform(rows, fan=hidden_size) if bias else None
        self.bias_hh = uniform(rows, fan=hidden_size) if bias else None

    def initial_state(self) -> Any:
        """Zeros: the state that is used where none is given."""
        return zeros(self.hidden_size)

    def _sums(self, x: Tensor, h: Tensor) -> tuple[Tensor, ...]:
        """V x + W h + b for each gate."""
        bias = None if self.bias_ih is None or self.bias_hh is None else self.bias_ih + self.bias_hh
        return chunk(linear(x, self.weight_ih, bias) + linear(h, self.weight_hh), self._gates, axis=-1)


class RNNCell(_Cell):
    """Elman's cell: h' = tanh(W h + V x + b), or the same with a ReLU.

    The weights start uniform within 1 / sqrt(hidden_size), as those of all the cells do. `init="orthogonal"` or
    `"identity"` starts W so instead, which keeps gradients from vanishing at first.
    """

    _gates = 1

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: Literal["tanh", "relu"] = "tanh",
        *,
        init: Literal["uniform", "orthogonal", "identity"] = "uniform",
    ) -> None:
        if nonlinearity not in ("tanh", "relu"):
            raise ValueError(f'nonlinearity must be "tanh" or "relu", not {nonlinearity!r}')
        if init not in ("uniform", "orthogonal", "identity"):
            raise ValueError(f'init must be "uniform", "orthogonal" or "identity", not {init!r}')
        super().__init__(input_size, hidden_size, bias)
        self.nonlinearity = nonlinearity
        if init != "uniform":
            self.weight_hh.assign(orthogonal(hidden_size) if init == "orthogonal" else np.eye(hidden_size))

    @block
    def __call__(self, x: Tensor, h: Tensor | None = None) -> Tensor:
        (u,) = self._sums(x, self.initial_state() if h is None else h)
        return tanh(u) if self.nonlinearity == "tanh" else relu(u)


class AdditiveCell(_Cell):
    """h' = h + u, with u = tanh(W h + V x + b). Gradients pass straight back, but nothing is ever forgotten."""

    _gates = 1

    @block
    def __call__(self, x: Tensor, h: Tensor | None = None) -> Tensor:
        h = self.initial_state() if h is None else h
        (u,) = self._sums(x, h)
        return h + tanh(u)


class ForgetGateCell(_Cell):
    """h' = f h + (1 - f) u, with u = tanh(W h + V x + b) and a sigmoid gate f. The rows are in the order f, u."""

    _gates = 2

    @block
    def __call__(self, x: Tensor, h: Tensor | None = None) -> Tensor:
        h = self.initial_state() if h is None else h
        f, u = self._sums(x, h)
        f, u = sigmoid(f), tanh(u)
        return f * h + (1 - f) * u


class InputGateCell(_Cell):
    """h' = f h + i u, with u = tanh(W h + V x + b) and sigmoid gates i and f. The rows are in the order i, f, u."""

    _gates = 3

    @block
    def __call__(self, x: Tensor, h: Tensor | None = None) -> Tensor:
        h = self.initial_state() if h is None else h
        i, f, u = self._sums(x, h)
        return sigmoid(f) * h + sigmoid(i) * tanh(u)


class LSTMCell(_Cell):
    """c' = f c + i u and h' = o tanh(c'). The state is `(h, c)`, and the rows are in the order i, f, u, o."""

    _gates = 4

    def initial_state(self) -> tuple[Tensor, Tensor]:
        """Zeros for h and c."""
        nothing = zeros(self.hidden_size)
        return nothing, nothing

    @block
    def __call__(self, x: Tensor, state: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
        if isinstance(state, Tensor):
            raise ValueError(f"the state of an LSTMCell is a pair (h, c), but found one tensor of shape {state.shape}")
        h, c = self.initial_state() if state is None else state
        i, f, u, o = self._sums(x, h)
        c = sigmoid(f) * c + sigmoid(i) * tanh(u)
        return sigmoid(o) * tanh(c), c


class GRUCell(_Cell):
    """h' = z h + (1 - z) u, with u = tanh(V x + r (W h)) and sigmoid gates r and z, in the order r, z, u."""

    _gates = 3

    @block
    def __call__(self, x: Tensor, h: Tensor | None = None) -> Tensor:
        h = self.initial_state() if h is None else h
        x_r, x_z, x_u = chunk(linear(x, self.weight_ih, self.bias_ih), 3, axis=-1)
        h_r, h_z, h_u = chunk(linear(h, self.weight_hh, self.bias_hh), 3, axis=-1)
        r, z = sigmoid(x_r + h_r), sigmoid(x_z + h_z)
        u = tanh(x_u + r * h_u)
        return u + z * (h - u)
