"""Tag sequences, by the forward algorithm and Viterbi's."""

from __future__ import annotations

from plait._arrays import Array
from plait._engine.blocks import block
from plait._engine.modes import no_grad
from plait._engine.tracing.primitives import count_up, view_of
from plait._ops.common import Operand, result
from plait._ops.indexing import ids_of
from plait._ops.losses import score_of_label
from plait._ops.reductions import logsumexp
from plait._ops.scanning import scan
from plait._ops.shapes import concat, zeros
from plait._ops.tensor import Tensor
from plait.structured._distribution import Distribution, as_tensor
from plait.structured._semirings import Semiring, shares, total


class LinearChain(Distribution[Operand, int]):
    """A linear-chain conditional random field. A structure is a list with a tag for each word.

    `emissions[word, tag]` scores a word's tag, and `transitions[tag, next]` a pair of neighbours. Transitions that
    depend on the place are `[words - 1, tags, tags]`. `start[tag]` and `end[tag]` score the first and the last tag.
    """

    _scores: tuple[Tensor, Tensor, Tensor, Tensor]

    def __init__(
        self, emissions: Operand, transitions: Operand, start: Operand | None = None, end: Operand | None = None
    ) -> None:
        emissions, transitions = as_tensor(emissions), as_tensor(transitions)
        if emissions.ndim != 2 or min(emissions.shape) < 1:
            raise ValueError(f"expected emissions of shape [words, tags], and not empty, but found {emissions.shape}")
        words, tags = emissions.shape
        expected = (words - 1, tags, tags) if transitions.ndim == 3 else (tags, tags)
        if transitions.shape != expected:
            raise ValueError(f"expected transitions of shape {expected}, but found {transitions.shape}")
        self._scores = emissions, transitions, edge_scores(start, tags, "start"), edge_scores(end, tags, "end")

    def log_partition(self) -> Tensor:
        return _chain_log_partition(*self._scores)

    def score(self, structure: Operand) -> Tensor:
        return _chain_score(*self._scores, structure)

    def transition_marginals(self) -> Tensor:
        """`[words - 1, tags, tags]`: the probability of each pair of tags on a word and the next."""
        return self._marginals("sum")[1]

    def argmax(self) -> list[int]:
        with no_grad():
            tags: list[int] = viterbi(*self._scores).numpy().tolist()
        return tags

    def _marginals(self, semiring: Semiring) -> tuple[Tensor, ...]:
        return _chain_marginals(*self._scores, semiring)

    def _structure(self, parts: Array) -> list[int]:
        return list(map(int, parts.argmax(axis=1)))


def edge_scores(scores: Operand | None, tags: int, name: str) -> Tensor:
    """Those of the first tag or the last, which are zeros if none are given."""
    given = zeros(tags) if scores is None else as_tensor(scores)
    if given.shape != (tags,):
        raise ValueError(f"expected {name} to have a score for each of {tags} tags, but found shape {given.shape}")
    return given


def _steps(emissions: Tensor, transitions: Tensor) -> tuple[Tensor, Tensor]:
    """For each word but the first: the transitions into it, and its emissions."""
    later = emissions[1:]
    return result(view_of(transitions).broadcast((*later.shape, later.shape[1]))), later


@block
def _chain_log_partition(emissions: Tensor, transitions: Tensor, start: Tensor, end: Tensor) -> Tensor:
    def advance(alpha: Tensor, step: tuple[Tensor, Tensor]) -> tuple[Tensor, None]:
        transition, emission = step
        return logsumexp(alpha[:, None] + transition, axis=0) + emission, None

    alpha, _ = scan(advance, start + emissions[0], _steps(emissions, transitions))
    return logsumexp(alpha + end)


@block
def _chain_score(emissions: Tensor, transitions: Tensor, start: Tensor, end: Tensor, tags: Operand) -> Tensor:
    path = result(ids_of(tags))
    score = result(score_of_label(view_of(emissions), view_of(path))).sum()
    before, after = path[:-1], path[1:]
    places = (result(count_up(before.shape[0])),) if transitions.ndim == 3 else ()
    return score + transitions[*places, before, after].sum() + (start[path[0]] + end[path[-1]])


@block
def _chain_marginals(
    emissions: Tensor, transitions: Tensor, start: Tensor, end: Tensor, semiring: Semiring
) -> tuple[Tensor, ...]:
    def advance(alpha: Tensor, step: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        transition, emission = step
        ways = alpha[:, None] + transition
        return total(ways, 0, semiring) + emission, shares(ways, 0, semiring)

    def step_back(tag: Tensor, previous_given_tag: Tensor) -> tuple[Tensor, Tensor]:
        pair = previous_given_tag * tag
        return pair.sum(axis=1), pair

    alpha, conditionals = scan(advance, start + emissions[0], _steps(emissions, transitions))
    last = shares(alpha + end, 0, semiring)
    first, pairs = scan(step_back, last, conditionals, reverse=True)
    tags = concat([first[None], pairs.sum(axis=1)])
    return tags.reshape(emissions.shape), pairs, first, last


@block
def viterbi(emissions: Tensor, transitions: Tensor, start: Tensor, end: Tensor) -> Tensor:
    """It follows one pointer back from each word, where `_chain_marginals` would multiply by a matrix."""

    def advance(best: Tensor, step: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        transition, emission = step
        ways = best[:, None] + transition
        return ways.max(axis=0) + emission, ways.argmax(axis=0)

    best, previous = scan(advance, start + emissions[0], _steps(emissions, transitions))
    first, rest = scan(lambda tag, before: (before[tag], tag), (best + end).argmax(), previous, reverse=True)
    return concat([first[None], rest])
