"""Learning as it goes: curves over the epochs, and paths over an error surface."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

import plait
from plait import Tensor
from plait._errors import InputError
from plait._training.model import Epoch, Model, best_epoch
from plait.plots._figure import Figure, array_of, chart, legend, shown

_GRID = 50
_SCALES = {"log_loss": "log loss", "rmse": "error", "r2": "R squared", "spearman": "correlation"}
_SCALES |= {"pearson": "correlation", "log_likelihood": "nats a point", "log_likelihood_per_example": "nats an example"}


def learning_curves(
    curves: Model | Mapping[str, Sequence[float]],
    *,
    xlabel: str = "epoch",
    ylabel: str = "loss",
    log: bool = False,
    title: str | None = None,
) -> Figure:
    """A model's training loss and dev scores by epoch, or a dict of curves of your own. `log` is for a log scale."""
    if isinstance(curves, Model):
        return _of_history(curves.history, log, title)
    if not isinstance(curves, Mapping) or not curves:
        raise InputError('expected a model, or a dict of curves such as {"train": losses}')
    figure, axes = chart(title or "Learning curves", shown(xlabel), shown(ylabel))
    legend(figure, list(zip(_draw(axes, list(curves.values()), log), curves, strict=True)))
    return figure


def _of_history(history: list[Epoch], log: bool, title: str | None) -> Figure:
    """A panel for the loss, and one for the dev scores of each scale."""
    if not history:
        raise InputError("this model has no history of training, since plait did not train it")
    scales = {"training loss": {"loss": [epoch["loss"] for epoch in history]}}
    for name in history[-1]["dev"]:
        scale = "perplexity" if name.endswith("perplexity") else _SCALES.get(name, "score, %")
        scales.setdefault(f"dev {scale}", {})[name] = [epoch["dev"].get(name, np.nan) for epoch in history]
    figure, kept = Figure((5.6, 0.6 + 2.1 * len(scales))), best_epoch(history)["epoch"]
    figure.suptitle(shown(title or f"Learning curves: epoch {kept} was kept", 100))
    for number, (scale, curves) in enumerate(scales.items(), 1):
        axes = figure.add_subplot(len(scales), 1, number, xlabel="epoch", ylabel=scale)
        lines = _draw(axes, list(curves.values()), log and number == 1)
        axes.axvline(kept, color="#999999", linewidth=1, linestyle=":")
        if number > 1:
            axes.legend(
                lines, list(curves), fontsize=8, ncols=3, frameon=False, loc="lower left", bbox_to_anchor=(0, 1)
            )
    return figure


def _draw(axes: Axes, curves: list[Any], log: bool) -> list[Any]:
    axes.set_yscale("log" if log else "linear")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.grid(color="#eeeeee")
    arrays = [array_of(curve, "a curve of numbers", 1) for curve in curves]
    return [axes.plot(range(1, len(ys) + 1), ys, marker="." if len(ys) <= 40 else "")[0] for ys in arrays]


def descent(error: Callable[[Tensor], Any], path: Any, *, title: str | None = None) -> Figure:
    """The contours of an error over two weights, with the path that descent took, `[steps, 2]`, or a dict of several.

    `error` takes a tensor of the two weights, and gives a tensor or a number.
    """
    named = path if isinstance(path, Mapping) else {"path": path}
    paths = {name: array_of(steps, "a path of shape [steps, 2]", 2) for name, steps in named.items()}
    if not paths or any(steps.shape[1] != 2 or not np.isfinite(steps).all() for steps in paths.values()):
        raise InputError("a path must be finite, and of shape [steps, 2]")
    points = np.concatenate(list(paths.values()))
    margin = 0.3 * (np.ptp(points, axis=0).max() or 1)
    across, up = np.meshgrid(*np.linspace(points.min(axis=0) - margin, points.max(axis=0) + margin, _GRID).T)
    with plait.no_grad():
        errors = plait.map(lambda w: float(error(plait.tensor(w))), np.column_stack([across.ravel(), up.ravel()]))

    figure, axes = chart(title or "Descent on the error surface", "w₁", "w₂", (5.6, 4.6))
    heights = np.ma.masked_invalid(errors).reshape(across.shape)
    figure.colorbar(axes.contourf(across, up, heights, 16, cmap="Greys", alpha=0.45), label="error")
    axes.contour(across, up, heights, 16, colors="#888888", linewidths=0.4)
    entries = [
        (axes.plot(*w.T, marker="." if len(w) <= 60 else "", linewidth=1.3)[0], name) for name, w in paths.items()
    ]
    xs, ys = np.transpose([w[0] for w in paths.values()])
    starts = axes.scatter(xs, ys, s=60, color="white", edgecolors="black", zorder=3)
    legend(figure, [*entries, (starts, "start")], 4)
    return figure
