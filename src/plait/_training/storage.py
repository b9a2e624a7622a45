"""The model file: arrays and JSON in one safetensors file, with a version and a checksum. Nothing in it is run."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from plait._arrays import Arrays
from plait._errors import InputError
from plait._training.migration import migrate
from plait.formats._writing import drafting

FORMAT_VERSION = 2


def is_foreign(path: Path) -> bool:
    """Whether there is a file that does not start as a model does: with a 64-bit length, and then JSON."""
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return file.read(9)[4:] != b"\0\0\0\0{"
    except OSError:
        return False


def write(path: Path, arrays: Arrays, facts: Mapping[str, Any], like: Path | None = None) -> None:
    """A new file gets the permissions of the one that it is `like`."""
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    metadata = {name: json.dumps(fact) for name, fact in facts.items()}
    metadata |= {"format": "plait", "format_version": str(FORMAT_VERSION)}
    metadata["checksum"] = _checksum(arrays, metadata)
    try:
        with drafting(path, like) as draft:
            safetensors.numpy.save_file(arrays, draft, metadata)
    except safetensors.SafetensorError as error:
        raise OSError(f"{path}: {error}") from None


def glance(path: Path) -> dict[str, Any]:
    """A model file's `task` and `options`, and a checkpoint's `stride`, unchecked; or nothing, if it is neither."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
        return {name: json.loads(metadata[name]) for name in ("task", "options", "stride") if name in metadata}
    except (OSError, ValueError, safetensors.SafetensorError):
        return {}


def read(path: Path) -> tuple[Arrays, dict[str, Any]]:
    """The arrays and the facts that `write` was given, in the present format."""
    try:
        path.open("rb").close()  # Python's message for a missing file or a folder is the clearer one.
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            _check_format(path, metadata)
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (it is not a dict)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None
    except (safetensors.SafetensorError, TypeError):
        raise InputError(f"{path}: this is not a plait model, or it is damaged or cut short") from None
    if metadata.pop("checksum", None) != _checksum(arrays, metadata):
        raise InputError(f"{path}: the model is damaged (its checksum does not match); copy or train it again")
    del metadata["format"]
    facts = {name: json.loads(text) for name, text in metadata.items()}
    migrate(facts, facts.pop("format_version"))
    return arrays, facts


def _check_format(path: Path, metadata: Mapping[str, str]) -> None:
    version = metadata.get("format_version", "")
    if metadata.get("format") != "plait" or not version.isdecimal():
        raise InputError(f"{path}: this is a safetensors file, but not a plait model")
    if int(version) > FORMAT_VERSION:
        raise InputError(
            f"{path}: the model has format {version}, and this plait reads {FORMAT_VERSION}; upgrade plait"
        )


def _checksum(arrays: Arrays, metadata: Mapping[str, str]) -> str:
    layout = {name: [array.dtype.name, array.shape] for name, array in arrays.items()}
    digest = hashlib.sha256(json.dumps([metadata, layout], sort_keys=True).encode())
    for name in sorted(arrays):
        digest.update(arrays[name].data)
    return digest.hexdigest()
