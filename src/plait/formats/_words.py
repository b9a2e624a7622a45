"""When two spellings are one word, and how words are numbered."""

import unicodedata
from collections.abc import Iterable, Sequence
from typing import TypeVar

Word = TypeVar("Word")

MOST_WORDS = 100_000  # In a sentence.
_STRAIGHT = str.maketrans("‘’‚“”„", "'''\"\"\"")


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
