"""Why this answer: each word's share in it, by what is lost when that word is left out (Li et al. 2016)."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from plait._arrays import Array
from plait.formats._texts import TextPair, parts_of
from plait.formats._words import word_offsets
from plait.tasks._shared.classifier import Case, Classifier
from plait.tasks._shared.multilabel import Labels
from plait.tasks._shared.targets import Quantity, log_probabilities

_MOST_TRIALS = 100  # In a longer text, neighbouring words are left out together.


class TextClassifier(Classifier):
    def records(self, inputs: Sequence[Case], options: Any) -> list[dict[str, Any]]:
        records = super().records(inputs, options)
        if not options.explain:
            return records
        return [record | {"words": self.shares(case.input)} for record, case in zip(records, inputs, strict=True)]

    def shares(self, text: str) -> list[dict[str, Any]]:
        """They are negative for the words that speak against the answer, and their sizes add up to 1."""
        parts = parts_of(text)
        words = [(side, *offsets) for side, part in enumerate(parts) for offsets in word_offsets(part)]
        runs = [run for run in np.array_split(np.arange(len(words)), _MOST_TRIALS) if len(run)]
        trials = (Case(_without(parts, [words[i] for i in run])) for run in [np.zeros(0, int), *runs])
        support = self._support(np.concatenate(list(map(self.values_of, self.groups(trials)))))
        lengths = list(map(len, runs))
        losses = np.repeat((support[0] - support[1:]) / lengths, lengths)
        return [
            {"word": parts[side][start:end], "start": start, "end": end, "share": share}
            for (side, start, end), share in zip(words, (losses / (np.abs(losses).sum() or 1)).tolist(), strict=True)
        ]

    def _support(self, outputs: Array) -> Array:
        """In each row, the log odds of the first row's answer."""
        if isinstance(self.targets, Labels | Quantity):
            return outputs[:, outputs[0].argmax()].astype(float)
        logs = log_probabilities(outputs)
        best = logs[0].argmax()
        return np.asarray(logs[:, best] - np.logaddexp.reduce(np.delete(logs, best, axis=1), axis=1))


def _without(parts: Sequence[str], words: Sequence[tuple[int, int, int]]) -> str:
    left = list(parts)
    for side, own in itertools.groupby(words, lambda word: word[0]):
        offsets = [offset for word in own for offset in word[1:]]
        left[side] = " ".join(filter(None, [parts[side][: offsets[0]].rstrip(), parts[side][offsets[-1] :].lstrip()]))
    return TextPair.of(*left) if len(left) == 2 else left[0]
