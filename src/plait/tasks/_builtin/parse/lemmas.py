"""Lemmas as edit scripts: a word's lemma is a class, which says how to change its two ends."""

import difflib
import functools
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from plait._arrays import Array
from plait.formats import Word
from plait.formats._words import composed, straightened

_MOST_SCRIPTS = 1_000
_LONGEST_EDITED = 100  # Finding a script is quadratic, and a longer word is its own lemma in any language.
_CANDIDATES = 10
_KNOWN_LEMMA_BONUS = 3.0  # In logits.


def _lower(text: str) -> str:
    return text.replace("İ", "i").lower()  # Python would keep the dot, as an accent.


class Script(NamedTuple):
    """`Geese` becomes `goose` by `Script(True, 3, "goo", 0, "")`."""

    lower: bool
    cut_front: int
    front: str
    cut_back: int
    back: str

    @staticmethod
    @functools.lru_cache(2**15)
    def between(form: str, lemma: str) -> "Script":
        """It keeps the longest stretch that the two share."""
        lower = lemma == _lower(lemma)
        form = _lower(form) if lower else form
        if form == lemma or len(form) > _LONGEST_EDITED:
            return Script(lower, 0, "", 0, "")
        start, at, size = difflib.SequenceMatcher(None, form, lemma, autojunk=False).find_longest_match()
        return Script(lower, start, lemma[:at], len(form) - start - size, lemma[at + size :])

    def apply(self, form: str) -> str:
        """The lemma, or nothing if the form is too short."""
        form = _lower(form) if self.lower else form
        if self.cut_front + self.cut_back > len(form):
            return ""
        return (self.front + form[self.cut_front : len(form) - self.cut_back] + self.back).strip()


class Lemmatizer:
    """Looks up a word that training saw with that part of speech. For any other, the network's scores choose a script.

    Scripts that only one word uses are not classes. Among the likeliest scripts, one that gives a known lemma is
    preferred.
    """

    def __init__(self, config: dict[str, Any]) -> None:
        self.scripts = [Script(*script) for script in config["scripts"]]
        self.ids = {script: i for i, script in enumerate(self.scripts)}
        self.lexicon: dict[str, dict[str, str]] = config["lexicon"]  # By part of speech, and then by form.
        self.known = {upos: set(lemmas.values()) for upos, lemmas in self.lexicon.items()}

    @staticmethod
    def gather(words: Iterable[Word]) -> dict[str, Any]:
        counts = Counter((word.upos, word.form, word.lemma) for word in words if word.lemma != "_")
        lexicon: dict[str, dict[str, str]] = defaultdict(dict)
        scripts: Counter[Script] = Counter()
        for entry, _ in counts.most_common():
            upos, form, lemma = map(composed, entry)
            lexicon[upos].setdefault(straightened(form), lemma)
            scripts[Script.between(form, lemma)] += 1
        shared = [script for script, count in scripts.most_common(_MOST_SCRIPTS) if count > 1]
        return {"scripts": list(dict.fromkeys([Script(False, 0, "", 0, ""), *shared])), "lexicon": dict(lexicon)}

    def label(self, word: Word) -> int:
        """The class of a training word, or -1."""
        return -1 if word.lemma == "_" else self.ids.get(Script.between(composed(word.form), composed(word.lemma)), -1)

    def __call__(self, form: str, upos: str, logits: Array) -> str:
        form = composed(form)
        if lemma := self.lexicon.get(upos, {}).get(straightened(form)):
            return lemma
        known = self.known.get(upos, ())
        best, best_score = form, -np.inf
        for i in np.argsort(-logits)[:_CANDIDATES].tolist():
            if logits[i] + _KNOWN_LEMMA_BONUS <= best_score:
                break
            lemma = self.scripts[i].apply(form)
            score = logits[i] + _KNOWN_LEMMA_BONUS * (lemma in known)
            if lemma and score > best_score:
                best, best_score = lemma, score
        return composed(best)
