"""A sheet of an Excel workbook, with its cells as the user saw them."""

import io
import logging
import os
import re
import warnings
from collections.abc import Iterator
from typing import Any

from plait._errors import needs
from plait.formats._lines import open_bytes
from plait.formats._messages import quoted, refusal
from plait.formats._paths import FilePath, name_of
from plait.formats._tables.cells import Record, Uncomputed, is_filled, name_key, stored_cell

_ESCAPE = re.compile(r"_x([0-9A-Fa-f]{4})_")


def is_workbook(path: FilePath) -> bool:
    return os.fspath(path).lower().endswith((".xlsx", ".xlsm"))


def read_workbook(path: FilePath, name: str | None) -> Iterator[Record]:
    """The sheet of this name or number, or else the only one that is visible and has anything on it."""
    with needs("openpyxl", "excel", f"{name_of(path)}: reading a workbook"):
        import openpyxl
    with open_bytes(path) as stream, warnings.catch_warnings(action="ignore"):  # They are of styles and drawings.
        content = io.BytesIO(stream.read())
        written, computed = (openpyxl.load_workbook(content, read_only=True, data_only=only) for only in (False, True))
        for sheet in [*written.worksheets, *computed.worksheets]:
            sheet.reset_dimensions()  # Some programs write wrong ones.
        if (title := _chosen(path, written.worksheets, name)) is None:
            return iter([])
        rows = [list(map(_cell, row)) for row in written[title].iter_rows()]
        if any(isinstance(cell, Uncomputed) for row in rows for cell in row):
            _fill_in_values(rows, computed[title])
    width = max(map(len, rows), default=0)
    return ((number, row + [""] * (width - len(row))) for number, row in enumerate(rows, 1))


def _chosen(path: FilePath, sheets: list[Any], name: str | None) -> str | None:
    visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
    if name is not None:
        named = [sheet for sheet in sheets if name_key(sheet.title) == name_key(name)]
        if found := named or [sheet for number, sheet in enumerate(visible, 1) if str(number) == name]:
            return str(found[0].title)
    filled = [str(sheet.title) for sheet in visible if any(is_filled(list(map(_cell, row))) for row in sheet.rows)]
    if len(filled) > 1:
        cause = "it has several sheets" if name is None else f"there is no sheet {quoted(name)}"
        raise refusal(path, f"{cause}; name one of {', '.join(map(quoted, filled))} with --sheet")
    if filled and name is not None:
        logging.getLogger("plait").warning(f"{name_of(path)} has one sheet, {quoted(filled[0])}, so that is read.")
    return filled[0] if filled else None


def _cell(cell: Any) -> str:
    if cell.data_type == "f":
        return Uncomputed(getattr(cell.value, "text", cell.value))
    if isinstance(cell.value, str):
        return _ESCAPE.sub(lambda match: chr(int(match[1], 16)), cell.value).replace("\r\n", "\n")
    if type(cell.value) is int and re.fullmatch("00+", cell.number_format):  # It is shown as a code, such as 007.
        return str(cell.value).zfill(len(cell.number_format))
    return stored_cell(cell.value)


def _fill_in_values(rows: list[list[str]], computed: Any) -> None:
    """A library that writes a formula stores no value with it, or 0 for every one."""
    formulas = [
        (cells, column, cell)
        for cells, row in zip(rows, computed.iter_rows(), strict=True)
        for column, cell in enumerate(row)
        if isinstance(cells[column], Uncomputed)
    ]
    was_computed = any(cell.value for _, _, cell in formulas)
    for cells, column, cell in formulas:
        if cell.data_type != "n" or (was_computed and cell.value is not None):
            cells[column] = _cell(cell)
