"""What a classifier's outputs mean: one of some classes, or a quantity. Each has its loss, answers and scores."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

import plait
from plait import Tensor
from plait._arrays import Array
from plait._errors import InputError
from plait._training.metric import Counts, Scores
from plait._training.settings import unknown
from plait.formats._messages import listing, quoted
from plait.formats._tables.cells import label_key, value_of
from plait.formats._words import composed, first_places
from plait.tasks._shared.measures import class_scores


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
        """The `config`. A class is written in its commonest spelling."""
        classes, others = dict[str, str](), list[str]()
        for label, _ in Counter(labels).most_common():
            if composed(classes.setdefault(label_key(label), label)) != composed(label):
                others.append(str(label))
        chosen = sorted(classes.values(), key=composed)
        if len(chosen) == 1:
            raise InputError(f"every training example has the label {quoted(*chosen)}; give at least two classes")
        return {"labels": list(map(str, chosen)), "values": list(map(value_of, chosen)), "spellings": others}

    def describe(self) -> str:
        merged = listing((f"{quoted(other)} as {quoted(self._spelling(other))}" for other in self.spellings), 5)
        shown = listing(map(quoted, self.labels), 5) + (merged and f"; it reads {merged}")
        return f"{len(self.labels):,} classes ({shown})"

    def target(self, label: str) -> int:
        """-1 for a label that training never saw."""
        exact = self._ids.get(composed(label))
        return self._ids_by_key.get(label_key(label), -1) if exact is None else exact

    def loss(self, outputs: Tensor, targets: Array, noise: float, random: np.random.Generator) -> Tensor:
        if self.size == 1:
            return plait.binary_cross_entropy_with_logits(outputs, targets[:, None] * (1.0 - noise) + noise / 2)
        return plait.cross_entropy(outputs, targets, label_smoothing=noise)

    def answers(self, outputs: Array, probabilities: bool) -> list[Any]:
        logs = log_probabilities(outputs)
        labels = [self.values[i] for i in logs.argmax(axis=1).tolist()]
        if not probabilities:
            return labels
        distributions = [dict(zip(self.values, row, strict=True)) for row in np.exp(logs).tolist()]
        return list(zip(labels, distributions, strict=True))

    def counts(self, labels: Sequence[str], outputs: Array) -> Iterator[Counts]:
        """A label that training never saw is always a mistake. It has no probability, so `log_loss` leaves it out."""
        logs = log_probabilities(outputs)
        for label, found, row in zip(labels, logs.argmax(axis=1).tolist(), logs, strict=True):
            target = self.target(label)
            counts: dict[Any, float] = {(self._spelling(label), self.labels[found]): 1}
            yield counts | {"known": 1, "surprisal": -float(row[target])} if target >= 0 else counts

    def scores(self, counts: Counter[Any], positive: str | None) -> Scores:
        log_loss = counts["surprisal"] / (counts["known"] or 1)
        return class_scores(_confusions(counts), self._positive(positive)) | {"log_loss": log_loss}

    def main_score(self, counts: Counter[Any], positive: str | None) -> float:
        """Accuracy, or the F1 of the positive class, without the cost of every class's scores."""
        positive, confusions = self._positive(positive), _confusions(counts)
        if positive is None:
            return 100 * sum(n for (true, found), n in confusions.items() if true == found) / confusions.total()
        true_and_found = sum(n * pair.count(positive) for pair, n in confusions.items())
        return 200 * confusions[positive, positive] / (true_and_found or 1)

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

    def counts(self, labels: Sequence[str], outputs: Array) -> Iterator[Counts]:
        """True values are taken from the training mean, so that their squares do not swamp their variance."""
        for label, found in zip(labels, self.answers(outputs, False), strict=True):
            error, value = found - float(label), float(label) - self.mean
            yield {"examples": 1, "squared": error**2, "absolute": abs(error), "sum": value, "squares": value**2}

    def scores(self, counts: Counter[Any], positive: str | None) -> Scores:
        """`r2` is at most 1. Where the true values are all one, it is 1 for no error and 0 for any."""
        if positive is not None:
            raise InputError("this model predicts a number, which has no classes; leave out --positive")
        means = {name: total / counts["examples"] for name, total in counts.items()}
        squared, variance = means["squared"], means["squares"] - means["sum"] ** 2
        r2 = 1 - squared / variance if variance > 1e-12 * means["squares"] else float(not squared)
        return {"rmse": math.sqrt(squared), "mae": means["absolute"], "r2": r2, "examples": counts["examples"]}

    def main_score(self, counts: Counter[Any], positive: str | None) -> float:
        return self.scores(counts, positive)["rmse"]


def _confusions(counts: Counter[Any]) -> Counter[tuple[str, str]]:
    return Counter({key: count for key, count in counts.items() if isinstance(key, tuple)})
