"""Makes a loop from the trace of one iteration of a `scan`, and hoists out of it all that can run at once."""

from __future__ import annotations

from typing import NamedTuple

from plait._engine.ir.calls import Call, Loop, Statement, calls_in, copying, downstream, rewritten, upstream
from plait._engine.ir.sizes import Size
from plait._engine.ir.views import View, fresh


class Iteration(NamedTuple):
    """A trace that reads `rows` and `before`, and writes `after`; each is all of a register of its own."""

    statements: list[Statement]
    rows: list[View]
    before: list[View]
    after: list[View]
    results: list[View]


def build_loop(
    iteration: Iteration, states: list[View], xs: list[View], reverse: bool
) -> tuple[list[Statement], list[View], list[View]]:
    """The statements that run all the iterations, the last states, and the results stacked."""
    iterations = xs[0].shape[0]
    random = [call.out.register for call in calls_in(iteration.statements) if call.is_random]
    sources = [view.register for view in iteration.rows + iteration.before + iteration.after]
    varying = downstream(iteration.statements, sources + random)
    statements = [statement for statement in iteration.statements if varying.isdisjoint(statement.writes)]
    body = [statement for statement in iteration.statements if not varying.isdisjoint(statement.writes)]

    # Each register that varies becomes a sequence, with a row for each iteration.
    sequences = {row.register: x for row, x in zip(iteration.rows, xs, strict=True)}
    carried, last = [], []
    for state, before, after in zip(states, iteration.before, iteration.after, strict=True):
        history = fresh((iterations + 1, *after.shape), before.kind)
        history.register.requires_grad = before.requires_grad
        sequences[before.register] = history.narrow(0, int(reverse), iterations)
        sequences[after.register] = history.narrow(0, int(not reverse), iterations)
        start = copying(history.select(0, iterations if reverse else 0), state)
        start.requires_grad = before.requires_grad and state.requires_grad
        statements.append(start)
        carried.append(history.register)
        last.append(history.select(0, 0 if reverse else iterations))
    for register in varying:
        register.owner = None  # a tensor that got out of the body means nothing now
        if register not in sequences:
            sequences[register] = fresh((iterations, register.size))
            sequences[register].register.requires_grad = register.requires_grad

    def along_iterations(view: View) -> View:
        rows = sequences.get(view.register)
        if rows is None:
            return view.insert(0, iterations, 0)
        return view.on(rows.register, rows.offset).insert(0, iterations, rows.strides[0])

    statements += hoist_from_loop(Loop(iterations, reverse, rewritten(body, along_iterations), carried))
    return statements, last, [along_iterations(result) for result in iteration.results]


def hoist_from_loop(loop: Loop) -> list[Statement]:
    """Move before the loop what does not depend on its states, and after it what they do not depend on."""
    stateful, needed = downstream(loop.body, loop.carried), upstream(loop.body, loop.carried)
    before: list[Statement] = []
    inside: list[Statement] = []
    after: list[Statement] = []
    for statement in loop.body:
        if stateful.isdisjoint(statement.writes):
            before.append(_all_at_once(statement, loop.iterations))
        elif needed.isdisjoint(statement.writes):
            after.append(_all_at_once(statement, loop.iterations))
        else:
            inside.append(statement)
    if not inside:
        return before + after
    return [*before, Loop(loop.iterations, loop.backwards, inside, loop.carried), *after]


def _all_at_once(statement: Statement, iterations: Size) -> Statement:
    if isinstance(statement, Call) and statement.kind != "callback":
        return statement
    return Loop(iterations, False, [statement], [])
