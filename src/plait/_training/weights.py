"""The weights of any module as a plain safetensors file, which other libraries read and write too."""

from pathlib import Path

import numpy as np
import safetensors

from plait._arrays import Arrays
from plait._errors import InputError
from plait.formats._paths import FilePath
from plait.formats._tensors import read_tensors, write_tensors
from plait.nn import Module


def save_weights(module: Module, path: FilePath) -> None:
    """Write a module's `state_dict()` as safetensors. A failure at any moment leaves an earlier file whole.

    Tied weights are written once, under their first key. The metadata gives that key for each of their others.
    """
    first_keys: dict[int, str] = {}
    arrays, tied = {}, {}
    for key, parameter in module._keyed_parameters().items():
        if (first := first_keys.setdefault(id(parameter), key)) == key:
            arrays[key] = parameter.numpy()
        else:
            tied[key] = first
    write_tensors(path, arrays, tied)


def load_weights(module: Module, path: FilePath, strict: bool = True) -> None:
    """`module.load_state_dict` from a safetensors file, in any width of float. Tied weights need only one key."""
    arrays, metadata = _read(Path(path))
    parameters = module._keyed_parameters()
    arrays |= {key: arrays[metadata[key]] for key in parameters.keys() - arrays if metadata.get(key) in arrays}
    given: dict[int, str] = {}
    for key in filter(arrays.__contains__, parameters):
        first = given.setdefault(id(parameters[key]), key)
        if first != key and not np.array_equal(arrays[first], arrays[key], equal_nan=True):
            raise InputError(f"{path}: {first} and {key} differ, but this {type(module).__name__} ties them")
    arrays |= {key: arrays[given[id(parameter)]] for key, parameter in parameters.items() if id(parameter) in given}
    try:
        module.load_state_dict(arrays, strict)
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def _read(path: Path) -> tuple[Arrays, dict[str, str]]:
    try:
        arrays, unread = read_tensors(path)
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None
    except safetensors.SafetensorError:
        raise InputError(f"{path}: this is not a safetensors file, or it is damaged or cut short") from None
    if unread:
        raise InputError(f"{path}: plait cannot read the types of {unread}; save them as F32")
    return arrays, metadata
