"""Dates in a table's cells, as days since 1970."""

import datetime
import re
from collections.abc import Iterable

from plait.formats._messages import quoted

DATE_ORDERS = DAY_FIRST, MONTH_FIRST = "day-first", "month-first"

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]{{0,6}}\.?"
_DAY, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"(?P<year>\d{4}|\d\d)"
_TIME = (
    r"(?:(?:T|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))? ?(?P<half>[ap]m)?"
    r" ?(?:Z|UTC|GMT|(?P<zone>[+-]\d\d):?(?P<zone_minutes>\d\d)?)?)?"
)
_FORMS = [
    re.compile(form + _TIME, re.ASCII | re.IGNORECASE)
    for form in (
        r"(?P<year>\d{4})([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?)",
        r"(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?(?P<year>\d{4})",  # Where points divide them, the day comes first.
        r"(?P<day>\d\d)\.(?P<month>\d\d)\.(?P<year>\d\d)",  # But 1.2.10 is a version.
        rf"(?P<first>\d\d?)([-/])(?P<next>\d\d?)\2{_YEAR}",
        rf"{_DAY}\.?[- ]{_MONTH},?[- ]{_YEAR}",
        rf"{_MONTH} {_DAY},? {_YEAR}",
    )
]
_EPOCH = datetime.date(1970, 1, 1)
_SERIAL, _EPOCH_SERIAL = re.compile(r"[1-6]\d{4}(\.\d+)?", re.ASCII), 25_569  # A spreadsheet's own count of days.


def is_date(cell: str) -> bool:
    return not _SERIAL.fullmatch(cell) and any(days_in(cell, order) is not None for order in DATE_ORDERS)


def days_in(cell: str, order: str | None) -> float | None:
    """None for what is no date. A form such as `3/4/2024` needs the `order`, and raises `ValueError` with none."""
    if not (parts := _parts(cell)):
        return float(cell) - _EPOCH_SERIAL if _SERIAL.fullmatch(cell) else None
    if "first" in parts:
        first, second = int(parts["first"]), int(parts["next"])
        if not (order := _order_of(parts) or order) and first != second:
            cause = f"in {quoted(cell)} either the day or the month may come first"
            raise ValueError(f"{cause}; say --dates {DAY_FIRST} or --dates {MONTH_FIRST}, or --set categories=COLUMN")
        day, month = (first, second) if order == DAY_FIRST else (second, first)
    else:
        day, name = int(parts["day"]), parts["month"].lower()
        month = _MONTHS.index(name) + 1 if name in _MONTHS else int(name)
    year = int(parts["year"])
    if len(parts["year"]) == 2:  # As spreadsheets read it.
        year += 2000 if year < 30 else 1900
    try:
        return (datetime.date(year, month, day) - _EPOCH).days + _hours(parts) / 24
    except ValueError:
        return None


def orders_shown(columns: Iterable[Iterable[str]]) -> set[str]:
    """The orders that these columns' dates leave no doubt of."""
    dates = (_parts(cell) for column in columns for cell in column if "/" in cell or cell.count("-") > 1)
    return {order for parts in dates if "first" in parts and (order := _order_of(parts))}


def date_of(days: float) -> str:
    return (_EPOCH + datetime.timedelta(days // 1)).isoformat()


def _parts(cell: str) -> dict[str, str]:
    matches = (form.fullmatch(cell.strip()) for form in _FORMS)
    return next((match.groupdict("") for match in matches if match), {})


def _order_of(parts: dict[str, str]) -> str | None:
    return DAY_FIRST if int(parts["first"]) > 12 else MONTH_FIRST if int(parts["next"]) > 12 else None


def _hours(parts: dict[str, str]) -> float:
    """Since midnight; in UTC, if a zone is given."""
    hour, minute, second = (float(parts[name] or 0) for name in ("hour", "minute", "second"))
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"].lower() == "pm")
    zone = abs(int(parts["zone"] or 0)) + int(parts["zone_minutes"] or 0) / 60
    return hour + minute / 60 + second / 3_600 + (zone if parts["zone"].startswith("-") else -zone)
