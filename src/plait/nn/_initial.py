"""Initial weights. `plait.seed` fixes them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from plait._arrays import Array
from plait._engine.modes import generator
from plait._ops.tensor import Parameter

_leaves_blanks = ContextVar("leaves_blanks", default=False)


class Blank(Parameter):
    """It holds the place of weights that a file will give, and knows only their shape."""

    __slots__ = ("wanted_shape",)
    wanted_shape: tuple[int, ...]


@contextmanager
def leaving_blanks() -> Iterator[None]:
    """A context in which layers are made with no weights."""
    token = _leaves_blanks.set(True)
    try:
        yield
    finally:
        _leaves_blanks.reset(token)


def _weights(shape: tuple[int, ...], make: Callable[[], Array]) -> Parameter:
    if any(operator.index(size) < 1 for size in shape):
        raise ValueError(f"the sizes of a layer must be positive, but its weights would have shape {shape}")
    if not _leaves_blanks.get():
        return Parameter(make())
    blank = Blank(0.0)
    blank.wanted_shape = shape
    return blank


def uniform(*shape: int, fan: float) -> Parameter:
    """Uniform within 1 / sqrt(fan) of zero, as most of PyTorch's layers start."""
    return _weights(shape, lambda: (2 * generator().random(shape, np.float32) - 1) / np.sqrt(fan, dtype=np.float32))


def normal(*shape: int) -> Parameter:
    return _weights(shape, lambda: generator().standard_normal(shape, np.float32))


def filled(*shape: int, value: float) -> Parameter:
    return _weights(shape, lambda: np.full(shape, value, np.float32))


def orthogonal(rows: int, columns: int | None = None) -> Array:
    """Square by default. Its rows or its columns, whichever are fewer, are orthonormal."""
    if columns is not None and rows < columns:
        return orthogonal(columns, rows).T
    q, r = np.linalg.qr(generator().standard_normal((rows, columns or rows)))
    return np.asarray(q * np.sign(np.diag(r)))  # the signs make all rotations equally likely
