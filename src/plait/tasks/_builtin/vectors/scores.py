"""How well word vectors answer questions of similarity and analogy. Those with a missing word are left out."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from plait._arrays import Array
from plait._errors import InputError
from plait._training.metric import Counts, Metric, Scores
from plait.formats._questions import Question
from plait.tasks._shared.measures import ranks_of


class QuestionMetric(Metric[Question]):
    def count_each(self, examples: Iterable[Question]) -> Iterator[Counts]:
        """Pairs keep the ranks that they have in the whole file."""
        questions, space = list(examples), self.task.space
        if len({len(question.words) for question in questions}) > 1:
            raise InputError("the questions must all be pairs with their similarity, or all be analogies")
        rows = [space.judged_rows(question.words) for question in questions]
        covered, known = [q for q, own in zip(questions, rows, strict=True) if own], np.array(list(filter(None, rows)))
        answers: Iterator[Counts] = iter([])
        if covered and covered[0].similarity is None:
            answers = map(_of_analogy, covered, space.solves(known).tolist())
        elif covered:
            judged, cosines = np.array([question.similarity for question in covered]), space.similarities(known)
            pairs = _moments("spearman", ranks_of(judged), ranks_of(cosines)), _moments("pearson", judged, cosines)
            answers = (first | second for first, second in zip(*pairs, strict=True))
        for question, own in zip(questions, rows, strict=True):
            asked = {"questions": 1, ("questions", question.section): 1}
            yield {**asked, "covered": 1, **next(answers)} if own else asked

    def scores(self, counts: Counter[Any]) -> Scores:
        scores: Scores = {}
        if "solved" in counts:
            scores["accuracy"] = 100 * counts["solved"] / (counts["covered"] or 1)
        for name in "spearman", "pearson":
            if (correlation := _correlation(name, counts)) is not None:
                scores[name] = correlation
        scores["coverage"] = 100 * counts["covered"] / counts["questions"]
        if not self.in_training:
            scores["questions"] = counts["questions"]
        for section in (key[1] for key in counts if key[0] == "covered" and key[1] and counts[key]):
            scores["accuracy", section] = 100 * counts["solved", section] / counts["covered", section]
            scores["coverage", section] = 100 * counts["covered", section] / counts["questions", section]
        return scores

    def main(self, counts: Counter[Any]) -> str:
        if not counts["covered"]:
            raise InputError("a model lacks a word of every question, so there is nothing to compare")
        return "accuracy" if "solved" in counts else "spearman"

    def score_of(self, name: str, counts: Counter[Any]) -> float:
        return self.scores(counts).get(name, 0.0)

    def quality(self, scores: Mapping[str, float]) -> float:
        return scores.get("spearman", scores.get("accuracy", 0))

    def basis(self, counts: Counter[Any]) -> str:
        return f"the words of {counts['covered']:,} questions"


def _of_analogy(question: Question, is_solved: bool) -> Counts:
    return {"solved": is_solved, ("solved", question.section): is_solved, ("covered", question.section): 1}


def _moments(name: str, xs: Array, ys: Array) -> Iterator[dict[Any, float]]:
    for x, y in zip((xs - np.median(xs)).tolist(), (ys.astype(float) - np.median(ys)).tolist(), strict=True):
        yield {(name, "x"): x, (name, "y"): y, (name, "xx"): x * x, (name, "yy"): y * y, (name, "xy"): x * y}


def _correlation(name: str, counts: Counter[Any]) -> float | None:
    """Pearson's, from summed moments. There is none if one side does not vary."""
    n, (x, y, xx, yy, xy) = counts["covered"], (counts[name, moment] for moment in ("x", "y", "xx", "yy", "xy"))
    spread = (n * xx - x * x) * (n * yy - y * y)
    return (n * xy - x * y) / math.sqrt(spread) if spread > 0 else None
