"""What the two distributions over dependency trees have in common."""

from __future__ import annotations

from collections.abc import Sequence

from plait._arrays import Array
from plait._engine.blocks import block
from plait._engine.tracing.primitives import view_of
from plait._ops.common import Operand, result
from plait._ops.losses import score_of_label
from plait._ops.tensor import Tensor
from plait.structured._distribution import Distribution, as_tensor
from plait.structured._spanning import reaches_root


class DependencyTrees(Distribution[Sequence[int], int]):
    def __init__(self, arcs: Operand, *, single_root: bool = True) -> None:
        arcs = as_tensor(arcs)
        shape = arcs.shape
        if len(shape) != 2 or shape[1] != shape[0] + 1 or shape[0] < 1:
            raise ValueError(f"expected scores of shape [words, 1 + words], for at least one word, but found {shape}")
        self._scores = (arcs,)
        self._words, self._single_root = shape[0], bool(single_root)

    def score(self, structure: Sequence[int]) -> Tensor:
        heads = list(map(int, structure))
        self._check(heads)
        return _tree_score(self._scores[0], heads)

    def _check(self, heads: list[int]) -> None:
        if len(heads) != self._words or not 0 <= min(heads) <= max(heads) <= self._words:
            raise ValueError(f"expected {self._words} heads, each from 0 to {self._words}, but found {heads!r:.80}")
        if not reaches_root(heads):
            raise ValueError(f"these heads are no tree, for they have a cycle: {heads!r:.80}")
        if self._single_root and heads.count(0) > 1:
            raise ValueError(f"this tree has {heads.count(0)} roots: to allow several, pass single_root=False")

    def _structure(self, parts: Array) -> list[int]:
        return list(map(int, parts.argmax(axis=1)))


@block
def _tree_score(arcs: Tensor, heads: list[int]) -> Tensor:
    return result(score_of_label(view_of(arcs), view_of(heads))).sum()
