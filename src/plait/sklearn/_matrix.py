"""The task that the MLP estimators train. Its inputs are rows of a matrix, and it has no command or model file."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

import plait
from plait import Tensor, nn
from plait._arrays import Array
from plait._training.settings import setting
from plait.formats import WordVectors
from plait.tasks._shared.classifier import (
    ACTIVATIONS,
    Case,
    CaseReader,
    Classifier,
    ClassifierMetric,
    ClassifierSettings,
)


class Problem(NamedTuple):
    """What all the examples share."""

    matrix: Any  # Dense or sparse.
    hidden_sizes: list[int]
    targets: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class MatrixSettings(ClassifierSettings):
    architectures: ClassVar = {"mlp": {"epochs": 200}}

    tol: float = setting(0.0, "A smaller fall in the loss on dev is no gain")


class MatrixReader(CaseReader):
    def read(self, source: Any) -> Iterable[Case]:
        return list(source)

    def stratum(self, example: Case) -> str | None:
        return example.label if "labels" in example.input[0].targets else None


class _ByLoss(ClassifierMetric):
    def quality(self, scores: Mapping[str, float]) -> float:
        loss, tolerance = scores["log_loss"] if "log_loss" in scores else 1 - scores["r2"], self.options.tol
        return float(-(loss // tolerance if tolerance else loss))


class Matrix(Classifier):
    """An example's input is the `Problem` and the number of its row."""

    name = "matrix"
    metric_type = _ByLoss
    reader_type = MatrixReader
    settings_type = MatrixSettings
    settings: MatrixSettings

    def __init__(self, settings: MatrixSettings, problem: Problem) -> None:
        super().__init__(settings, {"targets": problem.targets})
        self.matrix = problem.matrix
        sizes = [self.matrix.shape[1], *problem.hidden_sizes, self.targets.size]
        self.network = nn.MLP(sizes, activation=ACTIVATIONS[settings.activation], dropout=settings.dropout)

    @classmethod
    def create(cls, settings: MatrixSettings, examples: Sequence[Case], vectors: WordVectors | None) -> Self:
        return cls(settings, examples[0].input[0])

    def describe(self) -> str:
        return f"{self.matrix.shape[1]:,} features, {self.targets.describe()}"

    def encoded(self, cases: Sequence[Case]) -> list[int]:
        return [case.input[1] for case in cases]

    def outputs(self, xs: Sequence[int], random: np.random.Generator | None = None) -> Tensor:
        return self.network(plait.tensor(dense(self.matrix[list(xs)])))


def dense(rows: Any) -> Array:
    return np.asarray(rows if isinstance(rows, np.ndarray) else rows.toarray())
