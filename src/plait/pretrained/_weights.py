"""Gives a network that was made with blanks its weights, straight from the files."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Generic, NamedTuple, TypeVar

import numpy as np

import plait
from plait import nn
from plait._arrays import Array, Arrays, widened
from plait._errors import InputError
from plait._ops.frozen import FORMATS, frozen
from plait._system import memory_limit
from plait.nn._initial import Blank, leaving_blanks
from plait.pretrained._files import Files

Network = TypeVar("Network", bound=nn.Module, covariant=True)

Renamed = Mapping[str, Array | list[Array]]
"""A network's `state_dict()`, as views of the files' arrays. The arrays of a list are to be joined."""


class Blueprint(NamedTuple, Generic[Network]):
    """How some files become a network: what makes it, and where its weights lie in them."""

    files: Files
    make: Callable[[], Network]
    renamed: Callable[[Arrays], Renamed]
    fixed: str = r"subwords\.|segment|^output\.weight$"
    """A pattern for the keys that tuning leaves alone: so the subwords that it sees keep in step with the rest."""

    def blank(self) -> Network:
        with self.files.explaining(), leaving_blanks():
            return self.make()

    def built(self, freezing: bool | str) -> Network:
        """`freezing` is False for parameters, True for frozen weights in the files' own format, or another format."""
        network = self.blank()
        self.fill(network, freezing, lambda key: not freezing)
        return network.eval()

    def fill(self, network: nn.Module, freezing: bool | str, learns: Callable[[str], bool]) -> None:
        with self.files.explaining():
            _check_memory(network, self.files, freezing)
            theirs, release = self.files.weights()
            ours = self.renamed(theirs)
            for module, name, key, shape in list(blanks(network)):
                if (array := adapted(ours, self.files.adapters, key)).shape != shape:
                    cause = f"by config.json {key} has shape {shape}, but it has {array.shape}"
                    raise InputError(f"its files do not agree: {cause}")
                if array.ndim == 2 and not learns(key):
                    is_exact = freezing is True or "positions" in key  # These are few, and are only looked up.
                    setattr(module, name, frozen(array, None if is_exact else str(freezing), release))
                else:
                    setattr(module, name, plait.Parameter(widened(array), requires_grad=learns(key)))
                    release()


def adapted(ours: Renamed, adapters: Arrays, key: str) -> Array:
    """One array of a network, with the change B A that LoRA has learnt for it, if any."""
    array = np.concatenate(found) if isinstance(found := ours[key], list) else found
    if f"{key}.a" not in adapters:
        return array
    with plait.precision("float32"):
        return np.asarray(widened(array) + (plait.tensor(adapters[f"{key}.b"]) @ adapters[f"{key}.a"]).numpy())


def blanks(network: nn.Module) -> Iterator[tuple[nn.Module, str, str, tuple[int, ...]]]:
    """Each with its module, its name there, its key in the network, and its shape."""
    for prefix, module in network._modules():
        for name, member in module._members():
            if isinstance(member, Blank):
                yield module, name, prefix + name, member.wanted_shape


def _check_memory(network: nn.Module, files: Files, freezing: bool | str) -> None:
    """By the configuration alone, so before any weights are downloaded."""
    count = sum(math.prod(shape) for *_, shape in blanks(network))
    own = files.config.get("dtype") or files.config.get("torch_dtype")
    needed, limit = count * FORMATS.get(str(own if freezing is True else freezing), 4), memory_limit()
    if needed > limit:
        fitting = [format for format in ("bfloat16", "int8") if freezing and count * FORMATS[format] <= limit]
        advice = f"try --precision {fitting[0]}" if fitting else "choose a smaller model"
        cause = f"its {count:,} weights need {needed / 1e9:,.1f} GB of memory, and there is only {limit / 1e9:,.1f} GB"
        raise InputError(f"{cause}; {advice}")
