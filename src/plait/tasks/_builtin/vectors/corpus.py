"""A corpus that is read once, and kept as numbers in a temporary file. Memory holds only its vocabulary."""

import itertools
import tempfile
import threading
import weakref
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from plait._arrays import Array
from plait.formats._corpus import LINE_END, Passage
from plait.formats._words import extended
from plait.formats._writing import naming

MOST_COUNTED = 5_000_000  # Different words. Past this, the rarer half of those seen so far is forgotten.
STRETCH = 10_000  # Tokens.

_END_OF_LINE, _LEFT_OUT = -1, -2


class Stretch(NamedTuple):
    """Some lines of a corpus."""

    start: int
    tokens: int
    words: int
    checksum: int  # Of its text, by which a checkpoint knows the corpus again.


class Corpus(list[Stretch]):
    def __init__(self, passages: Iterable[Passage]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it lasts as long as the corpus)
        self._reading = threading.Lock()
        weakref.finalize(self, self._file.close)
        self._numbers = defaultdict[str, int](itertools.count(1).__next__, {LINE_END: 0})  # In order of first sight.
        self._counts, start = np.zeros(1, np.int64), 0
        for tokens in _joined(passages):
            numbers = np.fromiter(map(self._numbers.__getitem__, tokens), np.int32, len(tokens))
            self._count(numbers)
            with naming(f"a temporary file in {tempfile.gettempdir()} (TMPDIR names another folder)"):
                self._file.write(numbers.data)
                self._file.flush()
            checksum = zlib.crc32(" ".join(tokens).encode(errors="surrogatepass"))
            self.append(Stretch(start, len(numbers), int(np.count_nonzero(numbers)), checksum))
            start += len(numbers)

    def _count(self, numbers: Array) -> None:
        if (largest := int(numbers.max())) >= len(self._counts):
            self._counts = np.pad(self._counts, (0, largest))
        np.add.at(self._counts, numbers, 1)
        if len(self._numbers) > MOST_COUNTED:
            counts = self._counts[list(self._numbers.values())]
            rare = (counts <= np.median(counts)) & (np.arange(len(counts)) > 0)
            for word in list(itertools.compress(self._numbers, rare)):
                del self._numbers[word]

    def choose_words(self, min_count: int, known: Sequence[str] = ()) -> tuple[list[str], list[int]]:
        """The `known` ones, and then those that occur so often, the most frequent first; and their counts.

        `read` numbers them so from now on.
        """
        seen, numbers = list(self._numbers)[1:], np.array(list(self._numbers.values())[1:], int)
        counts = self._counts[numbers]
        order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= min_count)]
        words = extended(known, (seen[i] for i in order.tolist()))
        chosen = np.array([self._numbers.get(word, 0) for word in words], int)
        self._ids = np.full(len(self._counts), _LEFT_OUT, np.int32)
        self._ids[chosen], self._ids[0] = np.arange(len(chosen)), _END_OF_LINE
        counts = np.where(chosen > 0, self._counts[chosen], 1)
        del self._numbers, self._counts
        return words, counts.tolist()

    def read(self, stretch: Stretch) -> Array:
        """The ids of its chosen words, with -1 at the end of each line."""
        with self._reading:
            self._file.seek(4 * stretch.start)
            numbers = np.frombuffer(self._file.read(4 * stretch.tokens), np.int32)
        ids = self._ids.take(numbers)
        return np.append(ids[ids != _LEFT_OUT], np.int32(_END_OF_LINE))


def _joined(passages: Iterable[Passage]) -> Iterator[list[str]]:
    tokens: list[str] = []
    for passage in passages:
        tokens += passage
        if len(tokens) >= STRETCH:
            yield tokens
            tokens = []
    if tokens:
        yield tokens
