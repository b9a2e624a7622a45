"""Rows of totals and averages, which spreadsheets have among their data. They are known by their numbers."""

import logging
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from plait.formats._paths import FilePath, name_of
from plait.formats._tables.cells import Record, Uncomputed, is_filled
from plait.formats._tables.header import Rows, holds_quantities
from plait.formats._tables.numbers import likely_mark, marks_shown, number_in

_TOTAL = re.compile(
    r"\b(sub)?(tota(l|ls|le|al|lt|les)|sum(me|ma|a|s)?|somme|soma|gesamt\w*|insgesamt|ergebnis|razem|toplam|yhteensä"
    r"|итого|всего|σύνολο|all|count)\b|合计|总计|合計|합계",
    re.IGNORECASE,
)
_AVERAGE = re.compile(r"\W*(average|avg|mean|mittelwert|durchschnitt|moyenne|promedio)\W*", re.IGNORECASE)
_SUMMING = re.compile(r"=(?:SUM|SUBTOTAL|AVERAGE|COUNTA?)\((?:\d+,)?\$?([A-Z])\$?\d+:\$?\1\$?\d+\)")
_MOST_COLUMNS, _LONGEST_CAPTION = 8, 30
_ROUNDING = 0.003  # How far a total may be from the sum of the rounded numbers above it.


@dataclass
class _Sum:
    total: float = 0.0
    addends: int = 0  # Those that are not zero.
    largest: float = 0.0

    def add(self, value: float) -> None:
        self.total += value
        self.addends += value != 0
        if abs(value) > self.largest:
            self.largest = abs(value)

    def support(self, value: float) -> int:
        """How many numbers add up to this one, if they do."""
        return self.addends if math.isclose(value, self.total, rel_tol=_ROUNDING) else 0


@dataclass
class _Column:
    place: int
    count: int = 0
    whole: _Sum = field(default_factory=_Sum)
    part: _Sum = field(default_factory=_Sum)  # Since the last subtotal.

    def dwarfed_by(self, value: float) -> bool:
        return self.count > 5 and value > 3 * self.whole.largest


_Found = Sequence[tuple[_Column, float]]


class Totals:
    """It follows the columns of numbers down a table, of which `sample` has the first rows."""

    def __init__(self, source: FilePath, sample: Rows) -> None:
        self.source, self.sample, self.rows = source, sample, 0
        cells = list(zip(*sample, strict=True))
        places = [i for i, column in enumerate(cells) if holds_quantities(column[:-2] or column[:1])][-_MOST_COLUMNS:]
        numeric = [cells[i] for i in places]
        self.mark = min(marks_shown(numeric), default=likely_mark(numeric, "")) or ","
        self.columns = list(map(_Column, places))

    def emptied_in(self, records: Iterable[Record], to_answer: bool) -> Iterator[Record]:
        """The records, with each row of totals emptied. One that may be data is a total only if no data follows it.

        A row that is `to_answer` does no harm if it is a total, so only the plainest at the very end are emptied.
        """
        held: list[Record] = []
        for line, row in records:
            found = self._numbers(row)
            is_plain = self._is_total(row, found)
            if is_plain and not to_answer:
                yield from map(self._emptied, [*held, (line, row)])
                held.clear()
                for column in self.columns:
                    column.part = _Sum()
            elif is_plain or (held and not is_filled(row)) or (not to_answer and self._may_be_total(row, found)):
                held.append((line, row))
            else:
                for record in held:
                    self._count(record[1], self._numbers(record[1]))
                self._count(row, found)
                yield from [*held, (line, row)]
                held.clear()
        yield from map(self._emptied, held)

    def _numbers(self, row: list[str]) -> _Found:
        values = ((column, number_in(row[column.place], self.mark)) for column in self.columns)
        return [(column, value) for column, value in values if value is not None]

    def _count(self, row: list[str], found: _Found) -> None:
        self.rows += is_filled(row)
        for column, value in found:
            column.count += 1
            column.whole.add(value)
            column.part.add(value)

    def _is_total(self, row: list[str], found: _Found) -> bool:
        """It has a word such as Total and some sums; or a sum that is too long to be chance; or a formula for one."""
        if Uncomputed in map(type, row) and any(_sums_own_column(cell, place) for place, cell in enumerate(row)):
            return True
        if not self.rows:
            return _says_total(row) and any(self._sums_the_rest(column, value) for column, value in found)
        if not any(abs(value) > column.part.largest for column, value in found):
            return False
        supports = [max(column.whole.support(value), column.part.support(value)) for column, value in found]
        return (sum(supports) >= 3 and _says_total(row)) or self._has_long_sum(found, 10)

    def _may_be_total(self, row: list[str], found: _Found) -> bool:
        if self._has_long_sum(found, 5):
            return True
        if not found:
            return self.rows > 3 and str(self.rows) in row and _says_total(row)
        if any(column.whole.support(value) > 1 or column.dwarfed_by(value) for column, value in found):
            return _says_total(row)
        are_means = (math.isclose(value * column.count, column.whole.total, rel_tol=0.01) for column, value in found)
        return len(found) > 1 and self.rows > 2 and all(are_means) and any(map(_AVERAGE.fullmatch, row))

    def _has_long_sum(self, found: _Found, addends: int) -> bool:
        sums = ((column.whole, value) for column, value in found)
        return any(abs(value) > 2 * whole.largest and whole.support(value) >= addends for whole, value in sums)

    def _sums_the_rest(self, column: _Column, value: float) -> bool:
        rest = [number_in(row[column.place], self.mark) or 0 for row in self.sample[1:]]
        return len(rest) > 2 and value > 2 * max(rest) and value >= (1 - _ROUNDING) * sum(rest)

    def _emptied(self, record: Record) -> Record:
        line, row = record
        if is_filled(row):
            logging.getLogger("plait").warning(f"{name_of(self.source)}, line {line}: this row of totals is left out.")
        return line, [""] * len(row)


def _says_total(row: list[str]) -> bool:
    return any(len(cell) <= _LONGEST_CAPTION and _TOTAL.search(cell) for cell in row)


def _sums_own_column(cell: str, place: int) -> bool:
    match = _SUMMING.fullmatch(cell.upper())
    return isinstance(cell, Uncomputed) and match is not None and ord(match[1]) - ord("A") == place
