"""Tables that name sound files or pictures, each with a text. The names are relative to the table."""

import os
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from plait._errors import InputError
from plait.formats._folders import files_of_kind
from plait.formats._messages import mistake, refusal
from plait.formats._paths import FilePath, is_path, suffix_of
from plait.formats._prose import tidied
from plait.formats._tables.cells import as_pair, cell_of
from plait.formats._tables.header import Rows
from plait.formats._tables.opening import open_sheet
from plait.formats._tables.sheet import Columns, Hints, Sheet

Content = TypeVar("Content")

_FILE_NAMES = ("file", "path", "file_name", "filename", "image", "audio", "sound")
_TEXT_NAMES = ("text", "transcript", "transcription", "caption", "sentence")


class Medium(NamedTuple, Generic[Content]):
    noun: str
    suffixes: Collection[str]
    load: Callable[[Any], Content]
    """From a path, or from an object in memory."""

    def names_one(self, cell: FilePath) -> bool:
        return suffix_of(os.fspath(cell).strip()) in self.suffixes


Described = list[tuple[Content, list[str]]]  # Each file's content, with the texts of all the rows that name it.


def read_described(data: Any, medium: Medium[Content], hints: Hints) -> tuple[Described[Content], Columns]:
    """From a table's path, or a data frame."""
    if is_path(data) and (os.path.isdir(data) or medium.names_one(data)):
        raise refusal(data, f"expected a table, with a {medium.noun}'s name and its text on each row")
    sheet, folder = _opened(data, medium, hints)
    files = _file_column(sheet, medium, hints)
    texts = _text_column(sheet, files, hints)
    described: dict[Path, tuple[Content, list[str]]] = {}
    for line, (name, text) in sheet.rows([files, texts]):
        if (path := _located(sheet, line, folder, name)) not in described:
            described[path] = _loaded(sheet, line, path, medium), []
        described[path][1].append(tidied(text))
    return list(described.values()), sheet.columns(file=files, text=texts)


def described_in(pairs: Iterable[Any], medium: Medium[Content]) -> Described[Content]:
    described: dict[object, tuple[Content, list[str]]] = {}
    for number, pair in enumerate(pairs):
        item, texts = as_pair(pair, f"a {medium.noun} and its text")
        if (key := Path(item) if is_path(item) else number) not in described:
            described[key] = medium.load(item), []
        described[key][1].extend(
            tidied(cell_of(text)) for text in (texts if isinstance(texts, list | tuple) else [texts])
        )
    return list(described.values())


def read_undescribed(data: Any, medium: Medium[Content], hints: Hints) -> Iterator[tuple[Content, str] | None]:
    """From one file, a table, or a folder. What is found in a folder comes with its name. An empty row is None."""
    if is_path(data) and os.path.isdir(data):
        names = files_of_kind(data, medium.suffixes, medium.noun)
        yield from ((medium.load(Path(data, name)), name.as_posix()) for name in names)
    elif is_path(data) and medium.names_one(data):
        yield medium.load(data), ""
    else:
        sheet, folder = _opened(data, medium, hints)
        for row in sheet.rows_to_answer([_file_column(sheet, medium, hints)]):
            yield row and (_loaded(sheet, row[0], _located(sheet, row[0], folder, row[1][0]), medium), "")


def _opened(data: Any, medium: Medium[Any], hints: Hints) -> tuple[Sheet, Path]:
    """The table, and the folder from which its names start."""

    def recognise(row: list[str], below: Rows) -> bool | None:
        if any(map(medium.names_one, row)):
            return False
        return (all(map(str.strip, row)) and any(map(medium.names_one, below[0] if below else ()))) or None

    return open_sheet(data, hints, _FILE_NAMES, recognise), Path(data).parent if is_path(data) else Path()


def _file_column(sheet: Sheet, medium: Medium[Any], hints: Hints) -> int:
    trained = sheet.find(hints.trained.names["file"]) if "file" in hints.trained.names else None
    counts = [sum(medium.names_one(row[column]) for row in sheet.sample) for column in range(len(sheet.names))]
    if trained is None and max(counts):
        return counts.index(max(counts))
    if (column := sheet.column_for("file", hints, _FILE_NAMES)) is None:
        raise sheet.refusal(f"no column holds the names of {medium.noun}s", "name that column file")
    return column


def _text_column(sheet: Sheet, files: int, hints: Hints) -> int:
    if (column := sheet.column_for("text", hints, _TEXT_NAMES)) is not None and column != files:
        return column
    if len(others := [column for column in sheet.named_columns() if column != files]) != 1:
        raise sheet.refusal("there is no telling which column has the texts", "name it with --text")
    return others[0]


def _located(sheet: Sheet, line: int, folder: Path, name: str) -> Path:
    """A table may come from Windows, and the files from a disk that spells accents the other way."""
    if not (name := name.strip()):
        raise mistake(sheet.source, line, "this row names no file")
    spellings = [name, *(unicodedata.normalize(form, name.replace("\\", "/")) for form in ("NFC", "NFD"))]
    return next((folder / spelling for spelling in spellings if os.path.exists(folder / spelling)), folder / name)


def _loaded(sheet: Sheet, line: int, path: Path, medium: Medium[Content]) -> Content:
    try:
        return medium.load(path)
    except InputError as error:
        raise mistake(sheet.source, line, str(error)) from None
