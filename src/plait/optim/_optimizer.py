"""What the optimisers share: penalties, clipping, and their state."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from plait import _core
from plait._arrays import Array
from plait._engine.runtime.interleaving import note_use
from plait._ops.tensor import Parameter
from plait.optim._groups import (
    SETTINGS,
    Group,
    Parameters,
    check_not_negative,
    check_setting,
    common_setting,
    new_group,
)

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


def aligned_zeros(shape: tuple[int, ...]) -> Array:
    """Its pages take no memory until they are written, which suits a large embedding."""
    size = math.prod(shape)
    memory = np.zeros(size + _CACHE_LINE // 4, np.float32)
    start = -memory.ctypes.data % _CACHE_LINE // 4
    return memory[start : start + size].reshape(shape)


class Optimizer(ABC):
    """The base of the optimisers.

    A step first scales all the gradients down to a joint norm of `max_grad_norm`, if they exceed it, and then adds
    `weight_decay * w + l1 * sign(w)` to each. A parameter with no gradient is left alone.

    `params` are parameters, or groups with settings of their own: `[{"params": a}, {"params": b, "lr": 0.1}]`. Any
    setting may be changed between steps, for all the groups (`optimizer.momentum = 0`) or for one
    (`optimizer.param_groups[1]["lr"] = 0.01`).
    """

    _moment_names: tuple[str, ...] = ()
    _always_has_moments = True

    def __init__(self, params: Parameters, max_grad_norm: float | None, **defaults: Any) -> None:
        given: list[Any] = [params] if isinstance(params, Parameter | Mapping) else list(params)
        self.max_grad_norm = max_grad_norm
        self.param_groups: list[Group] = []
        self._defaults = defaults
        self._parameters: list[Parameter] = []
        self._numbers: list[list[int]] = []  # of each group's parameters
        self._steps: list[int] = []
        self._moments: list[list[Array]] = []
        for group in given if given and isinstance(given[0], Mapping) else [{"params": given}]:
            self.add_param_group(group)
        if not self._parameters:
            raise ValueError("an optimiser needs at least one parameter")

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("_defaults", ()):
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        return common_setting(self.param_groups, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "max_grad_norm":
            check_not_negative(max_grad_norm=value or 0)
        if name not in SETTINGS:
            return super().__setattr__(name, value)
        if name not in self._defaults:
            raise AttributeError(f"{type(self).__name__} has no {name}: its settings are {list(self._defaults)}")
        check_setting(name, value)
        for group in self._defaults, *self.param_groups:
            group[name] = value

    def __getstate__(self) -> dict[str, Any]:
        self._settle()
        return vars(self)

    def add_param_group(self, param_group: Mapping[str, Any]) -> None:
        """Update these parameters too: `{"params": parameters}`, with any settings of their own."""
        group = new_group(param_group, self._defaults)
        if not set(map(id, self._parameters)).isdisjoint(map(id, group["params"])):
            raise ValueError("a parameter is in two groups: leave it out of one")
        self.param_groups.append(group)
        self._numbers.append([len(self._parameters) + i for i in range(len(group["params"]))])
        for parameter in group["params"]:
            self._parameters.append(parameter)
            self._steps.append(0)
            self._moments.append([self._new_moment(parameter.shape) for _ in self._moment_names])

    def _new_moment(self, shape: tuple[int, ...]) -> Array:
        return aligned_zeros(shape)

    @abstractmethod
    def _update(self, group: Group, step: int, sparse: bool) -> Update:
        """The settings for a parameter's step of that number, counted from one."""

    def step(self) -> None:
        """Apply the gradients, and clear them."""
        note_use(self._parameters)
        self._check_groups()
        scale, updates, due = self._clipping(), [], []
        for group, numbers in zip(self.param_groups, self._numbers, strict=True):
            known: dict[tuple[int, bool], tuple[int, tuple[float, ...]]] = {}  # most parameters are at the same step
            for number in numbers:
                parameter = self._parameters[number]
                if not (form := _core.gradient_form(parameter)):
                    continue
                step, sparse = self._steps[number] + 1, form == ROW_SPARSE and bool(parameter.sparse)
                if (step, sparse) not in known:
                    kind, rate, *rest = self._update(group, step, sparse)
                    known[step, sparse] = int(kind), tuple(map(float, (rate, scale, group["l1"], *rest)))
                rule, settings = known[step, sparse]
                updates.append((parameter, self._moments[number] if rule else [], rule, settings, sparse))
                due.append(number)
        _core.update(updates)
        for number in due:
            self._steps[number] += 1
            self._parameters[number]._version += 1

    def _check_groups(self) -> None:
        """They are plain dicts in a plain list, which anything may have been put into."""
        listed = [id(parameter) for group in self.param_groups for parameter in group["params"]]
        if listed != list(map(id, self._parameters)):
            raise ValueError("the parameters in param_groups were edited: use add_param_group, or a new optimiser")
        for group in self.param_groups:
            for name in self._defaults:
                check_setting(name, group[name])

    def _clipping(self) -> float:
        if self.max_grad_norm is None:
            return 1
        norm = math.sqrt(sum(map(_core.squared_gradient_norm, self._parameters)))
        return min(self.max_grad_norm / (norm + 1e-6), 1)

    def zero_grad(self) -> None:
        """Throw the gradients away. `step()` does so by itself."""
        note_use(self._parameters, "cleared the gradient of")
        for parameter in self._parameters:
            _core.clear_gradient(parameter)

    def _settle(self) -> None:
        """The core moves the moments of a table's row only when that row next has a gradient."""
        for parameter in self._parameters:
            _core.flush_updates(parameter)

    def _named_moments(self) -> dict[str, Array]:
        self._settle()
        return {
            f"{number}.{name}": moment
            for number, moments in enumerate(self._moments)
            for name, moment in zip(self._moment_names, moments, strict=True)
        }

    def _named_settings(self) -> dict[str, Array]:
        """The first group's are under their plain names."""
        return {
            _key(index, name): np.array(group[name], np.float64)
            for index, group in enumerate(self.param_groups)
            for name in self._defaults
        }

    def state_dict(self) -> dict[str, Array]:
        """A copy of the groups' settings, the counts of steps, and the moments, as arrays."""
        moments = {key: m.copy() for key, m in self._named_moments().items() if self._always_has_moments or m.any()}
        return {**self._named_settings(), "steps": np.array(self._steps, np.int64), **moments}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from a `state_dict()` of the same kind of optimiser, over parameters of the same shapes."""
        moments, settings = self._named_moments(), self._named_settings()
        expected = {key: array.shape for key, array in (moments | settings).items()} | {"steps": (len(self._steps),)}
        found = {key: np.shape(value) for key, value in state.items()}
        needed = {"steps", *(_key(index, "lr") for index in range(len(self.param_groups)))}
        for key in sorted(needed | found.keys() | (moments.keys() if self._always_has_moments else set())):
            if expected.get(key) != found.get(key):
                raise ValueError(
                    f"the state does not fit this {type(self).__name__}: for {key!r} it has "
                    f"{found.get(key, 'nothing')} where {expected.get(key, 'nothing')} was expected"
                )
        self._steps = [int(count) for count in state["steps"]]
        for key, moment in moments.items():
            if key in state or moment.any():
                moment[...] = state.get(key, 0)
        for index, group in enumerate(self.param_groups):
            for name in self._defaults:
                if (key := _key(index, name)) in state:
                    value = np.asarray(state[key]).tolist()
                    group[name] = tuple(value) if name == "betas" else bool(value) if name == "nesterov" else value


def _key(group: int, setting: str) -> str:
    return f"group{group}.{setting}" if group else setting
