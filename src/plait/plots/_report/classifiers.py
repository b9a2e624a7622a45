"""The studies of `classify`, `table` and `image`."""

from typing import Any

import numpy as np

from plait._arrays import Array
from plait._training.metric import Scores
from plait._training.model import Model
from plait._training.scores import flat
from plait.formats._images import shrunk
from plait.formats._tables.dates import date_of
from plait.formats._words import words_of
from plait.plots._confusion import confusion
from plait.plots._figure import COLOURS, Figure, chart, legend, task_of
from plait.plots._filters import excitation, feature_maps, filters
from plait.plots._report import markup
from plait.plots._report.findings import Findings, Study, counted, percent, sampled, top_mistakes
from plait.plots._words import has_cnn, ngrams
from plait.tasks._builtin.classify.explaining import TextClassifier
from plait.tasks._builtin.classify.task import Classify
from plait.tasks._builtin.image import Image
from plait.tasks._builtin.table.reading import Row
from plait.tasks._shared.classifier import Case, Classifier
from plait.tasks._shared.multilabel import Labels
from plait.tasks._shared.targets import Quantity, log_probabilities, number_of

_BINS, _MOST_WORDS, _MOST_BARS = 10, 30_000, 40
_LONGEST_EXPLAINED, _WORDS_SHOWN = 2_000, 3


def study(model: Model, cases: list[Case], scores: Scores, options: Any) -> Findings:
    task: Classifier = task_of(model, Classifier)  # type: ignore[type-abstract]
    outputs = np.concatenate([task.values_of(group) for group in task.groups(cases)])
    if isinstance(task.targets, Quantity):
        return _of_numbers(cases, task.targets.numbers(outputs))
    answers = list(map(task.cell, task.targets.records(outputs, options)))
    if isinstance(task.targets, Labels):
        return _of_labels(task, task.targets, cases, outputs, answers, scores)
    probabilities = np.exp(log_probabilities(outputs))
    confidence = probabilities.max(axis=1)
    right = probabilities.argmax(axis=1) == [task.targets.target(case.label) for case in cases]
    mistakes = [
        _mistake(cases[i], {"Right": cases[i].label, "Model": answers[i], "Sure": percent(sure)}, task)
        for sure, i in top_mistakes((confidence[i], i) for i in np.flatnonzero(~right))
    ]
    figures = [confusion(flat(scores)), _calibration(confidence, right), *_insides(model, cases)]
    order = "These have the highest probability for the wrong label. Some may be mistakes in the data."
    return Findings(figures, mistakes, counted(np.sum(~right), len(cases), len(cases), "examples", order))


def _of_labels(
    task: Classifier, targets: Labels, cases: list[Case], outputs: Array, answers: list[str], scores: Scores
) -> Findings:
    marks, probabilities = np.array([targets.marks(case.label) for case in cases]), targets.probabilities(outputs)
    is_wrong = (probabilities >= targets.thresholds) != marks
    sureness = (np.abs(probabilities - marks) * is_wrong).max(axis=1)
    mistakes = [
        _mistake(
            cases[i],
            {"Right": ",".join(targets.parts(cases[i].label)), "Model": answers[i], "Sure": percent(sure)},
            task,
        )
        for sure, i in top_mistakes((sureness[i], i) for i in np.flatnonzero(is_wrong.any(axis=1)))
    ]
    labels = sorted(
        (key[1] for key in scores if isinstance(key, tuple) and key[0] == "f1"),
        key=lambda label: -scores["support", label],
    )
    shown = labels[:_MOST_BARS][::-1]
    figure, axes = chart("F1 of the commonest labels", "F1", "", (6.4, 1.2 + 0.22 * len(shown)))
    axes.barh(range(len(shown)), [scores["f1", label] for label in shown], color=COLOURS[0], tick_label=shown)
    axes.set(xlim=(0, 100), ymargin=0.01)
    order = "These have the highest probability for a wrong label, or the lowest for a right one."
    return Findings(
        [figure], mistakes, counted(np.sum(is_wrong.any(axis=1)), len(cases), len(cases), "examples", order)
    )


def _of_numbers(cases: list[Case], answers: Array) -> Findings:
    true = np.array([number_of(case.label) for case in cases])
    figure, axes = chart("Predicted against true values", "true", "predicted", (4.8, 4.6))
    dots = axes.scatter(true, answers, 10, COLOURS[0], alpha=0.5, linewidths=0, rasterized=True)
    diagonal = axes.axline((true.mean(), true.mean()), slope=1, color="black", linewidth=1)
    legend(figure, [(dots, "an example"), (diagonal, "no error")])
    mistakes = [
        _mistake(cases[i], {"Right": f"{true[i]:.6g}", "Model": f"{answers[i]:.4g}"})
        for _, i in top_mistakes((error, i) for i, error in enumerate(np.abs(answers - true)))
    ]
    return Findings(
        [figure], mistakes, "A number has no probability, so these are the furthest off.", "The largest mistakes"
    )


def _calibration(confidence: Array, right: Array) -> Figure:
    """Each point is as many examples, so that all are as certain."""
    bins = np.array_split(np.argsort(confidence, kind="stable"), np.clip(len(right) // 20, 1, _BINS))
    xs, ys = (100 * np.array([values[some].mean() for some in bins]) for values in (confidence, right))
    figure, axes = chart(
        "Is it right as often as it is sure?", "probability of its answer, %", "answers that are right, %"
    )
    [line] = axes.plot(xs, ys, marker="o")
    diagonal = axes.axline((100, 100), slope=1, color="black", linewidth=1, linestyle=":")
    legend(figure, [(line, f"about {len(bins[0]):,} examples a point"), (diagonal, "perfect")])
    return figure


def _insides(model: Model, cases: list[Case]) -> list[Figure]:
    task = model._task
    if isinstance(task, Image):
        maps = [feature_maps(model, cases[0].input)] if task.settings.arch == "cnn" else []
        return [filters(model), *maps, excitation(model)]
    if task.name == "image":
        return [filters(model), feature_maps(model, cases[0].input)]
    if isinstance(task, Classify) and has_cnn(task):
        texts = [words_of(case.input)[:200] for case in sampled(cases)]
        texts = sampled(texts, max(1, _MOST_WORDS * len(texts) // (sum(map(len, texts)) + 1)))
        return [ngrams(model, map(" ".join, texts))] if max(map(len, texts)) >= 3 else []
    return []


def _mistake(case: Case, fields: dict[str, object], task: Classifier | None = None) -> markup.Html:
    if isinstance(task, TextClassifier) and len(case.input) <= _LONGEST_EXPLAINED:
        words = sorted(task.shares(case.input), key=lambda word: -word["share"])[:_WORDS_SHOWN]
        fields |= {
            "Because of": ", ".join(f"“{own['word']}” {percent(own['share'])}" for own in words if own["share"] > 0)
        }
    if isinstance(case.input, str):
        return markup.mistake({"Text": case.input, **fields})
    if isinstance(case.input, Row):
        return markup.mistake({"Row": _cells(case.input), **fields})
    return markup.mistake(fields, markup.photograph(shrunk(case.input, 256)))


def _cells(row: Row) -> str:
    layout = row.layout
    cells = dict(zip(layout.numbers, ("" if np.isnan(x) else f"{x:.10g}" for x in row.numbers), strict=True))
    cells |= {column: date_of(float(cells[column])) for column in layout.dates if cells[column]}
    cells |= zip(layout.categories, row.categories, strict=True)
    return "; ".join(f"{layout.names[column] or column + 1}: {cells[column] or 'missing'}" for column in sorted(cells))


STUDIES: dict[str, Study] = dict.fromkeys(["classify", "table", "image"], study)
