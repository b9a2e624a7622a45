"""A pretrained encoder, written for one text. Its embeddings and layers come from its family."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

import plait
from plait import Tensor, nn
from plait._arrays import Arrays
from plait._errors import InputError
from plait.pretrained._config import Config
from plait.pretrained._subwords import Marked, Subwords
from plait.pretrained._weights import Renamed

_MOST_SUBWORDS = 250_000
_WORDS_AT_ONCE = 128  # The matrix that averages subwords into words grows with the square of this.


class Parts(NamedTuple):
    embeddings: Any  # It takes the ids, their positions and their segments. Its table is `subwords`.
    layers: nn.Module
    size: int
    window: int


class HeadNames(NamedTuple):
    """A head is output(norm(activation(dense(x)))), less the parts that have no name in the family's files."""

    output: str
    dense: str | None = None
    activation: Callable[[Tensor], Tensor] = plait.tanh
    norm: str | None = None
    bias: str | None = None  # That of the output, if it has a name of its own.
    pooling: str = "first"  # A text's vector is that of its first subword, that of its last, or their mean.


class Family(NamedTuple):
    name: str  # As the names of its classes in `transformers` start.
    prefix: str  # That of the encoder's weights, in the files of a model with a head.
    defaults: dict[str, Any]
    parts: Callable[[Config], Parts]
    renamed: Callable[[Arrays, Config], Renamed]
    heads: Callable[[Config], dict[str, HeadNames]]  # By how the names of its classes end.


class Encoder(nn.Module):
    """What `load` gives. It reads a text, or a list of words, and has vectors of `size` numbers.

    It sees `window` subwords at a time. A longer input is read in windows that overlap by half, and each subword has
    its vector from the one in which it is nearest the middle.
    """

    def __init__(self, family: Family, config: Config, subwords: Subwords) -> None:
        self.embeddings, self.layers, self.size, self.window = family.parts(config)
        self._config, self._subwords = config, subwords

    def __call__(self, text: str | Sequence[str]) -> Tensor:
        """`[subwords, size]`, with the marks at the start and the end: `last_hidden_state` in `transformers`."""
        return self._read(self._ids(text))

    def subwords(self, text: str | Sequence[str]) -> list[str]:
        """What each of those rows stands for."""
        return self._subwords.spell(self._subwords.marked(self._ids(text)).ids)

    def words(self, words: str | Sequence[str]) -> Tensor:
        """`[words, size]`: the mean of each word's subwords. A text's words are what white space divides."""
        ids, counts = self._divided(words.split() if isinstance(words, str) else words)
        states, first, means = self._read(ids), len(self._subwords.start), []
        for start in range(0, len(counts), _WORDS_AT_ONCE):
            some = np.array(counts[start : start + _WORDS_AT_ONCE])
            shares = np.diag(1 / some).repeat(some, axis=1)
            means.append(_averaged(shares, states[first : (first := first + shares.shape[1])]))
        return plait.concat(means) if means else states[:0]

    def pooled(self, text: str | Sequence[str]) -> Tensor:
        """`[size]`: the plain mean over one text's subwords and marks.

        `plait.load(name).embed(texts)` gives the vectors that a model was made to give, as sentence-transformers does.
        """
        if not isinstance(text, str) and 2 * sum(" " in str(word).strip() for word in text) > len(text):
            raise InputError("a list is the words of one text, but this one holds texts; call pooled for each")
        return plait.mean(self(text), axis=0)

    def _description(self) -> dict[str, Any]:
        """In JSON's types, so that a model file can hold it."""
        return {"config": dict(self._config), "tokenizer": self._subwords.description}

    def _divided(self, words: Sequence[str]) -> tuple[list[int], list[int]]:
        return self._subwords.of_words(list(words), self._config.get("space_before_first_word", True))

    def _ids(self, text: str | Sequence[str]) -> list[int]:
        return self._subwords.of_text(text) if isinstance(text, str) else self._divided(text)[0]

    def _read(self, ids: list[int]) -> Tensor:
        lead, room = len(self._subwords.start), self.window - len(self._subwords.start + self._subwords.end)
        if len(ids) <= room:
            return self._read_window(self._subwords.marked(ids))
        check_length(ids)
        starts = [*range(0, len(ids) - room, max(1, room // 2)), len(ids) - room]
        cuts = [0, *(lead + (a + b + room) // 2 for a, b in itertools.pairwise(starts)), starts[-1] + self.window]
        spans = zip(starts, itertools.pairwise(cuts), strict=True)
        return plait.concat([self._read(ids[at : at + room])[low - at : high - at] for at, (low, high) in spans])

    def _read_window(self, marked: Marked) -> Tensor:
        states: Tensor = self.layers(self.embeddings(marked.ids, list(range(len(marked.ids))), marked.segments))
        return states

    def _of_pair(self, *texts: str) -> Tensor:
        return plait.concat(list(map(self._read_window, self._pieces(texts))))

    def _pieces(self, texts: Sequence[str]) -> Iterator[Marked]:
        """A text or a pair, in pieces that fit the window. Of a pair, the shorter text keeps up to half of it."""
        ids = list(map(self._subwords.of_text, texts))
        room = self.window - len(self._subwords.marked(*[[]] * len(texts)).ids)
        shorter = min(*map(len, ids), room // 2) if len(ids) > 1 else 0
        rooms = [shorter if len(own) < max(map(len, ids)) else room - shorter for own in ids]
        rooms = rooms if sum(rooms) <= room else [room // 2] * 2
        pieces = list(map(_in_pieces, ids, rooms))
        for i in range(max(map(len, pieces))):
            yield self._subwords.marked(*(own[i % len(own)] for own in pieces))


def _in_pieces(ids: list[int], room: int) -> list[list[int]]:
    check_length(ids)
    count = -(-len(ids) // max(1, room)) or 1
    return [ids[start:end] for start, end in itertools.pairwise(len(ids) * i // count for i in range(count + 1))]


def check_length(ids: Sequence[int]) -> None:
    if len(ids) > _MOST_SUBWORDS:
        raise InputError(f"a text has {len(ids):,} subwords, and the limit is {_MOST_SUBWORDS:,}; divide it")


@plait.block
def _averaged(shares: Any, states: Tensor) -> Tensor:
    means: Tensor = shares @ states
    return means
