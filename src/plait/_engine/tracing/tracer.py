"""Runs a function once on stand-ins for its tensors and numbers, and writes down the calls that it makes."""

from __future__ import annotations

from typing import Any

from plait import _core
from plait._engine.ir.calls import Call, Statement, copying
from plait._engine.ir.sizes import Real, Size, Unknowns, bits_of
from plait._engine.ir.views import Kind, Register, Role, View, fresh
from plait._engine.modes import modes, switched
from plait._engine.tracing.arguments import replace_arguments
from plait._engine.tracing.interpreter import Interpreter, LoopBody
from plait._engine.tracing.loops import Iteration, build_loop


class Tracer(Interpreter):
    def __init__(self, *, checks_scans: bool = False) -> None:
        self.checks_scans = checks_scans  # a scan is to make sure that its body changes nothing
        self.unknowns = Unknowns()
        self.statements: list[Statement] = []
        self.inputs: list[View] = []  # the arguments, and then the tensors among the operands
        self.roles: dict[Register, Role] = {}
        self.operands: list[Any] = []  # the tensors that it captured, and the sources of other open values
        self._captured: dict[int, View] = {}
        self.key: Size | None = None
        self._masks = 0
        self._depth = 0

    def stand_in(self, argument: Any) -> Any:
        """What the function gets in place of a tensor, an int or a float. Any other object stays as it is."""
        if type(argument) is int:
            return self.unknowns.variable(argument)
        if type(argument) is float:
            return Real(self.unknowns.variable(bits_of(argument)))
        if not isinstance(argument, _core.Handle):
            return argument
        with switched(gradients=True):  # the body may be under `no_grad()` now, and use the tensor again later
            return self.wrap(self._add_input(argument))

    def capture_value(self, source: object, value: Any) -> Any:
        """The stand-in for a number, array or list that each call will add to its arguments, from this source."""
        self.operands.append(source)
        with switched(interpreter=None):
            args, _ = replace_arguments([value], {}, lambda item: item)
        return replace_arguments(args, {}, self.stand_in)[0][0]

    def _add_input(self, tensor: _core.Handle) -> View:
        kind, role, variable = Kind(tensor._kind), Role(tensor._role), self.unknowns.variable
        with switched(interpreter=None):  # or else the core would ask `shape_of`
            sizes = tensor._shape
        lengths = [axis for axis in range(len(sizes)) if tensor._lengths & (1 << axis)]
        shape = tuple(variable(n, is_length=True) if axis in lengths else n for axis, n in enumerate(sizes))
        low, high = tensor._bounds
        view = fresh(shape, kind, (variable(low), variable(high)) if kind == Kind.INTEGER else None)
        view.register.storage = "input"
        view.register.index = len(self.inputs)
        view.register.requires_grad = kind == Kind.REAL and role != Role.FROZEN
        view.register.shared = role.is_stored
        self.inputs.append(view)
        self.roles[view.register] = role
        return view

    def admit(self, tensor: _core.Handle) -> View:
        view: View | None = tensor._stand_in
        if view is not None and view.register.owner is self:
            return view
        if view is not None:
            raise RuntimeError(
                f"a tensor of shape {view.shape} was kept from inside another block, a scan's step or reference(), "
                "and has no value here: return it instead"
            )
        if id(tensor) not in self._captured:
            self._captured[id(tensor)] = self._add_input(tensor)
            self.operands.append(tensor)
        return self._captured[id(tensor)]

    def perform(self, call: Call) -> None:
        self.statements.append(call)

    def is_table(self, view: View) -> bool:
        return self.roles.get(view.register, Role.ORDINARY).is_stored and view.rank == 2 and view.is_whole

    def bounds(self, ids: View) -> tuple[Size, Size] | None:
        return ids.bounds

    def random_key(self) -> tuple[Size, ...]:
        if self.key is None:
            self.unknowns.key = len(self.unknowns.atoms)
            self.key = self.unknowns.variable(0)
        self._masks += 1
        return self.key, self._masks

    def own_register(self, view: View, written: set[Register]) -> View:
        """The view itself if it is all of one of these registers, which it then takes; otherwise a copy."""
        if view.is_whole and view.register in written:
            written.remove(view.register)
            return view
        return self.emit(copying(fresh(view.shape, view.kind, view.bounds), view))

    def loop(self, body: LoopBody, states: list[View], xs: list[View], reverse: bool) -> tuple[list[View], list[View]]:
        if self._depth == _core.MAX_NESTING:
            raise ValueError(f"scans cannot be nested more than {_core.MAX_NESTING} deep")
        xs = [x if x.without([0]).is_dense else self.own_register(x, set()) for x in xs]
        rows = [fresh(x.shape[1:], x.kind, x.bounds) for x in xs]
        before = [fresh(state.shape, state.kind) for state in states]
        for row, x in zip(rows, xs, strict=True):
            row.register.requires_grad = x.requires_grad
        for state in before:
            state.register.requires_grad = state.kind == Kind.REAL and modes.get().gradients
        outside, self.statements = self.statements, []
        self._depth += 1
        try:
            after, results = body(before, rows)
            written = {register for statement in self.statements for register in statement.writes}
            after = [self.own_register(state, written) for state in after]
            iteration = Iteration(self.statements, rows, before, after, results)
        finally:
            self.statements = outside
            self._depth -= 1
        statements, last, ys = build_loop(iteration, states, xs, reverse)
        self.statements += statements
        return last, ys
