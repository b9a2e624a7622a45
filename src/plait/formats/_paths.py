"""What a path is, and what its name says."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from typing_extensions import TypeIs

FilePath = str | os.PathLike[str]


class Several(tuple[FilePath, ...]):
    """Files that are read one after another."""

    __slots__ = ()


def is_path(data: object) -> "TypeIs[FilePath]":
    return isinstance(data, str | os.PathLike)


def is_frame(data: object) -> bool:
    """Whether it is a table in memory: a data frame, a data set of Hugging Face's, or a list of dicts."""
    is_of_dicts = isinstance(data, list) and bool(data) and isinstance(data[0], dict)
    return is_of_dicts or hasattr(data, "columns") or hasattr(data, "features")


def name_of(path: FilePath) -> str:
    """What messages call the file."""
    return "standard input" if path == "-" else os.fspath(path)


def suffix_of(path: FilePath) -> str:
    """The one before any of compression, in lower case."""
    return Path(re.sub(r"\.(gz|bz2|xz|zst)$", "", os.fspath(path).lower())).suffix
