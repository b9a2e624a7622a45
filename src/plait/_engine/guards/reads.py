"""What one run of a block's body read, and the guards that a later call must pass."""

from __future__ import annotations

import io
import os
import pickle
import time
import weakref
from collections.abc import Collection, Iterator, Sequence
from types import CodeType, FunctionType, MethodDescriptorType, SimpleNamespace
from typing import Any, NoReturn, TypeAlias

import numpy as np

from plait import _core
from plait._engine.guards.bytecode import Author, author_of_class, author_of_module, mentions, with_inner_code
from plait._engine.guards.places import EMPTY, Check, Place, Read
from plait._engine.guards.reachable import PlaceFinder, has_users_attributes, is_a, is_written_in_python
from plait._engine.guards.watching import Watch
from plait._engine.ir.sizes import Real, Symbol
from plait._engine.reference.executor import Reference
from plait._engine.tracing.data import is_array, is_data, is_number, snapshot

History: TypeAlias = dict[int, Any]  # for each way to a place: a token of what it last held, or that this changes

_CHANGES = object()
_MOST_PLACES = 50_000
_MOST_ITEMS = 64  # a larger table of numbers and text is not compared at each call: its look-ups are done again
_MOST_BYTES = 4096  # nor is a larger array, if it is read-only
_UNGUARDED_BUILTINS = {"eval", "exec", "globals", "input", "open"}
_NOT_ADVANCED = io.IOBase, *weakref.ProxyTypes  # these are iterators too, but are seldom used as such
_CLOCKS = [getattr(time, name + unit) for name in ("time", "monotonic", "perf_counter") for unit in ("", "_ns")]


class Reads(PlaceFinder):
    def __init__(self, title: str, function: Any, roots: Sequence[tuple[str, Any]], watch: Watch) -> None:
        super().__init__()
        self._title, self._function, self._roots, self._watch = title, function, roots, watch
        self.users_code = [code for code, scope in watch.code.values() if _is_users(scope)]
        self.builtins = {name for code in self.users_code for name in mentions(code).globals}
        named: set[str] = set()
        for code, _ in watch.code.values():
            self.names |= mentions(code).attributes | {code.co_name}
            named |= mentions(code).globals
        self.reads_everything = "vars" in named or "__dict__" in self.names
        self._may_miss_anything = "AttributeError" in named or "__getattr__" in self.names
        self.needs_identities = bool(named & {"id", "hash"})  # an object then cannot stand for one like it
        self._explored: set[int] = set()
        self.walk()
        for place in self.places:
            if place.value is EMPTY and place.path in _UNGUARDED_BUILTINS:
                self._refuse(f"{place.path}()")

    def start(self) -> None:
        self._explored = set()
        for number, (path, value) in enumerate(self._roots):
            self.add(Read.ROOT, None, number, path, path, value)
        self.add_function(self._function, self._title)
        self.explore()
        for code in self.users_code:  # of functions that were reached in some way that cannot be followed
            if id(code) not in self._explored:
                self._add_unreached(code, self._watch.code[id(code)][1])

    def _add_unreached(self, code: CodeType, scope: dict[str, Any]) -> None:
        if set(code.co_freevars) - {"__class__"} and "site-packages" not in code.co_filename:
            self._refuse(f"the variables of {code.co_qualname}", "call that function by its name")
        if id(scope) not in self._first:
            self._first[id(scope)] = Place(Read.CONSTANT, None, scope, "globals()", "", scope, Check.TYPE, dict)
            self.places.append(self._first[id(scope)])
        self.add_globals(self._first[id(scope)], self._run_within(code))
        self.explore()

    def add_globals(self, scope: Place, run: Sequence[CodeType]) -> None:
        self._explored.update(map(id, run))
        super().add_globals(scope, run)

    def code_run_by(self, function: FunctionType) -> list[CodeType]:
        return self._run_within(function.__code__) if id(function.__code__) in self._watch.code else []

    def _run_within(self, code: CodeType) -> list[CodeType]:
        return [inner for inner in with_inner_code(code) if id(inner) in self._watch.code]

    def names_sought_in(self, value: Any) -> Collection[str]:
        sought = self._watch.sought.get(id(value), set())
        if self._may_miss_anything and has_users_attributes(value):
            sought = sought | self.names
        return [name for name in sought if not name.startswith("__")]

    def check_as_leaf(self, place: Place) -> bool:
        value = place.value
        self._refuse_what_cannot_be_guarded(place)
        if is_a(value, set | frozenset | dict) and not is_data(tuple(value)) and place.read != Read.DICT:
            self.needs_identities = True
        if hasattr(type(value), "cache_info"):
            self.needs_identities = True
        if is_array(value) and value.nbytes > _MOST_BYTES and _is_read_only(value):
            place.expect(Check.ALIVE, value)
            return True
        if place.read not in (Read.DICT, Read.GLOBALS) and _is_table(value):
            place.expect(Check.SAME, snapshot(value))
            return True
        return False

    def _refuse_what_cannot_be_guarded(self, place: Place) -> None:
        value, path = place.value, place.path
        if _is_left_from_a_trace(value):
            raise RuntimeError(
                f"{self._title} keeps a tensor or number of its own in {path}, but it is traced once for all its "
                "calls: return the value, and store it outside"
            )
        if len(self.places) > _MOST_PLACES:
            self._refuse(f"more than {_MOST_PLACES:,} values, such as {path}", "pass in those that it needs")
        is_named = place.name in self.names or not self.reads_everything
        if is_named and is_a(value, Iterator) and not is_a(value, _NOT_ADVANCED):
            self._refuse(f"the iterator {path}", "take its items outside, and pass them in")
        if value is os.urandom or any(value is clock for clock in _CLOCKS):
            self._refuse(path)
        # A method of an extension's class. One that has `__array__` is guarded by the numbers that this gives.
        is_compiled = place.read == Read.MEMBER and is_a(value, MethodDescriptorType)
        if is_compiled and place.parent and not hasattr(place.parent.value, "__array__"):
            self._refuse(f"the state behind {path}")

    def _refuse(self, what: str, remedy: str = "call it outside, and pass the result in") -> NoReturn:
        raise RuntimeError(
            f"{self._title} is traced once for all its calls, and cannot follow changes to {what}: {remedy}"
        )

    def changing(self, history: History) -> set[Place]:
        """The values and objects that have differed from one trace to another, or are likely to."""
        routes: dict[Place | None, int] = {None: 0}
        found = set()
        for place in self.places:
            key = place.path if place.read == Read.CONSTANT else place.key
            route = routes[place] = hash((routes[place.parent], place.read, key))
            if is_operand(place):
                token: Any = hash(pickle.dumps(place.value)) if place.check == Check.SAME else id(place.value)
                is_likely = place.read == Read.ROOT or (_is_table(place.value) and len(place.value) > _MOST_ITEMS)
            elif _has_no_hidden_state(place):
                token = _Identity(place.value) if place.check == Check.ALIVE else None
                is_likely = token is None  # a guard would keep it alive
            else:
                continue
            history[route] = _CHANGES if is_likely or history.get(route, token) != token else token
            if history[route] is _CHANGES:
                found.add(place)
        return found

    def relaxed(self, objects: Collection[Place]) -> list[Place]:
        """The places, with these objects known by their type and attributes, so that others like them will do."""
        kinds = {type(place.value) for place in objects}
        earlier: list[Place] = []
        further = []
        for place in (p for p in self.places if type(p.value) in kinds and p.check != Check.ALIAS):
            for other in earlier:
                if type(other.value) is type(place.value) and (place in objects or other in objects):
                    again = Place(place.read, place.parent, place.key, place.path, place.name, place.value)
                    again.expect(Check.DISTINCT, other)
                    further.append(again)
            earlier.append(place)
        if len(further) > len(self.places):  # too many to tell apart at each call
            return self.places
        for place in objects:
            place.expect(Check.TYPE, type(place.value))
        return self.places + further


class _Identity:
    def __init__(self, value: Any) -> None:
        self._reference = weakref.ref(value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and self._reference() is other._reference()


def is_operand(place: Place) -> bool:
    """Whether a trace could leave its value open."""
    value = place.value
    if place.read == Read.ROOT:
        return place.check == Check.SAME and (type(value) is range or _is_table(value))
    is_whole = place.check in (Check.SAME, Check.ALIVE)
    return (
        is_whole
        and place.is_writable
        and (is_number(value) or is_array(value) or type(value) in (list, tuple, dict, set))
    )


def _is_left_from_a_trace(value: Any) -> bool:
    view = value._stand_in if is_a(value, _core.Handle) else None
    return type(value) in (Real, Symbol) or (view is not None and not is_a(view.register.owner, Reference))


def _is_users(scope: dict[str, Any]) -> bool:
    return author_of_module(scope.get("__name__")) == Author.USER


def _is_table(value: Any) -> bool:
    """Whether it is a container that is guarded whole, and not item by item."""
    if type(value) not in (list, tuple, dict, set, frozenset):
        return False
    is_numbers = _core.is_list_of_numbers(value) or (type(value) is list and not value)
    return (is_numbers or len(value) > _MOST_ITEMS) and is_data(value)


def _is_read_only(values: Any) -> bool:
    while isinstance(values, np.ndarray):
        if values.flags.writeable:
            return False
        values = values.base
    return True


def _has_no_hidden_state(place: Place) -> bool:
    cls = type(place.value)
    if place.check not in (Check.ALIVE, Check.IDENTICAL) or place.read == Read.CONSTANT:
        return False
    bases_keep_nothing = all(
        author_of_class(base) != Author.LIBRARY or vars(base).get("__slots__") == () for base in cls.__mro__[:-1]
    )
    return cls is SimpleNamespace or (cls is not object and bases_keep_nothing and is_written_in_python(cls))
