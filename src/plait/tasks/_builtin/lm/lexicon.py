"""A language model's tokens, and their numbers."""

import itertools
from collections import Counter
from collections.abc import Iterable

import numpy as np

from plait._arrays import Array
from plait.formats._arpa import END, MARKS, START_MARK, UNKNOWN, UNKNOWN_MARKS
from plait.formats._corpus import LINE_END, Passage
from plait.formats._words import composed


class Lexicon:
    """`words` starts with the marks for an unknown word and for a line's end."""

    def __init__(self, words: list[str]) -> None:
        self.words = words
        self._ids = {composed(word): i for i, word in reversed(list(enumerate(words))) if i != END} | {LINE_END: END}

    @staticmethod
    def gather(passages: Iterable[Passage], min_count: int) -> list[str]:
        """The most frequent come first. A mark inside a line, such as HTML's `<s>`, is an unknown word."""
        counts = Counter(itertools.chain.from_iterable(passages))
        marks = {*MARKS, *UNKNOWN_MARKS, START_MARK, LINE_END}
        return MARKS + [word for word, count in counts.most_common() if count >= min_count and word not in marks]

    def __len__(self) -> int:
        return len(self.words)

    def __call__(self, tokens: Iterable[str]) -> Array:
        """The ids of composed tokens."""
        return np.fromiter(map(self._ids.get, tokens, itertools.repeat(UNKNOWN)), np.int32)
