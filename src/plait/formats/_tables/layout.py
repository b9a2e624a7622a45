"""What a table of features holds: which column is the label, and which hold numbers, dates or categories."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from plait.formats._messages import refusal
from plait.formats._tables.cells import label_key, name_key
from plait.formats._tables.dates import is_date
from plait.formats._tables.notation import Notation
from plait.formats._tables.numbers import is_missing, is_number, marks_shown, number_in
from plait.formats._tables.sheet import Sheet
from plait.formats._words import words_of

LABEL_NAMES = ("label", "class", "target")

_ROW_NUMBER = re.compile(r"|index|unnamed: 0|(.*[ _])?id|.*[a-z](Id|ID)", re.DOTALL)
_CODE = re.compile(r"0\d+")  # Such as 007.
_MOST_JUDGED = 2_000
_FEWEST_WORDS = 3  # In most cells of a column of free text.
_FEW = 12  # So many whole numbers or fewer are taken for classes.


class Layout(NamedTuple):
    """Columns are given by their place among `names`."""

    names: list[str]
    has_header: bool
    label: int
    numbers: list[int]
    categories: list[int]
    is_regression: bool
    reason: str  # For the choice of the label and the objective.
    ignored: dict[str, str]  # By name, with the reason.
    dates: list[int]  # These are among the numbers, as days.
    percentages: list[int]  # The columns whose numbers mostly have a percent sign.
    amounts: list[int]  # Those whose numbers mostly have none and are above 1, so that they are no fractions.
    notation: Notation
    texts: Sequence[int] = ()  # These are among the categories, and are read word by word.


def listed(sheet: Sheet, names: str | None, option: str) -> list[int]:
    return [sheet.column(name.strip(), option) for name in names.split(",")] if names else []


def find_layout(sheet: Sheet, columns: Sequence[Sequence[str]], options: Any) -> Layout:
    """`columns` has the cells of each, and none for one that the user asks to ignore. It leaves the notation open."""
    distinct = [list(dict.fromkeys(map(str.strip, column))) for column in columns]
    filled = [i for i, name in enumerate(sheet.names) if (sheet.has_header and name) or distinct[i] != [""]]
    if len(filled) < 2:
        raise refusal(sheet.source, "there is only one column; expected a table with commas, semicolons or tabs")
    label, chosen = find_label(sheet, options.label, filled[-1])
    is_regression, why = find_objective(sheet.names[label], columns[label], options.objective)
    forced, texts = listed(sheet, options.categories, "categories"), listed(sheet, options.texts, "texts")

    numbers, dates, categories, ignored = list[int](), list[int](), list[int](), {}
    for i in filled:
        name, is_unique = sheet.names[i], len(distinct[i]) == len(columns[i]) > _FEW
        is_numeric = i not in forced and _holds_numbers(distinct[i])
        if i == label:
            continue
        if not columns[i]:
            ignored[name] = "as asked"
        elif len(distinct[i]) == 1:
            ignored[name] = "constant"
        elif i in texts:
            categories.append(i)
        elif i not in forced and not is_numeric and _are_mostly(is_date, distinct[i]):
            dates.append(i)
        elif i not in forced and not is_numeric and _is_free_text(distinct[i], len(columns[i])):
            categories.append(i)
            texts.append(i)
        elif is_unique and (not is_numeric or _ROW_NUMBER.fullmatch(name) or _ROW_NUMBER.fullmatch(name.lower())):
            ignored[name] = "an identifier"
        else:
            (numbers if is_numeric else categories).append(i)
    if not numbers and not dates and not categories:
        cause = "no column is left to learn from, as each is constant, an identifier or ignored"
        raise sheet.refusal(cause, "for texts, use the task classify")
    return Layout(
        names=sheet.names[: filled[-1] + 1],
        has_header=sheet.has_header,
        label=label,
        numbers=sorted(numbers + dates),
        categories=categories,
        is_regression=is_regression,
        reason=f"{chosen}, and {why}",
        ignored=ignored,
        dates=dates,
        percentages=[i for i in [*numbers, label] if _most(distinct[i], lambda cell: "%" in cell)],
        amounts=[i for i in [*numbers, label] if _most(distinct[i], _is_amount)],
        notation=Notation(),
        texts=[i for i in categories if i in texts],
    )


def find_label(sheet: Sheet, name: str | None, last: int) -> tuple[int, str]:
    if name:
        return sheet.column(name, "--label"), "--label names it"
    named = [column for column in map(sheet.find, LABEL_NAMES) if column is not None]
    if not named:
        return last, "it is the last column (--label names another)"
    if len(named) > 1 and sheet.find("label") is None:
        raise sheet.refusal("there is no telling which column has the labels", "name it with --label")
    return named[0], "its name says so"


def _judged(values: Collection[str]) -> list[str]:
    """An even sample of a column's different values, less those that are missing."""
    return [value for value in list(values)[:: 1 + len(values) // _MOST_JUDGED] if not is_missing(value)]


def _most(values: Collection[str], holds: Callable[[str], bool]) -> bool:
    return 2 * sum(map(holds, given := _judged(values))) > len(given)


def _is_free_text(values: Collection[str], rows: int) -> bool:
    """Phrases that often repeat, such as the names of a few departments, are categories."""
    is_varied = len(values) > max(_FEW, min(rows // 5, 100))
    return is_varied and _most(values, lambda cell: sum(map(str.isalpha, words_of(cell))) >= _FEWEST_WORDS)


def _is_amount(cell: str) -> bool:
    return "%" not in cell and abs(number_in(cell, ".") or 0) > 1


def _are_mostly(is_of_kind: Callable[[str], bool], values: Collection[str]) -> bool:
    """A column with a few other values counts too, so that those are refused as the slips that they are."""
    given = _judged(values)
    count = sum(map(is_of_kind, given))
    return count >= max(1, 0.9 * len(given)) or (count == len(given) - 1 and count >= 4)


def _holds_numbers(values: Collection[str]) -> bool:
    """Codes are not numbers. They all have one length, and more than a stray one starts with 0."""
    given = _judged(values)
    padded = sum(bool(_CODE.fullmatch(value)) for value in given)
    are_codes = padded > 1 and (len(set(map(len, given))) == 1 or 2 * padded > len(given))
    return not are_codes and _are_mostly(is_number, values)


def find_objective(name: str, cells: Sequence[str], objective: str | None) -> tuple[bool, str]:
    """Whether it is regression, and why."""
    if objective:
        return objective == "regression", f"--objective asks for {objective}"
    spellings = Counter(cell.strip() for cell in cells if not is_missing(cell))
    if not _holds_numbers(spellings):
        return False, "its values are names, not quantities"
    counts, mark = Counter[float | str](), min(marks_shown([spellings]), default=".")
    for cell, count in spellings.items():
        value = number_in(cell, mark)
        counts[label_key(cell) if value is None else value] += count
    whole = sorted(int(value) for value in counts if isinstance(value, float) and value.is_integer())
    if len(counts) > 2 and len(whole) < sum(isinstance(value, float) for value in counts):
        return True, "its values are numbers with fractions (--objective overrides that)"
    is_count_up = len(whole) <= 100 and whole in (list(range(len(whole))), list(range(1, len(whole) + 1)))
    is_few = len(counts) <= min(_FEW, len(cells) // 2)
    is_even = is_count_up and min(counts.values()) >= max(2, counts.total() / len(counts) / 2)
    is_classes = len(counts) <= 2 or is_few or is_even or name_key(name) == "class"
    return not is_classes, f"it has {len(counts):,} different numbers (--objective overrides that)"
