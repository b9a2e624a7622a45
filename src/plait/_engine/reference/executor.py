"""The reference executor: it runs each call at once, in NumPy and in double precision.

It shares the definitions of ops and derivatives with the native engine, but no tracing, rewriting, batching or kernel.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from plait import _core
from plait._arrays import Array
from plait._engine.ir.calls import Call, copying
from plait._engine.ir.derivatives import derive, differentiable_inputs
from plait._engine.ir.sizes import Size, fix
from plait._engine.ir.views import Kind, Register, Role, View, constant, dense_strides, fresh
from plait._engine.modes import modes, switched
from plait._engine.passes.program import puts_rows
from plait._engine.reference.numpy_kernels import array_of, run
from plait._engine.tracing.interpreter import Interpreter, LoopBody

_clock = count()


@dataclass(eq=False, slots=True)
class Source(Register):
    """A copy of a native tensor, to which its gradient is handed on."""

    tensor: Any = None
    version: int = 0

    @property
    def is_current(self) -> bool:
        return (self.version, self.requires_grad) == (_version(self.tensor), self.tensor._requires_grad)


def _version(tensor: _core.Handle) -> int:
    return getattr(tensor, "_version", 0)


class Reference(Interpreter):
    def __init__(self, sources: dict[int, View] | None = None, *, in_block: bool = False) -> None:
        self.sources = {} if sources is None else sources
        self.in_block = in_block
        self._key: int | None = None
        self._masks = 0
        self._iteration = 0

    def inside_block(self) -> Interpreter:
        return self if self.in_block else Reference(self.sources, in_block=True)

    def wrap(self, view: View) -> Any:
        """Each tensor that requires a gradient has a register to itself, so that `grad` can tell it from others."""
        if view.requires_grad and not (view.is_whole and view.register.history and view.register.owner is None):
            view = self.emit(copying(fresh(view.shape), view))
        return super().wrap(view)

    def perform(self, call: Call) -> None:
        run(call)
        if call.requires_grad:
            call.out.register.history.append((next(_clock), call))

    def admit(self, tensor: _core.Handle) -> View:
        view: View | None = tensor._stand_in
        if view is not None:
            if not isinstance(view.register.owner, Reference):
                raise RuntimeError("this tensor was made inside a block and has no value outside it: return it instead")
            return view
        view = self.sources.get(id(tensor))
        if view and isinstance(view.register, Source) and view.register.is_current:
            return view
        values = np.empty(tensor._shape, np.float32)
        _core.read(tensor, values)
        source = Source(values.size, requires_grad=tensor._requires_grad, data=values.astype(np.float64).reshape(-1))
        source.tensor, source.version = tensor, _version(tensor)
        view = View(source, values.shape, dense_strides(values.shape), kind=Kind(tensor._kind))
        if Role(tensor._role).is_stored:
            self.sources[id(tensor)] = view
        return view

    def is_table(self, view: View) -> bool:
        is_parameter = isinstance(view.register, Source) and view.register.tensor._role == Role.PARAMETER
        return is_parameter and view.rank == 2 and view.is_whole

    def bounds(self, ids: View) -> tuple[Size, Size] | None:
        values = array_of(ids)
        return (int(values.min()), int(values.max())) if values.size else None

    def random_key(self) -> tuple[Size, ...]:
        if self._key is None:
            self._key = modes.get().stream.draw()
        self._masks += 1
        return self._key, self._masks, self._iteration

    def loop(self, body: LoopBody, states: list[View], xs: list[View], reverse: bool) -> tuple[list[View], list[View]]:
        iterations, masks, outer_iteration = fix(xs[0].shape[0]), self._masks, self._iteration
        if iterations == 0:  # one iteration on zeros shows what the results look like
            _, results = body(states, [constant(np.zeros(array_of(x).shape[1:]), x.kind) for x in xs])
            return states, [constant(np.zeros((0, *array_of(y).shape)), y.kind) for y in results]
        ys: list[View] = []
        for iteration in reversed(range(iterations)) if reverse else range(iterations):
            self._masks, self._iteration = masks, outer_iteration * iterations + iteration
            states, results = body(states, [x.select(0, iteration) for x in xs])
            ys = ys or [fresh((iterations, *y.shape), y.kind) for y in results]
            for stacked, y in zip(ys, results, strict=True):
                self.emit(copying(stacked.select(0, iteration), y))
        self._iteration = outer_iteration
        return states, ys


@contextmanager
def reference() -> Iterator[None]:
    """A context whose ops run one by one, in NumPy and float64. It is slow, and is there to check the fast engine."""
    with switched(interpreter=modes.get().interpreter or Reference()):
        yield


def gradients_of(root: View, seed: Array) -> tuple[dict[Register, Register], list[Call]]:
    """The gradient of each register that the root depends on, and the calls that computed them."""
    gradients, waiting = {root.register: Register(root.register.size)}, [root.register]
    history = []
    while waiting:
        for time, call in waiting.pop().history:
            history.append((time, call))
            for register in {view.register for view in differentiable_inputs(call)} - gradients.keys():
                gradients[register] = Register(register.size)
                waiting.append(register)
    calls = [copying(root.on(gradients[root.register]), constant(seed), accumulate=True)]
    for _, call in sorted(history, key=lambda entry: -entry[0]):
        calls += derive(call, lambda view: view.on(gradients[view.register]))
    for call in calls:
        run(call)
    return gradients, calls


def backward(root: View, seed: Array) -> None:
    gradients, calls = gradients_of(root, seed)
    leaves = [register for register in gradients if not register.history]
    if any(isinstance(leaf, Source) and leaf.version != _version(leaf.tensor) for leaf in leaves):
        raise RuntimeError("backward() goes through weights that have changed since this tensor was written")
    for leaf in leaves:
        gradient = array_of(View(gradients[leaf], (leaf.size,), (1,)))
        if isinstance(leaf, Source):
            _hand_on(leaf.tensor, gradient, [call for call in calls if call.out.register is gradients[leaf]])
        else:
            leaf.gradient = gradient if leaf.gradient is None else leaf.gradient + gradient


def _hand_on(tensor: _core.Handle, gradient: Array, writes: list[Call]) -> None:
    gradient = gradient.astype(np.float32).reshape(tensor._shape)
    if tensor._role == Role.PARAMETER and all(puts_rows(call, fresh(tensor._shape)) for call in writes):
        ids = np.concatenate([array_of(call.operands[2].compact()).reshape(-1) for call in writes])
        rows = np.unique(ids.astype(np.int64) % max(1, len(gradient)))
        _core.add_gradient_rows(tensor, rows.tolist(), gradient[rows])
    else:
        _core.backward(tensor, gradient)
