"""The rotary positions of Su et al. (2021)."""

from __future__ import annotations

import numpy as np

from plait._arrays import Array
from plait._engine.blocks import block
from plait._engine.tracing.primitives import apply, count_up, reshape, view_of
from plait._ops.common import Operand, result
from plait._ops.shapes import joined
from plait._ops.tensor import Tensor
from plait.nn._module import Module


class RotaryEmbedding(Module):
    """Turns pair i of the features at position t by the angle t / base ** (2 i / dim).

    `rotary(x)` takes `[length, features]` or `[length, heads, features]`, and leaves any features after the first `dim`
    as they are. `positions` is that of the first row, or a list with one for each. Features i and i + dim / 2 are a
    pair, as in the Llama of transformers; with `interleaved`, 2 i and 2 i + 1 are, as in GPT-J. `frequencies` gives
    each pair's angle for one step, in place of `base`.
    """

    def __init__(
        self, dim: int, base: float = 10_000.0, *, interleaved: bool = False, frequencies: Array | None = None
    ) -> None:
        if dim < 2 or dim % 2:
            raise ValueError(f"features are turned in pairs, so dim must be even and positive, not {dim}")
        if frequencies is not None and np.shape(frequencies) != (dim // 2,):
            raise ValueError(f"expected a frequency for each of {dim // 2} pairs, but found {np.shape(frequencies)}")
        self.dim, self.base, self.interleaved, self.frequencies = dim, base, interleaved, frequencies

    def __call__(self, x: Operand, positions: Operand = 0) -> Tensor:
        return _rotate(x, positions, self.dim, self.base, self.interleaved, self.frequencies)


@block
def _rotate(
    x: Operand, positions: Operand, dim: int, base: float, interleaved: bool, frequencies: Operand | None
) -> Tensor:
    view, times, dim = view_of(x), view_of(positions), int(dim)
    if view.rank < 2 or view.shape[-1] < dim:
        raise ValueError(f"expected [length, ..., features] with {dim} features or more, but found shape {view.shape}")
    if times.rank == 0:
        times = apply("add", count_up(view.shape[0]), times)
    elif times.shape != view.shape[:1]:
        raise ValueError(f"expected a position for each row of shape {view.shape}, but found shape {times.shape}")
    last, half = view.rank - 1, dim // 2
    for _ in range(last):
        times = times.append(1)
    angles = apply("multiply", times, float(base) ** -(np.arange(half) / half) if frequencies is None else frequencies)
    cos, sin = apply("cos", angles), apply("sin", angles)
    stride, partner = (2, 1) if interleaved else (1, half)
    a, b = view.narrow(last, 0, half, stride), view.narrow(last, partner, half, stride)
    first = apply("subtract", apply("multiply", a, cos), apply("multiply", b, sin))
    second = apply("add", apply("multiply", a, sin), apply("multiply", b, cos))
    parts = [first, second]
    if interleaved:
        parts = [reshape(joined([first.append(1), second.append(1)], last + 1), (*view.shape[:-1], dim))]
    if view.shape[-1] > dim:
        parts.append(view.narrow(last, dim, view.shape[-1] - dim))
    return result(joined(parts, last))
