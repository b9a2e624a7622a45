"""wav2vec 2.0 (Baevski et al., 2020), with a head that spells by connectionist temporal classification."""

import json
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import plait
from plait import Tensor, nn
from plait._arrays import Array, Arrays, widened
from plait.pretrained._config import Config, renamed_by
from plait.pretrained._files import Files
from plait.pretrained._heads import under
from plait.pretrained._transformer import Shape
from plait.pretrained._viewer import Head
from plait.pretrained._weights import Blueprint
from plait.pretrained._writer import Stack

_MARKS = "<pad>", "<s>", "</s>", "<unk>", "[PAD]", "[UNK]"


class Convolution(nn.Module):
    """Its norm is over each frame or, in the first layer of some, over each channel of the whole recording."""

    def __init__(self, config: Config, number: int) -> None:
        inputs, outputs = ([1, *config["conv_dim"]][i] for i in (number, number + 1))
        self.conv = nn.Conv1d(
            inputs, outputs, config["conv_kernel"][number], config["conv_stride"][number], bias=config["conv_bias"]
        )
        self.layer_norm: nn.Module | None = nn.LayerNorm(outputs) if config["feat_extract_norm"] == "layer" else None
        if not self.layer_norm and not number:
            self.layer_norm = nn.GroupNorm(outputs, outputs, spatial_axes=1)

    @plait.block
    def __call__(self, xs: Any) -> Tensor:
        return plait.gelu(self.layer_norm(self.conv(xs)) if self.layer_norm else self.conv(xs))


class Wav2Vec2(nn.Module):
    """It gives logits for each `step` of samples. `letters` spells each class; a blank or a mark is nothing."""

    def __init__(self, config: Config, files: Files) -> None:
        config.require(feat_extract_activation="gelu", add_adapter=False, adapter_attn_dim=None)
        heard = files.json("preprocessor_config.json") or files.json("processor_config.json").get(
            "feature_extractor", {}
        )
        self.rate, self._standardises = heard.get("sampling_rate", 16_000), heard.get("do_normalize", True)
        self.size, eps, width = config["hidden_size"], config["layer_norm_eps"], config["num_conv_pos_embeddings"]
        self.step, self.shortest = math.prod(config["conv_stride"]), 1
        for kernel, stride in zip(config["conv_kernel"][::-1], config["conv_stride"][::-1], strict=True):
            self.shortest = (self.shortest - 1) * stride + kernel
        self.convolutions = nn.Sequential(*(Convolution(config, number) for number in range(len(config["conv_dim"]))))
        self.norm, self.projection = (
            nn.LayerNorm(config["conv_dim"][-1], eps),
            nn.Linear(config["conv_dim"][-1], self.size),
        )
        self.neighbours = nn.Conv1d(
            self.size, self.size, width, padding=width // 2, groups=config["num_conv_pos_embedding_groups"]
        )
        is_stable = config["do_stable_layer_norm"]
        shape = Shape(
            self.size,
            config["num_attention_heads"],
            config["intermediate_size"],
            config.activation("hidden_act"),
            is_stable,
            eps,
        )
        self.stack = Stack(shape, config["num_hidden_layers"], norms_input=not is_stable)
        self.head, self.blank = Head(self.size, config["vocab_size"]), config["pad_token_id"]
        self.letters = letters_of(files)

    def __call__(self, samples: Array) -> Tensor:
        if self._standardises:
            samples = (samples - samples.mean()) / np.sqrt(samples.var() + 1e-7)
        padded = np.pad(samples, (0, max(0, self.shortest - len(samples))))
        return self.head.output(self.stack(self._placed(self.convolutions(padded[:, None]))))

    @plait.block
    def _placed(self, features: Tensor) -> Tensor:
        """It knows the order of the frames only by a wide convolution over them."""
        xs = self.projection(self.norm(features))
        return xs + plait.gelu(self.neighbours(xs)[: xs.shape[0]])


def letters_of(files: Files) -> list[str]:
    settings = files.json("tokenizer_config.json")
    spelt = {settings.get("word_delimiter_token") or "|": " "} | dict.fromkeys(_MARKS, "")
    letters = {i: spelt.get(letter, letter) for letter, i in files.json("vocab.json").items()}
    if not letters:
        raise KeyError("vocab.json")
    return [
        letters.get(i, "").lower() if settings.get("do_lower_case") else letters.get(i, "")
        for i in range(files.config["vocab_size"])
    ]


def _renamed(theirs: Arrays, config: Config) -> Arrays:
    """The weights of the wide convolution are kept as a direction, and a length for each of its places."""
    input_norm = {
        r"^encoder\.layer_norm": "stack.layer_norm" if config["do_stable_layer_norm"] else "stack.layernorm_embedding"
    }
    ours = renamed_by({r"^wav2vec2\.": ""} | input_norm | _NAMES, theirs)
    length, direction = (widened(ours[f"neighbours.weight_{part}"]).astype(np.float32) for part in "gv")
    return ours | {"neighbours.weight": length * direction / np.sqrt(np.sum(direction**2, axis=(0, 1)))}


def wav2vec2_in(files: Files) -> Blueprint[Wav2Vec2]:
    config = Config(_DEFAULTS | files.config)
    return Blueprint(
        files, lambda: Wav2Vec2(config, files), lambda theirs: _renamed(theirs, config), "^convolutions|^neighbours"
    )


def with_letters(files: Files, texts: Sequence[str]) -> Files:
    """Files whose head spells these texts too. If they have none, they get one."""
    theirs, known = files.weights().arrays, files.json("vocab.json")
    has_head = "lm_head.weight" in theirs and bool(known)
    theirs = under("wav2vec2.", theirs)
    ids, count = (known, files.config["vocab_size"]) if has_head else ({"<pad>": 0, "<unk>": 1, "|": 2}, 3)
    added = sorted({letter for text in texts for letter in text} - {" ", *(letters_of(files) if has_head else ())})
    for key, shape, value in ("lm_head.weight", [files.config["hidden_size"]], 0), ("lm_head.bias", [], -2 * has_head):
        old = widened(theirs[key]) if has_head else np.zeros([count, *shape])
        theirs = theirs | {key: np.concatenate([old, np.full([len(added), *shape], value)], dtype=np.float32)}
    changes = {} if has_head else {"pad_token_id": 0}
    files = files.changed(theirs, {}, architectures=["Wav2Vec2ForCTC"], vocab_size=count + len(added), **changes)
    files.contents["vocab.json"] = json.dumps(ids | {letter: i for i, letter in enumerate(added, count)}).encode()
    return files


_NAMES = {
    r"^feature_extractor\.conv_layers": "convolutions",
    r"^feature_projection\.layer_norm": "norm",
    r"^feature_projection\.": "",
    r"^encoder\.pos_conv_embed\.conv": "neighbours",
    r"parametrizations\.weight\.original0": "weight_g",
    r"parametrizations\.weight\.original1": "weight_v",
    r"^encoder\.layers\.(\d+)\.layer_norm": r"stack.layers.\1.self_attn_layer_norm",
    r"^encoder": "stack",
    r"\.attention": ".self_attn",
    r"feed_forward\.intermediate_dense": "fc1",
    r"feed_forward\.output_dense": "fc2",
    r"^lm_head": "head.output",
}
_DEFAULTS = {
    "conv_bias": False, "feat_extract_norm": "group", "do_stable_layer_norm": False, "hidden_act": "gelu",
    "layer_norm_eps": 1e-5, "pad_token_id": 0, "num_conv_pos_embeddings": 128, "num_conv_pos_embedding_groups": 16,
}  # fmt: skip
