"""The arrays in a safetensors file, whichever library wrote it."""

import json
import mmap
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from plait._arrays import BFLOAT16, Arrays, widened
from plait.formats._paths import FilePath
from plait.formats._writing import drafting

_DTYPES: dict[str, Any] = {
    "F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": BFLOAT16, "I64": "<i8", "I32": "<i4", "U8": "u1", "BOOL": "?",
}  # fmt: skip


class MappedTensors:
    """Arrays that lie in the file, and are read only where they are used. The library gives only copies.

    `unread` has the type of each array that NumPy cannot hold.
    """

    def __init__(self, path: Path) -> None:
        with safetensors.safe_open(path, "numpy"), path.open("rb") as file:  # The first checks the layout.
            self._memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        start = 8 + int.from_bytes(self._memory[:8], "little")
        entries = json.loads(self._memory[8:start])
        entries.pop("__metadata__", None)
        self.arrays: Arrays = {
            name: np.ndarray(entry["shape"], _DTYPES[entry["dtype"]], self._memory, start + entry["data_offsets"][0])
            for name, entry in entries.items()
            if entry["dtype"] in _DTYPES
        }
        self.unread: dict[str, str] = {name: entries[name]["dtype"] for name in entries.keys() - self.arrays.keys()}

    def release(self) -> None:
        """Lets go of the pages that have been read. They are read again if need be."""
        if hasattr(mmap, "MADV_DONTNEED"):
            self._memory.madvise(mmap.MADV_DONTNEED)


def read_tensors(path: Path) -> tuple[Arrays, dict[str, str]]:
    """Copies, with float32 for bfloat16. Also gives the type of each array that could not be read."""
    mapped = MappedTensors(path)
    return {name: widened(np.array(array)) for name, array in mapped.arrays.items()}, mapped.unread


def write_tensors(path: FilePath, arrays: Arrays, metadata: dict[str, str], like: FilePath | None = None) -> None:
    """A failure at any moment leaves an earlier file whole. `like` is as for `drafting`."""
    try:
        with drafting(path, like) as draft:
            safetensors.numpy.save_file(arrays, draft, metadata or None)
    except safetensors.SafetensorError as error:
        raise OSError(f"{path}: {error}") from None
