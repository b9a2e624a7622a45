"""Tables that name sound files or pictures, each with a text. The names are relative to the table."""

import os
import unicodedata
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from plait._errors import InputError
from plait.formats._folders import files_of_kind
from plait.formats._prose import tidied
from plait.formats._records import as_pair, cell_of
from plait.formats._tables import Sheet, key_of, read_sheet, sheet_of
from plait.formats._text import FilePath, is_path, mistake, refusal, suffix_of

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


def read_described(
    data: Any, medium: Medium[Content], encoding: str, header: bool | None, text: str | None
) -> list[tuple[Content, list[str]]]:
    """Each file's content, with the texts of all the rows that name it. `data` may be pairs or a data frame too."""
    if is_path(data):
        if os.path.isdir(data) or medium.names_one(data):
            raise refusal(data, f"expected a table, with a {medium.noun}'s name and its text on each row")
        sheet, folder = _sheet(data, medium, encoding, header), Path(data).parent
    elif hasattr(data, "to_dict"):
        sheet, folder = sheet_of(data), Path()
    else:
        return _from_pairs(data, medium)
    files = _file_column(sheet, medium)
    texts = sheet.column(text, "--text") if text else _text_column(sheet, files)
    described: dict[Path, tuple[Content, list[str]]] = {}
    for line, cells in sheet.rows:
        if (path := _located(sheet, line, folder, cells[files])) not in described:
            described[path] = _loaded(sheet, line, path, medium), []
        described[path][1].append(tidied(cells[texts]))
    return list(described.values())


def read_undescribed(
    data: Any, medium: Medium[Content], encoding: str, header: bool | None
) -> Iterator[tuple[Content, str]]:
    """From one file, a table or a list of names, or a folder. What is found in a folder comes with its name."""
    if not is_path(data):
        yield from ((medium.load(item), "") for item in data)
    elif os.path.isdir(data):
        names = files_of_kind(data, medium.suffixes, medium.noun)
        yield from ((medium.load(Path(data, name)), name.as_posix()) for name in names)
    elif medium.names_one(data):
        yield medium.load(data), ""
    else:
        sheet = _sheet(data, medium, encoding, header)
        files = _file_column(sheet, medium)
        for line, cells in sheet.rows:
            yield _loaded(sheet, line, _located(sheet, line, Path(data).parent, cells[files]), medium), ""


def _from_pairs(pairs: Any, medium: Medium[Content]) -> list[tuple[Content, list[str]]]:
    described: dict[object, tuple[Content, list[str]]] = {}
    for number, pair in enumerate(pairs):
        item, texts = as_pair(pair, f"a {medium.noun} and its text")
        if (key := Path(item) if is_path(item) else number) not in described:
            described[key] = medium.load(item), []
        described[key][1].extend(
            tidied(cell_of(text)) for text in (texts if isinstance(texts, list | tuple) else [texts])
        )
    return list(described.values())


def _sheet(path: FilePath, medium: Medium[Any], encoding: str, header: bool | None) -> Sheet:
    def recognise(row: list[str]) -> bool | None:
        if any(map(medium.names_one, row)):
            return False
        return any(key_of(cell) in _FILE_NAMES for cell in row) or None

    return read_sheet(path, encoding, header, recognise)


def _file_column(sheet: Sheet, medium: Medium[Any]) -> int:
    counts = [sum(medium.names_one(row[column]) for row in sheet.sample) for column in range(len(sheet.names))]
    if max(counts):
        return counts.index(max(counts))
    if (column := sheet.first_of(_FILE_NAMES)) is None:
        raise sheet.refusal(f"no column holds the names of {medium.noun}s", "name that column file")
    return column


def _text_column(sheet: Sheet, files: int) -> int:
    if (column := sheet.first_of(_TEXT_NAMES)) is not None and column != files:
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
