"""Words with their times, and the segments that they make, as subtitles have them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

_PAUSE, _LONGEST_SECONDS, _LONGEST_TEXT = 0.8, 8.0, 84  # Two lines of a subtitle hold that many characters.
_SHORTEST = 0.01
_SENTENCE_END, _CLAUSE_END = re.compile(r"[.!?\u3002\uff01\uff1f]\W*$"), re.compile(r"[,;:\u3001\uff0c]\W*$")


class Word(NamedTuple):
    text: str
    """With any space before it."""
    start: float
    end: float
    confidence: float


def text_of(words: Iterable[Word]) -> str:
    return " ".join("".join(word.text for word in words).split())


def segments_of(words: Iterable[Word]) -> list[dict[str, Any]]:
    """A segment ends with a sentence or at a pause; or else, once it is long, with a clause or wherever it must."""
    groups: list[list[Word]] = []
    for word in _in_order(words):
        if not groups or _ends_before(groups[-1], word):
            groups.append([])
        groups[-1].append(word)
    return [
        {"start": group[0].start, "end": group[-1].end, "text": text_of(group), "words": list(map(_record, group))}
        for group in groups
    ]


def _record(word: Word) -> dict[str, Any]:
    return {"word": word.text.strip(), "start": word.start, "end": word.end, "confidence": word.confidence}


def _in_order(words: Iterable[Word]) -> Iterator[Word]:
    """Each lasts a while, and none starts before the last has ended."""
    end = 0.0
    for word in words:
        start = round(max(word.start, end), 2)
        yield word._replace(start=start, end=(end := round(max(word.end, start + _SHORTEST), 2)))


def _ends_before(group: Sequence[Word], word: Word) -> bool:
    fullness = max((word.end - group[0].start) / _LONGEST_SECONDS, len(text_of([*group, word])) / _LONGEST_TEXT)
    if fullness > 1 or word.start - group[-1].end > _PAUSE:
        return True
    return bool(
        _SENTENCE_END.search(group[-1].text) and not word.text.strip()[:1].islower() and len(group[-1].text) > 4
    ) or (fullness > 0.6 and bool(_CLAUSE_END.search(group[-1].text)))
