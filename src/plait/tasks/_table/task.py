"""The task `table`: a class or a number for each row of numbers and categories."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

import plait
from plait import Tensor, nn
from plait._arrays import Array
from plait._errors import InputError
from plait._training.descent import DESCENT_KEYS
from plait._training.settings import setting
from plait._training.task import Learner
from plait.formats import WordVectors
from plait.formats._tables.notation import Notation
from plait.formats._text import quoted
from plait.tasks._classifier import ACTIVATIONS, Case, Classifier, ClassifierSettings, Lesson
from plait.tasks._perceptron import Features, Hyperplanes, PerceptronLearner, verdict
from plait.tasks._table import reading
from plait.tasks._table.features import Columns
from plait.tasks._table.layout import Layout
from plait.tasks._table.reading import Row, TableOptions
from plait.tasks._targets import Classes, Quantity

_HIDDEN_KEYS = {"layers", "hidden_size", "activation", "dropout"}
_NAMES_LISTED = 8


@dataclass(frozen=True, kw_only=True)
class TableSettings(reading.Reading, ClassifierSettings):
    averaged: bool = setting(False, "Whether the perceptron keeps the mean of all its weights, and not the last")


class Table(Classifier):
    """Predict a class or a number from a row of numbers and categories."""

    name = "table"
    architectures: ClassVar = {
        "mlp": {
            "epochs": 30,
            "patience": 300,
            "optimizer": "adamw",
            "lr": 0.005,
            "weight_decay": 0.05,
            "layers": 2,
            "hidden_size": 100,
            "dropout": 0.1,
        },
        "linear": {"epochs": 30, "patience": 300, "lr": 0.03},
        "perceptron": {"epochs": 100, "patience": 1_000},
    }
    unused: ClassVar = {
        "mlp": ["averaged"],
        "linear": {"averaged", *_HIDDEN_KEYS},
        "perceptron": DESCENT_KEYS | _HIDDEN_KEYS,
    }
    reader = reading.RowReader
    settings_type = TableSettings
    options_type = TableOptions
    fewest_steps = 4_000
    settings: TableSettings

    def __init__(self, settings: TableSettings, vocabularies: dict[str, Any]) -> None:
        super().__init__(settings, vocabularies)
        self.layout = Layout(**vocabularies["layout"] | {"notation": Notation(*vocabularies["layout"]["notation"])})
        self.columns = Columns(vocabularies["columns"], list(map(self.layout.numbers.index, self.layout.dates)))
        self.is_perceptron = settings.arch == "perceptron"
        if self.is_perceptron:
            self.linear, self.calibrates = Hyperplanes(self.columns.size, self.targets.size, float), True
        else:
            hidden = [settings.hidden_size] * settings.layers if settings.arch == "mlp" else []
            sizes = [self.columns.size, *hidden, self.targets.size]
            self.network = nn.MLP(sizes, activation=ACTIVATIONS[settings.activation], dropout=settings.dropout)

    @classmethod
    def stratum(cls, example: Case) -> str | None:
        return None if example.input.layout.is_regression else super().stratum(example)

    @classmethod
    def create(cls, settings: TableSettings, examples: Sequence[Case], vectors: WordVectors | None) -> Self:
        layout: Layout = examples[0].input.layout
        if layout.is_regression and settings.arch == "perceptron":
            raise InputError(
                "the perceptron learns classes, not numbers; use --arch linear, or --objective classification"
            )
        vocabularies = {
            "targets": (Quantity if layout.is_regression else Classes).gather(case.label for case in examples),
            "layout": layout._asdict(),
            "columns": Columns.gather([case.input for case in examples]),
        }
        return cls(settings, vocabularies)

    def describe(self) -> str:
        layout = self.layout
        if layout.is_regression:
            kind = "regression (identity and squared error) of"
        else:
            output = "a threshold" if self.is_perceptron else "a sigmoid" if self.targets.size == 1 else "a softmax"
            kind = f"classification ({output}) into"
        label = quoted(layout.names[layout.label]) if layout.has_header else f"{layout.label + 1} (there is no header)"
        numbers = [column for column in layout.numbers if column not in layout.dates]
        kinds = {"numbers": numbers, "dates": layout.dates, "categories": layout.categories}
        read = [f"{kind} in {_listed(layout.names[i] for i in columns)}" for kind, columns in kinds.items() if columns]
        return (
            "; ".join(read)
            + (f"; leaving out {_listed(layout.ignored, layout.ignored)}" if layout.ignored else "")
            + f". It predicts column {label} by {kind} {self.targets.describe()}, since {layout.reason}"
        )

    def encode(self, inputs: Sequence[Row]) -> Array:
        return self.columns.encode(inputs)

    def outputs(self, xs: Sequence[Array], random: np.random.Generator | None = None) -> Tensor:
        return self.network(plait.tensor(self.columns.vectors(xs)))

    # The perceptron.

    def features(self, xs: Sequence[Array]) -> Iterator[Features]:
        for start in range(0, len(xs), self.group_length):
            vectors = self.columns.vectors(xs[start : start + self.group_length]).astype(float)
            yield from ((slice(None), vector) for vector in vectors)

    def opinions(self, xs: Sequence[Array]) -> Array:
        return np.array([list(map(self.linear, self.features(xs)))]) if self.is_perceptron else super().opinions(xs)

    def learner(self) -> Learner[Lesson]:
        if self.is_perceptron:
            return PerceptronLearner(self.linear, self.settings.averaged, self.features)
        return super().learner()

    def converged(self, loss: float) -> bool:
        return self.is_perceptron and not loss

    def conclude(self, history: Sequence[Mapping[str, Any]], everything: Sequence[Lesson] | None) -> str | None:
        return verdict(len(history), history[-1]["loss"]) if self.is_perceptron else None


def _listed(names: Iterable[str], remarks: Mapping[str, str] | None = None) -> str:
    shown = [quoted(name) + (f" ({remarks[name]})" if remarks else "") for name in names]
    return ", ".join(shown[:_NAMES_LISTED]) + f", and {len(shown) - _NAMES_LISTED:,} more" * (
        len(shown) > _NAMES_LISTED
    )
