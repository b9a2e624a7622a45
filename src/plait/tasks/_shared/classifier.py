"""What the tasks that give one label or number to a whole input share: `classify`, `table` and `image`."""

import math
import os
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

import plait
from plait import Tensor, nn
from plait._arrays import Array
from plait._errors import InputError
from plait._training.descent import Descent, DescentSettings
from plait._training.learner import Learner
from plait._training.metric import Counts, Metric, Scores
from plait._training.reader import Reader, Source
from plait._training.settings import PREDICTING, SCORING, TRAINING, option, setting, threshold_option
from plait._training.task import Task, assign_corner
from plait.formats._folders import files_in
from plait.formats._messages import on_one_line, quoted
from plait.formats._paths import is_path
from plait.formats._tables.cells import cell_of, guarded, label_key
from plait.formats._tables.layout import find_objective
from plait.tasks._shared.mixture import Mixture
from plait.tasks._shared.multilabel import Labels, find_separator
from plait.tasks._shared.targets import Classes, Quantity

_TUNED_ON = 6_000  # At most this many dev examples fit the mixture.
_OF_AN_EPOCH = ("accuracy", "micro_f1", "macro_f1", "log_loss", "rmse", "r2")

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": plait.relu,
    "gelu": plait.gelu,
    "tanh": plait.tanh,
    "sigmoid": plait.sigmoid,
}


@dataclass(frozen=True, kw_only=True)
class AnswerOptions:
    probabilities: bool = option(False, "Add each label's probability", PREDICTING)
    top: int | None = option(None, "Add the K likeliest labels, with probabilities", PREDICTING, least=1, metavar="K")
    threshold: float | None = threshold_option("label whose probability")
    positive: str | None = option(None, "Score precision, recall and f1 for this class", SCORING, metavar="LABEL")


@dataclass(frozen=True, kw_only=True)
class ClassifierSettings(AnswerOptions, DescentSettings):
    layers: int = setting(1, "The hidden layers", least=1, below=100)
    hidden_size: int = setting(128, "The units of a hidden layer", least=1, below=100_000)
    activation: str = setting("relu", ", ".join(ACTIVATIONS), choices=ACTIVATIONS)
    dropout: float = setting(0.0, "Dropout on the hidden units", below=1)

    def mlp(self, inputs: int, hidden_layers: int, outputs: int) -> nn.MLP:
        sizes = [inputs, *[self.hidden_size] * hidden_layers, outputs]
        return nn.MLP(sizes, activation=ACTIVATIONS[self.activation], dropout=self.dropout)


def objective_setting() -> Any:
    help = "classification or regression; without it, as the labels suggest"
    return setting(None, help, choices=("classification", "regression"), commands=TRAINING)


def multi_label_setting() -> Any:
    return setting(None, "Whether an example may have several labels, if that is not clear", commands=TRAINING)


class Case(NamedTuple):
    """An input with its label, if it has one. An input from a folder has its file's `name`."""

    input: Any
    label: str = ""
    name: str | None = None

    @property
    def text(self) -> str | None:
        return self.input if isinstance(self.input, str) else None


class Prepared(NamedTuple):
    """A case that is ready to learn from."""

    x: Any
    target: Any  # A class, a number, or a mark for each label.
    label: str


def label_of(value: Any) -> str:
    """Labels are text, on one line. Their kind of cell tells whether Python gave a number."""
    cell = cell_of(value)
    return type(cell)(" ".join(cell.split()))


def named_by_files(cases: Iterator[Case], source: Source) -> Iterator[Case]:
    """Those of a folder of classes get their files' names."""
    if not is_path(source) or not os.path.isdir(source):
        return cases
    return (case._replace(name=name.as_posix()) for case, name in zip(cases, files_in(source), strict=True))


def targets_of(config: Mapping[str, Any]) -> Classes | Quantity:
    return (
        Labels(**config) if "separator" in config else Classes(**config) if "labels" in config else Quantity(**config)
    )


class CaseReader(Reader[Case]):
    fewest_held_out = 5

    def stratum(self, example: Case) -> str | None:
        return label_key(example.label)

    def flaw(self, example: Case) -> str | None:
        return None if example.label else "with no label"

    def labels(self, example: Case) -> Iterable[tuple[str, bool]]:
        targets = self.task.targets
        labels = targets.parts(example.label) if isinstance(targets, Labels) else [example.label]
        return [(label, targets.target(label) >= 0) for label in labels] if isinstance(targets, Classes) else ()


class ClassifierMetric(Metric[Any]):
    """In training its examples are `Prepared`s, and otherwise `Case`s."""

    def count_group(self, examples: list[Any]) -> Iterable[Counts]:
        task: Classifier = self.task
        xs = [example.x for example in examples] if self.in_training else task.encoded(examples)
        return task.targets.counts([example.label for example in examples], task.mixture(task.member_outputs(xs)))

    def scores(self, counts: Counter[Any]) -> Scores:
        scores: Scores = self.task.targets.scores(counts, self.options.positive)
        return {name: scores[name] for name in _OF_AN_EPOCH if name in scores} if self.in_training else scores

    def main(self, counts: Counter[Any]) -> str:
        return "f1" if self.options.positive else super().main(counts)

    def score_of(self, name: str, counts: Counter[Any]) -> float:
        return float(self.task.targets.main_score(counts, self.options.positive))

    def quality(self, scores: Mapping[str, float]) -> float:
        return -scores["rmse"] if "rmse" in scores else scores.get("accuracy", scores.get("micro_f1", 0))

    def doubt(self, counts: Counts) -> float:
        """The surprisal of the label, or how far off the number is."""
        return -super().doubt(counts) if isinstance(self.task.targets, Quantity) else counts.get("surprisal", math.inf)


class ClassifierLearner(Learner):
    def prepare(self, examples: Sequence[Case], dev: Sequence[Case]) -> tuple[list[Prepared], list[Prepared]]:
        self.start(prepared := self._prepared(examples))
        return prepared, self._prepared(dev)

    def start(self, examples: Sequence[Prepared]) -> None:
        """Fits whatever must come before the first epoch."""

    def _prepared(self, cases: Sequence[Case]) -> list[Prepared]:
        task = self.task
        xs = (x for group in task.groups(cases) for x in task.encoded(group))
        target = task.targets.marks if isinstance(task.targets, Labels) else task.targets.target
        return [Prepared(x, target(case.label), case.label) for x, case in zip(xs, cases, strict=True)]

    def tune(self, dev: Sequence[Prepared]) -> None:
        task, some = self.task, dev[:: 1 + len(dev) // _TUNED_ON]
        if not some or not task.calibrates or (isinstance(task.targets, Quantity) and len(task.mixture.shares) == 1):
            return
        each = [task.member_outputs([example.x for example in group]) for group in task.groups(some)]
        outputs, targets = np.concatenate(each, axis=1), np.array([example.target for example in some])
        if isinstance(task.targets, Labels):
            task.mixture.fit_to_marks(outputs, targets)
            task.targets.fit_thresholds(task.mixture(outputs), targets)
        elif isinstance(task.targets, Quantity):
            task.mixture.fit_to_numbers(outputs, targets)
        else:
            task.mixture.fit(outputs, targets)


class ClassifierDescent(ClassifierLearner, Descent):
    pass


class Classifier(Task[Case]):
    """A subclass reads `Case`s, and says how their inputs become outputs."""

    metric_type: type[Metric[Any]] = ClassifierMetric
    group_length = 256
    calibrates = True
    settings: Any

    def __init__(self, settings: Any, config: dict[str, Any]) -> None:
        super().__init__(settings, config)
        self.targets, self.mixture = targets_of(config["targets"]), Mixture(1)

    def labels_known(self) -> list[Any]:
        return list(self.targets.values)

    def grown_config(self, examples: Sequence[Case]) -> dict[str, Any]:
        if isinstance(self.targets, Quantity):
            return dict(self.config)
        cells = [case.label for case in examples]
        new = [cell for cell in cells if self.targets.target(cell) < 0 and not isinstance(self.targets, Labels)]
        is_several = bool(new) and find_separator({*cells, *self.targets.labels}, None) is not None
        if is_several or (len(set(new)) > 2 and find_objective("", new, None)[0]):
            kind = "several labels to an example" if is_several else "measurements"
            raise InputError(
                f"the base gives one class, but the data has {kind}, such as {quoted(new[0])}; leave --base out"
            )
        return dict(self.config) | {"targets": self.targets.grown(cells)}

    def adopt(self, base: Self) -> None:
        """Where two classes have become more, their one output becomes one for each."""
        super().adopt(base)
        layers = {prefix: module for prefix, module in self._modules() if isinstance(module, nn.Linear)}
        for prefix, old in base._modules():
            if isinstance(old, nn.Linear) and old.out_features == 1 < layers[prefix].out_features:
                for own, theirs in zip(layers[prefix].parameters(), old.parameters(), strict=True):
                    assign_corner(own, np.concatenate([-theirs.numpy(), theirs.numpy()]) / 2)

    @abstractmethod
    def encoded(self, cases: Sequence[Case]) -> Any:
        """A sequence of each one's input, in the form that the network takes."""

    @abstractmethod
    def outputs(self, xs: Sequence[Any], random: np.random.Generator | None = None) -> Tensor:
        """`[len(xs), targets.size]` or, of several networks, `[len(xs), networks, targets.size]`.

        Training passes `random`.
        """

    def member_outputs(self, xs: Sequence[Any]) -> Array:
        """`[members, len(xs), targets.size]`: the outputs of each member of the mixture.

        Most tasks have one member, which is their network or the mean of their networks.
        """
        return np.asarray(self.outputs(xs).numpy().reshape(len(xs), -1, self.targets.size).mean(axis=1)[None])

    # Training.

    def learner(self) -> Learner:
        return ClassifierDescent(self)

    def batch_loss(self, batch: Sequence[Prepared], random: np.random.Generator) -> Tensor:
        return self.loss_of(self.outputs([example.x for example in batch], random), batch, random)

    def loss_of(self, outputs: Tensor, batch: Sequence[Prepared], random: np.random.Generator) -> Tensor:
        """Of several networks, each learns alone, and this is the mean of their losses."""
        outputs = outputs.reshape(-1, self.targets.size)
        networks = len(outputs) // len(batch)
        targets = np.repeat([example.target for example in batch], networks, axis=0)
        return self.targets.loss(outputs, targets, self.settings.target_noise, random) / networks

    # Answers.

    def records(self, inputs: Sequence[Case], options: Any) -> list[dict[str, Any]]:
        return list(self.targets.records(self.values_of(inputs), options))

    def cell(self, record: dict[str, Any]) -> Any:
        answer = super().cell(record)
        return ",".join(map(cell_of, answer)) if isinstance(answer, list) else answer

    def table_rows(self, record: dict[str, Any] | None, options: Any) -> list[dict[str, Any]]:
        [row], asked = super().table_rows(record, options), ["top", "probabilities", "explain"]
        extras = self._extras(record, options) if record else {}
        return [
            row | {name: "; ".join(self._cells(extras.get(name))) for name in asked if getattr(options, name, None)}
        ]

    def _extras(self, record: dict[str, Any], options: Any) -> dict[str, Any]:
        """What was asked for beside the answer, by its option."""
        extras = {"top": dict(zip(record["labels"], record["confidences"], strict=True))} if options.top else {}
        extras |= {"probabilities": record["probabilities"]} if options.probabilities and not options.top else {}
        return extras | (
            {"explain": [(own["word"], own["share"]) for own in record["words"]]} if "words" in record else {}
        )

    def predict(self, inputs: Sequence[Case], options: Any) -> list[Any]:
        """A label, a list of them or a number; or a tuple of the file's name, that, and whatever else was asked for."""
        answers = []
        for case, record in zip(inputs, self.records(inputs, options), strict=True):
            fields = [case.name] * (case.name is not None) + [next(iter(record.values()))]
            fields += self._extras(record, options).values()
            answers.append(tuple(fields) if len(fields) > 1 else fields[0])
        return answers

    def printed(self, answered: Iterable[tuple[Any, Any]], options: Any) -> Iterator[str]:
        for _, answer in answered:
            if isinstance(answer, tuple):
                yield "\t".join(guarded(cell) for field in answer for cell in self._cells(field))
            else:
                yield on_one_line(*self._cells(answer))

    def _cells(self, field: Any) -> list[str]:
        match field:
            case dict():
                return [f"{cell_of(label)}={probability:.6f}" for label, probability in field.items()]
            case [tuple(), *_]:
                return [f"{word}={share:+.3f}" for word, share in field]
            case list():
                return [",".join(map(cell_of, field))]
        return [f"{field:.10g}" if isinstance(field, float) and isinstance(self.targets, Quantity) else cell_of(field)]

    def values_of(self, cases: Sequence[Case]) -> Array:
        return self.mixture(self.member_outputs(self.encoded(cases)))
