"""The files that word vectors are judged by: pairs of words with their similarity, and analogies."""

import csv
import itertools
import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from plait.formats._numbers import is_missing
from plait.formats._prose import split_tokens
from plait.formats._text import FilePath, emptiness, mistake, read_lines

_MOST_COLUMNS = 24  # Enough for each rater to have one, and too few for a word vector.
_FAILED_NUMBER = re.compile(r"-?inf(inity)?|#.+[!?]", re.IGNORECASE)


class Question(NamedTuple):
    """Two words and their similarity; or four, of which the first is to the second as the third is to the last."""

    words: tuple[str, ...]
    similarity: float | None = None
    section: str = ""


def read_questions(path: FilePath, encoding: str) -> Iterator[Question]:
    """A file holds pairs if one of its first rows has a number after two words. Titles and a heading may lead."""
    lines = ((number, line.strip()) for number, line in read_lines(path, encoding))
    lines = ((number, line) for number, line in lines if line.strip("\t;, ") and not line.startswith("#"))
    if not (start := list(itertools.islice(lines, 10))):
        raise emptiness(path, "pairs of words with their similarity, or analogies")
    scored = [_similarity(_fields(line)) is not None for _, line in start]
    starts_with_four_words = not scored[0] and _is_title(start[0][1]) and len(_fields(start[0][1])) == 4
    if start[0][1].startswith(":") or not any(scored) or (starts_with_four_words and not all(scored[1:])):
        return _analogies(itertools.chain(start, lines), path)
    first = next(i for i, (_, line) in enumerate(start) if scored[i] or not _is_title(line))
    is_heading = not scored[first] and _could_name_columns(_fields(start[first][1]))
    return _pairs(itertools.chain(start[first + is_heading :], lines), path)


def _is_title(line: str) -> bool:
    return not any(delimiter in line.rstrip("\t;,") for delimiter in "\t;,")


def _could_name_columns(fields: list[str]) -> bool:
    """A pair whose similarity is missing, or is a spreadsheet's error, must not pass for a heading."""
    names = list(filter(None, fields[2:]))
    return bool(names) and not any(is_missing(name) or _FAILED_NUMBER.fullmatch(name) for name in names)


def _fields(line: str) -> list[str]:
    for delimiter in "\t;,":
        if line.count(delimiter) >= 2:
            fields = line.split("\t") if delimiter == "\t" else next(csv.reader([line[:10_000]], delimiter=delimiter))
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


def _pairs(lines: Iterator[tuple[int, str]], path: FilePath) -> Iterator[Question]:
    for number, line in lines:
        if (similarity := _similarity(fields := _fields(line))) is None or len(fields) > _MOST_COLUMNS:
            raise mistake(path, number, "expected two words and their similarity")
        is_numbered = fields[0][-1:].isdecimal() and _similarity(fields[:3]) is None  # As R and pandas save a table.
        yield Question(tuple(fields[is_numbered : is_numbered + 2]), similarity)


def _analogies(lines: Iterator[tuple[int, str]], path: FilePath) -> Iterator[Question]:
    section = ""
    for number, line in lines:
        if line.startswith(":"):
            section = line[1:].strip()
        elif len(fields := _fields(line)) == 4:
            yield Question(tuple(fields), None, section)
        else:
            raise mistake(path, number, "expected the four words of an analogy, or two words and their similarity")
