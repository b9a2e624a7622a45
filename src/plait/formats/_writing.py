"""Writing a file so that a failure at any moment leaves the old one whole."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from xopen import xopen

from plait.formats._text import FilePath, is_path, refusal


def check_writable(path: FilePath, sources: Iterable[object] = ()) -> None:
    """Refuses a place where writing would fail, or would replace what is being read, before any work is done."""
    path = Path(path)
    if any(is_path(source) and Path(source).resolve() == path.resolve() for source in sources):
        raise refusal(path, "this file is being read, and would be replaced; name another to write to")
    try:
        if path.exists() and not path.is_file():
            raise refusal(path, "this is a folder or a device; name a file to write to")
        with _hidden_folder(path):
            pass
    except OSError as error:
        raise refusal(path, f"cannot write in the folder {path.absolute().parent}: {error.strerror}") from None


@contextmanager
def drafting(path: FilePath) -> Iterator[Path]:
    """Another place for the file. What is written there takes its place in one step, if all goes well."""
    with _hidden_folder(Path(path)) as folder:
        (draft := folder / Path(path).name).touch()
        mode = draft.stat().st_mode  # That of any new file; safetensors would let only the owner read.
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.chmod(mode)
        draft.replace(Path(path).resolve())


@contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """Opens a draft to write, compressed if its name says so."""
    with drafting(path) as draft, xopen(draft, "wb", threads=0) as stream:
        yield stream


@contextmanager
def _hidden_folder(path: Path) -> Iterator[Path]:
    """Whatever a kill leaves in it is cleared away by the next write."""
    folder = path.resolve().with_name(f".{path.resolve().name}.partial")
    folder.mkdir(exist_ok=True)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
