"""What a task must say for the training loop, the model file and the commands to serve it."""

import itertools
from abc import ABC, abstractmethod
from collections import UserDict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np

import plait
from plait import nn
from plait._arrays import Array, Arrays
from plait._errors import InputError
from plait._ranks import training_ranks
from plait._training.descent import Descent, DescentSettings
from plait._training.fitted import Fitted
from plait._training.learner import Learner
from plait._training.metric import Metric
from plait._training.quantising import quantised
from plait._training.reader import Data, Example, Reader
from plait._training.sampling import Sampling
from plait._training.settings import Settings
from plait.formats import WordVectors
from plait.formats._arpa import Arpa
from plait.formats._arrivals import arriving_groups, groups_of
from plait.formats._tables.cells import guarded
from plait.formats._tables.sheet import RowCopy
from plait.formats._words import extended

Result = TypeVar("Result")

_GROUP_SIZE = 10_000
_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"


class Task(nn.Module, ABC, Generic[Example]):
    """A network, with all that the commands need to train and use it. See [Adding a task](adding-a-task.md).

    A subclass sets `name`, `reader_type`, `settings_type` and `metric_type`, and writes `create`, `__init__`, `loss`
    and `answer`. The first line of its docstring is its help.

    Args:
        settings: An instance of `settings_type`.
        config: What the network must know of the training data, such as its words and labels, in JSON's types.
    """

    name: ClassVar[str]
    reader_type: ClassVar[type[Reader[Any]]]
    settings_type: ClassVar[type[Settings]] = DescentSettings
    metric_type: type[Metric[Any]]
    sampling_type: ClassVar[type[Sampling] | None] = None  # The options of `generate`, if it has that.
    group_length: ClassVar[int] = 64  # Prediction holds this many inputs at a time, so its memory stays flat.

    def __init__(self, settings: Settings, config: dict[str, Any]) -> None:
        self.settings = settings
        self.config = UserDict(config)  # Module would search a plain dict's every word for parameters.

    @classmethod
    @abstractmethod
    def create(cls, settings: Any, examples: Sequence[Example], vectors: WordVectors | None) -> Self:
        """Gathers the `config` from the training examples, and builds the untrained network."""

    def loss(self, example: Any, random: np.random.Generator) -> plait.Tensor:
        """The loss of one example. Any chance in it must come from `random` or from plait's own stream."""
        raise TypeError(f"{type(self).__name__} must define loss, batch_loss or learner")

    def answer(self, input: Any, options: Any) -> Any:
        """The answer for one input. It runs under `plait.map`, so it may ask for values."""
        raise TypeError(f"{type(self).__name__} must define answer or predict")

    # A task may override these.

    def batch_loss(self, batch: Sequence[Any], random: np.random.Generator) -> plait.Tensor:
        """In place of `loss`, if a batch's examples share work."""
        return plait.add_n([self.loss(example, random) for example in batch])

    def predict(self, inputs: Sequence[Any], options: Any) -> list[Any]:
        """In place of `answer`, if a group's inputs share work."""
        return plait.map(lambda input: self.answer(input, options), inputs)

    def learner(self) -> Learner:
        """A fresh `Learner`; by default, gradient descent on the loss."""
        return Descent(self)

    def describe(self) -> str:
        """What training found in the data, such as `5 labels, 16,581 words`."""
        sized = {name: part for name, part in self.config.items() if isinstance(part, list)}
        return ", ".join(f"{len(part):,} {name}" for name, part in sized.items()) or self.settings.arch

    def size(self, example: Any) -> int:
        """Roughly how many words an example or an input is worth, so that very long ones are not held together."""
        return 1

    def printed(self, answered: Iterable[tuple[Any, Any]], options: Any) -> Iterator[str]:
        """The lines of `plait predict`, from each input with its answer. Both are None for an empty row."""
        return ("" if input is None else str(answer) for input, answer in answered)

    def records(self, inputs: Sequence[Any], options: Any) -> list[dict[str, Any]]:
        """The objects of `predict --json`, in JSON's types. The first key holds the answer itself."""
        return [{"answer": answer} for answer in self.predict(inputs, options)]

    def cell(self, record: dict[str, Any]) -> Any:
        """What stands for one of those in a table's column `prediction`."""
        return next(iter(record.values()))

    def table_rows(self, record: dict[str, Any] | None, options: Any) -> list[dict[str, Any]]:
        """What `-o` adds to an input's row, which is repeated if there are several. An empty row has no record."""
        confidence = record and record.get("confidence")
        return [
            {"prediction": self.cell(record) if record else None, "confidence": confidence and round(confidence, 6)}
        ]

    def calibrate(self, dev: Sequence[Any]) -> None:
        """Is called once training has ended, if there are dev examples, to fit its confidences to them."""

    def labels_known(self) -> list[Any]:
        """What `Model.labels` gives."""
        return []

    @property
    def chats(self) -> bool:
        """Whether `stream` takes a conversation."""
        return False

    def grown_config(self, examples: Sequence[Example]) -> dict[str, Any]:
        """The `config` with which to go on from this network. By default, its lists of texts get what is new."""
        new = self.create(self.settings, examples, None).config
        grows = [key for key, own in new.items() if isinstance(own, list) and all(isinstance(x, str) for x in own)]
        return dict(self.config) | {key: extended(self.config[key], new[key]) for key in grows}

    def adopt(self, base: Self) -> None:
        """Takes the weights of the network that it has grown from; by default, into its first rows and columns."""
        parameters = self._keyed_parameters()
        for key, old in base._keyed_parameters().items():
            assign_corner(parameters[key], old.numpy())

    def generate(self, prompts: Iterable[Any], sampling: Any) -> Iterator[Any]:
        """The samples of each prompt in turn, for a task that has a `sampling_type`."""
        return iter(())

    def stream(self, prompt: Any, sampling: Any) -> Iterator[str]:
        """The text of a first sample, in pieces as they are made."""
        return map(str, itertools.islice(self.generate([prompt], sampling), 1))

    def word_vectors(self) -> WordVectors | None:
        """Its embeddings, if it has any to export."""
        return None

    def arpa(self) -> Arpa | None:
        return None

    def embedder(self, precision: str | None) -> "Task[Any]":
        """A task whose answers are vectors."""
        raise InputError(f"this model for {self.name} gives no vectors; name one such as {_EMBEDDER}")

    def labeller(self, labels: list[str], prompt: str | None) -> "Task[Any]":
        """A task that chooses among labels that it was never trained on."""
        kinds = "for entailment, for embedding or a language model"
        raise InputError(f"--labels needs a model from the hub, {kinds}; try {_EMBEDDER}")

    def aligned(self, sound: Any, text: str) -> dict[str, Any]:
        raise InputError(
            "only a pretrained model of CTC aligns a transcript; name one such as facebook/wav2vec2-base-960h"
        )

    def export_folder(self, folder: Path) -> None:
        raise InputError("only a model from the hub, or one trained with such a --base, is one that transformers knows")

    def traced(self, files: Iterable[tuple[str, Iterator[str]]], options: Any) -> Iterator[str]:
        """What is printed for several files, from the name and the lines of each."""
        return (f"{guarded(file)}\t{part}" for file, lines in files for line in lines for part in line.split("\n"))

    def at(self, precision: str | None) -> Self:
        """This network or, for int8, a copy with its products' weights frozen so."""
        return quantised(self) if precision == "int8" else self

    @classmethod
    def restored(cls, settings: Any, config: dict[str, Any], arrays: Arrays) -> Self:
        """From a model file."""
        (task := cls(settings, config)).load_state_dict(arrays)
        return task

    # The rest is the same for every task.

    def groups(self, inputs: Iterable[Any]) -> Iterator[list[Any]]:
        """The inputs in order, in groups that are big enough to batch well and small enough to hold."""
        return groups_of(inputs, self.group_length, self.size, _GROUP_SIZE)

    def over_groups(self, work: Callable[[list[Any]], Iterable[Result]], examples: Iterable[Any]) -> Iterator[Result]:
        """What `work` gives for each group, end to end. While several ranks train, each takes a stretch of them."""
        ranks = training_ranks.get()
        if ranks.count == 1:
            return itertools.chain.from_iterable(map(work, self.groups(examples)))
        listed = list(examples)
        own = listed[len(listed) * ranks.rank // ranks.count : len(listed) * (ranks.rank + 1) // ranks.count]
        return itertools.chain(*ranks.gather([result for group in self.groups(own) for result in work(group)]))

    def answered(self, data: Data, options: Settings, copy: RowCopy | None = None) -> Iterator[tuple[Any, Any]]:
        def inputs() -> Iterator[Any]:  # Opening the data waits for it too.
            (reader := self.reader_type(options, self)).copy = copy
            yield from reader.inputs(data)

        def size(item: Any) -> int:
            return 0 if item is None else self.size(item)

        for group in arriving_groups(inputs(), self.group_length, size, _GROUP_SIZE):
            with plait.no_grad(), options.at_precision():
                filled = [item for item in group if item is not None]
                answers = iter((self.records if options.json else self.predict)(filled, options) if filled else ())
            yield from ((item, None if item is None else next(answers)) for item in group)

    def arrays(self) -> Arrays:
        """All that the model file holds of the network, with no copies: the arrays change as it learns."""
        parts = self._fitted().items()
        return self._views() | {f"{name}.{key}": array for name, part in parts for key, array in part.arrays().items()}

    def weight_count(self) -> int:
        return sum(array.size for array in self.arrays().values())

    def state_dict(self) -> Arrays:
        """What training never changes is not copied: pretrained vectors can be most of a model."""
        learning = {key for key, parameter in self._keyed_parameters().items() if parameter.requires_grad}
        return {key: array.copy() if key in learning else _snapshot(array) for key, array in self.arrays().items()}

    def load_state_dict(self, state: Mapping[str, Any], strict: bool = True) -> None:
        rest = dict(state)
        for name, part in self._fitted().items():
            part.load_arrays({key: _snapshot(rest.pop(f"{name}.{key}")) for key in part.arrays()})
        super().load_state_dict(rest, strict)

    def _fitted(self) -> dict[str, Fitted]:
        return {name: part for name, part in vars(self).items() if isinstance(part, Fitted)}


def assign_corner(parameter: plait.Parameter, old: Array) -> None:
    """Gives it another array's values, from the start of each axis."""
    values = parameter.numpy()
    corner = tuple(map(slice, map(min, values.shape, old.shape)))
    values[corner] = old[corner]
    parameter.assign(values)


def _snapshot(array: Array) -> Array:
    return array.copy() if array.flags.writeable else array
