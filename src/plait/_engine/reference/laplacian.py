"""The call `sum_over_trees`, for the reference executor. The core's laplacian.cpp explains the elimination.

It works in decimals, whose exponents have room for the weights of scores that lie far apart.
"""

from __future__ import annotations

import decimal
from collections.abc import Callable
from decimal import Decimal

import numpy as np

from plait._arrays import Array

_CONTEXT = decimal.Context(prec=50, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX, traps=[])
_DELTA = Decimal("1e-15")  # of a central difference
_decimals: Callable[[Array], Array] = np.frompyfunc(Decimal, 1, 1)


def sum_over_trees(scores: Array, single_root: bool) -> Array:
    """The marginals of `[nodes, 1 + nodes]` edges, flat, and after them the log of the sum."""
    with decimal.localcontext(_CONTEXT):
        return _eliminate(_decimals(scores), single_root).astype(float)


def slope_of_marginals(scores: Array, direction: Array, single_root: bool) -> Array:
    with decimal.localcontext(_CONTEXT):
        start, delta = _decimals(scores), _decimals(direction) * np.array(_DELTA)
        change = _eliminate(start + delta, single_root) - _eliminate(start - delta, single_root)
        return np.asarray(change[:-1] / np.array(2 * _DELTA), float)


def _eliminate(scores: Array, single_root: bool) -> Array:
    nodes = len(scores)
    scores = np.where(np.eye(nodes, nodes + 1, 1), np.array(Decimal("-inf")), scores)
    shifts = np.maximum(scores.max(axis=1, keepdims=True), np.array(Decimal("-1e39")))
    weights = np.exp(np.vstack([np.full(nodes + 1, Decimal("-inf")), scores - shifts]))

    reduced, pivots = weights.copy(), np.full(nodes + 1, Decimal(1))
    anchor = 0 if single_root else nodes + 1
    for k in range(nodes, 0, -1):
        if not anchor and not reduced[k, 1:k].any():
            anchor, reduced[:k, 0] = k, 0
        pivots[k] = reduced[k, int(not anchor) : k].sum()
        if pivots[k] == 0:
            return np.append(np.full(scores.size, Decimal(0)), np.array(Decimal("-inf")))
        reduced[k, :k] /= pivots[k]
        reduced[:k, :k] += np.outer(reduced[:k, k], reduced[k, :k])

    slopes = np.zeros_like(weights)
    for k in range(1, nodes + 1):
        slopes[:k, k] = slopes[:k, :k] @ reduced[k, :k]
        slopes[k, :k] = reduced[:k, k] @ slopes[:k, :k]
        slopes[k, int(k > anchor) : k] += 1 - reduced[:k, k] @ slopes[:k, k]
        slopes[k, :k] /= pivots[k]
        if k == anchor:
            slopes[:k, 0] = 0
    marginals = (weights * slopes)[1:]
    return np.append(np.where(marginals < 0, 0, marginals), shifts.sum() + pivots.prod().ln())
