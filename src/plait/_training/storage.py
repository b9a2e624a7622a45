"""The model file: arrays and JSON in one safetensors file, with a version and a checksum. Nothing in it is run."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from plait._arrays import Arrays
from plait._errors import InputError
from plait.formats._tensors import write_tensors

FORMAT_VERSION = 2

# A checkpoint is a model file with more arrays, whose names start with the first, and with the fact of the second name.
TRAINING_STATE, PROGRESS = "training/", "stride"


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
    write_tensors(path, arrays, metadata, like)


def read_header(path: Path) -> dict[str, Any]:
    """A model file's `task` and `options`, and a checkpoint's `PROGRESS`, unchecked; or nothing, if it is neither."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
        return {name: json.loads(metadata[name]) for name in ("task", "options", PROGRESS) if name in metadata}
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
    if facts.pop("format_version") < 2:
        _upgrade_format_1(facts)
    return arrays, facts


def _upgrade_format_1(facts: dict[str, Any]) -> None:
    """Makes up what such a file lacks, so that the model reads and answers as it did."""
    options, config = facts["options"], facts["vocabularies"]
    given = {role: options[role] for role in ("text", "label") if options.get(role)}  # It has no other columns.
    names = {role: name for role, name in given.items() if not name.isdecimal()}
    places = {role: int(name) - 1 for role, name in given.items() if name.isdecimal()}
    config["columns_read"] = {"names": names, "places": places, "width": 0}
    if facts["task"] == "table":  # It took 50% for 50, and knew no dates.
        config["layout"] |= {"dates": [], "percentages": [], "amounts": [], "notation": ["", None, None, 1]}
    for part in config.get("committee"), config.get("encoder"):
        if isinstance(part, dict) and "pretrained" in part:
            part["pretrained"]["config"] = _as_bert_config(**part["pretrained"].pop("shape"))
    facts.pop("sources", None)  # These digests turned on the names of plait's own classes.


def _as_bert_config(**shape: Any) -> dict[str, Any]:
    """Every encoder was a BERT, and gave the first of a list of words no space."""
    keys = {
        "subwords": "vocab_size", "window": "max_position_embeddings", "size": "hidden_size",
        "layers": "num_hidden_layers", "heads": "num_attention_heads", "inner_size": "intermediate_size",
        "activation": "hidden_act", "eps": "layer_norm_eps", "dropout": "hidden_dropout_prob",
        "attention_dropout": "attention_probs_dropout_prob",
    }  # fmt: skip
    return {"model_type": "bert", "space_before_first_word": False} | {keys[key]: shape[key] for key in keys}


def _check_format(path: Path, metadata: Mapping[str, str]) -> None:
    version = metadata.get("format_version", "")
    if metadata.get("format") != "plait" or not version.isdecimal():
        raise InputError(f"{path}: this is a safetensors file, but not a plait model")
    if int(version) > FORMAT_VERSION:
        cause = f"the model has format {version}, and this plait reads {FORMAT_VERSION}"
        raise InputError(f"{path}: {cause}; upgrade plait")


def _checksum(arrays: Arrays, metadata: Mapping[str, str]) -> str:
    layout = {name: [array.dtype.name, array.shape] for name, array in arrays.items()}
    digest = hashlib.sha256(json.dumps([metadata, layout], sort_keys=True).encode())
    for name in sorted(arrays):
        digest.update(arrays[name].data)
    return digest.hexdigest()
