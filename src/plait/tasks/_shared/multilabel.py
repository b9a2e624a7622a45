"""Several labels for one input: how cells list them, and what a classifier's outputs then mean."""

import ast
import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

import plait
from plait import Tensor
from plait._arrays import Array
from plait._errors import InputError
from plait._training.fitted import Fitted
from plait._training.metric import Counts, Scores
from plait.formats._messages import listing, quoted
from plait.formats._tables.cells import cell_of, label_key
from plait.tasks._shared.measures import calibration_counts, calibration_error, precision_recall_f1
from plait.tasks._shared.targets import Classes, sigmoid

_SEPARATORS = ",;|"
_DECIMAL = re.compile(r"-?\d+(,\d+)?")
_ITEM = re.compile(r"""('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[\w.]+)\s*,?""")
_THRESHOLDS = np.linspace(0.02, 0.8, 40)
_PRIOR_EXAMPLES = 20  # A label with so many on dev has as much say in its threshold as all the labels have.


def _as_list(cell: str) -> list[str] | None:
    """The items of one as JSON writes it, or as pandas does, which leaves the commas out of an array."""
    for parse in (json.loads, _python_list) if cell[:1] + cell[-1:] == "[]" else ():
        try:
            return [cell_of(item) for item in parse(cell)]
        except (ValueError, SyntaxError, TypeError, RecursionError):
            continue
    return None


def _python_list(cell: str) -> Any:
    return ast.literal_eval(_ITEM.sub(r"\1,", cell))


def labels_in(cell: str, separator: str) -> list[str]:
    if (labels := _as_list(cell)) is None:
        labels = cell.split(separator) if separator else [cell]
    return [label if label == label.strip() else label.strip() for label in labels if label.strip()]


def find_separator(cells: Collection[str], is_multi: bool | None) -> str | None:
    """What divides the labels in these different cells; nothing if they are lists; None if each is one label.

    A comma divides labels only if most of what it would divide is in other cells too, and some of that alone.
    """
    if is_multi is False:
        return None
    if any(_as_list(cell) is not None for cell in cells):
        return ""
    separator = max(_SEPARATORS, key=lambda separator: sum(separator in cell for cell in cells))
    if is_multi:
        return separator
    lists = [set(map(label_key, labels_in(cell, separator))) for cell in cells]
    uses, alone = Counter(label for own in lists for label in own), {min(own) for own in lists if len(own) == 1}
    joined = {label for own in lists if len(own) > 1 for label in own}
    if (
        not joined
        or sum(uses[label] > 1 for label in joined) < 0.8 * len(joined)
        or len(joined & alone) < len(joined) / 4
    ):
        return None
    if all(map(_DECIMAL.fullmatch, cells)):
        doubt = f"a label such as {quoted(next(cell for cell in cells if separator in cell))} may be two, or a number"
        raise InputError(f"{doubt}; say --multi-label or --no-multi-label")
    return separator


def gather_labels(cells: Sequence[str], is_multi: bool | None) -> dict[str, Any] | None:
    """The `config` of `Labels`, if that is what these cells have."""
    if (separator := find_separator(set(cells), is_multi)) is None:
        return None
    return Classes.gather(label for cell in cells for label in labels_in(cell, separator)) | {"separator": separator}


class Labels(Classes, Fitted):
    """An output for each label, under a sigmoid. A label is given if its probability reaches its own threshold."""

    def __init__(
        self,
        labels: list[str],
        separator: str,
        values: list[Any] | None = None,
        spellings: Any = (),
        thresholds: Any = 0.5,
    ) -> None:
        super().__init__(labels, values, spellings, one_each=True)
        self.separator, self.thresholds = separator, np.full(len(labels), thresholds, float)

    def describe(self) -> str:
        return f"any of {len(self.labels):,} labels ({listing(map(quoted, self.labels), 5)})"

    def parts(self, cell: str) -> list[str]:
        """A label that holds a comma is known as a whole."""
        return [cell] if self.target(cell) >= 0 else labels_in(cell, self.separator or ",")

    def grown(self, labels: Iterable[str]) -> dict[str, Any]:
        return super().grown(label for cell in labels for label in self.parts(cell)) | {"separator": self.separator}

    def marks(self, cell: str) -> Array:
        return np.isin(range(self.size), list(map(self.target, self.parts(cell)))).astype(np.float32)

    def loss(self, outputs: Tensor, targets: Array, noise: float, random: np.random.Generator) -> Tensor:
        return plait.binary_cross_entropy_with_logits(outputs, targets * (1.0 - noise) + noise / 2)

    def probabilities(self, outputs: Array) -> Array:
        return sigmoid(outputs)

    def fit_thresholds(self, outputs: Array, marks: Array) -> None:
        """Each has about the best F1 for its label. That of a rare one leans on what is best for all."""
        given = self.probabilities(outputs) >= _THRESHOLDS[:, None, None]
        f1 = 2 * (given * marks).sum(axis=1) / np.maximum(1, given.sum(axis=1) + marks.sum(axis=0))
        trust = marks.sum(axis=0) / (marks.sum(axis=0) + _PRIOR_EXAMPLES)
        quality = trust * f1 + (1 - trust) * f1.mean(axis=1, keepdims=True) - 1e-6 * abs(_THRESHOLDS[:, None] - 0.5)
        self.thresholds = _THRESHOLDS[quality.argmax(axis=0)]

    def records(self, outputs: Array, options: Any) -> Iterator[dict[str, Any]]:
        """The `confidence` is that in the least certain of the choices."""
        least = self.thresholds if options.threshold is None else options.threshold
        for row in self.probabilities(outputs):
            shown = np.flatnonzero(row >= (0 if options.top and options.threshold is None else least))
            confidence = float(np.where(row >= least, row, 1 - row).min())
            yield self._ranked(row, shown, options) | {"confidence": confidence} | self._all(row, options)

    def counts(self, labels: Sequence[str], outputs: Array) -> Iterator[Counts]:
        for cell, row, logits in zip(labels, self.probabilities(outputs), outputs, strict=True):
            gold = set(map(self._spelling, self.parts(cell)))
            given = {self.labels[i]: float(row[i]) for i in np.flatnonzero(row >= self.thresholds).tolist()}
            found = set(given)
            sets = {"right": gold & found, "found": found, "gold": gold}
            surprisal = float(np.logaddexp(0, logits * (1 - 2 * self.marks(cell))).sum())
            counts: dict[Any, float] = {(name, label): 1 for name, own in sets.items() for label in own}
            counts |= calibration_counts((confidence, label in gold) for label, confidence in given.items())
            yield counts | {"examples": 1, "exact": gold == found, "surprisal": surprisal}

    def scores(self, counts: Counter[Any], positive: str | None) -> Scores:
        labels = sorted({key[1] for key, count in counts.items() if isinstance(key, tuple) and count})
        own = {label: [counts[name, label] for name in ("right", "found", "gold")] for label in labels}
        by_label = {label: precision_recall_f1(*own[label]) for label in labels}
        micro = precision_recall_f1(*(sum(each[i] for each in own.values()) for i in range(3)))
        scores: Scores = {
            "micro_f1": micro["f1"],
            "macro_f1": sum(each["f1"] for each in by_label.values()) / (len(labels) or 1),
        }
        scores |= {"micro_precision": micro["precision"], "micro_recall": micro["recall"]}
        scores |= {"exact_match": 100 * counts["exact"] / counts["examples"]}
        if (label := self._positive(positive)) is not None:
            scores |= precision_recall_f1(*own.get(label, [0, 0, 0]))
        scores |= {"log_loss": counts["surprisal"] / counts["examples"], "calibration_error": calibration_error(counts)}
        scores["examples"] = counts["examples"]
        for label in labels:
            scores |= {(name, label): score for name, score in by_label[label].items()} | {
                ("support", label): own[label][2]
            }
        return scores

    def main_score(self, counts: Counter[Any], positive: str | None) -> float:
        return self.scores(counts, positive)["f1" if positive else "micro_f1"]
