"""From a table's cells to cases."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from plait._arrays import Array
from plait._training.reader import Source
from plait.formats._messages import mistake, quoted
from plait.formats._tables.cells import Typed, label_key
from plait.formats._tables.header import Rows
from plait.formats._tables.layout import LABEL_NAMES, Layout, find_label, find_layout, listed
from plait.formats._tables.notation import Notation, find_notation
from plait.formats._tables.numbers import is_missing, is_number
from plait.formats._tables.opening import open_sheet
from plait.formats._tables.sheet import Sheet
from plait.tasks._shared.classifier import Case, CaseReader, label_of


class Row(NamedTuple):
    numbers: Array  # NaN where a cell is missing.
    categories: tuple[str, ...]
    layout: Layout


def category_key(cell: str) -> str:
    return label_key(cell.casefold()).removesuffix(" 00:00:00")


class RowReader(CaseReader):
    layout: Layout | None = None  # That of the first of several training files.

    def stratum(self, example: Case) -> str | None:
        return None if example.input.layout.is_regression else super().stratum(example)

    def read(self, source: Source) -> Iterable[Case]:
        if (layout := task.layout if (task := self.task or self.base) else self.layout) is None:
            return self._for_training(source)
        return filter(None, self._by_layout(source, layout, labelled=True))

    def convert(self, items: Iterable[Any]) -> Iterable[Case]:
        return self.read(items)

    def read_inputs(self, source: Source) -> Iterable[Case | None]:
        return self._by_layout(source, self.task.layout, labelled=False)

    def convert_inputs(self, items: Iterable[Any]) -> Iterable[Case | None]:
        rows = list(items)
        return rows if all(isinstance(row, Case) for row in rows) else self.read_inputs(rows)

    def _for_training(self, source: Source) -> list[Case]:
        sheet = open_sheet(source, self.hints, LABEL_NAMES, single_spaces=True)
        label = find_label(sheet, self.options.label, max(sheet.named_columns(), default=0))[0]
        ignored = set(listed(sheet, self.options.ignore, "ignore")) - {label}
        kept = [column for column in range(len(sheet.names)) if column not in ignored]
        if not (rows := [(line, dict(zip(kept, cells, strict=True))) for line, cells in sheet.rows(kept)]):
            raise sheet.refusal("there are no rows under the header", "if that row is data, say --no-header")
        columns = [[] if i in ignored else [cells[i] for _, cells in rows] for i in range(len(sheet.names))]
        layout = find_layout(sheet, columns, self.options)
        notation = self._notation(sheet, [columns[i] for i in _measured(layout, True)], Notation())
        self.layout = layout = layout._replace(notation=notation)
        return [_case(sheet, line, cells, layout, notation) for line, cells in rows]

    def _by_layout(self, source: Source, layout: Layout, *, labelled: bool) -> Iterator[Case | None]:
        """Columns are found by name or, where either table has no header, by place."""
        features = layout.numbers + layout.categories
        names = [layout.names[i] for i in [*features, layout.label]] if layout.has_header else []

        def recognise(row: list[str], below: Rows) -> bool | None:
            has_numbers = sum(map(is_number, row)) >= max(1, len(layout.numbers) - len(layout.dates))
            known = (
                category_key(cell) in ids
                for cell in row
                if cell
                for column, ids in zip(layout.categories, self.task.columns.ids if self.task else (), strict=False)
                if column not in layout.texts
            )
            return False if has_numbers or (len(row) >= len(features) and any(known)) else None

        sheet = open_sheet(source, self.hints, names, recognise, single_spaces=True)
        places, needed = _places(sheet, layout, self.options.label), features + [layout.label] * labelled
        if lacking := [layout.names[i] for i in needed if places[i] is None]:
            raise sheet.refusal(f"the model needs a column {quoted(lacking[0])}")
        measured = [[row[places[i]] for row in sheet.sample] for i in _measured(layout, labelled)]
        notation = self._notation(sheet, measured, layout.notation)
        for row in sheet.rows_to_answer([places[i] for i in needed]):
            yield row and _case(sheet, row[0], dict(zip(needed, row[1], strict=True)), layout, notation)

    def _notation(self, sheet: Sheet, columns: Sequence[Sequence[str]], trained: Notation) -> Notation:
        return find_notation(columns, sheet.delimiter, self.options.decimal, self.options.dates, trained)


def _measured(layout: Layout, labelled: bool) -> list[int]:
    return layout.numbers + [layout.label] * (labelled and layout.is_regression)


def _places(sheet: Sheet, layout: Layout, label: str | None) -> list[Any]:
    """For each column of the training table, its place in this one, or None."""
    count, width = len(layout.names), len(sheet.names)
    if layout.has_header and sheet.has_header:
        places = list(map(sheet.find, layout.names))
        if label:
            places[layout.label] = sheet.column(label, "--label")
        return places
    if width == count - 1:
        return [None if i == layout.label else i - (i > layout.label) for i in range(count)]
    if width < count or max(sheet.named_columns(), default=0) >= count:
        raise sheet.refusal(f"expected the {count} columns of the training table, or all but its label")
    return list(range(count))


def _case(sheet: Sheet, line: int, cells: Mapping[int, str], layout: Layout, notation: Notation) -> Case:
    """`cells` are by their place in the training table."""
    try:
        numbers = [_value(cells[column], column, layout, notation) for column in layout.numbers]
        label = label_of(cells.get(layout.label, ""))
        if label and layout.is_regression:
            label = label_of(_value(cells[layout.label], layout.label, layout, notation))
    except ValueError as error:
        raise mistake(sheet.source, line, str(error)) from None
    return Case(Row(np.array(numbers), tuple(category_key(cells[i]) for i in layout.categories), layout), label)


def _value(cell: str, column: int, layout: Layout, notation: Notation) -> float:
    value = notation.days(cell) if column in layout.dates else notation.number(cell)
    if value is None and is_missing(cell):
        return math.nan
    name = layout.names[column]
    if value is None:
        cause = f"the column {quoted(name)} holds {'dates' if column in layout.dates else 'numbers'}"
        flag = "--objective classification" if column == layout.label else f"--set categories={name}"
        advice = f"correct it or leave it empty, or train with {flag}"
        raise ValueError(f"{cause}, but here it has {quoted(cell)}; {advice}")
    if column in layout.percentages and "%" not in cell and abs(value) > 1 and not isinstance(cell, Typed):
        raise ValueError(f"the column {quoted(name)} holds percentages, but here it has {quoted(cell)}; add the % sign")
    if column in layout.amounts and "%" in cell:
        raise ValueError(f"the column {quoted(name)} holds no percentages, but here it has {quoted(cell)}; drop the %")
    return value
