"""Hands a program to the core, as the plain records that csrc/graph/program.h describes."""

from __future__ import annotations

import functools
import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from types import SimpleNamespace as Record

import numpy as np

from plait._arrays import Array
from plait._engine.ir.calls import Callback, Statement, calls_in
from plait._engine.ir.sizes import is_constant, typical, value_of
from plait._engine.ir.views import Register, View
from plait._engine.lowering.instructions import Instruction, lower
from plait._engine.lowering.prefetching import new_rows
from plait._engine.lowering.scratch import share_scratch
from plait._engine.lowering.slots import Slots
from plait._engine.lowering.work import work_of
from plait._engine.passes import pooling
from plait._engine.passes.program import Program

_FOR_OUTPUTS = 1 << 63
_WORTH_GATHERING = 32  # floats: copying so few is quicker than working on part of a vector


def _for_input(index: int) -> int:
    return 1 << min(index, 62)


def _output_bit(index: int) -> int:
    return 1 << min(index, 63)


def _union(bits: Iterable[int]) -> int:
    return functools.reduce(operator.or_, bits, 0)


def encode(program: Program, absorbing: Program | None = None) -> Record:
    """`absorbing` may take the place of the program in a node, so the two share their table of integers."""
    slots = Slots(program.unknowns)
    record = _encode(program, slots)
    if absorbing:
        assert len(absorbing.kept) == len(program.kept)
        record.absorbed_function, record.absorbing = pooling.FUNCTION, _encode(absorbing, slots)
    return record


def _encode(program: Program, slots: Slots) -> Record:
    encoder = _Encoder(program, slots)
    calls = calls_in(program.forward)
    is_one_call = len(calls) == len(program.inputs) == 1 and calls[0].reads == [program.inputs[0].register]
    forward = encoder.encode_pass(program.forward, dict.fromkeys(program.kept, _FOR_OUTPUTS))
    backward = encoder.encode_pass(program.backward, {port: _for_input(port.index) for port in program.ports.values()})
    return Record(
        label=program.label,
        arguments=program.arguments,
        random=program.random,
        reusable=program.reusable,
        pure=not program.random and all(call.kind != "callback" for call in calls),
        looks_up=any(call.kind == "take" and call.reads[0].shared for call in calls),
        inputs=[Record(shared=view.register.shared, gradient=program.gradient_form(view)) for view in program.inputs],
        outputs=list(map(encoder.output, program.outputs, program.roles, program.reach)),
        kept=[slots(register.size) for register in program.kept],
        forward=forward,
        backward=backward,
        constants=encoder.constants,
        variables=slots.variables,
        formulas=slots.formulas,
        guards=slots.guards,
        function=pooling.whole_function(calls[0]) if is_one_call and program.ports else "",
        absorbed_function="",
        absorbing=None,
    )


def _needs(statements: list[Statement], goals: dict[Register, int]) -> dict[Register, int]:
    """For each register, the bits of all the goals that depend on it."""
    needs, calls = defaultdict(int, goals), calls_in(statements)
    before: dict[Register, int] = {}
    while before != needs:
        before = dict(needs)
        for call in reversed(calls):
            for register in call.reads:
                needs[register] |= needs[call.out.register]
    return needs


def _mark_sources(code: list[Instruction]) -> None:
    """Give each instruction the bits of the outputs whose gradients flow through it."""
    sources = {r: _output_bit(r.index) for i in code for r in i.registers if r.storage == "output_gradient"}
    before: dict[Register, int] = {}
    while before != sources:
        before = dict(sources)
        for instruction in code:
            out, *inputs = instruction.registers
            instruction.sources = _union(sources.get(register, 0) for register in inputs)
            sources[out] = sources.get(out, 0) | instruction.sources


def _flatten(code: list[Instruction]) -> list[Instruction]:
    return [inner for instruction in code for inner in (instruction, *_flatten(instruction.body))]


def _in_single_precision(callback: Callback) -> Callable[[Sequence[Array], Sequence[int]], Array]:
    return lambda arrays, integers: np.ascontiguousarray(callback.forward(arrays, integers), np.float32)


class _Encoder:
    def __init__(self, program: Program, slots: Slots) -> None:
        self.program = program
        self.slots = slots
        self.constants: list[Array] = []

    def output(self, view: View, role: int, reach: set[Register]) -> Record:
        inputs = _union(_for_input(register.index) for register in self.program.ports if register in reach)
        outputs = _union(_output_bit(k) for k, other in enumerate(self.program.outputs) if other.register in reach)
        low, high = map(self.slots, view.bounds or (0, -1))
        shape = list(map(self.slots, view.shape))
        return Record(
            kind=int(view.kind), role=int(role), shape=shape, low=low, high=high, inputs=inputs, outputs=outputs
        )

    def encode_pass(self, statements: list[Statement], goals: dict[Register, int]) -> Record:
        code = lower(statements, _needs(statements, goals))
        _mark_sources([instruction for instruction in _flatten(code) if instruction.operands])
        return self._pass(code, 0, None)

    def _pass(self, code: list[Instruction], depth: int, outer: Callable[[Register], int] | None) -> Record:
        """`outer` numbers the registers of the pass around this one."""
        place = share_scratch(code, depth)
        numbers: dict[Register, int] = {}
        records: list[Record] = []

        def number(register: Register) -> int:
            register = place.get(register, register)
            if register not in numbers:
                numbers[register] = len(records)
                records.append(self._register(register, depth, outer))
            return numbers[register]

        encoded = [self._instruction(instruction, depth, number) for instruction in code]
        for instruction in _flatten(code):
            for view in instruction.operands:
                if place.get(view.register, view.register) in numbers:
                    record = records[number(view.register)]
                    record.needs |= instruction.needs
                    record.gather |= depth == 0 and _wants_gathering(instruction, view)
        everything = _flatten(code)
        matrices = {r for i in everything if i.kind in ("product", "window_product") for r in i.registers if r.shared}
        # Python code runs with the GIL held, so there is no use in sharing it among threads.
        work = 0 if any(instruction.kind == "callback" for instruction in everything) else work_of(code)
        return Record(
            registers=records,
            code=encoded,
            work=self.slots(work),
            footprint=self.slots(sum(register.size for register in numbers if not register.shared)),
            shared_floats=sum(value_of(register.size) for register in matrices),
            has_loop=len(everything) > len(code),
            rows=[(number(row.register), row.offset, row.stride) for row in new_rows(code)] if depth == 1 else [],
        )

    def _register(self, register: Register, depth: int, outer: Callable[[Register], int] | None) -> Record:
        storage: str = register.storage
        index = register.index
        if register.data is not None:
            index = len(self.constants)
            with np.errstate(over="ignore"):
                self.constants.append(register.data.astype(np.float32))
        elif outer and register.depth < depth:
            storage, index = "outer", outer(register)
        size = self.slots(register.size)
        return Record(storage=storage, index=index, size=size, shared=register.shared, gather=False, needs=0)

    def _instruction(self, instruction: Instruction, depth: int, number: Callable[[Register], int]) -> Record:
        slots, axes = self.slots, instruction.axes
        padding = max(0, 3 - len(axes))
        detail = instruction.detail
        if instruction.kind == "loop":
            detail = self._pass(instruction.body, depth + 1, number)
        elif instruction.kind == "callback":
            detail = _in_single_precision(detail)
        operands = [
            Record(
                register=number(view.register),
                offset=slots(view.offset),
                loop_strides=list(map(slots, view.strides[:depth])),
                strides=[slots(axis.strides[j]) for axis in axes] + [slots(0)] * padding,
            )
            for j, view in enumerate(instruction.operands)
        ]
        walks = [size for axis in axes for size in (axis.size, *axis.strides)]
        same_for_all = all(map(is_constant, [*walks, *instruction.arguments]))
        starts = [size for view in instruction.operands for size in (view.offset, *view.strides[:depth])]
        return Record(
            kind=instruction.kind,
            write=instruction.write,
            sizes=[slots(axis.size) for axis in axes] + [slots(1)] * padding,
            operands=operands,
            arguments=list(map(slots, instruction.arguments)),
            tall=instruction.tall,
            split=instruction.split,
            needs=instruction.needs,
            sources=instruction.sources,
            same_for_all=same_for_all,
            stacks=instruction.kind == "map" and len(axes) < 3 and same_for_all and all(map(is_constant, starts)),
            detail=detail,
        )


def _wants_gathering(instruction: Instruction, view: View) -> bool:
    register = view.register
    if instruction.tall < 0 or register.storage == "input_gradient":
        return False
    is_small = is_constant(register.size) and typical(register.size) <= _WORTH_GATHERING
    return is_small or (instruction.kind == "product" and instruction.tall < 3)
