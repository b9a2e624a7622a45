"""How a table writes its numbers and its dates: as the user says, as the table shows, or as in training."""

from collections.abc import Sequence
from typing import NamedTuple

from plait.formats._tables.dates import days_in, orders_shown
from plait.formats._tables.numbers import likely_mark, marks_shown, number_in

DECIMAL_MARKS = {"point": ".", "comma": ",", ".": ".", ",": ","}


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
    """A table that is divided as the training table was is read as that was, so no row's reading turns on another."""
    is_alike = not delimiter or not trained.delimiter or delimiter == trained.delimiter
    marks, orders = marks_shown(columns), orders_shown(columns)
    if is_alike:
        marks |= {trained.decimal_mark} if trained.decimal_mark else set()
        orders |= {trained.date_order} if trained.date_order else set()
    mark = _only(marks) if marks else likely_mark(columns, delimiter or trained.delimiter)
    return Notation(delimiter, DECIMAL_MARKS[decimal] if decimal else mark, dates or _only(orders), trained.percent)


def _only(choices: set[str]) -> str | None:
    return min(choices) if len(choices) == 1 else None
