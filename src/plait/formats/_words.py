"""When two spellings are one word, and how words are numbered."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import TypeVar

Word = TypeVar("Word")

MOST_WORDS = 100_000  # In a sentence.
_STRAIGHT = str.maketrans("‘’‚“”„", "'''\"\"\"")
IDEOGRAPHS = "\u3040-\u30ff\u3400-\u9fff"  # They are written without spaces, so each stands for a word.
_PUNCTUATION = (
    r"!-/:-@\[-^`{-~\u00a1-\u00bf\u060c\u061f\u0964\u2010-\u2bff\u3001-\u303f\uff01-\uff1f\U0001f000-\U0001faff"
)
_WORD = re.compile(rf"[^\s{IDEOGRAPHS}{_PUNCTUATION}]+|\S")


def composed(word: str) -> str:
    """The one spelling that composed and decomposed accents share."""
    return unicodedata.normalize("NFC", word)


def straightened(text: str) -> str:
    """`composed`, and with straight quotation marks and apostrophes, since word processors curl them unasked."""
    return text if text.isascii() else composed(text).translate(_STRAIGHT)


def first_places(words: Iterable[Word], start: int = 0) -> dict[Word, int]:
    """Each word's number. Of one that is listed twice, the first counts."""
    return {word: place for place, word in reversed(list(enumerate(words, start)))}


def places_before_composing(text: str) -> Sequence[int]:
    """For each offset into `composed(text)`, that into the text."""
    if composed(text) == text:
        return range(len(text) + 1)
    places, start = [0], 0
    for end in range(1, len(text) + 1):
        letter, following = text[start:end], text[end : end + 1]
        is_apart = composed(letter + following) == composed(letter) + composed(following)
        if not following or (is_apart and not unicodedata.combining(following)):
            places += [end] * len(composed(letter))
            start = end
    return places


def extended(old: Iterable[str], new: Iterable[str]) -> list[str]:
    """The old words keep their places, and the others follow."""
    known = set(old := list(old))
    return old + [word for word in dict.fromkeys(new) if word not in known]


def words_of(text: str) -> list[str]:
    """A punctuation mark or an emoji is a word of its own."""
    return _WORD.findall(straightened(text))


def word_offsets(text: str) -> list[tuple[int, int]]:
    return [word.span() for word in _WORD.finditer(text)]
