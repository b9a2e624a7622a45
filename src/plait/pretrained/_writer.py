"""A decoder that writes subwords while it attends to a source, and the encoder of a text, each for one example."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import plait
from plait import Tensor, nn
from plait._arrays import Array
from plait._ops.products import linear
from plait.nn._attention import attention_weights
from plait.nn._initial import filled
from plait.pretrained._decoder import Cache
from plait.pretrained._relative import RelativeBias
from plait.pretrained._transformer import Layer, Shape


class Stack(nn.Module):
    """Layers over some vectors. Their `positions` are learnt, fixed `waves`, or a `bias` of attention."""

    def __init__(self, shape: Shape, layers: int, *, norms_input: bool = False) -> None:
        self.size, self.layers = shape.size, [Layer(shape) for _ in range(layers)]
        self.layernorm_embedding = shape.norm() if norms_input else None
        self.layer_norm = shape.norm() if shape.norm_first else None
        self.positions: nn.Embedding | None = None
        self.waves: Array | None = None
        self.bias: RelativeBias | None = None

    def placed(self, xs: Tensor, first: int = 0) -> Tensor:
        waves = None if self.waves is None else self.waves[first : first + len(xs)]
        return _placed(self.positions, self.layernorm_embedding, xs, first, waves)

    def __call__(self, xs: Tensor) -> Tensor:
        """As an encoder."""
        xs, bias = self.placed(xs), self.bias(len(xs), len(xs)) if self.bias else None
        for layer in self.layers:
            xs = layer(xs, bias)
        return self.layer_norm(xs) if self.layer_norm else xs


class Writer(nn.Module):
    """It writes up to `window` subwords. Its embeddings are times `scale`, and its states times `output_scale`."""

    def __init__(
        self,
        stack: Stack,
        subwords: int,
        window: int,
        *,
        is_tied: bool = True,
        has_bias: bool = False,
        scale: float = 1.0,
        output_scale: float = 1.0,
    ) -> None:
        self.subwords, self.stack, self.window = nn.Embedding(subwords, stack.size), stack, window
        self.output = None if is_tied else nn.Linear(stack.size, subwords, bias=False)
        self.bias = filled(subwords, value=0) if has_bias else None
        self.scale, self.output_scale = scale, output_scale

    def embedded(self, ids: Sequence[int]) -> Tensor:
        return _embedded(self.subwords, list(ids), self.scale)

    def remember(self, source: Tensor) -> Cache:
        """What each layer needs of a source."""
        return tuple(_remembered(layer, source) for layer in self.stack.layers)

    def __call__(self, ids: Sequence[int], memories: Cache, cache: Cache = ()) -> tuple[Tensor, Cache]:
        """The states, and a cache with which a later call goes on from them."""
        stack, first, longer = self.stack, cache[0].shape[0] if cache else 0, []
        xs, bias = (
            stack.placed(self.embedded(ids), first),
            stack.bias(len(ids), first + len(ids)) if stack.bias else None,
        )
        for number, layer in enumerate(stack.layers):
            queries, memory = _first_half(layer, xs)
            longer.append(memory := plait.append(cache[number], memory) if cache else memory)
            xs = _second_half(layer, xs, queries, memory, bias, memories[number])
        return stack.layer_norm(xs) if stack.layer_norm else xs, tuple(longer)

    def logits(self, states: Tensor) -> Tensor:
        return linear(states * self.output_scale, (self.output or self.subwords).weight, self.bias)

    @plait.block
    def last_logits(self, states: Tensor) -> Tensor:
        return self.logits(states[-1])

    def loss(self, ids: Sequence[int], memories: Cache, given: int = 1, smoothing: float = 0.0) -> Tensor:
        """The summed surprisal of each id after the first few, which are `given`."""
        return self._surprisal(self(ids[:-1], memories)[0][given - 1 :], list(ids[given:]), smoothing)

    @plait.block
    def _surprisal(self, states: Tensor, ids: Any, smoothing: float) -> Tensor:
        return plait.cross_entropy(self.logits(states), ids, label_smoothing=smoothing)

    def attention(self, ids: Sequence[int], memories: Cache, heads: Sequence[Sequence[int]]) -> Tensor:
        """`[heads, ids, source]`: where it looks as it reads each id. A head is its layer's number, and its own."""
        xs, weights = self.stack.placed(self.embedded(ids)), []
        for number, (layer, memory) in enumerate(zip(self.stack.layers, memories, strict=True)):
            xs = layer.attend(xs, *layer.project(xs), True, None)
            if own := [head for place, head in heads if place == number]:
                weights.append(attention_weights(layer.source_queries(xs)[:, own], memory[:, own]))
            xs = layer.feed_forward(layer.attend_to_source(xs, memory))
        return plait.concat(weights)


def waves(positions: Array, frequencies: Array) -> Array:
    """All the sines, and then all the cosines."""
    angles = np.outer(positions, frequencies)
    return np.hstack([np.sin(angles), np.cos(angles)], dtype=np.float32)


# The layers are arguments, so that one trace serves them all.


@plait.block
def _embedded(subwords: nn.Embedding, ids: Any, scale: float) -> Tensor:
    return subwords(ids) * scale


@plait.block
def _placed(positions: nn.Embedding | None, norm: nn.Module | None, xs: Tensor, first: int, waves: Any) -> Tensor:
    xs = xs + positions(plait.arange(xs.shape[0]) + first) if positions else xs if waves is None else xs + waves
    return norm(xs) if norm else xs


@plait.block
def _remembered(layer: Layer, source: Tensor) -> Tensor:
    return layer.encoder_attn.memory(source)


@plait.block
def _first_half(layer: Layer, xs: Tensor) -> tuple[Tensor, Tensor]:
    return layer.project(xs)


@plait.block
def _second_half(
    layer: Layer, xs: Tensor, queries: Tensor, memory: Tensor, bias: Tensor | None, source: Tensor
) -> Tensor:
    return layer.feed_forward(layer.attend_to_source(layer.attend(xs, queries, memory, True, bias), source))
