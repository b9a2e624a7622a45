"""Tensors from Python data."""

from __future__ import annotations

from typing import Any

import numpy as np

from plait import _core
from plait._arrays import Array
from plait._engine.ir.sizes import Unknown, plain
from plait._engine.ir.views import Kind, Role, constant
from plait._engine.modes import modes

_KINDS = {"f": Kind.REAL, "i": Kind.INTEGER, "u": Kind.INTEGER, "b": Kind.BOOLEAN}


def as_array(data: object) -> tuple[Array, Kind]:
    if isinstance(data, list | tuple) and holds_tensors(data):
        raise TypeError("expected a tensor or numbers, but found several tensors: pick one, or use plait.stack")
    array = np.asarray(_plain_numbers(data) if modes.get().interpreter else data)
    if array.dtype.kind not in _KINDS:
        raise TypeError(f"expected a tensor, a number or an array of numbers, but found {data!r:.60}")
    return array, _KINDS[array.dtype.kind]


def _plain_numbers(data: object) -> object:
    return list(map(_plain_numbers, data)) if isinstance(data, list | tuple) else plain(data)


def holds_tensors(data: object) -> bool:
    return any(map(holds_tensors, data)) if isinstance(data, list | tuple) else isinstance(data, _core.Handle)


def leaf(array: Array, kind: Kind, *, requires_grad: bool = False, has_width: bool = True) -> Any:
    """The last axis is taken for a width, but for ids and masks, and the rest for lengths. This affects only speed."""
    if kind == Kind.INTEGER and array.size:
        check_integers(int(array.min()), int(array.max()))
    return _operand(array, kind, requires_grad=requires_grad, has_width=has_width)


def _operand(array: Array, kind: Kind, *, requires_grad: bool = False, has_width: bool = True) -> Any:
    """Its integers may be too large to be exact. Their bounds show that, and an op that would give integers raises."""
    interpreter = modes.get().interpreter
    if interpreter is None:
        has_width = has_width and kind != Kind.BOOLEAN and array.ndim > (kind == Kind.INTEGER)
        length_axes = array.ndim - 1 if has_width else array.ndim
        lengths = (1 << length_axes) - 1  # a bit for each
        return _core.leaf(None, np.asarray(array, np.float32, order="C"), kind, Role.ORDINARY, lengths, requires_grad)
    if requires_grad and interpreter.in_block:
        raise RuntimeError("a block cannot make a tensor that requires a gradient: pass it in as an argument")
    view = constant(array, kind)
    tensor = interpreter.wrap(view)
    view.register.requires_grad = requires_grad
    return tensor


def check_integers(low: Any, high: Any) -> None:
    if low < -_core.LARGEST_ID or high > _core.LARGEST_ID:
        raise OverflowError(
            f"integer tensors hold values up to {_core.LARGEST_ID:,} in size, and these may be from {low:,} to "
            f"{high:,}: use floats if they are not ids"
        )


def coerce(argument: Any) -> Any:
    """An argument of a block that is none of Python's plain values: as a number, as a tensor, or as it is."""
    if isinstance(argument, Unknown):
        return argument.operand()
    if isinstance(argument, np.generic):
        return argument.item()
    if isinstance(argument, int | float) and not hasattr(argument, "name"):  # an enum stays as it is
        return float(argument) if isinstance(argument, float) or abs(argument) >= 2**63 else int(argument)
    # A short tuple may be a shape or an index, so its numbers stay apart.
    is_sequence = isinstance(argument, list) or (type(argument) is tuple and len(argument) > _core.MAX_RANK)
    if isinstance(argument, np.ndarray | range) or (is_sequence and _holds_numbers(argument)):
        array, kind = as_array(argument)
        if kind == Kind.INTEGER and array.size and np.abs(array).max() > _core.LARGEST_ID:
            # The first integer that is not exact as a float would be rounded to the last that is, and pass for it.
            array = np.where(np.abs(array) == _core.LARGEST_ID + 1, array + np.sign(array), array)
        # A bare list or matrix of floats is likely to be a target or a mask, with an item for each word or pair.
        has_width = kind == Kind.INTEGER or (array.ndim == 1 and not is_sequence)
        return _operand(array, kind, has_width=has_width)
    return argument


def _holds_numbers(items: Any) -> bool:
    """Numbers that a trace has open stay apart."""
    first = items
    while isinstance(first, list | tuple) and first:
        first = first[0]
    is_number = isinstance(first, int | float | np.generic | np.ndarray) and not isinstance(first, Unknown)
    return is_number and not holds_tensors(items)
