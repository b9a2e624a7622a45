"""Numbers in a table's cells, as spreadsheets of any country write them."""

import itertools
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence

from plait.formats._messages import quoted
from plait.formats._tables.cells import Typed

_MISSING = {"", "?", "-", "--", "\u2013", "\u2014", ".", "na", "n/a", "#n/a", "nan", "null", "none", "<na>"}
_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)  # 1,234 is a thousand in one country only.
_GROUPED = re.compile(  # India groups by twos, above the thousands.
    r"(?P<whole>[1-9]\d{0,2}(?P<mark>[.,' ])(\d{3}((?P=mark)\d{3})*|(?<=,)(\d\d,)+\d{3}))"
    r"((?!(?P=mark))[.,](?P<fraction>\d+))?",
    re.ASCII,
)
_CODES = "USD|EUR|GBP|JPY|CNY|CHF|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|RUB|TRY|INR|BRL|MXN|ZAR|KRW"
_CURRENCY = rf"(?:[A-Z]{{0,2}}\$|[¢-¥\u0e3f\u20a0-\u20c0]|{_CODES}|kr\.?|Fr\.|Rs\.?|zł|Kč|Ft|円|元)"
_DECORATED = re.compile(
    rf"(?P<signs>[-+(]? ?(?:{_CURRENCY} ?[-+(]? ?)?)"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,' ]*[0-9.])?(?:[eE][+-]?[0-9]+)?)"
    rf"(?P<after>[-)]? ?(?:%|{_CURRENCY})?[-)]?)"
)
_LONGEST = 400
_SIGNS = str.maketrans("\u2212\u2013\u2019", "--'")


def is_missing(cell: str) -> bool:
    """Whether a cell stands for no value, where a number is expected."""
    return cell.strip().lower() in _MISSING


def is_number(cell: str) -> bool:
    return number_in(cell, ".") is not None


def number_in(cell: str, decimal_mark: str | None, percent: float = 100) -> float | None:
    """The cell's value, or None if it is no number. A percentage is divided by `percent`.

    Only a form such as `1,234` or `1.234` needs the `decimal_mark`. With none, it raises `ValueError`.
    """
    if _PLAIN.fullmatch(cell) and (decimal_mark == "." or isinstance(cell, Typed) or "." not in cell):
        value = float(cell)
    elif (parts := _parts(cell)) and (digits := _with_point(parts[0], decimal_mark, cell)):
        value = parts[1] * float(digits) / (percent if parts[2] else 1)
    else:
        return None
    return value if math.isfinite(value) else None


def _parts(cell: str) -> tuple[str, int, bool] | None:
    """Its digits with their marks, its sign, and whether it is a percentage. Accountants bracket what is negative."""
    if len(cell) > _LONGEST:
        return None
    if not cell.isascii():  # Wide digits and no-break spaces become plain ones; a superscript is no digit.
        cell = "".join(c if c.isdigit() != c.isdecimal() else unicodedata.normalize("NFKC", c) for c in cell)
    if not (match := _DECORATED.fullmatch(cell.translate(_SIGNS).strip())):
        return None
    signs = re.sub(r"[^-+()]", "", match["signs"] + match["after"])
    if signs not in ("", "+", "-", "()"):
        return None
    return match["digits"], 1 if signs in ("", "+") else -1, "%" in match["after"]


def _with_point(digits: str, decimal_mark: str | None, cell: str) -> str | None:
    if _AMBIGUOUS.fullmatch(digits):
        if decimal_mark is None:
            mark = "comma" if "," in digits else "point"
            cause = f"the {mark} in {quoted(cell)} may mark decimals or thousands"
            raise ValueError(f"{cause}; name the decimal mark, with --decimal point or --decimal comma")
        digits = digits.replace("." if decimal_mark == "," else ",", "")
    elif grouped := _GROUPED.fullmatch(digits):
        digits = f"{grouped['whole'].replace(grouped['mark'], '')}.{grouped['fraction'] or 0}"
    digits = digits.replace(",", ".")
    return digits if _PLAIN.fullmatch(digits) else None


def marks_shown(columns: Iterable[Iterable[str]]) -> set[str]:
    """The decimal marks that these columns' numbers leave no doubt of."""
    marks = set()
    for column in columns:
        telling = (digits for digits in _written_numbers(column) if "." in digits or "," in digits)
        for digits in itertools.islice(itertools.filterfalse(_AMBIGUOUS.fullmatch, telling), 50):
            last = max(".,", key=digits.rfind)
            marks.add(last if digits.count(last) == 1 else ".,".replace(last, ""))  # One that repeats marks thousands.
    return marks


def likely_mark(columns: Iterable[Iterable[str]], delimiter: str) -> str | None:
    """The decimal mark of numbers that show none: a comma between semicolons, and a point between commas or spaces."""
    listed = [list(column) for column in columns]
    if any(suggests_thousands(column, ".,") for column in listed):
        return None
    doubtful = {digits[-4] for column in listed for digits in _written_numbers(column) if _AMBIGUOUS.fullmatch(digits)}
    if delimiter == ";":
        return "," if "," in doubtful else None
    return "." if doubtful == {"."} and delimiter not in ("\t", "|") else None


def suggests_thousands(column: Sequence[str], marks: str) -> bool:
    """Whether a column shows no decimal mark, and has such as `1.200` beside `850`, or with a currency."""
    if marks_shown([column]):
        return False
    written = [(cell, digits) for cell in column for digits in _written_numbers([cell])]
    doubtful = [cell for cell, digits in written if _AMBIGUOUS.fullmatch(digits) and digits[-4] in marks]
    has_hundreds = any(len(digits) == 3 and digits.isdecimal() for _, digits in written)
    return bool(doubtful) and (has_hundreds or any(re.search(_CURRENCY, cell) for cell in doubtful))


def _written_numbers(cells: Iterable[str]) -> Iterable[str]:
    written = (_parts(cell) for cell in cells if not isinstance(cell, Typed))
    return (parts[0] for parts in written if parts and _with_point(parts[0], ".", ""))
