"""Lines of text as rows of cells, which a delimiter or aligned spaces divide."""

import contextlib
import functools
import importlib.util
import itertools
import re
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from plait._errors import InputError
from plait.formats._lines import LONGEST_LINE, Line
from plait.formats._messages import mistake
from plait.formats._paths import FilePath
from plait.formats._tables.cells import Record, is_filled, name_key
from plait.formats._tables.numbers import is_number

MOST_TITLE_ROWS = 10
ONE_COLUMN, SPACES, GAPS = "", " ", "  "  # Beside single characters, these stand for delimiters.

_MOST_LINES_IN_CELL = 1_000  # Of a table with one column, where nothing else tells a cell from a stray quote.
_SELDOM_QUOTED = ("\t", "|", ONE_COLUMN)
_GAP = re.compile(r" {2,}")
_WORD = re.compile(r'"((?:[^"]|"")*)"(?!\S)|([^ \t]+)')
_RULE = re.compile(r"[-=+|: \t]*[-=]{3}[-=+|: \t]*")  # A line that is drawn under a header.
_COMMA_BETWEEN_CELLS = re.compile(r"(?<!\d),|,(?!\d)")


def find_delimiter(path: FilePath, sample: list[Line], names: Collection[str], single_spaces: bool) -> str:
    """The one that divides the most rows evenly, of those that give a header one of the `names`, if any does."""

    def rows_by(delimiter: str) -> list[list[str]]:
        rows: list[list[str]] = []
        with contextlib.suppress(InputError):  # The sample may end within a quoted cell.
            rows.extend(cells for _, cells in delimited(path, sample, delimiter) if is_filled(cells))
        return rows

    tables = {delimiter: rows_by(delimiter) for delimiter in ["\t", ";", ",", "|", GAPS, *[SPACES] * single_spaces]}
    evenness = {delimiter: _evenness(rows) for delimiter, rows in tables.items()}
    if not any(_COMMA_BETWEEN_CELLS.search(line) for _, line in sample):  # They may all be decimal commas.
        evenness[","] *= 0.999
    if single_spaces:  # Any line of prose has them.
        evenness[SPACES] *= 0.998 * any(map(is_number, itertools.chain.from_iterable(tables[SPACES])))
    for spaces in GAPS, SPACES:
        if evenness.get(spaces, 0) < 0.5:
            evenness[spaces] = 0

    def has_name(cells: list[str]) -> bool:
        return not set(map(name_key, cells)).isdisjoint(names)

    found = [delimiter for delimiter in tables if evenness[delimiter]]
    named = [d for d in found if any(len(cells) > 1 and has_name(cells) for cells in tables[d][:MOST_TITLE_ROWS])]
    if any(map(has_name, rows_by(ONE_COLUMN)[:1])) and not any(evenness[d] >= 0.5 for d in named):
        return ONE_COLUMN
    return max(named or found, key=evenness.__getitem__, default=ONE_COLUMN)


def _evenness(rows: list[list[str]]) -> float:
    widths = Counter(map(len, rows))
    return max((count for width, count in widths.items() if width > 1), default=0) / (len(rows) or 1)


def delimited(path: FilePath, lines: Iterable[Line], delimiter: str) -> Iterator[Record]:
    if delimiter in ("|", SPACES, GAPS):
        lines = (line for line in lines if not _RULE.fullmatch(line[1]))
    if delimiter == GAPS:
        return ((number, _GAP.split(line.strip())) for number, line in lines)
    if delimiter == SPACES:
        return ((number, [a.replace('""', '"') or b for a, b in _WORD.findall(line)]) for number, line in lines)
    records = iter(_Quotable(path, lines, delimiter))
    if delimiter == "|":
        return ((number, [cell.strip(" ") for cell in cells]) for number, cells in records)
    return records


class _Quotable:
    """Rows in which a quoted cell may hold delimiters and line breaks.

    But many a TSV has no quoting, so there a line that is a whole row as it stands may start a cell with a bare `"`.
    """

    def __init__(self, path: FilePath, lines: Iterable[Line], delimiter: str) -> None:
        self.path, self.delimiter, self.separator = path, delimiter, delimiter or "\0"
        self.source, self.looked_at = iter(lines), deque[Line]()
        self.width = 1 if delimiter == ONE_COLUMN else 0  # Of the widest row so far, titles aside.

    def __iter__(self) -> Iterator[Record]:
        for number, line in self._lines():
            cells = self._unquoted(number, line) if '"' in line else line.split(self.separator)
            if len(cells) > 1:
                self.width = max(self.width, len(cells))
            yield number, cells

    def _lines(self) -> Iterator[Line]:
        while line := self.looked_at.popleft() if self.looked_at else next(self.source, None):
            yield line

    def _unquoted(self, number: int, line: str) -> list[str]:
        plain = line.split(self.separator)
        if not self.width and len(plain) > 1:
            self.width = len(plain)
        is_whole = self.delimiter in _SELDOM_QUOTED and len(plain) == self.width
        try:
            cells = _cells([line], self.separator)
        except _csv().Error as error:
            is_open = "end of data" in str(error)
            if is_whole and not (is_open and self._goes_on()):
                return plain
            following = (text for _, text in self._lines())
            return _long_row(self.path, number, itertools.chain([line], following), self.separator)
        return plain if is_whole and len(cells) != self.width else cells

    def _goes_on(self) -> bool:
        """Whether a quote that is open at the end of a line is that of a cell with a line break."""
        if self.delimiter == ONE_COLUMN:
            return self._closes_soon()
        while not any(text.strip() for _, text in self.looked_at) and (following := next(self.source, None)):
            self.looked_at.append(following)
        return any(text.count(self.separator) + 1 != self.width for _, text in self.looked_at if text.strip())

    def _closes_soon(self) -> bool:
        """Whether the next quote that is not doubled ends its line."""
        for i in range(_MOST_LINES_IN_CELL):
            self.looked_at.extend(itertools.islice(self.source, i == len(self.looked_at)))
            if i == len(self.looked_at):
                break
            if '"' in (rest := self.looked_at[i][1].replace('""', "")):
                return rest.index('"') == len(rest) - 1
        return False


@functools.cache
def _csv() -> Any:
    """A copy of the module behind `csv`, so that the limit on a cell's length is raised for plait alone."""
    spec = importlib.util.find_spec("_csv")
    assert spec and spec.loader
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    module.field_size_limit(LONGEST_LINE)
    return module


def _cells(lines: Iterable[str], separator: str) -> list[str]:
    texts = (line.replace("\r", " ") + "\n" for line in lines)
    cells: list[str] = next(_csv().reader(texts, delimiter=separator, skipinitialspace=separator != "\t", strict=True))
    return cells


def cells_in(line: str, delimiter: str) -> list[str]:
    """Those of one line, in which a quote that is not closed is text."""
    try:
        return _cells([line], delimiter)
    except _csv().Error:
        return line.split(delimiter)


def _long_row(path: FilePath, number: int, lines: Iterable[str], separator: str) -> list[str]:
    try:
        return _cells(lines, separator)
    except _csv().Error:
        cause = 'a cell that starts with " does not end with one; put the whole cell in quotes, and double those in it'
        raise mistake(path, number, cause) from None
