"""A cell is text. These are the ways from a value to a cell, and from a text to a cell that is safe to write."""

import datetime
import json
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from plait._errors import InputError
from plait.formats._messages import on_one_line
from plait.formats._words import composed

Record = tuple[int, list[str]]  # The line on which a row starts, and its cells.

_WHOLE = re.compile(r"([+-]?\d+)[.,]00?", re.ASCII)
_NARROW = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}  # From the wide letters of East Asian keyboards.
_FORMULA = re.compile(r"\s*(=.|[-+@].*[^\W_])", re.DOTALL)
_NUMBER = re.compile(r"\s*[-+](\d[\d.,]*|\.\d+)([eE][-+]?\d+)?%?\s*", re.ASCII)


class Typed(str):
    """A cell that its source stored as a number, so its point is a decimal point in any country."""

    __slots__ = ()


class _Int(Typed):
    __slots__ = ()


class _Float(Typed):
    __slots__ = ()


class _Bool(str):
    __slots__ = ()


class Stored(str):
    """A cell that its source stored as neither a text nor a number, but such as a date or a list: its `value`."""

    value: Any = None


class Uncomputed(str):
    """A workbook's formula, whose value the file does not hold."""

    __slots__ = ()


class Exact(str):
    """A label that no other spelling stands for, such as a folder's name."""

    __slots__ = ()


def cell_of(value: Any) -> str:
    """A value from Python as CSV would hold it. `value_of` gives a number or a truth value back."""
    if isinstance(value, str):
        return value
    if value is None or str(value) in ("nan", "<NA>", "NaT"):
        return ""
    if isinstance(value, list | dict | set) or getattr(value, "ndim", 0) > 0:
        return _stored(json.dumps(plain(value), ensure_ascii=False, default=str), value)
    if isinstance(value, bool | np.bool_):
        return _Bool(value)
    if isinstance(value, int | np.integer):
        return _Int(str(value))
    if isinstance(value, float | np.floating):
        return _Float(str(value).removesuffix(".0"))
    return str(value).removesuffix(" 00:00:00") if isinstance(value, datetime.date) else str(value)


def stored_cell(value: Any) -> str:
    """A value from a workbook or from JSON. As a label it is text, like that of any other file."""
    if isinstance(cell := cell_of(value), Typed):
        return Typed(cell)
    return f"{cell}" if isinstance(value, str) else _stored(cell, value)


def _stored(text: str, value: Any) -> Stored:
    (cell := Stored(text)).value = value
    return cell


def plain(value: Any) -> Any:
    """A cell, or what one holds, in Python's own types: as its source had it."""
    match value:
        case Stored():
            return plain(value.value)
        case Typed():
            return int(value) if value.removeprefix("-").isdecimal() else float(value)
        case str():
            return value_of(value)
        case dict():
            return {key: plain(item) for key, item in value.items()}
        case list() | tuple() | set():
            return list(map(plain, sorted(value, key=str) if isinstance(value, set) else value))
    return plain(value.tolist()) if isinstance(value, np.ndarray | np.generic) else value


def value_of(cell: str) -> str | bool | int | float:
    match cell:
        case _Bool():
            return cell == "True"
        case _Int():
            return int(cell)
        case _Float():
            return float(cell)
    return f"{cell}"


def missing_as_empty(item: Any) -> Any:
    """An empty text in place of None, or of the NaN that a data frame has for a gap."""
    return item if isinstance(item, Iterable) or cell_of(item) else ""


def is_filled(cells: list[str]) -> bool:
    return any(map(str.strip, cells))


def as_pair(item: Any, what: str) -> tuple[Any, Any]:
    """An example as Python gives it."""
    if not isinstance(item, tuple | list) or len(item) != 2:
        raise InputError(f"an example is a pair of {what}, not {' '.join(repr(item).split()):.60}")
    return item[0], item[1]


def name_key(name: str) -> str:
    """What the spellings of a column's name share."""
    return " ".join(composed(name).casefold().split())


def label_key(label: str) -> str:
    """What the spellings of one class share: it lacks case, a final full stop, and a whole number's `.0`."""
    key = composed(label).strip()
    if isinstance(label, Exact):
        return key
    key = key if key.isascii() else key.translate(_NARROW)
    if key.endswith(".") and key[-2:-1] not in ("", "."):
        key = key[:-1].rstrip()
    if whole := _WHOLE.fullmatch(key):
        return whole[1]
    return key.casefold() if len(key) > 1 else key


def inert(text: str) -> str:
    """A text that a spreadsheet shows, and does not run."""
    return "'" + text if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def guarded(text: str) -> str:
    """An `inert` text as a cell of a TSV, which R and pandas read back."""
    cell = inert(on_one_line(text))
    needs_quotes = cell.startswith('"') or ('"' in cell and " " not in cell)
    return '"' + cell.replace('"', '""') + '"' if needs_quotes else cell
