"""The files that `export` and `generate` write."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from plait._errors import InputError
from plait.formats._arpa import starts_like_arpa
from plait.formats._ink import draw_ink
from plait.formats._paths import FilePath, suffix_of
from plait.formats._vectors import word2vec_format
from plait.formats._writing import FOREIGN_SUFFIXES, check_replaceable, replacing, reserving, start_of


@contextmanager
def writing_to(
    path: Path, sources: Iterable[object], overwrite: bool, is_own_kind: Callable[[Path], bool] | None = None
) -> Iterator[None]:
    with reserving(path):
        check_replaceable(path, sources, overwrite, is_own_kind)
        yield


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
    if suffix in FOREIGN_SUFFIXES | {".csv", ".tsv"} or (suffix == ".svg" and not draws):
        written = "a drawing in .svg, or strokes in .jsonl" if draws else "lines of text, as in .txt"
        raise InputError(f"{os.fspath(path)}: a model for {task} writes {written}; name such a file")
    with replacing(path) as stream:
        for text in [draw_ink(samples)] if suffix == ".svg" else samples:
            stream.write(f"{text}\n".encode(errors="backslashreplace"))
