"""The layers of the encoder and the decoder. Each part adds its result to its normalised input."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

import plait
from plait import Tensor, nn
from plait._arrays import Array
from plait._errors import InputError
from plait._training.descent import DescentSettings
from plait._training.settings import setting
from plait.nn._attention import attention_weights

RECURRENT = {"lstm": nn.LSTM, "gru": nn.GRU}

Memory = tuple[Tensor, Tensor]  # The keys and the values that an attention looks at.


@dataclass(frozen=True, kw_only=True)
class NetworkSettings(DescentSettings):
    hidden_size: int = setting(256, "The units of a layer, and of the embeddings", least=2, below=10_000)
    layers: int = setting(2, "The layers of the decoder, and of an encoder of text", least=1, below=50)
    heads: int = setting(4, "The heads of each attention", least=1)
    dropout: float = setting(0.2, "Dropout on the embeddings, and after each part of a layer", below=1)

    def __post_init__(self) -> None:
        if self.hidden_size % self.heads or self.hidden_size % 2:
            raise InputError(f"hidden_size ({self.hidden_size}) must be even, and a multiple of heads ({self.heads})")


class Tokens(nn.Module):
    """Embeddings. A transformer has no other sense of order, so for it each position adds sines and cosines."""

    def __init__(self, count: int, settings: NetworkSettings) -> None:
        self.size, self.positional = settings.hidden_size, settings.arch not in RECURRENT
        self.embed, self.dropout = nn.Embedding(count, self.size), nn.Dropout(settings.dropout)
        self.embed.weight.assign(self.embed.weight.numpy() * 0.5 * self.size**-0.5)

    def positions(self, start: int, count: int) -> Array | None:
        return _waves(self.size, (start + count).bit_length())[start : start + count] if self.positional else None

    @plait.block
    def __call__(self, ids: list[int], positions: Any) -> Tensor:
        xs = self.embed(ids) * self.size**0.5
        return self.dropout(xs if positions is None else xs + positions)


@functools.lru_cache(64)
def _waves(size: int, bits: int) -> Array:
    angles = np.arange(2**bits)[:, None] / 10_000 ** np.linspace(0, 1, size // 2)
    return np.hstack([np.sin(angles), np.cos(angles)], dtype=np.float32)


class RecurrentEncoderLayer(nn.Module):
    def __init__(self, settings: NetworkSettings) -> None:
        size = settings.hidden_size
        self.norm, self.dropout = nn.LayerNorm(size), nn.Dropout(settings.dropout)
        self.read = RECURRENT[settings.arch](size, size // 2, bidirectional=True)

    def __call__(self, xs: Tensor) -> Tensor:
        return xs + self.dropout(self.read(self.norm(xs))[0])


def encoder_layer(settings: NetworkSettings) -> nn.Module:
    if settings.arch in RECURRENT:
        return RecurrentEncoderLayer(settings)
    size = settings.hidden_size
    return nn.TransformerEncoderLayer(size, settings.heads, 2 * size, settings.dropout / 2, norm_first=True)


class Attention(nn.MultiheadAttention):
    """It projects its keys and values apart from its queries, so that a search does so only once."""

    def remember(self, xs: Tensor) -> Memory:
        return self._projected(xs, 1), self._projected(xs, 2)

    def recall(self, xs: Tensor, memory: Memory, causal: bool = False) -> Tensor:
        return self.out_proj(plait.attention(self._projected(xs, 0), *memory, causal=causal).reshape(xs.shape))

    def weights(self, xs: Tensor, memory: Memory) -> Tensor:
        return attention_weights(self._projected(xs, 0), memory[0])


class SelfAttention(nn.Module):
    """It stands in for a recurrent layer. Its state is the keys and values so far, and goes on by one row a call."""

    def __init__(self, size: int, heads: int) -> None:
        self.attention = Attention(size, heads)

    def __call__(self, xs: Tensor, state: Memory | None) -> tuple[Tensor, Memory]:
        keys, values = self.attention.remember(xs)
        if state is not None:
            keys, values = plait.concat([state[0], keys]), plait.concat([state[1], values])
        return self.attention.recall(xs, (keys, values), causal=True), (keys, values)


class DecoderLayer(nn.Module):
    """It looks back over the text so far, and then at the source. A transformer's ends in a feed-forward network."""

    def __init__(self, settings: NetworkSettings) -> None:
        size, recurrent = settings.hidden_size, RECURRENT.get(settings.arch)
        self.look_back = recurrent(size, size) if recurrent else SelfAttention(size, settings.heads)
        self.attention = Attention(size, settings.heads)
        self.feed_forward = None if recurrent else nn.MLP([size, 2 * size, size])
        self.norms = [nn.LayerNorm(size) for _ in range(2 if recurrent else 3)]
        self.dropout = nn.Dropout(settings.dropout)

    def __call__(self, xs: Tensor, memory: Memory, state: Any) -> tuple[Tensor, Any]:
        ys, state = self.look_back(self.norms[0](xs), state)
        xs = xs + self.dropout(ys)
        xs = xs + self.dropout(self.attention.recall(self.norms[1](xs), memory))
        if self.feed_forward:
            xs = xs + self.dropout(self.feed_forward(self.norms[2](xs)))
        return xs, state

    def attention_weights(self, xs: Tensor, memory: Memory) -> Tensor:
        """`[heads, len(xs), source length]`: where each row looks."""
        return self.attention.weights(self.norms[1](xs + self.look_back(self.norms[0](xs), None)[0]), memory)
