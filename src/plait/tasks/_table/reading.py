"""From a table's cells to cases: which column is the label, and which hold numbers or categories."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from plait._arrays import Array
from plait._training.settings import SheetOptions, setting
from plait._training.task import Data
from plait.formats._numbers import is_missing, is_number
from plait.formats._records import Record
from plait.formats._tables import Recogniser, Sheet, key_of, read_sheet, sheet_of
from plait.formats._text import composed, is_path, mistake, quoted, refusal
from plait.tasks._classifier import Case, ClassifierOptions, label_of

_LABEL_NAMES = ("label", "class", "target")
_ROW_NUMBER = re.compile(r"|index|unnamed: 0|(.*[ _])?id|.*[a-z](Id|ID)", re.DOTALL)
_CODE = re.compile(r"0\d+")  # Such as 007.
_FEW = 12  # So many whole numbers or fewer are taken for classes.


@dataclass(frozen=True, kw_only=True)
class Reading:
    """Options that a model remembers."""

    label: str | None = setting(None, "The name or number of the column to predict")
    objective: str | None = setting(None, "classification or regression", choices=("classification", "regression"))
    ignore: str | None = setting(None, "Columns to leave out, with commas between them")
    categories: str | None = setting(None, "Columns to read as categories, though they hold numbers")


@dataclass(frozen=True, kw_only=True)
class TableOptions(Reading, SheetOptions, ClassifierOptions):
    pass


class Layout(NamedTuple):
    """What training found out about its table. Columns are given by their place among `names`."""

    names: list[str]
    has_header: bool
    label: int
    numbers: list[int]
    categories: list[int]
    is_regression: bool
    reason: str  # For the choice of the label and the objective.
    ignored: dict[str, str]  # By name, with the reason.


class Row(NamedTuple):
    numbers: Array  # NaN where a cell is missing.
    categories: tuple[str, ...]
    layout: Layout


def read_training(data: Data, options: TableOptions) -> list[Case]:
    wanted = key_of(options.label or "label")
    sheet = _open(data, options, lambda row: (not wanted.isdecimal() and wanted in map(key_of, row)) or None)
    if not (records := list(sheet.rows)):
        raise sheet.refusal("there are no rows under the header", "if that row is data, say --no-header")
    layout = _find_layout(sheet, records, options)
    return [_case(sheet, record, layout, range(len(layout.names)), labelled=True) for record in records]


def read_by_layout(data: Data, options: TableOptions, layout: Layout, *, labelled: bool) -> Iterator[Case]:
    """Columns are found by name or, where either table has no header, by place."""
    needed = layout.numbers + layout.categories
    names = {key_of(layout.names[i]) for i in [*needed, layout.label]} if layout.has_header else set()

    def recognise(row: list[str]) -> bool | None:
        if 2 * len(names.intersection(map(key_of, row))) >= max(len(names), 1):
            return True
        if layout.numbers:
            return False if sum(map(is_number, row)) >= len(layout.numbers) else None
        return False if layout.has_header and len(row) >= len(needed) > 1 else None

    sheet = _open(data, options, recognise)
    places = _places(sheet, layout, options.label if labelled else None)
    if lacking := [layout.names[i] for i in needed + [layout.label] * labelled if places[i] is None]:
        raise sheet.refusal(f"the model needs a column {quoted(lacking[0])}")
    return (_case(sheet, record, layout, places, labelled=labelled) for record in sheet.rows)


def _open(data: Data, options: TableOptions, recognise: Recogniser) -> Sheet:
    return read_sheet(data, options.encoding, options.header, recognise) if is_path(data) else sheet_of(data)


def _places(sheet: Sheet, layout: Layout, label: str | None) -> list[Any]:
    """For each column of the training table, its place in this one, or None."""
    count, width = len(layout.names), len(sheet.names)
    if layout.has_header and sheet.has_header:
        places = list(map(sheet.find, layout.names))
        if label and not label.isdecimal():
            places[layout.label] = sheet.find(label)
        return places
    if width == count - 1:
        return [None if i == layout.label else i - (i > layout.label) for i in range(count)]
    if width < count or max(sheet.filled_columns()) >= count:
        raise sheet.refusal(f"expected the {count} columns of the training table, or all but its label")
    return list(range(count))


def _case(sheet: Sheet, record: Record, layout: Layout, places: Sequence[Any], *, labelled: bool) -> Case:
    line, cells = record

    def number(column: int) -> float:
        if (value := sheet.number(cell := cells[places[column]], line)) is None and not is_missing(cell):
            name = layout.names[column]
            cause = (
                f"the column {quoted(name)} holds numbers, but here it has {quoted(cell)}; correct it or leave it empty"
            )
            advice = "--objective classification" if column == layout.label else f"--set categories={name}"
            raise mistake(sheet.source, line, f"{cause}, or train with {advice}")
        return math.nan if value is None else value

    label = label_of(cells[places[layout.label]]) if labelled else ""
    if label and layout.is_regression:
        label = label_of(number(layout.label))
    categories = tuple(_category(cells[places[column]]) for column in layout.categories)
    return Case(Row(np.array(list(map(number, layout.numbers))), categories, layout), label)


def _category(cell: str) -> str:
    return composed(cell).strip().casefold()


def _find_layout(sheet: Sheet, records: list[Record], options: TableOptions) -> Layout:
    columns = list(zip(*(cells for _, cells in records), strict=True))
    distinct = [set(map(str.strip, column)) for column in columns]
    filled = [i for i, name in enumerate(sheet.names) if (sheet.has_header and name) or distinct[i] != {""}]
    if len(filled) < 2:
        raise refusal(sheet.source, "there is only one column; expected a table with commas, semicolons or tabs")
    label, chosen = _find_label(sheet, options.label, filled[-1])
    is_regression, why = _find_objective(sheet.names[label], columns[label], options.objective)
    ignore, forced = (_listed(sheet, getattr(options, name), name) for name in ("ignore", "categories"))

    numbers, categories, ignored = list[int](), list[int](), {}
    for i, (name, cells) in enumerate(zip(sheet.names[: filled[-1] + 1], columns, strict=False)):
        if i == label or i not in filled:
            continue
        numeric, unique = i not in forced and _holds_numbers(distinct[i]), len(distinct[i]) == len(cells) > _FEW
        if i in ignore:
            ignored[name] = "as asked"
        elif len(distinct[i]) == 1:
            ignored[name] = "constant"
        elif unique and (not numeric or _ROW_NUMBER.fullmatch(name) or _ROW_NUMBER.fullmatch(name.lower())):
            ignored[name] = "an identifier"
        else:
            (numbers if numeric else categories).append(i)
    if not numbers and not categories:
        raise sheet.refusal(
            "no column is left to learn from, as each is constant, an identifier or ignored",
            "for texts, use the task classify",
        )
    reason = f"{chosen}, and {why}"
    return Layout(
        sheet.names[: filled[-1] + 1], sheet.has_header, label, numbers, categories, is_regression, reason, ignored
    )


def _listed(sheet: Sheet, names: str | None, option: str) -> list[int]:
    return [sheet.column(name.strip(), option) for name in names.split(",")] if names else []


def _find_label(sheet: Sheet, name: str | None, last: int) -> tuple[int, str]:
    if name:
        return sheet.column(name, "--label"), "--label names it"
    named = [column for column in map(sheet.find, _LABEL_NAMES) if column is not None]
    if not named:
        return last, "it is the last column (--label names another)"
    if len(named) > 1 and sheet.find("label") is None:
        raise sheet.refusal("there is no telling which column has the labels", "name it with --label")
    return named[0], "its name says so"


def _holds_numbers(values: set[str]) -> bool:
    """A column with a few other values counts too, so that those are refused as the slips that they are."""
    given = [value for value in values if not is_missing(value)]
    numbers = sum(map(is_number, given))
    is_code: Callable[[str], object] = _CODE.fullmatch
    return numbers >= max(1, 0.9 * len(given)) and not any(map(is_code, given))


def _find_objective(name: str, cells: Sequence[str], objective: str | None) -> tuple[bool, str]:
    """Whether it is regression, and why."""
    if objective:
        return objective == "regression", f"--objective asks for {objective}"
    values = {label for label in map(label_of, cells) if not is_missing(label)}
    if not _holds_numbers(values):
        return False, "its values are names, not quantities"
    whole = sorted(int(value) for value in values if re.fullmatch(r"-?\d{1,18}", value, re.ASCII))
    if len(values) > 2 and len(whole) < len(values):
        return True, "its values are numbers with fractions (--objective overrides that)"
    is_count_up = len(whole) <= 100 and whole in (list(range(len(whole))), list(range(1, len(whole) + 1)))
    repeats = np.unique([label for label in map(label_of, cells) if label in values], return_counts=True)[1]
    is_few = len(values) <= min(_FEW, len(cells) // 2)
    is_even = is_count_up and repeats.min() >= max(2, repeats.mean() / 2)
    is_classes = len(values) <= 2 or is_few or is_even or key_of(name) == "class"
    return not is_classes, f"it has {len(values):,} different numbers (--objective overrides that)"
