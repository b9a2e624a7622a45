"""How a table writes its numbers and its dates: as the user says, as the table shows, or as in training."""

from collections.abc import Sequence
from typing import NamedTuple

from plait.formats._tables.dates import days_in, orders_shown
from plait.formats._tables.numbers import likely_mark, marks_shown, number_in, suggests_thousands

DECIMAL_MARKS = {"point": ".", "comma": ",", ".": ".", ",": ","}
_USUAL_MARKS = {";": ",", ",": "."}  # For these delimiters.


class Notation(NamedTuple):
    """What is None is not known, and a cell that turns on it is refused."""

    delimiter: str = ""
    decimal_mark: str | None = None
    date_order: str | None = None
    percent: float = 100
    """What a number before a percent sign is divided by."""

    def number(self, cell: str) -> float | None:
        return number_in(cell, self.decimal_mark, self.percent)

    def days(self, cell: str) -> float | None:
        return days_in(cell, self.date_order)


def find_notation(
    columns: Sequence[Sequence[str]], delimiter: str, decimal: str | None, dates: str | None, trained: Notation
) -> Notation:
    """What training found holds, so that no row's reading turns on another, unless this table plainly differs."""
    is_alike = not delimiter or not trained.delimiter or delimiter == trained.delimiter
    orders = orders_shown(columns) | ({trained.date_order} if trained.date_order and is_alike else set())
    mark = DECIMAL_MARKS[decimal] if decimal else _decimal_mark(columns, delimiter, trained, is_alike)
    return Notation(delimiter, mark, dates or _only(orders), trained.percent)


def _decimal_mark(columns: Sequence[Sequence[str]], delimiter: str, trained: Notation, is_alike: bool) -> str | None:
    shown, usual = marks_shown(columns), _USUAL_MARKS.get(delimiter)
    if trained.decimal_mark and (is_alike or usual in (None, trained.decimal_mark)):
        return _only(shown | {trained.decimal_mark})
    if not shown:
        return None if trained.decimal_mark else likely_mark(columns, delimiter or trained.delimiter)
    mark = _only(shown)  # But coordinates may have a point, in a table whose prices have it for thousands.
    return None if mark and mark != usual and any(suggests_thousands(column, mark) for column in columns) else mark


def _only(choices: set[str]) -> str | None:
    return min(choices) if len(choices) == 1 else None
