"""A model's n-grams, embeddings and samples, as files for other programs."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from plait._errors import InputError
from plait._training.settings import unknown
from plait.formats._arpa import starts_like_arpa
from plait.formats._ink import draw_ink
from plait.formats._paths import FilePath, suffix_of
from plait.formats._vectors import word2vec_format
from plait.formats._writing import FOREIGN_SUFFIXES, replacing, start_of

_FORMATS, _FORMAT_OF_SUFFIX = ("arpa", "text", "binary"), {".arpa": "arpa", ".lm": "arpa", ".bin": "binary"}
_TABLES = {".csv", ".tsv"}


def export_format(path: FilePath, format: str | None) -> str:
    """The one that is named, or else the one that the file's name promises."""
    if os.fspath(path) == "-":
        raise InputError("an export is written to a file, and not to standard output; name one")
    suffix = suffix_of(path)
    if format is None and suffix in {*FOREIGN_SUFFIXES, *_TABLES, ".json", ".jsonl", ".plait", ".html", ".svg"}:
        written = "n-grams in .arpa, and word vectors in .txt, .vec or .bin"
        raise InputError(f"{os.fspath(path)}: plait does not export {suffix}, but only {written}")
    format = format or _FORMAT_OF_SUFFIX.get(suffix, "text")
    if format not in _FORMATS:
        raise unknown("format", format, _FORMATS)
    return format


def format_of(path: Path) -> str | None:
    """That of a file which an export could have written."""
    try:
        start = start_of(path)
    except InputError:
        return None
    return "arpa" if starts_like_arpa(start) and b"\nngram " in start else word2vec_format(start)


def write_samples(path: FilePath, task: str, samples: Iterable[Any]) -> None:
    """A line for each or, for a name in `.svg`, a drawing of them all."""
    suffix, draws = suffix_of(path), task == "handwriting"
    if suffix in FOREIGN_SUFFIXES | _TABLES or (suffix == ".svg" and not draws):
        written = "a drawing in .svg, or strokes in .jsonl" if draws else "lines of text, as in .txt"
        raise InputError(f"{os.fspath(path)}: a model for {task} writes {written}; name such a file")
    with replacing(path) as stream:
        for text in [draw_ink(samples)] if suffix == ".svg" else samples:
            stream.write(f"{text}\n".encode(errors="backslashreplace"))
