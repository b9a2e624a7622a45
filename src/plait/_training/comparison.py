"""Whether two models really differ, by a paired bootstrap (Efron and Tibshirani 1993; Koehn 2004)."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

import plait
from plait._arrays import Array
from plait._errors import InputError
from plait._training.metric import total
from plait._training.model import Model, labelled
from plait._training.reader import Data
from plait.formats._writing import paths_in

_RESAMPLES = 2_000


class Comparison(NamedTuple):
    """Two models' scores on the same data, and how far their difference can be trusted.

    `a` and `b` are the scores by `measure`. `difference` is `b - a`, and `low` and `high` are the ends of its 95%
    interval. `p` is the two-sided p-value of the hypothesis that the two are equally good. `caveat` says
    why the two scores do not compare fairly, if they do not.
    """

    measure: str
    a: float
    b: float
    difference: float
    low: float
    high: float
    p: float
    caveat: str | None


class _Counted:
    """A model's counts of each example, as a sparse matrix from which any resample can be scored."""

    def __init__(self, model: Model, data: Data, given: Mapping[str, Any]) -> None:
        task, options = model._for_call(given)
        self.metric = task.metric_type(task, options)
        with plait.no_grad(), options.at_precision():
            each = list(self.metric.count_each(labelled(task, data, options)))
        self.examples, counts = len(each), total(each)
        self.measure, self.basis = self.metric.main(counts), self.metric.basis(counts)
        self.score = self.metric.score_of(self.measure, counts)
        self.keys = {key: column for column, key in enumerate(counts)}
        self.rows = np.repeat(range(len(each)), list(map(len, each)))
        self.columns = np.array([self.keys[key] for own in each for key in own])
        self.values = np.array([value for own in each for value in own.values()], float)

    def resampled(self, times: Array) -> float:
        """The score if each example came so many times."""
        sums = np.bincount(self.columns, self.values * times[self.rows], len(self.keys))
        return self.metric.score_of(self.measure, Counter(dict(zip(self.keys, sums.tolist(), strict=True))))


def compare_models(a: Model, b: Model, data: Data, options: Mapping[str, Any]) -> Comparison:
    if a.task != b.task and not options.get("labels"):
        raise InputError(f"one model is for {a.task} and the other for {b.task}; compare two models of one task")
    if "-" in paths_in(data):
        raise InputError("each model reads the data for itself, so name a file and not standard input")
    if isinstance(data, Iterator):
        data = list(data)
    first, second = _Counted(a, data, options), _Counted(b, data, options)
    if first.measure != second.measure:
        raise InputError(f"one model is scored by {first.measure} and the other by {second.measure}")
    if (count := first.examples) != second.examples:
        raise InputError(f"the models read the data as {count:,} and as {second.examples:,} examples")

    random = np.random.default_rng(0)
    drawn = (np.bincount(random.integers(count, size=count), minlength=count) for _ in range(_RESAMPLES))
    differences = np.array([second.resampled(times) - first.resampled(times) for times in drawn])
    rarer_side = min(np.sum(differences <= 0), np.sum(differences >= 0))
    p = min(1.0, 2 * (int(rarer_side) + 1) / (_RESAMPLES + 1))
    low, high = np.percentile(differences, [2.5, 97.5]).tolist()
    caveat = f"the first model has {first.basis}, and the second {second.basis}"
    scores = first.score, second.score, second.score - first.score
    return Comparison(first.measure, *scores, low, high, p, caveat if first.basis != second.basis else None)
