"""Words as directions: neighbours, analogies and similarity, all by the cosine."""

import functools
from collections.abc import Mapping, Sequence

import numpy as np

from plait._arrays import Array
from plait._training.fitted import Fitted
from plait.formats._words import composed, first_places

JUDGED_WORDS = 300_000  # Scores use only so many of the first words, as is customary.

_COSINES_AT_ONCE = 2**24


class Space(Fitted):
    def __init__(self, words: list[str]) -> None:
        self.words = words
        self.vectors: Array = np.zeros((len(words), 0), np.float32)
        self._directions: Array | None = None

    def load_arrays(self, arrays: Mapping[str, Array]) -> None:
        super().load_arrays(arrays)
        self.forget()

    def forget(self) -> None:
        """To be called when the vectors change."""
        self._directions = None

    @property
    def directions(self) -> Array:
        if self._directions is None:
            self._directions = _unit(self.vectors)
        return self._directions

    @functools.cached_property
    def _rows(self) -> dict[str, int]:
        return first_places(map(composed, self.words))

    @functools.cached_property
    def _caseless_rows(self) -> dict[str, int]:
        return first_places(composed(word).upper() for word in self.words)

    @functools.cached_property
    def _first_spellings(self) -> Array:
        return np.array([self._caseless_rows[composed(word).upper()] for word in self.words[:JUDGED_WORDS]])

    def row(self, word: str) -> int | None:
        """That of the word as it is spelt, or else in any case."""
        return self._rows.get(word := composed(word), self._caseless_rows.get(word.upper()))

    def judged_rows(self, words: Sequence[str]) -> list[int] | None:
        """The first that each word has in any case; None if one is missing."""
        rows = [self._caseless_rows.get(composed(word).upper(), JUDGED_WORDS) for word in words]
        return rows if max(rows) < JUDGED_WORDS else None

    def nearest(self, rows: list[int], count: int) -> dict[str, float]:
        """The other words that are closest to one word or, given a, b and c, to b - a + c."""
        cosines = self.directions @ (self._targets(np.array(rows)) if len(rows) == 3 else self.directions[rows[0]])
        cosines[rows] = -np.inf
        best = np.argpartition(-cosines, min(count, len(cosines) - 1))[:count]
        nearest: dict[str, float] = {}
        for row in sorted(best[cosines[best] > -np.inf].tolist(), key=lambda row: (-cosines[row], row)):
            nearest.setdefault(self.words[row], float(cosines[row]))
        return nearest

    def _targets(self, rows: Array) -> Array:
        """For a : b :: c (Mikolov, Yih and Zweig 2013)."""
        a, b, c = self.directions[rows.T[:3]]
        return _unit(b - a + c)

    def similarities(self, pairs: Array) -> Array:
        a, b = self.directions[pairs.T]
        return np.asarray(np.sum(a * b, axis=1))

    def solves(self, analogies: Array) -> Array:
        """For rows of a, b, c and d, whether d is nearest, leaving out a, b and c in all their cases."""
        candidates, spellings, solved = self.directions[:JUDGED_WORDS], self._first_spellings, []
        pieces = min(len(analogies), 1 + len(analogies) * len(candidates) // _COSINES_AT_ONCE)
        for rows in np.array_split(analogies, pieces):
            for cosines, (*given, wanted) in zip(self._targets(rows) @ candidates.T, rows.tolist(), strict=True):
                while spellings[best := cosines.argmax()] in given and cosines[best] > -np.inf:
                    cosines[best] = -np.inf
                solved.append(spellings[best] == wanted)
        return np.array(solved)


def _unit(vectors: Array) -> Array:
    lengths = np.sqrt(np.einsum("...i,...i", vectors, vectors, dtype=float))[..., None]
    return np.divide(vectors, np.where(lengths > 0, lengths, 1), out=np.empty(vectors.shape, np.float32))
