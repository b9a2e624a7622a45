"""The call `sum_over_trees` in NumPy. csrc/instructions/laplacian.cpp explains the elimination."""

from __future__ import annotations

import numpy as np

from plait._arrays import Array

_STEP = 1e-30  # an imaginary one, so small that its square is lost in rounding


def sum_over_trees(scores: Array, single_root: bool) -> Array:
    """The marginals of `[nodes, 1 + nodes]` edges, flat, and after them the log of the sum."""
    nodes = len(scores)
    scores = np.where(np.eye(nodes, nodes + 1, 1), -np.inf, scores)
    shifts = scores.real.max(axis=1, keepdims=True, initial=np.finfo(np.float32).min)
    weights = np.pad(np.exp(scores - shifts), [(1, 0), (0, 0)])

    reduced, pivots = weights.copy(), np.ones(nodes + 1, weights.dtype)
    anchor = 0 if single_root else nodes + 1
    for k in range(nodes, 0, -1):
        if not anchor and not reduced[k, 1:k].real.any():
            anchor, reduced[:k, 0] = k, 0
        pivots[k] = reduced[k, int(not anchor) : k].sum()
        if pivots[k].real == 0:
            return np.append(np.zeros(scores.size), -np.inf)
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
    return np.append(np.where(marginals.real < 0, 0, marginals), shifts.sum() + np.log(pivots).sum())


def slope_of_marginals(scores: Array, direction: Array, single_root: bool) -> Array:
    return np.asarray(sum_over_trees(scores + 1j * _STEP * direction, single_root)[:-1].imag / _STEP)
