"""Files of handwriting, which are known by their first character: UNIPEN, InkML and JSON Lines."""

import itertools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from plait._errors import InputError
from plait.formats._folders import files_of_kind
from plait.formats._ink import Ink, strokes_of
from plait.formats._inkml import read_inkml
from plait.formats._lines import Line, read_lines
from plait.formats._messages import emptiness, mistake, quoted
from plait.formats._paths import FilePath
from plait.formats._tables.cells import cell_of
from plait.formats._tables.objects import json_objects
from plait.formats._unipen import read_unipen

_SUFFIXES = (".inkml", ".xml", ".jsonl", ".dat", ".unp", ".unipen")


def read_ink(path: FilePath, *, encoding: str = "utf-8") -> Iterator[Ink]:
    """Yields the handwriting in a file of UNIPEN, InkML or JSON Lines, or in a folder of such files."""
    if not os.path.isdir(path):
        return _read_file(path, encoding)
    names = files_of_kind(path, _SUFFIXES, "handwriting file")
    return itertools.chain.from_iterable(_read_file(Path(path, name), encoding) for name in names)


def _read_file(path: FilePath, encoding: str) -> Iterator[Ink]:
    rest = itertools.dropwhile(lambda line: not line[1].strip(), read_lines(path, encoding))
    if not (first := next(rest, None)):
        raise emptiness(path, "pen strokes")
    readers = {".": read_unipen, "<": read_inkml, "{": _read_json_lines}
    if not (reader := readers.get(first[1].lstrip()[0])):
        raise mistake(path, first[0], f"expected UNIPEN, InkML or JSON Lines, but found {quoted(first[1])}")
    yield from reader(path, itertools.chain([first], rest))


def _read_json_lines(path: FilePath, lines: Iterable[Line]) -> Iterator[Ink]:
    for number, item in json_objects(path, lines):
        if not {"text", "strokes"} <= item.keys():
            raise mistake(path, number, f"expected the keys text and strokes, but found {quoted(', '.join(item))}")
        try:
            yield Ink(str(cell_of(item["text"])), strokes_of(item["strokes"]))
        except InputError as error:
            raise mistake(path, number, str(error)) from None
