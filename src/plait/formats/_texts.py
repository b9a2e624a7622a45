"""Texts with labels: in a table, as fastText's lines, or in folders of classes."""

import itertools
import os
import re
from collections.abc import Collection, Iterator

from plait.formats._folders import labelled_files
from plait.formats._tables import Sheet, is_workbook, key_of, read_sheet
from plait.formats._text import LONGEST_LINE, FilePath, composed, mistake, read_lines, refusal

FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__([^\s,]+)")

_LABEL_NAMES, _TEXT_NAMES = ("label", "labels", "class"), ("text", "sentence")


def read_labelled_texts(
    path: FilePath, encoding: str, *, label: str | None, text: str | None, header: bool | None, known: Collection[str]
) -> Iterator[tuple[str, str]]:
    """Yields each text with its label, which may be empty. The labels that are `known` help to tell the layout."""
    if os.path.isdir(path):
        yield from ((read_document(file, encoding) if name else "", name) for file, name in labelled_files(path))
        return
    lines = None
    if not is_workbook(path):
        start = list(itertools.islice(lines := read_lines(path, encoding), 100))
        lines = itertools.chain(start, lines)
        if FASTTEXT_LABEL.search(next((line for _, line in start if line.strip()), "")):
            yield from (_fasttext(path, number, line) for number, line in lines if line.strip())
            return

    def recognise(row: list[str]) -> bool | None:
        keys = set(map(key_of, row))
        if {key_of(label or "label"), key_of(text or "text")} <= keys and not (label or "").isdecimal():
            return True
        return False if len(row) > 1 and any(composed(cell.strip()) in known for cell in row) else None

    yield from labelled_texts(read_sheet(path, encoding, header, recognise, lines), label, text, known)


def labelled_texts(
    sheet: Sheet, label: str | None, text: str | None, known: Collection[str]
) -> Iterator[tuple[str, str]]:
    labels, texts = _columns(sheet, label, text, known)
    return ((cells[texts], cells[labels]) for _, cells in sheet.rows)


def read_document(path: FilePath, encoding: str) -> str:
    lines, length = [], 0
    for _, line in read_lines(path, encoding, running=True):
        lines.append(line)
        if (length := length + len(line)) > LONGEST_LINE:
            raise refusal(path, f"the text is longer than the limit of {LONGEST_LINE:,} characters")
    return "\n".join(lines)


def text_column(sheet: Sheet, text: str | None) -> int | None:
    """The one that is named by the user, or by custom."""
    return sheet.column(text, "--text") if text else sheet.first_of(_TEXT_NAMES)


def _fasttext(path: FilePath, number: int, line: str) -> tuple[str, str]:
    labels = list(dict.fromkeys(FASTTEXT_LABEL.findall(line)))
    if len(labels) > 1:
        raise mistake(path, number, f"the line has {len(labels)} labels, but classify learns one for each text")
    return FASTTEXT_LABEL.sub("", line).strip(), "".join(labels)


def _columns(sheet: Sheet, label: str | None, text: str | None, known: Collection[str]) -> tuple[int, int]:
    """Those of the labels and of the texts."""
    labels = sheet.column(label, "--label") if label else sheet.first_of(_LABEL_NAMES)
    texts = text_column(sheet, text)
    filled = sheet.named_columns()
    others = [column for column in filled if column not in (labels, texts)]
    if len(filled) < 2:
        advice = "give a table of labels and texts, lines with __label__, or a folder for each class"
        raise refusal(sheet.source, f"there is only one column, so no labels; {advice}")
    if len(filled) == 2 and others:
        others.sort(key=lambda column: _variety([row[column].strip() for row in sheet.sample], known))
        labels = others[0] if labels is None else labels
        texts = others[-1] if texts is None else texts
    if labels is None or texts is None or labels == texts:
        missing = "labels" if labels is None else "texts"
        raise sheet.refusal(f"there is no telling which column has the {missing}", "name them with --label and --text")
    return labels, texts


def _variety(cells: list[str], known: Collection[str]) -> tuple[int, int, int]:
    """Labels have less of it than texts: they are known, or they repeat, or they are short."""
    return -sum(composed(cell) in known for cell in cells), len(set(cells)), sum(map(len, cells))
