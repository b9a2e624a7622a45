"""MPNet (Song et al., 2020): RoBERTa, with one bias by relative position that all its layers share."""

from plait import Tensor, nn
from plait._arrays import Arrays
from plait.pretrained import _bert
from plait.pretrained._config import Config
from plait.pretrained._encoder import Family, Parts
from plait.pretrained._relative import RelativeBias
from plait.pretrained._weights import Renamed


class Layers(nn.Module):
    def __init__(self, config: Config) -> None:
        self.bias = RelativeBias(config["relative_attention_num_buckets"], config["num_attention_heads"])
        self.each = [_bert.Layer(config) for _ in range(config["num_hidden_layers"])]

    def __call__(self, xs: Tensor) -> Tensor:
        bias = self.bias(len(xs), len(xs))
        for layer in self.each:
            xs = layer(xs, bias)
        return xs


def _parts(config: Config) -> Parts:
    config.require(relative_attention_num_buckets=32, pad_token_id=1)
    window = config["max_position_embeddings"] - _bert.first_position(config)
    return Parts(_bert.Embeddings(config, window), Layers(config), config["hidden_size"], window)


def _renamed(theirs: Arrays, config: Config) -> Renamed:
    ours = {key.replace("layers.", "layers.each."): own for key, own in _bert.renamed(theirs, config, _NAMES).items()}
    return ours | {"layers.bias.positions.weight": theirs["encoder.relative_attention_bias.weight"]}


_NAMES = _bert.LAYER_NAMES | {
    "attention.in_proj_": ["attention.attn.q", "attention.attn.k", "attention.attn.v"],
    "attention.out_proj.": "attention.attn.o",
    "attention_norm.": "attention.LayerNorm",
}
_DEFAULTS = _bert.DEFAULTS | {
    "counts_from_padding": True,
    "pad_token_id": 1,
    "type_vocab_size": 0,
    "relative_attention_num_buckets": 32,
}

FAMILIES = {"mpnet": Family("MPNet", "mpnet", _DEFAULTS, _parts, _renamed, _bert.roberta_heads)}
