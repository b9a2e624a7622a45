"""Beam search, written for one example."""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from plait._ops.reductions import topk
from plait._ops.shapes import stack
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
    step: Callable[[State, int], tuple[State, Tensor]],
    state: State,
    *,
    start: int,
    end: int,
    beam_size: int = 5,
    max_length: int = 100,
    length_penalty: float = 0.0,
) -> list[Hypothesis]:
    """Up to `beam_size` likely sequences, best first. Any that `max_length` cut short come after those that ended.

    `step(state, token)` gives the next state, and a vector of log probabilities for the next token. The state is
    whatever `step` likes. A score is a log probability divided by `length ** length_penalty`, counting the end. The
    hypotheses are batched together, and so are many searches under `plait.map`.
    """
    if beam_size < 1 or max_length < 1:
        raise ValueError(f"beam_size and max_length must be at least 1, not {beam_size} and {max_length}")

    def score(path: _Path[State]) -> float:
        return float(path.log_probability / (len(path.tokens) - 1) ** length_penalty)

    beam = [_Path((start,), 0.0, state)]
    finished: list[_Path[State]] = []
    for _ in range(max_length):
        states, rows = zip(*(step(path.state, path.tokens[-1]) for path in beam), strict=True)
        gains, tokens = (t.numpy() for t in topk(stack(rows), min(beam_size + 1, rows[0].shape[0])))
        totals = gains + np.array([[path.log_probability] for path in beam])
        parents, beam = beam, []
        for rank, place in enumerate(np.argsort(-totals, axis=None, kind="stable").tolist()):
            row, column = divmod(place, totals.shape[1])
            if len(beam) == beam_size or not totals[row, column] > -np.inf:
                break
            path = _Path((*parents[row].tokens, int(tokens[row, column])), totals[row, column], states[row])
            if path.tokens[-1] != end:
                beam.append(path)
            elif rank < beam_size:
                finished.append(path)
        finished = sorted(finished, key=score, reverse=True)[:beam_size]
        if not beam or (len(finished) == beam_size and score(finished[-1]) >= score(beam[0])):
            beam = []
            break
    results = [Hypothesis(list(path.tokens[1:-1]), score(path), True) for path in finished]
    results += [Hypothesis(list(path.tokens[1:]), score(path), False) for path in beam]
    return results[:beam_size]
