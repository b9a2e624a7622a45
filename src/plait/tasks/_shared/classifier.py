"""What the tasks that give one label or number to a whole input share: `classify`, `table` and `image`."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import plait
from plait import Tensor, nn
from plait._arrays import Array
from plait._training.descent import Descent, DescentSettings
from plait._training.learner import Learner
from plait._training.metric import Counts, Metric, Scores
from plait._training.reader import Reader
from plait._training.settings import PREDICTING, SCORING, option, setting
from plait._training.task import Task
from plait.formats._messages import on_one_line
from plait.formats._tables.cells import cell_of, guarded, label_key
from plait.tasks._shared.mixture import Mixture
from plait.tasks._shared.targets import Classes, Quantity

_TUNED_ON = 2_500  # At most this many dev examples fit the mixture.
_OF_AN_EPOCH = ("accuracy", "log_loss", "rmse", "r2")

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": plait.relu,
    "gelu": plait.gelu,
    "tanh": plait.tanh,
    "sigmoid": plait.sigmoid,
}


@dataclass(frozen=True, kw_only=True)
class ClassifierSettings(DescentSettings):
    layers: int = setting(1, "The hidden layers", least=1, below=100)
    hidden_size: int = setting(128, "The units of a hidden layer", least=1, below=100_000)
    activation: str = setting("relu", ", ".join(ACTIVATIONS), choices=ACTIVATIONS)
    dropout: float = setting(0.0, "Dropout on the hidden units", below=1)
    probabilities: bool = option(False, "Add each label's probability", PREDICTING)
    positive: str | None = option(None, "Score precision, recall and f1 for this class", SCORING, metavar="LABEL")

    def mlp(self, inputs: int, hidden_layers: int, outputs: int) -> nn.MLP:
        sizes = [inputs, *[self.hidden_size] * hidden_layers, outputs]
        return nn.MLP(sizes, activation=ACTIVATIONS[self.activation], dropout=self.dropout)


class Case(NamedTuple):
    """An input with its label, if it has one. An input from a folder has its file's `name`."""

    input: Any
    label: str = ""
    name: str | None = None


class Prepared(NamedTuple):
    """A case that is ready to learn from."""

    x: Any
    target: float
    label: str


def label_of(value: Any) -> str:
    """Labels are text, on one line. Their kind of cell tells whether Python gave a number."""
    cell = cell_of(value)
    return type(cell)(" ".join(cell.split()))


class CaseReader(Reader[Case]):
    fewest_held_out = 5

    def stratum(self, example: Case) -> str | None:
        return label_key(example.label)

    def flaw(self, example: Case) -> str | None:
        return None if example.label else "with no label"

    def labels(self, example: Case) -> Iterable[tuple[str, bool]]:
        targets = self.task.targets
        return [(example.label, targets.target(example.label) >= 0)] if isinstance(targets, Classes) else ()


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
        return scores["accuracy"] if "accuracy" in scores else -scores["rmse"]


class ClassifierLearner(Learner):
    def prepare(self, examples: Sequence[Case], dev: Sequence[Case]) -> tuple[list[Prepared], list[Prepared]]:
        self.start(prepared := self._prepared(examples))
        return prepared, self._prepared(dev)

    def start(self, examples: Sequence[Prepared]) -> None:
        """Fits whatever must come before the first epoch."""

    def _prepared(self, cases: Sequence[Case]) -> list[Prepared]:
        task = self.task
        xs = (x for group in task.groups(cases) for x in task.encoded(group))
        return [Prepared(x, task.targets.target(case.label), case.label) for x, case in zip(xs, cases, strict=True)]

    def tune(self, dev: Sequence[Prepared]) -> None:
        task, some = self.task, dev[:: 1 + len(dev) // _TUNED_ON]
        if task.calibrates:
            outputs = [task.member_outputs([example.x for example in group]) for group in task.groups(some)]
            task.mixture.fit(np.concatenate(outputs, axis=1), np.array([example.target for example in some]))


class ClassifierDescent(ClassifierLearner, Descent):
    pass


class Classifier(Task[Case]):
    """A subclass reads `Case`s, and says how their inputs become outputs."""

    metric_type: type[Metric[Any]] = ClassifierMetric
    group_length = 256
    settings: ClassifierSettings

    def __init__(self, settings: ClassifierSettings, config: dict[str, Any]) -> None:
        super().__init__(settings, config)
        targets = config["targets"]
        self.targets: Classes | Quantity = Classes(**targets) if "labels" in targets else Quantity(**targets)
        self.mixture = Mixture(1)
        self.calibrates = "labels" in targets and settings.target_noise > 0  # That noise makes a network too unsure.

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
        targets = np.repeat([example.target for example in batch], networks)
        return self.targets.loss(outputs, targets, self.settings.target_noise, random) / networks

    # Answers.

    def predict(self, inputs: Sequence[Case], options: ClassifierSettings) -> list[Any]:
        """A label or a number; or a tuple of the file's name, if it has one, that, and any probabilities."""
        answers = self.targets.answers(self.values_of(inputs), options.probabilities)
        return [
            answer if case.name is None else (case.name, *answer) if options.probabilities else (case.name, answer)
            for case, answer in zip(inputs, answers, strict=True)
        ]

    def printed(self, answered: Iterable[tuple[Any, Any]], options: ClassifierSettings) -> Iterator[str]:
        return ("" if case is None else self._line(answer, options) for case, answer in answered)

    def _line(self, answer: Any, options: ClassifierSettings) -> str:
        if isinstance(self.targets, Quantity):
            return f"{answer:.10g}"
        if not isinstance(answer, tuple):
            return on_one_line(cell_of(answer))
        fields = list(answer)
        if options.probabilities:
            fields += [f"{cell_of(label)}={probability:.6f}" for label, probability in fields.pop().items()]
        return "\t".join(guarded(cell_of(field)) for field in fields)

    def values_of(self, cases: Sequence[Case]) -> Array:
        return self.mixture(self.member_outputs(self.encoded(cases)))
