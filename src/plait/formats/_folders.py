"""Folders of files, and folders of classes: a folder for each label, with a file for each example."""

import logging
import os
from collections.abc import Collection, Iterator
from pathlib import Path

from plait.formats._messages import quoted, refusal
from plait.formats._paths import FilePath, suffix_of
from plait.formats._words import composed

_LITTER = {"thumbs.db", "desktop.ini", "__macosx"}  # Hidden too, though their names do not say so.


def files_in(folder: FilePath) -> Iterator[Path]:
    """The files at any depth that are not hidden, relative to the folder and in the order of their names."""
    waiting, seen, empty = [Path()], set(), True
    while waiting:
        path = Path(folder, relative := waiting.pop())
        if not path.is_dir():
            empty = False
            yield relative
        elif (real := path.resolve()) not in seen:  # A link may lead back.
            seen.add(real)
            try:
                names = [name for name in os.listdir(path) if name[0] != "." and name.lower() not in _LITTER]
            except OSError as error:
                raise refusal(path, f"{error.strerror}") from None
            waiting += [relative / name for name in sorted(names, key=composed, reverse=True)]
    if empty:
        raise refusal(folder, "the folder is empty")


def files_of_kind(folder: FilePath, suffixes: Collection[str], noun: str) -> list[Path]:
    files = list(files_in(folder))
    if not (names := [name for name in files if suffix_of(name) in suffixes]):
        raise refusal(folder, f"there are no {noun}s in this folder, whose first file is {quoted(files[0].as_posix())}")
    if others := [name for name in files if suffix_of(name) not in suffixes]:
        left_out = f"{len(others):,} of its files, such as {quoted(others[0].as_posix())}"
        logging.getLogger("plait").warning(f"{os.fspath(folder)}: left out {left_out}, which are no {noun}s.")
    return names


def labelled_files(folder: FilePath) -> list[tuple[Path, str]]:
    """Each file with the name of its class. A file that lies beside the classes' folders has an empty one."""
    files = list(files_in(folder))
    labels = [file.parts[0] if len(file.parts) > 1 else "" for file in files]
    if not any(labels):
        raise refusal(folder, "this folder has no folders in it; expected a file, or a folder for each class")
    if len(splits := {label.lower() for label in labels} & {"train", "test", "dev", "val", "valid"}) > 1:
        raise refusal(folder, f"it holds {' and '.join(sorted(splits))}, not classes; name one of those")
    return [(Path(folder, file), label) for file, label in zip(files, labels, strict=True)]
