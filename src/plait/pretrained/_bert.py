"""BERT (Devlin et al., 2019), which is also the network of MiniLM, DistilBERT, RoBERTa, XLM-R and ELECTRA."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

import plait
from plait import Tensor, nn
from plait._arrays import Array, Arrays
from plait.nn._initial import filled
from plait.pretrained._config import Config
from plait.pretrained._encoder import Family, HeadNames, Parts

KINDS = "weight", "bias"


class Embeddings(nn.Module):
    """`segment` is added to every subword of a first text. Only a network for `pairs` has the one for a second."""

    def __init__(self, config: Config, window: int) -> None:
        size = config.get("embedding_size") or config["hidden_size"]
        self.subwords, self.positions = nn.Embedding(config["vocab_size"], size), nn.Embedding(window, size)
        self.segment = filled(size, value=0)
        self.second_segment = filled(size, value=0) if config.get("pairs") and config["type_vocab_size"] > 1 else None
        self.norm, self.dropout = (
            nn.LayerNorm(size, config["layer_norm_eps"]),
            nn.Dropout(config["hidden_dropout_prob"]),
        )
        self.widen = nn.Linear(size, config["hidden_size"]) if size != config["hidden_size"] else None

    @plait.block
    def __call__(self, ids: Any, positions: Any, segments: Any) -> Tensor:
        both = None if self.second_segment is None else plait.stack([self.segment, self.second_segment])
        xs = self.subwords(ids) + self.positions(positions) + (self.segment if both is None else both[segments])
        xs = self.dropout(self.norm(xs))
        return self.widen(xs) if self.widen else xs


class Layer(nn.Module):
    """Self-attention, and then a feed-forward network. Each is added to its input, and the sum is normalised."""

    def __init__(self, config: Config, attention: nn.Module | None = None) -> None:
        size, inner_size, heads = config["hidden_size"], config["intermediate_size"], config["num_attention_heads"]
        self.attention = attention or nn.MultiheadAttention(size, heads, config["attention_probs_dropout_prob"])
        self.widen, self.narrow = nn.Linear(size, inner_size), nn.Linear(inner_size, size)
        self.attention_norm, self.norm = (nn.LayerNorm(size, config["layer_norm_eps"]) for _ in range(2))
        self.activation, self.dropout = config.activation("hidden_act"), nn.Dropout(config["hidden_dropout_prob"])

    @plait.block
    def __call__(self, xs: Tensor, bias: Tensor | None = None) -> Tensor:
        return self.finish(xs, self.attention(xs, need_weights=False, attn_mask=bias)[0])

    def finish(self, xs: Tensor, attended: Tensor) -> Tensor:
        xs = self.attention_norm(xs + self.dropout(attended))
        return self.norm(xs + self.dropout(self.narrow(self.activation(self.widen(xs)))))


def first_position(config: Config) -> int:
    """Some families count their positions on from the id of padding."""
    return int(config["pad_token_id"]) + 1 if config.get("counts_from_padding") else 0


def _parts(config: Config) -> Parts:
    config.require(position_embedding_type="absolute", is_decoder=False)
    if config["model_type"] == "distilbert":
        config = Config(config | {ours: config[theirs] for theirs, ours in _DISTILBERT_KEYS.items()})
    window = config["max_position_embeddings"] - first_position(config)
    layers = nn.Sequential(*(Layer(config) for _ in range(config["num_hidden_layers"])))
    return Parts(Embeddings(config, window), layers, config["hidden_size"], window)


def renamed(theirs: Arrays, config: Config, layer_names: Mapping[str, Any]) -> dict[str, Array | list[Array]]:
    """`layer_names` has their name for each part of a layer, or a list of the names of its pieces."""
    subwords = theirs["embeddings.word_embeddings.weight"]
    segments = theirs.get("embeddings.token_type_embeddings.weight", np.zeros_like(subwords[:1]))
    ours: dict[str, Array | list[Array]] = {
        "embeddings.subwords.weight": subwords,
        "embeddings.positions.weight": theirs["embeddings.position_embeddings.weight"][first_position(config) :],
        "embeddings.segment": segments[0],
        "embeddings.second_segment": segments[:2][-1],
    }
    for kind in KINDS:
        ours[f"embeddings.norm.{kind}"] = theirs[f"embeddings.LayerNorm.{kind}"]
        if f"embeddings_project.{kind}" in theirs:
            ours[f"embeddings.widen.{kind}"] = theirs[f"embeddings_project.{kind}"]
    return ours | renamed_layers(theirs, config, layer_names)


def renamed_layers(theirs: Arrays, config: Config, names: Mapping[str, Any]) -> dict[str, Array | list[Array]]:
    ours: dict[str, Array | list[Array]] = {}
    for number in range(config.get("n_layers") or config["num_hidden_layers"]):
        layer = f"{'transformer' if config['model_type'] == 'distilbert' else 'encoder'}.layer.{number}"
        for kind in KINDS:
            for part, name in names.items():
                pieces = [theirs[f"{layer}.{piece}.{kind}"] for piece in (name if isinstance(name, list) else [name])]
                ours[f"layers.{number}.{part}{kind}"] = pieces if isinstance(name, list) else pieces[0]
    return ours


def _bert_heads(config: Config) -> dict[str, HeadNames]:
    parts = "cls.predictions.decoder", "cls.predictions.transform.dense", config.activation("hidden_act")
    return WORD_HEADS | {
        "SequenceClassification": HeadNames("classifier", "bert.pooler.dense"),
        "MaskedLM": HeadNames(*parts, "cls.predictions.transform.LayerNorm", "cls.predictions.bias"),
    }


def _distilbert_heads(config: Config) -> dict[str, HeadNames]:
    return WORD_HEADS | {
        "SequenceClassification": HeadNames("classifier", "pre_classifier", plait.relu),
        "MaskedLM": HeadNames(
            "vocab_projector", "vocab_transform", config.activation("activation"), "vocab_layer_norm"
        ),
    }


def roberta_heads(config: Config) -> dict[str, HeadNames]:
    return WORD_HEADS | {
        "SequenceClassification": HeadNames("classifier.out_proj", "classifier.dense"),
        "MaskedLM": HeadNames("lm_head.decoder", "lm_head.dense", plait.gelu, "lm_head.layer_norm", "lm_head.bias"),
    }


def _electra_heads(config: Config) -> dict[str, HeadNames]:
    return WORD_HEADS | {
        "SequenceClassification": HeadNames("classifier.out_proj", "classifier.dense", plait.gelu),
        "MaskedLM": HeadNames(
            "generator_lm_head", "generator_predictions.dense", plait.gelu, "generator_predictions.LayerNorm"
        ),
    }


WORD_HEADS = {"TokenClassification": HeadNames("classifier"), "QuestionAnswering": HeadNames("qa_outputs")}
DEFAULTS = {
    "hidden_act": "gelu",
    "hidden_dropout_prob": 0.1,
    "attention_probs_dropout_prob": 0.1,
    "layer_norm_eps": 1e-12,
    "type_vocab_size": 2,
}
LAYER_NAMES = {
    "attention.in_proj_": ["attention.self.query", "attention.self.key", "attention.self.value"],
    "attention.out_proj.": "attention.output.dense",
    "attention_norm.": "attention.output.LayerNorm",
    "widen.": "intermediate.dense",
    "narrow.": "output.dense",
    "norm.": "output.LayerNorm",
}
_DISTILBERT_NAMES = {
    "attention.in_proj_": ["attention.q_lin", "attention.k_lin", "attention.v_lin"],
    "attention.out_proj.": "attention.out_lin",
    "attention_norm.": "sa_layer_norm",
    "widen.": "ffn.lin1",
    "narrow.": "ffn.lin2",
    "norm.": "output_layer_norm",
}
_DISTILBERT_KEYS = {
    "dim": "hidden_size",
    "n_layers": "num_hidden_layers",
    "n_heads": "num_attention_heads",
    "hidden_dim": "intermediate_size",
    "activation": "hidden_act",
    "dropout": "hidden_dropout_prob",
    "attention_dropout": "attention_probs_dropout_prob",
}
_DISTILBERT_DEFAULTS = {"activation": "gelu", "dropout": 0.1, "attention_dropout": 0.1, "type_vocab_size": 0}

_BERT = Family("Bert", "bert", DEFAULTS, _parts, functools.partial(renamed, layer_names=LAYER_NAMES), _bert_heads)
_ROBERTA = _BERT._replace(
    prefix="roberta", defaults=DEFAULTS | {"counts_from_padding": True, "pad_token_id": 1}, heads=roberta_heads
)
FAMILIES = {
    "bert": _BERT,
    "distilbert": Family(
        "DistilBert",
        "distilbert",
        DEFAULTS | _DISTILBERT_DEFAULTS,
        _parts,
        functools.partial(renamed, layer_names=_DISTILBERT_NAMES),
        _distilbert_heads,
    ),
    "roberta": _ROBERTA._replace(name="Roberta"),
    "xlm-roberta": _ROBERTA._replace(name="XLMRoberta"),
    "camembert": _ROBERTA._replace(name="Camembert"),
    "electra": _BERT._replace(name="Electra", prefix="electra", heads=_electra_heads),
}
