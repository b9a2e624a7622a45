"""From a text to its words, in any script."""

import re

from plait.formats._words import straightened

_IDEOGRAPHS = "\u3040-\u30ff\u3400-\u9fff"  # They are written without spaces, so each stands for a word.
_PUNCTUATION = (
    r"!-/:-@\[-^`{-~\u00a1-\u00bf\u060c\u061f\u0964\u2010-\u2bff\u3001-\u303f\uff01-\uff1f\U0001f000-\U0001faff"
)
_WORD = re.compile(rf"[^\s{_IDEOGRAPHS}{_PUNCTUATION}]+|\S")


def words_of(text: str) -> list[str]:
    """A punctuation mark or an emoji is a word of its own."""
    return _WORD.findall(straightened(text))
