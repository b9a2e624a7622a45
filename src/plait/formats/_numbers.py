"""Numbers in a table's cells, as spreadsheets of any country write them."""

import itertools
import math
import re
from collections.abc import Iterable

from plait.formats._text import quoted

_MISSING = {"", "?", "-", "--", ".", "na", "n/a", "#n/a", "nan", "null", "none", "<na>"}
_TELLING = 5_000  # The cells from which the decimal mark is told.
_UNITS = "$€£¥% \u00a0\u202f"
_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_GROUPED = re.compile(r"([+-]?[1-9]\d{0,2}([.,' \u00a0\u202f])\d{3}(?:\2\d{3})*)(?:(?!\2)[.,](\d+))?", re.ASCII)
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)  # 1,234 is a thousand in one country only.


def is_missing(cell: str) -> bool:
    """Whether a cell stands for no value, where a number is expected."""
    return cell.strip().lower() in _MISSING


def is_number(cell: str) -> bool:
    return number_in(cell, ".") is not None


def number_in(cell: str, decimal_mark: str | None) -> float | None:
    """The cell's value, or None if it is no number. Only a form such as `1,234` needs the file's `decimal_mark`."""
    text = cell
    if decimal_mark == "," or not _PLAIN.fullmatch(text):
        text = _bare(cell)
        if _AMBIGUOUS.fullmatch(text):
            if "," in text and decimal_mark is None:
                cause = f"the comma in {quoted(cell)} may mark decimals or thousands"
                raise ValueError(f"{cause}; save the numbers with a decimal point, and no mark for thousands")
            text = text.replace("." if decimal_mark == "," else ",", "")
        elif grouped := _GROUPED.fullmatch(text):
            text = f"{grouped[1].replace(grouped[2], '')}.{grouped[3] or 0}"
        if not _PLAIN.fullmatch(text := text.replace(",", ".")):
            return None
    return value if math.isfinite(value := float(text)) else None


def find_decimal_mark(cells: Iterable[str], has_semicolons: bool) -> str | None:
    """The one that the numbers show, if they agree. Cells are divided by semicolons where it is a comma."""
    marks, doubtful = set(), set()
    for text in map(_bare, itertools.islice((cell for cell in cells if "," in cell or "." in cell), _TELLING)):
        if is_number(text):
            last = max(".,", key=text.rfind)
            if _AMBIGUOUS.fullmatch(text):
                doubtful.add(last)
            else:  # A mark that is repeated is that of thousands.
                marks.add(last if text.count(last) == 1 else ".,".replace(last, ""))
    if not marks and has_semicolons and "," in doubtful:
        return ","
    return marks.pop() if len(marks) == 1 else None


def _bare(cell: str) -> str:
    return cell.replace("\u2212", "-").strip().strip(_UNITS)
