"""A linear-chain conditional random field."""

from __future__ import annotations

from plait._engine.blocks import block
from plait._engine.modes import no_grad
from plait._ops.common import Operand
from plait._ops.losses import cross_entropy
from plait._ops.tensor import Tensor
from plait.nn._initial import uniform
from plait.nn._module import Module
from plait.structured._chain import LinearChain, viterbi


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
        if emissions.shape[0] < 1:
            return cross_entropy(emissions, tags)  # Zero, if there are no tags either.
        return -self.distribution(emissions).log_prob(tags)

    def decode(self, emissions: Tensor) -> list[int]:
        """The best tags, by Viterbi's algorithm. It asks for a value, so decode many sentences under `plait.map`."""
        self._check(emissions)
        with no_grad():
            return self._viterbi(emissions).numpy().tolist() if emissions.shape[0] else []

    def distribution(self, emissions: Tensor) -> LinearChain:
        """The distribution over the sentence's tags, which also has their marginals and entropy."""
        return LinearChain(emissions, self.transitions, self.start_transitions, self.end_transitions)

    @block
    def _viterbi(self, emissions: Tensor) -> Tensor:
        return viterbi(emissions, self.transitions, self.start_transitions, self.end_transitions)

    def _check(self, emissions: Tensor) -> None:
        if len(emissions.shape) != 2 or emissions.shape[1] != self.num_tags:
            raise ValueError(f"expected emissions of shape [length, {self.num_tags}], but found {emissions.shape}")
