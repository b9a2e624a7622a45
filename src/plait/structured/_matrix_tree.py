"""Dependency trees whose arcs may cross, by the matrix-tree theorem (Koo, Globerson, Carreras and Collins, 2007)."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from plait import _core
from plait._arrays import Array
from plait._engine.blocks import block
from plait._engine.calls import Call, Callback
from plait._engine.interpreter import current
from plait._engine.primitives import apply, copy, reshape, total, view_of
from plait._engine.views import View, fresh
from plait._ops.common import result
from plait._ops.tensor import Tensor
from plait.structured._heads import DependencyTrees
from plait.structured._semirings import Semiring
from plait.structured._spanning import best_tree

_STEP = 1e-30  # so small that its square is lost in rounding


class MatrixTree(DependencyTrees):
    """A distribution over all dependency trees, projective or not. A structure is a list of each word's head.

    `arcs` is `[words, 1 + words]`, with a row for each dependent. Column 0 scores the root as its head, and column j
    the jth word, as in CoNLL-U. With `single_root`, just one word depends on the root.
    """

    def log_partition(self) -> Tensor:
        return _matrix_tree_log_partition(self._scores[0], self._single_root)

    def argmax(self) -> list[int]:
        return best_tree(self._scores[0].numpy(), self._single_root)

    def _marginals(self, semiring: Semiring) -> tuple[Tensor, ...]:
        return (_matrix_tree_marginals(self._scores[0], self._single_root),)


@block
def _matrix_tree_log_partition(arcs: Tensor, single_root: bool) -> Tensor:
    """The marginals are its gradient and come with it, so they are attached by a term whose value is zero."""
    scores = view_of(arcs)
    marginals, log_partition = _sum_over_trees(scores, single_root, learns=False)
    used = apply("where", marginals, scores, 0)
    nothing = apply("subtract", used, copy(used, learns=False))
    return result(apply("add", log_partition, total([0, 1], marginals, nothing, function="multiply").without([0, 1])))


@block
def _matrix_tree_marginals(arcs: Tensor, single_root: bool) -> Tensor:
    marginals, _ = _sum_over_trees(view_of(arcs), single_root, learns=True)
    return result(marginals)


def _sum_over_trees(scores: View, single_root: bool, *, learns: bool) -> tuple[View, View]:
    """The marginals and the log partition, from the core. A gradient can pass back through the marginals alone."""
    scores = scores if scores.is_dense else copy(scores)
    size = scores.size
    out = fresh((size + 1,))
    arguments = size + 1, size, scores.shape[0], int(single_root)
    operands = out.with_axes([]), scores.with_axes([])
    current().emit(
        Call("callback", operands, arguments=arguments, callback=Callback(_forward, _backward)), learns=learns
    )
    return reshape(out.narrow(0, 0, size), scores.shape), out.select(0, size)


def _forward(arrays: Sequence[Array], integers: Sequence[int]) -> Array:
    (scores,), (words, single_root) = arrays, integers
    out = np.empty(len(scores) + 1, scores.dtype)
    _core.sum_over_trees(scores, words, bool(single_root), out)
    return out


def _backward(arrays: Sequence[Array], integers: Sequence[int]) -> Array:
    """The marginals' Jacobian is symmetric, so this is their derivative along the gradient, by a complex step."""
    gradient, _, scores = arrays
    moved = scores + 1j * _STEP * gradient[:-1].astype(np.float64)
    return np.asarray(_forward([moved], integers)[:-1].imag / _STEP)
