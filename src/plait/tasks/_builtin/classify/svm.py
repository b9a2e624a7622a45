"""A linear support vector machine, by coordinate descent on its dual (Hsieh et al. 2008); and ridge regression."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from plait import _core
from plait._arrays import Array
from plait.tasks._shared.perceptron import Features, Hyperplanes
from plait.tasks._shared.probe import minimised

_MOST_PASSES, _TOLERANCE = 100, 0.02  # It stops when a pass moves the a's by this share of their sum.
_BIAS = 0.3  # The value of the feature that every input has. It is small, since inputs have a length of 1.
_AT_ONCE = 10_000  # Examples in one call of the core, which does not hear Ctrl-C.


def fit_svm(model: Hyperplanes, xs: Iterable[Features], targets: Sequence[Any], cost: float, seed: int) -> float:
    """Minimises |w|^2 / 2 + cost * sum of max(0, 1 - y w'x)^2, for each class against the rest. Returns that sum.

    The solution is w = sum of a y x, with an a >= 0 for each example and class. A step finds one example's best a.
    A target is a class, or a mark for each label. Here w is the change to the weights that the model has.
    """
    width, outputs = model.weights.shape
    bias = np.array([width], np.int32), np.array([_BIAS], np.float32)
    columns, values = zip(*(part for x in xs for part in (x, bias)), strict=True)
    starts = np.cumsum([0, *map(len, values)], dtype=np.int64)[::2].copy()
    rows = starts, np.concatenate(columns, dtype=np.int32), np.concatenate(values)

    marks = np.array(targets) if np.ndim(targets) > 1 else np.equal.outer(targets, np.arange(outputs) + (outputs == 1))
    signs = np.where(marks, np.float32(1), np.float32(-1))
    alphas, weights = np.zeros_like(signs), np.vstack([model.weights, model.bias / np.float32(_BIAS)])
    softness, random = 1 / (2 * cost), np.random.default_rng(seed)
    for _ in range(_MOST_PASSES):
        before = alphas.copy()
        for order in np.array_split(random.permutation(len(signs)), 1 + len(signs) // _AT_ONCE):
            _core.descend_coordinates(*rows, order, signs, softness, alphas, weights)
        if np.abs(alphas - before).sum() <= _TOLERANCE * alphas.sum():
            break
    model.weights, model.bias = weights[:-1], _BIAS * weights[-1]
    return float(np.sum((softness * alphas) ** 2))


def fit_ridge(model: Hyperplanes, xs: Sequence[Features], targets: Sequence[float], cost: float) -> float:
    """The same for numbers, with the squared error in place of the hinge."""
    owners = np.arange(len(xs)).repeat([len(values) for _, values in xs])
    columns, values = (np.concatenate(part) for part in zip(*xs, strict=True))
    wanted = np.array(targets) - [model(x)[0] for x in xs]

    def errors(change: Array) -> Array:
        return np.asarray(np.bincount(owners, values * change[columns], len(xs)) + _BIAS * change[-1] - wanted)

    def objective(change: Array) -> tuple[float, Array]:
        own = errors(change)
        slope = np.append(np.bincount(columns, values * own[owners], len(model.weights)), _BIAS * own.sum())
        return float(np.sum(change**2) / 2 + cost * np.sum(own**2)), change + 2 * cost * slope

    change = minimised(objective, np.zeros(len(model.weights) + 1)).astype(np.float32)
    model.weights, model.bias = model.weights + change[:-1, None], model.bias + _BIAS * change[-1]
    return float(np.sum(errors(change) ** 2))
