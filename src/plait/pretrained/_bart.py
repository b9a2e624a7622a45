"""BART (Lewis et al., 2020), and the models that differ from it only in their positions and norms.

Those are Marian (Junczys-Dowmunt et al., 2018), M2M-100 and NLLB (Fan et al., 2021), and the decoder of TrOCR.
"""

import math
from typing import Any

import numpy as np

from plait import Tensor, nn
from plait._arrays import Arrays
from plait.pretrained import _encoder
from plait.pretrained._config import Config, renamed_by
from plait.pretrained._transformer import Shape
from plait.pretrained._translator import Family
from plait.pretrained._writer import Stack, Writer, waves


def stack_of(config: Config, side: str, source_size: int | None = None) -> Stack:
    """`side` is `encoder` or `decoder`. The key `positions` says how the family has those."""
    size, window = config["d_model"], config["max_position_embeddings"]
    sizes = size, config[f"{side}_attention_heads"], config[f"{side}_ffn_dim"]
    shape = Shape(*sizes, config.activation("activation_function"), config["norm_first"], dropout=config["dropout"])
    shape = shape._replace(source_size=source_size, biases=config.get("biases", shape.biases))
    stack = Stack(shape, config[f"{side}_layers"], norms_input=config["layernorm_embedding"])
    if config["positions"] == "marian":
        stack.waves = waves(np.arange(window), 10_000.0 ** -(np.arange(size // 2) * 2 / size))
    elif config["positions"] == "fairseq" or not config.get("use_learned_position_embeddings", True):
        frequencies = np.exp(np.arange(size // 2, dtype=np.float32) * np.float32(-math.log(10_000) / (size // 2 - 1)))
        stack.waves = waves(np.arange(window, dtype=np.float32) + (config["pad_token_id"] + 1), frequencies)
    else:
        stack.positions = nn.Embedding(window, size)
    return stack


def writer_of(config: Config, source_size: int) -> Writer:
    return Writer(
        stack_of(config, "decoder", source_size),
        config["vocab_size"],
        config["max_position_embeddings"],
        is_tied=config["tie_word_embeddings"],
        has_bias=config["has_final_bias"],
        scale=math.sqrt(config["d_model"]) if config["scale_embedding"] else 1.0,
    )


def _parts(config: Config) -> tuple[Stack, Writer]:
    config.require(share_encoder_decoder_embeddings=True, add_final_layer_norm=False)
    return stack_of(config, "encoder"), writer_of(config, config["d_model"])


def renamed(theirs: Arrays, config: Config) -> Arrays:
    """BART's table of positions has two rows before the first."""
    ours = renamed_by(_NAMES, theirs)
    ours |= {key: array[2:] for key, array in ours.items() if "positions" in key and config["positions"] == "bart"}
    return ours | {"writer.bias": ours.get("final_logits_bias", np.zeros(config["vocab_size"], np.float32)).reshape(-1)}


class Embeddings(nn.Module):
    """BART as an encoder: it reads a text, and then writes the same text. Its states are the decoder's."""

    def __init__(self, config: Config) -> None:
        self.encoder, self.writer = _parts(Config(config | {"has_final_bias": False}))
        self.start = config["decoder_start_token_id"]

    def __call__(self, ids: list[int], positions: Any, segments: Any) -> Tensor:
        memories = self.writer.remember(self.encoder(self.writer.embedded(ids)))
        return self.writer([self.start, *ids[:-1]], memories)[0]


_NAMES = {
    r"^model\.": "",
    r"^(shared|(en|de)coder\.embed_tokens)": "writer.subwords",
    r"^(lm_head|proj_out|output_projection)": "writer.output",
    r"embed_positions": "positions",
    r"^decoder": "writer.stack",
}
DEFAULTS = {
    "activation_function": "gelu", "dropout": 0.1, "scale_embedding": False, "tie_word_embeddings": True,
    "positions": "bart", "norm_first": False, "layernorm_embedding": True, "has_final_bias": True, "pad_token_id": 1,
    "decoder_start_token_id": 2,
}  # fmt: skip
_M2M = {"positions": "fairseq", "norm_first": True, "has_final_bias": False, "activation_function": "relu"}

FAMILIES = {
    "bart": Family(DEFAULTS, _parts, renamed),
    "marian": Family(
        DEFAULTS | {"positions": "marian", "layernorm_embedding": False}, _parts, renamed, ("source.spm", "target.spm")
    ),
    "m2m_100": Family(
        DEFAULTS | _M2M | {"layernorm_embedding": False, "scale_embedding": True},
        _parts,
        renamed,
        ("sentencepiece.bpe.model",) * 2,
    ),
}
AS_ENCODER = _encoder.Family(
    "Bart",
    "model",
    DEFAULTS,
    lambda config: _encoder.Parts(
        Embeddings(config), nn.Sequential(), config["d_model"], config["max_position_embeddings"]
    ),
    lambda theirs, config: {f"embeddings.{key}": array for key, array in renamed(theirs, config).items()},
    lambda config: {
        "SequenceClassification": _encoder.HeadNames(
            "classification_head.out_proj", "classification_head.dense", pooling="last"
        )
    },
)
