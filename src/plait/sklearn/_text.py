"""The task `classify` as an estimator."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from plait._arrays import Array
from plait.sklearn._common import numbered, seed_of
from plait.tasks import train


class TextClassifier(ClassifierMixin, BaseEstimator):
    """Labels raw texts, as `plait train classify` does. An argument that is None has the architecture's default.

    `fit` sets `classes_`, and `model_`, a plait model whose labels are places in `classes_`.

    Args:
        arch: `auto`, `perceptron`, `linear`, `mlp`, `cnn`, `lstm` or `gru`.
        vectors: Pretrained word vectors, or a file of them.
        settings: A dict of any other keys of `--set`.
        random_state: The seed.
    """

    def __init__(
        self,
        arch: str = "auto",
        *,
        epochs: int | None = None,
        minutes: float | None = None,
        batch_size: int | str | None = None,
        lr: float | None = None,
        hidden_size: int | None = None,
        dropout: float | None = None,
        cost: float | None = None,
        vectors: Any = None,
        settings: dict[str, Any] | None = None,
        random_state: Any = 0,
    ) -> None:
        self.arch, self.epochs, self.minutes, self.batch_size, self.lr = arch, epochs, minutes, batch_size, lr
        self.hidden_size, self.dropout, self.cost, self.vectors = hidden_size, dropout, cost, vectors
        self.settings, self.random_state = settings, random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags

    def fit(self, X: Iterable[str], y: Any) -> Self:
        """Learns from texts and their labels."""
        texts, y = _texts(X), column_or_1d(y, warn=True)
        check_consistent_length(texts, y)
        self.classes_, targets = numbered(y)
        options = self.get_params(deep=False)
        options |= {"seed": seed_of(options.pop("random_state"))} | (options.pop("settings") or {})
        self.model_ = train("classify", list(zip(texts, targets.tolist(), strict=True)), **options)
        return self

    def predict_proba(self, X: Iterable[str]) -> Array:
        """For each text, the probability of each of `classes_`."""
        check_is_fitted(self)
        answers = self.model_.predict(_texts(X), probabilities=True)
        rows = [[each[place] for place in sorted(each, key=int)] for _, each in answers]
        return np.reshape(rows, (-1, len(self.classes_)))

    def predict(self, X: Iterable[str]) -> Array:
        """Each text's likeliest class."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])


def _texts(X: Any) -> list[Any]:
    """From a list, or from a table of one column."""
    if isinstance(X, str):
        raise ValueError("expected a list of texts, but this is one text; put it in a list")
    return list(column_or_1d(np.asarray(X if hasattr(X, "__len__") else list(X), dtype=object), dtype=object))
