"""Qwen2 (Yang et al., 2024) is Llama with biases on its queries, keys and values. Qwen3 normalises them instead."""

from collections.abc import Sequence

from plait import Tensor, nn
from plait.pretrained._config import Config, refuse
from plait.pretrained._decoder import Family, Parts
from plait.pretrained._llama import DEFAULTS, NAMES, LlamaLayer, parts_around


class Qwen3Layer(LlamaLayer):
    def __init__(self, config: Config, window: int | None) -> None:
        super().__init__(config, window, in_bias=config["attention_bias"], out_bias=config["attention_bias"])
        self.q_norm, self.k_norm = (nn.RMSNorm(self.head_size, config["rms_norm_eps"]) for _ in range(2))

    def heads(self, xs: Tensor) -> Sequence[Tensor]:
        queries, keys, values = super().heads(xs)
        return self.q_norm(queries), self.k_norm(keys), values


def _windows(config: Config) -> list[int | None]:
    """That of each layer."""
    window = config["sliding_window"] if config["use_sliding_window"] else None
    by_kind, numbers = {"full_attention": None, "sliding_attention": window}, range(config["num_hidden_layers"])
    if not (kinds := config.get("layer_types")):
        return [window if number >= config["max_window_layers"] else None for number in numbers]
    if len(kinds) != len(numbers) or not by_kind.keys() >= set(kinds):
        refuse("layer_types", kinds)
    return [by_kind[kind] for kind in kinds]


def _qwen2(config: Config) -> Parts:
    return parts_around([LlamaLayer(config, window, in_bias=True) for window in _windows(config)], config)


def _qwen3(config: Config) -> Parts:
    return parts_around([Qwen3Layer(config, window) for window in _windows(config)], config)


_DEFAULTS = DEFAULTS | {"use_sliding_window": False, "sliding_window": 4096, "max_window_layers": 28}

FAMILIES = {"qwen2": Family(_qwen2, _DEFAULTS, NAMES), "qwen3": Family(_qwen3, _DEFAULTS | {"head_dim": 128}, NAMES)}
