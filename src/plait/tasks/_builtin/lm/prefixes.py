"""The probability that a line starts with some characters, by a model of characters or of words."""

import bisect
import functools
import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from plait._arrays import Array
from plait.formats._arpa import END, MARKS, UNKNOWN
from plait.formats._words import composed
from plait.tasks._builtin.lm.interpolation import Interpolation
from plait.tasks._builtin.lm.lexicon import Lexicon

_FEWEST_LETTERS = 30


class Language:
    """An unknown word's probability is shared among spellings whose letters are all equally likely.

    `Spellings` would favour those that are nearly a known word, and these are the mistakes that a search has to mend.
    """

    def __init__(self, blend: Interpolation, lexicon: Lexicon, by_characters: bool) -> None:
        self.blend, self.lexicon, self.by_characters = blend, lexicon, by_characters
        words = sorted((composed(word), i) for i, word in enumerate(lexicon.words) if i >= len(MARKS))
        self.sorted_words, self.sorted_ids = [word for word, _ in words], np.array([i for _, i in words], int)
        letters = set().union(*self.sorted_words)
        self.unknown_letter = -math.log(max(len(letters) + 1, _FEWEST_LETTERS))  # The word's end is one more.

    def start(self) -> "Prefix":
        return Prefix(self, _Context(self, None, np.zeros(0, np.int32)), 0.0, "", 0.0)


class _Next(NamedTuple):
    logs: Array
    states: list[Any]


class _Context:
    """Some whole tokens. What may follow them is computed when it is first asked for, since most are soon pruned."""

    def __init__(self, language: Language, states: list[Any] | None, ids: Array) -> None:
        self._language, self._states, self._ids = language, states, ids
        self._after: dict[int, _Context] = {}

    @functools.cached_property
    def next(self) -> _Next:
        return _Next(*self._language.blend.after(self._ids, self._states))

    def after(self, token: int) -> "_Context":
        if token not in self._after:
            self._after[token] = _Context(self._language, self.next.states, np.array([token]))
        return self._after[token]


@dataclass(frozen=True)
class Prefix:
    language: Language
    context: _Context
    settled: float
    """The log probability of the whole tokens."""
    begun: str
    """The start of a word; or, for a model of characters, a space."""
    log_probability: float

    def then(self, character: str) -> Self:
        if self.language.by_characters:
            if character == " ":  # It is only begun, since it does not count at the end of a line.
                return replace(self._with_token(" "), context=self.context, settled=self.settled, begun=" ")
            return (self._with_token(" ") if self.begun else self)._with_token(character)
        if character == " ":
            return self._with_token(self.begun) if self.begun else self
        # A word that is begun has the probability of all the words that it could become.
        begun, words, logs = self.begun + character, self.language.sorted_words, self.context.next.logs
        first, last = (bisect.bisect_left(words, bound) for bound in (begun, begun + "\U0010ffff"))
        unknown = logs[UNKNOWN] + len(begun) * self.language.unknown_letter
        chance = np.logaddexp(unknown, math.log(np.exp(logs[self.language.sorted_ids[first:last]]).sum() + 1e-300))
        return replace(self, begun=begun, log_probability=self.settled + float(chance))

    def ended(self) -> Self:
        whole = self._with_token(self.begun) if self.begun.strip(" ") else self
        return replace(whole, log_probability=whole.settled + float(whole.context.next.logs[END]))

    def _with_token(self, spelling: str) -> Self:
        token = int(self.language.lexicon([spelling])[0])
        total = self.settled + float(self.context.next.logs[token])
        total += (len(spelling) + 1) * self.language.unknown_letter if token == UNKNOWN else 0
        return replace(self, context=self.context.after(token), settled=total, begun="", log_probability=total)
