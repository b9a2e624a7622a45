"""The families of encoders, and how their files or a model's description become an `Encoder`."""

import re
from typing import Any

import numpy as np

import plait
from plait._arrays import Arrays
from plait.nn._initial import leaving_blanks
from plait.pretrained import _bart, _bert, _deberta, _modernbert, _mpnet
from plait.pretrained._config import Config
from plait.pretrained._encoder import Encoder, Family
from plait.pretrained._files import Files
from plait.pretrained._subwords import read_subwords, subwords_of
from plait.pretrained._weights import Blueprint, blanks

ENCODERS: dict[str, Family] = _bert.FAMILIES | _mpnet.FAMILIES | _deberta.FAMILIES | _modernbert.FAMILIES


def family_of(files: Files) -> tuple[Family, Config]:
    family = (ENCODERS | {"bart": _bart.AS_ENCODER})[files.config["model_type"]]
    return family, Config(family.defaults | files.config)


def encoder_in(files: Files, pairs: bool = False) -> Blueprint[Encoder]:
    """Any head that the files have is left out."""
    family, config = family_of(files)
    config |= {"pairs": True} if pairs else {}
    return Blueprint(
        files,
        lambda: Encoder(family, config, read_subwords(files, config["vocab_size"])),
        lambda theirs: family.renamed(plainly_named(theirs, family), config),
    )


def plainly_named(theirs: Arrays, family: Family) -> Arrays:
    """Less the prefix that a model with a head has. The first BERTs call a norm's weights gamma and beta."""
    return {
        re.sub(r"\.beta$", ".bias", re.sub(r"\.gamma$", ".weight", name.removeprefix(f"{family.prefix}."))): array
        for name, array in theirs.items()
    }


def described_encoder(description: dict[str, Any]) -> Encoder:
    """Its weights are zeros: drawing so many would take seconds, and a file replaces them."""
    family = ENCODERS[description["config"]["model_type"]]
    with leaving_blanks():
        encoder = Encoder(
            family, Config(family.defaults | description["config"]), subwords_of(description["tokenizer"])
        )
    for module, name, _, shape in list(blanks(encoder)):
        setattr(module, name, plait.Parameter(np.zeros(shape, np.float32)))
    return encoder


def lower_layers(description: dict[str, Any]) -> dict[str, Any]:
    """Less the top third of a deep BERT, which knows less of syntax than its middle does (Hewitt and Manning 2019)."""
    config = description["config"]
    if config["model_type"] == "modernbert" or config.get("num_hidden_layers", 0) < 12:
        return description
    return description | {"config": config | {"num_hidden_layers": config["num_hidden_layers"] * 2 // 3}}
