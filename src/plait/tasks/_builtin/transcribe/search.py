"""From each frame's log probabilities to a text. Class 0 is the blank, and class i is `alphabet[i - 1]`."""

import heapq
import itertools
import math
from dataclasses import dataclass

import numpy as np

from plait._arrays import Array
from plait.tasks._builtin.lm.prefixes import Prefix

_UNLIKELY = math.log(1e-4)  # A character that is less likely in a frame is not tried there.


def best_path(logs: Array, alphabet: str) -> str:
    """Each frame's likeliest class, less repeats and blanks."""
    return "".join(alphabet[label - 1] for label, _ in itertools.groupby(logs.argmax(axis=1).tolist()) if label)


@dataclass(slots=True)
class _Paths:
    """All the paths that spell one text: the log probabilities of those that end in a blank, and of the rest."""

    language: Prefix | None
    blank: float = -math.inf
    letter: float = -math.inf

    def total(self) -> float:
        return _log_add(self.blank, self.letter)


def best_text(logs: Array, alphabet: str, width: int, language: Prefix | None, weight: float) -> str:
    """Prefix beam search (Hannun et al. 2014). Unlike `nn.beam_search`, it merges the paths that spell one text.

    A text's score is its log probability, and `weight` times that which the language model gives it.
    """

    def score(item: tuple[str, _Paths]) -> float:
        paths = item[1]
        return paths.total() + (weight * paths.language.log_probability if paths.language else 0)

    beam = {"": _Paths(language, blank=0)}
    for frame in logs:
        best = np.argsort(-frame[1:])[:width]
        likely = [(alphabet[i], float(frame[i + 1])) for i in best if frame[i + 1] > _UNLIKELY]
        grown = {text: _Paths(paths.language, blank=paths.total() + float(frame[0])) for text, paths in beam.items()}
        for (text, paths), (character, log) in itertools.product(beam.items(), likely):
            before = paths.total()
            if character == " " and text[-1:] in ("", " "):  # No text starts with a space, or has two together.
                grown[text].blank = _log_add(grown[text].blank, before + log)
                continue
            if character == text[-1:]:  # It is a new letter only after a blank.
                grown[text].letter = _log_add(grown[text].letter, paths.letter + log)
                before = paths.blank
            if (longer := grown.get(text + character)) is None:
                longer = grown[text + character] = _Paths(paths.language and paths.language.then(character))
            longer.letter = _log_add(longer.letter, before + log)
        beam = dict(heapq.nlargest(width, grown.items(), key=score))

    ended: dict[str, _Paths] = {}
    for text, paths in beam.items():
        whole = ended.setdefault(text.rstrip(" "), _Paths(paths.language and paths.language.ended()))
        whole.blank = _log_add(whole.blank, paths.total())
    return max(ended.items(), key=score)[0]


def _log_add(a: float, b: float) -> float:
    low, high = (a, b) if a < b else (b, a)
    return high if low == -math.inf else high + math.log1p(math.exp(low - high))
