"""Layers that score one sequence's rows against another's."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

import numpy as np

from plait._engine.blocks import block
from plait._engine.ir.views import Kind
from plait._engine.tracing.primitives import count_up, view_of
from plait._ops import reductions
from plait._ops.common import result
from plait._ops.elementwise import gelu, relu, tanh, where
from plait._ops.products import linear
from plait._ops.shapes import chunk, concat, ones, transpose
from plait._ops.tensor import Tensor
from plait.nn._dense import Dropout, Linear, WithDropoutRate
from plait.nn._initial import filled, uniform
from plait.nn._module import Module
from plait.nn._normalization import LayerNorm


class AdditiveAttention(Module):
    """The attention of Bahdanau et al. (2015): weights = softmax over the keys k of v . tanh(W q + U k + b).

    `attention(query, keys)` takes a vector (or a row for each query) and `[length, key_size]`. It gives the weighted
    mean of the keys, or of `values`, and the weights. A decoder that asks many times should compute
    `projected = attention.project(keys)` once, and pass that too.
    """

    def __init__(self, query_size: int, key_size: int, hidden_size: int) -> None:
        self.from_query = Linear(query_size, hidden_size, bias=False)
        self.from_key = Linear(key_size, hidden_size)
        self.v = uniform(hidden_size, fan=hidden_size)

    def project(self, keys: Tensor) -> Tensor:
        """U k + b for each key."""
        return self.from_key(keys)

    @block
    def __call__(
        self, query: Tensor, keys: Tensor, values: Tensor | None = None, *, projected: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        projected = self.project(keys) if projected is None else projected
        weights = reductions.softmax(tanh(self.from_query(query)[..., None, :] + projected) @ self.v)
        return weights @ (keys if values is None else values), weights


def _masked(scores: Tensor, attn_mask: Tensor | None, is_causal: bool) -> Tensor:
    """The scores are `[heads, queries, keys]`."""
    if attn_mask is not None:
        kind = view_of(attn_mask).kind
        if kind == Kind.INTEGER:
            raise TypeError(
                "an attention mask is booleans, true where attention is forbidden, or floats to add to the scores, "
                "but this is integers: if 1 means that a key is seen, pass np.asarray(mask) == 0"
            )
        scores = where(attn_mask, -np.inf, scores) if kind == Kind.BOOLEAN else scores + attn_mask
    if is_causal:
        rows, columns = (result(count_up(size)) for size in scores.shape[1:])
        scores = where(columns > rows[:, None], -np.inf, scores)
    return scores


class MultiheadAttention(WithDropoutRate):
    """For each head, softmax(Q K' / sqrt(d)) V; the heads are then joined and projected.

    `attention(query, key, value)` takes `[n, embed_dim]` and twice `[m, embed_dim]`; `key` defaults to `query`, and
    `value` to `key`. It gives the output, and the `[n, m]` weights averaged over the heads (None unless
    `need_weights`). `attn_mask` is booleans that are true where attention is forbidden, or floats that are added to
    the scores. `is_causal` forbids query i the keys after key i.
    """

    def __init__(self, embed_dim: int, num_heads: int, dropout: float = 0.0, bias: bool = True) -> None:
        if num_heads < 1 or embed_dim % num_heads:
            raise ValueError(f"embed_dim ({embed_dim}) must be a multiple of num_heads ({num_heads})")
        self.embed_dim, self.num_heads = embed_dim, num_heads
        self.in_proj_weight = uniform(3 * embed_dim, embed_dim, fan=4 * embed_dim / 6)  # Glorot's bound
        self.in_proj_bias = filled(3 * embed_dim, value=0) if bias else None
        self.out_proj = Linear(embed_dim, embed_dim, bias)
        self.out_proj.bias = filled(embed_dim, value=0) if bias else None
        self._dropout = Dropout(dropout)

    @block
    def __call__(
        self,
        query: Tensor,
        key: Tensor | None = None,
        value: Tensor | None = None,
        *,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        key = query if key is None else key
        inputs = query, key, key if value is None else value
        if any(x.ndim != 2 for x in inputs):
            raise ValueError(f"expected sequences, [length, {self.embed_dim}], but found {[x.shape for x in inputs]}")
        q, k, v = map(self._projected, inputs, range(3))
        output, weights = self._attend(q, k, v, attn_mask, is_causal)
        if not need_weights:
            return output, None
        return output, reductions.mean(weights, axis=0) if average_attn_weights else weights

    def _projected(self, x: Tensor, role: int) -> Tensor:
        """As queries (0), keys (1) or values (2)."""
        bias = None if self.in_proj_bias is None else chunk(self.in_proj_bias, 3)[role]
        return linear(x, chunk(self.in_proj_weight, 3)[role], bias)

    def _attend(
        self, query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor | None, is_causal: bool
    ) -> tuple[Tensor, Tensor]:
        q, k, v = map(self._heads, (query, key, value))
        scores = q @ transpose(k, (0, 2, 1)) * (self.embed_dim // self.num_heads) ** -0.5  # [heads, n, m]
        weights = self._dropout(reductions.softmax(_masked(scores, attn_mask, is_causal)))
        return self.out_proj(transpose(weights @ v, (1, 0, 2)).reshape(query.shape[0], self.embed_dim)), weights

    def _heads(self, x: Tensor) -> Tensor:
        """`[length, embed_dim]` as `[heads, length, head size]`."""
        return transpose(x.reshape(x.shape[0], self.num_heads, self.embed_dim // self.num_heads), (1, 0, 2))


class GroupedQueryAttention(WithDropoutRate):
    """Attention in which each head of keys and values serves `num_heads / num_kv_heads` heads of queries.

    `attention(x)` maps `[n, embed_dim]` to the same, and `attention(x, context)` takes its keys and values from
    `[m, embed_dim]`. The masks are those of `MultiheadAttention`. `rotary`, such as a `RotaryEmbedding`, is applied to
    the queries and the keys. The weights are named as Llama's are: `q_proj`, `k_proj`, `v_proj` and `o_proj`.
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        num_kv_heads: int,
        *,
        head_dim: int | None = None,
        dropout: float = 0.0,
        bias: bool = False,
        rotary: Callable[[Tensor], Tensor] | None = None,
    ) -> None:
        if not 1 <= num_kv_heads <= num_heads or num_heads % num_kv_heads:
            raise ValueError(f"num_heads ({num_heads}) must be a multiple of num_kv_heads ({num_kv_heads})")
        if head_dim is None and embed_dim % num_heads:
            raise ValueError(f"embed_dim ({embed_dim}) must be a multiple of num_heads ({num_heads}), or give head_dim")
        self.embed_dim, self.num_heads, self.num_kv_heads = embed_dim, num_heads, num_kv_heads
        self.head_dim = embed_dim // num_heads if head_dim is None else head_dim
        self.q_proj = Linear(embed_dim, num_heads * self.head_dim, bias)
        self.k_proj = Linear(embed_dim, num_kv_heads * self.head_dim, bias)
        self.v_proj = Linear(embed_dim, num_kv_heads * self.head_dim, bias)
        self.o_proj = Linear(num_heads * self.head_dim, embed_dim, bias)
        self.rotary = rotary
        self._dropout = Dropout(dropout)

    @block
    def __call__(
        self, x: Tensor, context: Tensor | None = None, *, attn_mask: Tensor | None = None, is_causal: bool = False
    ) -> Tensor:
        context = x if context is None else context
        if x.ndim != 2 or context.ndim != 2:
            raise ValueError(f"expected sequences, [length, {self.embed_dim}], but found {[x.shape, context.shape]}")
        n, m, groups, size = x.shape[0], context.shape[0], self.num_kv_heads, self.head_dim
        shared = self.num_heads // groups
        q = self.q_proj(x).reshape(n, self.num_heads, size)
        k = self.k_proj(context).reshape(m, groups, size)
        v = self.v_proj(context).reshape(m, groups, size)
        if self.rotary is not None:
            q, k = self.rotary(q), self.rotary(k)
        q = transpose(q.reshape(n, groups, shared, size), (1, 2, 0, 3))  # [groups, shared, n, size]
        k, v = transpose(k, (1, 2, 0))[:, None], transpose(v, (1, 0, 2))[:, None]  # broadcast over those that share
        scores = (q @ k).reshape(self.num_heads, n, m) * size**-0.5
        weights = self._dropout(reductions.softmax(_masked(scores, attn_mask, is_causal)))
        heads = weights.reshape(groups, shared, n, m) @ v
        return self.o_proj(transpose(heads, (2, 0, 1, 3)).reshape(n, self.num_heads * size))


class TransformerEncoderLayer(Module):
    """Self-attention and then a feed-forward network, each with a residual connection and layer normalisation.

    It maps `[length, d_model]` to the same. With `norm_first`, each part's input is normalised instead of its sum.
    """

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: Literal["relu", "gelu"] | Callable[[Tensor], Tensor] = "relu",
        layer_norm_eps: float = 1e-5,
        *,
        norm_first: bool = False,
        bias: bool = True,
    ) -> None:
        if isinstance(activation, str) and activation not in ("relu", "gelu"):
            raise ValueError(f'activation must be "relu", "gelu" or a function, not {activation!r}')
        self.self_attn = MultiheadAttention(d_model, nhead, dropout, bias)
        self.linear1, self.linear2 = Linear(d_model, dim_feedforward, bias), Linear(dim_feedforward, d_model, bias)
        self.norm1, self.norm2 = (LayerNorm(d_model, layer_norm_eps, bias=bias) for _ in range(2))
        self.activation = {"relu": relu, "gelu": gelu}[activation] if isinstance(activation, str) else activation
        self.dropout = Dropout(dropout)
        self.norm_first = norm_first

    @block
    def __call__(self, src: Tensor, src_mask: Tensor | None = None, *, is_causal: bool = False) -> Tensor:
        def attend(x: Tensor) -> Tensor:
            return self.dropout(self.self_attn(x, need_weights=False, attn_mask=src_mask, is_causal=is_causal)[0])

        def feed_forward(x: Tensor) -> Tensor:
            return self.dropout(self.linear2(self.dropout(self.activation(self.linear1(x)))))

        for part, norm in (attend, self.norm1), (feed_forward, self.norm2):
            src = src + part(norm(src)) if self.norm_first else norm(src + part(src))
        return src


class Biaffine(Module):
    """The scorer of Dozat and Manning (2017): score(x, y) = [x; 1]' W [y; 1], with one W for each output.

    `biaffine(xs, ys)` scores every row of `[n, in1_features]` with every row of `[m, in2_features]`. It gives `[n, m]`
    or, with `out_features`, `[n, m, out_features]`. `weight` is `[outputs, in1_features + 1, in2_features + 1]`.
    """

    def __init__(self, in1_features: int, in2_features: int, out_features: int | None = None) -> None:
        self.in1_features, self.in2_features, self.out_features = in1_features, in2_features, out_features
        outputs = 1 if out_features is None else out_features
        self.weight = uniform(outputs, in1_features + 1, in2_features + 1, fan=in1_features * in2_features)

    @block
    def __call__(self, xs: Tensor, ys: Tensor) -> Tensor:
        scores = transpose(self._project(xs) @ _with_ones(ys, self.in2_features).T, (0, 2, 1))
        return scores[:, :, 0] if self.out_features is None else scores

    @block
    def paired(self, xs: Tensor, ys: Tensor) -> Tensor:
        """Score row i of `xs` with row i of `ys` alone: `[n]`, or `[n, out_features]`."""
        scores = (self._project(xs) @ _with_ones(ys, self.in2_features)[:, :, None])[:, :, 0]
        return scores[:, 0] if self.out_features is None else scores

    def _project(self, xs: Tensor) -> Tensor:
        """[x; 1]' W for each row and output."""
        outputs, rows, columns = self.weight.shape
        side_by_side = transpose(self.weight, (1, 0, 2)).reshape(rows, outputs * columns)
        return (_with_ones(xs, self.in1_features) @ side_by_side).reshape(xs.shape[0], outputs, columns)


def _with_ones(rows: Tensor, width: int) -> Tensor:
    if rows.ndim != 2 or rows.shape[1] != width:
        raise ValueError(f"expected shape [length, {width}], but found {rows.shape}")
    return concat([rows, ones(rows.shape[0], 1)], axis=1)
