"""Finds the work that depends on weights alone, so that it is done once for each update and not once for each call."""

from __future__ import annotations

from plait._engine.ir.calls import Call, Loop, Statement, calls_in, downstream, rewritten, upstream
from plait._engine.ir.sizes import Unknowns, fix
from plait._engine.ir.views import Kind, Register, Role, View
from plait._engine.passes.program import Program


def share_derived_weights(statements: list[Statement], inputs: list[View], roles: dict[Register, Role]) -> None:
    """A tensor made from parameters is shared by a group, as they are, where it serves as a matrix or a table."""
    calls = calls_in(statements)
    ordinary = downstream(calls, [register for register, role in roles.items() if role == Role.ORDINARY])
    matrices = [call.reads[0] for call in calls if call.kind == "take"]
    for call in calls:
        if call.kind in ("product", "window_product") and not ordinary.isdisjoint(call.reads):
            matrices += call.reads
    sources = upstream(calls, set(matrices) - ordinary)
    for view in inputs:
        if roles[view.register] == Role.DERIVED_WEIGHTS and view.register in sources:
            view.register.shared = True
            for size in view.shape:
                fix(size)


def output_roles(
    statements: list[Statement], inputs: list[View], outputs: list[View], roles: dict[Register, Role]
) -> list[Role]:
    """What is made from weights alone is weights too, so it is computed once however often it is written.

    Rows that were picked out are not, nor are vectors that were dropped out: those belong to one example.
    """
    calls = calls_in(statements)
    of_weights = bool(roles) and Role.ORDINARY not in roles.values() and not any(call.kind == "take" for call in calls)
    reads_matrices = any(view.rank >= 2 or roles[view.register] == Role.DERIVED_WEIGHTS for view in inputs)
    is_random = any(call.is_random for call in calls)
    is_summary = reads_matrices and not is_random and all(map(_has_constant_operands, calls))
    derived = [of_weights and (view.rank >= 2 or is_summary) and view.kind == Kind.REAL for view in outputs]
    return [Role.DERIVED_WEIGHTS if is_derived else Role.ORDINARY for is_derived in derived]


def split_prelude(program: Program) -> tuple[Program | None, list[int]]:
    """Move the work on weights alone into a program of its own, whose outputs become the last inputs of this one.

    Also gives the numbers of the inputs that the new program reads.
    """
    statements, inputs = program.forward, [view.register for view in program.inputs]
    bound_to_calls = [register for register in inputs if not register.shared]
    bound_to_calls += [view.register for view in program.outputs]
    for statement in statements:
        if not _is_fixed(statement):
            bound_to_calls += statement.writes
    of_weights = downstream(statements, [r for r in inputs if r.shared]) - downstream(statements, bound_to_calls)
    moved = upstream(statements, of_weights)
    early = [statement for statement in statements if not moved.isdisjoint(statement.writes)]
    late = [statement for statement in statements if moved.isdisjoint(statement.writes)]
    read_late = dict.fromkeys(register for statement in late for register in statement.reads)
    results = [register for register in read_late if register in moved and register.storage == "scratch"]
    if not results:
        return None, []
    read = [view for view in program.inputs if any(view.register in statement.reads for statement in early)]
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


def _is_fixed(statement: Statement) -> bool:
    if isinstance(statement, Loop):
        return False
    return statement.kind in ("map", "max", "product") and _has_constant_operands(statement)


def _has_constant_operands(call: Call) -> bool:
    return all(view.is_constant for view in call.operands)


def _shared_input(like: Register, index: int) -> Register:
    return Register(like.size, "input", index, shared=True, requires_grad=like.requires_grad)
