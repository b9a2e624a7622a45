"""Gradient descent on lanes of running text, each of which carries its state from one batch to the next."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import plait
from plait._arrays import Arrays
from plait._training.descent import Descent
from plait.tasks._lm.network import Network, NetworkSettings
from plait.tasks._lm.windows import Window

_LANE = "lane/"


class Carrying(Descent[Window]):
    """A lane stays with one rank, and its state is a part of a checkpoint."""

    def __init__(self, network: Network, settings: NetworkSettings) -> None:
        self.carried: dict[int, list[Any]] = {}
        super().__init__(network, lambda windows, random: network.loss(windows, self.carried, random), settings)

    def _is_own(self, lane: int) -> bool:
        return lane % self.ranks.count == self.ranks.rank

    def share(self, batch: Sequence[Window]) -> list[Window]:
        return [window for window in batch if self._is_own(window.lane)]

    def state_dict(self) -> Arrays:
        own = {f"{_LANE}{lane}": np.array(list(map(_as_array, states))) for lane, states in self.carried.items()}
        return super().state_dict() | {key: array for lanes in self.ranks.gather(own) for key, array in lanes.items()}

    def load_state_dict(self, state: Arrays) -> None:
        lanes = {int(key.removeprefix(_LANE)): array for key, array in state.items() if key.startswith(_LANE)}
        self.carried = {lane: list(map(_as_state, layers)) for lane, layers in lanes.items() if self._is_own(lane)}
        super().load_state_dict({key: array for key, array in state.items() if not key.startswith(_LANE)})


def _as_array(state: Any) -> Any:
    return [part.numpy() for part in state] if isinstance(state, tuple) else state.numpy()


def _as_state(array: Any) -> Any:
    """An LSTM's state is a pair of `[1, size]` tensors, and that of other cells is one."""
    return tuple(map(plait.tensor, array)) if array.ndim == 3 else plait.tensor(array)
