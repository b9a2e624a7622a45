"""Beam search, written for one example."""

from __future__ import annotations

import math
from collections.abc import Callable
from operator import itemgetter
from typing import Generic, NamedTuple, TypeVar

from plait._ops.sorting import topk
from plait._ops.tensor import Tensor

State = TypeVar("State")


class Hypothesis(NamedTuple):
    """A result of `beam_search`: its `tokens` without the start and the end, its `score`, and whether it `ended`."""

    tokens: list[int]
    score: float
    ended: bool


class _Path(NamedTuple, Generic[State]):
    tokens: tuple[int, ...]
    log_probability: float
    state: State


def beam_search(
    step: Callable[[State, int], tuple[State, Tensor | tuple[Tensor, Tensor]]],
    state: State,
    *,
    start: int,
    end: int,
    beam_size: int = 5,
    max_length: int = 100,
    length_penalty: float = 0.0,
    early_stopping: bool = False,
) -> list[Hypothesis]:
    """Up to `beam_size` likely sequences, best first. Any that `max_length` cut short come after those that ended.

    `step(state, token)` gives the next state, and a vector of log probabilities for the next token or, which saves
    time, the pair that `topk` gives of more than `beam_size` of them. The state is whatever `step` likes. A score is a
    log probability divided by `length ** length_penalty`, counting the end. With `early_stopping`, the search ends as
    soon as `beam_size` sequences have. The hypotheses are batched together, and so are many searches under `plait.map`.
    """
    if beam_size < 1 or max_length < 1:
        raise ValueError(f"beam_size and max_length must be at least 1, not {beam_size} and {max_length}")

    def score(path: _Path[State]) -> float:
        return float(path.log_probability / (len(path.tokens) - 1) ** length_penalty)

    beam = [_Path((start,), 0.0, state)]
    finished: list[_Path[State]] = []
    for _ in range(max_length):
        states, rows = zip(*(step(path.state, path.tokens[-1]) for path in beam), strict=True)
        shortlists = [row if isinstance(row, tuple) else topk(row, min(beam_size + 1, row.shape[0])) for row in rows]
        candidates = [
            (path.log_probability + gain, token, path, state)
            for path, state, (gains, tokens) in zip(beam, states, shortlists, strict=True)
            for gain, token in zip(gains.numpy().tolist(), tokens.numpy().tolist(), strict=True)
            if gain > -math.inf
        ]
        candidates.sort(key=itemgetter(0), reverse=True)
        beam = []
        for rank, (total, token, parent, state) in enumerate(candidates):
            if len(beam) == beam_size:
                break
            if token != end:
                beam.append(_Path((*parent.tokens, token), total, state))
            elif rank < beam_size:
                finished.append(_Path((*parent.tokens, token), total, state))
        finished = sorted(finished, key=score, reverse=True)[:beam_size]
        if not beam or (len(finished) == beam_size and (early_stopping or score(finished[-1]) >= score(beam[0]))):
            beam = []
            break
    results = [Hypothesis(list(path.tokens[1:-1]), score(path), True) for path in finished]
    results += [Hypothesis(list(path.tokens[1:]), score(path), False) for path in beam]
    return results[:beam_size]
