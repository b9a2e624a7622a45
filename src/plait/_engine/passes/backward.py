"""Builds a program's backward pass from its forward pass."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace
from typing import NamedTuple

from plait._engine.ir.axes import axes_of, merged
from plait._engine.ir.calls import Call, Loop, Statement, calls_in, copying, filling, rewritten, walk
from plait._engine.ir.derivatives import derive, differentiable_inputs
from plait._engine.ir.sizes import Size, key_of, same
from plait._engine.ir.views import Register, View
from plait._engine.tracing.loops import hoist_from_loop


def reached(forward: list[Statement], outputs: list[View]) -> set[Register]:
    """The registers that the gradients of these outputs flow into."""
    calls = [call for call in calls_in(forward) if call.requires_grad]
    found, count = {view.register for view in outputs if view.requires_grad}, -1
    while count < len(found):
        count = len(found)
        for call in reversed(calls):
            if call.out.register in found:
                found.update(view.register for view in differentiable_inputs(call))
    return found


def differentiate(forward: list[Statement], outputs: list[View]) -> tuple[list[Statement], dict[Register, Register]]:
    """The statements, every one of which adds to its gradient; and each register's gradient."""
    gradients = {register: _gradient_register(register) for register in reached(forward, outputs)}

    def gradient_of(view: View) -> View:
        return view.on(gradients[view.register])

    def backwards(statements: list[Statement]) -> list[Statement]:
        derived: list[Statement] = []
        for statement in reversed(statements):
            if isinstance(statement, Loop):
                carried = [gradients[register] for register in statement.carried if register in gradients]
                derived += hoist_from_loop(
                    Loop(statement.iterations, not statement.backwards, backwards(statement.body), carried)
                )
            elif statement.requires_grad and statement.out.register in gradients:
                derived += derive(statement, gradient_of)
        return derived

    seeds = [
        copying(gradient_of(view), view.on(Register(view.size, "output_gradient", index)), accumulate=True)
        for index, view in enumerate(outputs)
        if view.requires_grad
    ]
    return [*seeds, *backwards(forward)], gradients


def _gradient_register(register: Register) -> Register:
    if register.storage == "input":
        return Register(register.size, "input_gradient", register.index, register.shared)
    return Register(register.size)


def recompute_cheap_registers(forward: list[Statement], backward: list[Statement]) -> list[Statement]:
    """Make copies of the inputs and dropout masks again, which is quicker than fetching them from memory."""
    cheap: dict[Register, bool] = {}
    for call, loops in walk(forward):
        is_copy = call.kind == "map" and call.function == "copy" and not call.accumulate and call.out.is_injective
        from_inputs = all(cheap.get(register, register.storage != "scratch") for register in call.reads)
        is_cheap = not loops and call.out.register.storage == "scratch" and from_inputs and (is_copy or not call.reads)
        cheap[call.out.register] = is_cheap and cheap.get(call.out.register, True)
    again = {register: Register(register.size) for register, is_cheap in cheap.items() if is_cheap}
    statements = [statement for statement in forward if isinstance(statement, Call) and statement.out.register in again]
    return rewritten(statements + backward, lambda view: view.on(again.get(view.register, view.register)))


class _Piece(NamedTuple):
    """`run` consecutive elements from `start` on, in every `period` elements of a register."""

    period: Hashable
    start: Size
    run: Size


def _piece(view: View, depth: int) -> _Piece | None:
    register = view.register
    if view.overlaps or any(same(stride, 0) for stride in view.strides[register.depth : depth]):
        return None
    axes = [(axis.size, axis.strides[0]) for axis in merged(axes_of([view.compact()], 0))]
    runs = [size for size, stride in axes if same(stride, 1)]
    repeats = [(size, stride) for size, stride in axes if not same(stride, 1)]
    count, period = repeats[0] if repeats else (1, register.size)
    if len(runs) > 1 or len(repeats) > 1 or not same(count * period, register.size):
        return None
    return _Piece(key_of(period), view.offset, runs[0] if runs else 1)


def _tiling(writes: list[tuple[Call, tuple[Loop, ...]]]) -> list[Call]:
    """The first few writes, if between them they write each element once."""
    runs: dict[Hashable, Size] = {}
    periods = set()
    for call, loops in writes:
        is_plain = call.kind not in ("put", "pool", "window_product") and loops == writes[0][1]
        piece = _piece(call.out, len(loops)) if is_plain else None
        if piece is None or key_of(piece.start) in runs:
            break
        periods.add(piece.period)
        runs[key_of(piece.start)] = piece.run
        end: Size = 0
        remaining = dict(runs)
        while key_of(end) in remaining:
            end = end + remaining.pop(key_of(end))
        if not remaining and periods == {key_of(end)}:
            return [call for call, _ in writes[: len(runs)]]
    return []


def initialise_gradients(statements: list[Statement]) -> list[Statement]:
    """Let the first writes to a gradient assign, where they cover it, and otherwise zero it before them."""
    writes = defaultdict(list)
    for call, loops in walk(statements):
        writes[call.out.register].append((call, loops))
    unset = set()
    for register, written in writes.items():
        if not written[0][0].accumulate:
            continue
        tiling = [] if register.shared else _tiling(written)
        for call in tiling:
            call.accumulate = False
        if not tiling and register.storage == "input_gradient":
            register.in_place = True
        elif not tiling:
            unset.add(register)

    def with_zeros(statements: list[Statement], depth: int) -> list[Statement]:
        result: list[Statement] = []
        for statement in statements:
            for register in statement.reads + statement.writes:
                if register in unset and register.depth == depth:
                    unset.remove(register)
                    whole = View(register, (1,) * depth + (register.size,), (0,) * depth + (1,))
                    result.append(filling(whole, 0))
            if isinstance(statement, Loop):
                statement = replace(statement, body=with_zeros(statement.body, depth + 1))
            result.append(statement)
        return result

    return with_zeros(statements, 0)
