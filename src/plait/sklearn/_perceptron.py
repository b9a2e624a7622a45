"""Rosenblatt's perceptron."""

import itertools
import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning

from plait._arrays import Array
from plait.sklearn._common import OnMatrices, numbered, seed_of
from plait.tasks._shared.perceptron import Features, Hyperplanes, PerceptronRule, convergence_message


class Perceptron(ClassifierMixin, OnMatrices):
    """On each mistake, w <- w + y x and b <- b + y, until a pass makes none. The inputs are not scaled.

    `fit` sets `coef_`, `intercept_`, `classes_`, `n_iter_` and `converged_`, and warns if it stops at `max_iter`.

    Args:
        max_iter: The most passes.
        averaged: Keep the mean of the weights after every example, and not the last ones.
        shuffle: Take the examples in a new order in each pass.
        random_state: The seed of that order.
    """

    def __init__(
        self, *, max_iter: int = 100, averaged: bool = False, shuffle: bool = True, random_state: Any = 0
    ) -> None:
        self.max_iter, self.averaged, self.shuffle, self.random_state = max_iter, averaged, shuffle, random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Learns from the rows of `X` and their labels."""
        if self.max_iter < 1:
            raise ValueError(f"max_iter must be at least 1, but it is {self.max_iter}")
        X, y = self._training_data(X, y)
        self.classes_, targets = numbered(y)
        model = Hyperplanes(X.shape[1], 1 if len(self.classes_) == 2 else len(self.classes_), float)
        rule, random = PerceptronRule(model, self.averaged), np.random.default_rng(seed_of(self.random_state))
        examples = list(zip(_rows(X), targets.tolist(), strict=True))
        self.n_iter_, self.converged_ = 0, False
        while self.n_iter_ < self.max_iter and not self.converged_:
            mistakes = rule.sweep([examples[i] for i in random.permutation(len(y))] if self.shuffle else examples)
            self.n_iter_, self.converged_ = self.n_iter_ + 1, not mistakes
        if not self.converged_:
            warnings.warn(convergence_message(self.n_iter_, mistakes / len(y)), ConvergenceWarning, stacklevel=2)
        self.coef_, self.intercept_ = model.weights.T, model.bias
        return self

    def decision_function(self, X: Any) -> Array:
        """w'x + b: one for each row with two classes, and else one for each row and class."""
        scores: Array = self._inputs(X) @ self.coef_.T + self.intercept_
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> Array:
        """Each row's class."""
        scores = self.decision_function(X)
        return np.asarray(self.classes_[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)])


def _rows(X: Any) -> list[Features]:
    if isinstance(X, np.ndarray):
        return [(slice(None), row) for row in X]
    return [(X.indices[start:end], X.data[start:end]) for start, end in itertools.pairwise(X.indptr)]
