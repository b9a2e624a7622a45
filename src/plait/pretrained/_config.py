"""A model's `config.json`, and the parts of a network that several families make from the same keys."""

import functools
import json
import math
import re
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import numpy as np

import plait
from plait import Tensor, nn
from plait._arrays import Array, Arrays
from plait._errors import InputError

_GELU_TANH = functools.partial(plait.gelu, approximate="tanh")
_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "gelu": plait.gelu, "gelu_new": _GELU_TANH, "gelu_fast": _GELU_TANH, "gelu_pytorch_tanh": _GELU_TANH,
    "relu": plait.relu, "silu": plait.silu, "swish": plait.silu, "tanh": plait.tanh,
}  # fmt: skip


def refuse(key: str, value: Any) -> NoReturn:
    raise InputError(f"its config.json sets {key} to {json.dumps(value):.80}, which plait does not implement")


def renamed_by(names: Mapping[str, str], theirs: Arrays) -> Arrays:
    """`names` has patterns in the names of the files' weights, and what plait has in their place."""
    ours = {}
    for name, array in theirs.items():
        for pattern, replacement in names.items():
            name = re.sub(pattern, replacement, name)
        ours[name] = array
    return ours


class Config(dict[str, Any]):
    def require(self, **only: Any) -> None:
        """For keys that change the arithmetic: the one value of each that is implemented. They may be absent."""
        for key, value in only.items():
            if self.get(key) not in (None, value):
                refuse(key, self[key])

    def activation(self, key: str) -> Callable[[Tensor], Tensor]:
        return _ACTIVATIONS.get(self[key]) or refuse(key, self[key])

    def rope(self) -> dict[str, Any]:
        """The settings of the rotary positions. Older files have some of them at the top."""
        older = {key: self[key] for key in ("rope_theta", "partial_rotary_factor") if self.get(key) is not None}
        return older | (self.get("rope_scaling") or self.get("rope_parameters") or {})

    def rotary(self, dim: int, base: float = 10_000) -> nn.RotaryEmbedding:
        """Its frequencies are worked out in float32, as they were in training."""
        rope = self.rope()
        powers = np.arange(0, dim, 2, dtype=np.float32) / np.float32(dim)
        frequencies = 1 / (float(rope.get("rope_theta", base)) ** powers.astype(float)).astype(np.float32)
        match rope.get("rope_type", rope.get("type", "default")):
            case "default":
                pass
            case "linear":
                frequencies = frequencies / rope["factor"]
            case "llama3":
                frequencies = _slowed_where_long(frequencies, rope)
            case other:
                refuse(f"the rope_type of {'rope_scaling' if self.get('rope_scaling') else 'rope_parameters'}", other)
        return nn.RotaryEmbedding(dim, frequencies=frequencies)


def _slowed_where_long(frequencies: Array, rope: dict[str, Any]) -> Array:
    """Llama 3 slows the pairs that turned only a few times in its first window, and blends those in between."""
    turns = rope["original_max_position_embeddings"] * frequencies / (2 * math.pi)
    kept = np.clip((turns - rope["low_freq_factor"]) / (rope["high_freq_factor"] - rope["low_freq_factor"]), 0, 1)
    return np.asarray(frequencies * (kept + (1 - kept) / rope["factor"]))
