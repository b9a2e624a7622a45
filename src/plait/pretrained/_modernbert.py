"""ModernBERT (Warner et al., 2024): rotary positions, a gated feed-forward network, and mostly local attention."""

from typing import Any

import plait
from plait import Tensor, nn
from plait._arrays import Arrays
from plait.pretrained._config import Config, renamed_by
from plait.pretrained._decoder import split_heads
from plait.pretrained._encoder import Family, HeadNames, Parts


def _norm(config: Config) -> nn.LayerNorm:
    return nn.LayerNorm(config["hidden_size"], config["norm_eps"], bias=config["norm_bias"])


class Embeddings(nn.Module):
    def __init__(self, config: Config) -> None:
        self.subwords, self.norm = nn.Embedding(config["vocab_size"], config["hidden_size"]), _norm(config)

    @plait.block
    def __call__(self, ids: Any, positions: Any, segments: Any) -> Tensor:
        return self.norm(self.subwords(ids))


class Layer(nn.Module):
    def __init__(self, config: Config, number: int) -> None:
        size, inner_size = config["hidden_size"], config["intermediate_size"]
        usual = "sliding_attention" if number % config["global_attn_every_n_layers"] else "full_attention"
        kind = config["layer_types"][number] if config.get("layer_types") else usual
        self.head_size = size // config["num_attention_heads"]
        self.window = config["local_attention"] // 2 + 1 if kind == "sliding_attention" else None
        base = (self.window and config["local_rope_theta"]) or config["global_rope_theta"]
        rope = (config.get("rope_parameters") or {}).get(kind) or config.get("rope_scaling")
        self.rotary = Config(rope_parameters=rope).rotary(self.head_size, base)
        self.attn_norm, self.mlp_norm = _norm(config) if number else None, _norm(config)
        self.in_proj, self.out_proj = (nn.Linear(size, n * size, config["attention_bias"]) for n in (3, 1))
        self.widen = nn.Linear(size, 2 * inner_size, config["mlp_bias"])
        self.narrow = nn.Linear(inner_size, size, config["mlp_bias"])
        self.activation, self.dropout = config.activation("hidden_activation"), nn.Dropout(config["mlp_dropout"])

    @plait.block
    def __call__(self, xs: Tensor) -> Tensor:
        projected = self.in_proj(self.attn_norm(xs) if self.attn_norm else xs)
        queries, keys, values = plait.chunk(split_heads(projected, self.head_size), 3, axis=1)
        heads = plait.attention(self.rotary(queries), self.rotary(keys), values, window=self.window)
        xs = xs + self.out_proj(heads.reshape(xs.shape))
        inputs, gates = plait.chunk(self.widen(self.mlp_norm(xs)), 2, axis=1)
        return xs + self.narrow(self.dropout(self.activation(inputs) * gates))


def _parts(config: Config) -> Parts:
    layers = nn.Sequential(*(Layer(config, number) for number in range(config["num_hidden_layers"])), _norm(config))
    return Parts(Embeddings(config), layers, config["hidden_size"], config["max_position_embeddings"])


def _heads(config: Config) -> dict[str, HeadNames]:
    head = HeadNames("classifier", "head.dense", config.activation("classifier_activation"), "head.norm")
    return {
        "SequenceClassification": head._replace(pooling="mean" if config["classifier_pooling"] == "mean" else "first"),
        "TokenClassification": head,
        "QuestionAnswering": head,
        "MaskedLM": head._replace(output="decoder"),
    }


def _renamed(theirs: Arrays, config: Config) -> Arrays:
    return renamed_by(_NAMES | {"^final_norm": f"layers.{config['num_hidden_layers']}"}, theirs)


_NAMES = {
    r"tok_embeddings": "subwords",
    r"attn\.Wqkv": "in_proj",
    r"attn\.Wo": "out_proj",
    r"mlp\.Wi": "widen",
    r"mlp\.Wo": "narrow",
}
_DEFAULTS = {
    "hidden_activation": "gelu", "norm_eps": 1e-5, "norm_bias": False, "attention_bias": False, "mlp_bias": False,
    "mlp_dropout": 0.0, "local_attention": 128, "global_attn_every_n_layers": 3, "global_rope_theta": 160_000.0,
    "local_rope_theta": 10_000.0, "classifier_pooling": "cls", "classifier_activation": "gelu",
    "classifier_bias": False,
}  # fmt: skip

FAMILIES = {"modernbert": Family("ModernBert", "model", _DEFAULTS, _parts, _renamed, _heads)}
