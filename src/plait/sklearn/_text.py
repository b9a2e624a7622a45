"""The task `classify` as estimators."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, column_or_1d

from plait._arrays import Array
from plait.sklearn._common import numbered, seed_of
from plait.tasks import train


class _TextEstimator(BaseEstimator):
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
        encoder: str | None = None,
        settings: dict[str, Any] | None = None,
        random_state: Any = 0,
    ) -> None:
        self.arch, self.epochs, self.minutes, self.batch_size, self.lr = arch, epochs, minutes, batch_size, lr
        self.hidden_size, self.dropout, self.cost, self.vectors = hidden_size, dropout, cost, vectors
        self.encoder, self.settings, self.random_state = encoder, settings, random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags

    def _train(self, X: Any, labels: list[Any], **kind: Any) -> None:
        check_consistent_length(texts := _texts(X), labels)
        options = self.get_params(deep=False) | kind
        options |= {"seed": seed_of(options.pop("random_state"))} | (options.pop("settings") or {})
        self.model_ = train("classify", list(zip(texts, labels, strict=True)), **options)


class TextClassifier(ClassifierMixin, _TextEstimator):
    """Labels raw texts or pairs, as `plait train classify` does. An argument that is None has its usual default.

    `fit` sets `classes_`, and `model_`, a plait model whose labels are places in `classes_`.

    Args:
        arch: `auto`, `perceptron`, `linear`, `mlp`, `cnn`, `lstm` or `gru`.
        vectors: Pretrained word vectors, or a file of them.
        encoder: A pretrained encoder, on the hub or in a folder.
        settings: A dict of any other keys of `--set`.
        random_state: The seed.
    """

    def fit(self, X: Iterable[str], y: Any) -> Self:
        """Learns from texts and their labels or, for several labels to a text, a matrix of 0 and 1."""
        self.is_multilabel_ = type_of_target(y) == "multilabel-indicator"
        if self.is_multilabel_:
            marks = y.toarray() if hasattr(y, "toarray") else np.asarray(y)
            self.classes_, labels = np.arange(marks.shape[1]), [np.flatnonzero(row).tolist() for row in marks]
        else:
            self.classes_, targets = numbered(column_or_1d(y, warn=True))
            labels = targets.tolist()
        self._train(X, labels, objective="classification")
        return self

    def predict_proba(self, X: Iterable[str]) -> Array:
        """For each text, the probability of each of `classes_`."""
        check_is_fitted(self)
        answers = self.model_.predict(_texts(X), probabilities=True)
        each = ({int(place): probability for place, probability in own.items()} for _, own in answers)
        return np.reshape(
            [[own.get(i, 0) for i in range(len(self.classes_))] for own in each], (-1, len(self.classes_))
        )

    def predict(self, X: Iterable[str]) -> Array:
        """Each text's likeliest class, or its row of 0 and 1."""
        check_is_fitted(self)
        if getattr(self, "is_multilabel_", False):
            return np.array([np.isin(self.classes_, own) for own in self.model_.predict(_texts(X))], int)
        likeliest = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])


class TextRegressor(RegressorMixin, _TextEstimator):
    """Gives raw texts or pairs a number. Its arguments are those of `TextClassifier`."""

    def fit(self, X: Iterable[str], y: Any) -> Self:
        """Learns from texts and their numbers, and sets `model_`."""
        self._train(X, column_or_1d(check_array(y, ensure_2d=False), warn=True).tolist(), objective="regression")
        return self

    def predict(self, X: Iterable[str]) -> Array:
        """Each text's number."""
        check_is_fitted(self)
        return np.array(self.model_.predict(_texts(X)))


def _texts(X: Any) -> list[Any]:
    """From a list, or from a table of one column or of a pair."""
    if isinstance(X, str):
        raise ValueError("expected a list of texts, but this is one text; put it in a list")
    cells = np.asarray(X if hasattr(X, "__len__") else list(X), dtype=object)
    return list(map(tuple, cells)) if cells.shape[1:] == (2,) else list(column_or_1d(cells, dtype=object))
