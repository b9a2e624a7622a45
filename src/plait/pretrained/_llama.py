"""Llama (Touvron et al., 2023), which is also the network of SmolLM2 and, with a sliding window, of Mistral."""

from collections.abc import Sequence

from plait import Tensor, nn
from plait.pretrained._config import Config, refuse
from plait.pretrained._decoder import Family, Layer, Parts, split_heads


class LlamaLayer(Layer):
    """Several heads of queries share a head of keys, positions are rotary, and the feed-forward network is gated."""

    def __init__(
        self,
        config: Config,
        window: int | None = None,
        *,
        in_bias: bool = False,
        out_bias: bool = False,
        mlp_bias: bool = False,
    ) -> None:
        size, inner_size, heads = config["hidden_size"], config["intermediate_size"], config["num_attention_heads"]
        self.head_size, self.window = config["head_dim"] or size // heads, window
        key_size = (config["num_key_value_heads"] or heads) * self.head_size
        if (share := config.rope().get("partial_rotary_factor", 1)) != 1:
            refuse("partial_rotary_factor", share)
        self.rotary = config.rotary(self.head_size)
        self.input_layernorm = nn.RMSNorm(size, config["rms_norm_eps"])
        self.post_attention_layernorm = nn.RMSNorm(size, config["rms_norm_eps"])
        self.q_proj = nn.Linear(size, heads * self.head_size, in_bias)
        self.k_proj, self.v_proj = (nn.Linear(size, key_size, in_bias) for _ in range(2))
        self.o_proj = nn.Linear(heads * self.head_size, size, out_bias)
        self.gate_proj, self.up_proj = (nn.Linear(size, inner_size, mlp_bias) for _ in range(2))
        self.down_proj = nn.Linear(inner_size, size, mlp_bias)
        self.activation = config.activation("hidden_act")

    def heads(self, xs: Tensor) -> Sequence[Tensor]:
        return [split_heads(projection(xs), self.head_size) for projection in (self.q_proj, self.k_proj, self.v_proj)]

    def project(self, xs: Tensor, positions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        queries, keys, values = self.heads(self.input_layernorm(xs))
        return self.rotary(queries, positions), self.rotary(keys, positions), values

    def finish(self, xs: Tensor, attended: Tensor) -> Tensor:
        xs = xs + self.o_proj(attended)
        normalised = self.post_attention_layernorm(xs)
        return xs + self.down_proj(self.activation(self.gate_proj(normalised)) * self.up_proj(normalised))


def parts_around(layers: Sequence[Layer], config: Config) -> Parts:
    size = config["hidden_size"]
    norm = nn.RMSNorm(size, config["rms_norm_eps"])
    return Parts(nn.Embedding(config["vocab_size"], size), None, layers, norm, config["max_position_embeddings"])


def _llama(config: Config) -> Parts:
    config.require(rope_interleaved=False)
    biases = {"in_bias": config["attention_bias"], "out_bias": config["attention_bias"], "mlp_bias": config["mlp_bias"]}
    return parts_around([LlamaLayer(config, **biases) for _ in range(config["num_hidden_layers"])], config)


def _mistral(config: Config) -> Parts:
    config.require(layer_types=None)
    layers = [LlamaLayer(config, config["sliding_window"]) for _ in range(config["num_hidden_layers"])]
    return parts_around(layers, config)


DEFAULTS = {
    "num_key_value_heads": None,
    "head_dim": None,
    "hidden_act": "silu",
    "rms_norm_eps": 1e-6,
    "attention_bias": False,
    "mlp_bias": False,
    "tie_word_embeddings": False,
}
NAMES = {r"^model\.": "", r"^embed_tokens": "subwords", r"\.(self_attn|mlp)\.": ".", r"^lm_head": "output"}

FAMILIES = {
    "llama": Family(_llama, DEFAULTS, NAMES),
    "mistral": Family(_mistral, DEFAULTS | {"num_key_value_heads": 8, "sliding_window": 4096}, NAMES),
}
