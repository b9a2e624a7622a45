"""From a file, a pipe, a data frame or Python's rows to a `Sheet`; and whether a file is a table at all."""

import contextlib
import os
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from plait._errors import InputError
from plait.formats._conllu import is_word_line
from plait.formats._lines import TextFile
from plait.formats._messages import mistake, refusal
from plait.formats._paths import FilePath, is_frame, is_path, suffix_of
from plait.formats._tables import objects
from plait.formats._tables.cells import cell_of, is_filled, name_key, stored_cell
from plait.formats._tables.delimited import GAPS, MOST_TITLE_ROWS, delimited, find_delimiter
from plait.formats._tables.header import Recogniser, holds_quantities, usual_width
from plait.formats._tables.sheet import Hints, Sheet
from plait.formats._tables.workbook import is_workbook, read_workbook

TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson")

_IN_MEMORY = "the data"
_UNREAD_SUFFIXES = (".xls", ".xlsb", ".ods", ".numbers", ".feather", ".sav", ".dta", ".rds")
_NAME = re.compile(r"[^\W\d][\w.-]*( [\w.-]+){0,2}")
_NAMES = re.compile(r"[\w.\"-]*([,;\t|][\w.\"-]+)+")


def opened(data: Any, hints: Hints) -> Any:
    """A `TextFile` for the path of one. Anything else is left as it is."""
    if is_path(data) and os.fspath(data).lower().endswith(_UNREAD_SUFFIXES):
        raise refusal(data, "plait does not read this format; save it as CSV or xlsx")
    return TextFile(data, hints.encoding) if is_path(data) and not _is_binary_table(data) else data


def _is_binary_table(path: FilePath) -> bool:
    return is_workbook(path) or suffix_of(path) == ".parquet"


def open_sheet(
    data: Any,
    hints: Hints,
    customary: Iterable[str] = (),
    recognise: Recogniser | None = None,
    *,
    single_spaces: bool = False,
) -> Sheet:
    """From a path, a `TextFile`, a data frame, or rows: dicts, sequences of values, or `(values, label)` pairs.

    The `customary` names of columns help to find the header. `single_spaces` may divide a table of numbers.
    """
    sheet = _sheet(opened(data, hints), hints, hints.keys(customary), recognise, single_spaces)
    sheet.copy = hints.copy
    return sheet


def _sheet(data: Any, hints: Hints, keys: set[str], recognise: Recogniser | None, single_spaces: bool) -> Sheet:
    if is_path(data) and suffix_of(data) == ".parquet":
        return Sheet(data, objects.parquet_records(data), True, of_objects=True)
    if is_path(data):
        return Sheet(data, read_workbook(data, hints.sheet), hints.header, keys, recognise)
    if hasattr(data, "features") and not hasattr(data, "columns"):
        return Sheet(_IN_MEMORY, objects.dataset_records(data), True, of_objects=True)
    if hasattr(data, "columns"):
        return Sheet(_IN_MEMORY, objects.frame_records(data), True, of_objects=True)
    if not isinstance(data, TextFile):
        return _of_rows(list(map(objects.flattened, data)))
    _check_kind(data)
    if holds_json(data):
        records = objects.keyed(data.path, objects.json_objects(data.path, data.lines()), stored_cell)
        return Sheet(data.path, records, True, of_objects=True)
    delimiter = find_delimiter(data.path, data.start, keys, single_spaces)
    return Sheet(data.path, delimited(data.path, data.lines(), delimiter), hints.header, keys, recognise, delimiter)


def _of_rows(rows: list[Any]) -> Sheet:
    if all(isinstance(row, Mapping) for row in rows):
        return Sheet(_IN_MEMORY, objects.keyed(_IN_MEMORY, enumerate(rows, 1), cell_of), True, of_objects=True)
    if strays := [row for row in rows if not isinstance(row, list)]:
        raise InputError(f"the rows must all be lists of values, or all dicts, but one is {strays[0]!r:.60}")
    records = ((number, list(map(cell_of, row))) for number, row in enumerate(rows, 1))
    return Sheet(_IN_MEMORY, records, False, of_objects=True)


def holds_json(file: TextFile) -> bool:
    first = file.first()[1]
    return objects.is_json_object(first) or (bool(first) and suffix_of(file.path) in (".jsonl", ".ndjson"))


def _is_one_json_value(first_line: str) -> bool:
    return first_line in ("[", "{") or first_line.startswith(('[{"', '["'))


def _check_kind(file: TextFile) -> None:
    for number, line in file.start:
        if is_word_line(line) and file.first()[1].startswith(("#", "1\t", "1-")) and "\t_" in line:
            raise mistake(file.path, number, "this is CoNLL-U, not a table; the task parse reads that")
        if "\0" in line:
            raise mistake(file.path, number, "this is not a table, or its --encoding is another, such as utf-16")
        if re.match(r"@(relation|attribute)\s", line, re.IGNORECASE):
            raise mistake(file.path, number, "this is ARFF, which plait does not read; save it as CSV")
    number, first = file.first()
    if _is_one_json_value(first):
        raise mistake(file.path, number, "this is one JSON value; save it as JSON Lines, with an object on each line")


def is_named_as_table(data: Any) -> bool:
    """Whether it is a data frame, or a path whose name says that it is a table."""
    return is_frame(data) or _is_binary_table(data) or suffix_of(data) in (*TABLE_SUFFIXES, ".json")


def is_table(data: Any, hints: Hints, customary: Collection[str]) -> bool:
    """Whether what has been `opened` is a table, where it could also be plain text."""
    if not isinstance(data, TextFile):
        return is_path(data) or is_frame(data)
    if hints.input == "table" or hints.given.get("text") or hints.header:
        return True
    if hints.input:
        return False
    if is_named_as_table(data.path) or holds_json(data) or _is_one_json_value(data.first()[1]):
        return True
    if len(data.start) == 1 and _NAMES.fullmatch(data.start[0][1]):  # What follows will tell.
        data.wait_for_more()
    lines = [line for _, line in data.start if line.strip()]
    if lines and hints.trained.width > 1 and all(line.count("\t") + 1 == hints.trained.width for line in lines):
        return True
    return bool(lines) and _starts_with_header(data, hints.keys(customary))


def _starts_with_header(file: TextFile, keys: Collection[str]) -> bool:
    """It names a column that is looked for; or it has a row of names, over rows that are plainly data."""
    if name_key(file.start[0][1].strip(' "')) in keys:
        return True
    delimiter, rows = find_delimiter(file.path, file.start, keys, False), list[list[str]]()
    with contextlib.suppress(InputError):  # The start may end within a quoted cell; or this is prose.
        rows.extend(cells for _, cells in delimited(file.path, file.start, delimiter) if is_filled(cells))
    if not rows or (width := usual_width(rows)) == 1:
        return False
    for i, cells in enumerate(rows[:MOST_TITLE_ROWS]):
        if len(cells) > 1 and not set(map(name_key, cells)).isdisjoint(keys) and not _is_prose(cells):
            return i == 0 or {len(row) for row in rows[i + 1 :]} == {len(cells)}
    header, *below = rows
    if delimiter == GAPS or not below or any(len(cells) != width for cells in rows) or _is_prose(header):
        return False
    columns = list(zip(header, zip(*below, strict=True), strict=True))
    if any(holds_quantities(column) and not holds_quantities([name]) for name, column in columns if name):
        return True
    are_names = all(map(_NAME.fullmatch, header[1:])) and (not header[0] or _NAME.fullmatch(header[0]))
    return bool(are_names) and any(_are_sentences(column) for _, column in columns)


def _is_prose(cells: list[str]) -> bool:
    """Whether they are the clauses of a sentence, with a space after each comma."""
    return all(cell.startswith(" ") for cell in cells[1:]) and any(len(cell.split()) > 1 for cell in cells)


def _are_sentences(column: Collection[str]) -> bool:
    return 2 * sum(len(cell.split()) > 3 for cell in column) > len(column)
