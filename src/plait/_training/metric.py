"""The one definition of a task's scores, which `evaluate`, the choice of epoch, `compare` and the report all use."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Generic

from plait._training.reader import Example

Counts = Mapping[Any, float]
"""Numbers that add up over examples, under any keys."""

Scores = dict[Any, float]
"""By name. The score of one label has the key `(name, label)`, and a confusion `("confusion", true, predicted)`."""


class Metric(Generic[Example]):
    """Turns each example into counts, and the sum of the counts into scores. Write `counts` and `scores`.

    One is made for each call. It has the `task`, the call's `options`, and whether it is `in_training`, where it scores
    each epoch on dev.
    """

    lower_is_better = False

    def __init__(self, task: Any, options: Any, in_training: bool = False) -> None:
        self.task, self.options, self.in_training = task, options, in_training

    def counts(self, example: Example, answer: Any) -> Counts:
        """A dict of numbers that add up over examples, such as how many words are right and how many there are."""
        raise TypeError(f"{type(self).__name__} must define counts or count_group")

    def scores(self, counts: Counter[Any]) -> Scores:
        """A dict of scores, from summed counts. Shares run from 0 to 100. The first is the main one."""
        raise TypeError(f"{type(self).__name__} must define scores")

    def count_group(self, examples: list[Example]) -> Iterable[Counts]:
        """The counts of each of some examples. Override it if they do not come from the task's answers to them."""
        return map(self.counts, examples, self.task.predict(examples, self.options))

    def count_each(self, examples: Iterable[Example]) -> Iterator[Counts]:
        """Those of all the examples. Override it if one's counts turn on the others, as ranks do."""
        counts: Iterator[Counts] = self.task.over_groups(self.count_group, examples)
        return counts

    def main(self, counts: Counter[Any]) -> str:
        """The name of the score that `compare` tests."""
        name: str = next(iter(self.scores(counts)))
        return name

    def score_of(self, name: str, counts: Counter[Any]) -> float:
        """One score. `compare` asks for it thousands of times, so override it if the others are slow."""
        return self.scores(counts)[name]

    def quality(self, scores: Mapping[str, float]) -> float:
        """The figure that chooses the best epoch, where higher is better. By default it is the first score."""
        first = next(iter(scores.values()))
        return -first if self.lower_is_better else first

    def doubt(self, counts: Counts) -> float:
        """How likely one example's label is to be wrong, on any scale. By default, it is how bad its score is."""
        score = self.score_of(self.main(own := total([counts])), own)
        return score if self.lower_is_better else -score

    def basis(self, counts: Counter[Any]) -> str:
        """What the scores rest on, such as how many words are unknown. Two compare fairly only if it is the same."""
        return ""


def total(each: Iterable[Counts]) -> Counter[Any]:
    counts = Counter[Any]()
    for own in each:
        counts.update(own)
    return counts


def score(metric: Metric[Example], examples: Iterable[Example]) -> Scores:
    return metric.scores(total(metric.count_each(examples)))
