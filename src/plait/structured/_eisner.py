"""Projective dependency trees, by the algorithm of Eisner (1996). The root stands before the first word."""

from __future__ import annotations

import itertools
from typing import NamedTuple, TypeAlias

from plait._engine.blocks import block
from plait._engine.ir.views import fresh
from plait._engine.tracing.primitives import count_up, fill, view_of, write
from plait._ops.common import result
from plait._ops.elementwise import where
from plait._ops.reductions import logsumexp
from plait._ops.shapes import concat
from plait._ops.tensor import Tensor
from plait.structured._charts import add_diagonal, add_first_column, add_last_column, blank, diagonal, top
from plait.structured._heads import DependencyTrees
from plait.structured._semirings import FORBIDDEN, Semiring, shares, total

Stacks: TypeAlias = tuple[Tensor, ...]  # those of `Spans`
Chart: TypeAlias = tuple[Stacks, Stacks]  # `starting` and `ending`


class Spans(NamedTuple):
    right: Tensor  # complete: the first word, with all its descendants to the right
    left: Tensor  # complete: the last word, with all its descendants to the left
    arc: Tensor  # incomplete: an arc, with what lies under it; in `starting` it points right, and in `ending` left


class Eisner(DependencyTrees):
    """A distribution over the dependency trees in which no arcs cross. A structure is a list of each word's head.

    `arcs` is `[words, 1 + words]`, with a row for each dependent. Column 0 scores the root as its head, and column j
    the jth word, as in CoNLL-U. With `single_root`, just one word depends on the root.
    """

    def log_partition(self) -> Tensor:
        return _eisner_finish(self._inside("sum")[-1][0][0])

    def _check(self, heads: list[int]) -> None:
        super()._check(heads)
        for (a, b), (c, d) in itertools.combinations(sorted(map(sorted, enumerate(heads, 1))), 2):
            if a < c < b < d:
                raise ValueError(f"the arcs {a}-{b} and {c}-{d} cross: leave this tree out, or use MatrixTree")

    def _inside(self, semiring: Semiring) -> list[Chart]:
        """The chart after each width, from zero on."""
        size = self._words + 1
        arcs = _eisner_square(self._scores[0], size)
        complete, incomplete = blank(1, size), blank(0, size)
        charts: list[Chart] = [((complete, complete, incomplete), (complete, complete, incomplete))]
        for _ in range(self._words):
            charts.append(_eisner_inside(charts[-1], arcs, self._single_root, semiring))
        return charts

    def _marginals(self, semiring: Semiring) -> tuple[Tensor, ...]:
        charts = self._inside(semiring)
        probabilities, found = _eisner_top(charts[-1], semiring)
        for chart in reversed(charts[1:]):
            probabilities, found = _eisner_outside(chart, probabilities, found, semiring)
        return (_eisner_marginals(*found),)


@block
def _eisner_square(arcs: Tensor, size: int) -> Tensor:
    """With a row for the root, which depends on nothing."""
    square = fresh((size, size))
    fill(square.select(0, 0), FORBIDDEN)
    write(square.narrow(0, 1, size - 1), view_of(arcs).narrow(0, 0, size - 1).narrow(1, 0, size))
    return result(square)


@block
def _eisner_inside(chart: Chart, arcs: Tensor, single_root: bool, semiring: Semiring) -> Chart:
    """An arc joins two complete spans that face each other. An arc and its dependent's own span make a complete one."""
    starting = Spans(*(stack[:, :-1] for stack in chart[0]))
    ending = Spans(*(stack[:, 1:] for stack in chart[1]))
    width, count = starting.right.shape

    under = total(starting.right + ending.left, 0, semiring)
    rightward = concat([starting.arc, (under + diagonal(arcs.T, width))[None]])
    leftward = concat([(under + diagonal(arcs, width))[None], ending.arc])
    right = total(rightward + ending.right, 0, semiring)[None]
    left = total(starting.left + leftward, 0, semiring)[None]
    if single_root:  # Once the root has a dependent, its span must be the whole sentence.
        right = where((result(count_up(count)) == 0) & (count > 1), FORBIDDEN, right)
    return (
        (concat([starting.right, right]), concat([starting.left, left]), rightward),
        (concat([right, ending.right]), concat([left, ending.left]), leftward),
    )


@block
def _eisner_finish(right: Tensor) -> Tensor:
    return logsumexp(right[-1])  # Of one number, so that no gradient passes if it is minus infinity.


@block
def _eisner_top(chart: Chart, semiring: Semiring) -> tuple[Chart, tuple[Tensor, Tensor]]:
    starting = Spans(*chart[0])
    complete, incomplete = blank(*starting.right.shape), blank(*starting.arc.shape)
    empty = blank(complete.shape[1] - 1, complete.shape[1] - 1)
    return ((top(starting.right, semiring), complete, incomplete), (complete, complete, incomplete)), (empty, empty)


@block
def _eisner_outside(
    chart: Chart, probabilities: Chart, found: tuple[Tensor, Tensor], semiring: Semiring
) -> tuple[Chart, tuple[Tensor, Tensor]]:
    """The widest spans hand their probabilities on to their parts, and their arcs are added to those `found`."""
    starting, ending = Spans(*chart[0]), Spans(*chart[1])
    as_first, as_second = Spans(*probabilities[0]), Spans(*probabilities[1])

    right = (as_first.right[-1] + as_second.right[0]) * shares(starting.arc + ending.right[1:], 0, semiring)
    left = (as_first.left[-1] + as_second.left[0]) * shares(starting.left[:-1] + ending.arc, 0, semiring)
    rightward, leftward = as_first.arc + right, as_second.arc + left
    under = (rightward[-1] + leftward[0]) * shares(starting.right[:-1] + ending.left[1:], 0, semiring)

    firsts = as_first.right[:-1] + under, as_first.left[:-1] + left, rightward[:-1]
    seconds = as_second.right[1:] + right, as_second.left[1:] + under, leftward[1:]
    narrower = tuple(map(add_last_column, firsts)), tuple(map(add_first_column, seconds))
    return narrower, (add_diagonal(found[0], rightward[-1]), add_diagonal(found[1], leftward[0]))


@block
def _eisner_marginals(rightward: Tensor, leftward: Tensor) -> Tensor:
    loops = blank(1, rightward.shape[0] + 1)[0]
    return (add_diagonal(rightward, loops).T + add_diagonal(leftward, loops))[1:]
