"""A trace is only a cache: it serves a call only if running its Python now would give the same.

The body runs once to show what it reads, and again to show that it changes none of that and does the same each time.
If some of what it reads has changed since the last trace, it runs a third time with those values left open.
"""

from __future__ import annotations

import math
import random
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from types import BuiltinFunctionType
from typing import Any, NamedTuple

import numpy as np

from plait import _core
from plait._engine.compiler import Body, Trace, Variant
from plait._engine.guards.places import EMPTY, Check, Place, Read, guards_on
from plait._engine.guards.reachable import generator_state, is_a
from plait._engine.guards.reads import History, Reads, is_operand
from plait._engine.guards.sharing import SharedState, Writes
from plait._engine.guards.tape import Replay, Slot, Tape, taping
from plait._engine.guards.watching import Watch, tracing, unwatched
from plait._engine.ir.views import Role
from plait._engine.tracing.arguments import leaves_of
from plait._engine.tracing.data import is_data
from plait._engine.tracing.interpreter import current
from plait._engine.tracing.tracer import Tracer

_NUMBER_TYPES = {"float": float, "int": int}


class Captures(NamedTuple):
    """What the core does for each call, before it uses the trace."""

    guards: _core.Guards
    operands: list[int]  # each is the number of a place, or the complement of that of a result of `replay`
    replay: Replay | None
    replay_inputs: list[int]  # numbers of places
    replay_numbers: list[tuple[int, bool]]  # its last inputs: where among the call's integers, and whether a float


def compile_guarded(body: Body, history: History) -> Variant:
    with tracing:
        global_states = {id(generator): generator_state(generator) for generator in _global_generators()}
        watch = Watch()
        trace = watch.run(lambda: body.trace(Tracer()))
        reads = Reads(body.title, body.function, body.objects, watch)
        if reads.users_code:
            _check_second_run(body, trace, reads, global_states)
        changing = reads.changing(history)
        operands = [place for place in reads.places if place in changing and is_operand(place)]
        returns_objects = not all(is_a(leaf, _core.Handle) or is_data(leaf) for leaf in leaves_of(trace.result))
        keeps_identities = reads.needs_identities or returns_objects
        places = reads.places if keeps_identities else reads.relaxed(changing.difference(operands))
        numbers = _changing_numbers(trace, history)
        if "type" not in reads.builtins:
            if numbers and (variant := _compile_open(body, places, operands, numbers)):
                return variant
            if operands and (variant := _compile_open(body, places, operands, {})):
                return variant
        return trace.compiled()._replace(captures=_captures(trace.tracer, places, [], {}, None))


def _changing_numbers(trace: Trace, history: History) -> dict[int, float]:
    """The arguments that this trace holds fixed, as `**` does, and that have had other values; by their atoms."""
    changing = {}
    for atom in sorted(trace.tracer.unknowns.computed_with.intersection(trace.numbers)):
        route, value = hash(("argument", atom)), trace.numbers[atom]
        if history.setdefault(route, value) != value:
            history[route], changing[atom] = math.nan, value  # which differs from every later value
    return changing


def _global_generators() -> list[Any]:
    functions = [random.random, *([np.random.rand] if "numpy.random" in sys.modules else [])]
    return [function.__self__ for function in functions]  # type: ignore[attr-defined]


def _check_second_run(body: Body, first: Trace, reads: Reads, global_states: dict[int, Any]) -> None:
    """A body may fill a cache in its first run, so long as that makes no difference."""
    guards = guards_on(reads.places)
    states = {place: global_states.get(id(place.value)) or generator_state(place.value) for place in reads.places}
    versions = {place: _version(place.value) for place in reads.places}
    watch = Watch()
    second = watch.run(lambda: body.trace(Tracer(checks_scans=True)))
    if watch.drew_entropy:
        raise _drawing_error(body.title)
    for place, state in states.items():
        if state is not None and not _core.same(state, generator_state(place.value)):
            raise _drawing_error(body.title)
    failure = guards.first_failure(tuple(value for _, value in body.objects))
    changed = [place for place, version in versions.items() if _version(place.value) != version]
    if failure is not None or changed:
        place = changed[0] if failure is None else reads.places[failure]
        raise RuntimeError(
            f"{body.title} changes {place.path}, but it is traced once for all its calls: "
            "return what is new, and make the change outside"
        )
    if not _core.same(first.summary(), second.summary()):
        raise RuntimeError(
            f"{body.title} did two different things in two runs on one input, but it is traced once for all its "
            "calls: make layers outside, and pass in what varies, or draw it with plait.rand, randn, bernoulli or "
            "categorical"
        )


def run_scan_body(body: Callable[[Any, Any], Any], state: Any, x: Any) -> Any:
    """A scan's body runs once for all its rows, so it may not even change the variables of a block around it."""
    tracer = current()
    if not isinstance(tracer, Tracer) or not tracer.checks_scans:
        return body(state, x)
    writes = unwatched(lambda: Writes((body,), may_count=False))
    shared, states = SharedState(writes), [generator_state(place.value) for place in writes.places]
    pair = body(state, x)
    if not _core.same(states, [generator_state(place.value) for place in writes.places]):
        raise _drawing_error("the step of a scan")
    if path := shared.change((body,)):
        raise RuntimeError(
            f"the step of a scan changes {path}, but it is traced once for all its rows: "
            "keep what changes in the state, or give it as part of y"
        )
    return pair


def _drawing_error(title: str) -> RuntimeError:
    return RuntimeError(
        f"{title} draws from Python's or NumPy's random generator, but it is traced once, so the sample would never "
        "change: use plait.rand, randn, bernoulli or categorical, or draw outside and pass the sample in"
    )


def _version(value: Any) -> int:
    return getattr(value, "_version", 0) if is_a(value, _core.Handle) else 0


def _compile_open(body: Body, places: list[Place], operands: list[Place], numbers: dict[int, float]) -> Variant | None:
    """None if the body does with one of the values what a tape cannot follow. Each value then needs its own trace."""
    tracer = Tracer()
    tape = Tape([*(place.value for place in operands), *numbers.values()], tracer.capture_value)
    substitutes: dict[Place, Any] = dict(zip(operands, tape.taped[: len(operands)], strict=True))
    for_atoms = dict(zip(numbers, tape.taped[len(operands) :], strict=True))
    substitutes |= {place: taping(function) for place in places if (function := _number_function(place))}
    arguments = {place.key: substitutes.pop(place) for place in operands if place.read == Read.ROOT}
    try:
        with ExitStack() as stack:
            for place, substitute in substitutes.items():
                stack.callback(place.write(substitute))
            trace = Watch().run(lambda: body.trace(tracer, arguments, for_atoms))
            was_overwritten = any(place.current() is not substitute for place, substitute in substitutes.items())
        variant = trace.compiled()
    except Exception:  # the first run has shown that the error is not the body's own
        return None
    finally:
        tape.stop()
    if was_overwritten or not tape.is_complete or (numbers and tape.fixes_values):
        return None
    for place in operands:
        place.expect(Check.TYPE, type(place.value))
    return variant._replace(captures=_captures(tracer, places, operands, numbers, tape))


def _number_function(place: Place) -> Callable[..., Any] | None:
    if place.value is EMPTY:
        return _NUMBER_TYPES.get(place.path)
    is_from_math = is_a(place.value, BuiltinFunctionType) and place.value.__self__ is math
    return place.value if is_from_math and place.is_writable else None


def _captures(
    tracer: Tracer, places: list[Place], inputs: Sequence[Place], passed: dict[int, float], tape: Tape | None
) -> Captures:
    places = list(places)
    tensors = {id(place.value): place for place in places if place.check == Check.TENSOR}
    numbers = {place: number for number, place in enumerate(places)}
    operands: list[int] = []
    results: list[int] = []
    for source in tracer.operands:
        if isinstance(source, Slot) and source.number < len(inputs):
            operands.append(numbers[inputs[source.number]])
        elif isinstance(source, Slot):
            operands.append(~len(results))
            results.append(source.number)
        elif id(source) in tensors:
            operands.append(numbers[tensors[id(source)]])
        elif Role(source._role).is_stored:
            operands.append(len(places))
            places.append(Place(Read.CONSTANT, None, source, "", "", source, Check.TENSOR, source))
        else:
            raise RuntimeError(
                f"a block or scan uses a tensor of shape {source._shape} that it found in no variable, attribute, "
                "list or dict: pass it in as an argument"
            )
    replay = tape.replay(results) if tape else None
    used = replay.used if replay else []
    replay_inputs = [numbers[place] for slot, place in enumerate(inputs) if slot in used]
    positions = [(1 + atom, type(value) is float) for atom, value in passed.items()]  # the first integer is always 1
    replay_numbers = [position for slot, position in enumerate(positions, len(inputs)) if slot in used]
    return Captures(guards_on(places), operands, replay, replay_inputs, replay_numbers)
