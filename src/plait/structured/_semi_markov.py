"""Tagged segmentations: the semi-Markov conditional random field of Sarawagi and Cohen (2004)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from plait._arrays import Array
from plait._engine.blocks import block
from plait._ops.common import Operand
from plait._ops.reductions import logsumexp
from plait._ops.scanning import scan
from plait._ops.shapes import concat, zeros
from plait._ops.tensor import Tensor
from plait.structured._chain import edge_scores
from plait.structured._distribution import Distribution, as_tensor
from plait.structured._semirings import FORBIDDEN, Semiring, shares, total

Segment: TypeAlias = tuple[int, int, int]


class SemiMarkov(Distribution[Sequence[Segment], Segment]):
    """A semi-Markov conditional random field. A structure is a list of segments `(start, stop, tag)`, end to end.

    `segments[start, width - 1, tag]` scores the words `start : start + width`, so its second axis bounds the width.
    Segments that would pass the sentence's end count for nothing. `transitions[tag, next]` scores a pair of
    neighbours, and `start[tag]` and `end[tag]` the first and the last segment.
    """

    _scores: tuple[Tensor, Tensor, Tensor, Tensor]

    def __init__(
        self, segments: Operand, transitions: Operand, start: Operand | None = None, end: Operand | None = None
    ) -> None:
        segments, transitions = as_tensor(segments), as_tensor(transitions)
        if segments.ndim != 3 or min(segments.shape) < 1:
            raise ValueError(f"expected scores of shape [words, widths, tags], and not empty, not {segments.shape}")
        tags = segments.shape[2]
        if transitions.shape != (tags, tags):
            raise ValueError(f"expected transitions of shape {(tags, tags)}, but found {transitions.shape}")
        self._scores = segments, transitions, edge_scores(start, tags, "start"), edge_scores(end, tags, "end")

    def log_partition(self) -> Tensor:
        return _semi_markov_log_partition(*self._scores)

    def score(self, structure: Sequence[Segment]) -> Tensor:
        words, widest, count = self._scores[0].shape
        covered = 0
        for start, stop, tag in structure:
            if start != covered or not 0 < stop - start <= widest or not 0 <= tag < count:
                raise ValueError(
                    f"expected a segment that starts at {covered}, has from 1 to {widest} words and one of "
                    f"{count} tags, but found {(start, stop, tag)}"
                )
            covered = stop
        if covered != words:
            raise ValueError(f"the segments cover {covered} words, but the sentence has {words}")
        starts, stops, tags = np.transpose(structure)
        return _semi_markov_score(*self._scores, (starts, stops - starts - 1, tags))

    def _marginals(self, semiring: Semiring) -> tuple[Tensor, ...]:
        return _semi_markov_marginals(*self._scores, semiring)

    def _structure(self, parts: Array) -> list[Segment]:
        return [(start, start + extra + 1, tag) for start, extra, tag in np.argwhere(parts).tolist()]


def _backward(segments: Tensor, transitions: Tensor, end: Tensor, semiring: Semiring) -> tuple[Tensor, Tensor]:
    """The score of the rest of the sentence, if it begins at each word: `[words, widths, tags]` for each first
    segment, and `[words, tags]` for each first tag."""

    def step_back(after: Tensor, segment: Tensor) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        ways = segment + after  # `after` scores all that follows each segment from this word.
        beta = total(ways, 0, semiring)
        following = total(transitions + beta, 1, semiring)
        return concat([following[None], after[:-1]]), (ways, beta)

    past_the_end = zeros(segments.shape[1] - 1, segments.shape[2]) + FORBIDDEN
    _, (ways, betas) = scan(step_back, concat([end[None], past_the_end]), segments, reverse=True)
    return ways, betas


@block
def _semi_markov_log_partition(segments: Tensor, transitions: Tensor, start: Tensor, end: Tensor) -> Tensor:
    _, betas = _backward(segments, transitions, end, "sum")
    return logsumexp(start + betas[0])


@block
def _semi_markov_marginals(
    segments: Tensor, transitions: Tensor, start: Tensor, end: Tensor, semiring: Semiring
) -> tuple[Tensor, ...]:
    def advance(ending: Tensor, step: tuple[Tensor, Tensor]) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        """`ending[k, tag]` is the probability that an earlier segment ends `k` words after the last word."""
        width_given_tag, beta = step
        pair = ending[0][:, None] * shares(transitions + beta, 1, semiring)
        segment = pair.sum(axis=0) * width_given_tag
        return concat([ending[1:], zeros(1, ending.shape[1])]) + segment, (segment, pair)

    ways, betas = _backward(segments, transitions, end, semiring)
    widths = shares(ways, 1, semiring)
    first = shares(start + betas[0], 0, semiring)
    opening = first * widths[0]
    ending, (later, pairs) = scan(advance, opening, (widths[1:], betas[1:]))
    return concat([opening[None], later]).reshape(segments.shape), pairs, first, ending[0]


@block
def _semi_markov_score(
    segments: Tensor, transitions: Tensor, start: Tensor, end: Tensor, chosen: tuple[Any, Any, Any]
) -> Tensor:
    tags = chosen[2]
    score = segments[chosen].sum() + transitions[tags[:-1], tags[1:]].sum()
    return score + start[tags[0]] + end[tags[-1]]
