"""What the optimisers share: penalties, clipping, and their state."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from plait import _core
from plait._arrays import Array
from plait._ops.tensor import Parameter

ROW_SPARSE, WHOLE = 1, 2  # The forms of a gradient.
_CACHE_LINE = 64


class Rule(IntEnum):
    """The core's update kernels."""

    SGD = 0
    MOMENTUM = 1
    NESTEROV = 2
    ADAGRAD = 3
    ADAM = 4


class Update(NamedTuple):
    rule: Rule
    rate: float
    l2: float
    shrink: float = 1  # multiplies the weights
    beta1: float = 0
    beta2: float = 0
    epsilon: float = 0


def check_not_negative(**settings: float) -> None:
    for name, value in settings.items():
        if not value >= 0:
            raise ValueError(f"{name} cannot be {value}: it must be zero or more")


def aligned_zeros(shape: tuple[int, ...]) -> Array:
    """Its pages take no memory until they are written, which suits a large embedding."""
    size = math.prod(shape)
    memory = np.zeros(size + _CACHE_LINE // 4, np.float32)
    start = -memory.ctypes.data % _CACHE_LINE // 4
    return memory[start : start + size].reshape(shape)


class Optimizer(ABC):
    """The base of the optimisers.

    A step first scales all the gradients down to a joint norm of `max_grad_norm`, if they exceed it, and then adds
    `weight_decay * w + l1 * sign(w)` to each. `lr` may be set between steps. A parameter with no gradient is left
    alone; so are the rows of an embedding that were not looked up, and their moments.
    """

    _moment_names: tuple[str, ...] = ()

    def __init__(
        self, params: Iterable[Parameter], lr: float, weight_decay: float, l1: float, max_grad_norm: float | None
    ) -> None:
        given = [params] if isinstance(params, Parameter) else list(params)
        if not given:
            raise ValueError("an optimiser needs at least one parameter")
        for parameter in given:
            if not isinstance(parameter, Parameter):
                raise TypeError(f"an optimiser updates Parameters, but was given a {type(parameter).__name__}")
        check_not_negative(lr=lr, weight_decay=weight_decay, l1=l1, max_grad_norm=max_grad_norm or 0)
        self.lr, self.weight_decay, self.l1, self.max_grad_norm = lr, weight_decay, l1, max_grad_norm
        self._parameters = list({id(parameter): parameter for parameter in given}.values())
        self._steps = [0] * len(self._parameters)
        self._moments = [[aligned_zeros(p.shape) for _ in self._moment_names] for p in self._parameters]

    @abstractmethod
    def _update(self, step: int, row_sparse: bool) -> Update:
        """The settings for a parameter's step of that number, counted from one."""

    def step(self) -> None:
        """Apply the gradients, and clear them."""
        forms = [_core.gradient_form(parameter) for parameter in self._parameters]
        due = [number for number, form in enumerate(forms) if form]
        scale, updates = self._clipping(), []
        for number in due:
            rule, rate, *rest = self._update(self._steps[number] + 1, forms[number] == ROW_SPARSE)
            settings = tuple(map(float, (rate, scale, self.l1, *rest)))
            updates.append((self._parameters[number], self._moments[number], int(rule), settings))
        _core.update(updates)
        for number in due:
            self._steps[number] += 1
            self._parameters[number]._version += 1

    def _clipping(self) -> float:
        if self.max_grad_norm is None:
            return 1
        norm = math.sqrt(sum(map(_core.squared_gradient_norm, self._parameters)))
        return min(self.max_grad_norm / (norm + 1e-6), 1)

    def zero_grad(self) -> None:
        """Throw the gradients away. `step()` does so by itself."""
        for parameter in self._parameters:
            _core.clear_gradient(parameter)

    def _named_moments(self) -> dict[str, Array]:
        return {
            f"{number}.{name}": moment
            for number, moments in enumerate(self._moments)
            for name, moment in zip(self._moment_names, moments, strict=True)
        }

    def state_dict(self) -> dict[str, Array]:
        """A copy of `lr`, the counts of steps, and the moments, as arrays."""
        moments = {key: moment.copy() for key, moment in self._named_moments().items()}
        return {"lr": np.array(self.lr, np.float64), "steps": np.array(self._steps, np.int64), **moments}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from a `state_dict()` of the same kind of optimiser, over parameters of the same shapes."""
        moments = self._named_moments()
        expected = {"lr": (), "steps": (len(self._steps),)} | {key: moment.shape for key, moment in moments.items()}
        found = {key: np.shape(value) for key, value in state.items()}
        for key in sorted(expected.keys() | found.keys()):
            if expected.get(key) != found.get(key):
                raise ValueError(
                    f"the state does not fit this {type(self).__name__}: for {key!r} it has "
                    f"{found.get(key, 'nothing')} where {expected.get(key, 'nothing')} was expected"
                )
        self.lr, self._steps = float(state["lr"]), [int(count) for count in state["steps"]]
        for key, moment in moments.items():
            moment[...] = state[key]
