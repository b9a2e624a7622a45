"""A pretrained encoder, written for one text."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

import plait
from plait import Tensor, nn
from plait._errors import InputError
from plait.pretrained._bert import Embeddings, Layer, Shape
from plait.pretrained._subwords import subwords_of

_MOST_SUBWORDS = 250_000
_WORDS_AT_ONCE = 128  # The matrix that averages subwords into words grows with the square of this.


class Encoder(nn.Module):
    """What `load` gives. It reads a text, or a list of words, and has vectors of `size` numbers.

    It sees `window` subwords at a time. A longer input is read in windows that overlap by half, and each subword has
    its vector from the one in which it is nearest the middle.
    """

    def __init__(self, description: dict[str, Any]) -> None:
        """With no weights yet. The description is in JSON's types, so that a model file can hold it."""
        self._shape, self._subwords = Shape(**description["shape"]), subwords_of(description["tokenizer"])
        self.size, self.window = self._shape.size, self._shape.window
        self.embeddings = Embeddings(self._shape)
        self.layers = nn.Sequential(*(Layer(self._shape) for _ in range(self._shape.layers)))

    def __call__(self, text: str | Sequence[str]) -> Tensor:
        """`[subwords, size]`, with the marks at the start and the end: `last_hidden_state` in `transformers`."""
        return self._read(self._ids(text))

    def subwords(self, text: str | Sequence[str]) -> list[str]:
        """What each of those rows stands for."""
        return self._subwords.spell([*self._subwords.start, *self._ids(text), *self._subwords.end])

    def words(self, words: str | Sequence[str]) -> Tensor:
        """`[words, size]`: the mean of each word's subwords. A text's words are what white space divides."""
        ids, counts = self._subwords.of_words(words.split() if isinstance(words, str) else list(words))
        states, first, means = self._read(ids), len(self._subwords.start), []
        for start in range(0, len(counts), _WORDS_AT_ONCE):
            some = np.array(counts[start : start + _WORDS_AT_ONCE])
            shares = np.diag(1 / some).repeat(some, axis=1)
            means.append(_averaged(shares, states[first : (first := first + shares.shape[1])]))
        return plait.concat(means) if means else states[:0]

    def pooled(self, text: str | Sequence[str]) -> Tensor:
        """`[size]`: the mean over all its subwords and marks, as sentence-transformers' models have it."""
        return plait.mean(self(text), axis=0)

    def _description(self) -> dict[str, Any]:
        return {"shape": self._shape._asdict(), "tokenizer": self._subwords.description}

    def _ids(self, text: str | Sequence[str]) -> list[int]:
        return self._subwords.of_text(text) if isinstance(text, str) else self._subwords.of_words(list(text)).ids

    def _read(self, ids: list[int]) -> Tensor:
        lead, room = len(self._subwords.start), self.window - len(self._subwords.start + self._subwords.end)
        if len(ids) <= room:
            return self._read_window(ids)
        if len(ids) > _MOST_SUBWORDS:
            raise InputError(f"a text has {len(ids):,} subwords, and the limit is {_MOST_SUBWORDS:,}; divide it")
        starts = [*range(0, len(ids) - room, max(1, room // 2)), len(ids) - room]
        cuts = [0, *(lead + (a + b + room) // 2 for a, b in itertools.pairwise(starts)), starts[-1] + self.window]
        spans = zip(starts, itertools.pairwise(cuts), strict=True)
        return plait.concat([self._read_window(ids[at : at + room])[low - at : high - at] for at, (low, high) in spans])

    def _read_window(self, ids: list[int]) -> Tensor:
        ids = [*self._subwords.start, *ids, *self._subwords.end]
        states: Tensor = self.layers(self.embeddings(ids, list(range(len(ids)))))
        return states


@plait.block
def _averaged(shares: Any, states: Tensor) -> Tensor:
    means: Tensor = shares @ states
    return means
