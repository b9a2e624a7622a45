"""The task `table`: a class or a number for each row of numbers and categories."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

import plait
from plait import Tensor, nn
from plait._arrays import Array
from plait._errors import InputError
from plait._training.descent import DESCENT_KEYS
from plait._training.learner import Learner
from plait._training.settings import READING, LabelOption, TableOptions, option, setting
from plait.formats import WordVectors
from plait.formats._messages import listing, quoted
from plait.formats._tables.dates import DATE_ORDERS
from plait.formats._tables.layout import Layout
from plait.formats._tables.notation import DECIMAL_MARKS, Notation
from plait.formats._words import extended
from plait.tasks._builtin.table.features import Columns
from plait.tasks._builtin.table.reading import RowReader
from plait.tasks._shared.classifier import Case, Classifier, ClassifierSettings, multi_label_setting, objective_setting
from plait.tasks._shared.multilabel import Labels, gather_labels
from plait.tasks._shared.perceptron import Features, Hyperplanes, PerceptronLearner
from plait.tasks._shared.targets import Classes, Quantity

_HIDDEN_KEYS = {"layers", "hidden_size", "activation", "dropout"}


@dataclass(frozen=True, kw_only=True)
class TableSettings(TableOptions, LabelOption, ClassifierSettings):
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
    fewest_steps: ClassVar = 4_000

    objective: str | None = objective_setting()
    multi_label: bool | None = multi_label_setting()
    decimal: str | None = option(
        None,
        "point or comma, if the numbers do not show which marks decimals",
        READING,
        choices=DECIMAL_MARKS,
        metavar="MARK",
    )
    dates: str | None = option(
        None, "day-first or month-first, if the dates do not show it", READING, choices=DATE_ORDERS, metavar="ORDER"
    )
    ignore: str | None = setting(None, "Columns to leave out, with commas between them")
    categories: str | None = setting(None, "Columns to read as categories, though they hold numbers or dates")
    texts: str | None = setting(None, "Columns to read word by word, though their cells are short or repeat")
    averaged: bool = setting(False, "Whether the perceptron keeps the mean of all its weights, and not the last")


class Table(Classifier):
    """Predict a class or a number from a row of numbers, categories and texts."""

    name = "table"
    reader_type = RowReader
    settings_type = TableSettings
    settings: TableSettings

    def __init__(self, settings: TableSettings, config: dict[str, Any]) -> None:
        super().__init__(settings, config)
        self.layout = Layout(**config["layout"] | {"notation": Notation(*config["layout"]["notation"])})
        self.columns = Columns(config["columns"], self.layout)
        self.is_perceptron = settings.arch == "perceptron"
        is_logistic = settings.arch == "linear" and not settings.target_noise and not isinstance(self.targets, Labels)
        self.calibrates = not is_logistic
        if self.is_perceptron:
            self.linear = Hyperplanes(self.columns.size, self.targets.size, float)
        else:
            hidden_layers = settings.layers if settings.arch == "mlp" else 0
            self.network = settings.mlp(self.columns.size, hidden_layers, self.targets.size)

    @classmethod
    def create(cls, settings: TableSettings, examples: Sequence[Case], vectors: WordVectors | None) -> Self:
        layout: Layout = examples[0].input.layout
        cells = [case.label for case in examples]
        several = None if layout.is_regression else gather_labels(cells, settings.multi_label)
        if (layout.is_regression or several) and settings.arch == "perceptron":
            advice = f"use --arch linear, or {'--no-multi-label' if several else '--objective classification'}"
            raise InputError(
                f"the perceptron learns classes, not {'several labels' if several else 'numbers'}; {advice}"
            )
        config = {
            "targets": several or (Quantity if layout.is_regression else Classes).gather(cells),
            "layout": layout._asdict(),
            "columns": Columns.gather([case.input for case in examples]),
        }
        return cls(settings, config)

    def grown_config(self, examples: Sequence[Case]) -> dict[str, Any]:
        old, new = self.config["columns"], Columns.gather([case.input for case in examples])
        values = list(map(extended, old["values"], new["values"]))
        return super().grown_config(examples) | {"columns": old | {"values": values}}

    def adopt(self, base: Self) -> None:
        """A category's new values come before the next category's."""
        super().adopt(base)
        places = self.columns.places_of(base.columns)
        if self.is_perceptron:
            return self.linear.adopt(base.linear, places)
        first = next(module for module in self.network.modules() if isinstance(module, nn.Linear))
        weights = np.zeros(first.weight.shape)
        weights[:, places] = first.weight.numpy()[:, : len(places)]
        first.weight.assign(weights)

    def describe(self) -> str:
        layout = self.layout
        if layout.is_regression:
            kind = "regression (identity and squared error) of"
        else:
            is_sigmoid = self.targets.size == 1 or isinstance(self.targets, Labels)
            output = "a threshold" if self.is_perceptron else "a sigmoid" if is_sigmoid else "a softmax"
            kind = f"classification ({output}) into"
        label = quoted(layout.names[layout.label]) if layout.has_header else f"{layout.label + 1} (there is no header)"
        numbers = [column for column in layout.numbers if column not in layout.dates]
        categories = [column for column in layout.categories if column not in layout.texts]
        kinds = {"numbers": numbers, "dates": layout.dates, "categories": categories, "free text": layout.texts}
        names = {kind: [quoted(layout.names[i]) for i in columns] for kind, columns in kinds.items() if columns}
        read = [f"{kind} in {listing(own, 8)}" for kind, own in names.items()]
        if ignored := [f"{quoted(name)} ({reason})" for name, reason in layout.ignored.items()]:
            read.append(f"leaving out {listing(ignored, 8)}")
        predicted = f"column {label} by {kind} {self.targets.describe()}"
        return f"{'; '.join(read)}. It predicts {predicted}, since {layout.reason}"

    def encoded(self, cases: Sequence[Case]) -> Array:
        return self.columns.encode([case.input for case in cases])

    def outputs(self, xs: Sequence[Array], random: np.random.Generator | None = None) -> Tensor:
        return self.network(plait.tensor(self.columns.vectors(xs)))

    # The perceptron.

    def features(self, xs: Sequence[Array]) -> Iterator[Features]:
        for start in range(0, len(xs), self.group_length):
            vectors = self.columns.vectors(xs[start : start + self.group_length]).astype(float)
            yield from ((slice(None), vector) for vector in vectors)

    def member_outputs(self, xs: Sequence[Array]) -> Array:
        if not self.is_perceptron:
            return super().member_outputs(xs)
        return np.array([list(map(self.linear, self.features(xs)))])

    def learner(self) -> Learner:
        return PerceptronLearner(self) if self.is_perceptron else super().learner()
