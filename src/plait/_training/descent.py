"""Learning by gradient descent, which is how most tasks learn."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic

import numpy as np

import plait
from plait import nn, optim
from plait._training.settings import Settings, setting
from plait._training.task import Arrays, Example

_OPTIMIZERS = {"adagrad": optim.Adagrad, "adam": optim.Adam, "adamw": optim.AdamW}

BatchLoss = Callable[[Sequence[Example], np.random.Generator], plait.Tensor]


@dataclass(frozen=True, kw_only=True)
class DescentSettings(Settings):
    optimizer: str = setting("adam", ", ".join(_OPTIMIZERS), choices=_OPTIMIZERS)
    lr: float = setting(0.001, "The first learning rate; it falls to zero as the budget is spent")
    beta2: float = setting(0.999, "How slowly Adam forgets the size of past gradients", below=1)
    weight_decay: float = setting(0.0, "The L2 penalty; adamw shrinks the weights by this times lr instead")
    l1: float = setting(0.0, "The L1 penalty")
    max_grad_norm: float = setting(0.0, "Clip the gradient to this norm; 0 does not clip")


def summed(loss: Callable[[Example, np.random.Generator], plait.Tensor]) -> BatchLoss[Example]:
    """The loss of a batch, from one that is written for one example."""
    return lambda batch, random: plait.add_n([loss(example, random) for example in batch])


class Descent(Generic[Example]):
    """Minimises the loss per example. `loss` gives the sum over a batch."""

    def __init__(self, network: nn.Module, loss: BatchLoss[Example], settings: DescentSettings) -> None:
        self.loss, self.first_rate = loss, settings.lr
        betas = {"betas": (0.9, settings.beta2)} if settings.optimizer.startswith("adam") else {}
        self.optimizer: optim.Optimizer = _OPTIMIZERS[settings.optimizer](
            [parameter for parameter in network.parameters() if parameter.requires_grad],
            lr=settings.lr,
            weight_decay=settings.weight_decay,
            l1=settings.l1,
            max_grad_norm=settings.max_grad_norm or None,
            **betas,
        )

    def learn(self, batch: Sequence[Example], progress: float, random: np.random.Generator) -> float:
        loss = self.loss(batch, random)
        if loss.requires_grad:  # Data with gaps can give a batch with nothing to learn from.
            (loss / len(batch)).backward()
        total = float(loss.item())
        self.optimizer.lr = self.first_rate * (1 - progress)
        self.optimizer.step()
        return total

    def state_dict(self) -> Arrays:
        return self.optimizer.state_dict()

    def load_state_dict(self, state: Arrays) -> None:
        self.optimizer.load_state_dict(state)
