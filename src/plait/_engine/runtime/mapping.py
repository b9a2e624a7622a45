"""`map`: calls that ask for values take turns, so that one evaluation answers them all."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from contextvars import copy_context
from typing import TYPE_CHECKING, Any, TypeVar

from plait import _core
from plait._engine.modes import Stream, mix, modes
from plait._engine.runtime.turns import Turns

if TYPE_CHECKING:
    from greenlet import greenlet

Example = TypeVar("Example")
Result = TypeVar("Result")

_MOST_IN_FLIGHT = 256


def let_others_catch_up() -> bool:
    """Suspend this call of `map` until the pending tensors have been computed. False if it is no such call."""
    task = modes.get().task
    if task is None:
        return False
    from greenlet import getcurrent

    if task is not getcurrent() or task.parent is None:
        return False
    task.parent.switch()
    return True


def map(function: Callable[[Example], Result], examples: Iterable[Example]) -> list[Result]:
    """`[function(e) for e in examples]`, batched even though `function` asks for values as it goes.

    A call that asks for a value waits until the others have asked for theirs. Up to 256 are in flight. Each has its
    own random stream and its own copy of the modes. If several raise, the earliest example's exception comes out.
    Calls that change what they share, such as `self.cache`, a parameter or NumPy's generator, run one at a time if the
    first is seen to do so. If that shows only later, it is an error.
    """
    outer = modes.get()
    if outer.interpreter and outer.interpreter.in_block:
        return [function(example) for example in examples]
    from greenlet import getcurrent, greenlet

    key = outer.stream.draw()
    results: list[Any] = []
    in_flight: dict[int, greenlet] = {}
    failure: Exception | None = None
    turns = Turns(function)

    def call(index: int, example: Example) -> None:
        modes.set(outer._replace(stream=Stream(mix(key, index)), task=getcurrent()))
        turns.join()
        results[index] = function(example)

    def advance(index: int, *arguments: Any) -> None:
        nonlocal failure
        try:
            in_flight[index].switch(*arguments)
        except Exception as error:
            failure = error
            _cancel([in_flight.pop(later) for later in list(in_flight) if later > index])
        if in_flight[index].dead:
            del in_flight[index]
            turns.has_finished_one = True
        if turns.checks_each_call and failure is None:
            turns.check(by_name_only=True)

    waiting: Iterator[tuple[int, Example]] = enumerate(examples)
    previous: Any = None
    start: tuple[int, Example] | None = None  # the next example, if it has been held back
    try:
        while True:
            most = 1 if turns.is_serial else _MOST_IN_FLIGHT
            while failure is None and len(in_flight) < most and (start := start or next(waiting, None)):
                if in_flight and not turns.overlap and not turns.may_overlap(previous, start[1]):
                    break
                previous = start[1]
                results.append(None)
                in_flight[start[0]] = task = greenlet(call)
                task.gr_context = copy_context()
                advance(start[0], *start)
                start = None
            if failure is None:
                turns.check()
            if not in_flight:
                break
            if not let_others_catch_up():  # of nested maps, the outermost evaluates
                _core.evaluate()
            states = turns.generator_states()
            for index in list(in_flight):
                if index in in_flight:
                    advance(index)
            if failure is None:
                turns.check_draws(states)
    finally:
        _cancel(in_flight.values())
    if failure is not None:
        raise failure
    return results


def _cancel(tasks: Iterable[greenlet]) -> None:
    for task in tasks:
        with suppress(Exception):  # the exception that stopped `map` is the one to report
            while not task.dead:
                task.throw()
