"""Traces a function for one signature, and makes of it what the core's recorder keeps."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from plait import _core
from plait._engine.arguments import leaves_of, replace_arguments, replace_leaves
from plait._engine.calls import calls_in, rewritten
from plait._engine.encoding import encode
from plait._engine.interpreter import Switch
from plait._engine.modes import switched
from plait._engine.program import Program
from plait._engine.rewrites import prune
from plait._engine.sizes import is_constant, plain, simplified
from plait._engine.tracer import Tracer
from plait._engine.views import Kind, View
from plait._engine.weights import output_roles, share_derived_weights, split_prelude


class Variant(NamedTuple):
    program: _core.Program
    captured: tuple[_core.Handle, ...]  # parameters, which follow the arguments among the inputs
    prelude: _core.Program | None  # the work on weights alone; its outputs are the last inputs
    prelude_inputs: list[int]
    layout: Any  # of the result: an output's number, a tuple of layouts, or a function of all the outputs
    switches: list[tuple[Switch, tuple[Any, ...]]]


def compile_call(function: Callable[..., Any], name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Variant:
    tensors: list[_core.Handle] = []
    args, kwargs = replace_arguments(args, kwargs, lambda item: _noting(item, tensors))
    try:
        return _compile(function, name, args, kwargs)
    except (IndexError, OverflowError):
        # Ids that are still to be computed have only rough bounds, so look at their values before blaming them.
        ids = [tensor for tensor in tensors if tensor._kind == Kind.INTEGER]
        bounds = [tensor._bounds for tensor in ids]
        for tensor in ids:
            _core.measure_bounds(tensor)
        if bounds == [tensor._bounds for tensor in ids]:
            raise
    return _compile(function, name, args, kwargs)


def _noting(item: Any, tensors: list[_core.Handle]) -> Any:
    if isinstance(item, _core.Handle):
        tensors.append(item)
    return item


def _compile(function: Callable[..., Any], name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Variant:
    tracer = Tracer()
    with switched(interpreter=tracer, gradients=True):  # one trace serves calls with gradients and without
        args, kwargs = replace_arguments(args, kwargs, tracer.stand_in)
        arguments = len(tracer.inputs)
        result = replace_leaves(function(*args, **kwargs), _as_result)
        written = {call.out.register for call in calls_in(tracer.steps)}
        tensors = [leaf for leaf in leaves_of(result) if isinstance(leaf, _core.Handle)]
        outputs = [tracer.own_register(tracer.admit(tensor), written) for tensor in tensors]
    if not outputs:
        raise TypeError(f"a block must return at least one tensor, but {name} returned {result!r:.60}")
    steps = prune(tracer.steps, [view.register for view in outputs])
    share_derived_weights(steps, tracer.inputs, tracer.roles)
    tracer.unknowns.closed = True
    program = Program(
        f"{name}({', '.join(map(_describe, tracer.inputs[:arguments]))})",
        tracer.unknowns,
        list(map(_settled, tracer.inputs)),
        arguments,
        list(map(_settled, outputs)),
        output_roles(steps, tracer.inputs, outputs, tracer.roles),
        rewritten(steps, _settled),
        random=tracer.key is not None,
    )
    prelude, prelude_inputs = (None, []) if program.reusable else split_prelude(program)
    return Variant(
        encode(program.complete()),
        tuple(parameter for parameter, _ in tracer.captured.values()),
        encode(prelude.complete()) if prelude else None,
        prelude_inputs,
        _layout(result),
        list(tracer.switches.values()),
    )


def _as_result(leaf: Any) -> Any:
    fields = [getattr(leaf, name, None) for name in (*getattr(leaf, "__dict__", ()), *getattr(leaf, "__slots__", ()))]
    if any(isinstance(field, _core.Handle) and field._stand_in for field in leaves_of(fields)):
        raise TypeError(f"a block returns tensors in tuples, lists and dicts, and not in a {type(leaf).__name__}")
    return plain(leaf)


def _settled(view: View) -> View:
    view.register.size = simplified(view.register.size)
    return view.simplified()


def _describe(view: View) -> str:
    return "[" + ", ".join(str(size) if is_constant(size) else "n" for size in view.shape) + "]"


def _layout(result: Any) -> Any:
    numbers = iter(range(len(leaves_of(result))))
    if _is_tuples_of_tensors(result):
        return replace_leaves(result, lambda _: next(numbers))

    def picker(leaf: Any) -> Callable[[list[Any]], Any]:
        return itemgetter(next(numbers)) if isinstance(leaf, _core.Handle) else lambda _: leaf

    pickers = replace_leaves(result, picker)
    return lambda outputs: replace_leaves(pickers, lambda pick: pick(outputs))


def _is_tuples_of_tensors(result: Any) -> bool:
    return all(map(_is_tuples_of_tensors, result)) if type(result) is tuple else isinstance(result, _core.Handle)
