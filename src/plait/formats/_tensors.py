"""The arrays in a safetensors file, whichever library wrote it."""

from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from plait._arrays import Arrays
from plait.formats._paths import FilePath
from plait.formats._writing import drafting

_DTYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "I64": "<i8", "I32": "<i4", "U8": "u1", "BOOL": "?"}


def read_tensors(path: Path) -> tuple[Arrays, dict[str, str]]:
    """Also gives the type of each array that could not be read."""
    arrays, unread = {}, {}
    for name, tensor in safetensors.deserialize(path.read_bytes()):  # type: ignore[no-untyped-call]
        if tensor["dtype"] == "BF16":  # NumPy has no bfloat16, which is the upper half of a float32.
            bits = np.frombuffer(tensor["data"], "<u2").astype(np.uint32) << 16
            arrays[name] = bits.view(np.float32).reshape(tensor["shape"])
        elif tensor["dtype"] in _DTYPES:
            arrays[name] = np.frombuffer(tensor["data"], _DTYPES[tensor["dtype"]]).reshape(tensor["shape"])
        else:
            unread[name] = tensor["dtype"]
    return arrays, unread


def write_tensors(path: FilePath, arrays: Arrays, metadata: dict[str, str], like: FilePath | None = None) -> None:
    """A failure at any moment leaves an earlier file whole. `like` is as for `drafting`."""
    try:
        with drafting(path, like) as draft:
            safetensors.numpy.save_file(arrays, draft, metadata or None)
    except safetensors.SafetensorError as error:
        raise OSError(f"{path}: {error}") from None
