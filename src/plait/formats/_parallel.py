"""Parallel text: a table of sources and targets, or two line-aligned files."""

import os
import re
import statistics
from collections.abc import Iterable, Iterator
from typing import Any

from plait._errors import InputError
from plait.formats._corpus import as_line
from plait.formats._languages import names_language
from plait.formats._lines import TextFile
from plait.formats._messages import mistake
from plait.formats._paths import FilePath, name_of, suffix_of
from plait.formats._prose import each_text, tidied
from plait.formats._tables.cells import as_pair, name_key
from plait.formats._tables.delimited import GAPS
from plait.formats._tables.header import Rows, holds_quantities
from plait.formats._tables.opening import TABLE_SUFFIXES, open_sheet
from plait.formats._tables.sheet import Columns, Hints, Sheet

SOURCE_NAMES, _TARGET_NAMES = ("source", "src"), ("target", "tgt")

_SIDE = re.compile(
    r"source|src|target|tgt|trg|input|output|original|translation|text|sentence|lemma|form|question|answer|reference|ref"
    r"|l[12]|front|back|singular|plural|word|pronunciation"
)
_ATTRIBUTION = re.compile(r"CC[- ]?(BY|0)|https?://|©|Attribution|Copyright", re.IGNORECASE)
_ADVICE = "name them with --text and --label, or give a file of sources and, with --target, one of their translations"

Side = tuple[FilePath, int, str]  # A text, after its file and its line.


def checked(side: Side, most: int, by_characters: bool) -> str:
    text = tidied(side[2])
    if (len(text) if by_characters else text.count(" ") + 1) > most:
        unit = "characters" if by_characters else "words"
        raise mistake(*side[:2], f"the text has more than the limit of {most:,} {unit}; divide it")
    return text


def pairs_of(items: Iterable[Any]) -> Iterator[tuple[Side, Side]]:
    for number, item in enumerate(items, 1):
        source, target = map(as_line, as_pair(item, "a source and its target"))
        yield ("the data", number, source), ("the data", number, target)


def read_aligned(first: FilePath, second: FilePath, encoding: str) -> Iterator[tuple[Side, Side]]:
    """Blank lines at the end do not count; nor do those at the start, if the files then agree."""
    sides = [[(path, *line) for line in each_text(TextFile(path, encoding)) if line] for path in (first, second)]
    filled = [[i for i, (_, _, text) in enumerate(side) if text.strip()] or [0] for side in sides]
    ends, spans = [places[-1] + 1 for places in filled], [places[-1] - places[0] for places in filled]
    if spans[0] == spans[1] and ends[0] != ends[1] and len(sides[0]) != len(sides[1]):
        sides = [side[places[0] :] for side, places in zip(sides, filled, strict=True)]
    elif min(map(len, sides)) < max(ends):
        counts = f"{name_of(first)} has {ends[0]:,} lines, but {name_of(second)} has {ends[1]:,}"
        raise InputError(f"{counts}; each line of one must be the translation of the same line of the other")
    return (pair for pair in zip(*sides, strict=False) if pair[0][2].strip() or pair[1][2].strip())


def read_pairs(data: Any, hints: Hints) -> tuple[Iterator[tuple[Side, Side]], Columns]:
    """From a table's path, or a data frame."""
    sheet = open_sheet(data, hints, (), heads_pairs)
    source, target = _columns(sheet, hints)
    rows = sheet.rows([source, target])
    pairs = (((sheet.source, number, cells[0]), (sheet.source, number, cells[1])) for number, cells in rows)
    return pairs, sheet.columns(text=source, label=target)


def heads_pairs(row: list[str], below: Rows) -> bool | None:
    """Two short texts look like any header. So it must name languages or sides, or be words over sentences."""
    if len(names := [name_key(cell) for cell in row if cell.strip()]) < 2:
        return None
    are_words = all(re.fullmatch(r"[\w-]+", name) for name in names)
    languages, sides = set(filter(names_language, names)), set(filter(_names_side, names))
    if len(languages | sides) >= 2 or (are_words and any(len(name) > 3 for name in languages) and row[0].istitle()):
        return True
    lengths = [min(len(cell.split()) for cell in cells[:2]) for cells in below]
    return are_words and len(lengths) > 1 and statistics.quantiles(lengths, n=50)[0] > 2


def _names_side(name: str) -> bool:
    return all(map(_SIDE.fullmatch, re.split(r"[ _-]", name)))


def _columns(sheet: Sheet, hints: Hints) -> tuple[int, int]:
    source, target = sheet.column_for("text", hints, SOURCE_NAMES), sheet.column_for("label", hints, _TARGET_NAMES)
    if source is None or target is None:
        texts = sheet.named_columns()
        if len(texts) > 2:
            texts = [i for i in texts if i in (source, target) or not _is_aside([row[i] for row in sheet.sample])]
        is_prose = sheet.delimiter in (",", ";", GAPS) and not sheet.has_header and not hints.given
        if len(texts) != 2 or (is_prose and suffix_of(os.fspath(sheet.source)) not in TABLE_SUFFIXES):
            raise sheet.refusal("there is no telling which texts are sources and which are targets", _ADVICE)
        source, target = texts[::-1] if source == texts[1] or target == texts[0] else texts
    if source == target:
        raise sheet.refusal("the sources and the targets are in one column", _ADVICE)
    return source, target


def _is_aside(column: list[str]) -> bool:
    """Whether it numbers or scores the pairs, or says where they come from."""
    return holds_quantities(column) or all(_ATTRIBUTION.search(cell) for cell in column if cell.strip())
