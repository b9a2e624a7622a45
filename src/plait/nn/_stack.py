"""The stack LSTM of Dyer et al. (2015)."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from plait._ops.tensor import Tensor
from plait.nn._cells import LSTMCell
from plait.nn._module import Module

_State: TypeAlias = tuple[Tensor, Tensor]
_Cell: TypeAlias = Callable[[Tensor, _State], _State]


class Stack:
    """A stack of vectors that never changes: `push` and `pop` give another. `StackLSTM.empty()` makes the first."""

    __slots__ = ("_below", "_cell", "_size", "_state", "_top", "output")

    output: Tensor
    """The LSTM's summary of the items, from the bottom up; zeros if there are none."""

    def __init__(self, cell: _Cell, state: _State) -> None:
        self._cell = cell
        self._state = state
        self._top: Tensor | None = None
        self._below: Stack | None = None
        self._size = 0
        self.output = state[0]

    @property
    def top(self) -> Tensor:
        """The last item pushed."""
        if self._top is None:
            raise IndexError("an empty stack has no top")
        return self._top

    def push(self, x: Tensor) -> Stack:
        """This stack with `x` on top."""
        pushed = object.__new__(Stack)  # going through `__init__` costs half as much as recording the cell
        pushed._cell = cell = self._cell
        pushed._state = state = cell(x, self._state)
        pushed._top = x
        pushed._below = self
        pushed._size = self._size + 1
        pushed.output = state[0]
        return pushed

    def pop(self) -> Stack:
        """This stack without its top."""
        if self._below is None:
            raise IndexError("cannot pop an empty stack")
        return self._below

    def __len__(self) -> int:
        return self._size


class StackLSTM(Module):
    """An LSTM over the items of a stack. Popping goes back to the state before the push, and costs nothing."""

    def __init__(self, input_size: int, hidden_size: int) -> None:
        self.cell = LSTMCell(input_size, hidden_size)

    def empty(self) -> Stack:
        """A stack with nothing on it."""
        return Stack(self.cell.__call__, self.cell.initial_state())
