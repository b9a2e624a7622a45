"""DeBERTa v2 and v3 (He et al., 2021): attention scores each word against the others' relative positions too."""

import math
from typing import Any

import numpy as np

import plait
from plait import Tensor, nn
from plait._arrays import Array, Arrays
from plait.pretrained import _bert
from plait.pretrained._config import Config, renamed_by
from plait.pretrained._decoder import split_heads
from plait.pretrained._encoder import Family, HeadNames, Parts


class Embeddings(nn.Module):
    def __init__(self, config: Config) -> None:
        size, segments = config["hidden_size"], config["type_vocab_size"]
        self.subwords = nn.Embedding(config["vocab_size"], size)
        self.positions = (
            nn.Embedding(config["max_position_embeddings"], size) if config["position_biased_input"] else None
        )
        self.segments = nn.Embedding(segments, size) if segments else None
        self.norm, self.dropout = (
            nn.LayerNorm(size, config["layer_norm_eps"]),
            nn.Dropout(config["hidden_dropout_prob"]),
        )

    @plait.block
    def __call__(self, ids: Any, positions: Any, segments: Any) -> Tensor:
        tables = (self.subwords, ids), (self.positions, positions), (self.segments, segments)
        return self.dropout(self.norm(plait.add_n([table(rows) for table, rows in tables if table])))


class Attention(nn.Module):
    """A score is q_i . k_j + q_i . K(i - j) + Q(i - j) . k_j, where Q and K are projections of a relative position."""

    def __init__(self, config: Config) -> None:
        size, terms = config["hidden_size"], config["pos_att_type"] or []
        terms = terms.replace(" ", "").lower().split("|") if isinstance(terms, str) else terms
        self.head_size, self.terms = size // config["num_attention_heads"], {"c2p", "p2c"} & set(terms)
        self.query_proj, self.key_proj, self.value_proj, self.out_proj = (nn.Linear(size, size) for _ in range(4))
        has_own = config["relative_attention"] and not config["share_att_key"]
        self.pos_key_proj = nn.Linear(size, size) if has_own and "c2p" in terms else None
        self.pos_query_proj = nn.Linear(size, size) if has_own and "p2c" in terms else None

    def __call__(self, xs: Tensor, relative: Tensor | None, rows: Any) -> Tensor:
        """`rows` has, for each pair of subwords, the row of `relative` for their distance."""
        q, k, v = (split_heads(own(xs), self.head_size) for own in (self.query_proj, self.key_proj, self.value_proj))
        scale, terms = (self.head_size * (1 + len(self.terms))) ** -0.5, []
        if relative is not None and "c2p" in self.terms:
            keys = split_heads((self.pos_key_proj or self.key_proj)(relative), self.head_size)
            terms.append(plait.take_along_axis(plait.einsum("ihd,rhd->hir", q, keys), rows[None], axis=2))
        if relative is not None and "p2c" in self.terms:
            queries = split_heads((self.pos_query_proj or self.query_proj)(relative), self.head_size)
            terms.append(plait.take_along_axis(plait.einsum("rhd,jhd->hrj", queries, k), rows[None], axis=1))
        heads = plait.attention(q, k, v, bias=plait.add_n(terms) * scale if terms else None, scale=scale)
        return self.out_proj(heads.reshape(xs.shape))


class Layers(nn.Module):
    """v2 also has a convolution over the embeddings, which is added after the first layer."""

    def __init__(self, config: Config) -> None:
        size, eps, width = config["hidden_size"], config["layer_norm_eps"], config["conv_kernel_size"]
        self.each = [_bert.Layer(config, Attention(config)) for _ in range(config["num_hidden_layers"])]
        self._rows = _rows_by_distance(config)
        self.positions = nn.Embedding(2 * _span(config), size) if config["relative_attention"] else None
        self.positions_norm = nn.LayerNorm(size, eps) if "layer_norm" in config["norm_rel_ebd"].lower() else None
        self.conv = (
            nn.Conv1d(size, size, width, padding=(width - 1) // 2, groups=config["conv_groups"]) if width else None
        )
        self.conv_norm, self.conv_activation = nn.LayerNorm(size, eps) if width else None, config.activation("conv_act")

    def __call__(self, embedded: Tensor) -> Tensor:
        places, xs, relative = np.arange(len(embedded)), embedded, None
        rows = self._rows[places[:, None] - places + len(self._rows) // 2]
        if self.positions:
            relative = self.positions(np.arange(rows.min(), rows.max() + 1))
            relative = self.positions_norm(relative) if self.positions_norm else relative
        within = plait.tensor(rows - rows.min())
        for layer in self.each:
            xs = _through(layer, xs, relative, within)
            if self.conv and self.conv_norm and layer is self.each[0]:
                xs = self.conv_norm(xs + self.conv_activation(self.conv(embedded)))
        return xs


@plait.block
def _through(layer: _bert.Layer, xs: Tensor, relative: Tensor | None, rows: Tensor) -> Tensor:
    return layer.finish(xs, layer.attention(xs, relative, rows))


def _farthest(config: Config) -> int:
    return int(max(0, config["max_relative_positions"]) or config["max_position_embeddings"])


def _span(config: Config) -> int:
    return int(max(0, config["position_buckets"]) or _farthest(config))


def _rows_by_distance(config: Config) -> Array:
    """For each distance within a window. Those past half the span share rows, which widen logarithmically."""
    window, span = config["max_position_embeddings"], _span(config)
    distances, half = np.arange(-window, window + 1), span // 2
    if config["position_buckets"] > 0:
        lengths = np.maximum(np.abs(distances), 1, dtype=np.float32)
        far = np.ceil(np.log(lengths / half) / np.float32(math.log((_farthest(config) - 1) / half)) * (half - 1)) + half
        distances = np.where(lengths <= half, distances, far.astype(int) * np.sign(distances))
    return np.asarray(np.clip(distances + span, 0, 2 * span - 1))


def _parts(config: Config) -> Parts:
    size = config["hidden_size"]
    config.require(embedding_size=size, attention_head_size=size // config["num_attention_heads"])
    return Parts(Embeddings(config), Layers(config), size, config["max_position_embeddings"])


def _heads(config: Config) -> dict[str, HeadNames]:
    pooler = HeadNames("classifier", "pooler.dense", config.activation("pooler_hidden_act"))
    return _bert.WORD_HEADS | {"SequenceClassification": pooler}


def _renamed(theirs: Arrays, config: Config) -> Arrays:
    return renamed_by(_NAMES, theirs)


_NAMES = {
    r"word_embeddings": "subwords",
    r"position_embeddings": "positions",
    r"token_type_embeddings": "segments",
    r"^encoder\.rel_embeddings": "layers.positions",
    r"^encoder\.LayerNorm": "layers.positions_norm",
    r"^encoder\.conv\.conv": "layers.conv",
    r"^encoder\.conv\.LayerNorm": "layers.conv_norm",
    r"^encoder\.layer": "layers.each",
    r"attention\.self": "attention",
    r"attention\.output\.dense": "attention.out_proj",
    r"attention\.output\.LayerNorm": "attention_norm",
    r"intermediate\.dense": "widen",
    r"output\.dense": "narrow",
    r"(output\.)?LayerNorm": "norm",
}
_DEFAULTS = _bert.DEFAULTS | {
    "type_vocab_size": 0, "layer_norm_eps": 1e-7, "relative_attention": False, "max_relative_positions": -1,
    "position_buckets": -1, "position_biased_input": True, "pos_att_type": None, "share_att_key": False,
    "norm_rel_ebd": "none", "conv_kernel_size": 0, "conv_groups": 1, "conv_act": "tanh", "pooler_hidden_act": "gelu",
}  # fmt: skip

FAMILIES = {"deberta-v2": Family("DebertaV2", "deberta", _DEFAULTS, _parts, _renamed, _heads)}
