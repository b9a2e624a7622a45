"""Binary constituency trees, by the inside algorithm of Cocke, Kasami and Younger."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from plait._arrays import Array
from plait._engine.blocks import block
from plait._engine.tracing.primitives import apply, view_of
from plait._ops.common import Operand, result
from plait._ops.elementwise import where
from plait._ops.reductions import logsumexp
from plait._ops.shapes import concat
from plait._ops.tensor import Tensor
from plait.structured._charts import add_diagonal, add_first_column, add_last_column, blank, diagonal, top
from plait.structured._distribution import Distribution, as_tensor
from plait.structured._semirings import Semiring, shares, total

Span: TypeAlias = tuple[int, ...]
Chart: TypeAlias = tuple[Tensor, Tensor]  # `starting` and `ending`


class CKY(Distribution[Sequence[Span], Span]):
    """A conditional random field over binary trees. A structure is a list of its spans, single words among them.

    `spans[start, stop]` scores the words `start:stop`, so it is `[words + 1, words + 1]`, and only what lies above
    its diagonal counts. With a third axis, each span also has a label, and is `(start, stop, label)`. `argmax` lists
    a span before its left child's spans, and those before its right child's.
    """

    def __init__(self, spans: Operand) -> None:
        spans = as_tensor(spans)
        shape = spans.shape
        if len(shape) not in (2, 3) or shape[0] != shape[1] or shape[0] < 2 or shape[-1] < 1:
            raise ValueError(
                f"expected scores of shape [words + 1, words + 1] or [words + 1, words + 1, labels], "
                f"for at least one word, but found {shape}"
            )
        self._scores = (spans,)
        self._words = shape[0] - 1

    def log_partition(self) -> Tensor:
        return _cky_finish(self._inside("sum")[-1])

    def score(self, structure: Sequence[Span]) -> Tensor:
        spans = self._scores[0]
        if any(len(span) != spans.ndim or min(span) < 0 for span in structure):
            expected = "(start, stop, label)" if spans.ndim == 3 else "(start, stop)"
            raise ValueError(f"expected each span as {expected}, none negative, but found {structure!r:.80}")
        _check_tree([(span[0], span[1]) for span in structure], self._words)
        return spans[tuple(np.transpose(structure))].sum()

    def _inside(self, semiring: Semiring) -> list[Chart]:
        """The chart after each width."""
        spans = self._scores[0]
        if spans.ndim == 2:
            spans = _cky_square(spans, self._words + 1)
        charts = [_cky_words(spans, 1, self._words, semiring)]
        for _ in range(self._words - 1):
            charts.append(_cky_inside(charts[-1], spans, semiring))
        return charts

    def _marginals(self, semiring: Semiring) -> tuple[Tensor, ...]:
        charts = self._inside(semiring)
        probabilities, found = _cky_top(charts[-1], semiring)
        for chart in reversed(charts[1:]):
            probabilities, found = _cky_outside(chart, probabilities, found, semiring)
        return (_cky_marginals(self._scores[0], probabilities, found, semiring),)

    def _structure(self, parts: Array) -> list[Span]:
        return sorted(map(tuple, np.argwhere(parts).tolist()), key=_preorder)


def _preorder(span: Span) -> tuple[int, int]:
    return span[0], -span[1]


def _check_tree(spans: list[tuple[int, int]], words: int) -> None:
    if len(spans) != 2 * words - 1:
        raise ValueError(f"a binary tree over {words} words has {2 * words - 1} spans, but found {len(spans)}")
    ordered = sorted(spans, key=_preorder)
    awaited = [(0, words)]
    for position, (start, stop) in enumerate(ordered):
        if (start, stop) != (expected := awaited.pop()):
            raise ValueError(f"these spans are no binary tree: expected {expected}, but found {(start, stop)}")
        if stop - start > 1:
            split = min(max(ordered[position + 1][1], start + 1), stop - 1)
            awaited += [(split, stop), (start, split)]


def _of_width(spans: Tensor, width: int, semiring: Semiring) -> Tensor:
    scores = diagonal(spans, width)
    return scores if spans.ndim == 2 else total(scores, 1, semiring)


@block
def _cky_square(spans: Tensor, size: int) -> Tensor:
    """The last axis of `plait.tensor(array)` is a width, for each of which the steps would be traced anew."""
    return result(apply("copy", view_of(spans).narrow(0, 0, size).narrow(1, 0, size)))


@block
def _cky_words(spans: Tensor, rows: int, words: int, semiring: Semiring) -> Chart:
    stack = result(apply("copy", view_of(_of_width(spans, 1, semiring)).narrow(0, 0, words).insert(0, rows)))
    return stack, stack


@block
def _cky_inside(chart: Chart, spans: Tensor, semiring: Semiring) -> Chart:
    """inside(i, j) = score(i, j) + the total over k of inside(i, k) + inside(k, j)."""
    left, right = chart[0][:, :-1], chart[1][:, 1:]
    inside = total(left + right, 0, semiring) + _of_width(spans, chart[0].shape[0] + 1, semiring)
    return concat([left, inside[None]]), concat([inside[None], right])


@block
def _cky_finish(chart: Chart) -> Tensor:
    return logsumexp(chart[0][-1])  # Of one number, so that no gradient passes if it is minus infinity.


@block
def _cky_top(chart: Chart, semiring: Semiring) -> tuple[Chart, Tensor]:
    rows, columns = chart[0].shape
    return (top(chart[0], semiring), blank(rows, columns)), blank(columns - 1, columns - 1)


@block
def _cky_outside(chart: Chart, probabilities: Chart, found: Tensor, semiring: Semiring) -> tuple[Chart, Tensor]:
    """The widest spans hand their probabilities on to their children, and are added to those `found`."""
    as_left, as_right = probabilities
    marginals = as_left[-1] + as_right[0]
    splits = marginals * shares(chart[0][:-1] + chart[1][1:], 0, semiring)
    narrower = add_last_column(as_left[:-1] + splits), add_first_column(as_right[1:] + splits)
    return narrower, add_diagonal(found, marginals)


@block
def _cky_marginals(spans: Tensor, probabilities: Chart, found: Tensor, semiring: Semiring) -> Tensor:
    found = add_diagonal(found, probabilities[0][0] + probabilities[1][0])
    marginals = add_diagonal(found, blank(1, found.shape[0] + 1)[0])
    if spans.ndim == 2:
        return marginals
    marginals = marginals[:, :, None]
    return marginals * shares(where(marginals == 0, 0, spans), 2, semiring)
