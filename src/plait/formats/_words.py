"""When two spellings are one word, and how words are numbered."""

import unicodedata
from collections.abc import Iterable

MOST_WORDS = 100_000  # In a sentence.
_STRAIGHT = str.maketrans("‘’‚“”„", "'''\"\"\"")


def composed(word: str) -> str:
    """The one spelling that composed and decomposed accents share."""
    return unicodedata.normalize("NFC", word)


def straightened(text: str) -> str:
    """`composed`, and with straight quotation marks and apostrophes, since word processors curl them unasked."""
    return text if text.isascii() else composed(text).translate(_STRAIGHT)


def first_places(words: Iterable[str], start: int = 0) -> dict[str, int]:
    """Each word's number. Of one that is listed twice, the first counts."""
    return {word: place for place, word in reversed(list(enumerate(words, start)))}
