"""Cells that make a node's state from its children's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from plait._engine.blocks import block
from plait._ops import reductions
from plait._ops.elementwise import sigmoid, tanh
from plait._ops.shapes import chunk, concat, stack, zeros
from plait._ops.tensor import Tensor
from plait.nn._dense import Linear
from plait.nn._module import Module

State: TypeAlias = tuple[Tensor, Tensor]  # h and c


class RecursiveCell(Module):
    """The recursive network of Socher et al. (2011): parent = tanh(W [left; right] + b), all of one size."""

    def __init__(self, size: int) -> None:
        self.compose = Linear(2 * size, size)

    @block
    def __call__(self, left: Tensor, right: Tensor) -> Tensor:
        return tanh(self.compose(concat([left, right], axis=-1)))


class BinaryTreeLSTMCell(Module):
    """The binary Tree-LSTM of Tai et al. (2015), with words at the leaves alone. A state is `(h, c)`.

    The rows of `from_word` are in the order i, o, u, and those of `from_children` i, o, u, left f, right f.
    """

    def __init__(self, input_size: int, hidden_size: int) -> None:
        self.input_size, self.hidden_size = input_size, hidden_size
        self.from_word = Linear(input_size, 3 * hidden_size)
        self.from_children = Linear(2 * hidden_size, 5 * hidden_size)

    @block
    def leaf(self, x: Tensor) -> State:
        """c = i u and h = o tanh(c), with the gates computed from a word's vector."""
        i, o, u = chunk(self.from_word(x), 3, axis=-1)
        c = sigmoid(i) * tanh(u)
        return sigmoid(o) * tanh(c), c

    @block
    def branch(self, left: State, right: State) -> State:
        """c = i u + f_left c_left + f_right c_right and h = o tanh(c), with the gates computed from both h."""
        (h_left, c_left), (h_right, c_right) = left, right
        i, o, u, f_left, f_right = chunk(self.from_children(concat([h_left, h_right], axis=-1)), 5, axis=-1)
        c = sigmoid(i) * tanh(u) + sigmoid(f_left) * c_left + sigmoid(f_right) * c_right
        return sigmoid(o) * tanh(c), c


class ChildSumTreeLSTMCell(Module):
    """The child-sum Tree-LSTM of Tai et al. (2015), for any number of children, whose order does not matter.

    `cell(x, children)` takes a word's vector or None, and a list of states `(h, c)`. The gates i, o and u see the sum
    of the children's h, and each child has a forget gate that sees its own: c = i u + sum of f_k c_k, h = o tanh(c).
    """

    def __init__(self, input_size: int, hidden_size: int) -> None:
        self.input_size, self.hidden_size = input_size, hidden_size
        self.from_word = Linear(input_size, 4 * hidden_size)  # i, o, u, f
        self.from_sum = Linear(hidden_size, 3 * hidden_size, bias=False)  # i, o, u
        self.from_child = Linear(hidden_size, hidden_size, bias=False)  # f

    def __call__(self, x: Tensor | None, children: Sequence[State] = ()) -> State:
        if not children:
            nothing = zeros(0, self.hidden_size)
            return self._node(x, nothing, nothing)
        return self._node(x, stack([h for h, _ in children]), stack([c for _, c in children]))

    @block
    def _node(self, x: Tensor | None, hs: Tensor, cs: Tensor) -> State:
        assert self.from_word.bias is not None
        x_i, x_o, x_u, x_f = chunk(self.from_word.bias if x is None else self.from_word(x), 4)
        h_i, h_o, h_u = chunk(self.from_sum(reductions.sum(hs, axis=0)), 3)
        f = sigmoid(x_f + self.from_child(hs))
        c = sigmoid(x_i + h_i) * tanh(x_u + h_u) + reductions.sum(f * cs, axis=0)
        return sigmoid(x_o + h_o) * tanh(c), c
