"""Weights that never change, and so can be kept in less memory."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from plait import _core
from plait._arrays import BFLOAT16, Array, widened
from plait._engine.ir.functions import to_bfloat16
from plait._engine.tracing.leaves import as_array
from plait._ops.common import Operand
from plait._ops.tensor import Parameter, Tensor

FORMATS = {"float32": 4, "bfloat16": 2, "float16": 2, "int8": 17 / 16}  # With the bytes that a weight takes.

_FORMAT_OF = {np.dtype(np.float32): "float32", BFLOAT16: "bfloat16", np.dtype(np.float16): "float16"}
_ROW_UNIT, _BYTES_AT_ONCE = 64, 8 << 20
_LONG_TABLE, _ROWS_SAMPLED = 6, 256  # A vocabulary has so many times more rows than columns, and no hidden layer does.


class FrozenWeights(Parameter):
    """A matrix that never changes, rounded to `"float32"`, `"bfloat16"`, `"float16"` or `"int8"`.

    It takes the place of the `weight` of an `nn.Linear` or an `nn.Embedding`. It is kept only in that format, laid out
    for `x @ weights.T`, which then reads no more memory than that. Gradients pass through it to `x`. Products and
    lookups give what they would with `weights.numpy()`, except under `plait.precision("int8")`. Any other op keeps a
    copy in float32.
    """

    __slots__ = ("_format",)
    _format: str

    def __new__(cls, array: Operand, format: str = "float32") -> FrozenWeights:
        values = as_array(array.numpy() if isinstance(array, Tensor) else array)[0]
        return frozen(np.asarray(values, np.float16 if format == "float16" else np.float32), format)

    @property
    def format(self) -> str:
        """What it is kept in."""
        return self._format

    @property
    def requires_grad(self) -> bool:
        """Always False."""
        return False

    @requires_grad.setter
    def requires_grad(self, requires_grad: bool) -> None:
        if requires_grad:
            _refuse_change()

    def assign(self, array: Operand) -> None:
        """It raises, as does any other change."""
        _refuse_change()

    def __repr__(self) -> str:
        return f"FrozenWeights(shape={self._shape}, format={self._format!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenWeights, (self.numpy(), self._format)


def _refuse_change() -> NoReturn:
    raise RuntimeError("frozen weights cannot change: put plait.Parameter(weights) in their place")


def frozen(stored: Array, format: str | None = None, release: Callable[[], None] = lambda: None) -> FrozenWeights:
    """From an array as a file holds it, and by default in its format. `release` is called after each piece is read."""
    if format is not None and format not in FORMATS:
        raise ValueError(f"the format must be one of {', '.join(map(repr, FORMATS))}, not {format!r}")
    if stored.ndim != 2 or not stored.size:
        raise ValueError(f"frozen weights are a matrix that is not empty, but found shape {stored.shape}")
    stored = stored if stored.dtype in _FORMAT_OF else stored.astype(np.float32)
    numbers, own = list(FORMATS), _FORMAT_OF[stored.dtype]
    weights: FrozenWeights = _core.frozen(FrozenWeights, len(stored), stored.shape[1], numbers.index(format or own))
    weights._version, weights.sparse, weights._format = 0, False, format or own
    if format in ("bfloat16", "int8") and len(stored) >= max(_LONG_TABLE * stored.shape[1], _ROWS_SAMPLED):
        _standardise(weights, widened(stored[:: len(stored) // _ROWS_SAMPLED]).astype(np.float32))
    is_transposed = not stored.flags.c_contiguous and stored.flags.f_contiguous
    rows = len(stored) if is_transposed else _ROW_UNIT * (1 + _BYTES_AT_ONCE // _ROW_UNIT // stored[0].nbytes)
    for first in range(0, len(stored), rows):
        piece = stored.T if is_transposed else np.ascontiguousarray(stored[first : first + rows])
        _core.fill_frozen(weights, piece.reshape(-1).view(np.uint8), numbers.index(own), is_transposed)
        release()
    return weights


def _standardise(weights: FrozenWeights, sample: Array) -> None:
    """A vocabulary's vectors share a large mean, and vary least in the columns where a network's states are largest."""
    if weights.format == "bfloat16" and np.array_equal(to_bfloat16(sample), sample):
        return  # Nothing is rounded as it is.
    with np.errstate(all="ignore"):
        centres, spreads = sample.mean(axis=0), sample.std(axis=0)
    if np.isfinite(spreads).all() and (usual := np.median(spreads)) > 1e-20:
        _core.standardise_frozen(weights, centres, np.maximum(spreads, usual / 32))
