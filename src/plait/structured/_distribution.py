"""What the five distributions have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Generic, TypeVar

from plait._arrays import Array
from plait._engine.blocks import block
from plait._engine.ir.views import Kind
from plait._engine.modes import no_grad
from plait._ops.common import Operand
from plait._ops.elementwise import where
from plait._ops.shapes import add_n
from plait._ops.tensor import Tensor, tensor
from plait.structured._semirings import FORBIDDEN, Semiring

Structure = TypeVar("Structure")  # as it may be given
Part = TypeVar("Part")  # of a structure that is found


class Distribution(ABC, Generic[Structure, Part]):
    """A distribution over the structures of one sentence: P(structure) = exp(score(structure) - log_partition()).

    A structure's score is the sum of those of its parts, and a part that scores minus infinity is forbidden. The
    methods that give tensors are lazy and differentiable. Those that give lists ask for a value, and so batch under
    `plait.map`.
    """

    _scores: tuple[Tensor, ...]  # one tensor for each kind of part

    @abstractmethod
    def log_partition(self) -> Tensor:
        """The log of the sum of exp(score) over all structures."""

    @abstractmethod
    def score(self, structure: Structure) -> Tensor:
        """The sum of the scores of the structure's parts."""

    def log_prob(self, structure: Structure) -> Tensor:
        """The structure's log probability, which is minus infinity if it has a forbidden part."""
        return _normalise(self.score(structure), self.log_partition())

    def marginals(self) -> Tensor:
        """The probability of each part, in the shape of the scores."""
        return self._marginals("sum")[0]

    def entropy(self) -> Tensor:
        """The entropy, in nats."""
        return _entropy(self.log_partition(), self._marginals("sum"), self._scores)

    def argmax(self) -> list[Part]:
        """The structure with the highest score."""
        return self._choose("max")

    def sample(self) -> list[Part]:
        """A structure, drawn with its probability from the stream of `plait.seed`."""
        with no_grad():
            if self.log_partition().item() == FORBIDDEN:
                raise ValueError("there is nothing to sample, for every structure has a part that is forbidden")
        return self._choose("sample")

    def _choose(self, semiring: Semiring) -> list[Part]:
        with no_grad():
            parts = self._marginals(semiring)[0]
        return self._structure(parts.numpy())

    @abstractmethod
    def _marginals(self, semiring: Semiring) -> tuple[Tensor, ...]:
        """One tensor for each of `_scores`. In the semirings that choose, it is one at the chosen parts."""

    @abstractmethod
    def _structure(self, parts: Array) -> list[Part]:
        """The structure whose parts are marked with ones."""


def as_tensor(scores: Operand) -> Tensor:
    """Of floats, so that it can hold minus infinity."""
    given = scores if isinstance(scores, Tensor) else tensor(scores)
    return given if given._kind == Kind.REAL else given * 1.0


@block
def _normalise(score: Tensor, log_partition: Tensor) -> Tensor:
    return where(log_partition == FORBIDDEN, FORBIDDEN, score - log_partition)


@block
def _entropy(log_partition: Tensor, marginals: tuple[Tensor, ...], scores: tuple[Tensor, ...]) -> Tensor:
    pairs = zip(marginals, scores, strict=True)
    expected_score = add_n([(marginal * where(marginal == 0, 0, score)).sum() for marginal, score in pairs])
    return where(log_partition == FORBIDDEN, 0, log_partition - expected_score)
