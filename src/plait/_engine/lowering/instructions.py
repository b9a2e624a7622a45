"""Turns calls into instructions for the core, which take their loops in a fixed order and number."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from plait._engine.ir.axes import Axis, axes_of, merged, tall_axes
from plait._engine.ir.calls import Call, Loop, Precision, Statement, filling
from plait._engine.ir.functions import FUNCTIONS
from plait._engine.ir.sizes import Size, is_constant, same, typical
from plait._engine.ir.views import Register, View, fresh_like


@dataclass(eq=False, slots=True)
class Instruction:
    kind: str
    operands: Sequence[View]
    axes: list[Axis]  # innermost first
    write: str = "assign"
    arguments: tuple[Size, ...] = ()
    detail: Any = None  # the name of a map's function, a callback, or a check's error
    body: list[Instruction] = field(default_factory=list)  # of a loop
    needs: int = 0
    sources: int = 0

    @property
    def registers(self) -> list[Register]:
        return [view.register for view in self.operands] + [r for inner in self.body for r in inner.registers]

    @property
    def tall(self) -> int:
        return next((loop for loop, axis in enumerate(self.axes) if axis.tall), -1)

    @property
    def split(self) -> int:
        """The longest loop whose iterations write apart, so that threads can share it."""
        overlaps = self.kind != "map" or self.operands[0].overlaps
        loops = [loop for loop, axis in enumerate(self.axes) if axis.moves(0) and (axis.tall or not overlaps)]
        return max(loops, key=lambda loop: (self.axes[loop].tall, self.axes[loop].typical_size), default=-1)


def lower(statements: list[Statement], needs: dict[Register, int], depth: int = 0) -> list[Instruction]:
    """`needs` says which results depend on each register."""
    code = []
    for statement in statements:
        if isinstance(statement, Loop):
            body = lower(statement.body, needs, depth + 1)
            arguments = statement.iterations, int(statement.backwards)
            instructions = [Instruction("loop", (), [], arguments=arguments, body=body)]
        else:
            instructions = list(_lower(statement, depth))
        for instruction in instructions:
            for register in statement.writes:
                instruction.needs |= needs[register]
        code += instructions
    return code


def _lower(call: Call, depth: int) -> Iterator[Instruction]:
    if call.kind == "product":
        yield from _staged_product(call, depth)
    elif call.kind == "window_product":
        yield _window_product(call, depth)
    elif call.kind in ("map", "max"):
        yield from _map(call, depth)
    elif call.kind == "pool":
        write = "add" if call.accumulate else "assign"
        yield Instruction("map", call.operands, _ordered_axes(call, depth), write, call.arguments, call.function)
    elif call.inputs and call.kind not in ("callback", "attention", "attention_slopes"):
        axes = _ordered_axes(call, depth)
        yield Instruction(call.kind, call.operands, axes, arguments=call.arguments, detail=call.error)
    else:
        axes = merged(axes_of(call.operands, depth))
        yield Instruction(call.kind, call.operands, axes, arguments=call.arguments, detail=call.callback)


def _window_product(call: Call, depth: int) -> Instruction:
    """The core knows each of its loops by its place, so none is dropped or merged."""
    shape = call.out.shape
    axes = [Axis(shape[axis], tuple(view.strides[axis] for view in call.operands)) for axis in range(depth, len(shape))]
    written = ("results", "windows", "filters").index(call.function)
    return Instruction(call.kind, call.operands, axes[::-1], "add" if call.accumulate else "assign", (written,))


def _ordered_axes(call: Call, depth: int) -> list[Axis]:
    """Innermost is the axis that suits vectors best; the rest follow in the order of memory."""
    tall = tall_axes(call.operands, depth) if all(map(is_constant, call.arguments)) else None
    axes = tall or merged(axes_of(call.operands, depth))

    def cost_as_innermost(axis: Axis) -> tuple[int, bool, int]:
        strided = sum(not same(stride, 0) and not same(stride, 1) for stride in axis.strides)
        return strided, not axis.moves(0), -axis.typical_size

    axes.sort(key=lambda axis: max(map(typical, axis.strides)))
    inner = min(axes, key=cost_as_innermost, default=None)
    return sorted(axes, key=lambda axis: axis is not inner)


def _map(call: Call, depth: int) -> Iterator[Instruction]:
    axes = _ordered_axes(call, depth)
    write = "add" if call.accumulate else "assign"
    if not call.accumulate and any(not axis.moves(0) for axis in axes_of(call.operands, depth)):
        write = "max" if call.kind == "max" else "add"
        yield from _map(filling(call.out, -float("inf") if call.kind == "max" else 0), depth)
    yield Instruction("map", call.operands, axes, write, detail=FUNCTIONS[call.function].kernel or call.function)


def _is_tall(operands: Sequence[View], depth: int) -> bool:
    is_scattered = any(view.register.in_place and not view.register.shared for view in operands)
    return not is_scattered and tall_axes(operands, depth) is not None


def _staged_product(call: Call, depth: int) -> Iterator[Instruction]:
    """A product with shared weights must be one tall product, even if its other operands have to be copied for it."""
    operands = call.operands[:3]
    if sum(view.register.shared for view in operands) == 1 and not _is_tall(operands, depth):
        staged = [v if v.register.shared or _is_tall([v], depth) else _temporary(v, depth) for v in operands]
        if _is_tall(staged, depth):
            for temporary, view in zip(staged[1:], operands[1:], strict=True):
                if temporary is not view:
                    yield from _map(_copying_along(temporary, temporary, view), depth)
            if staged[0] is call.out:
                yield from _product(replace(call, operands=(*staged, *call.operands[3:])), depth)
                return
            yield from _product(replace(call, operands=(*staged, *call.operands[3:]), accumulate=False), depth)
            yield from _map(_copying_along(staged[0], call.out, staged[0], accumulate=call.accumulate), depth)
            return
    yield from _product(call, depth)


def _temporary(view: View, depth: int) -> View:
    temporary = fresh_like(replace(view, strides=(0,) * depth + view.strides[depth:]))
    temporary.register.depth = depth
    return temporary


def _copying_along(guide: View, out: View, source: View, *, accumulate: bool = False) -> Call:
    """A copy along only those axes on which the guide moves."""
    shape = guide.compact().shape
    return Call("map", (replace(out, shape=shape), replace(source, shape=shape)), accumulate=accumulate)


def _matrix_axes(operands: Sequence[View], depth: int) -> tuple[Sequence[View], list[Axis]] | None:
    """The operands as c, a, b and perhaps a start, and the axes as k, n, m and any others; None without all three."""
    for out, a, b, *start in operands, (operands[0], operands[2], operands[1], *operands[3:]):
        ordered = (out, a, b, *start)
        axes = tall_axes(ordered, depth) or merged(axes_of(ordered, depth))
        k = [axis for axis in axes if not axis.moves(0)]
        n = [axis for axis in axes if same(axis.strides[0], 1) and not axis.moves(1)]
        m = [axis for axis in axes if axis.moves(0) and not same(axis.strides[0], 1) and not axis.moves(2)]
        if k and n and m:
            main = [max(choices, key=lambda axis: axis.typical_size) for choices in (k, n, m)]
            return ordered, main + [axis for axis in axes if not any(axis is chosen for chosen in main)]
    return None


def _product(call: Call, depth: int) -> Iterator[Instruction]:
    out, a, b, *start = call.operands
    plain = _matrix_axes((out, a, b), depth)
    in_one_go = plain is not None and all(axis.moves(0) for axis in plain[1][3:])
    if start and plain and in_one_go and (started := _matrix_axes(call.operands, depth)):
        alike = [axis.tall for axis in started[1]] == [axis.tall for axis in plain[1]]
        if alike and same(started[1][1].strides[3], 1):
            plain, start = started, []
    if start:
        yield from _map(_copying_along(out, out, start[0]), depth)
    accumulate = call.accumulate or bool(start)
    if plain is None:  # with a vector there is nothing to reuse, so nothing to gain by packing
        function = "multiply_bfloat16" if call.precision == Precision.BFLOAT16 else "multiply"
        yield from _map(Call("map", (out, a, b), function, accumulate=accumulate), depth)
        return
    if not accumulate and not in_one_go:
        yield from _map(filling(out, 0), depth)
    operands, axes = plain
    keep_packed = operands[2].register.shared and operands[2].register.storage == "input"
    write = "add" if accumulate or not in_one_go else "assign"
    yield Instruction("product", operands, axes, write, (int(keep_packed), int(call.precision)))
