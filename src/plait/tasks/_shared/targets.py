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
from plait.formats._tables.numbers import number_in
from plait.formats._words import composed, first_places
from plait.tasks._shared.measures import calibration_counts, calibration_error, class_scores, correlation, ranks_of


def log_probabilities(outputs: Array) -> Array:
    """Along the last axis. A lone output is the logit of the second of two classes."""
    logits = outputs.astype(float)
    if logits.shape[-1] == 1:
        logits = np.concatenate([np.zeros_like(logits), logits], axis=-1)
    logits -= logits.max(axis=-1, keepdims=True)
    return np.asarray(logits - np.log(np.exp(logits).sum(axis=-1, keepdims=True)))


def sigmoid(logits: Array) -> Array:
    return np.asarray(np.exp(-np.logaddexp(0, -logits.astype(float))))


class Classes:
    """Two classes have one output, under a sigmoid, unless they are to have `one_each`. More do, under a softmax."""

    def __init__(
        self, labels: list[str], values: list[Any] | None = None, spellings: Sequence[str] = (), one_each: bool = False
    ) -> None:
        """`values` are the labels as Python gave them. `spellings` are the others that training met for any of them."""
        self.labels, self.values, self.spellings = labels, values or labels, spellings
        self._ids, self._ids_by_key = first_places(map(composed, labels)), first_places(map(label_key, labels))
        self.size = 1 if len(labels) == 2 and not one_each else len(labels)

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

    def grown(self, labels: Iterable[str]) -> dict[str, Any]:
        """The `config` with any of these that are new, after the old."""
        new = [label for label in labels if self.target(label) < 0]
        added = {label_key(label): label for label, _ in reversed(Counter(new).most_common())}
        chosen = sorted(added.values(), key=composed)
        return {"labels": [*self.labels, *map(str, chosen)], "values": [*self.values, *map(value_of, chosen)]}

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

    def probabilities(self, outputs: Array) -> Array:
        return np.asarray(np.exp(log_probabilities(outputs)))

    def records(self, outputs: Array, options: Any) -> Iterator[dict[str, Any]]:
        """Below the threshold, it gives no label."""
        for row in self.probabilities(outputs):
            label = self.values[best := int(row.argmax())]
            record = {"label": label if row[best] >= (options.threshold or 0) else None, "confidence": float(row[best])}
            yield (
                record
                | (self._ranked(row, np.arange(len(row)), options) if options.top else {})
                | self._all(row, options)
            )

    def _ranked(self, row: Array, among: Array, options: Any) -> dict[str, Any]:
        ids = among[np.argsort(-row[among], kind="stable")][: options.top].tolist()
        return {"labels": [self.values[i] for i in ids], "confidences": row[ids].tolist()}

    def _all(self, row: Array, options: Any) -> dict[str, Any]:
        return {"probabilities": dict(zip(self.values, row.tolist(), strict=True))} if options.probabilities else {}

    def counts(self, labels: Sequence[str], outputs: Array) -> Iterator[Counts]:
        """A label that training never saw is always a mistake. It has no probability, so `log_loss` leaves it out."""
        logs = log_probabilities(outputs)
        for label, found, row in zip(labels, logs.argmax(axis=1).tolist(), logs, strict=True):
            target, confidence = self.target(label), math.exp(row[found])
            counts: dict[Any, float] = {(self._spelling(label), self.labels[found]): 1}
            counts |= calibration_counts([(confidence, found == target)])
            yield counts | {"known": 1, "surprisal": -float(row[target])} if target >= 0 else counts

    def scores(self, counts: Counter[Any], positive: str | None) -> Scores:
        confusions, error = _pairs_in(counts), calibration_error(counts)
        log_loss = counts["surprisal"] / (counts["known"] or 1)
        return class_scores(confusions, self._positive(positive)) | {"log_loss": log_loss, "calibration_error": error}

    def main_score(self, counts: Counter[Any], positive: str | None) -> float:
        """Accuracy, or the F1 of the positive class, without the cost of every class's scores."""
        positive, confusions = self._positive(positive), _pairs_in(counts)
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
    """One output, which is the number in standard deviations from its mean; or the logit of a number from 0 to 1."""

    size = 1
    values = ()

    def __init__(self, mean: float, scale: float, is_logit: bool = False) -> None:
        self.mean, self.scale, self.is_logit = mean, scale, is_logit

    @staticmethod
    def gather(labels: Iterable[str]) -> dict[str, Any]:
        values = np.array(list(map(number_of, labels)))
        return {"mean": float(values.mean()), "scale": float(values.std())}

    def describe(self) -> str:
        if (self.mean, self.scale) == (0, 1):
            return "numbers from 0 to 1" if self.is_logit else "numbers"
        return f"numbers with mean {self.mean:.4g} and standard deviation {self.scale:.4g}"

    def target(self, label: str) -> float:
        return (number_of(label) - self.mean) / (self.scale or 1)

    def loss(self, outputs: Tensor, targets: Array, noise: float, random: np.random.Generator) -> Tensor:
        """Here `noise` is the standard deviation of what is added to a target."""
        return plait.squared_error(outputs, random.normal(targets, noise)[:, None])

    def numbers(self, outputs: Array) -> Array:
        numbers = self.mean + self.scale * outputs[:, 0].astype(float)
        return sigmoid(numbers) if self.is_logit else numbers

    def records(self, outputs: Array, options: Any) -> Iterator[dict[str, Any]]:
        if asked := [name for name in ("probabilities", "top", "threshold") if getattr(options, name)]:
            raise InputError(f"this model predicts a number, which has no probabilities; leave out --{asked[0]}")
        for value, [output] in zip(self.numbers(outputs).tolist(), outputs.tolist(), strict=True):
            yield {"value": value} | ({"logit": output} if self.is_logit else {})

    def counts(self, labels: Sequence[str], outputs: Array) -> Iterator[Counts]:
        return ({pair: 1} for pair in zip(map(number_of, labels), self.numbers(outputs).tolist(), strict=True))

    def scores(self, counts: Counter[Any], positive: str | None) -> Scores:
        """`r2` is at most 1. Where the true values are all one, it is 1 for no error and 0 for any."""
        if positive is not None:
            raise InputError("this model predicts a number, which has no classes; leave out --positive")
        true, found = np.repeat(list(counts), np.array(list(counts.values()), int), axis=0).T
        squared, variance = float(np.mean((found - true) ** 2)), float(np.var(true - true[0]))
        return {
            "rmse": math.sqrt(squared),
            "mae": float(np.abs(found - true).mean()),
            "r2": 1 - squared / variance if variance else float(not squared),
            "pearson": correlation(true, found),
            "spearman": correlation(ranks_of(true), ranks_of(found)),
            "examples": len(true),
        }

    def main_score(self, counts: Counter[Any], positive: str | None) -> float:
        return math.sqrt(sum(n * (found - true) ** 2 for (true, found), n in counts.items()) / counts.total())


def number_of(label: str) -> float:
    """A comma may mark the decimals."""
    try:
        number = float(label)
    except ValueError:
        number = math.nan if (found := number_in(label, ",")) is None else found
    if not math.isfinite(number):
        raise InputError(f"the labels are numbers, but one is {quoted(label)}; correct it, or leave it empty")
    return number


def _pairs_in(counts: Counter[Any]) -> Counter[tuple[str, str]]:
    return Counter({key: count for key, count in counts.items() if isinstance(key, tuple)})
