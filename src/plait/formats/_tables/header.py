"""Which row of a table names its columns, if any does."""

import statistics
from collections import Counter
from collections.abc import Callable, Collection, Sequence

from plait.formats._tables.cells import label_key, name_key
from plait.formats._tables.dates import is_date
from plait.formats._tables.delimited import MOST_TITLE_ROWS
from plait.formats._tables.numbers import is_missing, is_number

Rows = Sequence[list[str]]
Recogniser = Callable[[list[str], Rows], bool | None]
"""From a row and those below it: that it is the header, that it is data, or with None that it cannot tell."""

_ROWS_JUDGED = 200


def find_header(rows: Rows, is_declared: bool, names: Collection[str], recognise: Recogniser | None) -> int | None:
    """Its index among the rows. Any rows above it are titles. `names` are the keys of names that it may well have."""
    width, filled = usual_width(rows), [sum(bool(cell.strip()) for cell in cells) for cells in rows]
    usually_filled = statistics.median_high(filled)
    hits = [_names_in(cells, rows[i + 1 :], names) for i, cells in enumerate(rows[:MOST_TITLE_ROWS])]
    if max(hits) > 1:
        return hits.index(max(hits))
    for i, cells in enumerate(rows[:MOST_TITLE_ROWS]):
        if hits[i] and (filled[i] > 1 or usually_filled == 1 or len(cells) == width):
            return i
        below = [row for row in rows[i + 1 :] if len(row) == len(cells)]
        known = recognise(cells, below) if recognise else None
        is_narrow = len(cells) < width - 1 or (len(cells) < width and filled[i] < usually_filled - 1)
        if known is None and (is_narrow or 2 * filled[i] <= usually_filled):
            continue
        if known is None:
            known = looks_like_header(cells, below or [row[1:] for row in rows[i + 1 :] if len(row) == len(cells) + 1])
        return i if is_declared or known else None
    return 0 if is_declared else None


def usual_width(rows: Rows) -> int:
    widths = Counter(map(len, rows))
    return max(widths, key=lambda width: (widths[width], width))


def _names_in(cells: list[str], below: Rows, names: Collection[str]) -> int:
    """How many of the names a row has. One that fills its column, as a label `text` may, is no name there."""
    keys = {i: key for i, cell in enumerate(cells) if (key := name_key(cell)) in names}
    repeats = (sum(i < len(row) and name_key(row[i]) == key for row in below) for i, key in keys.items())
    return sum(count < max(3, len(below) / 20) for count in repeats)


def looks_like_header(cells: list[str], below: Rows) -> bool:
    """A name is unlike what stands under it: it is no number, and it does not come again."""
    if len(cells) > 3 and cells == [str(number) for number in range(len(cells))]:
        return True  # The names that a data frame has when it is given none.
    columns, numbers = _columns(cells, below), [cell for cell in cells if _is_quantity(cell)]
    others = _columns(cells, [row for row in below if row != cells])  # Files that were joined have it again.
    if any(not _is_quantity(cell) and not is_missing(cell) and holds_quantities(column) for cell, column in others):
        return all(cell.strip().isdecimal() for cell in numbers)  # A name may be a year.
    tallies = [(label_key(cell), Counter(map(label_key, column))) for cell, column in columns]
    if numbers or any(key in tally for key, tally in tallies):
        return False
    is_question = (cell.rstrip().endswith(("?", ":")) and _are_statements(column) for cell, column in columns)
    return is_name_like(cells) or any(is_question) or any(_is_closed(tally) for _, tally in tallies)


def _columns(cells: list[str], below: Rows) -> list[tuple[str, Sequence[str]]]:
    return [(cell, column) for cell, column in zip(cells, zip(*below, strict=True), strict=False) if cell.strip()]


def _are_statements(column: Sequence[str]) -> bool:
    return sum(cell.rstrip().endswith(("?", ":")) for cell in column) <= len(column) / 50


def is_units(rows: Rows) -> bool:
    """Whether the first of the rows under a header only gives units, such as `kg` or `[cm]`, to columns of numbers."""
    if len(rows) < 3 or any(len(row) != len(rows[0]) for row in rows):
        return False
    filled = [(cell.strip(), column) for cell, *column in zip(*rows, strict=True) if not is_missing(cell)]
    is_unit = (
        len(cell) <= 12 and not any(map(str.isdecimal, cell)) and holds_quantities(column) for cell, column in filled
    )
    return bool(filled) and all(is_unit)


def is_name_like(cells: list[str]) -> bool:
    return all(len(cell.split()) <= 3 for cell in cells)


def holds_quantities(column: Sequence[str]) -> bool:
    given = [cell for cell in column[:_ROWS_JUDGED] if not is_missing(cell)]
    return sum(map(_is_quantity, given)) > 0.9 * len(given)


def _is_quantity(cell: str) -> bool:
    return is_number(cell) or is_date(cell)


def _is_closed(tally: Counter[str]) -> bool:
    """Whether a new value would be a surprise, by Good and Turing's estimate: few values have come only once."""
    return tally.total() > 3 and sum(count == 1 for count in tally.values()) < 0.1 * tally.total()
