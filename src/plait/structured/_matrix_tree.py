"""Dependency trees whose arcs may cross, by the matrix-tree theorem (Koo, Globerson, Carreras and Collins, 2007)."""

from __future__ import annotations

import numpy as np

from plait._arrays import Array
from plait._engine.blocks import block
from plait._engine.ir.calls import Call, matrix_starts
from plait._engine.ir.views import View, fresh
from plait._engine.tracing.interpreter import current
from plait._engine.tracing.primitives import apply, copy, reshape, total, view_of
from plait._ops.common import Operand, result
from plait._ops.elementwise import log
from plait._ops.random import categorical
from plait._ops.tensor import Tensor
from plait.structured._heads import DependencyTrees
from plait.structured._semirings import FORBIDDEN, Semiring
from plait.structured._spanning import best_tree


class MatrixTree(DependencyTrees):
    """A distribution over all dependency trees, projective or not. A structure is a list of each word's head.

    `arcs` is `[words, 1 + words]`, with a row for each dependent. Column 0 scores the root as its head, and column j
    the jth word, as in CoNLL-U. With `single_root`, just one word depends on the root.
    """

    def log_partition(self) -> Tensor:
        return _matrix_tree_log_partition(self._scores[0], self._single_root)

    def _choose(self, semiring: Semiring) -> list[int]:
        arcs = self._scores[0].numpy()
        return best_tree(arcs, self._single_root) if semiring == "max" else _sample(arcs, self._single_root)

    def _marginals(self, semiring: Semiring) -> tuple[Tensor, ...]:
        return (_matrix_tree_marginals(self._scores[0], self._single_root),)


def _sample(arcs: Array, single_root: bool) -> list[int]:
    """Each word in turn draws its head by the marginals, and its other arcs are then forbidden in `arcs`."""
    heads = []
    for word, row in enumerate(arcs):
        heads.append(categorical(log(_matrix_tree_marginals(arcs, single_root)[word])).item())
        row[np.arange(len(row)) != heads[-1]] = FORBIDDEN
    return heads


@block
def _matrix_tree_log_partition(arcs: Tensor, single_root: bool) -> Tensor:
    """The marginals are its gradient and come with it, so they are attached by a term whose value is zero."""
    scores = view_of(arcs)
    marginals, log_partition = _sum_over_trees(scores, single_root, requires_grad=False)
    used = apply("where", marginals, scores, 0)
    nothing = apply("subtract", used, copy(used, requires_grad=False))
    return result(apply("add", log_partition, total([0, 1], marginals, nothing, function="multiply").without([0, 1])))


@block
def _matrix_tree_marginals(arcs: Operand, single_root: bool) -> Tensor:
    marginals, _ = _sum_over_trees(view_of(arcs), single_root, requires_grad=True)
    return result(marginals)


def _sum_over_trees(scores: View, single_root: bool, *, requires_grad: bool) -> tuple[View, View]:
    """The marginals and the log partition. A gradient can pass back through the marginals alone."""
    scores = scores if scores.is_dense else copy(scores)
    out = fresh((scores.size + 1,))
    arguments = scores.shape[0], int(single_root)
    call = Call("sum_over_trees", (out.select(0, 0), matrix_starts(scores)), arguments=arguments)
    current().emit(call, requires_grad=requires_grad)
    return reshape(out.narrow(0, 0, scores.size), scores.shape), out.select(0, scores.size)
