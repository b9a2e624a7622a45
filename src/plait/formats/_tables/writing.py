"""Writing rows as CSV, TSV, JSON Lines or a workbook, by the file's name."""

import csv
import io
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any, BinaryIO

from plait._errors import needs
from plait.formats._messages import refusal
from plait.formats._paths import FilePath, name_of, suffix_of
from plait.formats._tables.cells import Stored, Typed, cell_of, inert, plain
from plait.formats._writing import replacing

WRITTEN_SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl", ".ndjson")

_MOST_ROWS, _LONGEST_CELL = 1_048_576, 32_767  # In a workbook.
_ILLEGAL = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_PLAIN_NUMBER = re.compile(r"0|-?[1-9]\d{0,14}|-?(0|[1-9]\d{0,7})\.\d{0,6}[1-9]", re.ASCII)

Row = Mapping[str, Any]


class Copied(str):
    """A cell of a CSV or a TSV. In another it stays as it came, and in a workbook it may be a number."""

    __slots__ = ()


def json_line(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def write_table(path: FilePath, rows: Iterable[Row]) -> None:
    """Every row has the keys of the first."""
    with replacing(path) as stream:
        if (suffix := suffix_of(path)) == ".xlsx":
            return _write_workbook(path, stream, rows)
        text = io.TextIOWrapper(stream, "utf-8", errors="backslashreplace", newline="")
        writer = csv.writer(text, delimiter="\t" if suffix == ".tsv" else ",", lineterminator="\n")
        for number, row in enumerate(rows):
            if suffix in (".csv", ".tsv"):
                writer.writerows(map(_as_text, cells) for cells in [row.keys()] * (not number) + [row.values()])
            else:
                text.write(json_line(plain(dict(row))) + "\n")
        text.detach()


def _as_text(value: Any) -> str:
    cell = cell_of(value)
    return cell if isinstance(cell, Copied | Typed) else inert(cell)


def _write_workbook(path: FilePath, stream: BinaryIO, rows: Iterable[Row]) -> None:
    with needs("openpyxl", "excel", f"{name_of(path)}: writing a workbook"):
        import openpyxl
        from openpyxl.cell import WriteOnlyCell
    sheet = (book := openpyxl.Workbook(write_only=True)).create_sheet()

    def cell(given: Any) -> Any:
        value = plain(Typed(given) if isinstance(given, Copied) and _PLAIN_NUMBER.fullmatch(given) else given)
        if isinstance(value, list | dict) or getattr(value, "tzinfo", None):
            value = str(given if isinstance(given, Stored) else cell_of(value))
        if not isinstance(value, str) or not value:
            return None if value == "" else value
        if len(text := _ILLEGAL.sub(lambda match: f"_x{ord(match[0]):04X}_", value)) > _LONGEST_CELL:
            raise refusal(path, f"a workbook's cell holds at most {_LONGEST_CELL:,} characters; write a .csv")
        (written := WriteOnlyCell(sheet, text)).data_type = "s"  # Or a text that starts with = would be a formula.
        return written

    try:
        for number, row in enumerate(rows):
            if number + 2 > _MOST_ROWS:
                raise refusal(path, f"a workbook holds at most {_MOST_ROWS:,} rows; write a .csv")
            for cells in [map(str, row.keys())] * (not number) + [iter(row.values())]:
                sheet.append(list(map(cell, cells)))
    finally:
        sheet.close()
    book.save(stream)
