"""Notices when a function changes state that its calls share, for those calls that do not run one after another.

Under `map` they are interleaved, and the body of a `scan` runs once for all its rows. Which code will run is not
known here, so all that the function could reach counts.
"""

from __future__ import annotations

import functools
import random
import sys
import weakref
from collections.abc import Collection, Sequence
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from plait import _core
from plait._engine.guards.bytecode import Author, author_of_class, mentions, with_inner_code
from plait._engine.guards.places import Check, Place, Read, guards_on
from plait._engine.guards.reachable import PlaceFinder, author_of_function, generator_state, has_users_attributes, is_a
from plait._engine.guards.watching import tracing
from plait._engine.tracing.data import is_array, is_atom, is_data, is_number, snapshot

_MOST_ITEMS = 16  # in a larger container, only the length is watched, unless the code edits it by name
_MOST_BYTES = 4096  # and likewise the contents of an array
_NOT_RUN_BY_A_CALL = {"__init__", "__post_init__", "__new__", "__setattr__", "__setstate__", "__repr__", "__del__"}
_USES_OF_PARAMETERS = {"assign", "grad", "step", "zero_grad"}  # names by which code may depend on other calls' updates


class Writes(PlaceFinder):
    """The places that a function could change. With `may_count`, a number that is only added to is none of them."""

    def __init__(self, roots: Sequence[Any], *, may_count: bool) -> None:
        super().__init__()
        self._roots, self._may_count = roots, may_count
        self.assigned: set[str] = set()
        self.edited: set[str] = set()
        self._used: set[str] = set()
        with tracing:
            self.walk()

    def start(self) -> None:
        for number, value in enumerate(self._roots):
            self.add(Read.ROOT, None, number, "an example" if number else "the function", "", value)
        self.explore()

    def code_run_by(self, function: FunctionType) -> list[CodeType]:
        author = author_of_function(function)
        if author == Author.LIBRARY or not _may_use_tensors(function.__globals__):
            return []
        run = list(with_inner_code(function.__code__))
        for mentioned in map(mentions, run):
            self.names |= mentioned.attributes
            self._used |= mentioned.used
            if author == Author.USER:
                self.edited |= mentioned.edited
                self.assigned |= mentioned.assigned
                if "setattr" in mentioned.globals:
                    self.assigned |= mentioned.attributes
                if mentioned.attributes & {"train", "eval"}:
                    self.assigned.add("training")
        return run

    def count_of_names(self) -> int:
        return sum(map(len, (self.names, self.assigned, self.edited, self._used)))

    def needs_exploring(self, function: FunctionType) -> bool:
        return author_of_function(function) == Author.PLAIT

    def is_run(self, name: str, member: Any) -> bool:
        return name not in _NOT_RUN_BY_A_CALL and super().is_run(name, member)

    def names_sought_in(self, value: Any) -> Collection[str]:
        return self.assigned & self.names if has_users_attributes(value) else ()

    def check_as_leaf(self, place: Place) -> bool:
        value = place.value
        if place.read in (Read.DICT, Read.GLOBALS, Read.CELL):
            return False
        is_named = self.is_named(place) and not self.is_counter(place)
        is_an_item = place.parent is not None and place.parent.check in (Check.SIZE, Check.KEYS)
        if is_a(value, _core.Handle) and (is_named or is_an_item):
            place.expect(Check.ALIVE, value)
        elif is_array(value) and (is_named or value.nbytes <= _MOST_BYTES):
            place.expect(Check.SAME, snapshot(value))
        elif is_atom(value) and (is_named or is_an_item):
            place.expect(Check.SAME, value)
        elif is_array(value) or is_atom(value) or is_a(value, _core.Handle) or _is_plaits_but_no_layer(value):
            place.expect(Check.TYPE, type(value))
        elif is_a(value, list | tuple | dict | set) and len(value) > _MOST_ITEMS:
            if place.name in self.edited and is_data(value):
                place.expect(Check.SAME, snapshot(value))
            elif place.name in self.edited or callable(next(iter(value))):
                return False
            else:
                place.expect(Check.SIZE, value)
        else:
            return False
        return True

    def is_counter(self, place: Place) -> bool:
        """Any order of the calls gives it the same sum."""
        return self._may_count and is_number(place.value) and place.name not in self._used

    def is_named(self, place: Place) -> bool:
        return place.name in self.assigned or place.name in self.edited


def _is_plaits_but_no_layer(value: Any) -> bool:
    """As a task or a tokenizer is: it looks after its own state."""
    cls = type(value)
    return author_of_class(cls) == Author.PLAIT and not cls.__module__.startswith("plait.nn")


def _may_use_tensors(scope: dict[str, Any]) -> bool:
    """False for an installed package that has nothing to do with plait, whose code would be long to walk."""
    name = str(scope.get("__name__"))
    if name.startswith("plait."):
        return name.startswith("plait.nn")
    return "site-packages" not in str(scope.get("__file__")) or _imports_plait(name)


@functools.cache
def _imports_plait(module: str) -> bool:
    values = list(vars(sys.modules[module]).values()) if module in sys.modules else []
    owners = [v.__name__ if is_a(v, ModuleType) else v.__module__ for v in values if is_a(v, ModuleType | type)]
    return any(str(owner).partition(".")[0] == "plait" for owner in owners)


class SharedState:
    """Guards on those places. They keep no layer alive, and serve any other function for which they pass."""

    def __init__(self, writes: Writes) -> None:
        named: set[Place] = set()
        for place in reversed(writes.places):
            if place in named or writes.is_named(place):
                named.update([place, place.parent or place, place.expected if place.check == Check.ALIAS else place])
            elif generator_state(place.value) is not None:
                continue  # no other generator can stand for it
            elif place.check == Check.ALIVE and place.parent and place.parent.check not in (Check.SIZE, Check.KEYS):
                place.expect(Check.TYPE, type(place.value))
        self._all = _Guards(writes.places)
        self._named = _Guards([place for place in writes.places if place in named])
        self.names_any = bool(named)
        sources = [place.value for place in writes.places if not is_a(place.value, random.SystemRandom)]
        self.generators = list({id(value): value for value in sources if generator_state(value) is not None}.values())
        # If the code looks as if it may change something, its first call runs to its end alone, to see whether it does.
        may_assign = any(writes.is_named(place) and not writes.is_counter(place) for place in writes.places)
        self.needs_trial = may_assign or bool(self.generators or writes.names & _USES_OF_PARAMETERS)

    def change(self, roots: tuple[Any, ...], *, by_name_only: bool = False) -> str | None:
        """Where one is to be seen. It is quick to look only where the code assigns or edits by name."""
        return (self._named if by_name_only else self._all).first_failure(roots)


class _Guards:
    def __init__(self, places: list[Place]) -> None:
        self._guards, self._paths = guards_on(places), [place.path for place in places]

    def first_failure(self, roots: tuple[Any, ...]) -> str | None:
        if self._guards.first_failure(roots) is None:
            return None
        with tracing:  # it may have been another thread's trace, which puts back what it changes
            failure = self._guards.first_failure(roots)
        return None if failure is None else self._paths[failure]


_latest: weakref.WeakKeyDictionary[CodeType, dict[int, SharedState]] = weakref.WeakKeyDictionary()


def shared_state(roots: tuple[Any, ...]) -> SharedState | None:
    """For `map`. The roots are its function, and any objects that its examples have in common."""
    function = roots[0].__func__ if isinstance(roots[0], MethodType) else roots[0]
    if isinstance(function, FunctionType) and author_of_function(function) != Author.USER:
        owner = getattr(roots[0], "__self__", None)
        if author_of_class(type(owner)) != Author.USER:
            return None
    while isinstance(function, functools.partial):
        function = function.func
    code = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
    known = {} if code is None else _latest.setdefault(code, {})
    state = known.get(len(roots))
    if state is None or state.change(roots):
        earlier, state = state, SharedState(Writes(roots, may_count=True))
        state.needs_trial &= earlier is None or earlier.needs_trial
        known[len(roots)] = state
    return state
