"""Where a classifier of points in the plane changes its mind."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from numpy.lib.stride_tricks import sliding_window_view

import plait
from plait._arrays import Array
from plait._errors import InputError
from plait._training.model import Model
from plait.plots._figure import COLOURS, MARKERS, Figure, array_of, chart, legend, panels
from plait.tasks._shared.perceptron import Hyperplanes, PerceptronRule

_GRID, _MOST_PANELS, _MOST_PASSES = 160, 9, 1_000


def decision_boundary(classifier: Any, points: Any, labels: Any, *, title: str | None = None) -> Figure:
    """Labelled points, `[n, 2]`, over the regions that a classifier gives to each class.

    The classifier is a `table` model, an estimator with `predict`, or a function of a tensor of points. A function
    gives logits, in the order of the sorted labels; one logit for each point is that of the second of two classes.
    """
    xs, classes, targets = _labelled(points, labels)
    across, up = _grid(xs)
    found = _classes_of(classifier, np.column_stack([across.ravel(), up.ravel()]), classes).reshape(across.shape)
    figure, axes = chart(title or "Decision boundary", "x₁", "x₂", (4.8, 4.6))
    _shade(axes, across, up, found)
    for number in np.unique(found)[1:]:
        near = sliding_window_view(np.pad(found == number, 2, "edge"), (5, 5)).mean(axis=(2, 3))  # Smooths the grid.
        axes.contour(across, up, near, [0.5], colors="black", linewidths=0.8)
    legend(figure, _scatter(axes, xs, classes, targets), 6, "class")
    return figure


def perceptron(points: Any, labels: Any, *, passes: int = 100, title: str | None = None) -> Figure:
    """Rosenblatt's rule on points of two classes, `[n, 2]`, in their order: the boundary and w after each update.

    A ring marks the mistake that caused the update. Of more than nine updates, it shows the first eight and the last.
    """
    xs, classes, targets = _labelled(points, labels)
    if len(classes) != 2 or not 1 <= passes <= _MOST_PASSES:
        raise InputError(f"expected two classes and 1 to {_MOST_PASSES:,} passes, not {len(classes)} and {passes}")
    updates, converged = _updates(xs, targets, passes)
    chosen = sorted({*range(min(len(updates), _MOST_PANELS - 1)), len(updates) - 1})
    outcome = "converged after" if converged else "has not converged after"
    figure, all_axes = panels(title or f"The perceptron {outcome} {len(updates):,} updates", len(chosen), 3, 2.0)
    figure.set_figheight(figure.get_figheight() + 0.5)
    across, up = _grid(xs)
    for number, axes in zip(chosen, all_axes, strict=True):
        mistake, w, b = updates[number]
        scores = w[0] * across + w[1] * up + b
        _shade(axes, across, up, (scores > 0).astype(int))
        if scores.min() < 0 < scores.max():
            axes.contour(across, up, scores, [0], colors="black", linewidths=1)
            middle = np.array([across.mean(), up.mean()])
            foot = middle - w * (w @ middle + b) / (w @ w)
            tip = foot + w / np.linalg.norm(w) * np.ptp(across) / 5
            axes.annotate("w", foot, tip, ha="center", va="center", arrowprops={"arrowstyle": "<-", "shrinkB": 0})
        entries = _scatter(axes, xs, classes, targets)
        ring = axes.scatter(xs[mistake, 0], xs[mistake, 1], s=170, facecolors="none", edgecolors="black")
        axes.set_title(f"{number + 1}: w = ({w[0]:.2g}, {w[1]:.2g}), b = {b:g}", size=9)
        axes.set(xlabel="x₁", ylabel="x₂", aspect="equal")
        axes.tick_params(labelsize=8)
    legend(figure, [*((handle, f"class {name}") for handle, name in entries), (ring, "the mistake")])
    return figure


def _updates(xs: Array, targets: Array, passes: int) -> tuple[list[tuple[int, Array, float]], bool]:
    """Each mistake, with w and b after it; and whether a whole pass then made none."""
    rule, updates = PerceptronRule(plane := Hyperplanes(2, 1, float), averaged=False), list[tuple[int, Array, float]]()
    for _ in range(passes):
        before = len(updates)
        for i, (x, target) in enumerate(zip(xs, targets.tolist(), strict=True)):
            if rule.sweep([((slice(None), x), target)]):
                updates.append((i, plane.weights[:, 0].copy(), float(plane.bias[0])))
        if len(updates) == before:
            return updates, True
    return updates, False


def _labelled(points: Any, labels: Any) -> tuple[Array, list[Any], Array]:
    xs, ys = array_of(points, "points of shape [n, 2]", 2), np.asarray(labels)
    if xs.shape[1] != 2 or ys.size != len(xs) or not np.isfinite(xs).all():
        raise InputError(f"expected finite points of shape [n, 2] and n labels, but found {xs.shape} and {ys.size}")
    classes, targets = np.unique(ys.ravel(), return_inverse=True)
    if len(classes) > len(COLOURS):
        raise InputError(f"there are {len(classes)} classes, but colours for {len(COLOURS)}; draw some of them")
    return xs, classes.tolist(), targets


def _grid(xs: Array) -> tuple[Array, ...]:
    """A square, unless one feature's range is far greater than the other's."""
    spans = np.ptp(xs, axis=0)
    reach = 0.65 * (
        np.full(2, spans.max()) if spans.max() < 4 * spans.min() else np.where(spans, spans, spans.max() or 1)
    )
    middle = (xs.min(axis=0) + xs.max(axis=0)) / 2
    return tuple(np.meshgrid(*np.linspace(middle - reach, middle + reach, _GRID).T))


def _classes_of(classifier: Any, grid: Array, classes: list[Any]) -> Array:
    """The number of each point's class, or -1 for one that no point has."""
    if hasattr(classifier, "predict"):
        numbers = {key: number for number, name in enumerate(classes) for key in (name, str(name))}
        answers = classifier.predict(grid.tolist() if isinstance(classifier, Model) else grid)
        return np.array([numbers.get(answer, -1) for answer in np.asarray(answers).tolist()])
    with plait.no_grad():
        logits = np.asarray(classifier(plait.tensor(grid))).reshape(len(grid), -1)
    return np.asarray(logits[:, 0] > 0 if logits.shape[1] == 1 else logits.argmax(axis=1), int)


def _shade(axes: Axes, across: Array, up: Array, found: Array) -> None:
    extent = across.min(), across.max(), up.min(), up.max()
    shades = ListedColormap(["white", *COLOURS])
    style: dict[str, Any] = {"alpha": 0.18, "origin": "lower", "aspect": "auto", "interpolation": "none"}
    axes.imshow(found, shades, vmin=-1.5, vmax=len(COLOURS) - 0.5, extent=extent, **style)


def _scatter(axes: Axes, xs: Array, classes: list[Any], targets: Array) -> list[tuple[Any, Any]]:
    style: dict[str, Any] = {"s": 40 if len(xs) < 50 else 16, "edgecolors": "white", "linewidths": 0.4}
    return [
        (axes.scatter(*xs[targets == number].T, color=COLOURS[number], marker=MARKERS[number], **style), name)
        for number, name in enumerate(classes)
    ]
