"""Attention as one op."""

from __future__ import annotations

from typing import TYPE_CHECKING

from plait._engine.blocks import block
from plait._engine.ir.attention import FIXED_BIAS, LEARNT_BIAS, NO_BIAS, Attention
from plait._engine.ir.calls import Call, Precision
from plait._engine.ir.sizes import fix, same
from plait._engine.ir.views import Kind, Shape, View, fresh
from plait._engine.modes import modes
from plait._engine.tracing.interpreter import current
from plait._engine.tracing.primitives import apply, broadcast_shape, copy, view_of
from plait._ops.common import Operand, result

if TYPE_CHECKING:
    from plait._ops.tensor import Tensor


@block
def attention(
    queries: Operand,
    keys: Operand,
    values: Operand,
    *,
    causal: bool = False,
    window: int | None = None,
    bias: Operand | None = None,
    scale: float | None = None,
) -> Tensor:
    """softmax(scale Q K' + bias) V for each head, in memory that grows only with the lengths, and not their product.

    It takes `[n, heads, size]`, `[m, key heads, size]` and `[m, key heads, value size]`, and gives `[n, heads, value
    size]`. Each head of the keys serves `heads / key heads` neighbouring heads of the queries.

    It is in float32. But under `precision("int8")` it rounds its products if it has no `causal` and no `window`, 192
    queries and keys or more, and heads whose size is a multiple of 64.

    Args:
        causal: A query sees no later key. The queries stand at the places of the last `n` keys, as after a cache.
        window: A query sees only the keys that are fewer than so many places away.
        bias: Floats that broadcast to `[heads, n, m]`. A query that it leaves with no key gets zeros.
        scale: By default, 1 / sqrt(size).
    """
    q, k, v = map(view_of, (queries, keys, values))
    is_ranked = q.rank == k.rank == v.rank == 3
    if not is_ranked or q.shape[2] != k.shape[2] or k.shape[:2] != v.shape[:2]:
        raise ValueError(
            "expected queries [n, heads, size], keys [m, key heads, size] and values [m, key heads, value size], "
            f"but found shapes {q.shape}, {k.shape} and {v.shape}"
        )
    heads, key_heads, size, value_size = map(fix, (q.shape[1], k.shape[1], k.shape[2], v.shape[2]))
    if not (heads and key_heads and size and value_size) or heads % key_heads:
        raise ValueError(f"{heads} heads of size {size} cannot share {key_heads} heads of keys and values")
    if window is not None and window < 1:
        raise ValueError(f"a window must be at least 1, not {window}")
    inputs = [apply("multiply", q, size**-0.5 if scale is None else scale), k, v]
    if bias is not None:
        inputs.append(_as_scores(view_of(bias), (heads, q.shape[0], k.shape[0])).move(0, 1))
    inputs = [x if same(x.strides[2], 1) else copy(x) for x in inputs]
    kind = NO_BIAS if bias is None else LEARNT_BIAS if inputs[3].requires_grad else FIXED_BIAS
    options = int(causal), window or 0, int(modes.get().precision == Precision.INT8), kind
    sizes = Attention(q.shape[0], k.shape[0], heads, key_heads, size, value_size, *options)
    out = fresh(sizes.result_shape)
    starts = tuple(view.without(range(3)) for view in (out, *inputs))
    current().emit(Call("attention", starts, arguments=(*sizes, *(s for view in inputs for s in view.strides[:2]))))
    return result(out)


def _as_scores(bias: View, shape: Shape) -> View:
    if bias.kind != Kind.REAL:
        raise TypeError("a bias is floats that are added to the scores: write plait.where(is_seen, 0.0, -np.inf)")
    if broadcast_shape([bias, fresh(shape)]) != shape:
        raise ValueError(f"a bias of shape {bias.shape} does not fit scores of shape {shape}: [heads, n, m]")
    return bias.broadcast(shape)
