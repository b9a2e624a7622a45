"""The Vision Transformer (Dosovitskiy et al., 2021), and DINOv2 (Oquab et al., 2024), which is nearly the same."""

import math
from typing import Any

import numpy as np

import plait
from plait import Tensor, nn
from plait._arrays import Array, Arrays, widened
from plait.nn._initial import filled
from plait.pretrained._config import Config, renamed_by
from plait.pretrained._transformer import Shape
from plait.pretrained._viewer import Body, Family
from plait.pretrained._writer import Stack


class ViT(Body):
    """Each patch of pixels is a vector. Before them comes one that stands for the whole."""

    def __init__(self, config: Config, sides: tuple[int, int]) -> None:
        config.require(use_swiglu_ffn=False)
        self.size, self.patch = config["hidden_size"], config["patch_size"]
        self.grid, self.is_dino = (sides[0] // self.patch, sides[1] // self.patch), config["model_type"] == "dinov2"
        self.patches = nn.Linear(3 * self.patch**2, self.size)
        self.whole, self.places = (
            filled(1, 1, self.size, value=0),
            filled(1, 1 + math.prod(self.grid), self.size, value=0),
        )
        inner_size = int(self.size * config["mlp_ratio"]) if self.is_dino else config["intermediate_size"]
        shape = Shape(
            self.size,
            config["num_attention_heads"],
            inner_size,
            config.activation("hidden_act"),
            True,
            config["layer_norm_eps"],
        )
        shape = shape._replace(biases="qkvof" if config["qkv_bias"] else "of", has_gains=self.is_dino)
        self.stack = Stack(shape, config["num_hidden_layers"])

    def filters(self) -> Array:
        return self.patches.weight.numpy().reshape(-1, 3, self.patch, self.patch)

    def __call__(self, picture: Array) -> Tensor:
        (rows, columns), side = self.grid, self.patch
        patches = (
            picture[: rows * side, : columns * side].reshape(rows, side, columns, side, 3).transpose(0, 2, 4, 1, 3)
        )
        return self.stack(self._embedded(patches.reshape(rows * columns, -1)))

    @plait.block
    def _embedded(self, patches: Any) -> Tensor:
        return plait.concat([self.whole[0], self.patches(patches)]) + self.places[0]

    def features(self, states: Tensor) -> Tensor:
        return plait.concat([states[0], plait.mean(states[1:], axis=0)]) if self.is_dino else states[0]


def _renamed(theirs: Arrays, config: Config, sides: tuple[int, int]) -> Arrays:
    ours = renamed_by(_NAMES, theirs)
    ours["patches.weight"] = ours["patches.weight"].reshape(config["hidden_size"], -1)
    [places], grid = ours["places"], [side // config["patch_size"] for side in sides]
    if config["model_type"] == "dinov2" and grid != [side := math.isqrt(len(places) - 1)] * 2:
        square = widened(places[1:]).reshape(side, side, -1)
        resized = np.einsum("ia,jb,abd->ijd", *(_bicubic(side, new) for new in grid), square, optimize=True)
        ours["places"] = np.vstack([widened(places[:1]), resized.reshape(math.prod(grid), -1)])[None]
    return ours


def _bicubic(old: int, new: int) -> Array:
    """`[new, old]`: the weights with which PyTorch resizes an axis, by Keys's kernel with a = -0.75."""
    centres, weights = (np.arange(new) + 0.5) * old / new - 0.5, np.zeros((new, old))
    for offset in range(-1, 3):
        d = np.abs(centres - (places := np.floor(centres) + offset))
        shares = np.where(d <= 1, (1.25 * d - 2.25) * d**2 + 1, -0.75 * (((d - 5) * d + 8) * d - 4))
        np.add.at(weights, (np.arange(new), places.astype(int).clip(0, old - 1)), shares)
    return weights


_NAMES = {
    r"^embeddings\.cls_token": "whole",
    r"^embeddings\.position_embeddings": "places",
    r"^embeddings\.patch_embeddings\.projection": "patches",
    r"^layernorm": "stack.layer_norm",
    r"^encoder\.layer": "stack.layers",
    r"attention\.attention\.([qkv])\w+": r"self_attn.\1_proj",
    r"attention\.output\.dense": "self_attn.out_proj",
    r"layernorm_before|norm1": "self_attn_layer_norm",
    r"layernorm_after|norm2": "final_layer_norm",
    r"intermediate\.dense|mlp\.fc1": "fc1",
    r"output\.dense|mlp\.fc2": "fc2",
    r"layer_scale1\.lambda1": "first_gain",
    r"layer_scale2\.lambda1": "last_gain",
}
_DEFAULTS = {"hidden_act": "gelu", "layer_norm_eps": 1e-12, "qkv_bias": True, "patch_size": 16, "mlp_ratio": 4}

FAMILIES = {
    "vit": Family("ViT", "vit", _DEFAULTS, ViT, _renamed, lambda config: config["hidden_size"]),
    "dinov2": Family(
        "Dinov2",
        "dinov2",
        _DEFAULTS | {"layer_norm_eps": 1e-6, "patch_size": 14},
        ViT,
        _renamed,
        lambda config: 2 * config["hidden_size"],
    ),
}
