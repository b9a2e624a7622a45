"""What a task must say for the training loop, the model file and the commands to serve it."""

import itertools
from abc import ABC, abstractmethod
from collections import UserDict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np

import plait
from plait import nn
from plait._arrays import Array, Arrays
from plait._ranks import training_ranks
from plait._training.descent import Descent, DescentSettings
from plait._training.fitted import Fitted
from plait._training.learner import Learner
from plait._training.metric import Metric
from plait._training.reader import Data, Example, Reader
from plait._training.sampling import Sampling
from plait._training.settings import Settings
from plait.formats import WordVectors
from plait.formats._arpa import Arpa
from plait.formats._arrivals import arriving_groups, groups_of

Result = TypeVar("Result")

_GROUP_SIZE = 10_000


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

    def answered(self, data: Data, options: Settings) -> Iterator[tuple[Any, Any]]:
        def inputs() -> Iterator[Any]:  # Opening the data waits for it too.
            yield from self.reader_type(options, self).inputs(data)

        def size(item: Any) -> int:
            return 0 if item is None else self.size(item)

        for group in arriving_groups(inputs(), self.group_length, size, _GROUP_SIZE):
            with plait.no_grad(), options.at_precision():
                filled = [item for item in group if item is not None]
                answers = iter(self.predict(filled, options) if filled else ())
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


def _snapshot(array: Array) -> Array:
    return array.copy() if array.flags.writeable else array
