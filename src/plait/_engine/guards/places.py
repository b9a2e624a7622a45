"""Places in which Python keeps values, and the checks that the core makes on them (`csrc/python/guards`)."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from plait import _core

EMPTY: Any = object()  # the value of a place that has none


class Read(IntEnum):
    """How a place is found from its parent's value and its key."""

    ROOT = 0  # among the objects of the call
    CONSTANT = 1  # the key itself, or what it refers to weakly
    ITEM = 2  # of a dict
    INDEX = 3  # of a list or tuple
    ATTRIBUTE = 4  # a slot
    MEMBER = 5  # of a class or its bases
    TYPE = 6
    DICT = 7  # an object's `__dict__`
    GLOBALS = 8  # of a function
    CELL = 9  # of a function
    CONTENTS = 10  # of a cell
    CALL = 11  # the key is a function of the parent


class Check(IntEnum):
    """What a place must hold. Objects, types and code are referred to weakly, but for `IDENTICAL`."""

    ABSENT = 0
    IDENTICAL = 1
    ALIVE = 2  # the same object
    SAME = 3  # an equal value
    TYPE = 4
    SIZE = 5  # the type and the length
    KEYS = 6
    TENSOR = 7  # the type, the kind and the widths
    CODE = 8  # a function with this code
    ALIAS = 9  # what an earlier place holds
    DISTINCT = 10  # anything but that


@dataclass(eq=False, slots=True)
class Place:
    read: Read
    parent: Place | None
    key: Any
    path: str  # as a user would write it
    name: str  # the last variable or attribute in the path
    value: Any
    check: Check = Check.ABSENT
    expected: Any = None

    def expect(self, check: Check, expected: Any) -> None:
        self.check, self.expected = check, expected

    @property
    def is_writable(self) -> bool:
        """Whether whoever reads the place would find what `write` put there."""
        if self.parent is None or self.parent.read == Read.CALL:
            return False
        if self.read == Read.INDEX and isinstance(self.parent.value, tuple):
            return self.parent.is_writable
        return self.read in (Read.ITEM, Read.INDEX, Read.ATTRIBUTE, Read.MEMBER, Read.CONTENTS)

    def current(self) -> Any:
        if self.parent is None:
            return self.value
        is_replaced_whole = isinstance(self.parent.value, tuple)
        holder = self.parent.current() if is_replaced_whole else self.parent.value
        return _core.read_place(self.read, holder, self.key, EMPTY)

    def write(self, value: Any) -> Callable[[], None]:
        """Put a value here, past any `__setattr__`. Gives a function that undoes it, unless it has been overwritten."""
        assert self.parent
        holder, key = self.parent.value, self.key
        if isinstance(holder, tuple) and self.read == Read.INDEX:
            items = list(self.parent.current())
            items[key] = value
            return self.parent.write(tuple.__new__(type(holder), items))
        is_inherited = self.read == Read.MEMBER and key not in vars(holder)
        before = EMPTY if is_inherited else self.current()
        self._set(holder, value)

        def undo() -> None:
            if _core.read_place(self.read, holder, key, EMPTY) is value:
                self._set(holder, before)

        return undo

    def _set(self, holder: Any, value: Any) -> None:
        if self.read == Read.CONTENTS:
            holder.cell_contents = value
        elif self.read == Read.INDEX:
            list.__setitem__(holder, self.key, value)
        elif self.read == Read.ITEM and value is EMPTY:
            dict.__delitem__(holder, self.key)
        elif self.read == Read.ITEM:
            dict.__setitem__(holder, self.key, value)
        elif self.read == Read.MEMBER and value is EMPTY:
            type.__delattr__(holder, self.key)
        elif self.read == Read.MEMBER:
            type.__setattr__(holder, self.key, value)
        elif isinstance(holder, functools.partial):  # its `args` are read-only
            holder.__setstate__((holder.func, value, holder.keywords, vars(holder)))  # type: ignore[attr-defined]
        else:
            object.__setattr__(holder, self.key, value)


def guards_on(places: Iterable[Place]) -> _core.Guards:
    """Each place must come after its parent, and after any that it is compared with."""
    numbers: dict[Place | None, int] = {None: -1}
    records: list[tuple[int, int, Any, int, Any]] = []
    for place in places:
        expected = numbers[place.expected] if place.check in (Check.ALIAS, Check.DISTINCT) else place.expected
        numbers[place] = len(records)
        records.append((int(place.read), numbers[place.parent], place.key, int(place.check), expected))
    return _core.Guards(records)
