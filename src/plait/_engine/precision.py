"""`precision`: what matrix products round their operands to."""

from __future__ import annotations

from collections.abc import Callable
from typing import ParamSpec, TypeVar

from plait import _core
from plait._engine.ir.calls import Precision
from plait._engine.modes import modes, switched

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

PRECISIONS = {
    "float32": Precision.FLOAT32,
    "bfloat16": Precision.FLOAT32 if _core.BFLOAT16_ISA == "none" else Precision.BFLOAT16,
    "int8": Precision.INT8,
}


class precision:
    """Have the matrix products that follow round their operands to `"bfloat16"`, or go back to `"float32"`.

    Sums, tensors, weights and optimisers stay in float32, and a gradient has the precision at which its op was written.
    As a context or a decorator it restores the earlier precision at the end. Called by itself, it holds for the rest of
    the thread. Where the processor cannot multiply bfloat16, products stay in float32.

    `"int8"` is for `FrozenWeights` that are kept in int8: the rows that they multiply are rounded to int8 too. Other
    products, and all gradients, are then in float32.
    """

    def __init__(self, name: str) -> None:
        if name not in PRECISIONS:
            raise ValueError(f"the precision must be one of {', '.join(map(repr, PRECISIONS))}, not {name!r}")
        self._wanted = PRECISIONS[name]
        self._earlier = [_exchange(self._wanted)]
        self._is_unused = True

    def __enter__(self) -> None:
        if not self._is_unused:
            self._earlier.append(_exchange(self._wanted))
        _exchange(self._wanted)
        self._is_unused = False

    def __exit__(self, *exception: object) -> None:
        _exchange(self._earlier.pop())

    def __call__(self, function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        if self._is_unused:
            _exchange(self._earlier.pop())
        self._is_unused = False
        return switched(precision=self._wanted)(function)


def _exchange(wanted: Precision) -> Precision:
    earlier = modes.get()
    modes.set(earlier._replace(precision=wanted))
    return earlier.precision
