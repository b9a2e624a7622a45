"""Texts, on lines or in a table's column; and their labels, in a table, as fastText's lines, or as folders' names."""

import itertools
import os
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from plait.formats._folders import labelled_files
from plait.formats._lines import LONGEST_LINE, Line, TextFile, read_lines
from plait.formats._messages import mistake, quoted, refusal
from plait.formats._paths import FilePath, is_path
from plait.formats._tables.cells import Exact, cell_of, label_key, name_key
from plait.formats._tables.header import Recogniser, Rows, holds_quantities, usual_width
from plait.formats._tables.opening import holds_json, is_table, open_sheet, opened
from plait.formats._tables.sheet import Columns, Hints, Sheet

FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__([^\s,]+)")
TEXT_NAMES = ("text", "sentence")

_LABEL_NAMES = ("label", "labels", "class")
_SECOND = "second text"
_TICKS = {"0": False, "1": True, "false": False, "true": True, "": False}


class TextColumn(NamedTuple):
    """The texts of a table, each with its line. An empty row is None."""

    path: FilePath
    rows: Iterator[Line | None]
    columns: Columns


class TextInRow(str):
    """A table's text, with the other cells of its row by their columns' names."""

    others: dict[str, str]


class TextPair(str):
    """Two texts that are one input, as a premise and a hypothesis are."""

    parts: tuple[str, str]

    @staticmethod
    def of(first: str, second: str) -> "TextPair":
        (pair := TextPair(f"{first} ||| {second}")).parts = str(first), str(second)
        return pair


def parts_of(text: str) -> tuple[str, ...]:
    return text.parts if isinstance(text, TextPair) else (text,)


def open_texts(
    data: Any,
    hints: Hints,
    names: Collection[str] = TEXT_NAMES,
    known_labels: Collection[str] = (),
    is_header: Recogniser | None = None,
    with_others: bool = False,
) -> TextColumn | TextFile:
    """From a path or a data frame: its column of texts if it is a table, and otherwise the file.

    A header that passed for a text would put every answer on the wrong row. So if the model knows its column by name,
    the first row is a header unless it is plainly data. `with_others` makes a table's texts `TextInRow`.
    """
    data = opened(data, hints)
    if isinstance(data, TextFile) and (not is_table(data, hints, names) or _holds_lines(data, hints, names)):
        if _expects_pairs(hints):
            raise refusal(data.path, "the model takes pairs of texts; give a table, with a column for each")
        return data

    def recognise(row: list[str], below: Rows) -> bool | None:
        if any(label_key(cell) in known_labels for cell in row if len(row) > 1):
            return False
        if len(row) < usual_width([row, *below]) or (len(row) > 1 and sum(map(bool, row)) < 2):
            return None  # It may be a title.
        return True if hints.name("text") else is_header(row, below) if is_header and len(row) > 1 else None

    sheet = open_sheet(data, hints, names, recognise)
    if pair := _pair_columns(sheet, hints):
        pairs = (row and (row[0], TextPair.of(*row[1])) for row in sheet.rows_to_answer(pair))
        return TextColumn(sheet.source, pairs, sheet.columns(text=pair[0], second_text=pair[1]))
    column = sheet.column_for("text", replace(hints, trained=Columns(hints.trained.names)), names)
    if column is None and (not sheet.has_header or hints.header or not hints.trained.names):
        column = _unnamed_text_column(sheet, hints, known_labels)
    if column is None:
        advice = "name the texts' column with --text" + ", or say --input lines" * isinstance(data, TextFile)
        raise sheet.refusal(f"there is no column {quoted(hints.name('text') or next(iter(names), 'text'))}", advice)
    others = [other for other in sheet.named_columns() if other != column and with_others]

    def text_in(cells: list[str]) -> str:
        if not others:
            return cells[0]
        text = TextInRow(cells[0])
        text.others = {sheet.names[other]: cell for other, cell in zip(others, cells[1:], strict=True)}
        return text

    rows = (row and (row[0], text_in(row[1])) for row in sheet.rows_to_answer([column, *others]))
    return TextColumn(sheet.source, rows, sheet.columns(text=column))


def _expects_pairs(hints: Hints) -> bool:
    return _SECOND in hints.given or _SECOND in hints.trained.places


def _pair_columns(sheet: Sheet, hints: Hints) -> list[int] | None:
    if not _expects_pairs(hints):
        return None
    first, second = (sheet.column_for(role, hints, ()) for role in ("text", _SECOND))
    if first is None and second is None and not sheet.has_header and len(sheet.names) == 2:
        return [0, 1]
    if first is None or second is None or first == second:
        raise sheet.refusal("a pair needs two columns of texts", "name them with --text A --text B")
    return [first, second]


def _holds_lines(file: TextFile, hints: Hints, names: Collection[str]) -> bool:
    """Whether a file that is only named as a table has a text on each line: fastText's, or sentences with commas."""
    if hints.input or hints.given or hints.header or holds_json(file):
        return False
    first = file.first()[1]
    has_name = not hints.keys(names).isdisjoint(map(name_key, first.split(",")))
    is_sentence = first.count(",") == first.count(", ") > 0 and not set(first) & set('"\t;|') and len(first.split()) > 4
    return bool(FASTTEXT_LABEL.search(first)) or (is_sentence and not has_name and not hints.name("text"))


def _unnamed_text_column(sheet: Sheet, hints: Hints, known_labels: Collection[str]) -> int | None:
    """The only column that holds neither numbers nor labels; or else the one at the place that training read."""
    named, place = sheet.named_columns(), hints.trained.places.get("text")
    if len(named) == 1:  # A name that nobody knows may as well be the first text.
        return named[0] if not sheet.has_header or sheet.of_objects or hints.header else None
    if sheet.has_header and place is None:
        return None
    cells = {column: [row[column] for row in sheet.sample if row[column].strip()] for column in named}
    texts = [
        column
        for column, own in cells.items()
        if own and not holds_quantities(own) and 2 * sum(label_key(cell) in known_labels for cell in own) < len(own)
    ]
    if len(texts) == 1:
        return texts[0]
    is_as_trained = hints.trained.width in (0, len(sheet.names)) and (not known_labels or len(texts) < len(named))
    return place if is_as_trained and place in texts else None


def read_labelled_texts(data: Any, hints: Hints, known: Collection[str]) -> tuple[Iterator[list[str]], Columns]:
    """Each text with its label, which may be empty. The keys of the labels that are `known` help to tell the layout."""
    if is_path(data) and os.path.isdir(data):
        files = labelled_files(data)
        return ([read_document(file, hints.encoding) if name else "", Exact(name)] for file, name in files), Columns()
    if isinstance(data := opened(data, hints), TextFile) and FASTTEXT_LABEL.search(data.first()[1]):
        return (_fasttext(line) for _, line in data.lines() if line.strip()), Columns()
    sheet = open_sheet(data, hints, (*TEXT_NAMES, *_LABEL_NAMES), _by_labels(known))
    pair, ticked = _pair_columns(sheet, hints), _ticked_columns(sheet, hints)
    rest = [column for column in sheet.named_columns() if column not in (*(pair or ()), *ticked)]
    if ticked:
        found = sheet.column_for("text", hints, TEXT_NAMES)
        texts, labels = (
            pair or [max(rest, key=lambda i: sum(len(row[i]) for row in sheet.sample)) if found is None else found],
            ticked,
        )
    elif pair:
        if (found := sheet.column_for("label", hints, _LABEL_NAMES)) is None and len(rest) != 1:
            raise sheet.refusal("there is no telling which column has the labels", "name it with --label")
        texts, labels = pair, rest if found is None else [found]
    else:
        texts, labels = ([column] for column in _columns(sheet, hints, known))

    def example(line: int, cells: list[str]) -> list[str]:
        text = TextPair.of(*cells[:2]) if pair else cells[0]
        return [text, _ticked_names(sheet, line, ticked, cells[len(texts) :]) if ticked else cells[-1]]

    places = dict(zip(("text", "second_text"), texts, strict=False)) | ({} if ticked else {"label": labels[0]})
    return itertools.starmap(example, sheet.rows([*texts, *labels])), sheet.columns(**places)


def _ticked_columns(sheet: Sheet, hints: Hints) -> list[int]:
    """Those of a table that has a column of 0 and 1 for each label, and none of labels.

    A column with a few other values counts too, so that those are refused and its label is not silently lost.
    """
    if not sheet.has_header or sheet.column_for("label", hints, _LABEL_NAMES) is not None:
        return []
    cells = {column: [label_key(row[column]) for row in sheet.sample] for column in sheet.named_columns()}
    ticks = {column: [cell for cell in own if cell in _TICKS] for column, own in cells.items()}
    ticked = [column for column, own in ticks.items() if len(own) >= 0.9 * len(sheet.sample) and any(own)]
    return ticked if 1 < len(ticked) < len(cells) else []


def _ticked_names(sheet: Sheet, line: int, columns: list[int], cells: list[str]) -> str:
    for column, cell in zip(columns, cells, strict=True):
        if label_key(cell) not in _TICKS:
            cause = f"the column {quoted(sheet.names[column])} holds 0 or 1, but here it has {quoted(cell)}"
            raise mistake(sheet.source, line, cause)
    return cell_of([sheet.names[i] for i, cell in zip(columns, cells, strict=True) if _TICKS[label_key(cell)]])


def read_document(path: FilePath, encoding: str) -> str:
    lines, length = [], 0
    for _, line in read_lines(path, encoding):
        lines.append(line)
        if (length := length + len(line)) > LONGEST_LINE:
            raise refusal(path, f"the text is longer than the limit of {LONGEST_LINE:,} characters")
    return "\n".join(lines)


def _by_labels(known: Collection[str]) -> Recogniser:
    """A row that has one of the model's labels is data."""
    return lambda row, below: False if len(row) > 1 and any(label_key(cell) in known for cell in row) else None


def _fasttext(line: str) -> list[str]:
    labels = list(dict.fromkeys(FASTTEXT_LABEL.findall(line)))
    return [FASTTEXT_LABEL.sub("", line).strip(), cell_of(labels) if len(labels) > 1 else "".join(labels)]


def _columns(sheet: Sheet, hints: Hints, known: Collection[str]) -> tuple[int, int]:
    """Those of the texts and of the labels."""
    if len(filled := sheet.named_columns()) < 2:
        advice = "give a table of labels and texts, lines with __label__, or a folder for each class"
        raise refusal(sheet.source, f"there is only one column, so no labels; {advice}")
    if len(filled) == 2:  # What they hold says more than where training had them.
        hints = Hints(given=hints.given, trained=Columns(hints.trained.names))
    labels, texts = sheet.column_for("label", hints, _LABEL_NAMES), sheet.column_for("text", hints, TEXT_NAMES)
    if len(filled) == 2 and (others := [column for column in filled if column not in (labels, texts)]):
        others.sort(key=lambda column: _variety([row[column].strip() for row in sheet.sample], known))
        labels = others[0] if labels is None else labels
        texts = others[-1] if texts is None else texts
    if labels is None or texts is None or labels == texts:
        missing = "labels" if labels is None else "texts"
        raise sheet.refusal(f"there is no telling which column has the {missing}", "name them with --label and --text")
    return texts, labels


def _variety(cells: list[str], known: Collection[str]) -> tuple[int, int, int]:
    """Labels have less of it than texts: they are known, or they repeat, or they are short."""
    return -sum(label_key(cell) in known for cell in cells), len(set(cells)), sum(map(len, cells))
