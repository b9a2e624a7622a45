"""Scoring and sampling, with one model or with a weighted mean of the probabilities of two."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np

from plait._arrays import Array
from plait._training.fitted import Fitted
from plait.formats._arpa import END, UNKNOWN

LONGEST_PIECE = 1_000  # Of a long line, in tokens.


class Predictor(Protocol):
    """A state of None is the start of a line. Probabilities are natural logarithms."""

    def advance(self, state: Any, ids: Array) -> Any:
        """The state after these tokens."""

    def distribution(self, state: Any) -> Array:
        """For every token, that it comes next."""

    def score(self, state: Any, texts: Sequence[Array]) -> tuple[Array, Any]:
        """For each token of the texts; and the last state. The first goes on from `state`, and the rest start lines."""


class Interpolation(Fitted):
    def __init__(self, members: dict[str, Predictor]) -> None:
        self.members, self.shares = members, np.full(len(members), 1 / len(members))

    def __call__(self, logs: Array) -> Array:
        """From the members' log probabilities, `[members, n]`, to those of their mean."""
        return np.asarray(np.logaddexp.reduce(logs + np.log(self.shares)[:, None]))

    def fit(self, logs: Array) -> None:
        """The likeliest shares, by expectation maximisation. One token's worth of each keeps them above zero."""
        self.shares = np.full(len(logs), 1 / len(logs))
        for _ in range(50):
            expected = 1 + self.shares * np.exp(logs - self(logs)).sum(axis=1)
            self.shares = expected / expected.sum()

    def score(self, groups: Iterable[Sequence[Array]], carry: bool) -> Iterator[Array]:
        """For each passage of a text, the members' log probabilities, `[members, tokens]`."""
        states: list[Any] = [None] * len(self.members)
        for passages in groups:
            ids = np.concatenate(passages)
            texts = [ids] if carry else np.split(ids, np.flatnonzero(ids[:-1] == END) + 1)
            scored = [member.score(state, texts) for member, state in zip(self.members.values(), states, strict=True)]
            states = [state if carry or ids[-1] != END else None for _, state in scored]
            ends = np.cumsum([len(passage) for passage in passages])
            yield from np.split(np.array([logs for logs, _ in scored]), ends[:-1], axis=1)

    def after(self, ids: Array, states: list[Any] | None = None) -> tuple[Array, list[Any]]:
        """The log probability that each token follows these, and the states that go on from there."""
        members, states = self.members.values(), states or [None] * len(self.members)
        for piece in pieces_of(ids):
            states = [member.advance(state, piece) for member, state in zip(members, states, strict=True)]
        logs = [member.distribution(state) for member, state in zip(members, states, strict=True)]
        return self(np.array(logs)), states

    def sample(self, prompt: Array, most: int, draw: Callable[[Array], int]) -> list[int]:
        """The rest of a line. The unknown word is never drawn, since it stands for no word in particular."""
        (logs, states), drawn = self.after(prompt), list[int]()
        while len(drawn) < most:
            logs[UNKNOWN] = -np.inf
            if (token := draw(logs)) == END:
                break
            drawn.append(token)
            logs, states = self.after(np.array([token]), states)
        return drawn


def pieces_of(ids: Array) -> list[Array]:
    return np.split(ids, range(LONGEST_PIECE, len(ids), LONGEST_PIECE))
