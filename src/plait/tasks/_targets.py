"""What a classifier's outputs mean: one of some classes, or a quantity. Each has its loss, answers and scores."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

import plait
from plait import Tensor
from plait._arrays import Array
from plait._errors import InputError
from plait._training.settings import unknown
from plait._training.task import Evidence, Scores
from plait.formats._tables.cells import label_key, value_of
from plait.formats._text import composed, first_places, quoted
from plait.tasks._measures import class_scores, regression_scores

Judged = Iterable[tuple[Sequence[str], Array]]  # For each group of examples, their true labels and their outputs.

_LABELS_LISTED = 5


def log_probabilities(outputs: Array) -> Array:
    """Along the last axis. A lone output is the logit of the second of two classes."""
    logits = outputs.astype(float)
    if logits.shape[-1] == 1:
        logits = np.concatenate([np.zeros_like(logits), logits], axis=-1)
    logits -= logits.max(axis=-1, keepdims=True)
    return np.asarray(logits - np.log(np.exp(logits).sum(axis=-1, keepdims=True)))


class Classes:
    """Two classes have one output, under a sigmoid. More have one each, under a softmax."""

    def __init__(self, labels: list[str], values: list[Any] | None = None, spellings: Sequence[str] = ()) -> None:
        """`values` are the labels as Python gave them. `spellings` are the others that training met for any of them."""
        self.labels, self.values, self.spellings = labels, values or labels, spellings
        self._ids, self._ids_by_key = first_places(map(composed, labels)), first_places(map(label_key, labels))
        self.size = 1 if len(labels) == 2 else len(labels)

    @staticmethod
    def gather(labels: Iterable[str]) -> dict[str, Any]:
        """The vocabulary. A class is written in its commonest spelling."""
        classes, others = dict[str, str](), list[str]()
        for label, _ in Counter(labels).most_common():
            if composed(classes.setdefault(label_key(label), label)) != composed(label):
                others.append(str(label))
        chosen = sorted(classes.values(), key=composed)
        if len(chosen) == 1:
            raise InputError(f"every training example has the label {quoted(*chosen)}; give at least two classes")
        return {"labels": list(map(str, chosen)), "values": list(map(value_of, chosen)), "spellings": others}

    def describe(self) -> str:
        shown = list(map(quoted, self.labels[:_LABELS_LISTED])) + ["..."] * (len(self.labels) > _LABELS_LISTED)
        merged = [f"{quoted(other)} as {quoted(self._spelling(other))}" for other in self.spellings[:_LABELS_LISTED]]
        merged += [f"and {len(self.spellings) - _LABELS_LISTED:,} more"] * (len(self.spellings) > _LABELS_LISTED)
        return f"{len(self.labels):,} classes ({', '.join(shown)}{'; it reads ' * bool(merged)}{', '.join(merged)})"

    def target(self, label: str) -> int:
        """-1 for a label that training never saw."""
        return self._ids.get(composed(label), self._ids_by_key.get(label_key(label), -1))

    def loss(self, outputs: Tensor, targets: Array, noise: float, random: np.random.Generator) -> Tensor:
        if self.size == 1:
            return plait.binary_cross_entropy_with_logits(outputs, targets[:, None] * (1.0 - noise) + noise / 2)
        return plait.cross_entropy(outputs, targets, label_smoothing=noise)

    def answers(self, outputs: Array, probabilities: bool) -> list[Any]:
        logs = log_probabilities(outputs)
        labels = [self.values[i] for i in logs.argmax(axis=1).tolist()]
        if not probabilities:
            return labels
        return list(
            zip(labels, [dict(zip(self.values, row, strict=True)) for row in np.exp(logs).tolist()], strict=True)
        )

    def scores(self, judged: Judged, positive: str | None) -> Scores:
        """A label that training never saw is always a mistake. It has no probability, so `log_loss` leaves it out."""
        positive, confusions, surprisals = self._positive(positive), Counter[tuple[str, str]](), []
        for labels, outputs in judged:
            confusions.update(self._compared(labels, outputs))
            targets = np.array(list(map(self.target, labels)))
            surprisals += (-log_probabilities(outputs)[targets >= 0, targets[targets >= 0]]).tolist()
        return class_scores(confusions, positive) | {"log_loss": math.fsum(surprisals) / (len(surprisals) or 1)}

    def evidence(self, judged: Judged, positive: str | None) -> Evidence:
        positive, pairs = self._positive(positive), list[tuple[str, str]]()
        for labels, outputs in judged:
            pairs += self._compared(labels, outputs)
        if positive is None:
            return Evidence("accuracy", [(true == found, 1) for true, found in pairs])
        return Evidence("f1", [(2 * (pair == (positive, positive)), pair.count(positive)) for pair in pairs])

    def _compared(self, labels: Sequence[str], outputs: Array) -> list[tuple[str, str]]:
        found = log_probabilities(outputs).argmax(axis=1).tolist()
        return [(self._spelling(label), self.labels[i]) for label, i in zip(labels, found, strict=True)]

    def _spelling(self, label: str) -> str:
        return self.labels[i] if (i := self.target(label)) >= 0 else composed(label)

    def _positive(self, label: str | None) -> str | None:
        if label is not None and self.target(label) < 0:
            raise unknown("class", label, self.labels)
        return label and self._spelling(label)


class Quantity:
    """One output, which is the number in standard deviations from its mean."""

    size = 1

    def __init__(self, mean: float, scale: float) -> None:
        self.mean, self.scale = mean, scale

    @staticmethod
    def gather(labels: Iterable[str]) -> dict[str, Any]:
        values = np.array(list(map(float, labels)))
        return {"mean": float(values.mean()), "scale": float(values.std())}

    def describe(self) -> str:
        return f"numbers with mean {self.mean:.4g} and standard deviation {self.scale:.4g}"

    def target(self, label: str) -> float:
        return (float(label) - self.mean) / (self.scale or 1)

    def loss(self, outputs: Tensor, targets: Array, noise: float, random: np.random.Generator) -> Tensor:
        """Here `noise` is the standard deviation of what is added to a target."""
        return plait.squared_error(outputs, random.normal(targets, noise)[:, None])

    def answers(self, outputs: Array, probabilities: bool) -> list[Any]:
        if probabilities:
            raise InputError("this model predicts a number, which has no probabilities; leave out --probabilities")
        return list((self.mean + self.scale * outputs[:, 0].astype(float)).tolist())

    def scores(self, judged: Judged, positive: str | None) -> Scores:
        return regression_scores(*self._compared(judged, positive))

    def evidence(self, judged: Judged, positive: str | None) -> Evidence:
        counts = [((true - found) ** 2, 1) for true, found in zip(*self._compared(judged, positive), strict=True)]
        return Evidence("rmse", counts, lambda sums: np.sqrt(sums[:, 0] / sums[:, 1]))

    def _compared(self, judged: Judged, positive: str | None) -> tuple[list[float], list[float]]:
        if positive is not None:
            raise InputError("this model predicts a number, which has no classes; leave out --positive")
        true, predicted = list[float](), list[float]()
        for labels, outputs in judged:
            true += map(float, labels)
            predicted += self.answers(outputs, False)
        return true, predicted
