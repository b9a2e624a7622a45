"""T5 (Raffel et al., 2020), and FLAN-T5 and mT5, whose feed-forward networks are gated."""

from plait._arrays import Arrays
from plait.pretrained._config import Config, renamed_by
from plait.pretrained._relative import RelativeBias
from plait.pretrained._transformer import Shape
from plait.pretrained._translator import Family
from plait.pretrained._writer import Stack, Writer

_LONGEST = 4_096  # Its positions are relative, so nothing in it limits what it writes.


def _parts(config: Config) -> tuple[Stack, Writer]:
    size, heads, kind = config["d_model"], config["num_heads"], config["feed_forward_proj"]
    activation = Config(feed_forward_proj="gelu_new" if kind == "gated-gelu" else kind.removeprefix("gated-"))
    shape = Shape(
        size, heads, config["d_ff"], activation.activation("feed_forward_proj"), True, config["layer_norm_epsilon"]
    )
    shape = shape._replace(head_size=config["d_kv"], biases="", is_gated="gated" in kind, is_t5=True)
    encoder = Stack(shape, config["num_layers"])
    decoder = Stack(shape._replace(source_size=size), config.get("num_decoder_layers") or config["num_layers"])
    for stack in encoder, decoder:
        buckets, farthest = config["relative_attention_num_buckets"], config["relative_attention_max_distance"]
        stack.bias = RelativeBias(buckets, heads, farthest, looks_ahead=stack is encoder)
    is_tied = (
        config["tie_word_embeddings"] and config.get("scale_decoder_outputs", True) and config["model_type"] == "t5"
    )
    return encoder, Writer(
        decoder, config["vocab_size"], _LONGEST, is_tied=is_tied, output_scale=size**-0.5 if is_tied else 1.0
    )


def _renamed(theirs: Arrays, config: Config) -> Arrays:
    return {"writer.output.weight": theirs["shared.weight"]} | renamed_by(_NAMES, theirs)


_NAMES = {
    r"^shared": "writer.subwords",
    r"^lm_head": "writer.output",
    r"block\.0\.layer\.0\.SelfAttention\.relative_attention_bias": "bias.positions",
    r"coder\.final_layer_norm": "coder.layer_norm",
    r"layer\.0\.layer_norm": "self_attn_layer_norm",
    r"(^decoder.*)layer\.1\.layer_norm": r"\1encoder_attn_layer_norm",
    r"layer\.\d\.layer_norm": "final_layer_norm",
    r"layer\.0\.SelfAttention": "self_attn",
    r"layer\.1\.EncDecAttention": "encoder_attn",
    r"\.([qkv])\.": r".\1_proj.",
    r"\.o\.": ".out_proj.",
    r"layer\.\d\.DenseReluDense\.wi_0": "gate",
    r"layer\.\d\.DenseReluDense\.wi(_1)?": "fc1",
    r"layer\.\d\.DenseReluDense\.wo": "fc2",
    r"\.block\.": ".layers.",
    r"^decoder": "writer.stack",
}
_DEFAULTS = {
    "feed_forward_proj": "relu", "layer_norm_epsilon": 1e-6, "tie_word_embeddings": True, "n_positions": 512,
    "relative_attention_num_buckets": 32, "relative_attention_max_distance": 128,
}  # fmt: skip

FAMILIES = {
    "t5": Family(_DEFAULTS, _parts, _renamed),
    "mt5": Family(_DEFAULTS | {"feed_forward_proj": "gated-gelu"}, _parts, _renamed),
}
