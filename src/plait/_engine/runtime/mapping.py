"""`map`: calls that ask for values are interleaved, so that one evaluation answers them all."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from contextvars import copy_context
from typing import TYPE_CHECKING, Any, TypeVar

from plait import _core
from plait._engine.modes import Stream, mix, modes
from plait._engine.runtime.interleaving import Interleaving
from plait._system import memory_limit

if TYPE_CHECKING:
    from greenlet import greenlet

Example = TypeVar("Example")
Result = TypeVar("Result")

_MOST_IN_FLIGHT = 256
_MOST_BYTES = 256 << 20


def yield_to_other_calls() -> bool:
    """Suspend this call of `map` until the pending tensors have been computed. False if it is no such call."""
    map_call = modes.get().map_call
    if map_call is None:
        return False
    from greenlet import getcurrent

    if map_call is not getcurrent() or map_call.parent is None:
        return False
    map_call.parent.switch()
    return True


class _Memory:
    """What the calls in flight hold, and what their pending tensors will add."""

    def __init__(self) -> None:
        self._start = self._in_use = _core.memory_use()[0]
        self._recorded = _core.floats_recorded()

    def note_evaluation(self) -> None:
        self._in_use, self._recorded = _core.memory_use()[0], _core.floats_recorded()

    @property
    def is_full(self) -> bool:
        return self._in_use - self._start + 4 * (_core.floats_recorded() - self._recorded) > _MOST_BYTES


def map(function: Callable[[Example], Result], examples: Iterable[Example]) -> list[Result]:
    """`[function(e) for e in examples]`, batched even though `function` asks for values as it goes.

    A call that asks for a value waits until the others have asked for theirs. Up to 256 are in flight, and new ones
    start as others finish; under `no_grad()`, none starts while those in flight hold 256 MB. Each has its own random
    stream and its own copy of the modes. If several raise, the earliest example's exception comes out.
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
    interleaving = Interleaving(function)

    def call(index: int, example: Example) -> None:
        modes.set(outer._replace(stream=Stream(mix(key, index)), map_call=getcurrent()))
        interleaving.join()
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
            interleaving.has_finished_one = True
        if interleaving.checks_each_call and failure is None:
            interleaving.check(by_name_only=True)

    waiting: Iterator[tuple[int, Example]] = enumerate(examples)
    memory = _Memory()
    previous: Any = None
    start: tuple[int, Example] | None = None  # the next example, if it has been held back
    try:
        while True:
            memory = memory if in_flight else _Memory()
            most = 1 if interleaving.is_serial else _MOST_IN_FLIGHT
            while failure is None and len(in_flight) < most:
                if in_flight and not outer.gradients and memory.is_full:
                    break
                start = start or next(waiting, None)
                if start is None:
                    break
                index, example = start
                if in_flight and not interleaving.overlap and not interleaving.may_overlap(previous, example):
                    break
                previous = example
                results.append(None)
                in_flight[index] = greenlet(call)
                in_flight[index].gr_context = copy_context()
                advance(index, index, example)
                start = None
            if failure is None:
                interleaving.check()
            if not in_flight:
                break
            if not yield_to_other_calls():  # of nested maps, the outermost evaluates
                _core.evaluate()
            memory.note_evaluation()
            states = interleaving.generator_states()
            for index in list(in_flight):
                if index in in_flight:
                    advance(index)
            if failure is None:
                interleaving.check_draws(states)
    finally:
        _cancel(in_flight.values())
    if failure is not None:
        raise failure
    return results


class OpenMap:
    """A `map` with no end, whose calls may start or be cancelled between any two evaluations, as a server's do.

    The calls must be as safe together as on threads, and must handle their own exceptions.
    """

    def __init__(self) -> None:
        self.calls: dict[Hashable, greenlet] = {}
        self._asked: dict[Hashable, int] = {}  # the floats that each has added to the next evaluation
        self._most_held = memory_limit() // 4

    @property
    def has_room(self) -> bool:
        is_full = 4 * sum(self._asked.values()) > _MOST_BYTES or _core.memory_use()[0] > self._most_held
        return not self.calls or (len(self.calls) < _MOST_IN_FLIGHT and not is_full)

    def start(self, name: Hashable, function: Callable[[], None]) -> None:
        """Runs it until it asks for a value."""
        from greenlet import getcurrent, greenlet

        def call() -> None:
            modes.set(modes.get()._replace(map_call=getcurrent()))
            try:
                function()
            finally:
                del self.calls[name]
                self._asked.pop(name, None)

        self.calls[name] = greenlet(call)
        self.calls[name].gr_context = copy_context()
        self._resume(name)

    def cancel(self, name: Hashable) -> None:
        _cancel([self.calls[name]])

    def step(self) -> None:
        """Computes what they all wait for. If that fails, the exception goes to the one that asked for most."""
        try:
            _core.evaluate()
        except Exception as error:
            if self._asked:
                self.calls[max(self._asked, key=self._asked.__getitem__)].throw(error.with_traceback(None))
        else:
            self._asked.clear()

    def resume(self) -> None:
        """Runs each whose values have been computed, until it asks again."""
        for name in [name for name in self.calls if name not in self._asked]:
            self._resume(name)

    def _resume(self, name: Hashable) -> None:
        before = _core.floats_recorded()
        self.calls[name].switch()
        if name in self.calls:
            self._asked[name] = _core.floats_recorded() - before


def _cancel(map_calls: Iterable[greenlet]) -> None:
    for map_call in map_calls:
        with suppress(Exception):  # the exception that stopped `map` is the one to report
            while not map_call.dead:
                map_call.throw()
