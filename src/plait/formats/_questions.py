"""The files that word vectors are judged by: pairs of words with their similarity, and analogies."""

import dataclasses
import itertools
import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from plait.formats._lines import Line, TextFile
from plait.formats._messages import emptiness, mistake
from plait.formats._paths import FilePath
from plait.formats._prose import split_tokens
from plait.formats._tables.delimited import cells_in
from plait.formats._tables.numbers import is_missing
from plait.formats._tables.opening import holds_json, open_sheet, opened
from plait.formats._tables.sheet import Hints

_MOST_COLUMNS = 24  # Enough for each rater to have one, and too few for a word vector.
_FAILED_NUMBER = re.compile(r"-?inf(inity)?|#.+[!?]", re.IGNORECASE)
_NUMBERED = re.compile(r"[^\W\d_]+[ _]?\d|(word|term|w)[ _]?[a-d]|[0-4]", re.IGNORECASE)
_LETTERS = re.compile(r"a b c (d|answer|expected|target|solution)|a a\S+ b b\S+|first second third (fourth|answer)")


class Question(NamedTuple):
    """Two words and their similarity; or four, of which the first is to the second as the third is to the last."""

    words: tuple[str, ...]
    similarity: float | None = None
    section: str = ""


def read_questions(data: Any, hints: Hints) -> Iterator[Question]:
    """A file holds pairs if one of its first rows has a number after two words. Titles and a heading may lead."""
    path, written = _lines(data, hints)
    lines = ((number, line.strip()) for number, line in written if line.strip("\t;, ") and not line.startswith("#"))
    if not (start := list(itertools.islice(lines, 10))):
        raise emptiness(path, "pairs of words with their similarity, or analogies")
    scored = [_similarity(_fields(line)) is not None for _, line in start]
    starts_with_four_words = not scored[0] and _is_title(start[0][1]) and len(_fields(start[0][1])) == 4
    if start[0][1].startswith(":") or not any(scored) or (starts_with_four_words and not all(scored[1:])):
        is_heading = _heads_analogies(_fields(start[0][1])) if hints.header is None else hints.header
        return _analogies(itertools.chain(start[is_heading:], lines), path)
    first = next(i for i, (_, line) in enumerate(start) if scored[i] or not _is_title(line))
    is_heading = not scored[first] and _could_name_columns(_fields(start[first][1]))
    return _pairs(itertools.chain(start[first + is_heading :], lines), path)


def _lines(data: Any, hints: Hints) -> tuple[FilePath, Iterator[Line]]:
    """Text may have sections and comments between its rows. Any other table is read as if it had tabs."""
    if isinstance(data := opened(data, hints), TextFile) and not holds_json(data):
        return data.path, data.lines()
    sheet = open_sheet(data, dataclasses.replace(hints, header=False))
    return sheet.source, ((number, "\t".join(cells)) for number, cells in sheet.rows(sheet.named_columns()))


def _heads_analogies(fields: list[str]) -> bool:
    """Whether they are names for the four places, such as `a b c d`, `a a* b b*` or `word1` to `word4`."""
    names = " ".join(fields).lower()
    is_numbered = len(fields) == 4 and all(_NUMBERED.fullmatch(field) for field in fields[:3])
    return is_numbered or bool(_LETTERS.fullmatch(names))


def _is_title(line: str) -> bool:
    return not any(delimiter in line.rstrip("\t;,") for delimiter in "\t;,")


def _could_name_columns(fields: list[str]) -> bool:
    """A pair whose similarity is missing, or is a spreadsheet's error, must not pass for a heading."""
    names = list(filter(None, fields[2:]))
    return bool(names) and not any(is_missing(name) or _FAILED_NUMBER.fullmatch(name) for name in names)


def _fields(line: str) -> list[str]:
    for delimiter in "\t;,":
        if line.count(delimiter) >= 2:
            fields = line.split("\t") if delimiter == "\t" else cells_in(line, delimiter)
            return [re.sub(r'^"(.+)"$', r"\1", field.strip()) for field in fields]
    return split_tokens(line)


def _similarity(fields: list[str]) -> float | None:
    """The first number after the words; SimLex-999 has a part of speech before it."""
    for field in fields[2:]:
        try:
            if math.isfinite(number := float(field.replace(",", "."))):
                return number
        except ValueError:
            continue
    return None


def _pairs(lines: Iterator[Line], path: FilePath) -> Iterator[Question]:
    for number, line in lines:
        if (similarity := _similarity(fields := _fields(line))) is None or len(fields) > _MOST_COLUMNS:
            raise mistake(path, number, "expected two words and their similarity")
        is_numbered = fields[0][-1:].isdecimal() and _similarity(fields[:3]) is None  # As R and pandas save a table.
        if all(words := tuple(fields[is_numbered : is_numbered + 2])):  # A row of totals has no second word.
            yield Question(words, similarity)


def _analogies(lines: Iterator[Line], path: FilePath) -> Iterator[Question]:
    section = ""
    for number, line in lines:
        if line.startswith(":"):
            section = line[1:].strip("\t;, ")
        elif len(fields := _fields(line.rstrip("\t;,"))) == 4:
            yield Question(tuple(fields), None, section)
        else:
            raise mistake(path, number, "expected the four words of an analogy, or two words and their similarity")
