"""The linear layer that best reads some fixed vectors: logistic or ridge regression, with a cross-validated penalty.

Tuning an encoder under a layer that starts so keeps far more of what it knew (Kumar et al. 2022).
"""

import re
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import plait
from plait import Tensor, nn
from plait._arrays import Array
from plait.formats._arrivals import groups_of
from plait.tasks._shared.targets import Classes, Quantity

_COSTS = (0.3, 1, 3, 10, 30, 100, 300, 1_000)  # scikit-learn's C, for vectors whose mean squared length is 1.
_FOLDS, _ENOUGH_HELD_OUT = 5, 1_000
_AT_ONCE = 64
_LEAST_SPREAD = 0.25  # Of their length. Differences that are far smaller would not outlast a step of tuning.
_MOST_STEPS, _MEMORY, _TOLERANCE = 200, 10, 2e-6

Objective = Callable[[Array], tuple[float, Array]]  # Its value and its gradient.


def fit_probe(layer: nn.Linear, xs: Array, ys: Array, targets: Classes | Quantity) -> float:
    """Adds to the layer the change that suits `ys`, and gives their summed loss. What is penalised is that change."""
    assert layer.bias is not None
    with plait.no_grad():
        before = layer(xs).numpy()
    centre = xs.mean(axis=0)
    spread = float(np.sqrt(xs.var(axis=0).sum()))
    scale = max(spread, _LEAST_SPREAD * float(np.linalg.norm(centre))) or 1
    inputs = np.hstack([(xs - centre) / scale, np.ones((len(xs), 1))], dtype=np.float32)
    penalised = np.append(np.ones(xs.shape[1]), 0)[:, None]  # The bias is not.

    def objective(rows: Array, cost: float = np.inf) -> Objective:
        own, start, random = plait.tensor(inputs[rows]), plait.tensor(before[rows]), np.random.default_rng(0)

        def evaluate(change: Array) -> tuple[float, Array]:
            weights = plait.tensor(change, requires_grad=True)
            (loss := targets.loss(start + own @ weights, ys[rows], 0, random)).backward()
            pull = penalised * change / cost
            return loss.item() + float(np.sum(pull * change)) / 2, np.asarray(weights.grad) + pull

        return evaluate

    folds = np.empty(len(xs), int)  # Each has its share of every class.
    folds[np.argsort(ys if ys.ndim == 1 else ys.argmax(axis=1), kind="stable")] = np.arange(len(xs)) % _FOLDS
    changes = [np.zeros((inputs.shape[1], targets.size))] * min(
        _FOLDS, len(xs), -(-_FOLDS * _ENOUGH_HELD_OUT // len(xs))
    )
    least, chosen, start = np.inf, _COSTS[0], changes[0]
    for cost in _COSTS if len(xs) > 1 else ():
        changes = [minimised(objective(folds != fold, cost), change) for fold, change in enumerate(changes)]
        if (loss := sum(objective(folds == fold)(change)[0] for fold, change in enumerate(changes))) > least:
            break
        least, chosen, start = loss, cost, changes[0]
    change = minimised(objective(folds >= 0, chosen), start)
    layer.weight.assign(layer.weight.numpy() + change[:-1].T / scale)
    layer.bias.assign(layer.bias.numpy() + change[-1] - centre @ change[:-1] / scale)
    return objective(folds >= 0)(change)[0]


def minimised(objective: Objective, x: Array) -> Array:
    """By L-BFGS (Nocedal 1980), which halves a step until it gains enough."""
    (value, slope), past = objective(x), deque[tuple[Array, Array]](maxlen=_MEMORY)
    for _ in range(_MOST_STEPS):
        step = -_times_inverse_curvature(slope, past)
        for _ in range(30):
            new_value, new_slope = objective(x + step)
            if new_value <= value + 1e-4 * np.sum(slope * step):
                break
            step /= 2
        if np.sum(step * (new_slope - slope)) > 0:
            past.append((step, new_slope - slope))
        is_done = not value - new_value > _TOLERANCE * abs(value)
        x, value, slope = x + step, new_value, new_slope
        if is_done:
            break
    return x


def _times_inverse_curvature(slope: Array, past: deque[tuple[Array, Array]]) -> Array:
    """`past` has the last steps, each with the change of slope that it brought."""
    if not past:
        return np.asarray(slope / (np.sqrt(np.sum(slope**2)) or 1))
    shares = []
    for step, change in reversed(past):
        shares.append(np.sum(step * slope) / np.sum(step * change))
        slope = slope - shares[-1] * change
    slope = slope * np.sum(past[-1][0] * past[-1][1]) / np.sum(past[-1][1] ** 2)
    for (step, change), share in zip(past, reversed(shares), strict=True):
        slope = slope + step * (share - np.sum(change * slope) / np.sum(step * change))
    return np.asarray(slope)


def vectors_of(compute: Callable[[Any], Tensor], inputs: Sequence[Any]) -> Array:
    """The vector of each text or picture."""
    rows = []
    for group in groups_of(inputs, _AT_ONCE, lambda input: len(input) if isinstance(input, str) else 1_000, 4_000):
        with plait.no_grad():
            rows += [vector.numpy() for vector in list(map(compute, group))]
    return np.array(rows)


def spelt_out(label: str) -> str:
    return re.sub(r"_+|(?<=[a-z])(?=[A-Z])", " ", label)


def with_names(xs: Array, ys: Array, names: Array) -> tuple[Array, Array]:
    """Adds the vector of each class's name as an example of it, if the names alone tell the classes well apart."""
    nearest = ((xs - xs.mean(axis=0)) @ (names - names.mean(axis=0)).T).argmax(axis=1)
    if np.mean(nearest == ys) < (1 + 2 / len(names)) / 3:  # A third of the way from chance to all.
        return xs, ys
    return np.concatenate([xs, names - names.mean(axis=0) + xs.mean(axis=0)]), np.append(ys, range(len(names)))
