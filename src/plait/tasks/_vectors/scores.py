"""How well word vectors answer questions of similarity and analogy. Those with a missing word are left out."""

from collections.abc import Sequence

import numpy as np

from plait._arrays import Array
from plait._errors import InputError
from plait._training.task import Evidence, Scores, percentage
from plait.formats._questions import Question
from plait.tasks._vectors.space import Space


def _answered(space: Space, questions: Sequence[Question]) -> tuple[Array, Array]:
    """Which questions are covered; and for those, their cosines or whether they are solved."""
    if len({len(question.words) for question in questions}) > 1:
        raise InputError("the questions must all be pairs with their similarity, or all be analogies")
    rows = [space.judged_rows(question.words) for question in questions]
    covered, known = np.array([row is not None for row in rows]), np.array([row for row in rows if row])
    if not covered.any():
        return covered, np.zeros(0)
    return covered, space.solves(known) if questions[0].similarity is None else space.similarities(known)


def score(space: Space, questions: Sequence[Question]) -> Scores:
    covered, answers = _answered(space, questions)
    overall = {"coverage": 100 * float(covered.mean()), "questions": len(questions)}
    if not covered.any():
        return overall
    if questions[0].similarity is not None:
        judged = np.array([question.similarity for question in questions])[covered]
        if not np.ptp(judged) or not np.ptp(answers):  # There is no correlation to give.
            return overall
        spearman = _correlation(_moments(_ranks(judged), _ranks(answers)).sum(axis=0))
        return {
            "spearman": float(spearman),
            "pearson": float(_correlation(_moments(judged, answers).sum(axis=0))),
        } | overall
    scores = {"accuracy": 100 * float(answers.mean())} | overall
    sections = np.array([question.section for question in questions], object)
    for section in filter(None, dict.fromkeys(sections[covered])):
        scores[f"accuracy:{section}"] = 100 * float(answers[sections[covered] == section].mean())
        scores[f"coverage:{section}"] = 100 * float(covered[sections == section].mean())
    return scores


def evidence(space: Space, questions: Sequence[Question]) -> Evidence:
    """Pairs keep the ranks that they have in the whole file."""
    covered, answers = _answered(space, questions)
    if not covered.any():
        raise InputError("a model lacks a word of every question, so there is nothing to compare")
    if questions[0].similarity is None:
        measure, own, figure = "accuracy", np.column_stack([answers, np.ones(len(answers))]), percentage
    else:
        judged = np.array([question.similarity for question in questions])[covered]
        measure, own, figure = "spearman", _moments(_ranks(judged), _ranks(answers)), _correlation
    counts = np.zeros((len(questions), own.shape[1]))
    counts[covered] = own
    return Evidence(measure, counts.tolist(), figure, f"the words of {covered.sum():,} questions")


def _ranks(values: Array) -> Array:
    """Equal values share the mean of their ranks."""
    ordered = np.sort(values)
    return np.asarray((ordered.searchsorted(values) + ordered.searchsorted(values, "right")) / 2)


def _moments(xs: Array, ys: Array) -> Array:
    x, y = xs - np.median(xs), ys.astype(float) - np.median(ys)
    return np.column_stack([np.ones(len(x)), x, y, x * x, y * y, x * y])


def _correlation(sums: Array) -> Array:
    """Pearson's, from summed moments. It is 0 where one side does not vary."""
    n, x, y, xx, yy, xy = sums.T
    spread = np.sqrt(np.maximum((n * xx - x * x) * (n * yy - y * y), 0))
    return np.asarray((n * xy - x * y) / np.where(spread > 0, spread, np.inf))
