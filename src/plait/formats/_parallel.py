"""Parallel text: a table of sources and targets, or two line-aligned files."""

import itertools
from collections.abc import Iterator
from typing import Any

from plait._errors import InputError
from plait.formats._corpus import as_line, lines_of, read_queries
from plait.formats._prose import tidied
from plait.formats._records import as_pair
from plait.formats._tables import Sheet, is_workbook, key_of, names_column, read_sheet, sheet_of
from plait.formats._text import FilePath, is_path, mistake, name_of, suffix_of

_NAMES = ("source", "target")
_TABLES = (".csv", ".tsv", ".jsonl", ".xlsx", ".xlsm")
_ADVICE = "name two columns source and target, or give a file of sources and, with --target, one of their translations"

_Line = tuple[FilePath, int, str]


def is_two_files(data: object) -> bool:
    return isinstance(data, tuple) and len(data) == 2 and all(map(is_path, data))


def files_of(data: Any) -> list[FilePath]:
    return list(data) if is_two_files(data) else [data] if is_path(data) else []


def read_parallel(
    data: Any, encoding: str, header: bool | None, most: int, by_characters: bool
) -> Iterator[tuple[str, str]]:
    """From a table's path, a tuple of two paths, a data frame or pairs. A text may have `most` tokens."""
    if is_two_files(data):
        pairs = _aligned(data[0], data[1], encoding)
    elif is_path(data):
        pairs = _rows(read_sheet(data, encoding, header, _recognise))
    elif hasattr(data, "to_dict"):
        pairs = _rows(sheet_of(data))
    else:
        pairs = itertools.starmap(_pair, enumerate(data, 1))
    for source, target in pairs:
        yield _checked(source, most, by_characters), _checked(target, most, by_characters)


def read_sources(data: Any, encoding: str, most: int, by_characters: bool) -> Iterator[str]:
    """A text for every line; but a file that is named as a table, and has a column `source`, gives that column."""
    lines: Iterator[_Line]
    if not is_path(data):
        lines = (("the data", number, line) for number, line in enumerate(lines_of(data), 1))
    elif is_workbook(data) or names_column(data, encoding, "source"):
        sheet = read_sheet(data, encoding, None, lambda row: "source" in map(key_of, row) or None)
        column = sheet.column("source", "the texts to translate")
        lines = ((data, number, cells[column]) for number, cells in sheet.rows)
    else:
        lines = _lines(data, encoding)
    return (_checked(line, most, by_characters) for line in lines)


def _checked(line: _Line, most: int, by_characters: bool) -> str:
    text = tidied(line[2])
    if (len(text) if by_characters else text.count(" ") + 1) > most:
        unit = "characters" if by_characters else "words"
        raise mistake(*line[:2], f"the text has more than the limit of {most:,} {unit}; divide it")
    return text


def _lines(path: FilePath, encoding: str) -> Iterator[_Line]:
    return ((path, number, line) for number, line in enumerate(read_queries(path, encoding), 1))


def _aligned(first: FilePath, second: FilePath, encoding: str) -> Iterator[tuple[_Line, _Line]]:
    """Blank lines at the end do not count; nor do those at the start, if the files then agree."""
    sides = [list(_lines(path, encoding)) for path in (first, second)]
    filled = [[i for i, (_, _, text) in enumerate(side) if text.strip()] or [0] for side in sides]
    ends, spans = [places[-1] + 1 for places in filled], [places[-1] - places[0] for places in filled]
    if spans[0] == spans[1] and ends[0] != ends[1] and len(sides[0]) != len(sides[1]):
        sides = [side[places[0] :] for side, places in zip(sides, filled, strict=True)]
    elif min(map(len, sides)) < max(ends):
        counts = f"{name_of(first)} has {ends[0]:,} lines, but {name_of(second)} has {ends[1]:,}"
        raise InputError(f"{counts}; each line of one must be the translation of the same line of the other")
    return (pair for pair in zip(*sides, strict=False) if pair[0][2].strip() or pair[1][2].strip())


def _recognise(row: list[str]) -> bool | None:
    """A row of two short texts looks like any header, so only the names themselves make one."""
    return None if sum(bool(cell.strip()) for cell in row) < 2 else bool(set(_NAMES) & set(map(key_of, row)))


def _rows(sheet: Sheet) -> Iterator[tuple[_Line, _Line]]:
    source, target = map(sheet.find, _NAMES)
    filled = sheet.named_columns()
    if source is None or target is None:
        is_prose = sheet.delimiter in (",", ";") and not sheet.has_header and suffix_of(sheet.source) not in _TABLES
        if len(filled) != 2 or is_prose:
            raise sheet.refusal("there is no telling which texts are sources and which are targets", _ADVICE)
        source, target = filled[::-1] if source == filled[1] or target == filled[0] else filled
    for number, cells in sheet.rows:
        yield (sheet.source, number, cells[source]), (sheet.source, number, cells[target])


def _pair(number: int, item: Any) -> tuple[_Line, _Line]:
    source, target = map(as_line, as_pair(item, "a source and its target"))
    return ("the data", number, source), ("the data", number, target)
