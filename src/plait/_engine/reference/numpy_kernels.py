"""Each kind of call in NumPy, for the reference executor."""

from __future__ import annotations

from typing import cast

import numpy as np
from numpy.lib.stride_tricks import as_strided

from plait._arrays import Array
from plait._engine.ir.attention import NO_BIAS, Attention
from plait._engine.ir.calls import Call, Precision
from plait._engine.ir.functions import FUNCTIONS, to_bfloat16
from plait._engine.ir.sizes import fix
from plait._engine.ir.views import View
from plait._engine.modes import mix
from plait._engine.reference.laplacian import slope_of_marginals, sum_over_trees


def _data(view: View) -> Array:
    if view.register.data is None:
        view.register.data = np.zeros(fix(view.register.size))
    return view.register.data


def array_of(view: View) -> Array:
    """The view itself, not a copy."""
    shape, strides = cast("tuple[int, ...]", view.shape), [8 * fix(stride) for stride in view.strides]
    return np.zeros(shape) if 0 in shape else as_strided(_data(view)[fix(view.offset) :], shape, strides)


def _positions(view: View) -> Array:
    """Where in its register each element is."""
    grids = np.indices(cast("tuple[int, ...]", view.shape), sparse=True)
    return np.asarray(sum((grid * fix(s) for grid, s in zip(grids, view.strides, strict=True)), fix(view.offset)))


def _reduced_axes(call: Call) -> tuple[int, ...]:
    return tuple(axis for axis, stride in enumerate(call.out.strides) if stride == 0)


def _write(call: Call, values: Array) -> None:
    out = call.out.compact()
    if call.accumulate:
        np.add.at(_data(out), _positions(out), values)
    else:
        array_of(out)[...] = values


def _map(call: Call) -> None:
    function = FUNCTIONS[call.function]
    inputs = [array_of(view) for view in call.inputs[: len(function.derivatives)]]
    values = np.asarray(function.value(*inputs), np.float64)
    if call.kind == "max":
        _write(call, values.max(_reduced_axes(call), keepdims=True, initial=-np.inf))
    else:
        _write(call, values.sum(_reduced_axes(call), keepdims=True))


def _rounded(view: View) -> Array:
    return np.broadcast_to(to_bfloat16(array_of(view.compact())), array_of(view).shape)


def _product(call: Call) -> None:
    a, b = map(_rounded if call.precision == Precision.BFLOAT16 else array_of, call.inputs[:2])
    start = array_of(call.inputs[2].compact()) if len(call.inputs) == 3 else 0
    axes, reduced = list(range(a.ndim)), _reduced_axes(call)
    sums = np.einsum(a, axes, b, axes, [axis for axis in axes if axis not in reduced])
    _write(call, np.expand_dims(sums, reduced) + start)


def _attention(call: Call) -> None:
    """Or its slopes. The axes are i for queries, j for keys, and h for heads."""
    attention = Attention.of(call)
    queries, keys, heads, key_heads, _, value_size, causal, window, _, bias = map(fix, attention)
    q, k, v, *rest = map(array_of, attention.inputs(call))
    k, v = (x.repeat(heads // key_heads, axis=1) for x in (k, v))
    distances = (keys - queries + np.arange(queries))[:, None, None] - np.arange(keys)
    is_seen = ((distances >= 0) | (not causal)) & ((abs(distances) < window) | (not window))
    scores = np.where(is_seen, np.einsum("ihd,jhd->ihj", q, k) + (0 if bias == NO_BIAS else rest[0]), -np.inf)
    log_total = np.logaddexp.reduce(scores, -1, keepdims=True, initial=-np.inf)
    weights = np.exp(scores - np.where(log_total == -np.inf, 0, log_total))
    if call.kind == "attention":
        out = call.out.append(queries, heads * value_size).append(heads, value_size).append(value_size, 1)
        array_of(out)[...] = np.einsum("ihj,jhd->ihd", weights, v)
        return
    of_weights = np.einsum("ihd,jhd->ihj", rest[-1], v)
    of_scores = weights * (of_weights - (weights * of_weights).sum(-1, keepdims=True))
    of_keys, of_values = (
        np.einsum("ihj,ihd->jhd", a, b).reshape(keys, key_heads, heads // key_heads, b.shape[-1]).sum(2)
        for a, b in [(of_scores, q), (weights, rest[-1])]
    )
    slopes = np.einsum("ihj,jhd->ihd", of_scores, k), of_keys, of_values, of_scores
    for view, slope in zip(attention.slopes(call.out), slopes, strict=False):
        array_of(view)[...] = slope


def _indexed(table: View, call: Call) -> Array:
    stride, size = map(fix, call.arguments)
    ids = array_of(call.operands[2]).astype(np.int64)
    return np.asarray(_positions(table) + np.where(ids < 0, ids + size, ids) * stride)


def _take(call: Call) -> None:
    array_of(call.out)[...] = _data(call.inputs[0])[_indexed(call.inputs[0], call)]


def _put(call: Call) -> None:
    np.add.at(_data(call.out), _indexed(call.out, call), array_of(call.inputs[0]))


def _pool(call: Call) -> None:
    height, down, width, across = map(fix, call.arguments)
    offsets = (np.arange(height)[:, None] * down + np.arange(width) * across).reshape(-1)
    out, source, *winners = call.operands
    if call.function == "find_winners":
        array_of(out)[...] = _data(source)[_positions(source)[..., None] + offsets].argmax(-1)
        return
    chosen = offsets[array_of(winners[0]).astype(np.int64)]
    if call.function == "take_winners":
        array_of(out)[...] = _data(source)[_positions(source) + chosen]
    else:
        np.add.at(_data(out), _positions(out) + chosen, array_of(source))


def _top(call: Call) -> None:
    size, stride, k = call.arguments
    values = array_of(call.inputs[0].append(size, stride))
    array_of(call.out.append(k, 1))[...] = np.lexsort((-values, ~np.isnan(values)))[..., : fix(k)]


def _lines(call: Call) -> list[Array]:
    length, *strides = call.arguments
    return [array_of(view.append(length, stride)) for view, stride in zip(call.operands, strides, strict=True)]


def _running_sum(call: Call) -> None:
    out, x = _lines(call)
    out[...] = np.cumsum(x, -1)


def _running_logsumexp(call: Call) -> None:
    out, x = _lines(call)
    out[...] = np.logaddexp.accumulate(x, -1)


def _running_rescaled_sum(call: Call) -> None:
    out, g, y = _lines(call)
    ratios = np.where(y[..., 1:] == y[..., :-1], 1, np.exp(np.diff(y)))
    out[...] = g
    for i in range(1, out.shape[-1]):
        out[..., i] += out[..., i - 1] * ratios[..., i - 1]


def _matrices(starts: View, call: Call) -> Array:
    n = call.arguments[0]
    return array_of(starts.append(n, n).append(n, 1))


def _log_determinant(call: Call) -> None:
    sign, log_size = np.linalg.slogdet(_matrices(call.inputs[0], call))
    array_of(call.out)[...] = np.where(sign < 0, np.nan, log_size)


def _invert(call: Call) -> None:
    out, matrices = (_matrices(view, call) for view in call.operands)
    singular = np.linalg.slogdet(matrices)[0] == 0
    if singular.any() and call.arguments[1]:
        raise ValueError("a singular matrix has no inverse")
    out[...] = np.linalg.inv(np.where(singular[..., None, None], np.nan, matrices))


def _sum_over_trees(call: Call) -> None:
    n, single_root = fix(call.arguments[0]), bool(call.arguments[1])
    scores, *direction = (array_of(view.append(n, n + 1).append(n + 1, 1)) for view in call.inputs)
    out = slope_of_marginals(scores, direction[0], single_root) if direction else sum_over_trees(scores, single_root)
    array_of(call.out.append(len(out), 1))[...] = out


def _check(call: Call) -> None:
    assert call.error
    values, conditions = map(array_of, call.inputs)
    if not conditions.all():
        raise call.error
    array_of(call.out)[...] = values


def _count_up(call: Call) -> None:
    array_of(call.out)[...] = np.arange(fix(call.out.size))


def _scramble(x: Array) -> Array:
    x = (x ^ x >> 16) * np.uint32(0x85EBCA6B)
    x = (x ^ x >> 13) * np.uint32(0xC2B2AE35)
    return np.asarray(x ^ x >> 16)


def _draws(call: Call) -> Array:
    """Whole numbers below 2**24."""
    key, salt, iteration = map(fix, call.arguments[:3])
    high, low = map(np.uint32, divmod(mix(key, salt), 2**32))
    size = fix(call.out.size)
    return _scramble(_scramble((np.arange(size) + iteration * size).astype(np.uint32) + low) ^ high) >> 8


def _dropout_mask(call: Call) -> None:
    threshold = fix(call.arguments[-1])
    _data(call.out)[:] = (_draws(call) >= threshold) * (2**24 / max(1, 2**24 - threshold))


def _uniform(call: Call) -> None:
    _data(call.out)[:] = _draws(call) / 2**24


def _callback(call: Call) -> None:
    assert call.callback
    arrays = [array_of(view.append(size, 1)) for view, size in zip(call.operands, call.arguments, strict=False)]
    integers = list(map(fix, call.arguments[len(arrays) :]))
    arrays[0][...] = call.callback.forward([array.copy() for array in arrays[1:]], integers)


_KERNELS = {
    "map": _map,
    "max": _map,
    "product": _product,
    "window_product": _product,
    "attention": _attention,
    "attention_slopes": _attention,
    "take": _take,
    "put": _put,
    "pool": _pool,
    "top": _top,
    "running_sum": _running_sum,
    "running_logsumexp": _running_logsumexp,
    "running_rescaled_sum": _running_rescaled_sum,
    "log_determinant": _log_determinant,
    "invert": _invert,
    "sum_over_trees": _sum_over_trees,
    "check": _check,
    "count_up": _count_up,
    "dropout_mask": _dropout_mask,
    "uniform": _uniform,
    "callback": _callback,
}


def run(call: Call) -> None:
    with np.errstate(all="ignore"):
        _KERNELS[call.kind](call)
