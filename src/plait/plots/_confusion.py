"""The confusion matrix."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from plait._errors import InputError
from plait._training.scores import flat_name
from plait.plots._figure import Figure, labelled_grid

_MOST_LABELS = 20


def confusion(
    true: Iterable[Any] | Mapping[str, float], predicted: Iterable[Any] = (), *, title: str | None = None
) -> Figure:
    """How often each true label got each predicted one. It takes the two lists, or a classifier's scores.

    Of more than 20 labels, those that are in the fewest mistakes share one row and column.
    """
    if isinstance(true, Mapping):
        counts = _from_scores(true)
    else:
        left, right = (np.asarray(list(labels), object).tolist() for labels in (true, predicted))
        if len(left) != len(right):
            raise InputError(f"there are {len(left):,} true labels, but {len(right):,} predicted ones")
        counts = Counter(zip(map(str, left), map(str, right), strict=True))
    if not counts:
        raise InputError("there are no labels to draw; give two lists of them, or the scores of a classifier")

    mistakes = Counter[str]()
    for pair, count in counts.items():
        mistakes.update(dict.fromkeys(pair, count * (pair[0] != pair[1])))
    labels = sorted(label for label, _ in mistakes.most_common(_MOST_LABELS - (len(mistakes) > _MOST_LABELS)))
    labels.sort(key=lambda label: len(label) if label.isdecimal() else np.inf)
    places = {label: place for place, label in enumerate(labels)}
    labels += [f"({len(mistakes) - len(labels):,} others)"] * (len(mistakes) > len(labels))
    matrix = np.zeros((len(labels), len(labels)), int)
    for (row, column), count in counts.items():
        matrix[places.get(row, -1), places.get(column, -1)] += count

    cell = max(0.3, 0.08 * len(str(matrix.max())))
    figure, axes = labelled_grid(title or "Confusion matrix", labels, labels, "predicted", "true", cell)
    shares = 100 * matrix / np.maximum(1, matrix.sum(axis=1, keepdims=True))
    figure.colorbar(axes.imshow(shares, "Blues", vmin=0, vmax=100, aspect="auto"), label="% of the true label")
    for i, j in np.argwhere(matrix):
        axes.text(
            j, i, str(matrix[i, j]), ha="center", va="center", size=8, color="white" if shares[i, j] > 55 else "black"
        )
    return figure


def _from_scores(scores: Mapping[str, float]) -> Counter[tuple[str, str]]:
    labels = [name.removeprefix("support:") for name in scores if name.startswith("support:")]
    names = {(true, found): flat_name(("confusion", true, found)) for true in labels for found in labels}
    return Counter({pair: int(scores[name]) for pair, name in names.items() if name in scores})
