"""The loss for labels of which some may be missing."""

from collections.abc import Sequence

import plait
from plait import Tensor


def known_cross_entropy(logits: Tensor, labels: Sequence[int], smoothing: float) -> Tensor:
    """The summed cross-entropy of the rows whose label is not -1."""
    if -1 in labels:
        known = [row for row, label in enumerate(labels) if label != -1]
        logits, labels = logits[known], [labels[row] for row in known]
    return plait.cross_entropy(logits, labels, label_smoothing=smoothing)
