"""Schedules for the learning rate. Most scale the rate that they find, so that several can act on one optimiser."""

from __future__ import annotations

import bisect
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np

from plait._arrays import Array
from plait.optim._optimizer import Optimizer
from plait.optim._parallel import DataParallel

__all__ = [
    "ChainedScheduler", "ConstantLR", "CosineAnnealingLR", "CosineAnnealingWarmRestarts", "ExponentialLR",
    "LRScheduler", "LambdaLR", "LinearLR", "MultiStepLR", "MultiplicativeLR", "OneCycleLR", "PolynomialLR",
    "ReduceLROnPlateau", "SequentialLR", "StepLR",
]  # fmt: skip

Item = TypeVar("Item")
Scheduled: TypeAlias = Optimizer | DataParallel
Factor: TypeAlias = Callable[[int], float]


def _for_each_group(optimizer: Scheduled, name: str, given: Item | Sequence[Item]) -> list[Item]:
    count = len(optimizer.param_groups)
    values = list(given) if isinstance(given, Sequence) else [given] * count
    if len(values) != count:
        raise ValueError(f"expected one {name}, or one for each of the {count} groups, but found {len(values)}")
    return values


def _check_positive(**settings: float) -> None:
    for name, value in settings.items():
        if not value > 0:
            raise ValueError(f"{name} cannot be {value}: it must be above zero")


class LRScheduler:
    """The base of the schedules. Call `step()` after the optimiser's, at each batch or at each epoch.

    A schedule of your own defines `get_lr()`, from `last_epoch` (the count of calls to `step()`) and `base_lrs`.
    """

    _counters: tuple[str, ...] = ("last_epoch",)  # the attributes that `step()` changes

    def __init__(self, optimizer: Scheduled) -> None:
        self.optimizer = optimizer
        for group in optimizer.param_groups:
            group.setdefault("initial_lr", group["lr"])
        self.base_lrs: list[float] = [group["initial_lr"] for group in optimizer.param_groups]
        self._restart()

    def _restart(self) -> None:
        self.last_epoch = 0
        self._set_rates(self.get_lr())

    def _set_rates(self, rates: Sequence[float]) -> None:
        if len(rates) != len(self.optimizer.param_groups):
            raise ValueError("the optimiser has gained a group since this schedule was made: make the schedule again")
        for group, rate in zip(self.optimizer.param_groups, rates, strict=True):
            group["lr"] = rate

    def _scaled(self, factor: float) -> list[float]:
        return [rate * factor for rate in self.get_last_lr()]

    def get_lr(self) -> list[float]:
        """Work out each group's rate for `last_epoch`."""
        raise NotImplementedError(f"{type(self).__name__} must define get_lr()")

    def get_last_lr(self) -> list[float]:
        """The rate that each group has now."""
        return [group["lr"] for group in self.optimizer.param_groups]

    def step(self) -> None:
        """Go on to the next rate."""
        self.last_epoch += 1
        self._set_rates(self.get_lr())

    def state_dict(self) -> dict[str, Array]:
        """How far it has come, and the rates, as arrays."""
        counters = {name: np.array(getattr(self, name)) for name in self._counters}
        return {"base_lrs": np.array(self.base_lrs, float), "lrs": np.array(self.get_last_lr(), float), **counters}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from the `state_dict()` of a schedule that was made with the same arguments."""
        expected = {key: array.shape for key, array in self.state_dict().items()}
        found = {key: np.shape(value) for key, value in state.items()}
        if found != expected:
            raise ValueError(f"the state does not fit this {type(self).__name__}: it has {found}, not {expected}")
        self._load({key: np.asarray(value).tolist() for key, value in state.items()})

    def _load(self, state: dict[str, Any]) -> None:
        for name in "base_lrs", *self._counters:
            setattr(self, name, state[name])
        self._set_rates(state["lrs"])


class LambdaLR(LRScheduler):
    """The first rate times `lr_lambda(step)`. There may be a function for each group."""

    def __init__(self, optimizer: Scheduled, lr_lambda: Factor | Sequence[Factor]) -> None:
        self.lr_lambdas: list[Factor] = _for_each_group(optimizer, "lr_lambda", lr_lambda)
        super().__init__(optimizer)

    def get_lr(self) -> list[float]:
        return [rate * factor(self.last_epoch) for rate, factor in zip(self.base_lrs, self.lr_lambdas, strict=True)]


class MultiplicativeLR(LRScheduler):
    """Multiplies the rate by `lr_lambda(step)` at each step."""

    def __init__(self, optimizer: Scheduled, lr_lambda: Factor | Sequence[Factor]) -> None:
        self.lr_lambdas: list[Factor] = _for_each_group(optimizer, "lr_lambda", lr_lambda)
        super().__init__(optimizer)

    def get_lr(self) -> list[float]:
        rates, step = self.get_last_lr(), self.last_epoch
        return [rate * factor(step) for rate, factor in zip(rates, self.lr_lambdas, strict=True)] if step else rates


class StepLR(LRScheduler):
    """Multiplies the rate by `gamma` after every `step_size` steps."""

    def __init__(self, optimizer: Scheduled, step_size: int, gamma: float = 0.1) -> None:
        _check_positive(step_size=step_size)
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer)

    def get_lr(self) -> list[float]:
        return self._scaled(self.gamma if self.last_epoch and self.last_epoch % self.step_size == 0 else 1)


class MultiStepLR(LRScheduler):
    """Multiplies the rate by `gamma` at each of the `milestones`."""

    def __init__(self, optimizer: Scheduled, milestones: Iterable[int], gamma: float = 0.1) -> None:
        self.milestones, self.gamma = list(milestones), gamma
        super().__init__(optimizer)

    def get_lr(self) -> list[float]:
        return self._scaled(self.gamma ** self.milestones.count(self.last_epoch))


class ExponentialLR(LRScheduler):
    """Multiplies the rate by `gamma` at each step."""

    def __init__(self, optimizer: Scheduled, gamma: float) -> None:
        self.gamma = gamma
        super().__init__(optimizer)

    def get_lr(self) -> list[float]:
        return self._scaled(self.gamma if self.last_epoch else 1)


class _Factored(LRScheduler, ABC):
    """The rate is multiplied by a known function of the step."""

    @abstractmethod
    def _factor(self, step: int) -> float: ...

    def get_lr(self) -> list[float]:
        before = self._factor(self.last_epoch - 1) if self.last_epoch else 1
        return self._scaled(self._factor(self.last_epoch) / before if before else 1)


class ConstantLR(_Factored):
    """The rate times `factor` for the first `total_iters` steps."""

    def __init__(self, optimizer: Scheduled, factor: float = 1 / 3, total_iters: int = 5) -> None:
        _check_positive(factor=factor)
        self.factor, self.total_iters = factor, total_iters
        super().__init__(optimizer)

    def _factor(self, step: int) -> float:
        return self.factor if step < self.total_iters else 1


class LinearLR(_Factored):
    """The rate times a factor that goes in a line from `start_factor` to `end_factor` in `total_iters` steps."""

    def __init__(
        self, optimizer: Scheduled, start_factor: float = 1 / 3, end_factor: float = 1.0, total_iters: int = 5
    ) -> None:
        _check_positive(start_factor=start_factor, total_iters=total_iters)
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer)

    def _factor(self, step: int) -> float:
        return _linear(self.start_factor, self.end_factor, min(step / self.total_iters, 1))


class PolynomialLR(_Factored):
    """The rate times (1 - step / total_iters) ** power, which stays at zero from then on."""

    def __init__(self, optimizer: Scheduled, total_iters: int = 5, power: float = 1.0) -> None:
        _check_positive(total_iters=total_iters)
        self.total_iters, self.power = total_iters, power
        super().__init__(optimizer)

    def _factor(self, step: int) -> float:
        return math.pow(max(1 - step / self.total_iters, 0), self.power)


def _linear(start: float, end: float, progress: float) -> float:
    return (1 - progress) * start + progress * end


def _cosine(start: float, end: float, progress: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * progress)) / 2


class CosineAnnealingLR(LRScheduler):
    """Half a cosine, from the rate down to `eta_min` in `T_max` steps. After that it rises again."""

    def __init__(self, optimizer: Scheduled, T_max: int, eta_min: float = 0.0) -> None:
        _check_positive(T_max=T_max)
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer)

    def get_lr(self) -> list[float]:
        step, rates = self.last_epoch, self.get_last_lr()
        if step == 0:
            return rates
        before, now = _cosine(1, 0, (step - 1) / self.T_max), _cosine(1, 0, step / self.T_max)
        if (step - 1) % (2 * self.T_max) == self.T_max:  # at the bottom, with nothing left to scale
            return [rate + (base - self.eta_min) * now for rate, base in zip(rates, self.base_lrs, strict=True)]
        return [self.eta_min + (rate - self.eta_min) * now / before for rate in rates]


class CosineAnnealingWarmRestarts(LRScheduler):
    """Half a cosine down to `eta_min`, again and again. The first takes `T_0` steps, and each `T_mult` times more."""

    def __init__(self, optimizer: Scheduled, T_0: int, T_mult: int = 1, eta_min: float = 0.0) -> None:
        _check_positive(T_0=T_0)
        if T_mult < 1:
            raise ValueError(f"T_mult cannot be {T_mult}: it must be 1 or more")
        self.T_0, self.T_mult, self.eta_min = T_0, T_mult, eta_min
        super().__init__(optimizer)

    def get_lr(self) -> list[float]:
        step, period = self.last_epoch, self.T_0
        while self.T_mult > 1 and step >= period:
            step, period = step - period, period * self.T_mult
        return [_cosine(base, self.eta_min, step % period / period) for base in self.base_lrs]


class OneCycleLR(LRScheduler):
    """Up from `max_lr / div_factor` to `max_lr`, and down to `final_div_factor` times less than it began with.

    The rise takes the share `pct_start` of the steps. With `cycle_momentum`, the momentum (Adam's first beta) falls
    from `max_momentum` to `base_momentum` meanwhile, and then rises again.
    """

    def __init__(
        self,
        optimizer: Scheduled,
        max_lr: float | Sequence[float],
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: Literal["cos", "linear"] = "cos",
        cycle_momentum: bool = True,
        base_momentum: float = 0.85,
        max_momentum: float = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
    ) -> None:
        self.total_steps = total_steps or (epochs or 0) * (steps_per_epoch or 0)
        if self.total_steps < 1:
            raise ValueError("OneCycleLR needs total_steps, or both epochs and steps_per_epoch, above zero")
        if not 0 <= pct_start <= 1:
            raise ValueError(f"pct_start must be from 0 to 1, not {pct_start}")
        if anneal_strategy not in ("cos", "linear"):
            raise ValueError(f'anneal_strategy must be "cos" or "linear", not {anneal_strategy!r}')
        if cycle_momentum and optimizer.param_groups[0].keys().isdisjoint(["momentum", "betas"]):
            raise ValueError("this optimiser has no momentum to cycle: pass cycle_momentum=False")
        self._anneal = _cosine if anneal_strategy == "cos" else _linear
        self._peak = pct_start * self.total_steps - 1
        self._momenta = (max_momentum, base_momentum, max_momentum) if cycle_momentum else None
        peaks: list[float] = _for_each_group(optimizer, "max_lr", max_lr)
        self._rates = [(peak / div_factor, peak, peak / div_factor / final_div_factor) for peak in peaks]
        for group, (start, _, _) in zip(optimizer.param_groups, self._rates, strict=True):
            group["initial_lr"] = start
        super().__init__(optimizer)

    def _between(self, start: float, middle: float, end: float) -> float:
        step, last = min(self.last_epoch, self.total_steps - 1), self.total_steps - 1
        if step < self._peak:
            return self._anneal(start, middle, step / self._peak)
        return self._anneal(middle, end, (step - self._peak) / (last - self._peak)) if self._peak < last else middle

    def get_lr(self) -> list[float]:
        if self.last_epoch > self.total_steps:
            raise ValueError(f"OneCycleLR was made for {self.total_steps} steps, and this is step {self.last_epoch}")
        return [self._between(*rates) for rates in self._rates]

    def _set_rates(self, rates: Sequence[float]) -> None:
        super()._set_rates(rates)
        if self._momenta is None:
            return
        momentum = self._between(*self._momenta)
        for group in self.optimizer.param_groups:
            group.update({"betas": (momentum, group["betas"][1])} if "betas" in group else {"momentum": momentum})


class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rate by `factor` when a score has not improved for more than `patience` calls of `step(score)`.

    To improve is to beat the best so far by `threshold`, which is a share of it unless `threshold_mode` is "abs".
    After a cut it waits `cooldown` steps. It goes no lower than `min_lr`, and makes no cut that is smaller than `eps`.
    """

    _counters = ("last_epoch", "best", "num_bad_epochs", "cooldown_counter")

    def __init__(
        self,
        optimizer: Scheduled,
        mode: Literal["min", "max"] = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: Literal["rel", "abs"] = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0.0,
        eps: float = 1e-8,
    ) -> None:
        if mode not in ("min", "max") or threshold_mode not in ("rel", "abs"):
            raise ValueError(f'expected "min" or "max", and "rel" or "abs", but found {mode=} and {threshold_mode=}')
        if not 0 <= factor < 1:
            raise ValueError(f"factor must be from 0 up to, but not including, 1, not {factor}")
        self.mode, self.threshold, self.threshold_mode = mode, threshold, threshold_mode
        self.factor, self.patience, self.cooldown, self.eps = factor, patience, cooldown, eps
        self.min_lrs: list[float] = _for_each_group(optimizer, "min_lr", min_lr)
        self.best = math.inf if mode == "min" else -math.inf
        self.num_bad_epochs = self.cooldown_counter = 0
        super().__init__(optimizer)

    def get_lr(self) -> list[float]:
        return self.get_last_lr()

    def _improves(self, score: float) -> bool:
        change = -self.threshold if self.mode == "min" else self.threshold
        bar = self.best * (1 + change) if self.threshold_mode == "rel" else self.best + change
        return score < bar if self.mode == "min" else score > bar

    def step(self, metrics: float) -> None:  # type: ignore[override]
        """Take the latest score, such as the loss on held-out data."""
        score = float(metrics)
        self.last_epoch += 1
        self.num_bad_epochs += 1
        if self._improves(score):
            self.best, self.num_bad_epochs = score, 0
        if self.cooldown_counter:
            self.cooldown_counter -= 1
            self.num_bad_epochs = 0
        if self.num_bad_epochs > self.patience:
            self._set_rates(list(map(self._cut, self.get_last_lr(), self.min_lrs)))
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0

    def _cut(self, rate: float, lowest: float) -> float:
        lower = max(rate * self.factor, lowest)
        return lower if rate - lower > self.eps else rate


class _Combined(LRScheduler):
    def __init__(self, optimizer: Scheduled | None, schedulers: Sequence[LRScheduler]) -> None:
        if not schedulers:
            raise ValueError(f"{type(self).__name__} needs at least one schedule")
        optimizer = optimizer or schedulers[0].optimizer
        if any(scheduler.optimizer is not optimizer for scheduler in schedulers):
            raise ValueError("the schedules must all be of one optimiser")
        if any(isinstance(scheduler, ReduceLROnPlateau) for scheduler in schedulers):
            raise ValueError("ReduceLROnPlateau needs a score at each step: step it by itself")
        self._schedulers = list(schedulers)
        super().__init__(optimizer)

    def state_dict(self) -> dict[str, Array]:
        state = super().state_dict()
        for number, scheduler in enumerate(self._schedulers):
            state |= {f"{number}.{key}": array for key, array in scheduler.state_dict().items()}
        return state

    def _load(self, state: dict[str, Any]) -> None:
        super()._load(state)
        for number, scheduler in enumerate(self._schedulers):
            prefix = f"{number}."
            scheduler._load({key.removeprefix(prefix): state[key] for key in state if key.startswith(prefix)})


class SequentialLR(_Combined):
    """One schedule after another, such as a warm-up and then a cosine. The next starts at each of the `milestones`."""

    def __init__(self, optimizer: Scheduled, schedulers: Sequence[LRScheduler], milestones: Sequence[int]) -> None:
        if len(milestones) != len(schedulers) - 1:
            raise ValueError(f"expected one milestone fewer than the {len(schedulers)} schedules, not {milestones}")
        self._milestones = list(milestones)
        super().__init__(optimizer, schedulers)

    def _restart(self) -> None:
        self.last_epoch = 0
        self._start(self._current())

    def _current(self) -> LRScheduler:
        return self._schedulers[bisect.bisect_right(self._milestones, self.last_epoch)]

    def _start(self, scheduler: LRScheduler) -> None:
        self._set_rates(self.base_lrs)
        scheduler._restart()

    def step(self) -> None:
        self.last_epoch += 1
        if self.last_epoch in self._milestones:
            self._start(self._current())
        else:
            self._current().step()


class ChainedScheduler(_Combined):
    """Several schedules at once: each step of it is a step of each."""

    def __init__(self, schedulers: Sequence[LRScheduler], optimizer: Scheduled | None = None) -> None:
        super().__init__(optimizer, schedulers)

    def _restart(self) -> None:
        self.last_epoch = 0
        self._set_rates(self.base_lrs)
        for scheduler in self._schedulers:
            scheduler._restart()

    def step(self) -> None:
        self.last_epoch += 1
        for scheduler in self._schedulers:
            scheduler.step()
