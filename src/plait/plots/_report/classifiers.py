"""The studies of `classify`, `table` and `image`."""

from typing import Any

import numpy as np

from plait._arrays import Array
from plait._training.metric import Scores
from plait._training.model import Model
from plait._training.scores import flat
from plait.formats._tables.dates import date_of
from plait.plots._confusion import confusion
from plait.plots._figure import COLOURS, Figure, chart, legend, task_of
from plait.plots._filters import excitation, feature_maps, filters
from plait.plots._report import markup
from plait.plots._report.findings import Findings, Study, counted, percent, sampled, top_mistakes
from plait.plots._words import has_cnn, ngrams
from plait.tasks._builtin.classify.inputs import words_of
from plait.tasks._builtin.classify.task import Classify
from plait.tasks._builtin.image import Image
from plait.tasks._builtin.table.reading import Row
from plait.tasks._shared.classifier import Case, Classifier
from plait.tasks._shared.targets import Classes, log_probabilities

_BINS, _MOST_WORDS = 10, 30_000


def study(model: Model, cases: list[Case], scores: Scores, options: Any) -> Findings:
    task: Classifier = task_of(model, Classifier)  # type: ignore[type-abstract]
    outputs = np.concatenate([task.values_of(group) for group in task.groups(cases)])
    answers = task.targets.answers(outputs, False)
    if not isinstance(task.targets, Classes):
        return _of_numbers(cases, np.array(answers))
    probabilities = np.exp(log_probabilities(outputs))
    confidence = probabilities.max(axis=1)
    right = probabilities.argmax(axis=1) == [task.targets.target(case.label) for case in cases]
    mistakes = [
        _mistake(cases[i], {"Right": cases[i].label, "Model": answers[i], "Sure": percent(sure)})
        for sure, i in top_mistakes((confidence[i], i) for i in np.flatnonzero(~right))
    ]
    figures = [confusion(flat(scores)), _calibration(confidence, right), *_insides(model, cases)]
    order = "These have the highest probability for the wrong label. Some may be mistakes in the data."
    return Findings(figures, mistakes, counted(np.sum(~right), len(cases), len(cases), "examples", order))


def _of_numbers(cases: list[Case], answers: Array) -> Findings:
    true = np.array([float(case.label) for case in cases])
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
    if isinstance(task, Classify) and has_cnn(task):
        texts = [words_of(case.input)[:200] for case in sampled(cases)]
        texts = sampled(texts, max(1, _MOST_WORDS * len(texts) // (sum(map(len, texts)) + 1)))
        return [ngrams(model, map(" ".join, texts))] if max(map(len, texts)) >= 3 else []
    return []


def _mistake(case: Case, fields: dict[str, object]) -> markup.Html:
    if isinstance(case.input, str):
        return markup.mistake({"Text": case.input, **fields})
    if isinstance(case.input, Row):
        return markup.mistake({"Row": _cells(case.input), **fields})
    return markup.mistake(fields, markup.photograph(case.input))


def _cells(row: Row) -> str:
    layout = row.layout
    cells = dict(zip(layout.numbers, ("" if np.isnan(x) else f"{x:.10g}" for x in row.numbers), strict=True))
    cells |= {column: date_of(float(cells[column])) for column in layout.dates if cells[column]}
    cells |= zip(layout.categories, row.categories, strict=True)
    return "; ".join(f"{layout.names[column] or column + 1}: {cells[column] or 'missing'}" for column in sorted(cells))


STUDIES: dict[str, Study] = dict.fromkeys(["classify", "table", "image"], study)
