"""`@block`. Every op is one too: its body says what it computes, and runs once for each signature."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from types import MethodType
from typing import Any, TypeVar, cast

from plait import _core
from plait._engine.compiler import Body, Variant
from plait._engine.guards.bytecode import Author, author_of_class, author_of_module
from plait._engine.guards.captures import compile_guarded
from plait._engine.guards.reads import History
from plait._engine.guards.watching import unwatched
from plait._engine.modes import modes, switched
from plait._engine.reference.executor import Reference
from plait._engine.tracing.arguments import replace_arguments
from plait._engine.tracing.tracer import Tracer

Function = TypeVar("Function", bound=Callable[..., Any])

_OTHER_KEYWORDS = {
    "dim": "axis", "dims": "axis", "dim1": "axis1", "dim2": "axis2", "keepdim": "keepdims", "correction": "ddof",
    "unbiased": "ddof", "p": "ord", "diagonal": "k", "a_min": "min", "a_max": "max", "index": "indices",
}  # fmt: skip


class Definition:
    """What the core's recorder turns to when it cannot simply record a node."""

    def __init__(self, function: Callable[..., Any], *, is_method: bool) -> None:
        self._function = function
        self._bound = int(is_method)  # leading arguments that are never taken apart
        module = str(getattr(function, "__module__", None))
        self.keeps_lists = not module.startswith("plait.")
        captures_nothing = inspect.isfunction(function) and function.__closure__ is None and not is_method
        self._is_op = not self.keeps_lists and (captures_nothing or author_of_module(module) == Author.LIBRARY)

    def compile(self, args: tuple[Any, ...], kwargs: dict[str, Any], history: History) -> Variant:
        name = getattr(self._function, "__name__", type(self._function).__name__)
        name = f"{type(args[0]).__name__}.{name}".removesuffix(".__call__") if self._bound else name.lstrip("_")
        body = Body(self._function, name, args, kwargs, bound=self._bound, keeps_lists=self.keeps_lists)
        self._check_keywords(kwargs)
        try:
            return self._compile(body, history)
        except (IndexError, OverflowError):
            if not body.measure_ids():
                raise
        return self._compile(body, history)

    def _check_keywords(self, kwargs: dict[str, Any]) -> None:
        """For an op that is given one by its name in another library."""
        for other in _OTHER_KEYWORDS.keys() & kwargs.keys() if self._is_op else ():
            own = inspect.signature(self._function).parameters
            if other not in own and _OTHER_KEYWORDS[other] in own:
                raise TypeError(f"{self._function.__name__} has no keyword {other!r}: write {_OTHER_KEYWORDS[other]}=")

    def _compile(self, body: Body, history: History) -> Variant:
        if self._is_op and not body.objects:  # it is likely to read nothing but its arguments
            trace = body.trace(Tracer())
            if not trace.tracer.operands:
                return trace.compiled()
        return compile_guarded(body, history)

    def interpret(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Run the body: as part of the block being traced, or under the reference executor."""
        if self._is_op and _core.is_watching() and not any(map(_may_run_users_code, (*args, *kwargs.values()))):
            return unwatched(lambda: self._interpret(args, kwargs))
        return self._interpret(args, kwargs)

    def _interpret(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self._check_keywords(kwargs)
        with switched(interpreter=(modes.get().interpreter or Reference()).inside_block()):
            rest, kwargs = replace_arguments(
                args[self._bound :], kwargs, lambda item: item, keeps_lists=self.keeps_lists
            )
            return self._function(*args[: self._bound], *rest, **kwargs)


def _may_run_users_code(argument: Any) -> bool:
    return callable(argument) or author_of_class(type(argument)) == Author.USER


def block(function: Function) -> Function:
    """Make a function or method of tensors into one node, which runs as fast as a built-in layer.

    A call gives what running the body now would give. The body is traced, and is traced again only if the widths of
    the tensors differ, or something else that it read has changed: a layer, a mode, a string. Lengths, ids, numbers
    and arrays may change freely, unless Python itself needs their values, as `len(x)` and `range(n)` do. To ask for a
    tensor's value, to change anything outside the body, or to draw from NumPy's or Python's generator is an error.
    """
    if inspect.ismethod(function):  # it stays a method, so that a copy of its object gets a block of its own
        return cast("Function", MethodType(_recorder(function.__func__, is_method=True), function.__self__))
    is_method = inspect.isfunction(function) and function.__code__.co_varnames[:1] == ("self",)
    return cast("Function", _recorder(function, is_method=is_method))


def _recorder(function: Callable[..., Any], *, is_method: bool) -> Callable[..., Any]:
    definition = Definition(function, is_method=is_method)
    return functools.update_wrapper(_core.Recorder(definition, is_method, definition.keeps_lists), function, updated=())
