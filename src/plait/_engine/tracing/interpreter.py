"""What the body of an op talks to. A tracer writes its calls down; the reference executor runs them at once."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeAlias

from plait import _core
from plait._engine.ir.calls import Call, copying
from plait._engine.ir.derivatives import differentiable_inputs
from plait._engine.ir.sizes import Size
from plait._engine.ir.views import Kind, View, fresh
from plait._engine.modes import modes

LoopBody: TypeAlias = Callable[[list[View], list[View]], tuple[list[View], list[View]]]  # (states, rows) -> the same


class Interpreter(ABC):
    in_block = True

    def emit(self, call: Call, *, requires_grad: bool = True) -> View:
        requires_grad = requires_grad and modes.get().gradients and call.out.kind == Kind.REAL
        call.requires_grad = requires_grad and bool(differentiable_inputs(call))
        call.out.register.requires_grad |= call.requires_grad
        self.perform(call)
        return call.out

    def wrap(self, view: View) -> Any:
        """A tensor for a view."""
        if view.rank > _core.MAX_RANK:
            raise ValueError(f"a tensor cannot have more than {_core.MAX_RANK} axes, and this would have {view.rank}")
        if view.requires_grad and not modes.get().gradients:
            view = self.emit(copying(fresh(view.shape), view))
        view.register.owner = self
        return _core.wrap(view)

    @abstractmethod
    def perform(self, call: Call) -> None: ...

    @abstractmethod
    def admit(self, tensor: _core.Handle) -> View:
        """The view for a tensor."""

    @abstractmethod
    def is_table(self, view: View) -> bool:
        """Whether it is a whole matrix of weights, whose gradient can be kept by rows."""

    @abstractmethod
    def bounds(self, ids: View) -> tuple[Size, Size] | None:
        """No id is below the first or above the second."""

    @abstractmethod
    def random_key(self) -> tuple[Size, ...]:
        """The first arguments of the next random call."""

    @abstractmethod
    def loop(self, body: LoopBody, states: list[View], xs: list[View], reverse: bool) -> tuple[list[View], list[View]]:
        """Run the body down the rows of `xs`. Gives the last states, and the body's other results stacked."""

    def inside_block(self) -> Interpreter:
        """The interpreter for the body of an op or block."""
        return self

    def shape_of(self, tensor: _core.Handle) -> tuple[Size, ...]:
        """Of a tensor from outside a block, as the body sees it. The core asks, if some of its sizes are lengths."""
        return self.admit(tensor).shape


def current() -> Interpreter:
    interpreter = modes.get().interpreter
    assert interpreter, "views exist only inside ops"
    return interpreter
