"""What `classify` reads."""

import os
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from plait._errors import InputError
from plait._training.settings import SheetOptions, setting
from plait._training.task import Data
from plait.formats._folders import files_in
from plait.formats._records import as_pair, cell_of
from plait.formats._tables import is_workbook, key_of, names_column, read_sheet, sheet_of
from plait.formats._text import FilePath, emptiness, is_path, read_lines
from plait.formats._texts import FASTTEXT_LABEL, labelled_texts, read_document, read_labelled_texts, text_column
from plait.tasks._classifier import Case, ClassifierOptions, label_of


@dataclass(frozen=True, kw_only=True)
class Columns:
    """Options that a model remembers."""

    label: str | None = setting(None, "The name or number of the labels' column, in a table")
    text: str | None = setting(None, "That of the texts' column")


@dataclass(frozen=True, kw_only=True)
class ClassifyOptions(Columns, SheetOptions, ClassifierOptions):
    input: str | None = setting(None, "What predict is given", choices=("lines", "table"))


def read_cases(data: Data, options: ClassifyOptions, known: Collection[str] = ()) -> Iterator[Case]:
    pairs: Iterable[tuple[str, Any]]
    label, text = options.label, options.text
    if is_path(data):
        pairs = read_labelled_texts(data, options.encoding, label=label, text=text, header=options.header, known=known)
    elif hasattr(data, "to_dict"):
        pairs = labelled_texts(sheet_of(data), label, text, known)
    else:
        pairs = (as_pair(item, "a text and its label") for item in data)
    return (Case(_as_text(text), label_of(label)) for text, label in pairs)


def read_inputs(data: Data, options: ClassifyOptions) -> Iterator[Case]:
    if not is_path(data):
        if hasattr(data, "columns"):
            raise InputError("expected a list of texts, but this is a data frame; give its column of texts")
        return (item if isinstance(item, Case) else Case(_as_text(item)) for item in data)
    if os.path.isdir(data):
        return (
            Case(read_document(Path(data, name), options.encoding), name=name.as_posix()) for name in files_in(data)
        )
    return map(Case, _texts_in_file(data, options))


def _texts_in_file(path: FilePath, options: ClassifyOptions) -> Iterator[str]:
    """A text on each line; but a file that is named as a table, and has a column of texts, gives that column."""
    name = key_of(options.text or "text")
    if (
        options.input == "table"
        or is_workbook(path)
        or (not options.input and names_column(path, options.encoding, name))
    ):
        sheet = read_sheet(path, options.encoding, options.header, lambda row: name in map(key_of, row) or None)
        column = 0 if len(sheet.names) == 1 else text_column(sheet, options.text)
        if column is None:
            raise sheet.refusal("there is no telling which column has the texts", "name it with --text")
        yield from (cells[column] for _, cells in sheet.rows)
        return
    number = 0
    for number, line in read_lines(path, options.encoding):  # noqa: B007
        yield FASTTEXT_LABEL.sub("", line)
    if not number:
        raise emptiness(path, "a text on each line")


def _as_text(item: Any) -> str:
    if not isinstance(item, str) and cell_of(item):
        raise InputError(f"a text is a str, not {item!r:.60}")
    return cell_of(item)
