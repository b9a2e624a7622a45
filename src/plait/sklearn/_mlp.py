"""Multilayer perceptrons, trained by plait's one training loop."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.preprocessing import MaxAbsScaler, StandardScaler

import plait
from plait._arrays import Array
from plait._training.reporter import Reporter
from plait._training.start import afresh
from plait._training.train import train_model
from plait.sklearn._common import OnMatrices, numbered, seed_of
from plait.sklearn._matrix import Matrix, Problem, dense
from plait.tasks._shared.classifier import ACTIVATIONS, Case
from plait.tasks._shared.targets import Quantity, log_probabilities

_AUTO_BATCH = 200
_SCORED = 2_000  # With no early stopping, this many training rows show whether the loss still falls.
_AT_ONCE = 1_024  # Rows, in prediction.


class _MLP(OnMatrices):
    def __init__(
        self,
        hidden_layer_sizes: int | Sequence[int] = (100,),
        activation: str = "relu",
        *,
        solver: str = "adam",
        alpha: float = 0.0001,
        l1: float = 0.0,
        dropout: float = 0.0,
        batch_size: int | str = "auto",
        learning_rate_init: float = 0.01,
        momentum: float = 0.9,
        max_iter: int = 200,
        tol: float = 0.0001,
        n_iter_no_change: int = 10,
        early_stopping: bool = False,
        random_state: Any = 0,
    ) -> None:
        self.hidden_layer_sizes, self.activation, self.solver = hidden_layer_sizes, activation, solver
        self.alpha, self.l1, self.dropout, self.batch_size = alpha, l1, dropout, batch_size
        self.learning_rate_init, self.momentum, self.max_iter, self.tol = learning_rate_init, momentum, max_iter, tol
        self.n_iter_no_change, self.early_stopping, self.random_state = n_iter_no_change, early_stopping, random_state

    def _fit(self, X: Any, labels: Sequence[str], targets: dict[str, Any]) -> None:
        """The network learns from scaled columns, and the scaling is then folded into its first layer."""
        scaler = (StandardScaler() if isinstance(X, np.ndarray) else MaxAbsScaler()).fit(X)
        problem = Problem(scaler.transform(X).astype(np.float32), np.ravel(self.hidden_layer_sizes).tolist(), targets)
        cases = [Case((problem, row), label) for row, label in enumerate(labels)]
        dev = None if self.early_stopping else cases[:: 1 + len(cases) // _SCORED]
        choices = self._choices(len(cases))
        model = train_model(afresh(Matrix), cases, dev, choices=choices, reporter=Reporter())

        arrays = [
            array.astype(float) for name, array in model._task.state_dict().items() if name.startswith("network.")
        ]
        self.coefs_, self.intercepts_ = [weight.T for weight in arrays[::2]], arrays[1::2]
        self.coefs_[0] /= scaler.scale_[:, None]
        self.intercepts_[0] -= getattr(scaler, "mean_", np.zeros(X.shape[1])) @ self.coefs_[0]
        self.n_iter_, self.loss_curve_ = len(model.history), [epoch["loss"] for epoch in model.history]

    def _choices(self, count: int) -> dict[str, Any]:
        batch_size = _AUTO_BATCH if self.batch_size == "auto" else self.batch_size
        step = count if isinstance(batch_size, str) else max(1, min(batch_size, count))
        return {
            "activation": self._activation(), "optimizer": self.solver, "weight_decay": self.alpha / step,
            "l1": self.l1, "dropout": self.dropout, "batch_size": batch_size, "lr": self.learning_rate_init,
            "momentum": self.momentum, "epochs": self.max_iter, "tol": self.tol, "patience": self.n_iter_no_change,
            "seed": seed_of(self.random_state),
        }  # fmt: skip

    def _activation(self) -> str:
        return "sigmoid" if self.activation == "logistic" else self.activation

    def _outputs(self, X: Any) -> Array:
        X, pieces = self._inputs(X), []
        with plait.reference():  # In float64, since unscaled inputs may be far from zero.
            for start in range(0, X.shape[0], _AT_ONCE):
                x = dense(X[start : start + _AT_ONCE] @ self.coefs_[0]) + self.intercepts_[0]
                for weight, bias in zip(self.coefs_[1:], self.intercepts_[1:], strict=True):
                    x = ACTIVATIONS[self._activation()](plait.tensor(x)).numpy() @ weight + bias
                pieces.append(x)
        return np.concatenate(pieces)


class MLPClassifier(ClassifierMixin, _MLP):
    """A multilayer perceptron with a sigmoid for two classes, or a softmax for more. It scales the inputs itself.

    `fit` sets `coefs_`, `intercepts_`, `classes_`, `n_iter_` and `loss_curve_`.

    Args:
        hidden_layer_sizes: The units of each hidden layer.
        activation: `relu`, `gelu`, `tanh`, or `sigmoid` (also called `logistic`).
        solver: `sgd`, `adagrad`, `adam` or `adamw`.
        alpha: The L2 penalty on a batch's summed loss, as in scikit-learn.
        l1: The L1 penalty on the loss per example.
        dropout: Dropout on the hidden units.
        batch_size: A number, `all`, or `auto` for 200.
        learning_rate_init: The first learning rate. It falls in a straight line to zero at `max_iter`.
        momentum: That of `sgd`.
        max_iter: The most epochs.
        tol: A smaller fall in the loss is no gain.
        n_iter_no_change: Stop after this many epochs with no gain.
        early_stopping: Judge that on a tenth of the data, held out, and not on the training data.
        random_state: The seed.
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Learns from the rows of `X` and their labels."""
        X, y = self._training_data(X, y)
        self.classes_, targets = numbered(y)
        self._fit(X, list(map(str, targets)), {"labels": list(map(str, range(len(self.classes_))))})
        return self

    def predict_proba(self, X: Any) -> Array:
        """For each row, the probability of each of `classes_`."""
        return np.asarray(np.exp(log_probabilities(self._outputs(X))))

    def predict(self, X: Any) -> Array:
        """Each row's likeliest class."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])


class MLPRegressor(RegressorMixin, _MLP):
    """A multilayer perceptron with one linear output and the squared error. Its arguments are `MLPClassifier`'s.

    It scales the inputs and the target itself.
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Learns from the rows of `X` and their numbers."""
        X, y = self._training_data(X, y, y_numeric=True)
        labels = list(map(repr, y.astype(float).tolist()))
        self._fit(X, labels, targets := Quantity.gather(labels))
        self.coefs_[-1] *= targets["scale"]
        self.intercepts_[-1] = targets["mean"] + targets["scale"] * self.intercepts_[-1]
        return self

    def predict(self, X: Any) -> Array:
        """Each row's number."""
        return self._outputs(X)[:, 0]
