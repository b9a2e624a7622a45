"""`map`: calls that ask for values take turns, so that one evaluation answers them all."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from contextvars import copy_context
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeVar

from plait import _core
from plait._engine.guards.sharing import shared_state
from plait._engine.modes import Stream, mix, modes
from plait._engine.tracing.data import is_atom

if TYPE_CHECKING:
    from greenlet import greenlet

Example = TypeVar("Example")
Result = TypeVar("Result")

_MOST_IN_FLIGHT = 256
_CURE = "keep it in a local variable, or return it"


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
    Calls that change what they share, such as `self.cache`, run one at a time if the first does so before it asks for
    a value. If that shows only later, it is an error.
    """
    outer = modes.get()
    if outer.interpreter and outer.interpreter.in_block:
        return [function(example) for example in examples]
    from greenlet import getcurrent, greenlet

    key = outer.stream.draw()
    results: list[Any] = []
    in_flight: dict[int, greenlet] = {}
    failure: Exception | None = None
    turns = _Turns(function)

    def call(index: int, example: Example) -> None:
        modes.set(outer._replace(stream=Stream(mix(key, index)), task=getcurrent()))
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
        if turns.checks_each_call and failure is None:
            turns.check(by_name_only=True)

    waiting: Iterator[tuple[int, Example]] = enumerate(examples)
    previous: Any = None
    try:
        while True:
            while failure is None and len(in_flight) < turns.most_in_flight and (start := next(waiting, None)):
                if in_flight and not turns.overlap and not turns.may_overlap(previous, start[1]):
                    waiting = chain([start], waiting)
                    break
                previous = start[1]
                results.append(None)
                in_flight[start[0]] = task = greenlet(call)
                task.gr_context = copy_context()
                advance(start[0], *start)
            if failure is None:
                turns.check()
            if not in_flight:
                break
            if not let_others_catch_up():  # of nested maps, the outermost evaluates
                _core.evaluate()
            for index in list(in_flight):
                if index in in_flight:
                    advance(index)
    finally:
        _cancel(in_flight.values())
    if failure is not None:
        raise failure
    return results


class _Turns:
    """Lets calls take turns only so long as they change nothing that they share, so that their order cannot matter."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._roots: tuple[Any, ...] = (function,)
        self._state = shared_state(self._roots)
        self.most_in_flight = _MOST_IN_FLIGHT
        self.overlap = self.checks_each_call = False

    def may_overlap(self, first: Any, second: Any) -> bool:
        """Asked when one example's call waits, and the next one's is to start. So far, all has run in order."""
        if self._state and (path := self._state.change(self._roots)):
            self.most_in_flight = 1
            warnings.warn(f"map runs these calls one at a time, since they change {path}: {_CURE}", stacklevel=3)
            return False
        pairs = zip(first, second, strict=False) if type(first) is type(second) is tuple else [(first, second)]
        common = [a for a, b in pairs if a is b and not is_atom(a)]
        if self._state and common:
            self._roots += tuple(common)
            self._state = shared_state(self._roots)
        self.overlap = True
        self.checks_each_call = self._state is not None and self._state.names_any
        return True

    def check(self, *, by_name_only: bool = False) -> None:
        if self.overlap and self._state and (path := self._state.change(self._roots, by_name_only=by_name_only)):
            raise RuntimeError(
                f"a call of map changed {path} while others were under way, so the results could differ from those of "
                f"a loop: {_CURE}, or use a loop"
            )


def _cancel(tasks: Iterable[greenlet]) -> None:
    for task in tasks:
        with suppress(Exception):  # the exception that stopped `map` is the one to report
            while not task.dead:
                task.throw()
