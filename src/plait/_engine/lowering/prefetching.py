"""What an iteration of a loop will have to fetch from memory, so that the one before it can ask for that in time."""

from typing import NamedTuple

from plait._engine.ir.sizes import is_constant, value_of
from plait._engine.ir.views import Register
from plait._engine.lowering.instructions import Instruction


class Row(NamedTuple):
    register: Register
    offset: int  # at the first iteration
    stride: int


def new_rows(body: list[Instruction]) -> list[Row]:
    """The rows of the members' own arrays that the body of an outermost loop walks along."""
    rows: dict[Row, None] = {}
    for instruction in body:
        for view in instruction.operands:
            offset, stride = view.offset, view.strides[0]
            if not view.register.shared and is_constant(offset) and is_constant(stride) and value_of(stride) > 0:
                start = value_of(offset) - value_of(offset) % value_of(stride)
                rows[Row(view.register, start, value_of(stride))] = None
    return list(rows)
