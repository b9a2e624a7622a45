"""How a task's weights are changed."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from plait._arrays import Arrays


class Learner(ABC):
    """Whatever changes a task's weights: gradient descent, the perceptron's rule, or counting. Write `learn`."""

    def __init__(self, task: Any) -> None:
        self.task = task

    def prepare(self, examples: Sequence[Any], dev: Sequence[Any]) -> tuple[Sequence[Any], Sequence[Any]]:
        """The training and dev examples in the form that every epoch uses, such as with their words numbered."""
        return examples, dev

    def batches(self, examples: Sequence[Any], random: np.random.Generator) -> Sequence[Sequence[Any]]:
        """One epoch's batches."""
        shuffled = [examples[i] for i in random.permutation(len(examples)).tolist()]
        size = self.task.settings.batch_length(len(examples))
        return [shuffled[start : start + size] for start in range(0, len(shuffled), size)]

    @abstractmethod
    def learn(self, batch: Sequence[Any], progress: float, random: np.random.Generator) -> float:
        """Learns from one batch and returns its summed loss. `progress` is the share of the budget that is spent."""

    def tune(self, dev: Sequence[Any]) -> None:  # noqa: B027
        """Fits what the training examples cannot teach, such as a mixture's shares, before each epoch is scored."""

    def converged(self, loss: float) -> bool:
        """Whether an epoch with this loss leaves nothing to learn. Training then stops, and keeps it."""
        return False

    def conclude(self, history: Sequence[Mapping[str, Any]], everything: Sequence[Any] | None) -> str | None:
        """Is called last, with the best epoch's weights in place, and may return a line to report.

        If examples were held out, `everything` is those and the rest, from which a quick learner may learn afresh.
        """
        return None

    def state_dict(self) -> Arrays:
        """What a checkpoint must hold, beside the task's weights, to go on exactly."""
        return {}

    def load_state_dict(self, state: Arrays) -> None:  # noqa: B027
        """Takes that back."""
