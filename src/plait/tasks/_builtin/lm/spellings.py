"""Which unknown word it is. A model has one probability for all of them, and this shares it out:

P(word | h) = P(<unk> | h) P(word's spelling) / P(any spelling that the model does not know)
"""

import functools
import math
import sys
from collections.abc import Sequence

import numpy as np

from plait._arrays import Array
from plait.formats._arpa import END, MARKS, UNKNOWN, UNKNOWN_MARKS
from plait.formats._corpus import LINE_END
from plait.formats._words import composed
from plait.tasks._builtin.lm.kneser_ney import estimate
from plait.tasks._builtin.lm.lexicon import Lexicon
from plait.tasks._builtin.lm.ngrams import NgramModel

_ORDER = 6  # On the unknown words of English, German and Turkish dev sets, longer n-grams gain little.


class Spellings:
    def __init__(self, lexicon: Lexicon, by_characters: bool) -> None:
        self._lexicon, self._by_characters = lexicon, by_characters

    def __call__(self, tokens: Sequence[str]) -> Array:
        """Each composed token's log probability, given its id. That is 0 for a known one, and for the mark itself."""
        logs, unknown = np.zeros(len(tokens)), np.flatnonzero(self._lexicon(tokens) == UNKNOWN).tolist()
        places = [place for place in unknown if tokens[place] not in UNKNOWN_MARKS]
        if self._by_characters:
            logs[places] = _other_character(self._lexicon)
        elif places:
            logs[places] = self._letters([tokens[place] for place in places])
        return logs

    @functools.cached_property
    def _letters(self) -> "_Letters":
        return _Letters(self._lexicon.words[len(MARKS) :])


class _Letters:
    """An n-gram model whose lines are the known words, each once, and whose tokens are their letters."""

    def __init__(self, words: Sequence[str]) -> None:
        known = list(dict.fromkeys(["", *map(composed, words)]))  # No unknown word is empty, either.
        self._alphabet = Lexicon(Lexicon.gather(map(list, known), min_count=1))
        self._ngrams = NgramModel(_ORDER)
        tables, _ = estimate(self._ids(known), len(self._alphabet), _ORDER)
        self._ngrams.adopt(tables)
        self._any_unknown = math.log1p(-np.exp(self._logs(known)).sum())

    def __call__(self, words: Sequence[str]) -> Array:
        """The log probabilities of unknown words, among all the unknown ones."""
        return self._logs(words) - self._any_unknown

    def _ids(self, words: Sequence[str]) -> Array:
        return self._alphabet(LINE_END.join(words) + LINE_END)

    def _logs(self, words: Sequence[str]) -> Array:
        ids = self._ids(words)
        logs, _ = self._ngrams.score(None, [ids])
        logs[ids == UNKNOWN] += _other_character(self._alphabet)
        starts = np.flatnonzero(np.append(END, ids[:-1]) == END)
        return np.add.reduceat(logs, starts)


def _other_character(alphabet: Lexicon) -> float:
    """The log probability of each of Unicode's characters, among those that the alphabet lacks."""
    return -math.log(sys.maxunicode + 1 - len(alphabet))
