"""Finds the work that depends on weights alone, so that it is done once for each update and not once for each call."""

from __future__ import annotations

from plait._engine.ir.calls import Call, Step, calls_in, downstream, rewritten, upstream
from plait._engine.ir.sizes import Unknowns, fix
from plait._engine.ir.views import Kind, Register, Role, View
from plait._engine.passes.program import Program


def share_derived_weights(steps: list[Step], inputs: list[View], roles: dict[Register, Role]) -> None:
    """A tensor made from parameters is shared by a step, as they are, where it serves as a matrix or a table."""
    calls = calls_in(steps)
    ordinary = downstream(calls, [register for register, role in roles.items() if role == Role.ORDINARY])
    matrices = [call.reads[0] for call in calls if call.kind == "take"]
    for call in calls:
        if call.kind == "product" and not ordinary.isdisjoint(call.reads):
            matrices += call.reads
    sources = upstream(calls, set(matrices) - ordinary)
    for view in inputs:
        if roles[view.register] == Role.DERIVED_WEIGHTS and view.register in sources:
            view.register.shared = True
            for size in view.shape:
                fix(size)


def output_roles(steps: list[Step], inputs: list[View], outputs: list[View], roles: dict[Register, Role]) -> list[Role]:
    """What is made from weights alone is weights too, so it is computed once however often it is written.

    Rows that were picked out are not, nor are vectors that were dropped out: those belong to one example.
    """
    calls = calls_in(steps)
    of_weights = bool(roles) and Role.ORDINARY not in roles.values() and not any(call.kind == "take" for call in calls)
    is_summary = any(view.rank >= 2 or roles[view.register] == Role.DERIVED_WEIGHTS for view in inputs) and all(
        not call.is_random and all(view.is_constant for view in call.operands) for call in calls
    )
    derived = [of_weights and (view.rank >= 2 or is_summary) and view.kind == Kind.REAL for view in outputs]
    return [Role.DERIVED_WEIGHTS if is_derived else Role.ORDINARY for is_derived in derived]


def split_prelude(program: Program) -> tuple[Program | None, list[int]]:
    """Move the steps on weights alone into a program of their own, whose outputs become the last inputs of this one.

    Also gives the numbers of the inputs that the new program reads.
    """
    steps, inputs = program.forward, [view.register for view in program.inputs]
    bound_to_calls = [register for register in inputs if not register.shared]
    bound_to_calls += [view.register for view in program.outputs]
    bound_to_calls += [register for step in steps if not _is_fixed(step) for register in step.writes]
    of_weights = downstream(steps, [r for r in inputs if r.shared]) - downstream(steps, bound_to_calls)
    moved = upstream(steps, of_weights)
    early = [step for step in steps if not moved.isdisjoint(step.writes)]
    late = [step for step in steps if moved.isdisjoint(step.writes)]
    results = list(dict.fromkeys(r for step in late for r in step.reads if r in moved and r.home == "scratch"))
    if not results:
        return None, []
    read = [view for view in program.inputs if any(view.register in step.reads for step in early)]
    own = {view.register: _shared_input(view.register, index) for index, view in enumerate(read)}
    prelude = Program(
        f"weights for {program.label}",
        Unknowns(),
        [view.on(own[view.register]) for view in read],
        len(read),
        [View(register, (register.size,), (1,)) for register in results],
        [Role.DERIVED_WEIGHTS] * len(results),
        rewritten(early, lambda view: view.on(own.get(view.register, view.register))),
    )
    ports = {register: _shared_input(register, index) for index, register in enumerate(results, len(inputs))}
    program.inputs += [View(port, (port.size,), (1,)) for port in ports.values()]
    program.forward = rewritten(late, lambda view: view.on(ports.get(view.register, view.register)))
    return prelude, [view.register.index for view in read]


def _is_fixed(step: Step) -> bool:
    is_arithmetic = isinstance(step, Call) and step.kind in ("map", "max", "product")
    return is_arithmetic and all(view.is_constant for call in calls_in([step]) for view in call.operands)


def _shared_input(like: Register, index: int) -> Register:
    return Register(like.size, "input", index, shared=True, learns=like.learns)
