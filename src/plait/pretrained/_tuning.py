"""Training a pretrained network on, whole or through LoRA; and putting what it learnt back into its files."""

import hashlib
import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from plait import nn
from plait._arrays import Arrays, widened
from plait._system import memory_limit
from plait.formats._tensors import write_tensors
from plait.formats._writing import drafting
from plait.pretrained._files import Files
from plait.pretrained._weights import Blueprint, Network, adapted, blanks

_RANK = 16
_MOST_TUNED_WHOLE = 100_000_000
_BYTES_TO_TUNE = 32  # A weight, its gradient, two moments, two packed copies, its best value, and that of a checkpoint.


def suitable_rank(blueprint: Blueprint[Any]) -> int:
    """0 if the whole network is small enough to be tuned."""
    count = sum(
        math.prod(shape) for _, _, key, shape in blanks(blueprint.blank()) if not re.search(blueprint.fixed, key)
    )
    return 0 if count <= _MOST_TUNED_WHOLE and count * _BYTES_TO_TUNE <= memory_limit() / 2 else _RANK


def tunable(blueprint: Blueprint[Network], rank: int, freezing: bool | str) -> Network:
    """With a rank, only its `head` learns, and an adapter on each of the linear maps in its `layers`."""
    network = blueprint.blank()
    blueprint.fill(
        network, freezing, lambda key: key.startswith("head.") if rank else not re.search(blueprint.fixed, key)
    )
    for prefix, module in list(network._modules()) if rank else ():
        for name, layer in list(vars(module).items()):
            if isinstance(layer, nn.Linear) and "layers." in prefix and not re.search(blueprint.fixed, prefix):
                setattr(module, name, nn.LoRA(layer, rank))
    return network


def tuned_files(blueprint: Blueprint[Any], network: nn.Module) -> Files:
    """Those of the network as it is now. It is no longer a model of sentence-transformers, if it was."""
    adapters, learnt = Arrays(), Arrays()
    for prefix, module in network._modules():
        if isinstance(module, nn.LoRA):
            adapters |= {f"{prefix}weight.a": module.a.numpy() * module.scale, f"{prefix}weight.b": module.b.numpy()}
        else:
            own = ((name, member) for name, member in module._members() if not isinstance(member, nn.Module))
            learnt |= {prefix + name: weights.numpy() for name, weights in own if weights.requires_grad}
    contents = {name: own for name, own in blueprint.files.contents.items() if name != "modules.json"}
    return Files(blueprint.files.name, contents, _written(blueprint, learnt), adapters)


def merged(blueprint: Blueprint[Any]) -> Files:
    """The same model, with no adapters."""
    files = blueprint.files
    if not files.adapters:
        return files
    ours, keys = blueprint.renamed(files.weights().arrays), {key[:-2] for key in files.adapters}
    return files.changed(_written(blueprint, {key: adapted(ours, files.adapters, key) for key in keys}), {})


def _written(blueprint: Blueprint[Any], ours: Arrays) -> Arrays:
    """The files' arrays, with these of the network in their places. Those that change are copied, in float32."""

    def places(theirs: Arrays) -> dict[str, list[Any]]:
        renamed = blueprint.renamed(theirs)
        return {key: found if isinstance(found := renamed[key], list) else [found] for key in ours}

    theirs = dict(blueprint.files.weights().arrays)
    views = [view for own in places(theirs).values() for view in own]
    for name, array in theirs.items():
        if any(np.may_share_memory(array, view) for view in views):
            theirs[name] = np.array(widened(array), np.float32)
    for key, own in places(theirs).items():
        for view, part in zip(own, np.split(ours[key], len(own)), strict=True):
            view[...] = part
    return theirs


def digest_of(files: Files) -> str:
    """It tells a model from another version of itself by the end of each array, so it is quick."""
    digest = hashlib.sha256()
    for _, array in sorted((files.weights().arrays | files.adapters).items()):
        digest.update(array.reshape(-1)[-64:].tobytes())
    return digest.hexdigest()


def export(blueprint: Blueprint[Any], folder: Path) -> None:
    """As `save_pretrained` would, in float32."""
    files = merged(blueprint)
    arrays = {name: np.asarray(widened(array), np.float32) for name, array in files.weights().arrays.items()}
    folder.mkdir(parents=True, exist_ok=True)
    write_tensors(folder / "model.safetensors", arrays, {"format": "pt"})
    for name, content in files.changed({}, {}, dtype="float32", torch_dtype="float32").contents.items():
        if re.fullmatch(r"\w+\.(json|txt|jinja|spm)", name):  # A model file may come from a stranger.
            with drafting(folder / name) as draft:
                draft.write_bytes(content)
