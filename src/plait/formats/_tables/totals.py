"""Rows of totals and averages, which spreadsheets have under their data."""

import logging
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from plait.formats._paths import FilePath, name_of
from plait.formats._tables.cells import Record, Uncomputed, is_filled
from plait.formats._tables.header import Rows, holds_quantities
from plait.formats._tables.numbers import is_number, likely_mark, marks_shown, number_in

_CAPTION = re.compile(
    r"\W*(grand |sub ?-?)?(tota(l|ls|le|al|lt|les)|sum(me|ma|a|s)?|somme|soma|gesamt\w*|insgesamt|razem|toplam|yhteensä"
    r"|итого|всего|σύνολο|合计|总计|合計|합계|all|count|average|avg|mean|mittelwert|durchschnitt|moyenne|promedio)\W*",
    re.IGNORECASE,
)
_SUMMING = re.compile(r"=(SUM|SUBTOTAL|AVERAGE|COUNTA?)\((\d+,)?\$?([A-Z]+)\$?\d+:\$?\3\$?\d+\)", re.IGNORECASE)
_MOST_COLUMNS, _FEWEST_ADDENDS = 8, 5


@dataclass
class _Column:
    """What has been seen of a column of numbers."""

    place: int
    count: int = 0
    total: float = 0.0
    subtotal: float = 0.0
    largest: float = 0.0

    def add(self, value: float) -> None:
        self.count += 1
        self.total += value
        self.subtotal += value
        self.largest = max(self.largest, abs(value))

    def sums_to(self, value: float, tolerance: float) -> bool:
        is_sum = any(math.isclose(value, total, rel_tol=tolerance) for total in (self.total, self.subtotal))
        return is_sum and self.count > 1

    def is_summarised_by(self, value: float) -> bool:
        is_mean = self.count > 1 and math.isclose(value, self.total / self.count, rel_tol=0.01)
        return is_mean or self.sums_to(value, 0.01) or (self.count > _FEWEST_ADDENDS and value > 2 * self.largest)


def without_totals(source: FilePath, records: Iterable[Record], sample: Rows) -> Iterator[Record]:
    """The records, with each row of totals emptied. One that may be data is a total only if no data follows it."""
    cells = list(zip(*sample, strict=True))
    places = [i for i, column in enumerate(cells) if holds_quantities(column[:-2] or column[:1])][-_MOST_COLUMNS:]
    numeric = [cells[i] for i in places]
    mark = min(marks_shown(numeric), default=likely_mark(numeric, "")) or ","
    columns, rows, held = list(map(_Column, places)), 0, list[Record]()

    def values(row: list[str]) -> list[tuple[_Column, float]]:
        return [(column, value) for column in columns if (value := number_in(row[column.place], mark)) is not None]

    for line, row in records:
        found, caption = values(row), _caption(row)
        if _is_total(row, caption, found):
            yield from held
            held.clear()
            yield _emptied(source, line, row)
            for column in columns:
                column.subtotal = 0
        elif _may_be_total(row, caption, found, rows) or (held and not is_filled(row)):
            held.append((line, row))
        else:
            for record in [*held, (line, row)]:
                for column, value in found if record[1] is row else values(record[1]):
                    column.add(value)
                rows += is_filled(record[1])
                yield record
            held.clear()
    yield from (_emptied(source, line, row) for line, row in held)


def _caption(row: list[str]) -> bool:
    """Whether the row's only text is a word such as Total."""
    first = next(filter(str.strip, row), "")
    if len(first) > 30 or not _CAPTION.fullmatch(first):
        return False
    return all(cell == first or not cell.strip() or is_number(cell) or isinstance(cell, Uncomputed) for cell in row)


def _is_total(row: list[str], has_caption: bool, found: Sequence[tuple[_Column, float]]) -> bool:
    if any(isinstance(cell, Uncomputed) and _SUMMING.fullmatch(cell) for cell in row):
        return True
    sums = [column.sums_to(value, 1e-6) and abs(value) > column.largest for column, value in found]
    return has_caption and any(sums)


def _may_be_total(row: list[str], has_caption: bool, found: Sequence[tuple[_Column, float]], rows: int) -> bool:
    if has_caption:
        return (rows > 1 and str(rows) in row) or any(column.is_summarised_by(value) for column, value in found)
    return bool(found) and all(
        column.count >= _FEWEST_ADDENDS and column.sums_to(value, 1e-6) and abs(value) > 2 * column.largest
        for column, value in found
    )


def _emptied(source: FilePath, line: int, row: list[str]) -> Record:
    if is_filled(row):
        logging.getLogger("plait").warning(f"{name_of(source)}, line {line}: this row of totals is left out.")
    return line, [""] * len(row)
