"""Minimal pairs: a table with an acceptable sentence and an unacceptable one in each row, as BLiMP has them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from plait.formats._lines import TextFile
from plait.formats._messages import mistake
from plait.formats._prose import tidied
from plait.formats._tables.opening import open_sheet
from plait.formats._tables.sheet import Hints, Sheet

_NAMES = {"good": "sentence_good", "bad": "sentence_bad"}
_NO_GROUP = "(empty)"


class Pair(NamedTuple):
    good: str
    bad: str
    group: str | None  # Its cell in the column that the scores are divided by, if they are.


def read_pairs(data: Any, hints: Hints) -> Iterator[Pair] | None:
    """From what has been `opened`. None if it has no such columns, and none were named: then it is still unread."""
    is_asked = not hints.given.keys().isdisjoint([*_NAMES, "by"])
    start = " ".join(line for _, line in data.start).lower() if isinstance(data, TextFile) else None
    if not is_asked and (
        "text" in hints.given or hints.input == "lines" or (start is not None and _NAMES["good"] not in start)
    ):
        return None
    hints = Hints(hints.encoding, hints.header, hints.sheet, given=hints.given)
    sheet = open_sheet(data, hints, _NAMES.values())
    columns = [sheet.column_for(role, hints, [name]) for role, name in _NAMES.items()]
    if columns == [None, None] and not is_asked and start is None:
        return None
    found = [column for column in columns if column is not None]
    if len(set(found)) < 2:
        raise sheet.refusal(
            "minimal pairs need the columns sentence_good and sentence_bad", "name others with --good and --bad"
        )
    return _pairs(sheet, [*found, sheet.column(hints.given["by"], "--by")] if "by" in hints.given else found)


def _pairs(sheet: Sheet, columns: list[int]) -> Iterator[Pair]:
    for line, cells in sheet.rows(columns):
        good, bad, *group = map(tidied, cells)
        if not good or not bad:
            raise mistake(
                sheet.source,
                line,
                f"this pair has no {'bad' if good else 'good'} sentence; give it one, or remove the row",
            )
        yield Pair(good, bad, (group[0] or _NO_GROUP) if group else None)
