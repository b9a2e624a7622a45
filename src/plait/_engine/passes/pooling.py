"""Applies `relu` after max pooling instead of before it, where it has a fraction of the work.

Values and gradients stay the same: a window's winner changes only if nothing in it is positive, and then its value and
its gradient are zero either way. That is not so for a function like `tanh`, which rounds unequal numbers to equal ones.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from plait._engine.ir.calls import Call, Statement, calls_in, rewritten
from plait._engine.ir.views import Register, View
from plait._engine.passes.program import Program

FUNCTION = "relu"


def pool_first(statements: list[Statement], outputs: list[View]) -> list[Statement]:
    users: dict[Register, list[Call]] = defaultdict(list)
    for call in calls_in(statements):
        for view in call.operands:
            users[view.register].append(call)
    returned = {view.register for view in outputs}
    for call in (statement for statement in statements if isinstance(statement, Call)):
        if whole_function(call) == FUNCTION and call.out.register not in returned:
            readers = [user for user in users[call.out.register] if user is not call]
            if _is_max_pooling(readers) and all(reader in statements for reader in readers):
                return pool_first(_swapped(statements, call, readers), outputs)
    return statements


def after_function(program: Program) -> Program | None:
    """The same program for an input that has yet to go through the function, if it can then pool first."""
    if len(program.inputs) != 1 or len(calls_in(program.forward)) != 2 or program.inputs[0].register.shared:
        return None
    source = program.inputs[0].register
    if not source.requires_grad or not _is_max_pooling([c for c in calls_in(program.forward) if source in c.reads]):
        return None
    copies: dict[Register, Register] = {}  # completing a program changes its registers

    def copied(view: View) -> View:
        return view.on(copies.setdefault(view.register, replace(view.register)))

    inputs = list(map(copied, program.inputs))
    copies[source] = Register(source.size, requires_grad=True)
    first = Call("map", (_all_of(copies[source]), _all_of(inputs[0].register)), FUNCTION, requires_grad=True)
    label, outputs = f"{FUNCTION} and {program.label}", list(map(copied, program.outputs))
    forward = pool_first([first, *rewritten(program.forward, copied)], outputs)
    return Program(label, program.unknowns, inputs, program.arguments, outputs, program.roles, forward, program.random)


def whole_function(call: Call) -> str:
    """Its function, if it applies one to all of a register and fills another; otherwise nothing."""
    is_plain = call.kind == "map" and len(call.inputs) == 1 and not call.accumulate
    return call.function if is_plain and all(view.is_whole for view in call.operands) else ""


def _is_max_pooling(readers: list[Call]) -> bool:
    return [call.function for call in readers] == ["find_winners", "take_winners"]


def _swapped(statements: list[Statement], function: Call, readers: list[Call]) -> list[Statement]:
    largest = readers[-1]
    pooled = Register(largest.out.register.size, requires_grad=largest.requires_grad)
    moved = {function.out.register: function.inputs[0].register, largest.out.register: pooled}
    result: list[Statement] = []
    for statement in statements:
        if statement is function:
            continue
        is_reader = statement in readers
        result.append(
            statement.rewritten(lambda v: v.on(moved.get(v.register, v.register))) if is_reader else statement
        )
        if statement is largest:
            operands = _all_of(largest.out.register), _all_of(pooled)
            result.append(Call("map", operands, FUNCTION, requires_grad=largest.requires_grad))
    return result


def _all_of(register: Register) -> View:
    return View(register, (register.size,), (1,))
