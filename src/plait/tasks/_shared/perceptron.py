"""A linear model on plain arrays, and Rosenblatt's (1958) rule for learning it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from plait._arrays import Array, Arrays
from plait._training.fitted import Fitted
from plait.tasks._shared.classifier import ClassifierLearner, Prepared

Features = tuple[Array | slice, Array]
"""Which features an input has, each at most once, and their values. A dense input has `slice(None)`."""


class Hyperplanes(Fitted):
    """w'x + b for each output. `weights` is `[features, outputs]`."""

    def __init__(self, features: int, outputs: int, dtype: type = np.float32) -> None:
        self.weights: Array = np.zeros((features, outputs), dtype)
        self.bias: Array = np.zeros(outputs, dtype)

    def __call__(self, x: Features) -> Array:
        return np.asarray(x[1] @ self.weights[x[0]] + self.bias)

    def adopt(self, base: "Hyperplanes", places: Array | None = None) -> None:
        """The base's features come first, or at these `places`. Its one output for two classes may become two."""
        signs = [-1, 1] if len(base.bias) == 1 < len(self.bias) else 1
        weights, bias = base.weights * signs, base.bias * signs
        self.weights[np.arange(len(weights)) if places is None else places, : len(bias)] = weights
        self.bias[: len(bias)] = bias

    def add(self, x: Features, output: int, amount: float) -> None:
        self.weights[x[0], output] += amount * x[1]
        self.bias[output] += amount


class PerceptronRule:
    """On each mistake, w <- w + y x and b <- b + y, where y is 1 or -1. A score of 0 is a mistake.

    With more than two classes, x is added to the weights of the right one and taken from those of the best wrong one.
    If it is `averaged`, the model gets the mean of the weights after every example (Freund and Schapire 1999).
    """

    def __init__(self, model: Hyperplanes, averaged: bool) -> None:
        self.model, self.averaged, self.seen = model, averaged, 0
        features, outputs = model.weights.shape
        self.current = Hyperplanes(features, outputs, float)
        self.current.adopt(model)
        self.lag = Hyperplanes(features, outputs, float)  # Each update, times the examples that came before it.

    def sweep(self, examples: Iterable[tuple[Features, int]]) -> int:
        """One pass. Returns its mistakes."""
        mistakes = 0
        for x, target in examples:
            if corrections := _corrections(self.current(x), target):
                mistakes += 1
                for output, y in corrections:
                    self.current.add(x, output, y)
                    if self.averaged:
                        self.lag.add(x, output, y * self.seen)
            self.seen += 1
        self.model.weights[:] = self.current.weights - self.lag.weights / self.seen
        self.model.bias[:] = self.current.bias - self.lag.bias / self.seen
        return mistakes


def _corrections(scores: Array, target: int) -> list[tuple[int, int]]:
    """The outputs to change, each with its y."""
    if len(scores) == 1:
        y = 1 if target else -1
        return [(0, y)] if y * scores[0] <= 0 else []
    right, scores[target] = scores[target], -np.inf
    wrong = int(scores.argmax())
    return [(target, 1), (wrong, -1)] if right <= scores[wrong] else []


class PerceptronLearner(ClassifierLearner):
    """The rule in the training loop, where a batch is a whole pass and the loss counts mistakes.

    Its task has `linear`, the hyperplanes, and gives the `features` of its inputs.
    """

    def start(self, examples: Sequence[Prepared]) -> None:
        self.rule = PerceptronRule(self.task.linear, self.task.settings.averaged)

    def learn(self, batch: Sequence[Prepared], progress: float, random: np.random.Generator) -> float:
        xs = self.task.features([example.x for example in batch])
        return self.rule.sweep(zip(xs, (int(example.target) for example in batch), strict=True))

    def converged(self, loss: float) -> bool:
        return not loss

    def conclude(self, history: Sequence[Mapping[str, Any]], everything: Sequence[Prepared] | None) -> str:
        return convergence_message(len(history), history[-1]["loss"])

    def state_dict(self) -> Arrays:
        parts = {"current": self.rule.current} | ({"lag": self.rule.lag} if self.rule.averaged else {})
        arrays = {f"{name}.{key}": array for name, part in parts.items() for key, array in part.arrays().items()}
        return arrays | {"seen": np.array(self.rule.seen)}

    def load_state_dict(self, state: Arrays) -> None:
        for name, array in self.state_dict().items():
            array[...] = state[name]
        self.rule.seen = int(state["seen"])


def convergence_message(passes: int, mistakes: float) -> str:
    """`mistakes` is their share of the last pass."""
    if not mistakes:
        return f"The perceptron converged: pass {passes} made no mistakes on the training examples."
    return (
        f"The perceptron stopped at its limit, with mistakes on {100 * mistakes:.3g}% of the training examples in "
        f"pass {passes}; the classes may not be linearly separable."
    )
