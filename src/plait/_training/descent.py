"""Learning by gradient descent, which is how most tasks learn."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic

import numpy as np

import plait
from plait import nn, optim
from plait._arrays import Arrays
from plait._ranks import team
from plait._training.settings import Settings, setting
from plait._training.task import Example
from plait.optim._parallel import add_up_gradients, share_of, start_alike

_LONGEST_PIECE = 1_024  # A longer batch is run in pieces whose gradients add up, so that its memory is bounded.
_APART = "apart/"
_OPTIMIZERS = {"sgd": optim.SGD, "adagrad": optim.Adagrad, "adam": optim.Adam, "adamw": optim.AdamW}

BatchLoss = Callable[[Sequence[Example], np.random.Generator], plait.Tensor | Iterator[plait.Tensor]]
"""The sum over a batch; or its terms, of which each has been run backward by the time that the next is asked for."""


@dataclass(frozen=True, kw_only=True)
class DescentSettings(Settings):
    optimizer: str = setting("adam", ", ".join(_OPTIMIZERS), choices=_OPTIMIZERS)
    lr: float = setting(0.001, "The first learning rate; it falls to zero as the budget is spent")
    warmup: float = setting(0.0, "The share of the budget over which the learning rate first rises", below=1)
    momentum: float = setting(0.0, "The momentum of sgd", below=1)
    beta2: float = setting(0.999, "How slowly Adam forgets the size of past gradients", below=1)
    weight_decay: float = setting(0.0, "The L2 penalty; adamw shrinks the weights by this times lr instead")
    l1: float = setting(0.0, "The L1 penalty")
    max_grad_norm: float = setting(0.0, "Clip the gradient to this norm; 0 does not clip")
    target_noise: float = setting(0.0, "The share of a label's weight that is spread over all the labels", below=1)


DESCENT_KEYS = {"batch_size"} | DescentSettings.names() - Settings.names()


def summed(loss: Callable[[Example, np.random.Generator], plait.Tensor]) -> BatchLoss[Example]:
    """The loss of a batch, from one that is written for one example."""
    return lambda batch, random: plait.add_n([loss(example, random) for example in batch])


class Descent(Generic[Example]):
    """Minimises the loss per example. On several ranks, each takes a share of every batch."""

    def __init__(
        self,
        network: nn.Module,
        loss: BatchLoss[Example],
        settings: DescentSettings,
        apart: tuple[nn.Module, float] | None = None,
        cost: Callable[[Example], float] | None = None,
    ) -> None:
        """`apart` is a part of the network that has another learning rate, and that rate. `cost` evens out shares."""
        self.loss, self.settings, self.cost, self.ranks = loss, settings, cost, team.get()
        self.parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
        start_alike(self.parameters, self.ranks)
        part, rate = apart or (nn.Module(), 0.0)
        in_part = set(map(id, part.parameters()))
        rest = [parameter for parameter in network.parameters() if id(parameter) not in in_part]
        self.optimizers = {"": (_optimizer(rest, settings), settings.lr)}  # By their prefix in a checkpoint.
        if any(parameter.requires_grad for parameter in part.parameters()):
            self.optimizers[_APART] = _optimizer(part.parameters(), settings), rate

    def share(self, batch: Sequence[Example]) -> Sequence[Example]:
        return share_of(batch, self.cost, self.ranks)

    def learn(self, batch: Sequence[Example], progress: float, random: np.random.Generator) -> float:
        total, warmup, own = 0.0, self.settings.warmup, self.share(batch)
        for start in range(0, len(own), _LONGEST_PIECE):
            terms = self.loss(own[start : start + _LONGEST_PIECE], random)
            for loss in [terms] if isinstance(terms, plait.Tensor) else terms:
                if loss.requires_grad:  # Data with gaps can give a batch with nothing to learn from.
                    (loss / len(batch)).backward()
                total += float(loss.item())
        add_up_gradients(self.parameters, self.ranks)
        total = sum(self.ranks.gather(total))  # While they are in step, so that none waits again.
        rise = 0.1 + 0.9 * progress / warmup if progress < warmup else 1
        for optimizer, rate in self.optimizers.values():
            optimizer.lr = rate * rise * (1 - progress)
            optimizer.step()
        return total

    def state_dict(self) -> Arrays:
        states = {prefix: optimizer.state_dict() for prefix, (optimizer, _) in self.optimizers.items()}
        return {prefix + key: array for prefix, state in states.items() for key, array in state.items()}

    def load_state_dict(self, state: Arrays) -> None:
        for prefix, (optimizer, _) in self.optimizers.items():
            own = (key for key in state if key.startswith(_APART) == bool(prefix))
            optimizer.load_state_dict({key.removeprefix(prefix): state[key] for key in own})


def _optimizer(parameters: list[plait.Parameter], settings: DescentSettings) -> optim.Optimizer:
    for parameter in parameters:
        parameter.sparse = True  # The tasks' settings suit a step that leaves unused words alone.
    own: dict[str, Any] = {"betas": (0.9, settings.beta2)} if settings.optimizer.startswith("adam") else {}
    if settings.optimizer == "sgd":
        own = {"momentum": settings.momentum}
    optimizer: optim.Optimizer = _OPTIMIZERS[settings.optimizer](
        [parameter for parameter in parameters if parameter.requires_grad],
        lr=settings.lr,
        weight_decay=settings.weight_decay,
        l1=settings.l1,
        max_grad_norm=settings.max_grad_norm or None,
        **own,
    )
    return optimizer
