"""GPT-NeoX (Black et al., 2022), which is the network of Pythia (Biderman et al., 2023)."""

import plait
from plait import Tensor, nn
from plait.pretrained._config import Config
from plait.pretrained._decoder import Family, Layer, Parts, split_heads


class NeoXLayer(Layer):
    """Only the first part of each head is turned. The feed-forward network may run beside attention, not after it."""

    def __init__(self, config: Config) -> None:
        size, inner_size, bias = config["hidden_size"], config["intermediate_size"], config["attention_bias"]
        self.head_size, self.is_parallel = size // config["num_attention_heads"], config["use_parallel_residual"]
        turned = int(self.head_size * config.rope().get("partial_rotary_factor", config["rotary_pct"]))
        self.rotary = config.rotary(turned, config["rotary_emb_base"])
        self.input_layernorm = nn.LayerNorm(size, config["layer_norm_eps"])
        self.post_attention_layernorm = nn.LayerNorm(size, config["layer_norm_eps"])
        self.query_key_value, self.dense = nn.Linear(size, 3 * size, bias), nn.Linear(size, size, bias)
        self.dense_h_to_4h, self.dense_4h_to_h = nn.Linear(size, inner_size), nn.Linear(inner_size, size)
        self.activation = config.activation("hidden_act")

    def project(self, xs: Tensor, positions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        heads = split_heads(self.query_key_value(self.input_layernorm(xs)), 3 * self.head_size)
        queries, keys, values = plait.chunk(heads, 3, axis=2)
        return self.rotary(queries, positions), self.rotary(keys, positions), values

    def finish(self, xs: Tensor, attended: Tensor) -> Tensor:
        ys = xs + self.dense(attended)
        normalised = self.post_attention_layernorm(xs if self.is_parallel else ys)
        return ys + self.dense_4h_to_h(self.activation(self.dense_h_to_4h(normalised)))


def _parts(config: Config) -> Parts:
    size, layers = config["hidden_size"], [NeoXLayer(config) for _ in range(config["num_hidden_layers"])]
    norm = nn.LayerNorm(size, config["layer_norm_eps"])
    return Parts(nn.Embedding(config["vocab_size"], size), None, layers, norm, config["max_position_embeddings"])


_DEFAULTS = {
    "hidden_act": "gelu",
    "layer_norm_eps": 1e-5,
    "rotary_pct": 0.25,
    "rotary_emb_base": 10_000,
    "attention_bias": True,
    "use_parallel_residual": True,
    "tie_word_embeddings": False,
}
_NAMES = {
    r"^gpt_neox\.": "",
    r"^embed_in": "subwords",
    r"\.(attention|mlp)\.": ".",
    r"^final_layer_norm": "norm",
    r"^(embed_out|lm_head)": "output",
}

FAMILIES = {"gpt_neox": Family(_parts, _DEFAULTS, _NAMES)}
