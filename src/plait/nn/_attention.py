"""Layers that score one sequence's rows against another's."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from plait._engine.blocks import block
from plait._engine.ir.views import Kind
from plait._engine.tracing.primitives import count_up, view_of
from plait._ops import reductions
from plait._ops.attention import attention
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


def attention_weights(q: Tensor, k: Tensor, attn_mask: Tensor | None = None, is_causal: bool = False) -> Tensor:
    """`[heads, n, m]`, from queries `[n, heads, size]` and keys `[m, groups, size]`."""
    (n, heads, size), (m, groups, _) = q.shape, k.shape
    q = transpose(q.reshape(n, groups, heads // groups, size), (1, 2, 0, 3))
    scores = (q @ transpose(k, (1, 2, 0))[:, None]).reshape(heads, n, m) * size**-0.5
    return reductions.softmax(_masked(scores, attn_mask, is_causal))


def _mixed(weights: Tensor, v: Tensor) -> Tensor:
    """The heads side by side, from their weights and values `[m, groups, size]`."""
    (heads, n, m), (_, groups, size) = weights.shape, v.shape
    mixed = weights.reshape(groups, heads // groups, n, m) @ transpose(v, (1, 0, 2))[:, None]
    return transpose(mixed, (2, 0, 1, 3)).reshape(n, heads * size)


def _attended(q: Tensor, k: Tensor, v: Tensor, attn_mask: Tensor | None, is_causal: bool, dropout: Dropout) -> Tensor:
    """The same. The weights exist only if booleans or dropout must change them."""
    is_masked = attn_mask is not None and view_of(attn_mask).kind != Kind.REAL
    if is_masked or (dropout.training and dropout.p) or (is_causal and q.shape[0] != k.shape[0]):
        return _mixed(dropout(attention_weights(q, k, attn_mask, is_causal)), v)
    return attention(q, k, v, causal=is_causal, bias=attn_mask).reshape(q.shape[0], q.shape[1] * v.shape[2])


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
        is_self_attention = key is None and value is None
        key = query if key is None else key
        inputs = query, key, key if value is None else value
        if any(x.ndim != 2 for x in inputs):
            raise ValueError(f"expected sequences, [length, {self.embed_dim}], but found {[x.shape for x in inputs]}")
        q, k, v = self._projected_at_once(query) if is_self_attention else map(self._projected, inputs, range(3))
        if not need_weights:
            return self.out_proj(_attended(q, k, v, attn_mask, is_causal, self._dropout)), None
        weights = self._dropout(attention_weights(q, k, attn_mask, is_causal))
        output = self.out_proj(_mixed(weights, v))
        return output, reductions.mean(weights, axis=0) if average_attn_weights else weights

    def _projected_at_once(self, x: Tensor) -> Sequence[Tensor]:
        projected = linear(x, self.in_proj_weight, self.in_proj_bias)
        return chunk(projected.reshape(x.shape[0], 3 * self.num_heads, self.embed_dim // self.num_heads), 3, axis=1)

    def _projected(self, x: Tensor, role: int) -> Tensor:
        """As queries (0), keys (1) or values (2): `[length, heads, head size]`."""
        bias = None if self.in_proj_bias is None else chunk(self.in_proj_bias, 3)[role]
        projected = linear(x, chunk(self.in_proj_weight, 3)[role], bias)
        return projected.reshape(x.shape[0], self.num_heads, self.embed_dim // self.num_heads)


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
        q = self.q_proj(x).reshape(n, self.num_heads, size)
        k = self.k_proj(context).reshape(m, groups, size)
        v = self.v_proj(context).reshape(m, groups, size)
        if self.rotary is not None:
            q, k = self.rotary(q), self.rotary(k)
        return self.o_proj(_attended(q, k, v, attn_mask, is_causal, self._dropout))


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
