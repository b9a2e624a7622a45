"""Initial weights. `plait.seed` fixes them."""

from __future__ import annotations

import operator

import numpy as np

from plait._arrays import Array
from plait._engine.modes import generator
from plait._ops.tensor import Parameter


def _checked(shape: tuple[int, ...]) -> tuple[int, ...]:
    if any(operator.index(size) < 1 for size in shape):
        raise ValueError(f"the sizes of a layer must be positive, but its weights would have shape {shape}")
    return shape


def uniform(*shape: int, fan: float) -> Parameter:
    """Uniform within 1 / sqrt(fan) of zero, as most of PyTorch's layers start."""
    weights = generator().random(_checked(shape), np.float32)
    return Parameter((2 * weights - 1) / np.sqrt(fan, dtype=np.float32))


def normal(*shape: int) -> Parameter:
    return Parameter(generator().standard_normal(_checked(shape), np.float32))


def filled(*shape: int, value: float) -> Parameter:
    return Parameter(np.full(_checked(shape), value, np.float32))


def orthogonal(rows: int, columns: int | None = None) -> Array:
    """Square by default. Its rows or its columns, whichever are fewer, are orthonormal."""
    if columns is not None and rows < columns:
        return orthogonal(columns, rows).T
    q, r = np.linalg.qr(generator().standard_normal((rows, columns or rows)))
    return np.asarray(q * np.sign(np.diag(r)))  # the signs make all rotations equally likely
