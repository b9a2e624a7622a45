"""Layers that run a cell along one sequence."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator
from typing import Any, Literal

from plait._engine.blocks import block
from plait._ops.scanning import scan
from plait._ops.shapes import concat, stack, zeros
from plait._ops.tensor import Parameter, Tensor
from plait.nn._cells import GRUCell, LSTMCell, RNNCell
from plait.nn._dense import Dropout, WithDropoutRate
from plait.nn._module import Module


class Recurrent(WithDropoutRate):
    """Stacks any cell into layers, in one direction or both, with dropout between the layers.

    `cell(input_size, hidden_size)` must make a module that maps `(x, state)` to the next state. The state is a vector
    of `hidden_size` or, if the cell has an `initial_state()` that gives one, a tuple whose first item is the output.

    Called on `[length, input_size]`, it gives the top layer's outputs, `[length, directions * hidden_size]`, and the
    last states, each `[num_layers * directions, hidden_size]`. States of that form may be passed in.
    """

    def __init__(
        self,
        cell: Callable[[int, int], Any],
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        *,
        dropout: float = 0.0,
        bidirectional: bool = False,
    ) -> None:
        if num_layers < 1:
            raise ValueError(f"num_layers must be at least 1, not {num_layers}")
        self.input_size, self.hidden_size = input_size, hidden_size
        self.num_layers, self.bidirectional = num_layers, bidirectional
        self._directions = 2 if bidirectional else 1
        sizes = [input_size] + [self._directions * hidden_size] * (num_layers - 1)
        self.cells = [cell(size, hidden_size) for size in sizes for _ in range(self._directions)]
        self._dropout = Dropout(dropout)

    @block
    def __call__(self, xs: Tensor, state: Any = None) -> tuple[Tensor, Any]:
        if getattr(xs, "ndim", None) != 2 or xs.shape[1] != self.input_size:
            found = getattr(xs, "shape", xs)
            raise ValueError(f"expected one sequence, of shape [length, {self.input_size}], but found {found}")
        states = self._first_states(state)
        for first in range(0, len(self.cells), self._directions):
            inputs, outputs = self._dropout(xs) if first else xs, []
            for number in range(first, first + self._directions):
                body = functools.partial(_run_cell, self.cells[number])
                states[number], ys = scan(body, states[number], inputs, reverse=number > first)
                outputs.append(ys)
            xs = concat(outputs, axis=1)
        return xs, tuple(map(stack, zip(*states, strict=True))) if isinstance(states[0], tuple) else stack(states)

    def _first_states(self, given: Any) -> list[Any]:
        defaults = [c.initial_state() if hasattr(c, "initial_state") else zeros(self.hidden_size) for c in self.cells]
        if given is None:
            return defaults
        expected = [(len(self.cells), *part.shape) for part in _parts(defaults[0])]
        found = [part.shape for part in _parts(given)]
        if found != expected:
            raise ValueError(f"expected a state of shapes {expected}, but found {found}")
        rows = [tuple(part[number] for part in _parts(given)) for number in range(len(self.cells))]
        return rows if isinstance(defaults[0], tuple) else [row[0] for row in rows]


def _parts(state: Any) -> tuple[Tensor, ...]:
    return tuple(state) if isinstance(state, tuple | list) else (state,)


def _run_cell(cell: Callable[[Tensor, Any], Any], state: Any, x: Tensor) -> tuple[Any, Tensor]:
    state = cell(x, state)
    return state, _parts(state)[0]


class _WithPyTorchNames(Recurrent):
    """Calls the cells' parameters `weight_ih_l0`, `bias_hh_l1_reverse` and so on."""

    def _members(self) -> Iterator[tuple[str, Parameter | Module]]:
        for number, cell in enumerate(self.cells):
            layer, backward = divmod(number, self._directions)
            yield from ((f"{name}_l{layer}{'_reverse' * backward}", member) for name, member in cell._members())
        yield from ((name, member) for name, member in super()._members() if not name.startswith("cells."))

    def _owner(self, name: str) -> tuple[Module, str] | None:
        match = re.fullmatch(r"((?:weight|bias)_[ih]h)_l(\d+)(_reverse)?", name)
        if not match or int(match[2]) >= self.num_layers or (match[3] and not self.bidirectional):
            return None
        return self.cells[int(match[2]) * self._directions + bool(match[3])], match[1]

    def __getattr__(self, name: str) -> Any:
        owner = self._owner(name)
        return getattr(*owner) if owner else object.__getattribute__(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if owner := self._owner(name):
            setattr(*owner, value)
        else:
            super().__setattr__(name, value)


class RNN(_WithPyTorchNames):
    """`Recurrent` with `RNNCell`: `rnn(xs, h=None)` gives `(ys, h)`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: Literal["tanh", "relu"] = "tanh",
        bias: bool = True,
        *,
        dropout: float = 0.0,
        bidirectional: bool = False,
        init: Literal["uniform", "orthogonal", "identity"] = "uniform",
    ) -> None:
        cell = functools.partial(RNNCell, bias=bias, nonlinearity=nonlinearity, init=init)
        super().__init__(cell, input_size, hidden_size, num_layers, dropout=dropout, bidirectional=bidirectional)


class _Gated(_WithPyTorchNames):
    _cell: type[LSTMCell | GRUCell]

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        *,
        dropout: float = 0.0,
        bidirectional: bool = False,
    ) -> None:
        cell = functools.partial(self._cell, bias=bias)
        super().__init__(cell, input_size, hidden_size, num_layers, dropout=dropout, bidirectional=bidirectional)


class LSTM(_Gated):
    """`Recurrent` with `LSTMCell`: `lstm(xs, state=None)` gives `(ys, (h, c))`.

    To truncate backpropagation through time, pass on `(h.detach(), c.detach())`.
    """

    _cell = LSTMCell


class GRU(_Gated):
    """`Recurrent` with `GRUCell`: `gru(xs, h=None)` gives `(ys, h)`."""

    _cell = GRUCell
