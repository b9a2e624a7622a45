"""Learning by gradient descent, which is how most tasks learn."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic

import numpy as np

import plait
from plait import nn, optim
from plait._training.settings import Settings, setting
from plait._training.task import Arrays, Example

_OPTIMIZERS = {"adagrad": optim.Adagrad, "adam": optim.Adam}


@dataclass(frozen=True, kw_only=True)
class DescentSettings(Settings):
    optimizer: str = setting("adam", " or ".join(_OPTIMIZERS), choices=_OPTIMIZERS)
    lr: float = setting(0.001, "The first learning rate; it falls to zero as the budget is spent")
    weight_decay: float = setting(0.0, "The L2 penalty")
    l1: float = setting(0.0, "The L1 penalty")
    max_grad_norm: float = setting(0.0, "Clip the gradient to this norm; 0 does not clip")


class Descent(Generic[Example]):
    """Minimises the mean of a loss that is written for one example."""

    def __init__(
        self,
        network: nn.Module,
        loss: Callable[[Example, np.random.Generator], plait.Tensor],
        settings: DescentSettings,
    ) -> None:
        self.loss, self.first_rate = loss, settings.lr
        self.optimizer: optim.Optimizer = _OPTIMIZERS[settings.optimizer](
            [parameter for parameter in network.parameters() if parameter.requires_grad],
            lr=settings.lr,
            weight_decay=settings.weight_decay,
            l1=settings.l1,
            max_grad_norm=settings.max_grad_norm or None,
        )

    def learn(self, batch: Sequence[Example], progress: float, random: np.random.Generator) -> float:
        loss = plait.add_n([self.loss(example, random) for example in batch])
        (loss / len(batch)).backward()
        total = float(loss.item())
        self.optimizer.lr = self.first_rate * (1 - progress)
        self.optimizer.step()
        return total

    def state_dict(self) -> Arrays:
        return self.optimizer.state_dict()

    def load_state_dict(self, state: Arrays) -> None:
        self.optimizer.load_state_dict(state)
