"""Learning by gradient descent, which is how most tasks learn."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import plait
from plait import nn, optim
from plait._arrays import Arrays
from plait._ranks import training_ranks
from plait._training.learner import Learner
from plait._training.settings import Settings, setting
from plait.formats._arrivals import groups_of
from plait.optim._parallel import add_up_gradients, share_of, start_alike

_LONGEST_PIECE = 1_024
_APART = "apart/"
_OPTIMIZERS = {"sgd": optim.SGD, "adagrad": optim.Adagrad, "adam": optim.Adam, "adamw": optim.AdamW}


@dataclass(frozen=True, kw_only=True)
class DescentSettings(Settings):
    """The `Settings` of a task that learns by gradient descent: these have `optimizer`, `lr` and their like."""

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


class Descent(Learner):
    """Minimises the task's loss per example. On several ranks, each takes a share of every batch."""

    cost: Callable[[Any], float] | None = None  # Of an example, by which the ranks' shares are evened out.

    def __init__(self, task: Any) -> None:
        super().__init__(task)
        self.ranks, settings = training_ranks.get(), task.settings
        self.parameters = [parameter for parameter in task.parameters() if parameter.requires_grad]
        start_alike(self.parameters, self.ranks)
        part, rate = self.apart()
        in_part = set(map(id, part.parameters()))
        rest = [parameter for parameter in task.parameters() if id(parameter) not in in_part]
        self.optimizers = {"": (_optimizer(rest, settings), settings.lr)}  # By their prefix in a checkpoint.
        if any(parameter.requires_grad for parameter in part.parameters()):
            self.optimizers[_APART] = _optimizer(part.parameters(), settings), rate

    def apart(self) -> tuple[nn.Module, float]:
        """A part of the network that has another learning rate, and that rate."""
        return nn.Module(), 0.0

    def rate(self, progress: float) -> float:
        """The share of the first learning rate that holds at this point of the budget."""
        warmup = self.task.settings.warmup
        return float((0.1 + 0.9 * progress / warmup if progress < warmup else 1) * (1 - progress))

    def rate_apart(self, progress: float) -> float:
        return self.rate(progress)

    def pieces(self, batch: Sequence[Any]) -> Iterator[Sequence[Any]]:
        """The parts of a batch that are in memory at one time. Their gradients add up."""
        return groups_of(batch, _LONGEST_PIECE)

    def losses(self, piece: Sequence[Any], random: np.random.Generator) -> Iterator[plait.Tensor]:
        """The terms of a piece's loss. Each is run backward before the next is asked for."""
        yield self.task.batch_loss(piece, random)

    def share(self, batch: Sequence[Any]) -> Sequence[Any]:
        return share_of(batch, self.cost, self.ranks)

    def learn(self, batch: Sequence[Any], progress: float, random: np.random.Generator) -> float:
        total = 0.0
        for piece in self.pieces(self.share(batch)):
            for loss in self.losses(piece, random):
                if loss.requires_grad:  # Data with gaps can give a batch with nothing to learn from.
                    (loss / len(batch)).backward()
                total += float(loss.item())
        add_up_gradients(self.parameters, self.ranks)
        total = sum(self.ranks.gather(total))  # While they are in step, so that none waits again.
        for prefix, (optimizer, rate) in self.optimizers.items():
            optimizer.lr = rate * (self.rate_apart if prefix else self.rate)(progress)
            optimizer.step()
        return total

    def state_dict(self) -> Arrays:
        states = {prefix: optimizer.state_dict() for prefix, (optimizer, _) in self.optimizers.items()}
        return {prefix + key: array for prefix, state in states.items() for key, array in state.items()}

    def load_state_dict(self, state: Arrays) -> None:
        for prefix, (optimizer, _) in self.optimizers.items():
            own = (key for key in state if key.startswith(_APART) == bool(prefix))
            optimizer.load_state_dict({key.removeprefix(prefix): state[key] for key in own})


class GroupedDescent(Descent):
    """For examples so long that a whole batch of them would not fit in memory."""

    def pieces(self, batch: Sequence[Any]) -> Iterator[Sequence[Any]]:
        yield from self.task.groups(batch)


class JoiningDescent(GroupedDescent):
    """It joins some short examples, by its task's `joined`, so that a model of single words learns words in a row."""

    def batches(self, examples: Sequence[Any], random: np.random.Generator) -> Sequence[Sequence[Any]]:
        batches = []
        for first, *rest in super().batches(examples, random):
            batches.append(batch := [first])
            for example in rest:
                if (both := self.task.joined(batch[-1], example, random)) is None:
                    batch.append(example)
                else:
                    batch[-1] = both
        return batches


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
