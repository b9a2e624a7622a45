"""Tables: their columns' names, and rows of one width, from a file or from objects."""

import itertools
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from plait._errors import InputError
from plait.formats import _records
from plait.formats._conllu import is_word_line
from plait.formats._numbers import find_decimal_mark, is_missing, is_number, number_in
from plait.formats._records import SAMPLE, Line, Record
from plait.formats._text import FilePath, composed, emptiness, mistake, name_of, quoted, read_lines, refusal, suffix_of

Recogniser = Callable[[list[str]], bool | None]
"""Says that a row is the header, that it is data, or with None that it cannot tell."""

_MOST_TITLE_ROWS = 10
_NAMES_LISTED = 12


def key_of(name: str) -> str:
    """What the spellings of a column's name share."""
    return " ".join(composed(name).casefold().split())


class Sheet:
    """A table that is being read. Its `rows` can be gone through once; `sample` holds the first of them.

    With no header, the columns' `names` are their numbers from 1.
    """

    def __init__(
        self,
        source: FilePath,
        records: Iterable[Record],
        header: bool | None,
        recognise: Recogniser,
        delimiter: str = "",
    ) -> None:
        self.source, self.delimiter = source, delimiter
        records = iter(records)
        first = list(itertools.islice(records, SAMPLE))
        if not first:
            raise emptiness(source, "a table")
        at = None if header is False else _find_header([cells for _, cells in first], header, recognise)
        self.has_header = at is not None
        if at is None:
            self.names = [str(number + 1) for number in range(_usual_width([cells for _, cells in first]))]
        else:
            self.names, line, first = [name.strip() for name in first[at][1]], first[at][0], first[at + 1 :]
            if twice := [name for name, count in Counter(self.names).items() if name and count > 1]:
                raise mistake(source, line, f"two columns are named {quoted(twice[0])}; rename one")
        first = list(map(self._checked, first))
        self.sample = [cells for _, cells in first]
        self.rows = itertools.chain(first, map(self._checked, records))
        self._decimal_mark = find_decimal_mark(itertools.chain.from_iterable(self.sample), delimiter == ";")

    def _checked(self, record: Record) -> Record:
        (line, cells), width = record, len(self.names)
        if len(cells) == width:
            return record
        if "".join(cells[width:]).strip() or any(self.names[len(cells) :]):
            advice = "; put quotes around a cell that holds the delimiter" if len(cells) > width else ""
            raise mistake(self.source, line, f"expected {width} columns, but this row has {len(cells)}{advice}")
        return line, (cells + [""] * width)[:width]

    def filled_columns(self) -> list[int]:
        """All but the empty ones that spreadsheets leave at the sides."""
        return [
            i
            for i, name in enumerate(self.names)
            if (self.has_header and name) or any(r[i].strip() for r in self.sample)
        ]

    def named_columns(self) -> list[int]:
        """The filled ones, less a data frame's index, which has no name."""
        return [column for column in self.filled_columns() if self.names[column]]

    def first_of(self, names: Iterable[str]) -> int | None:
        """The column of the first of these names that it has."""
        return next((column for column in map(self.find, names) if column is not None), None)

    def find(self, name: str) -> int | None:
        """The column of this name, in any case."""
        if name in self.names:
            return self.names.index(name)
        return next((i for i, other in enumerate(self.names) if key_of(other) == key_of(name)), None)

    def column(self, name: str, option: str) -> int:
        """The column that the user has named or numbered."""
        if (found := self.find(name)) is not None:
            return found
        if name.isdecimal() and 1 <= int(name) <= len(self.names):
            return int(name) - 1
        raise self.refusal(f"there is no column {quoted(name)} for {option}")

    def refusal(self, cause: str, advice: str = "") -> InputError:
        """An error that lists the columns."""
        listed = ", ".join(map(quoted, self.names[:_NAMES_LISTED])) + (", ..." * (len(self.names) > _NAMES_LISTED))
        columns = (
            f"the columns are {listed}" if self.has_header else f"it has no header, and columns 1 to {len(self.names)}"
        )
        return InputError(f"{name_of(self.source)}: {cause}; {columns}" + (advice and f"; {advice}"))

    def number(self, cell: str, line: int) -> float | None:
        try:
            return number_in(cell, self._decimal_mark)
        except ValueError as error:
            raise mistake(self.source, line, str(error)) from None


def is_workbook(path: FilePath) -> bool:
    return os.fspath(path).lower().endswith((".xlsx", ".xlsm"))


def names_column(path: FilePath, encoding: str, name: str) -> bool:
    """Whether a file is named as a table, and has this name near its top."""
    if suffix_of(path) not in (".csv", ".tsv", ".jsonl"):
        return False
    start = (line for _, line in itertools.islice(read_lines(path, encoding), _MOST_TITLE_ROWS))
    cells = (cell.strip(' "{') for line in start for cell in line.translate(dict.fromkeys(b"\t;:", ",")).split(","))
    return key_of(name) in map(key_of, cells)


def read_sheet(
    path: FilePath, encoding: str, header: bool | None, recognise: Recogniser, lines: Iterator[Line] | None = None
) -> Sheet:
    """`lines` are those of the file, if it has been opened already."""
    if is_workbook(path):
        return Sheet(path, _filled(_records.workbook(path)), header, recognise)
    if os.fspath(path).lower().endswith((".xls", ".ods", ".numbers", ".parquet")):
        raise refusal(path, "plait does not read this format; save it as CSV or xlsx")
    lines = lines or read_lines(path, encoding)
    sample = list(itertools.islice(lines, SAMPLE))
    lines = itertools.chain(sample, lines)
    for number, line in sample[:50]:
        if is_word_line(line) and sample[0][1].startswith(("#", "1\t")) and "\t_" in line:
            raise mistake(path, number, "this is CoNLL-U, not a table; the task parse reads that")
        if "\0" in line:
            raise mistake(path, number, "this is not a table, or its --encoding is another, such as utf-16")
    number, first = next(((number, line.strip()) for number, line in sample if line.strip()), (1, ""))
    if first in ("[", "{") or first.startswith('[{"'):
        raise mistake(path, number, "this is one JSON value; save it as JSON Lines, with an object on each line")
    if _records.is_json_object(first):
        return Sheet(path, _records.keyed(path, _records.json_objects(path, lines)), True, lambda row: True)
    delimiter = _records.find_delimiter(path, sample[:200])
    return Sheet(path, _filled(_records.delimited(path, lines, delimiter)), header, recognise, delimiter)


def sheet_of(data: Any) -> Sheet:
    """From a data frame, or from rows: mappings by column, sequences of values, or `(values, label)` pairs."""
    source = "the data"
    rows = list(data.to_dict("records") if hasattr(data, "to_dict") else data)
    rows = [_flat(row) for row in rows]
    if all(isinstance(row, Mapping) for row in rows):
        return Sheet(source, _records.keyed(source, enumerate(rows, 1)), True, lambda row: True)
    if strays := [row for row in rows if not isinstance(row, list)]:
        raise InputError(f"the rows must all be lists of values, or all dicts, but one is {strays[0]!r:.60}")
    records = ((number, list(map(_records.cell_of, row))) for number, row in enumerate(rows, 1))
    return Sheet(source, records, False, lambda row: False)


def _filled(records: Iterable[Record]) -> Iterator[Record]:
    return (record for record in records if "".join(record[1]).strip())


def _flat(row: Any) -> Any:
    if not _is_sequence(row):
        return row
    if len(row := list(row)) == 2 and isinstance(row[0], Mapping):
        return {**row[0], "label": row[1]}
    return [*row[0], row[1]] if len(row) == 2 and _is_sequence(row[0]) else row


def _is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) == 1


def _usual_width(rows: Sequence[list[str]]) -> int:
    widths = Counter(map(len, rows))
    return max(widths, key=lambda width: (widths[width], width))


def _find_header(rows: list[list[str]], header: bool | None, recognise: Recogniser) -> int | None:
    """Its index among the rows. Any rows above it are titles."""
    width, filled = _usual_width(rows), [sum(bool(cell.strip()) for cell in cells) for cells in rows]
    for i, cells in enumerate(rows[:_MOST_TITLE_ROWS]):
        known = recognise(cells)
        if known is None and (len(cells) < width or 2 * filled[i] <= max(filled)):
            continue
        if known is None:
            known = _looks_like_header(cells, [row for row in rows[i + 1 :] if len(row) == len(cells)])
        return i if header or known else None
    return 0 if header else None


def _looks_like_header(cells: list[str], below: list[list[str]]) -> bool:
    """Names are not numbers or sentences, and they do not come again in their columns."""
    if len(cells) > 3 and cells == [str(number) for number in range(len(cells))]:
        return True  # The names that a data frame has when it is given none.
    columns = list(zip(cells, zip(*below[:200], strict=True), strict=False))
    numbers = [cell for cell in cells if is_number(cell)]
    if any(not is_number(cell) and not is_missing(cell) and _is_numeric(column) for cell, column in columns):
        return all(cell.strip().isdecimal() for cell in numbers)  # A name may be a year.
    if numbers or any(len(cell.split()) > 3 for cell in cells):
        return False
    return not any(cell.strip() and row[i].strip() == cell.strip() for row in below for i, cell in enumerate(cells))


def _is_numeric(column: Sequence[str]) -> bool:
    given = [cell for cell in column if not is_missing(cell)]
    return sum(map(is_number, given)) > 0.9 * len(given)
