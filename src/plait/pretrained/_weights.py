"""Gives a network that was made with blanks its weights, straight from the files."""

import math
import os
import resource
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np

import plait
from plait import nn
from plait._arrays import BFLOAT16, Array, Arrays, widened
from plait._errors import InputError
from plait._ops.frozen import FORMATS, frozen
from plait.formats._tensors import MappedTensors
from plait.nn._initial import Blank
from plait.pretrained._files import Files

Renaming = Callable[[Arrays], Mapping[str, Array | list[Array]]]
"""From the files' arrays to the network's `state_dict()`. The arrays of a list are to be joined."""

_CONTAINER_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"


def fill_blanks(network: nn.Module, files: Files, renamed: Renaming, freezing: bool | str) -> None:
    """`freezing` is False for parameters, True for frozen weights in the files' own format, or another format."""
    _check_memory(network, files, freezing)
    mapped = list(map(MappedTensors, _paths(files)))
    stored = {name: array for each in mapped for name, array in each.arrays.items()}
    arrays = renamed({name: array for name, array in stored.items() if _holds_floats(array)})

    def release() -> None:
        for each in mapped:
            each.release()

    for module, name, key, shape in list(_blanks(network)):
        array = np.concatenate(found) if isinstance(found := arrays[key], list) else found
        if array.shape != shape:
            raise InputError(
                f"its files do not agree: by config.json {key} has shape {shape}, but it has {array.shape}"
            )
        if freezing and array.ndim == 2:
            is_exact = freezing is True or "positions" in key  # These are few, and are only looked up.
            setattr(module, name, frozen(array, None if is_exact else str(freezing), release))
        else:
            setattr(module, name, plait.Parameter(widened(array), requires_grad=not freezing))
            release()


def _holds_floats(array: Array) -> bool:
    return array.dtype == BFLOAT16 or bool(np.issubdtype(array.dtype, np.floating))


def _blanks(network: nn.Module) -> Iterator[tuple[nn.Module, str, str, tuple[int, ...]]]:
    for prefix, module in network._modules():
        for name, member in module._members():
            if isinstance(member, Blank):
                yield module, name, prefix + name, member.wanted_shape


def _paths(files: Files) -> list[Path]:
    if whole := files.find("model.safetensors"):
        return [whole]
    if not (index := files.json("model.safetensors.index.json")):
        advice = "pickled ones, such as pytorch_model.bin, can run code and are never opened"
        raise InputError(
            f"it has no weights in model.safetensors; {advice}; transformers' save_pretrained converts them"
        )
    paths = []
    for shard in dict.fromkeys(index["weight_map"].values()):
        if not (path := files.find(Path(shard).name)):
            raise KeyError(shard)
        paths.append(path)
    return paths


def _check_memory(network: nn.Module, files: Files, freezing: bool | str) -> None:
    """By the configuration alone, so before any weights are downloaded."""
    count = sum(math.prod(shape) for *_, shape in _blanks(network))
    own = files.config.get("dtype") or files.config.get("torch_dtype")
    needed, limit = count * FORMATS.get(str(own if freezing is True else freezing), 4), _memory_limit()
    if needed > limit:
        fitting = [format for format in ("bfloat16", "int8") if freezing and count * FORMATS[format] <= limit]
        advice = f"try --precision {fitting[0]}" if fitting else "choose a smaller model"
        cause = f"its {count:,} weights need {needed / 1e9:,.1f} GB of memory, and there is only {limit / 1e9:,.1f} GB"
        raise InputError(f"{cause}; {advice}")


def _memory_limit() -> int:
    """That of the machine, of a container, or of this process."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), resource.getrlimit(resource.RLIMIT_AS)[0]]
    texts = [path.read_text().strip() for path in map(Path, _CONTAINER_LIMITS) if path.is_file()]
    return min(limit for limit in [*limits, *map(int, filter(str.isdecimal, texts))] if limit > 0)
