"""Whether two models really differ, by a paired bootstrap (Efron and Tibshirani 1993; Koehn 2004)."""

from typing import NamedTuple

import numpy as np

import plait
from plait._errors import InputError
from plait._training.model import Model, labelled
from plait._training.reader import Data
from plait._training.task import Evidence
from plait.formats._text import is_path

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


def compare_models(a: Model, b: Model, data: Data, options: dict[str, object]) -> Comparison:
    if a.task != b.task:
        raise InputError(f"one model is for {a.task} and the other for {b.task}; compare two models of one task")
    if is_path(data) and data == "-":
        raise InputError("each model reads the data for itself, so name a file and not standard input")
    if not is_path(data) and iter(data) is data:
        data = list(data)
    first, second = _evidence(a, data, options), _evidence(b, data, options)
    if first.measure != second.measure:
        raise InputError(f"one model is scored by {first.measure} and the other by {second.measure}")
    if len(first.counts) != len(second.counts):
        raise InputError(f"the models read the data as {len(first.counts):,} and as {len(second.counts):,} examples")

    # Examples with equal counts are interchangeable, so it is enough to draw how many of each kind a resample has.
    counts = np.hstack([first.counts, second.counts], dtype=float)
    kinds, repeats = np.unique(counts, axis=0, return_counts=True)
    random = np.random.default_rng(0)
    drawn = (random.multinomial(len(counts), repeats / len(counts)) for _ in range(_RESAMPLES))
    sums_a, sums_b = np.split(np.array([counts.sum(axis=0), *(times @ kinds for times in drawn)]), 2, axis=1)
    scores_a, scores_b = first.figure(sums_a), second.figure(sums_b)

    observed, resampled = scores_b[0] - scores_a[0], (scores_b - scores_a)[1:]
    rarer_side = min(np.sum(resampled <= 0), np.sum(resampled >= 0))
    p = min(1.0, 2 * (rarer_side + 1) / (_RESAMPLES + 1))
    figures = scores_a[0], scores_b[0], observed, *np.percentile(resampled, [2.5, 97.5])
    score_a, score_b, difference, low, high = map(float, figures)
    caveat = (
        f"the first model has {first.basis}, and the second {second.basis}" if first.basis != second.basis else None
    )
    return Comparison(first.measure, score_a, score_b, difference, low, high, float(p), caveat)


def _evidence(model: Model, data: Data, options: dict[str, object]) -> Evidence:
    chosen = model._task.choose(options)
    with plait.no_grad():
        return model._task.evidence(labelled(model._task, data, chosen), chosen)
