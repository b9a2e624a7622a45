"""Register allocation: which scratch registers of a pass can take the same memory."""

from collections import defaultdict
from collections.abc import Hashable

from plait._engine.ir.sizes import all_same, key_of, same
from plait._engine.ir.views import Register
from plait._engine.lowering.instructions import Instruction


def _overwritable(instruction: Instruction) -> list[Register]:
    """The inputs in whose place the output could be written, element by element."""
    if instruction.kind != "map" or instruction.write != "assign" or instruction.arguments:
        return []
    out, *inputs = instruction.operands
    elsewhere = [v.register for v in inputs if not all_same(v.strides, out.strides) or not same(v.offset, out.offset)]
    return [view.register for view in inputs if view.register not in elsewhere]


def share_scratch(code: list[Instruction], depth: int) -> dict[Register, Register]:
    """Scratch registers of one size that are not alive together take the same memory, so less of the cache."""
    last_use = {register: instruction for instruction in code for register in instruction.registers}
    free: dict[Hashable, list[Register]] = defaultdict(list)
    place: dict[Register, Register] = {}
    for instruction in code:
        own = [r for r in dict.fromkeys(instruction.registers) if r.storage == "scratch" and r.depth == depth]
        dying = [register for register in own if last_use[register] is instruction]
        for register in _overwritable(instruction):
            if register in dying and register in place:
                dying.remove(register)
                free[key_of(register.size)].append(place[register])
        for register in own:
            if register not in place:
                spare = free[key_of(register.size)]
                place[register] = spare.pop() if spare else register
        for register in dying:
            free[key_of(register.size)].append(place[register])
    return place
