"""The contract between a task and the training loop, the model file and the commands."""

import dataclasses
import os
from abc import ABC, abstractmethod
from collections import UserDict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

import plait
from plait import nn
from plait._errors import InputError
from plait._training.settings import Options, Settings, unknown
from plait.formats import WordVectors
from plait.formats._text import FilePath

if TYPE_CHECKING:
    from typing_extensions import TypeIs

Example = TypeVar("Example")
Answer = TypeVar("Answer")
Learnt = TypeVar("Learnt", contravariant=True)

Data = FilePath | Iterable[Any]
Arrays = dict[str, NDArray[Any]]
Scores = dict[str, float]

_GROUP_SIZE = 10_000


def is_path(data: object) -> "TypeIs[FilePath]":
    return isinstance(data, str | os.PathLike)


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
    settings_type: ClassVar[type[Settings]] = Settings
    options_type: ClassVar[type[Options]] = Options
    takes_vectors: ClassVar[bool] = False
    group_length: ClassVar[int] = 64
    """Prediction holds one group of inputs at a time, so its memory does not grow with the file."""

    def __init__(self, settings: Settings, vocabularies: dict[str, Any]) -> None:
        """Builds the untrained network. `vocabularies` is what it needs to know of the data, in JSON's types."""
        self.settings = settings
        self.vocabularies = UserDict(vocabularies)  # Module would search a plain dict's every word for parameters.

    @classmethod
    @abstractmethod
    def read(cls, data: Data, options: Any) -> Iterable[Example]:
        """The examples at a path, or those given as objects. Raises `InputError` for any that cannot be used."""

    def read_inputs(self, data: Data, options: Any) -> Iterable[Any]:
        """The inputs to predict for, read lazily. They look like examples unless a task says otherwise."""
        return self.read(data, options)

    @classmethod
    @abstractmethod
    def create(cls, settings: Any, examples: Sequence[Example], vectors: WordVectors | None) -> Self:
        """Gathers the vocabularies of the training examples, and builds the untrained network."""

    @abstractmethod
    def describe(self) -> str:
        """What the vocabularies hold, such as `5 labels, 16,581 words`."""

    @abstractmethod
    def learner(self) -> Learner[Example]:
        """A fresh learner for this network: for most tasks, `Descent` on a loss."""

    @abstractmethod
    def predict(self, inputs: Sequence[Any], options: Any) -> list[Answer]:
        """One answer for each input of a group."""

    @abstractmethod
    def score(self, examples: Iterable[Example], options: Any) -> Scores:
        """The task's measures, with shares from 0 to 100."""

    def validate(self, examples: Sequence[Example], options: Any) -> Scores:
        """The scores that training shows and records for each epoch."""
        return self.score(examples, options)

    @abstractmethod
    def merit(self, scores: Scores) -> float:
        """The figure that chooses the best epoch, from the scores of `validate`; higher is better."""

    def write(self, answer: Answer, options: Any) -> str:
        """What `plait predict` prints for an answer, less the last line feed."""
        return str(answer)

    def size(self, example: Any) -> int:
        """Roughly how many words an input is worth, so that very long ones are not predicted together."""
        return 1

    def batches(self, examples: Sequence[Example], random: np.random.Generator) -> Sequence[Sequence[Example]]:
        """One epoch's batches."""
        shuffled, size = [examples[i] for i in random.permutation(len(examples))], self.settings.batch_size
        return [shuffled[start : start + size] for start in range(0, len(shuffled), size)]

    # The rest is the same for every task.

    @classmethod
    def configure(cls, given: Mapping[str, Any]) -> Settings:
        """The user's settings over the architecture's defaults. Minutes replace the default number of epochs."""
        arch = str(given.get("arch") or next(iter(cls.architectures)))
        if arch not in cls.architectures:
            raise unknown(f"{cls.name} architecture", arch, cls.architectures)
        defaults = dict(cls.architectures[arch])
        if given.get("minutes") is not None:
            del defaults["epochs"]
        chosen = {name: value for name, value in given.items() if value is not None}
        settings = cls.settings_type.parse({**defaults, **chosen, "arch": arch})
        if settings.minutes == 0:
            raise InputError("minutes must be above 0")
        return settings

    def choose(self, given: Mapping[str, Any]) -> Options:
        """The options of one call. One that is a setting too is, unless it is given, as it was in training."""
        names = [field.name for field in dataclasses.fields(self.options_type) if hasattr(self.settings, field.name)]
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

    def answers(self, data: Data, options: Options) -> Iterator[Answer]:
        for group in self.groups(self.read_inputs(data, options)):
            with plait.no_grad():
                answers = self.predict(group, options)
            yield from answers
