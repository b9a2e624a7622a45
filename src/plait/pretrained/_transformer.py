"""The Transformer's layer (Vaswani et al., 2017), of which the models for translation, speech and pictures are made.

Its parts have the names that they have in BART.
"""

from collections.abc import Callable
from typing import NamedTuple

import plait
from plait import Tensor, nn
from plait.nn._initial import filled
from plait.pretrained._decoder import split_heads


class Shape(NamedTuple):
    size: int
    heads: int
    inner_size: int
    activation: Callable[[Tensor], Tensor]
    norm_first: bool  # Whether each part's input is normalised, and not its sum with its output.
    eps: float = 1e-5
    dropout: float = 0.0
    head_size: int | None = None
    source_size: int | None = None  # If it is a decoder's layer, that of what it attends to.
    biases: str = "qkvof"  # Which of the projections, and whether the feed-forward network, have one.
    is_gated: bool = False
    is_t5: bool = False  # Its norms subtract no mean, and its scores are not scaled.
    has_gains: bool = False  # Whether each part's output is scaled, feature by feature.

    def norm(self) -> nn.Module:
        return (nn.RMSNorm if self.is_t5 else nn.LayerNorm)(self.size, self.eps)


class Attention(nn.Module):
    def __init__(self, shape: Shape, source_size: int) -> None:
        self.head_size, self.scale = shape.head_size or shape.size // shape.heads, 1.0 if shape.is_t5 else None
        width = shape.heads * self.head_size
        self.q_proj, self.out_proj = (
            nn.Linear(shape.size, width, "q" in shape.biases),
            nn.Linear(width, shape.size, "o" in shape.biases),
        )
        self.k_proj, self.v_proj = (nn.Linear(source_size, width, role in shape.biases) for role in "kv")

    def queries(self, xs: Tensor) -> Tensor:
        return split_heads(self.q_proj(xs), self.head_size)

    def memory(self, xs: Tensor) -> Tensor:
        """`[length, heads of keys and then of values, size]`."""
        return split_heads(plait.concat([self.k_proj(xs), self.v_proj(xs)], axis=1), self.head_size)

    def __call__(self, queries: Tensor, memory: Tensor, causal: bool = False, bias: Tensor | None = None) -> Tensor:
        keys, values = plait.chunk(memory, 2, axis=1)
        heads = plait.attention(queries, keys, values, causal=causal, bias=bias, scale=self.scale)
        return self.out_proj(heads.reshape(heads.shape[0], heads.shape[1] * heads.shape[2]))


class Layer(nn.Module):
    """Self-attention; in a decoder, attention to a source; and a feed-forward network. Each is added to its input."""

    def __init__(self, shape: Shape) -> None:
        self.self_attn, self.self_attn_layer_norm = Attention(shape, shape.size), shape.norm()
        if shape.source_size:
            self.encoder_attn, self.encoder_attn_layer_norm = Attention(shape, shape.source_size), shape.norm()
        self.fc1, self.fc2 = (
            nn.Linear(shape.size, shape.inner_size, "f" in shape.biases),
            nn.Linear(shape.inner_size, shape.size, "f" in shape.biases),
        )
        self.gate = nn.Linear(shape.size, shape.inner_size, "f" in shape.biases) if shape.is_gated else None
        self.final_layer_norm, self.activation, self.dropout = shape.norm(), shape.activation, nn.Dropout(shape.dropout)
        self.first_gain, self.last_gain = (filled(shape.size, value=1) if shape.has_gains else None for _ in range(2))
        self.norm_first = shape.norm_first

    def __call__(self, xs: Tensor, bias: Tensor | None = None) -> Tensor:
        """As an encoder's layer."""
        return _whole(self, xs, bias)

    def project(self, xs: Tensor) -> tuple[Tensor, Tensor]:
        xs = self._before(self.self_attn_layer_norm, xs)
        return self.self_attn.queries(xs), self.self_attn.memory(xs)

    def attend(self, xs: Tensor, queries: Tensor, memory: Tensor, causal: bool, bias: Tensor | None) -> Tensor:
        return self._after(
            self.self_attn_layer_norm, xs, self.self_attn(queries, memory, causal, bias), self.first_gain
        )

    def source_queries(self, xs: Tensor) -> Tensor:
        return self.encoder_attn.queries(self._before(self.encoder_attn_layer_norm, xs))

    def attend_to_source(self, xs: Tensor, memory: Tensor) -> Tensor:
        return self._after(self.encoder_attn_layer_norm, xs, self.encoder_attn(self.source_queries(xs), memory), None)

    def feed_forward(self, xs: Tensor) -> Tensor:
        inputs = self._before(self.final_layer_norm, xs)
        inner = (
            self.activation(self.gate(inputs)) * self.fc1(inputs) if self.gate else self.activation(self.fc1(inputs))
        )
        return self._after(self.final_layer_norm, xs, self.fc2(inner), self.last_gain)

    def _before(self, norm: nn.Module, xs: Tensor) -> Tensor:
        return norm(xs) if self.norm_first else xs

    def _after(self, norm: nn.Module, xs: Tensor, output: Tensor, gain: Tensor | None) -> Tensor:
        xs = xs + self.dropout(output if gain is None else output * gain)
        return xs if self.norm_first else norm(xs)


@plait.block
def _whole(layer: Layer, xs: Tensor, bias: Tensor | None) -> Tensor:
    return layer.feed_forward(layer.attend(xs, *layer.project(xs), False, bias))
