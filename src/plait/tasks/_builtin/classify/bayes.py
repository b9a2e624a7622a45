"""Multinomial naive Bayes, which errs otherwise than an SVM. Both are linear, so their mean costs nothing."""

from collections.abc import Iterable, Sequence

import numpy as np

from plait._training.fitted import Fitted
from plait.tasks._shared.mixture import Mixture
from plait.tasks._shared.perceptron import Features, Hyperplanes

_SMOOTHING = 0.02  # Added to each feature's sum in each class. It is small, since inputs have a length of 1.
_SHARES = (0.05, 0.0, 0.5)  # The usual one, and the range in which dev may move it, if it clearly knows better.


class BayesShare(Fitted):
    """Naive Bayes's share of a linear model's weights."""

    def __init__(self) -> None:
        self.share = np.zeros(1)
        self._waiting: Hyperplanes | None = None

    def fit(self, xs: Iterable[Features], targets: Sequence[int], features: int, classes: int) -> None:
        """A feature's weight is log P(feature | class), less its mean over the classes."""
        self._waiting = bayes = Hyperplanes(features, classes)
        for (columns, values), target in zip(xs, targets, strict=True):
            bayes.weights[columns, target] += values
        logs = np.log((bayes.weights + _SMOOTHING) / (bayes.weights + _SMOOTHING).sum(axis=0))
        bayes.weights = logs - logs.mean(axis=1, keepdims=True)

    def mix_into(self, svm: Hyperplanes, dev: Iterable[tuple[Features, int]] | None = None) -> None:
        """Mixes in what was last fitted, once: by the share that `dev` prefers, or else by the share from before."""
        bayes, self._waiting = self._waiting, None
        if bayes is None:
            return
        if dev is not None:
            of_svm, of_bayes, targets = map(np.array, zip(*((svm(x), bayes(x), y) for x, y in dev), strict=True))
            mixture = Mixture(len(_SHARES))
            mixture.fit(np.array([(1 - share) * of_svm + share * of_bayes for share in _SHARES]), targets)
            self.share = np.array([np.average(_SHARES, weights=mixture.shares)])
        share = float(self.share[0])
        svm.weights, svm.bias = (1 - share) * svm.weights + share * bayes.weights, (1 - share) * svm.bias
