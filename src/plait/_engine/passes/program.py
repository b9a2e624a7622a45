"""From a trace to a program: the forward and backward statements, and what lies between them."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from plait._engine.ir.calls import Call, Loop, Statement, calls_in
from plait._engine.ir.sizes import Unknowns, same
from plait._engine.ir.views import Register, Role, View
from plait._engine.passes.backward import differentiate, initialise_gradients, reached, recompute_cheap_registers
from plait._engine.passes.rewrites import (
    contract_arrays,
    elide_copies,
    fold_sums_into_products,
    fuse_multiplications,
    prune,
)


@dataclass
class Program:
    label: str
    unknowns: Unknowns
    inputs: list[View]
    arguments: int  # how many of the inputs the caller passes
    outputs: list[View]  # each is all of a register of its own
    roles: list[Role]  # of the outputs
    forward: list[Statement]
    random: bool = False
    backward: list[Statement] = field(default_factory=list)
    kept: list[Register] = field(default_factory=list)  # the outputs, and then what the backward pass reads
    ports: dict[Register, Register] = field(default_factory=dict)  # the gradient of each input that has one
    reach: list[set[Register]] = field(default_factory=list)  # of each output's gradient

    @property
    def reusable(self) -> bool:
        return Role.DERIVED_WEIGHTS in self.roles and not self.random

    def complete(self) -> Program:
        """Add the backward pass, and make both passes cheap."""
        for view in self.outputs:
            self._keep(view.register)
        forward = prune(self.forward, self.kept)
        forward = elide_copies(forward)
        forward = fold_sums_into_products(forward)
        backward, gradients = differentiate(forward, self.outputs)
        self.ports = {view.register: gradients[view.register] for view in self.inputs if view.register in gradients}
        backward = recompute_cheap_registers(forward, backward)
        backward = elide_copies(backward)
        backward = prune(backward, self.ports.values())
        self.reach = [reached(forward, [view]) for view in self.outputs]
        computed = {call.out.register for call in calls_in(forward)}
        for call in calls_in(backward):
            for register in call.reads:
                if register.storage == "scratch" and register in computed:
                    self._keep(register)
        forward = prune(_without_precedence(forward), self.kept)
        forward = contract_arrays(forward)
        self.forward = fuse_multiplications(forward)
        backward = contract_arrays(backward)
        backward = initialise_gradients(backward)
        self.backward = fuse_multiplications(backward)
        return self

    def _keep(self, register: Register) -> None:
        register.storage, register.index = "kept", len(self.kept)
        self.kept.append(register)

    def gradient_form(self, view: View) -> str:
        port = self.ports.get(view.register)
        if port is None:
            return "none"
        if not port.in_place:
            return "whole"
        writes = [call for call in calls_in(self.backward) if call.out.register is port]
        return "rows" if port.shared and all(puts_rows(call, view) for call in writes) else "in_place"


def puts_rows(call: Call, table: View) -> bool:
    """Whether all that a call adds to a matrix's gradient is in the rows that its ids name."""
    if call.kind != "put" or table.rank != 2 or not same(call.out.offset, 0):
        return False
    (rows, width), (stride, size) = table.shape, call.arguments
    return same(size, rows) and same(stride, width)


def _without_precedence(statements: list[Statement]) -> list[Statement]:
    """The last operand of a forward `max` is there for its derivative alone."""
    result = []
    for statement in statements:
        if isinstance(statement, Loop):
            statement = replace(statement, body=_without_precedence(statement.body))
        elif statement.kind == "max" and statement.function == "copy":
            statement = replace(statement, operands=statement.operands[:2])
        result.append(statement)
    return result
