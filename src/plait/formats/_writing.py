"""Writing a file without destroying an input, a file of another kind or, if writing fails, the old one."""

import contextlib
import os
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from xopen import xopen

from plait._system import replace
from plait.formats._lines import open_bytes
from plait.formats._messages import refusal
from plait.formats._paths import FilePath, Several, is_path, name_of

# A name in one of these promises a format that plait does not write under any name.
FOREIGN_SUFFIXES = {
    *(".onnx", ".pt", ".pth", ".ckpt", ".safetensors", ".gguf", ".ggml", ".h5", ".hdf5", ".keras", ".pb", ".tflite"),
    *(".mlmodel", ".mlpackage", ".pmml", ".pkl", ".pickle", ".joblib", ".npy", ".npz", ".mat", ".kv", ".ftz", ".klm"),
    *(".xlsx", ".xls", ".ods", ".parquet", ".feather", ".arrow", ".db", ".sqlite", ".zip", ".tar", ".tgz"),
    *(".pdf", ".docx", ".png", ".jpg", ".jpeg", ".gif", ".webp", ".wav", ".mp3"),
}


def paths_in(data: object) -> list[FilePath]:
    """The files that data names: one, several, two that are aligned, or none if it is objects."""
    if isinstance(data, tuple) and len(data) == 2 and all(map(is_path, data)):
        return list(data)
    if isinstance(data, Several) or (
        isinstance(data, list) and all(is_path(own) and os.path.exists(own) for own in data)
    ):
        return list(data)
    return [data] if is_path(data) else []


def is_among(file: os.stat_result, sources: Iterable[object]) -> bool:
    """Whether it is one of these, by any name or link. `-` is whatever standard input comes from."""
    for source in (path for data in sources for path in paths_in(data)):
        with contextlib.suppress(OSError, ValueError):
            if os.path.samestat(file, os.fstat(0) if source == "-" else os.stat(source)):
                return True
    return False


def check_replaceable(
    path: FilePath, sources: Iterable[object], overwrite: bool, is_own_kind: Callable[[Path], bool] | None = None
) -> None:
    """Refuses to replace an input; and, without `overwrite`, any file but one of the kind that is to be written."""
    path, sources = Path(path), list(sources)
    if not path.is_file():
        return
    is_own = is_own_kind is not None and is_own_kind(path)
    in_folder = not is_own and any(is_among(folder.stat(), sources) for folder in path.resolve().parents)
    if is_among(file := path.stat(), sources) or in_folder:
        raise refusal(path, "this file is being read, and would be replaced; name another to write to")
    if not overwrite and not file.st_mode & stat.S_IWUSR:
        raise refusal(path, "this file is read-only; name another to write to, or say --overwrite")
    if not overwrite and not is_own and file.st_size:
        raise refusal(path, "this file exists, and would be destroyed; name another to write to, or say --overwrite")


def start_of(path: FilePath) -> bytes:
    """The first bytes of a file, by which its kind is known."""
    with open_bytes(path) as stream:
        return stream.read(2**16)


@contextmanager
def reserving(path: FilePath) -> Iterator[Path]:
    """Keeps other runs from writing this file, and refuses at once a place where writing would fail.

    It gives a hidden folder beside the file. Whatever a kill leaves there is cleared away by the next write.
    """
    import filelock  # It takes a while, and most commands write no file.

    path = Path(path)
    if path.exists() and not path.is_file():
        raise refusal(path, "this is a folder or a device; name a file to write to")
    folder = path.resolve().with_name(f".{path.resolve().name}.partial")
    lock = filelock.FileLock(folder / f"{path.resolve().name}.lock", is_singleton=True)
    try:
        folder.mkdir(0o700, exist_ok=True)
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise refusal(path, "another run is writing this file; wait for it to end, or name another") from None
    except OSError as error:
        raise refusal(path, f"cannot write in the folder {path.absolute().parent}: {error.strerror}") from None
    try:
        yield folder
    finally:
        if lock.lock_counter == 1:
            shutil.rmtree(folder, ignore_errors=True)
        lock.release()
        if os.name == "nt" and not lock.is_locked:  # There a file that is open stays, as does that of another run.
            with contextlib.suppress(OSError):
                Path(lock.lock_file).unlink(missing_ok=True)
                folder.rmdir()


@contextmanager
def drafting(path: FilePath, like: FilePath | None = None) -> Iterator[Path]:
    """Another place for the file. What is written there takes its place in one step, if all goes well.

    It gets the permissions of the file that it replaces or, if there is none, of the file that it is `like`.
    """
    with reserving(path) as folder, naming(path):
        (draft := folder / f"draft-{Path(path).name}").unlink(missing_ok=True)
        draft.touch()  # For the permissions of any new file; safetensors would let only the owner read.
        mode = next(os.stat(file) for file in (path, like, draft) if file and os.path.exists(file)).st_mode
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.chmod(stat.S_IMODE(mode))
        replace(draft, Path(path).resolve())


@contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """Opens a draft to write, compressed if its name says so."""
    with drafting(path) as draft, xopen(draft, "wb", threads=0) as stream:
        yield stream


@contextmanager
def naming(path: FilePath) -> Iterator[None]:
    """A failure to write, such as a full disk, names this file."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), name_of(path)) from None
