"""GPT-2 (Radford et al., 2019)."""

import plait
from plait import Tensor, nn
from plait.pretrained._config import Config
from plait.pretrained._decoder import Family, Layer, Parts, split_heads


class GPT2Layer(Layer):
    def __init__(self, config: Config, number: int) -> None:
        size, inner_size = config["n_embd"], config["n_inner"] or 4 * config["n_embd"]
        self.head_size = size // config["n_head"]
        self.scale = self.head_size**-0.5 if config["scale_attn_weights"] else 1.0
        self.scale /= number + 1 if config["scale_attn_by_inverse_layer_idx"] else 1
        self.ln_1, self.ln_2 = (nn.LayerNorm(size, config["layer_norm_epsilon"]) for _ in range(2))
        self.c_attn, self.attention_out = nn.Linear(size, 3 * size), nn.Linear(size, size)
        self.c_fc, self.c_proj = nn.Linear(size, inner_size), nn.Linear(inner_size, size)
        self.activation = config.activation("activation_function")

    def project(self, xs: Tensor, positions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        queries, keys, values = plait.chunk(split_heads(self.c_attn(self.ln_1(xs)), self.head_size), 3, axis=1)
        return queries, keys, values

    def finish(self, xs: Tensor, attended: Tensor) -> Tensor:
        xs = xs + self.attention_out(attended)
        return xs + self.c_proj(self.activation(self.c_fc(self.ln_2(xs))))


def _parts(config: Config) -> Parts:
    size, window = config["n_embd"], config["n_positions"]
    layers = [GPT2Layer(config, number) for number in range(config["n_layer"])]
    norm = nn.LayerNorm(size, config["layer_norm_epsilon"])
    return Parts(nn.Embedding(config["vocab_size"], size), nn.Embedding(window, size), layers, norm, window)


_DEFAULTS = {
    "n_inner": None,
    "activation_function": "gelu_new",
    "layer_norm_epsilon": 1e-5,
    "scale_attn_weights": True,
    "scale_attn_by_inverse_layer_idx": False,
    "tie_word_embeddings": True,
}
_NAMES = {
    r"^transformer\.": "",
    r"^wte": "subwords",
    r"^wpe": "positions",
    r"^h\.": "layers.",
    r"attn\.c_proj": "attention_out",
    r"\.(attn|mlp)\.": ".",
    r"^ln_f": "norm",
    r"^lm_head": "output",
}

FAMILIES = {"gpt2": Family(_parts, _DEFAULTS, _NAMES, transposed=r"\.c_\w+\.weight$")}
