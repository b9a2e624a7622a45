"""Takes a step function apart, so that a fresh lambda with the same code reuses the trace of the last one."""

from __future__ import annotations

import dis
import functools
from collections.abc import Hashable, Iterator
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from plait import _core

_OPEN = "open"  # stands in a key for a tensor or number, which is passed to the trace as an argument
_EMPTY = object()


@functools.lru_cache(1024)
def _global_names(code: CodeType) -> tuple[str, ...]:
    names = [step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"]
    inner = [name for constant in code.co_consts if isinstance(constant, CodeType) for name in _global_names(constant)]
    return tuple(dict.fromkeys(names + inner))


def _contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _EMPTY


class Closure:
    """All that a function reaches through its closure, its defaults and the globals that it names."""

    def __init__(self, function: Any) -> None:
        self._function = function
        self._globals: dict[str, Any] | None = None
        self._entered: list[int] = []
        self.arguments: list[Any] = []  # its tensors and numbers
        self.objects: list[object] = []  # those that the key knows only by their identity
        self.key: Hashable = self._key(function)

    def with_arguments(self, arguments: list[Any]) -> Any:
        """The function, with other tensors and numbers in it."""
        return self._rebuild(self._function, iter(arguments))

    def _parts(self, value: Any) -> list[Any] | None:
        """None for a value that is not to be looked into."""
        if id(value) in self._entered:
            return None
        if isinstance(value, FunctionType):
            if self._globals is None:
                self._globals = value.__globals__
            if value.__globals__ is not self._globals and not value.__closure__:
                return None
            names = _global_names(value.__code__) if value.__globals__ is self._globals else ()
            cells = [_contents(cell) for cell in value.__closure__ or ()]
            return [
                value.__defaults__,
                value.__kwdefaults__,
                *cells,
                *(value.__globals__.get(n, _EMPTY) for n in names),
            ]
        if isinstance(value, MethodType):
            return [value.__func__, value.__self__]
        if isinstance(value, functools.partial):
            return [value.func, value.args, value.keywords]
        if type(value) is dict:
            return list(value.values())
        return list(value) if type(value) is list or isinstance(value, tuple) else None

    def _key(self, value: Any) -> Any:
        if _is_open(value):
            self.arguments.append(value)
            return _OPEN
        if value is None or isinstance(value, bool | str | np.generic | range | ModuleType | BuiltinFunctionType):
            return type(value), value
        if isinstance(value, np.ndarray):
            return value.shape, value.dtype, value.tobytes()
        parts = self._parts(value)
        if parts is None:
            self.objects.append(value)
            return id(value)
        self._entered.append(id(value))
        key = tuple(map(self._key, parts))
        self._entered.pop()
        return value.__code__ if isinstance(value, FunctionType) else tuple(value) if type(value) is dict else type(
            value
        ), key

    def _rebuild(self, value: Any, arguments: Iterator[Any]) -> Any:
        if _is_open(value):
            return next(arguments)
        parts = self._parts(value)
        if parts is None:
            return value
        self._entered.append(id(value))
        new = [self._rebuild(part, arguments) for part in parts]
        self._entered.pop()
        if all(a is b for a, b in zip(parts, new, strict=True)):
            return value
        if isinstance(value, FunctionType):
            return _function_like(value, new)
        if isinstance(value, MethodType):
            return MethodType(*new)
        if isinstance(value, functools.partial):
            return functools.partial(new[0], *new[1], **new[2])
        if isinstance(value, dict):
            return dict(zip(value, new, strict=True))
        return value._make(new) if hasattr(value, "_make") else type(value)(new)


def _is_open(value: Any) -> bool:
    return isinstance(value, _core.Handle) or type(value) in (int, float)


def _function_like(function: FunctionType, parts: list[Any]) -> FunctionType:
    defaults, keyword_defaults, *rest = parts
    count = len(function.__closure__ or ())
    cells = tuple(CellType() if value is _EMPTY else CellType(value) for value in rest[:count])
    named = zip(_global_names(function.__code__), rest[count:], strict=False)
    scope = function.__globals__ | {name: value for name, value in named if value is not _EMPTY}
    rebuilt = FunctionType(function.__code__, scope, function.__name__, defaults, cells)
    rebuilt.__kwdefaults__ = keyword_defaults
    return rebuilt
