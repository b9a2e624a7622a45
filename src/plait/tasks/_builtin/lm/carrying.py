"""Gradient descent on streams of running text, each of which carries its state from one batch to the next."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

import plait
from plait._arrays import Arrays
from plait._training.descent import Descent
from plait.formats._corpus import Passage
from plait.tasks._builtin.lm.windows import Window, batches_of

_STREAM = "lane/"


class Carrying(Descent):
    """A stream stays with one rank, and its state is a part of a checkpoint."""

    def __init__(self, task: Any) -> None:
        super().__init__(task)
        self.carried: dict[int, list[Any]] = {}

    def batches(self, examples: Sequence[Passage], random: np.random.Generator) -> Sequence[Sequence[Window]]:
        ids, settings = self.task.ids(examples), self.task.settings
        return batches_of(ids, settings.batch_length(len(ids)), settings.window, settings.carry, random)

    def losses(self, piece: Sequence[Window], random: np.random.Generator) -> Iterator[plait.Tensor]:
        yield self.task.network.loss(piece, self.carried, random)

    def tune(self, dev: Sequence[Passage]) -> None:
        if self.task.ngrams:
            scored = self.task.scored(dev, self.task.settings.carry)
            self.task.blend.fit(np.concatenate([logs for _, logs in scored], axis=1))

    def conclude(self, history: Sequence[Mapping[str, Any]], everything: Sequence[Any] | None) -> str | None:
        return f"The n-gram model has a share of {self.task.blend.shares[1]:.0%}." if self.task.ngrams else None

    def _is_own(self, stream: int) -> bool:
        return stream % self.ranks.count == self.ranks.rank

    def share(self, batch: Sequence[Window]) -> list[Window]:
        return [window for window in batch if self._is_own(window.stream)]

    def state_dict(self) -> Arrays:
        own = {f"{_STREAM}{stream}": np.array(list(map(_as_array, states))) for stream, states in self.carried.items()}
        gathered = {key: array for streams in self.ranks.gather(own) for key, array in streams.items()}
        return super().state_dict() | gathered

    def load_state_dict(self, state: Arrays) -> None:
        streams = {int(key.removeprefix(_STREAM)): array for key, array in state.items() if key.startswith(_STREAM)}
        self.carried = {stream: list(map(_as_state, streams[stream])) for stream in filter(self._is_own, streams)}
        super().load_state_dict({key: array for key, array in state.items() if not key.startswith(_STREAM)})


def _as_array(state: Any) -> Any:
    return [part.numpy() for part in state] if isinstance(state, tuple) else state.numpy()


def _as_state(array: Any) -> Any:
    """An LSTM's state is a pair of `[1, size]` tensors, and that of other cells is one."""
    return tuple(map(plait.tensor, array)) if array.ndim == 3 else plait.tensor(array)
