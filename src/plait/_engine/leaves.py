"""Tensors from Python data."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

from plait import _core
from plait._engine.modes import modes
from plait._engine.views import Array, Kind, Role, constant

_KINDS = {"f": Kind.REAL, "i": Kind.INTEGER, "u": Kind.INTEGER, "b": Kind.BOOLEAN}


def as_array(data: object) -> tuple[Array, Kind]:
    if isinstance(data, list | tuple) and holds_tensors(data):
        raise TypeError("expected numbers, but found tensors: join them with plait.stack")
    array = np.asarray(data)
    if array.dtype.kind not in _KINDS:
        raise TypeError(f"expected a tensor, a number or an array of numbers, but found {data!r:.60}")
    return array, _KINDS[array.dtype.kind]


def holds_tensors(data: object) -> bool:
    return any(map(holds_tensors, data)) if isinstance(data, list | tuple) else isinstance(data, _core.Handle)


def leaf(array: Array, kind: Kind, *, requires_grad: bool = False) -> Any:
    """The last axis is taken to be a width, and the others lengths; but a vector of ids has a length."""
    if kind == Kind.INTEGER and array.size:
        check_integers(int(array.min()), int(array.max()))
    interpreter = modes.get().interpreter
    if interpreter is None:
        lengths = 1 if kind and array.ndim == 1 else (1 << array.ndim >> 1) - (array.ndim > 0)
        return _core.leaf(None, np.asarray(array, np.float32, order="C"), kind, Role.ORDINARY, lengths, requires_grad)
    if requires_grad and interpreter.in_block:
        raise RuntimeError("a block cannot make a tensor that requires a gradient: pass it in as an argument")
    view = constant(array, kind)
    tensor = interpreter.wrap(view)
    view.register.learns = requires_grad
    return tensor


def check_integers(low: Any, high: Any) -> None:
    if low < -_core.LARGEST_ID or high > _core.LARGEST_ID:
        raise OverflowError(
            f"integer tensors hold values up to {_core.LARGEST_ID:,} in size, and these may be from {low:,} to "
            f"{high:,}: use floats if they are not ids"
        )


def coerce(argument: Any) -> Any:
    """An argument of a block that is none of Python's plain values: as a number, as a tensor, or as it is."""
    if isinstance(argument, np.generic):
        return argument.item()
    if isinstance(argument, int | float) and not hasattr(argument, "name"):  # an enum stays as it is
        return float(argument) if isinstance(argument, float) or abs(argument) >= 2**63 else int(argument)
    if isinstance(argument, np.ndarray | range) or (isinstance(argument, list) and _holds_numbers(argument)):
        return leaf(*as_array(argument))
    if not isinstance(argument, list | tuple | Hashable):
        raise TypeError(
            f"an op or block takes tensors, numbers, arrays, lists or tuples of those, and hashable values, "
            f"but not a {type(argument).__name__}"
        )
    return argument


def _holds_numbers(items: list[Any]) -> bool:
    first: Any = items
    while isinstance(first, list | tuple) and first:
        first = first[0]
    return isinstance(first, int | float | np.generic | np.ndarray) and not holds_tensors(items)
