"""A linear-chain conditional random field."""

from __future__ import annotations

from plait._engine.blocks import block
from plait._engine.modes import no_grad
from plait._engine.primitives import view_of
from plait._ops import reductions
from plait._ops.common import Operand, result
from plait._ops.indexing import ids_of
from plait._ops.losses import score_of_label
from plait._ops.scanning import scan
from plait._ops.shapes import concat
from plait._ops.tensor import Tensor
from plait.nn._initial import uniform
from plait.nn._module import Module


class CRF(Module):
    """Scores a whole sequence of tags: the sum of its `emissions[position, tag]` and its `transitions[tag, next]`.

    `start_transitions` and `end_transitions` score the first and the last tag. All start uniform within 0.1. A
    transition of minus infinity is forbidden.
    """

    def __init__(self, num_tags: int) -> None:
        self.num_tags = num_tags
        self.start_transitions = uniform(num_tags, fan=100)
        self.end_transitions = uniform(num_tags, fan=100)
        self.transitions = uniform(num_tags, num_tags, fan=100)

    def __call__(self, emissions: Tensor, tags: Operand) -> Tensor:
        return self.loss(emissions, tags)

    @block
    def loss(self, emissions: Tensor, tags: Operand) -> Tensor:
        """-log P(tags | emissions), for `[length, num_tags]` and a list of that length. So is calling the layer."""
        self._check(emissions)
        path = result(ids_of(tags))
        score = reductions.sum(result(score_of_label(view_of(emissions), view_of(path))))
        if emissions.shape[0] < 1:
            return score
        score += reductions.sum(self.transitions[path[:-1], path[1:]])
        score += self.start_transitions[path[0]] + self.end_transitions[path[-1]]

        def advance(alpha: Tensor, emission: Tensor) -> tuple[Tensor, None]:
            return reductions.logsumexp(alpha[:, None] + self.transitions, axis=0) + emission, None

        alpha, _ = scan(advance, self.start_transitions + emissions[0], emissions[1:])
        return reductions.logsumexp(alpha + self.end_transitions) - score

    def decode(self, emissions: Tensor) -> list[int]:
        """The best tags, by Viterbi's algorithm. It asks for a value, so decode many sentences under `plait.map`."""
        self._check(emissions)
        with no_grad():
            return self._viterbi(emissions).numpy().tolist() if emissions.shape[0] else []

    @block
    def _viterbi(self, emissions: Tensor) -> Tensor:
        def advance(best: Tensor, emission: Tensor) -> tuple[Tensor, Tensor]:
            scores = best[:, None] + self.transitions
            return reductions.max(scores, axis=0) + emission, reductions.argmax(scores, axis=0)

        best, previous = scan(advance, self.start_transitions + emissions[0], emissions[1:])
        last = reductions.argmax(best + self.end_transitions)
        first, rest = scan(lambda tag, before: (before[tag], tag), last, previous, reverse=True)
        return concat([first[None], rest])

    def _check(self, emissions: Tensor) -> None:
        if len(emissions.shape) != 2 or emissions.shape[1] != self.num_tags:
            raise ValueError(f"expected emissions of shape [length, {self.num_tags}], but found {emissions.shape}")
