"""What BERT and its kin call their sizes and their weights, in the files that `transformers` writes."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from plait._arrays import Array
from plait._errors import InputError
from plait.pretrained._bert import ACTIVATIONS, Shape

_AFTER_PADDING = ("roberta", "xlm-roberta", "camembert")  # Their positions count on from the id of padding.
FAMILIES = ("bert", "distilbert", *_AFTER_PADDING)

# For each part of a layer, its name in BERT and in DistilBERT.
_PROJECTIONS = [(f"attention.self.{role}", f"attention.{role[0]}_lin") for role in ("query", "key", "value")]
_PARTS = {
    "attention.out_proj": ("attention.output.dense", "attention.out_lin"),
    "attention_norm": ("attention.output.LayerNorm", "sa_layer_norm"),
    "widen": ("intermediate.dense", "ffn.lin1"),
    "narrow": ("output.dense", "ffn.lin2"),
    "norm": ("output.LayerNorm", "output_layer_norm"),
}
# For each part of the head that guesses masked subwords, its name in BERT, in DistilBERT and in RoBERTa.
_HEAD = {
    "transform": ("cls.predictions.transform.dense", "vocab_transform", "lm_head.dense"),
    "norm": ("cls.predictions.transform.LayerNorm", "vocab_layer_norm", "lm_head.layer_norm"),
    "output": ("cls.predictions.decoder", "vocab_projector", "lm_head.decoder"),
}
_HEAD_BIASES = "cls.predictions.bias", "vocab_projector.bias", "lm_head.bias"
_BERT_KEYS = {
    "size": "hidden_size",
    "layers": "num_hidden_layers",
    "heads": "num_attention_heads",
    "inner_size": "intermediate_size",
    "activation": "hidden_act",
    "dropout": "hidden_dropout_prob",
    "attention_dropout": "attention_probs_dropout_prob",
}
_DISTILBERT_KEYS = {"size": "dim", "layers": "n_layers", "heads": "n_heads", "inner_size": "hidden_dim"}
_DEFAULTS: dict[str, Any] = {"activation": "gelu", "dropout": 0.1, "attention_dropout": 0.1}


def shape_of(config: Mapping[str, Any]) -> Shape:
    """Refuses whatever would be computed otherwise than it was in training."""
    keys = _DISTILBERT_KEYS if config["model_type"] == "distilbert" else _BERT_KEYS
    values = _DEFAULTS | {name: config[key] for name in Shape._fields if (key := keys.get(name, name)) in config}
    window = config["max_position_embeddings"] - _first_position(config)
    shape = Shape(
        **values | {"subwords": config["vocab_size"], "window": window, "eps": config.get("layer_norm_eps", 1e-12)}
    )
    if shape.activation not in ACTIVATIONS:
        raise InputError(f"its activation is {shape.activation}, and plait reads only {' and '.join(ACTIVATIONS)}")
    if config.get("position_embedding_type", "absolute") != "absolute" or config.get("is_decoder"):
        raise InputError("it has relative positions or is a decoder, and plait reads only encoders with absolute ones")
    return shape


def _first_position(config: Mapping[str, Any]) -> int:
    return int(config.get("pad_token_id", 1)) + 1 if config["model_type"] in _AFTER_PADDING else 0


def renamed(theirs: Mapping[str, Array], config: Mapping[str, Any]) -> dict[str, Array | list[Array]]:
    """The encoder's `state_dict()`, where a list is to be joined. A head for some task, and the pooler, are left."""
    arrays = {_plain(name): array for name, array in theirs.items()}
    is_distilled = config["model_type"] == "distilbert"
    subwords = arrays["embeddings.word_embeddings.weight"]
    segments = np.zeros_like(subwords[:1]) if is_distilled else arrays["embeddings.token_type_embeddings.weight"]
    ours: dict[str, Array | list[Array]] = {
        "embeddings.subwords.weight": subwords,
        "embeddings.positions.weight": arrays["embeddings.position_embeddings.weight"][_first_position(config) :],
        "embeddings.segment": segments[0],
    }
    for kind in "weight", "bias":
        ours[f"embeddings.norm.{kind}"] = arrays[f"embeddings.LayerNorm.{kind}"]
        for number in range(shape_of(config).layers):
            layer = f"{'transformer' if is_distilled else 'encoder'}.layer.{number}"
            projections = [arrays[f"{layer}.{names[is_distilled]}.{kind}"] for names in _PROJECTIONS]
            ours[f"layers.{number}.attention.in_proj_{kind}"] = projections
            for part, names in _PARTS.items():
                ours[f"layers.{number}.{part}.{kind}"] = arrays[f"{layer}.{names[is_distilled]}.{kind}"]
    return ours


def renamed_with_head(theirs: Mapping[str, Array], config: Mapping[str, Any]) -> dict[str, Array | list[Array]]:
    """That of a `MaskedModel`."""
    arrays = {_plain(name): array for name, array in theirs.items()}
    family = min(FAMILIES.index(config["model_type"]), 2)
    ours = {f"encoder.{name}": array for name, array in renamed(theirs, config).items()}
    for part, names in _HEAD.items():
        ours |= {
            f"{part}.{kind}": arrays[key] for kind in ("weight", "bias") if (key := f"{names[family]}.{kind}") in arrays
        }
    if "transform.weight" not in ours:
        raise InputError(
            "it has no head that guesses words, so it is no language model; train a task with it as --encoder"
        )
    return ours | {"bias": ours["output.bias"] if "output.bias" in ours else arrays[_HEAD_BIASES[family]]}


def _plain(name: str) -> str:
    """Less the prefix that a model with a head has. The first BERTs call a norm's weights gamma and beta."""
    return re.sub(r"^(bert|distilbert|roberta)\.", "", name).replace(".gamma", ".weight").replace(".beta", ".bias")
