"""What the tasks that give one label or number to a whole input share: `classify`, `table` and `image`."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import plait
from plait import Tensor
from plait._arrays import Array
from plait._training.descent import Descent, DescentSettings
from plait._training.reader import Reader
from plait._training.settings import Options, setting
from plait._training.task import Evidence, Learner, Scores, Task
from plait.formats._tables.cells import cell_of, guarded, label_key
from plait.formats._text import on_one_line
from plait.tasks._mixture import Mixture
from plait.tasks._targets import Classes, Judged, Quantity

_TUNED_ON = 2_500  # At most this many dev examples fit the mixture.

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


@dataclass(frozen=True, kw_only=True)
class ClassifierOptions(Options):
    probabilities: bool = setting(False, "Whether predict adds each label's probability")
    positive: str | None = setting(None, "The class whose precision, recall and F1 are the main ones")


class Case(NamedTuple):
    """An input with its label, if it has one. An input from a folder has its file's `name`."""

    input: Any
    label: str = ""
    name: str | None = None


class Lesson(NamedTuple):
    """A case that is ready to learn from."""

    x: Any
    target: float
    label: str


def label_of(value: Any) -> str:
    """Labels are text, on one line. Their kind of cell tells whether Python gave a number."""
    cell = cell_of(value)
    return type(cell)(" ".join(cell.split()))


class CaseReader(Reader[Case]):
    def flaw(self, example: Case) -> str | None:
        return None if example.label else "with no label"

    def labels(self, example: Case) -> Iterable[tuple[str, bool]]:
        targets = self.task.targets
        return [(example.label, targets.target(example.label) >= 0)] if isinstance(targets, Classes) else ()


class Classifier(Task[Case, Any]):
    """A subclass reads `Case`s, and says how their inputs become outputs."""

    options_type = ClassifierOptions
    fewest_held_out = 5
    group_length = 256
    settings: ClassifierSettings

    def __init__(self, settings: ClassifierSettings, vocabularies: dict[str, Any]) -> None:
        super().__init__(settings, vocabularies)
        targets = vocabularies["targets"]
        self.targets: Classes | Quantity = Classes(**targets) if "labels" in targets else Quantity(**targets)
        self.mixture = Mixture(1)
        self.calibrates = "labels" in targets and settings.target_noise > 0  # That noise makes a network too unsure.

    @abstractmethod
    def encode(self, inputs: Sequence[Any]) -> Iterable[Any]:
        """Each input in the form that the network takes."""

    @abstractmethod
    def outputs(self, xs: Sequence[Any], random: np.random.Generator | None = None) -> Tensor:
        """`[len(xs), targets.size]` or, of several networks, `[len(xs), networks, targets.size]`.

        Training passes `random`.
        """

    def opinions(self, xs: Sequence[Any]) -> Array:
        """`[members, len(xs), targets.size]`: the outputs of each member of the mixture.

        Most tasks have one member, which is their network or the mean of their networks.
        """
        return np.asarray(self.outputs(xs).numpy().reshape(len(xs), -1, self.targets.size).mean(axis=1)[None])

    # Training.

    @classmethod
    def stratum(cls, example: Case) -> str | None:
        return label_key(example.label)

    def prepare(self, examples: Sequence[Case], dev: Sequence[Case]) -> tuple[list[Lesson], list[Lesson]]:
        return self._lessons(examples), self._lessons(dev)

    def _lessons(self, cases: Sequence[Case]) -> list[Lesson]:
        xs = (x for group in self.groups(cases) for x in self.encode([case.input for case in group]))
        return [Lesson(x, self.targets.target(case.label), case.label) for x, case in zip(xs, cases, strict=True)]

    def learner(self) -> Learner[Lesson]:
        return Descent(self, self.loss, self.settings)

    def loss(self, batch: Sequence[Lesson], random: np.random.Generator) -> Tensor:
        return self.loss_of(self.outputs([lesson.x for lesson in batch], random), batch, random)

    def loss_of(self, outputs: Tensor, batch: Sequence[Lesson], random: np.random.Generator) -> Tensor:
        """Of several networks, each learns alone, and this is the mean of their losses."""
        outputs = outputs.reshape(-1, self.targets.size)
        networks = len(outputs) // len(batch)
        targets = np.repeat([lesson.target for lesson in batch], networks)
        return self.targets.loss(outputs, targets, self.settings.target_noise, random) / networks

    def tune(self, dev: Sequence[Lesson]) -> None:
        if self.calibrates:
            some = dev[:: 1 + len(dev) // _TUNED_ON]
            opinions = [self.opinions([lesson.x for lesson in group]) for group in self.groups(some)]
            self.mixture.fit(np.concatenate(opinions, axis=1), np.array([lesson.target for lesson in some]))

    def validate(self, examples: Sequence[Lesson], options: ClassifierOptions) -> Scores:
        def judged(group: list[Lesson]) -> Judged:
            xs, _, labels = zip(*group, strict=True)
            return [(labels, self.mixture(self.opinions(xs)))]

        scores = self.targets.scores(self.over_groups(judged, examples), None)
        return {name: scores[name] for name in ("accuracy", "log_loss", "rmse", "r2") if name in scores}

    def merit(self, scores: Scores) -> float:
        return scores["accuracy"] if "accuracy" in scores else -scores["rmse"]

    # Answers and scores.

    def predict(self, inputs: Sequence[Case], options: ClassifierOptions) -> list[Any]:
        """A label or a number; or a tuple of the file's name, if it has one, that, and any probabilities."""
        answers = self.targets.answers(self.values_of(inputs), options.probabilities)
        return [
            answer if case.name is None else (case.name, *answer) if options.probabilities else (case.name, answer)
            for case, answer in zip(inputs, answers, strict=True)
        ]

    def write(self, answer: Any, options: ClassifierOptions) -> str:
        if isinstance(self.targets, Quantity):
            return f"{answer:.10g}"
        if not isinstance(answer, tuple):
            return on_one_line(cell_of(answer))
        fields = list(answer)
        if options.probabilities:
            fields += [f"{cell_of(label)}={probability:.6f}" for label, probability in fields.pop().items()]
        return "\t".join(guarded(cell_of(field)) for field in fields)

    def score(self, examples: Iterable[Case], options: ClassifierOptions) -> Scores:
        return self.targets.scores(self._judged(examples), options.positive)

    def evidence(self, examples: Iterable[Case], options: ClassifierOptions) -> Evidence:
        return self.targets.evidence(self._judged(examples), options.positive)

    def _judged(self, cases: Iterable[Case]) -> Judged:
        return (([case.label for case in group], self.values_of(group)) for group in self.groups(cases))

    def values_of(self, cases: Sequence[Case]) -> Array:
        return self.mixture(self.opinions(list(self.encode([case.input for case in cases]))))
