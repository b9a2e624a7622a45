"""The loops of a call: how to make them few, and how to run them for all the members of a group at once."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from plait._engine.ir.sizes import Size, is_constant, same, typical
from plait._engine.ir.views import Shape, View

_TYPICAL_MEMBERS = 32


class Axis(NamedTuple):
    size: Size
    strides: Shape  # one for each operand
    tall: bool = False  # it runs on from one member into the next

    @property
    def typical_size(self) -> int:
        return typical(self.size) * (_TYPICAL_MEMBERS if self.tall else 1)

    def moves(self, operand: int) -> bool:
        return not same(self.strides[operand], 0)


def axes_of(operands: Sequence[View], depth: int) -> list[Axis]:
    """All but those that the `depth` enclosing loops drive."""
    shape = operands[0].shape
    return [
        Axis(shape[axis], tuple(view.strides[axis] for view in operands))
        for axis in range(depth, len(shape))
        if not same(shape[axis], 1)
    ]


def merged(axes: list[Axis]) -> list[Axis]:
    """Wherever every operand goes straight on from one axis into another, make the two one."""
    for (i, outer), (j, inner) in itertools.permutations(enumerate(axes), 2):
        if not inner.tall and all(same(a, inner.size * b) for a, b in zip(outer.strides, inner.strides, strict=True)):
            both = Axis(outer.size * inner.size, inner.strides, outer.tall)
            return merged([both if k == j else axis for k, axis in enumerate(axes) if k != i])
    return axes


def tall_axes(operands: Sequence[View], depth: int) -> list[Axis] | None:
    """The axes, with one that spans all the members of a group if their arrays lie end to end; or None."""
    axes = merged(axes_of(operands, depth))
    registers = [view.register for view in operands]
    walks = [view.offset for view in operands] + [stride for axis in axes for stride in axis.strides]
    walks += [stride for view in operands for stride in view.strides[:depth]]
    if not all(map(is_constant, walks)) or any(not r.shared and r.depth != depth for r in registers):
        return None
    spans = tuple(0 if register.shared else register.size for register in registers)
    lengths = [axis for axis in axes if not is_constant(axis.size)]
    if not lengths:
        return merged([Axis(1, spans, tall=True), *axes]) if all(map(is_constant, spans)) else None
    length = lengths[0]
    if len(lengths) == 1 and all(same(a, length.size * b) for a, b in zip(spans, length.strides, strict=True)):
        return [axis._replace(tall=axis is length) for axis in axes]
    return None
