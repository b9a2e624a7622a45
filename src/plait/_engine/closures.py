"""Takes a step function apart, so that a fresh lambda with the same code reuses the trace of the last one."""

from __future__ import annotations

import copy
import dis
import functools
from collections.abc import Hashable, Iterator
from enum import Enum
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from plait import _core

_OPEN = "open"  # stands in a key for a tensor or number, which is passed to the trace as an argument
_EMPTY = object()
_LEAVES = type, ModuleType, Enum, _core.Recorder
_MOST_ITEMS = 1000  # a larger list or dict, such as a vocabulary, is known by its identity and its length

Names = frozenset[str]  # of the attributes that the code may read


def is_users(definition: object) -> bool:
    return not str(getattr(definition, "__module__", "")).startswith("plait.")


@functools.lru_cache(1024)
def _names(code: CodeType, *operations: str) -> tuple[str, ...]:
    names = [step.argval for step in dis.get_instructions(code) if step.opname in operations]
    inner = [name for item in code.co_consts if isinstance(item, CodeType) for name in _names(item, *operations)]
    return tuple(dict.fromkeys(names + inner))


def _global_names(code: CodeType) -> tuple[str, ...]:
    return _names(code, "LOAD_GLOBAL")


def _with_names_in(function: object, names: Names) -> Names:
    if not isinstance(function, FunctionType) or not is_users(function):
        return names
    return names.union(_names(function.__code__, "LOAD_ATTR", "LOAD_METHOD"))


@functools.lru_cache(1024)
def _with_names_in_methods(cls: Any, names: Names) -> Names:
    wider = names
    for name in names | {"__call__", "forward"}:
        member = getattr(cls, name, None)
        wider = _with_names_in(member.fget if isinstance(member, property) else member, wider)
    return names if wider == names else _with_names_in_methods(cls, wider)


def _attributes(value: object, names: Names) -> list[str]:
    return [name for name in vars(value) if name in names]


def _contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _EMPTY


class Closure:
    """All that a function reaches through its closure, its defaults, and the globals and attributes that it names.

    With `open_arrays`, NumPy vectors are passed to the trace as tensors. Other arrays' values are part of the key.
    """

    def __init__(self, function: Any, *, open_arrays: bool = False) -> None:
        self._function = function
        self._open_arrays = open_arrays
        self._globals: dict[str, Any] | None = None
        self._entered: list[int] = []
        self.arguments: list[Any] = []  # its tensors and numbers
        self.objects: list[object] = []  # those that the key knows by their identity
        self.key: Hashable = self._key(function, Names())

    def with_arguments(self, arguments: tuple[Any, ...]) -> Any:
        """The function, with other tensors and numbers in it."""
        return self._rebuild(self._function, Names(), iter(arguments))

    def _is_open(self, value: Any) -> bool:
        if isinstance(value, np.ndarray):
            return self._open_arrays and value.ndim < 2
        return type(value) in (int, float) or isinstance(value, _core.Handle | np.integer | np.floating)

    def _parts(self, value: Any, names: Names) -> tuple[list[Any], Names]:
        """What is to be looked at within a value, and the attributes that may be read from those things."""
        if id(value) in self._entered or isinstance(value, _LEAVES):
            return [], names
        if isinstance(value, FunctionType):
            if self._globals is None:
                self._globals = value.__globals__
            named = _global_names(value.__code__) if value.__globals__ is self._globals else ()
            if not named and not value.__closure__ and value.__globals__ is not self._globals:
                return [], names
            cells = [_contents(cell) for cell in value.__closure__ or ()]
            parts = [
                value.__defaults__,
                value.__kwdefaults__,
                *cells,
                *(value.__globals__.get(n, _EMPTY) for n in named),
            ]
            return parts, _with_names_in(value, names)
        if isinstance(value, MethodType):
            return [value.__func__, value.__self__], _with_names_in(value.__func__, names)
        if isinstance(value, functools.partial):
            function = getattr(value.func, "__func__", value.func)
            return [value.func, value.args, value.keywords], _with_names_in(function, names)
        if isinstance(value, list | tuple | dict):
            items = value.values() if isinstance(value, dict) else value
            return list(items) if len(value) <= _MOST_ITEMS else [], names
        if not hasattr(value, "__dict__"):
            return [], names
        names = _with_names_in_methods(value.__class__, names)
        return [vars(value)[name] for name in _attributes(value, names)], names

    def _key(self, value: Any, names: Names) -> Any:
        if self._is_open(value):
            self.arguments.append(value)
            return _OPEN
        if value is None or isinstance(value, bool | str | np.generic | range | ModuleType | BuiltinFunctionType):
            return type(value), value
        if isinstance(value, np.ndarray):
            return value.shape, value.dtype, value.tobytes()
        parts, names = self._parts(value, names)
        self._entered.append(id(value))
        key = tuple([self._key(part, names) for part in parts])
        self._entered.pop()
        if isinstance(value, list | tuple | dict) and len(parts) == len(value):
            return type(value), isinstance(value, dict) and tuple(value), key
        if parts and isinstance(value, FunctionType | MethodType | functools.partial):
            return value.__code__ if isinstance(value, FunctionType) else type(value), key
        self.objects.append(value)
        return id(value), len(value) if isinstance(value, list | dict) else key

    def _rebuild(self, value: Any, names: Names, arguments: Iterator[Any]) -> Any:
        if self._is_open(value):
            return next(arguments)
        parts, names = self._parts(value, names)
        self._entered.append(id(value))
        new = [self._rebuild(part, names, arguments) for part in parts]
        self._entered.pop()
        if all(a is b for a, b in zip(parts, new, strict=True)):
            return value
        if isinstance(value, FunctionType):
            return _function_like(value, new)
        if isinstance(value, MethodType):
            return MethodType(*new)
        if isinstance(value, functools.partial):
            return functools.partial(new[0], *new[1], **new[2])
        if isinstance(value, list | tuple):
            return value._make(new) if hasattr(value, "_make") else type(value)(new)
        twin = copy.copy(value)
        if isinstance(value, dict):
            dict.update(twin, zip(value, new, strict=True))
        else:
            vars(twin).update(zip(_attributes(value, names), new, strict=True))
        return twin


def _function_like(function: FunctionType, parts: list[Any]) -> FunctionType:
    defaults, keyword_defaults, *rest = parts
    count = len(function.__closure__ or ())
    cells = tuple(CellType() if value is _EMPTY else CellType(value) for value in rest[:count])
    named = zip(_global_names(function.__code__), rest[count:], strict=False)
    scope = function.__globals__ | {name: value for name, value in named if value is not _EMPTY}
    rebuilt = FunctionType(function.__code__, scope, function.__name__, defaults, cells)
    rebuilt.__kwdefaults__ = keyword_defaults
    return rebuilt
