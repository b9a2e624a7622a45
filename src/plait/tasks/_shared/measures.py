"""The measures of classes, spans and transcripts. Shares run from 0 to 100."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from plait._arrays import Array
from plait._training.metric import Scores
from plait.formats._spans import spans_of

_Z = 1.959964  # 95% of a normal distribution lies within this many standard deviations of its mean.

_BINS = 10


def precision_recall_f1(right: int, found: int, gold: int) -> Scores:
    return {
        "precision": 100 * right / (found or 1),
        "recall": 100 * right / (gold or 1),
        "f1": 200 * right / (found + gold or 1),
    }


def wilson_interval(right: int, count: int) -> tuple[float, float]:
    """The 95% interval of a share (Wilson 1927), which holds near 0 and 100 and for few examples too."""
    centre = right + _Z**2 / 2
    spread = _Z * math.sqrt(right * (count - right) / count + _Z**2 / 4)
    return max(0.0, 100 * (centre - spread) / (count + _Z**2)), min(100.0, 100 * (centre + spread) / (count + _Z**2))


def class_scores(confusions: Counter[tuple[str, str]], positive: str | None) -> Scores:
    """From the count of each pair of a true and a predicted label. Averages are over the labels that are either."""
    gold, found = Counter[str](), Counter[str]()
    for (true, predicted), count in confusions.items():
        gold[true] += count
        found[predicted] += count
    labels, total = sorted(gold | found), gold.total()
    right = sum(confusions[label, label] for label in labels)
    by_label = {label: precision_recall_f1(confusions[label, label], found[label], gold[label]) for label in labels}

    low, high = wilson_interval(right, total)
    scores: Scores = {"accuracy": 100 * right / total, "accuracy_low": low, "accuracy_high": high}
    if positive is not None:
        scores |= precision_recall_f1(confusions[positive, positive], found[positive], gold[positive])
    for average, weights in ("macro", None), ("weighted", [gold[label] for label in labels]):
        for name in "precision", "recall", "f1":
            figures = [by_label[label][name] for label in labels]
            scores[f"{average}_{name}"] = float(np.average(figures, weights=weights))
    scores["examples"] = total
    for label in labels:
        scores |= {(name, label): score for name, score in by_label[label].items()}
        scores["support", label] = gold[label]
    return scores | {("confusion", true, other): count for (true, other), count in sorted(confusions.items())}


def correlation(xs: Array, ys: Array) -> float:
    """Pearson's; or 0, if either never varies."""
    return float(np.corrcoef(xs, ys)[0, 1]) if np.ptp(xs) and np.ptp(ys) else 0.0


def ranks_of(values: Array) -> Array:
    """Equal values share the mean of their ranks."""
    _, groups, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((counts.cumsum() - (counts - 1) / 2)[groups])


def edit_distance(a: Sequence[str], b: Sequence[str]) -> int:
    """The fewest substitutions, insertions and deletions that turn one into the other (Levenshtein)."""
    if a == b:
        return 0
    ids = {item: i for i, item in enumerate(b)}
    others, steps = np.array([ids[item] for item in b], int), np.arange(len(b) + 1)
    row = steps
    for done, item in enumerate(a, 1):
        row = np.append(done, np.minimum(row[1:] + 1, row[:-1] + (others != ids.get(item, -1))))
        row = np.minimum.accumulate(row - steps) + steps  # Insertions, each of which costs one more than the last.
    return int(row[-1])


def span_counts(gold_tags: Sequence[str], found_tags: Sequence[str]) -> Counter[Any]:
    """For each kind: the spans that are right in kind and at both ends, those that were found, and the true ones."""
    gold, found = set(spans_of(gold_tags)), set(spans_of(found_tags))
    sets = {"right": gold & found, "found": found, "gold": gold}
    return Counter((name, span.kind[1:]) for name, spans in sets.items() for span in spans)


def span_scores(counts: Counter[Any]) -> Scores:
    """Over all the spans, and then for each kind."""
    kinds = sorted({key[1] for key in counts if isinstance(key, tuple)})
    by_kind = {kind: [counts[name, kind] for name in ("right", "found", "gold")] for kind in kinds}
    scores = precision_recall_f1(*(sum(own[i] for own in by_kind.values()) for i in range(3)))
    for kind in filter(None, kinds):
        scores |= {(name, kind): score for name, score in precision_recall_f1(*by_kind[kind]).items()}
    return scores


def calibration_counts(answers: Iterable[tuple[float, bool]]) -> dict[Any, float]:
    """From each answer's confidence, and whether it is right. A bin's key is its number."""
    counts = defaultdict[Any, float](float)
    for confidence, is_right in answers:
        counts[min(int(confidence * _BINS), _BINS - 1)] += confidence - is_right
        counts["answers"] += 1
    return counts


def calibration_error(counts: Counter[Any]) -> float:
    """How far confidence is from accuracy, over ten bins of it (Naeini et al. 2015)."""
    return 100 * sum(abs(counts[number]) for number in range(_BINS)) / (counts["answers"] or 1)
