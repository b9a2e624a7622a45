"""Minimal pairs, which every language model can be scored on: is the acceptable sentence the likelier one?"""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from plait._errors import InputError
from plait._training.metric import Counts, Metric, Scores
from plait.formats._pairs import Pair


def margins(task: Any, pairs: Sequence[Pair], options: Any) -> list[float]:
    """By how much each good sentence's score is the higher."""
    scores = task.predict([sentence for pair in pairs for sentence in (pair.good, pair.bad)], options)
    return [good - bad for good, bad in zip(scores[::2], scores[1::2], strict=True)]


class TextOrPairs(Metric[Any]):
    """The accuracy on pairs. A subclass scores running text, by `count_text`, `text_scores` and `text_basis`."""

    lower_is_better = True  # Training scores only text.

    def count_text(self, examples: Iterable[Any]) -> Iterator[Counts]:
        raise NotImplementedError

    def text_scores(self, counts: Counter[Any]) -> Scores:
        raise NotImplementedError

    def text_basis(self, counts: Counter[Any]) -> str:
        raise NotImplementedError

    def count_each(self, examples: Iterable[Any]) -> Iterator[Counts]:
        first = list(itertools.islice(rest := iter(examples), 1))
        if not first or not isinstance(first[0], Pair):
            if self.options.good or self.options.bad or self.options.by:
                raise InputError(
                    "--good, --bad and --by name the columns of a table of minimal pairs; give such a table"
                )
            return self.count_text(itertools.chain(first, rest))
        if self.in_training:
            raise InputError("the dev data is text like that of training; score minimal pairs with evaluate")
        return super().count_each(itertools.chain(first, rest))

    def count_group(self, examples: list[Pair]) -> Iterator[Counts]:
        for pair, margin in zip(examples, margins(self.task, examples, self.options), strict=True):
            counts: dict[Any, int] = {"pairs": 1, "right": int(margin > 0), "ties": int(margin == 0)}
            yield counts | ({("pairs", pair.group): 1, ("right", pair.group): int(margin > 0)} if pair.group else {})

    def scores(self, counts: Counter[Any]) -> Scores:
        if "pairs" not in counts:
            return self.text_scores(counts)
        scores: Scores = {
            "accuracy": 100 * counts["right"] / counts["pairs"],
            "pairs": counts["pairs"],
            "ties": counts["ties"],
        }
        for group in sorted(key[1] for key in counts if isinstance(key, tuple) and key[0] == "pairs" and counts[key]):
            scores["accuracy", group] = 100 * counts["right", group] / counts["pairs", group]
            scores["pairs", group] = counts["pairs", group]
        return scores

    def basis(self, counts: Counter[Any]) -> str:
        return "" if "pairs" in counts else self.text_basis(counts)
