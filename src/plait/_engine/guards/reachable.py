"""Lists the places that some code can read, starting from its function and its arguments.

A function leads to its cells, its defaults and the globals that it names. A container leads to its items. Any other
object leads to those of its attributes, and its class's, whose names the code mentions anywhere.
"""

from __future__ import annotations

import array
import functools
import operator
import random
import sys
import threading
import weakref
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Collection, Sequence
from contextvars import ContextVar
from types import (
    BuiltinFunctionType,
    CodeType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any

import numpy as np

from plait import _core
from plait._engine.guards.bytecode import Author, author_of_class, author_of_module, mentions
from plait._engine.guards.places import EMPTY, Check, Place, Read
from plait._engine.tracing.data import is_array, is_atom, is_data, snapshot

# Objects that hold others out of sight, and the attributes that show them.
_PARTS: list[tuple[Any, tuple[str, ...]]] = [
    (MethodType, ("__func__", "__self__")),
    (BuiltinFunctionType, ("__name__", "__self__")),
    (functools.partial, ("func", "args", "keywords")),
    (slice, ("start", "stop", "step")),
]
_WRAPPERS: list[tuple[Any, str]] = [
    (property, "fget"),
    (staticmethod | classmethod, "__func__"),
    (functools.cached_property | functools.partialmethod | functools.singledispatchmethod, "func"),
]
# Others that only a call can open.
_OPENERS: list[tuple[Any, Callable[[Any], Any]]] = [
    (deque | set | frozenset | type({}.keys()) | type({}.values()) | type({}.items()), tuple),
    (MappingProxyType, dict),
    (bytearray | array.array | memoryview, bytes),
    (np.ndarray, np.ndarray.tolist),
    (weakref.ref, operator.call),
    (weakref.ProxyType | weakref.CallableProxyType, lambda proxy: proxy.__repr__.__self__),
    (ContextVar, ContextVar.get),
    (threading.local, vars),
]


def is_a(value: Any, kinds: Any) -> bool:
    """`isinstance`, but for stand-ins and proxies, which claim to be of another class."""
    return issubclass(type(value), kinds)


def author_of_function(function: Any) -> Author:
    return author_of_module(function.__globals__.get("__name__"))


def wrapped_by(value: Any) -> Any:
    """The function within a decorator, a block or a property; or None."""
    for kinds, name in _WRAPPERS:
        if is_a(value, kinds):
            return getattr(value, name)
    own = _core.read_place(Read.DICT, value, None, {}) if callable(value) and not is_a(value, type) else {}
    return own.get("__wrapped__")


def generator_state(value: Any) -> Any:
    """Of one of Python's or NumPy's random generators; None for anything else."""
    if is_a(value, random.Random):
        return object() if is_a(value, random.SystemRandom) else random.Random.getstate(value)
    if "numpy.random" not in sys.modules:
        return None
    if is_a(value, np.random.RandomState):
        return value.get_state(legacy=False)
    if is_a(value, np.random.Generator):
        return value.bit_generator.state
    return value.state if is_a(value, np.random.BitGenerator) else None


class PlaceFinder(ABC):
    """Each place gets the check that holds for as long as its value is exactly what it is now."""

    def __init__(self) -> None:
        self.names: set[str] = set()  # of attributes; the walk may add to them
        self.reads_everything = False  # the code uses `vars` or `__dict__`
        self.places: list[Place] = []
        self._first: dict[int, Place] = {}  # the first place in which each object was found
        self._known: dict[tuple[Place | None, Read, Any], Place] = {}
        self._waiting: deque[Place] = deque()

    @abstractmethod
    def start(self) -> None:
        """Add the first places, and `explore` them."""

    @abstractmethod
    def code_run_by(self, function: FunctionType) -> list[CodeType]:
        """Its own code and inner code, as far as that counts as run."""

    @abstractmethod
    def names_sought_in(self, value: Any) -> Collection[str]:
        """Attributes that matter even if the object lacks them."""

    @abstractmethod
    def check_as_leaf(self, place: Place) -> bool:
        """A first look at each place. True if it has been given a check, and need not be explored."""

    def walk(self) -> None:
        """Go round until nothing more is learnt of the code."""
        count = -1
        while count < self.count_of_names():
            count = self.count_of_names()
            self.places, self._first, self._known = [], {}, {}
            self.start()

    def count_of_names(self) -> int:
        return len(self.names)

    def add(self, read: Read, parent: Place | None, key: Any, path: str, name: str, value: Any = EMPTY) -> Place:
        """Gives the first place of the object that is there, to which its own places belong."""
        address = parent, read, id(key) if read == Read.CONSTANT else key
        place = self._known.get(address)
        if place is None:
            if parent:
                value = _core.read_place(read, parent.value, key, EMPTY)
            place = self._known[address] = Place(read, parent, key, path, name, value)
            self.places.append(place)
            if value is not EMPTY and not self.check_as_leaf(place):
                self._choose_check(place)
        first: Place = place.expected if place.check == Check.ALIAS else place
        return first

    def add_constant(self, value: Any, path: str) -> Place:
        key = weakref.ref(value) if type(value).__weakrefoffset__ else value
        return self.add(Read.CONSTANT, None, key, path, path, value)

    def explore(self) -> None:
        while self._waiting:
            place = self._waiting.popleft()
            if is_a(place.value, FunctionType):
                self._explore_function(place)
            elif is_a(place.value, type):
                self._explore_class(place)
            else:
                self._explore_contents(place)
                self._explore_attributes(place)

    def _choose_check(self, place: Place) -> None:
        value = place.value
        if is_atom(value) or is_array(value):
            return place.expect(Check.SAME, snapshot(value))
        if id(value) in self._first and not is_a(value, tuple):  # a tuple is replaced, and not edited
            return place.expect(Check.ALIAS, self._first[id(value)])
        self._first[id(value)] = place
        if place.read in (Read.DICT, Read.GLOBALS, Read.CELL):  # its parent says what to look for in it
            return place.expect(Check.TYPE, type(value))
        self._waiting.append(place)
        if is_a(value, _core.Handle) and value._stand_in is None:
            place.expect(Check.TENSOR, value)
        elif is_a(value, FunctionType) and author_of_function(value) != Author.LIBRARY:
            place.expect(Check.CODE, value.__code__)
        elif is_a(value, list | tuple | dict):
            place.expect(Check.SIZE, value)
        elif _is_known_by_its_parts(value):
            place.expect(Check.TYPE, type(value))
        elif type(value).__weakrefoffset__ and not is_a(value, np.dtype):
            place.expect(Check.ALIVE, value)
        else:
            is_a_value = author_of_class(type(value)) == Author.LIBRARY and type(value).__hash__ is not None
            place.expect(Check.SAME if is_a_value else Check.IDENTICAL, value)

    def _explore_function(self, place: Place) -> None:
        function: FunctionType = place.value
        author, run = author_of_function(function), self.code_run_by(function)
        self._explore_wrapped(place)
        self._explore_own_attributes(place, self.names)
        if not run:
            return
        for number, name in enumerate(function.__code__.co_freevars):
            self.add(Read.CONTENTS, self.add(Read.CELL, place, number, name, name), None, name, name)
        if author == Author.USER:
            for name in "__defaults__", "__kwdefaults__":
                if getattr(function, name):
                    self.add(Read.ATTRIBUTE, place, name, f"{function.__name__}.{name}", name)
            self.add_globals(self.add(Read.GLOBALS, place, None, "globals()", ""), run)

    def add_globals(self, scope: Place, run: Sequence[CodeType]) -> None:
        for code in run:
            for name in sorted(mentions(code).globals):
                self.add(Read.ITEM, scope, name, name, name)
            for name in sorted(mentions(code).imports):
                for module in _modules_imported(name, scope.value.get("__package__")):
                    self.add_constant(module, module.__name__)

    def _explore_wrapped(self, place: Place) -> None:
        if (inner := wrapped_by(place.value)) is not None:
            self.add_function(inner, place.path)

    def add_function(self, function: Any, path: str) -> None:
        """One that cannot be replaced by another."""
        is_users = not is_a(function, FunctionType) or author_of_function(function) == Author.USER
        if is_users or self.needs_exploring(function):
            self.add_constant(function, path)

    def needs_exploring(self, function: FunctionType) -> bool:
        """Of a function that is no user's, whose code cannot change."""
        return function.__closure__ is not None and function.__code__.co_freevars != ("__class__",)

    def _explore_class(self, place: Place) -> None:
        found: set[str] = set()
        for cls in place.value.__mro__:
            if author_of_class(cls) == Author.LIBRARY:
                continue
            for name, member in list(vars(cls).items()):
                is_special = name.startswith("__") and name.endswith("__")
                if not (self.is_run(name, member) if is_special else name in self.names):
                    continue
                if name not in found:
                    self.add(Read.MEMBER, place, name, f"{place.value.__name__}.{name}", name)
                elif self.is_run(name, member):  # through `super()`
                    self.add(Read.MEMBER, self.add_constant(cls, cls.__name__), name, f"{cls.__name__}.{name}", name)
                found.add(name)

    def is_run(self, name: str, member: Any) -> bool:
        while member is not None and not (is_a(member, FunctionType) and self.code_run_by(member)):
            member = wrapped_by(member)
        return member is not None

    def _explore_contents(self, place: Place) -> None:
        value, path, name = place.value, place.path, place.name
        if is_a(value, list | tuple):
            for index in range((list if is_a(value, list) else tuple).__len__(value)):
                self.add(Read.INDEX, place, index, f"{path}[{index}]", name)
        elif is_a(value, dict):
            keys = tuple(dict.keys(value))
            if type(value) is dict:
                place.expect(Check.KEYS, keys)
            if type(value) is not dict or not is_data(keys):
                self.add(Read.CALL, place, tuple, f"list({path})", name)
            for key in keys:
                self.add(Read.ITEM, place, key, f"{path}[{key!r:.30}]" if is_data(key) else f"{path}[...]", name)
        elif is_a(value, operator.attrgetter | operator.methodcaller):
            self.names.update(part for text in value.__reduce__()[1] for part in str(text).split("."))
        elif _is_known_by_its_parts(value):
            for part in (part for kinds, parts in _PARTS if is_a(value, kinds) for part in parts):
                is_the_object = part == "__self__"
                self.add(Read.ATTRIBUTE, place, part, "self" if is_the_object else f"{path}.{part}", name)
            for opener in (opener for kinds, opener in _OPENERS if is_a(value, kinds)):
                self.add(Read.CALL, place, opener, path, name)
        elif _is_a_foreign_tensor(value):
            self.add(Read.CALL, place, _numbers_in, path, name)
        else:
            self._explore_wrapped(place)

    def _explore_attributes(self, place: Place) -> None:
        value, cls = place.value, type(place.value)
        sought = set(self.names_sought_in(value))
        if is_a(value, ModuleType):
            return self._explore_own_attributes(place, self.names, sought)
        if is_a(value, _core.Handle):
            for name in sorted(self.names & {"grad", "requires_grad"}):
                self.add(Read.ATTRIBUTE, place, name, f"{place.path}.{name}", name)
        names = self.names | self._all_attributes(place) if self._is_read_whole(value) else self.names
        of_class = (
            None if author_of_class(cls) == Author.LIBRARY else self.add(Read.TYPE, place, None, cls.__name__, "")
        )
        for name in sorted(name for name in names | sought if not name.startswith("__")):
            member = _core.read_place(Read.MEMBER, cls, name, EMPTY)
            if is_a(member, MemberDescriptorType) and author_of_class(member.__objclass__) != Author.LIBRARY:
                self.add(Read.ATTRIBUTE, place, name, f"{place.path}.{name}", name)
            elif of_class and member is EMPTY and name in sought:
                self.add(Read.MEMBER, of_class, name, f"{cls.__name__}.{name}", name)
            elif of_class and member is not EMPTY and not hasattr(type(member), "__set__"):
                sought.add(name)  # the object may come to have one of its own
        self._explore_own_attributes(place, names, sought)

    def _is_read_whole(self, value: Any) -> bool:
        """A container such as UserDict reads its attributes in a library's code, whose names are not noted."""
        if is_a(value, _core.Handle):
            return False
        lookups = [vars(base).get("__getitem__") for base in type(value).__mro__]
        is_a_container = any(is_a(f, FunctionType) and author_of_function(f) == Author.LIBRARY for f in lookups)
        return is_a_container or (self.reads_everything and has_users_attributes(value))

    def _all_attributes(self, place: Place) -> set[str]:
        own = _core.read_place(Read.DICT, place.value, None, EMPTY)
        slots = {name for base in type(place.value).__mro__ for name in vars(base).get("__slots__", ())}
        if own is EMPTY:
            return slots
        self.add(Read.DICT, place, None, place.path, place.name).expect(Check.KEYS, tuple(own))
        return slots | set(own)

    def _explore_own_attributes(self, place: Place, names: set[str], sought: Collection[str] = ()) -> None:
        own = _core.read_place(Read.DICT, place.value, None, EMPTY)
        if own is EMPTY:
            return
        present = [name for name in names.intersection(own) if not name.startswith("__")]
        for name in sorted({*present, *sought}):
            scope = self.add(Read.DICT, place, None, place.path, place.name)
            self.add(Read.ITEM, scope, name, f"{place.path}.{name}", name)


def has_users_attributes(value: Any) -> bool:
    return author_of_class(type(value)) != Author.LIBRARY or type(value).__name__.endswith("Namespace")


def is_written_in_python(cls: type) -> bool:
    """Whether all the state of its objects is in their attributes."""
    return not any(is_a(vars(base).get("__new__"), BuiltinFunctionType) for base in cls.__mro__[:-1])


def _is_known_by_its_parts(value: Any) -> bool:
    if is_a(value, BuiltinFunctionType):
        return not is_a(value.__self__, ModuleType | type(None))
    return any(is_a(value, kinds) for kinds, _ in (*_PARTS, *_OPENERS))


def _is_a_foreign_tensor(value: Any) -> bool:
    """As PyTorch's are."""
    cls = type(value)
    is_an_extensions = author_of_class(cls) == Author.USER and not is_written_in_python(cls)
    return is_an_extensions and hasattr(cls, "__array__") and not is_a(value, _core.Handle)


def _numbers_in(tensor: Any) -> Any:
    return np.array(np.asarray(tensor.detach() if hasattr(tensor, "detach") else tensor))


def _modules_imported(name: str, package: str | None) -> list[ModuleType]:
    """Those that `import name` or `from name import` may give, whether it is relative or not."""
    parents = (package or "").split(".")
    relative = [".".join([*parents[:count], name]).rstrip(".") for count in range(1, len(parents) + 1)]
    return [sys.modules[full] for full in (name, name.partition(".")[0], *relative) if full in sys.modules]
