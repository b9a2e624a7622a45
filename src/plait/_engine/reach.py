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
from collections.abc import Callable, Collection, Iterable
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
from plait._engine.bytecode import Author, author_of_class, author_of_module, mentions
from plait._engine.places import EMPTY, Check, Place, Read, is_array, is_atom, is_data, snapshot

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


def author_of_function(function: FunctionType) -> Author:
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


class Reach(ABC):
    """Each place gets the check that holds for as long as its value is exactly what it is now."""

    def __init__(self) -> None:
        self.names: set[str] = set()  # of attributes; the walk may add to them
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
    def settle(self, place: Place) -> bool:
        """A first look at each place. True if it has been given a check, and need not be explored."""

    def walk(self) -> None:
        count = -1
        while count < len(self.names):
            count = len(self.names)
            self.places, self._first, self._known = [], {}, {}
            self.start()

    def add(self, read: Read, parent: Place | None, key: Any, path: str, name: str, value: Any = EMPTY) -> Place:
        """Gives the first place of the object that is there, to which its own places belong."""
        address = parent, read, id(key) if read == Read.CONSTANT else key
        place = self._known.get(address)
        if place is None:
            if parent:
                value = _core.read_place(read, parent.value, key, EMPTY)
            place = self._known[address] = Place(read, parent, key, path, name, value)
            self.places.append(place)
            if value is not EMPTY and not self.settle(place):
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

    def add_globals(self, scope: Place, run: Iterable[CodeType]) -> None:
        for code in run:
            for name in sorted(mentions(code).globals):
                self.add(Read.ITEM, scope, name, name, name)
            for name in sorted(mentions(code).imports):
                for module in _modules_imported(name, scope.value.get("__package__")):
                    self.add_constant(module, module.__name__)

    def _explore_wrapped(self, place: Place) -> None:
        inner = wrapped_by(place.value)
        is_plaits_own = is_a(inner, FunctionType) and author_of_function(inner) != Author.USER
        if inner is not None and not (is_plaits_own and not self.needs_exploring(inner)):
            self.add_constant(inner, place.path)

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
        elif hasattr(type(value), "__array__") and author_of_class(type(value)) == Author.USER:
            if not is_a(value, _core.Handle) and not is_written_in_python(type(value)):  # as PyTorch's tensors are
                self.add(Read.CALL, place, _numbers_in, path, name)
        else:
            self._explore_wrapped(place)

    def _explore_attributes(self, place: Place) -> None:
        value, cls = place.value, type(place.value)
        if is_a(value, ModuleType):
            return self._explore_own_attributes(place, self.names, self.names_sought_in(value))
        if is_a(value, _core.Handle):
            for name in sorted(self.names & {"grad", "requires_grad"}):
                self.add(Read.ATTRIBUTE, place, name, f"{place.path}.{name}", name)
        names, sought = self.names, set(self.names_sought_in(value))
        own = _core.read_place(Read.DICT, value, None, {})
        is_librarys = author_of_class(cls) == Author.LIBRARY
        # A container such as UserDict reads its attributes in code whose names are not noted.
        has_hidden_items = any(_is_librarys_container(base) for base in cls.__mro__)
        if has_hidden_items or (self.reads_everything and (not is_librarys or "Namespace" in cls.__name__)):
            names = names | set(own) | {name for base in cls.__mro__ for name in getattr(base, "__slots__", ())}
            if own:
                self.add(Read.DICT, place, None, place.path, place.name).expect(Check.KEYS, tuple(own))
        of_class = None if is_librarys else self.add(Read.TYPE, place, None, cls.__name__, "")
        for name in sorted(names | sought):
            member = _core.read_place(Read.MEMBER, cls, name, EMPTY)
            if is_a(member, MemberDescriptorType):
                if not name.startswith("__") and not (is_librarys and is_a(value, _core.Handle)):
                    self.add(Read.ATTRIBUTE, place, name, f"{place.path}.{name}", name)
            elif of_class and member is EMPTY and name in sought:
                self.add(Read.MEMBER, of_class, name, f"{cls.__name__}.{name}", name)
            elif of_class and member is not EMPTY and not hasattr(type(member), "__set__"):
                sought |= set() if name.startswith("__") else {name}  # the object may come to have its own
        self._explore_own_attributes(place, names, sought)

    reads_everything = False  # the code uses `vars` or `__dict__`

    def _explore_own_attributes(self, place: Place, names: set[str], sought: Collection[str] = ()) -> None:
        own = _core.read_place(Read.DICT, place.value, None, EMPTY)
        if own is EMPTY:
            return
        present = [name for name in names.intersection(own) if not name.startswith("__")]
        for name in sorted({*present, *sought}):
            scope = self.add(Read.DICT, place, None, place.path, place.name)
            self.add(Read.ITEM, scope, name, f"{place.path}.{name}", name)


def is_written_in_python(cls: type) -> bool:
    """Whether all the state of its objects is in their attributes."""
    return not any(is_a(vars(base).get("__new__"), BuiltinFunctionType) for base in cls.__mro__[:-1])


def _is_known_by_its_parts(value: Any) -> bool:
    if is_a(value, BuiltinFunctionType):
        return not is_a(value.__self__, ModuleType | type(None))
    return any(is_a(value, kinds) for kinds, _ in (*_PARTS, *_OPENERS))


def _is_librarys_container(cls: type) -> bool:
    return (
        is_a(vars(cls).get("__getitem__"), FunctionType)
        and author_of_module(cls.__module__) == Author.LIBRARY
        and (cls is not _core.Handle)
    )


def _numbers_in(tensor: Any) -> Any:
    return np.array(np.asarray(tensor.detach() if hasattr(tensor, "detach") else tensor))


def _modules_imported(name: str, package: str | None) -> list[ModuleType]:
    """Those that `import name` or `from name import` may give, whether it is relative or not."""
    parents = (package or "").split(".")
    relative = [".".join([*parents[:count], name]).rstrip(".") for count in range(1, len(parents) + 1)]
    return [sys.modules[full] for full in (name, name.partition(".")[0], *relative) if full in sys.modules]
