"""Traces a function for one signature, and makes of it what the core's recorder keeps."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from types import SimpleNamespace as Record
from typing import Any, NamedTuple

from plait import _core
from plait._engine.ir.calls import calls_in, rewritten
from plait._engine.ir.sizes import is_constant, plain, simplified, value_of
from plait._engine.ir.views import Kind, View
from plait._engine.lowering.cache import cached
from plait._engine.lowering.encoding import encode
from plait._engine.modes import modes, switched
from plait._engine.passes.hoisting import output_roles, share_derived_weights, split_prelude
from plait._engine.passes.pooling import after_function, pool_first
from plait._engine.passes.program import Program
from plait._engine.passes.rewrites import prune
from plait._engine.tracing.arguments import leaves_of, replace_arguments, replace_leaves
from plait._engine.tracing.data import is_data, snapshot
from plait._engine.tracing.tracer import Tracer


class Variant(NamedTuple):
    program: _core.Program
    prelude: _core.Program | None  # the work on weights alone; its outputs are the last inputs
    prelude_inputs: list[int]
    layout: Any  # of the result: an output's number, a tuple of layouts, or a function of all the outputs
    captures: object = None  # an op has none


class Body:
    """A function, and the arguments of the call that is to be traced."""

    def __init__(
        self, function: Callable[..., Any], name: str, args: Sequence[Any], kwargs: dict[str, Any], *, bound: int,
        keeps_lists: bool,
    ) -> None:  # fmt: skip
        self.function, self.name, self._keeps_lists = function, name, keeps_lists
        self.title = "the step of this scan" if name == "scan" else f"the block {name}"
        self.objects = [("self", owner) for owner in args[:bound]]  # the arguments that are left to guards
        self.tensors: list[_core.Handle] = []  # those that it has been seen to use
        self._owners = args[:bound]
        self._args, self._kwargs = replace_arguments(args[bound:], kwargs, self._noted, keeps_lists=keeps_lists)

    def _noted(self, item: Any) -> Any:
        if isinstance(item, _core.Handle):
            self.tensors.append(item)
        elif type(item) not in (int, float):
            self.objects.append((f"its argument of type {type(item).__name__}", item))
        return item

    def trace(
        self, tracer: Tracer, substitutes: Mapping[int, Any] | None = None, for_atoms: Mapping[int, Any] | None = None
    ) -> Trace:
        """Run it. `substitutes` replace the objects with those numbers, and `for_atoms` the ints and floats."""
        passed_numbers: dict[int, float] = {}
        numbers = iter(range(len(self._owners), len(self.objects)))

        def stand_in(item: Any) -> Any:
            if isinstance(item, _core.Handle):
                return tracer.stand_in(item)
            if type(item) in (int, float):
                atom, symbol = len(tracer.unknowns.atoms), tracer.stand_in(item)
                passed_numbers[atom] = item
                return (for_atoms or {}).get(atom, symbol)
            return (substitutes or {}).get(next(numbers), item)

        precision = modes.get().precision
        # One trace serves calls with gradients and without.
        with switched(interpreter=tracer, gradients=True, precision=precision):
            args, kwargs = replace_arguments(self._args, self._kwargs, stand_in, keeps_lists=self._keeps_lists)
            arguments, contents = len(tracer.inputs), _contents([args, *kwargs.values()])
            try:
                result = self.function(*self._owners, *args, **kwargs)
            finally:
                self.tensors += [operand for operand in tracer.operands if isinstance(operand, _core.Handle)]
            if _contents([args, *kwargs.values()]) != contents:
                raise RuntimeError(
                    f"{self.title} changes a list or dict that it was given, but it is traced once for all its calls: "
                    "change a copy, and return that"
                )
            if modes.get().precision != precision:
                raise RuntimeError(
                    f"{self.title} leaves the precision changed, but it is traced once for all its calls: "
                    "write `with plait.precision(...):`"
                )
            result = replace_leaves(result, _as_result)
            written = {call.out.register for call in calls_in(tracer.statements)}
            tensors = [leaf for leaf in leaves_of(result) if isinstance(leaf, _core.Handle)]
            outputs = [tracer.own_register(tracer.admit(tensor), written) for tensor in tensors]
        if not outputs:
            raise TypeError(f"a block must return at least one tensor, but {self.name} returned {result!r:.60}")
        return Trace(self.name, tracer, arguments, passed_numbers, result, outputs)

    def measure_ids(self) -> bool:
        """Ids that are still to be computed have only rough bounds. True if their values give better ones."""
        ids = [tensor for tensor in self.tensors if tensor._kind == Kind.INTEGER]
        bounds = [tensor._bounds for tensor in ids]
        for tensor in ids:
            _core.measure_bounds(tensor)
        return bounds != [tensor._bounds for tensor in ids]


class _Held:
    """Equal to another if it holds the very same object."""

    def __init__(self, item: Any) -> None:
        self._item = item

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Held) and self._item is other._item


def _contents(argument: Any) -> Any:
    if issubclass(type(argument), dict):
        return [(key, _contents(item)) for key, item in argument.items()]
    return list(map(_contents, argument)) if issubclass(type(argument), list | tuple) else _Held(argument)


class Trace(NamedTuple):
    """One run of a body."""

    name: str
    tracer: Tracer
    arguments: int  # how many of the tracer's inputs the caller passes
    numbers: dict[int, float]  # the ints and floats that the caller passes, by their atoms
    result: Any
    outputs: list[View]

    def summary(self) -> Any:
        """Plain data, which is the same for two runs that computed the same."""
        numbers: dict[object, int] = {view.register: number for number, view in enumerate(self.tracer.inputs)}

        def of_view(view: View) -> Any:
            sizes = list(map(value_of, (view.offset, *view.shape, *view.strides)))
            return numbers.setdefault(view.register, len(numbers)), sizes, view.register.data

        calls = calls_in(prune(self.tracer.statements, [view.register for view in self.outputs]))
        return (
            [(c.kind, c.function, [*map(value_of, c.arguments)], [*map(of_view, c.operands)]) for c in calls],
            [id(operand) for operand in self.tracer.operands],
            list(map(of_view, self.outputs)),
            [snapshot(leaf) for leaf in leaves_of(self.result) if is_data(leaf)],
        )

    def compiled(self) -> Variant:
        tracer, outputs = self.tracer, self.outputs
        statements = prune(tracer.statements, [view.register for view in outputs])
        share_derived_weights(statements, tracer.inputs, tracer.roles)
        tracer.unknowns.closed = True
        program = Program(
            f"{self.name}({', '.join(map(_describe, tracer.inputs[: self.arguments]))})",
            tracer.unknowns,
            list(map(_simplified, tracer.inputs)),
            self.arguments,
            list(map(_simplified, outputs)),
            output_roles(statements, tracer.inputs, outputs, tracer.roles),
            rewritten(statements, _simplified),
            random=tracer.key is not None,
        )
        main, prelude, inputs = cached(_encoded, program)
        return Variant(_core.Program(main), _core.Program(prelude) if prelude else None, inputs, _layout(self.result))


def _encoded(program: Program) -> tuple[Record, Record | None, list[int]]:
    program.forward = pool_first(program.forward, program.outputs)
    absorbing = after_function(program)
    prelude, prelude_inputs = (None, []) if program.reusable else split_prelude(program)
    main = encode(program.complete(), absorbing and absorbing.complete())
    return main, encode(prelude.complete()) if prelude else None, prelude_inputs


def _as_result(leaf: Any) -> Any:
    fields = [getattr(leaf, name, None) for name in (*getattr(leaf, "__dict__", ()), *getattr(leaf, "__slots__", ()))]
    if any(isinstance(field, _core.Handle) and field._stand_in for field in leaves_of(fields)):
        raise TypeError(f"a block returns tensors in tuples, lists and dicts, and not in a {type(leaf).__name__}")
    return plain(leaf)


def _simplified(view: View) -> View:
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
