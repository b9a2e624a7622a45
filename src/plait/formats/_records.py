"""The rows of a table's file, as cells of text: CSV, TSV, JSON Lines and Excel workbooks."""

import contextlib
import csv
import io
import itertools
import json
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from typing import Any

from plait._errors import InputError, needs
from plait.formats._text import LONGEST_LINE, FilePath, mistake, name_of, open_bytes, quoted

Line = tuple[int, str]
Record = tuple[int, list[str]]  # The line on which it starts, and its cells.

SAMPLE = 1_000  # The rows from which a table's layout is told.

csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))


def cell_of(value: Any) -> str:
    """A value from a workbook, from JSON or from Python, as CSV would hold it."""
    if isinstance(value, str):
        return value
    if value is None or repr(value) in ("nan", "<NA>", "NaT") or str(value) == "nan":
        return ""
    return str(value).removesuffix(".0")


def as_pair(item: Any, what: str) -> tuple[Any, Any]:
    """An example as Python gives it."""
    if not isinstance(item, tuple | list) or len(item) != 2:
        raise InputError(f"an example is a pair of {what}, not {' '.join(repr(item).split()):.60}")
    return item[0], item[1]


def find_delimiter(path: FilePath, sample: list[Line]) -> str:
    """The one that divides the most rows evenly. Commas come last, since they may be in the texts and the numbers."""

    def evenness(delimiter: str) -> float:
        widths: Counter[int] = Counter()
        with contextlib.suppress(InputError):  # The sample may end within a quoted cell.
            widths.update(len(cells) for _, cells in delimited(path, sample, delimiter) if "".join(cells).strip())
        even = max((count for width, count in widths.items() if width > 1), default=0)
        return even / (widths.total() + 1)

    return max("\t;,", key=evenness)


def delimited(path: FilePath, lines: Iterable[Line], delimiter: str) -> Iterator[Record]:
    """A quoted cell may hold delimiters and line breaks.

    But many a TSV has no quoting, so there a line that is a whole row as it stands may start a cell with a bare `"`.
    """
    source, ahead, width = iter(lines), deque[Line](), 0

    def take() -> Iterator[Line]:
        while line := ahead.popleft() if ahead else next(source, None):
            yield line

    def next_line_is_whole() -> bool:
        while not any(text.strip() for _, text in ahead) and (line := next(source, None)):
            ahead.append(line)
        return all(text.count("\t") + 1 == width for _, text in ahead if text.strip())

    for number, line in take():
        cells = line.split(delimiter)
        if '"' in line:
            whole = delimiter == "\t" and len(cells) == (width := width or len(cells) * (len(cells) > 1))
            try:
                unquoted = _record([line], delimiter)
                cells = cells if whole and len(unquoted) != width else unquoted
            except csv.Error as error:
                if not whole or ("end of data" in str(error) and not next_line_is_whole()):
                    cells = _long_record(path, number, itertools.chain([line], (text for _, text in take())), delimiter)
        if len(cells) > 1 and (not width or len(cells) > width):
            width = len(cells)
        yield number, cells


def _record(lines: Iterable[str], delimiter: str) -> list[str]:
    texts = (line.replace("\r", " ") + "\n" for line in lines)
    return next(csv.reader(texts, delimiter=delimiter, skipinitialspace=delimiter != "\t", strict=True))


def _long_record(path: FilePath, number: int, lines: Iterable[str], delimiter: str) -> list[str]:
    try:
        return _record(lines, delimiter)
    except csv.Error:
        cause = 'a cell that starts with " does not end with one; put the whole cell in quotes, and double those in it'
        raise mistake(path, number, cause) from None


def is_json_object(line: str) -> bool:
    return line.lstrip().startswith(('{"', '{ "')) and line.rstrip().endswith("}")


def json_objects(path: FilePath, lines: Iterable[Line]) -> Iterator[tuple[int, dict[str, Any]]]:
    """Numbers keep their spelling, since they may be labels."""
    for number, line in lines:
        if line.strip():
            try:
                item = json.loads(line, parse_int=str, parse_float=str, strict=False)
            except (ValueError, RecursionError):
                item = None
            if not isinstance(item, dict):
                raise mistake(path, number, f"expected one JSON object on each line, but found {quoted(line)}")
            yield number, item


def keyed(source: FilePath, items: Iterator[tuple[int, Any]]) -> Iterator[Record]:
    """A header, and then the rows, from mappings of a column's name to its value. A key may be left out."""
    sample = list(itertools.islice(items, SAMPLE))
    keys = dict.fromkeys(key for _, item in sample for key in item)
    yield 0, list(map(str, keys))
    for number, item in itertools.chain(sample, items):
        if new := [key for key in item if key not in keys]:
            raise mistake(source, number, f"the first {SAMPLE:,} rows have no key {quoted(str(new[0]))}; add it to one")
        yield number, [cell_of(item.get(key)) for key in keys]


def workbook(path: FilePath) -> Iterator[Record]:
    """The first sheet that has anything on it, with the values of its formulas."""
    with needs("openpyxl", "excel", f"{name_of(path)}: reading a workbook"):
        import openpyxl
    with open_bytes(path) as stream:
        book = openpyxl.load_workbook(io.BytesIO(stream.read()), read_only=True, data_only=True)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Some programs write wrong ones.
            rows = [list(map(cell_of, row)) for row in sheet.iter_rows(values_only=True)]
            if any(map(any, rows)):
                width = max(map(len, rows))
                yield from ((number, row + [""] * (width - len(row))) for number, row in enumerate(rows, 1))
                return
