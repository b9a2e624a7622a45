"""Runs a function and notes which code that ran, so that only what this code mentions need be guarded."""

from __future__ import annotations

import builtins
import functools
import gc
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CodeType
from typing import Any, TypeVar

from plait import _core
from plait._engine.guards.bytecode import Author, author_of_module
from plait._system import at_fork

Result = TypeVar("Result")

_ASKING: dict[str, Any] = {"getattr": getattr, "hasattr": hasattr}
_UNWATCHED_MODULES = "importlib._bootstrap", "logging", "warnings", "_py_warnings"

# A trace that reads Python's objects puts things of its own among them for a moment, so only one runs at a time.
tracing = threading.RLock()
at_fork(before=tracing.acquire, after_in_parent=tracing.release, after_in_child=lambda: tracing._at_fork_reinit())  # type: ignore[attr-defined]


def unwatched(function: Callable[[], Result]) -> Result:
    """`function()`, at full speed. What it reads and writes is no part of the trace."""
    if not _core.is_watching():
        return function()
    with _as_builtins(_ASKING):
        result: Result = _core.without_hooks(function)
    return result


class Watch:
    def __init__(self) -> None:
        self.code: dict[int, tuple[CodeType, dict[str, Any]]] = {}  # all but the libraries', each with its globals
        self.sought: dict[int, set[str]] = defaultdict(set)  # the names asked of each object by `getattr`, `hasattr`
        self.drew_entropy = False  # from the system, as NumPy does for a generator with no seed
        self._asked: list[Any] = []  # kept alive, so that no other object takes an address

    def run(self, function: Callable[[], Result]) -> Result:
        with _no_collection(), _as_builtins({name: self._noting(ask) for name, ask in _ASKING.items()}):
            # Under a debugger's prompt, Python calls no hook unless it is told to.
            result: Result = sys.call_tracing(_core.watch, (function, self._on_call))
        return result

    def _on_call(self, code: CodeType, scope: dict[str, Any]) -> bool:
        """False if what the code calls is to go unseen."""
        module = scope.get("__name__")
        imports_lazily = code.co_qualname == "__getattr__" and "site-packages" in code.co_filename
        if module in _UNWATCHED_MODULES or imports_lazily:
            return False
        self.drew_entropy |= module == "random" and code.co_qualname.startswith("SystemRandom.")
        if author_of_module(module) != Author.LIBRARY:
            self.code[id(code)] = code, scope
        return True

    def _noting(self, ask: Callable[..., Any]) -> Callable[..., Any]:
        """A name that is computed, as in `getattr(self, f"layer{n}")`, is to be found in no code."""

        @functools.wraps(ask)
        def noted(value: Any, name: str, /, *default: Any) -> Any:
            if _core.is_watching() and vars(builtins)[ask.__name__] is noted:  # a module imported meanwhile may keep it
                self.sought[id(value)].add(name)
                self._asked.append(value)
            return ask(value, name, *default)

        return noted


@contextmanager
def _as_builtins(functions: dict[str, Any]) -> Iterator[None]:
    before = {name: vars(builtins)[name] for name in functions}
    vars(builtins).update(functions)
    try:
        yield
    finally:
        vars(builtins).update(before)


@contextmanager
def _no_collection() -> Iterator[None]:
    """A finaliser would pass for part of the function."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
