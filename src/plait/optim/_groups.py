"""Parameter groups, which hold an optimiser's settings."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from plait._ops.tensor import Parameter

Group: TypeAlias = dict[str, Any]
Parameters: TypeAlias = Iterable[Parameter] | Iterable[Mapping[str, Any]]

SETTINGS = ("lr", "weight_decay", "l1", "momentum", "nesterov", "betas", "eps")
_OTHER_KEYS = {"params", "name", "initial_lr"}


def check_not_negative(**settings: float) -> None:
    for name, value in settings.items():
        if not value >= 0:
            raise ValueError(f"{name} cannot be {value}: it must be zero or more")


def check_setting(name: str, value: Any) -> None:
    if name != "betas":
        check_not_negative(**{name: value})
    elif len(value) != 2 or not (0 <= value[0] < 1 and 0 <= value[1] < 1):
        raise ValueError(f"betas must be two numbers from 0 up to, but not including, 1, not {value}")


def new_group(given: Mapping[str, Any], defaults: Mapping[str, Any]) -> Group:
    if "params" not in given:
        raise ValueError(f'a parameter group needs the key "params", but has only {list(given)}')
    if unknown := sorted(given.keys() - defaults.keys() - _OTHER_KEYS):
        raise ValueError(f'a group of this optimiser can have a "name" and {list(defaults)}, but not {unknown}')
    parameters = [given["params"]] if isinstance(given["params"], Parameter) else list(given["params"])
    for parameter in parameters:
        if not isinstance(parameter, Parameter):
            raise TypeError(f"an optimiser updates Parameters, but was given a {type(parameter).__name__}")
    group = {**defaults, **given, "params": list({id(parameter): parameter for parameter in parameters}.values())}
    for name in defaults:
        check_setting(name, group[name])
    return group


def common_setting(groups: list[Group], name: str) -> Any:
    values = [group[name] for group in groups]
    if not all(np.array_equal(value, values[0]) for value in values[1:]):
        raise ValueError(f"{name} differs between the groups, {values}: use optimizer.param_groups[i][{name!r}]")
    return values[0]
