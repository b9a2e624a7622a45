"""Turns the trace of one turn of a `scan` into a loop, and keeps in it only what must wait its turn."""

from __future__ import annotations

from typing import NamedTuple

from plait._engine.ir.calls import Call, Loop, Step, calls_in, copying, downstream, rewritten, upstream
from plait._engine.ir.sizes import Size
from plait._engine.ir.views import View, fresh


class Turn(NamedTuple):
    """The trace of one turn. It reads `rows` and `before`, and writes `after`; each is all of a register of its own."""

    steps: list[Step]
    rows: list[View]
    before: list[View]
    after: list[View]
    results: list[View]


def build_loop(
    turn: Turn, states: list[View], xs: list[View], reverse: bool
) -> tuple[list[Step], list[View], list[View]]:
    """The steps that run all the turns, the last states, and the results stacked."""
    turns = xs[0].shape[0]
    random = [call.out.register for call in calls_in(turn.steps) if call.is_random]
    varying = downstream(turn.steps, [view.register for view in turn.rows + turn.before + turn.after] + random)
    steps = [step for step in turn.steps if varying.isdisjoint(step.writes)]
    body = [step for step in turn.steps if not varying.isdisjoint(step.writes)]

    # Each register that varies becomes a sequence, with a row for each turn.
    sequences = {row.register: x for row, x in zip(turn.rows, xs, strict=True)}
    carried, last = [], []
    for state, before, after in zip(states, turn.before, turn.after, strict=True):
        history = fresh((turns + 1, *after.shape), before.kind)
        history.register.learns = before.learns
        sequences[before.register] = history.narrow(0, int(reverse), turns)
        sequences[after.register] = history.narrow(0, int(not reverse), turns)
        start = copying(history.select(0, turns if reverse else 0), state)
        start.learns = before.learns and state.learns
        steps.append(start)
        carried.append(history.register)
        last.append(history.select(0, 0 if reverse else turns))
    for register in varying:
        register.owner = None  # a tensor that got out of the step function means nothing now
        if register not in sequences:
            sequences[register] = fresh((turns, register.size))
            sequences[register].register.learns = register.learns

    def along_turns(view: View) -> View:
        rows = sequences.get(view.register)
        if rows is None:
            return view.insert(0, turns, 0)
        return view.on(rows.register, rows.offset).insert(0, turns, rows.strides[0])

    steps += tighten(Loop(turns, reverse, rewritten(body, along_turns), carried))
    return steps, last, [along_turns(result) for result in turn.results]


def tighten(loop: Loop) -> list[Step]:
    """Move before the loop what does not depend on its states, and after it what they do not depend on."""
    stateful, needed = downstream(loop.body, loop.carried), upstream(loop.body, loop.carried)
    before: list[Step] = []
    inside: list[Step] = []
    after: list[Step] = []
    for step in loop.body:
        if stateful.isdisjoint(step.writes):
            before.append(_all_at_once(step, loop.turns))
        elif needed.isdisjoint(step.writes):
            after.append(_all_at_once(step, loop.turns))
        else:
            inside.append(step)
    return [*before, *([Loop(loop.turns, loop.backwards, inside, loop.carried)] if inside else []), *after]


def _all_at_once(step: Step, turns: Size) -> Step:
    return step if isinstance(step, Call) and step.kind != "callback" else Loop(turns, False, [step], [])
