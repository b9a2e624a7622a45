"""`@block`. Every op is one too: its body says what it computes, and runs once for each signature."""

from __future__ import annotations

import functools
import inspect
import weakref
from collections.abc import Callable
from types import MethodType
from typing import Any, TypeVar, cast

from plait import _core
from plait._engine.arguments import replace_arguments
from plait._engine.closures import Closure, is_users
from plait._engine.compiler import Variant, compile_call
from plait._engine.interpreter import current, watch
from plait._engine.modes import modes, switched
from plait._engine.reference import Reference
from plait._engine.tracer import Tracer

Function = TypeVar("Function", bound=Callable[..., Any])


class Definition:
    """What the core's recorder turns to when it cannot simply record a node."""

    def __init__(self, function: Callable[..., Any], name: str, *, is_method: bool = False) -> None:
        self._function, self._name = function, name
        self._bound = int(is_method)  # leading arguments that are no part of a signature

    def compile(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Variant:
        function = functools.partial(self._body, *args[: self._bound])
        return compile_call(function, self._name, args[self._bound :], kwargs)

    def interpret(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Run the body: as part of the block being traced, or under the reference executor."""
        with switched(interpreter=(modes.get().interpreter or Reference()).inside_block()):
            rest, kwargs = replace_arguments(args[self._bound :], kwargs, lambda item: item)
            return self._body(*args[: self._bound], *rest, **kwargs)

    def _body(self, /, *args: Any, **kwargs: Any) -> Any:
        if isinstance(current(), Tracer):
            watch([*args, *kwargs.values(), *(Closure(self._function).objects if is_users(self._function) else [])])
        return self._function(*args, **kwargs)


class _Method:
    """Keeps the traces of each object apart, for they capture its parameters, and lets them die with it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._recorders: dict[int, _core.Recorder] = {}

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        try:
            return MethodType(self._recorders[id(instance)], instance)
        except KeyError:
            if instance is None:
                return self
        name = f"{type(instance).__name__}.{self._function.__name__}".removesuffix(".__call__")
        recorder = _core.Recorder(Definition(self._function, name, is_method=True), True)
        weakref.finalize(instance, self._recorders.pop, id(instance), None).atexit = False
        self._recorders[id(instance)] = functools.update_wrapper(recorder, self._function)  # type: ignore[assignment]
        return MethodType(recorder, instance)

    def __call__(self, instance: object, /, *args: Any, **kwargs: Any) -> Any:
        return self.__get__(instance)(*args, **kwargs)


def block(function: Function) -> Function:
    """Make a function or method of tensors into one node, which runs as fast as a built-in layer.

    The body runs once for each signature: the widths of the tensors, the training mode, and any arguments that are
    not tensors or numbers. Lengths, ids and numbers may differ from call to call, unless Python itself uses them, as
    `len(x)` and `range(n)` do. The body may capture parameters and modules. Other Python values that it captures
    are frozen. To capture any other tensor, or to ask for a value, is an error.
    """
    if inspect.ismethod(function) and hasattr(function.__self__, "_layer_lists"):  # so that a copy has its own
        method = functools.update_wrapper(_Method(function.__func__), function.__func__, updated=())
        return cast("Function", MethodType(method, function.__self__))
    if inspect.isfunction(function) and function.__code__.co_varnames[:1] == ("self",):
        wrapper: Any = _Method(function)
    else:
        name = getattr(function, "__name__", type(function).__name__).lstrip("_")
        wrapper = _core.Recorder(Definition(function, name))
    return cast("Function", functools.update_wrapper(wrapper, function, updated=()))
