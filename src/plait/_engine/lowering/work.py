"""Estimates the work of a pass in multiply-adds, by which the core decides how many threads it is worth."""

from plait._engine.ir.sizes import Size, product
from plait._engine.lowering.instructions import Instruction

_WORK_OF_AN_ELEMENT = 8  # in multiply-adds of a matrix product


def work_of(code: list[Instruction]) -> Size:
    total: Size = 0
    for instruction in code:
        iterations = product(axis.size for axis in instruction.axes)
        if instruction.kind == "loop":
            total = total + instruction.arguments[0] * work_of(instruction.body)
        else:
            total = total + iterations * _work_of_an_iteration(instruction)
    return total


def _work_of_an_iteration(instruction: Instruction) -> Size:
    if instruction.kind in ("log_determinant", "invert"):
        return _WORK_OF_AN_ELEMENT * product(instruction.arguments[:1] * 3)
    if instruction.kind.startswith("attention"):
        queries, keys, heads, _, size, value_size = instruction.arguments[:6]
        return queries * keys * heads * (size + value_size)
    if instruction.kind.startswith("running"):
        return _WORK_OF_AN_ELEMENT * instruction.arguments[0]
    return 1 if instruction.kind in ("product", "window_product") else _WORK_OF_AN_ELEMENT
