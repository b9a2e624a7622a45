"""A task's answers as a stream: of Python's objects, of lines, or of the input's rows with two more columns."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from plait._errors import InputError
from plait._training.reader import Data
from plait._training.settings import Settings
from plait._training.task import Task
from plait.formats._messages import refusal
from plait.formats._paths import FilePath, is_path, name_of, suffix_of
from plait.formats._subtitles import SUBTITLE_SUFFIXES, write_subtitles
from plait.formats._tables.cells import is_filled
from plait.formats._tables.sheet import RowCopy
from plait.formats._tables.writing import WRITTEN_SUFFIXES, Copied, Row, json_line, write_table
from plait.formats._writing import FOREIGN_SUFFIXES, replacing


def _sources(task: Task[Any], data: Data, options: Settings) -> list[tuple[str, Data]]:
    """Each with its name, if they are several."""
    files = task.reader_type(options, task).files_in(data, labelled=False)
    return [(name_of(file), file) for file in files] if files else [("", data)]


def answers(task: Task[Any], data: Data, options: Settings) -> Iterator[Any]:
    for file, source in _sources(task, data, options):
        for input, answer in task.answered(source, options):
            yield (answer or {}) | _origin(file, input) if options.json else answer


def _origin(file: str, input: Any) -> dict[str, str]:
    """What was found in a folder has a `name`."""
    name = "/".join(filter(None, [file, getattr(input, "name", None)]))
    return {"file": name} if name else {}


def lines(task: Task[Any], data: Data, options: Settings) -> Iterator[str]:
    if options.json:
        return map(json_line, answers(task, data, options))
    sources = _sources(task, data, options)
    printed = ((file, task.printed(task.answered(source, options), options)) for file, source in sources)
    return task.traced(printed, options) if sources[0][0] else next(printed)[1]


def rows(task: Task[Any], data: Data, options: Settings) -> Iterator[Row]:
    """An input that came from no table has a row of its own text or name."""
    for file, source in _sources(task, data, options):
        copy = RowCopy()
        for input, record in task.answered(source, replace(options, json=True), copy):
            origin = _origin(file or _medium(task, source, copy, input), input)
            has_text = not (origin and (not file or task.reader_type.inputs_are_files))
            cells = next_row(copy) if copy.names else {"text": text_of(input)} if has_text else {}
            yield from (with_columns(cells, **origin, **added) for added in task.table_rows(record, options))
        for _ in range(max((i for i, cells in enumerate(copy.rows, 1) if is_filled(cells)), default=0)):
            yield with_columns(next_row(copy), **_origin(file, None), **task.table_rows(None, options)[0])  # Totals.


def _medium(task: Task[Any], source: Data, copy: RowCopy, input: Any) -> str:
    """The name of a lone picture or recording."""
    is_lone = task.reader_type.inputs_are_files and not copy.names and not getattr(input, "name", None)
    return name_of(source) if is_lone and is_path(source) else ""


def next_row(copy: RowCopy) -> Row:
    """A column with no name gets as many spaces as make it unlike the others."""
    assert copy.names
    names = [name or " " * copy.names[:i].count("") for i, name in enumerate(copy.names)]
    kind: Callable[[str], str] = Copied if copy.is_delimited else lambda cell: cell
    return dict(zip(map(kind, names), map(kind, copy.rows.popleft()), strict=True))


def text_of(input: Any) -> str:
    """Nothing, for such as a picture."""
    text = getattr(input, "text", "" if isinstance(input, tuple) and not hasattr(input, "nodes") else input)
    return "" if text is None else " ".join(map(str, text)) if isinstance(text, list) else str(text)


def with_columns(row: Row, **added: Any) -> Row:
    """One whose name is taken gets a number."""
    row = dict(row)
    for name, value in added.items():
        row[next(own for n in range(1, len(row) + 2) if (own := f"{name}_{n}" if n > 1 else name) not in row)] = value
    return row


def write_answers(task: Task[Any], data: Data, options: Settings, path: Path) -> None:
    """A table, or what would be printed, by the name."""
    suffix = suffix_of(path)
    if options.json and suffix in (".csv", ".tsv", ".xlsx"):
        raise refusal(path, "--json writes JSON Lines, so name a .jsonl file; or leave --json out")
    if suffix in WRITTEN_SUFFIXES and not options.json:
        return write_table(path, alike(path, rows(task, data, options)))
    if suffix in SUBTITLE_SUFFIXES:
        if (
            task.name != "transcribe"
            or len(records := list(itertools.islice(answers(task, data, replace(options, json=True)), 2))) != 1
        ):
            raise refusal(path, "such a file has the transcript of one recording; name one, or write a .jsonl file")
        return write_subtitles(path, records[0])
    if suffix in FOREIGN_SUFFIXES | {".plait"}:
        raise refusal(path, f"plait writes no answers as {suffix}; name a .csv, .tsv, .xlsx, .jsonl or .txt file")
    with replacing(path) as stream:
        for line in lines(task, data, replace(options, json=options.json or suffix == ".json")):
            stream.write(f"{line}\n".encode(errors="backslashreplace"))


def alike(path: FilePath, each: Iterable[Row]) -> Iterator[Row]:
    """With their columns in one order."""
    first: Row | None = None
    for row in each:
        if row.keys() != (first := first or row).keys():
            raise InputError(f"{os.fspath(path)}: the inputs have different columns; write a file for each")
        yield {name: row[name] for name in first}
