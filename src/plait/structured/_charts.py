"""The charts of CKY and Eisner's algorithm, which are filled one width at a time.

When the spans of some width have been scored, a chart is two stacks with a column for each of those spans. `starting`
holds the spans that start where it does, narrowest first, and `ending` those that end where it does, widest first. So
the ways to split all the spans of the next width are one sum, `starting[:, :-1] + ending[:, 1:]`, with no waste.

Both axes of a stack are lengths, so one trace serves every width of every sentence.
"""

from __future__ import annotations

from plait._engine.blocks import block
from plait._engine.ir.views import fresh
from plait._engine.tracing.primitives import fill, view_of, write
from plait._ops.common import result
from plait._ops.shapes import concat
from plait._ops.tensor import Tensor
from plait.structured._semirings import Semiring, shares


@block
def blank(rows: int, columns: int) -> Tensor:
    """Zeros. Unlike in `plait.zeros`, the last axis is a length."""
    return result(fill(fresh((rows, columns)), 0))


def diagonal(square: Tensor, width: int) -> Tensor:
    """`square[i, i + width]` for each i."""
    view = view_of(square)
    (size, down), (_, across), *rest = view.axes
    return result(view.with_axes([(size - width, down + across), *rest], width * across))


def top(starting: Tensor, semiring: Semiring) -> Tensor:
    """The probabilities with which the way down begins: one for the whole sentence, unless it has no structure."""
    rows, columns = starting.shape
    return concat([blank(rows - 1, columns), shares(starting[-1:], 1, semiring)])


def add_last_column(starting: Tensor) -> Tensor:
    return concat([starting, blank(starting.shape[0], 1)], axis=1)


def add_first_column(ending: Tensor) -> Tensor:
    return concat([blank(ending.shape[0], 1), ending], axis=1)


def add_diagonal(triangle: Tensor, values: Tensor) -> Tensor:
    """An upper triangle of one more row and column, with the values below the old diagonal."""
    size = values.shape[0]
    out = fill(fresh((size, size)), 0)
    write(out.narrow(0, 0, size - 1).narrow(1, 1, size - 1), view_of(triangle), accumulate=True)
    write(out.with_axes([(size, size + 1)]), view_of(values), accumulate=True)
    return result(out)
