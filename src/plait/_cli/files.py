"""The files that the commands write."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from plait._errors import InputError
from plait.formats._arpa import starts_like_arpa
from plait.formats._ink import draw_ink
from plait.formats._messages import refusal
from plait.formats._paths import FilePath, suffix_of
from plait.formats._subtitles import SUBTITLE_SUFFIXES, write_subtitles
from plait.formats._tables.writing import WRITTEN_SUFFIXES, write_table
from plait.formats._texts import read_document
from plait.formats._vectors import word2vec_format
from plait.formats._writing import FOREIGN_SUFFIXES, check_replaceable, is_among, replacing, reserving, start_of


@contextmanager
def writing_to(
    path: Path, sources: Iterable[object], overwrite: bool, is_own_kind: Callable[[Path], bool] | None = None
) -> Iterator[None]:
    with reserving(path):
        check_replaceable(path, sources, overwrite, is_own_kind)
        yield


def check_folder_is_free(folder: Path, model: str, overwrite: bool) -> None:
    if folder.exists() and not folder.is_dir():
        raise refusal(folder, "this is a file, and the format transformers is a folder; name another")
    if folder.exists() and is_among(folder.stat(), [model]):
        raise refusal(folder, "this folder is being read; name another to write to")
    if folder.exists() and any(folder.iterdir()) and not overwrite:
        raise refusal(folder, "this folder has files, which could be destroyed; name another, or say --overwrite")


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


def read_transcript(text: str, encoding: str) -> str:
    """What has no space, and a suffix, can only be meant as a file."""
    is_file = text == "-" or os.path.lexists(text) or (" " not in text and len(Path(text).suffix) > 1)
    return read_document(text, encoding) if is_file else text


def write_times(path: Path, aligned: Callable[[], dict[str, Any]]) -> None:
    if suffix_of(path) in SUBTITLE_SUFFIXES:
        return write_subtitles(path, aligned())
    if suffix_of(path) not in WRITTEN_SUFFIXES:
        raise refusal(path, "name a .TextGrid, .srt, .vtt, .csv, .tsv, .xlsx or .jsonl file")
    write_table(path, (word for segment in aligned()["segments"] for word in segment["words"]))
