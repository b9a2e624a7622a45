"""The contract between a task and the training loop, the model file and the commands."""

import dataclasses
import itertools
import math
from abc import ABC, abstractmethod
from collections import UserDict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, Self, TypeVar

import numpy as np

import plait
from plait import nn
from plait._arrays import Array, Arrays
from plait._errors import InputError
from plait._ranks import team
from plait._training.fitted import Fitted
from plait._training.reader import Data, Reader
from plait._training.settings import Options, Settings, unknown
from plait.formats import WordVectors
from plait.formats._arpa import Arpa
from plait.formats._arrivals import groups_of
from plait.formats._tables.sheet import Columns

Example = TypeVar("Example")
Answer = TypeVar("Answer")
Result = TypeVar("Result")
Learnt = TypeVar("Learnt", contravariant=True)

Scores = dict[str, float]

_GROUP_SIZE = 10_000
_MOST_DEFAULT_EPOCHS = 300


def percentage(sums: Array) -> Array:
    return np.asarray(100 * sums[:, 0] / np.maximum(sums[:, 1], 1))


class Evidence(NamedTuple):
    """A task's main score, in a form that can be computed again for any resample of the examples."""

    measure: str
    counts: Sequence[Sequence[float]]
    """For each example, numbers that add up over examples, such as how many words are right and how many it has."""
    figure: Callable[[Array], Array] = percentage
    """The score for each row of summed counts."""
    basis: str = ""
    """What the score rests on, such as how many words are unknown. Two scores compare fairly only if it is the same."""


class Learner(Protocol[Learnt]):
    """Whatever changes a task's weights: gradient descent, the perceptron's rule, or counting."""

    def learn(self, batch: Sequence[Learnt], progress: float, random: np.random.Generator) -> float:
        """Learns from one batch and returns its summed loss. `progress` is the share of the budget that is spent."""

    def state_dict(self) -> Arrays:
        """What a checkpoint must hold, beside the task's weights, to go on exactly."""

    def load_state_dict(self, state: Arrays, /) -> None: ...


class Task(nn.Module, ABC, Generic[Example, Answer]):
    """A reader, a network, a way to learn, a decoder and a score. Its weights are its `state_dict()`."""

    name: ClassVar[str]
    architectures: ClassVar[Mapping[str, Mapping[str, Any]]]
    """For each `--arch`, the settings that differ from their fields' defaults, with `epochs`. The default is first."""
    reader: ClassVar[type[Reader[Any]]]
    settings_type: ClassVar[type[Settings]] = Settings
    options_type: ClassVar[type[Options]] = Options
    unused: ClassVar[Mapping[str, Collection[str]]] = {}
    """For an `--arch`, the settings that mean nothing to it."""
    takes_vectors: ClassVar[bool] = False
    with_encoder: ClassVar[Mapping[str, Any]] = {}
    """The defaults that differ when the setting `encoder` names a pretrained one."""
    on_ranks: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    """For an `--arch` with no encoder, the defaults that differ on several ranks. `batch_size` is that of each."""
    inferred: ClassVar[Collection[str]] = ()
    """The settings that `create` chooses to suit the data, unless they are given. A resumed run keeps its own."""
    fewest_steps: ClassVar[int] = 0
    """A small data set gets more epochs by default, so that training takes about this many steps."""
    fewest_held_out: ClassVar[int] = 1
    """If a tenth of the examples is less, none are held out, since so few would choose an epoch by chance."""
    held_together: ClassVar[int] = 1
    """The examples of a running text are held out in runs of this many, so that they keep their context."""
    group_length: ClassVar[int] = 64
    """Prediction holds one group of inputs at a time, so its memory does not grow with the file."""

    def __init__(self, settings: Settings, vocabularies: dict[str, Any]) -> None:
        """Builds the untrained network. `vocabularies` is what it needs to know of the data, in JSON's types."""
        self.settings = settings
        self.vocabularies = UserDict(vocabularies)  # Module would search a plain dict's every word for parameters.

    @classmethod
    def collect(cls, examples: Iterable[Example]) -> list[Any]:
        """What stands for the training examples while training lasts. A task may keep them on disk."""
        return list(examples)

    @classmethod
    def needs_dev(cls, settings: Any) -> bool:
        """If not, and no dev data is given, nothing is held out and the last epoch is kept."""
        return True

    @classmethod
    def stratum(cls, example: Example) -> Hashable:
        """Holding out leaves an example of each stratum, such as each class, for training."""
        return None

    @classmethod
    @abstractmethod
    def create(cls, settings: Any, examples: Sequence[Example], vectors: WordVectors | None) -> Self:
        """Gathers the vocabularies of the training examples, and builds the untrained network."""

    def prepare(self, examples: Sequence[Example], dev: Sequence[Example]) -> tuple[Sequence[Any], Sequence[Any]]:
        """The training and dev examples in the form that every epoch uses, such as with their words numbered."""
        return examples, dev

    @classmethod
    def amount(cls, examples: Sequence[Any]) -> int:
        """What the loss and the speed are counted by: examples, or such as their words."""
        return len(examples)

    def tally(self, examples: Sequence[Any]) -> str:
        """How much was read for training."""
        return f"{len(examples):,} examples"

    @abstractmethod
    def describe(self) -> str:
        """What the vocabularies hold, such as `5 labels, 16,581 words`."""

    @abstractmethod
    def learner(self) -> Learner[Any]:
        """A fresh learner for this network: for most tasks, `Descent` on a loss."""

    @abstractmethod
    def predict(self, inputs: Sequence[Any], options: Any) -> list[Answer]:
        """One answer for each input of a group."""

    @abstractmethod
    def score(self, examples: Iterable[Example], options: Any) -> Scores:
        """The task's measures, with shares from 0 to 100."""

    def evidence(self, examples: Iterable[Example], options: Any) -> Evidence:
        """What `compare` resamples. Unless a task says otherwise, it is each example's own first score."""
        each = plait.map(lambda example: self.score([example], options), examples)
        measure = next(iter(each[0]))
        return Evidence(measure, [(scores[measure] / 100, 1) for scores in each])

    def tune(self, dev: Sequence[Any]) -> None:
        """Fits what the training examples cannot teach, such as a mixture's shares, before each epoch is scored."""

    def validate(self, examples: Sequence[Any], options: Any) -> Scores:
        """The scores that training shows and records for each epoch."""
        return self.score(examples, options)

    @abstractmethod
    def merit(self, scores: Scores) -> float:
        """The figure that chooses the best epoch, from the scores of `validate`; higher is better."""

    def converged(self, loss: float) -> bool:
        """Whether an epoch with this loss leaves nothing to learn. Training then stops, and keeps it."""
        return False

    def conclude(self, history: Sequence[Mapping[str, Any]], everything: Sequence[Any] | None) -> str | None:
        """Has the last word, with the best epoch's weights in place, and may return a line to report.

        If examples were held out, `everything` is those and the rest, from which a quick learner may learn afresh.
        """
        return None

    def write(self, answer: Answer, options: Any) -> str:
        """What `plait predict` prints for an answer, less the last line feed."""
        return str(answer)

    def printed(self, answered: Iterable[tuple[Any, Any]], options: Any) -> Iterator[str]:
        """All that `plait predict` prints, for a task that needs more than `write`, such as a heading."""
        return ("" if item is None else self.write(answer, options) for item, answer in answered)

    def generate(self, prompt: str, options: Mapping[str, Any]) -> Iterator[Any]:
        raise InputError(f"a model for {self.name} cannot generate; train one for lm or handwriting")

    def word_vectors(self) -> WordVectors | None:
        """Its embeddings, if it has any."""
        return None

    def arpa(self) -> Arpa | None:
        """Its n-gram language model, if it has one."""
        return None

    def size(self, example: Any) -> int:
        """Roughly how many words an input is worth, so that very long ones are not predicted together."""
        return 1

    def batches(self, examples: Sequence[Any], random: np.random.Generator) -> Sequence[Sequence[Any]]:
        """One epoch's batches."""
        shuffled = [examples[i] for i in random.permutation(len(examples)).tolist()]
        size = self.settings.batch_length(len(examples))
        return [shuffled[start : start + size] for start in range(0, len(shuffled), size)]

    # The rest is the same for every task.

    @classmethod
    def configure(cls, given: Mapping[str, Any], amount: int | None = None) -> Settings:
        """The user's settings over the architecture's defaults. Minutes replace the default number of epochs."""
        arch = str(given.get("arch") or next(iter(cls.architectures)))
        if arch not in cls.architectures:
            raise unknown(f"{cls.name} architecture", arch, cls.architectures)
        defaults = {**cls.architectures[arch], **(cls.with_encoder if given.get("encoder") else {})}
        if given.get("minutes") is not None:
            del defaults["epochs"]
        chosen = {name: value for name, value in given.items() if value is not None}
        settings = cls.settings_type.parse({**defaults, **chosen, "arch": arch})
        if "batch_size" in (idle := cls.unused.get(arch, ())):  # Such a learner takes all the examples at once.
            settings = dataclasses.replace(settings, batch_size="all")
        if settings.minutes == 0:
            raise InputError("minutes must be above 0")
        if amount and settings.epochs and "epochs" not in chosen:
            enough = min(math.ceil(cls.fewest_steps / settings.steps_in_epoch(amount)), _MOST_DEFAULT_EPOCHS)
            if "batch_size" not in idle and enough > settings.epochs:
                return dataclasses.replace(settings, epochs=enough)
        return settings

    @classmethod
    def descends(cls, settings: Settings) -> bool:
        """Whether it learns with an optimiser, which is what several ranks can share."""
        return hasattr(settings, "optimizer") and "optimizer" not in cls.unused.get(settings.arch, ())

    def state_dict(self) -> Arrays:
        """What training never changes is not copied: pretrained vectors can be most of a model."""
        learning = {key for key, parameter in self._keyed_parameters().items() if parameter.requires_grad}
        weights = {key: view.copy() if key in learning else view for key, view in self._views().items()}
        fitted = {
            f"{name}.{key}": _snapshot(array)
            for name, part in self._fitted().items()
            for key, array in part.arrays().items()
        }
        return weights | fitted

    def load_state_dict(self, state: Mapping[str, Any], strict: bool = True) -> None:
        rest = dict(state)
        for name, part in self._fitted().items():
            part.load_arrays({key: _snapshot(rest.pop(f"{name}.{key}")) for key in part.arrays()})
        super().load_state_dict(rest, strict)

    def _fitted(self) -> dict[str, Fitted]:
        return {name: part for name, part in vars(self).items() if isinstance(part, Fitted)}

    @property
    def columns_read(self) -> Columns:
        """Those of the training data, if that had columns."""
        return Columns(**self.vocabularies.get("columns_read", {}))

    def choose(self, given: Mapping[str, Any]) -> Options:
        """The options of one call. One that is a setting too is, unless it is given, as it was in training."""
        names = self.options_type.names() & self.settings.names() - {"text", "label"}  # `columns_read` has those.
        return self.options_type.parse({**{name: getattr(self.settings, name) for name in names}, **given})

    def groups(self, inputs: Iterable[Any]) -> Iterator[list[Any]]:
        """The inputs in order, in groups that are big enough to batch well and small enough to hold."""
        group, size = [], 0
        for item in inputs:
            group.append(item)
            size += self.size(item)
            if len(group) == self.group_length or size >= _GROUP_SIZE:
                yield group
                group, size = [], 0
        if group:
            yield group

    def over_groups(self, work: Callable[[list[Any]], Iterable[Result]], examples: Iterable[Any]) -> Iterator[Result]:
        """What `work` gives for each group, end to end. While several ranks train, each takes a stretch of them."""
        ranks = team.get()
        if ranks.count == 1:
            return itertools.chain.from_iterable(map(work, self.groups(examples)))
        listed = list(examples)
        own = listed[len(listed) * ranks.rank // ranks.count : len(listed) * (ranks.rank + 1) // ranks.count]
        return itertools.chain(*ranks.gather([result for group in self.groups(own) for result in work(group)]))

    def in_groups(
        self, loss: Callable[[Any, np.random.Generator], plait.Tensor]
    ) -> Callable[[Sequence[Any], np.random.Generator], Iterator[plait.Tensor]]:
        """The loss of a batch as a term for each group, so that long examples are not in memory together."""
        return lambda batch, random: (
            plait.add_n([loss(item, random) for item in group]) for group in self.groups(batch)
        )

    def answered(self, data: Data, options: Options) -> Iterator[tuple[Any, Answer | None]]:
        """Each input, with its answer, as soon as a group is full or nothing more has arrived."""

        def inputs() -> Iterator[Any]:  # Opening the data waits for it too.
            yield from self.reader(options, self).inputs(data)

        def size(item: Any) -> int:
            return 0 if item is None else self.size(item)

        for group in groups_of(inputs(), self.group_length, size, _GROUP_SIZE):
            with plait.no_grad():
                filled = [item for item in group if item is not None]
                answers = iter(self.predict(filled, options) if filled else ())
            yield from ((item, None if item is None else next(answers)) for item in group)


def _snapshot(array: Array) -> Array:
    return array.copy() if array.flags.writeable else array
