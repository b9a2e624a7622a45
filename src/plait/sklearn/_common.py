"""What the estimators share: scikit-learn's conventions for labels, seeds and sparse matrices."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from plait._arrays import Array


class OnMatrices(BaseEstimator):
    """An estimator that takes a dense or a sparse matrix of numbers."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _training_data(self, X: Any, y: Any, **checks: Any) -> tuple[Any, Array]:
        X, y = validate_data(self, X, y, accept_sparse="csr", dtype=np.float64, **checks)
        if not isinstance(X, np.ndarray) and not X.has_canonical_format:
            (X := X.copy()).sum_duplicates()
        return X, y

    def _inputs(self, X: Any) -> Any:
        check_is_fitted(self)
        return validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=False)


def numbered(y: Array) -> tuple[Array, Array]:
    """The classes in order, and each example's place among them."""
    check_classification_targets(y)
    classes, targets = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(f"a classifier needs at least two classes, but the data has only one class: {classes[0]}")
    return classes, targets


def seed_of(random_state: Any) -> int:
    is_seed = isinstance(random_state, int | np.integer)
    return int(random_state if is_seed else check_random_state(random_state).randint(2**31))
