"""The base of all layers and networks."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self, cast

import numpy as np

from plait import _core
from plait._arrays import Array
from plait._engine.runtime.interleaving import note_use
from plait._ops.common import Operand
from plait._ops.frozen import FrozenWeights
from plait._ops.tensor import Parameter, Tensor


class Buffer(Parameter):
    """Weights that no optimiser updates, such as running statistics: in `state_dict()`, but not in `parameters()`."""

    __slots__ = ()

    def __new__(cls, array: Operand) -> Buffer:
        return cast("Buffer", super().__new__(cls, array, requires_grad=False))


class Module:
    """Finds the parameters and modules among its attributes, in lists, tuples and dicts too.

    A subclass defines `__call__`, or `forward` as in PyTorch. It need not call `super().__init__()`.
    Its attribute `training`, which dropout looks at, is true unless `eval()` has been called.
    """

    training: bool = True

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.forward(*args, **kwargs)  # type: ignore[attr-defined]

    def __setattr__(self, name: str, value: Any) -> None:
        old = vars(self).get(name, value)
        if old is not value:
            _check_replacement(f"{type(self).__name__}.{name}", old, value)
        super().__setattr__(name, value)

    def train(self, mode: bool = True) -> Self:
        """Put this module, and all those in it, in training mode."""
        for _, module in self._modules():
            module.training = bool(mode)
        return self

    def eval(self) -> Self:
        """Turn training mode off, and dropout with it."""
        return self.train(False)

    def named_parameters(self) -> list[tuple[str, Parameter]]:
        """Each parameter once, with its key in `state_dict()`."""
        first: dict[int, tuple[str, Parameter]] = {}
        for key, parameter in self._keyed_parameters().items():
            if not isinstance(parameter, Buffer | FrozenWeights):
                first.setdefault(id(parameter), (key, parameter))
        return list(first.values())

    def parameters(self) -> list[Parameter]:
        """Each parameter once, however many layers share it."""
        return [parameter for _, parameter in self.named_parameters()]

    def modules(self) -> list[Module]:
        """This module and all those in it, each once."""
        return list({id(module): module for _, module in self._modules()}.values())

    def apply(self, function: Callable[[Module], object]) -> Self:
        """Call a function on each module, and on those in a module before that module itself. It suits `nn.init`."""
        for module in _inner_first(self, set()):
            function(module)
        return self

    def zero_grad(self) -> None:
        """Throw the gradients away. An optimiser's `step()` does so by itself."""
        note_use(self.parameters(), "cleared the gradient of")
        for parameter in self.parameters():
            _core.clear_gradient(parameter)

    def state_dict(self) -> dict[str, Array]:
        """A copy of the weights, under keys such as `encoder.weight_ih_l0`."""
        return {key: parameter.numpy() for key, parameter in self._keyed_parameters().items()}

    def load_state_dict(self, state: Mapping[str, Any], strict: bool = True) -> None:
        """Take the weights from arrays, or from PyTorch's tensors. If any does not fit, nothing changes."""
        parameters = self._keyed_parameters()
        missing, unexpected = sorted(parameters.keys() - state.keys()), sorted(state.keys() - parameters.keys())
        if strict and (missing or unexpected):
            raise ValueError(f"the weights do not fit this {type(self).__name__}: {missing=}, {unexpected=}")
        arrays = {key: _weights_of(state[key]) for key in parameters if key in state}
        for key, array in arrays.items():
            if array.shape != parameters[key].shape:
                raise ValueError(f"{key} has shape {parameters[key].shape}, but its weights have shape {array.shape}")
        for key, array in arrays.items():
            parameters[key].assign(array)

    def _views(self) -> dict[str, Array]:
        """`state_dict()` with no copies. The arrays are read-only, and change when the weights do."""
        return {key: _core.weights_memory(own).reshape(own.shape) for key, own in self._keyed_parameters().items()}

    def _members(self) -> Iterator[tuple[str, Parameter | Module]]:
        for name, value in vars(self).items():
            yield from _found_in(name, value)

    def _modules(self) -> Iterator[tuple[str, Module]]:
        """This one and all within it, each with the prefix of its keys."""
        waiting: list[tuple[str, Module, tuple[int, ...]]] = [("", self, ())]
        while waiting:
            prefix, module, above = waiting.pop()
            yield prefix, module
            above = (*above, id(module))  # a module may refer to one that it is part of
            inner = [(name, m) for name, m in module._members() if isinstance(m, Module) and id(m) not in above]
            waiting += [(f"{prefix}{name}.", member, above) for name, member in reversed(inner)]

    def _keyed_parameters(self) -> dict[str, Parameter]:
        members = ((prefix + name, member) for prefix, module in self._modules() for name, member in module._members())
        return {key: member for key, member in members if isinstance(member, Parameter)}


def _weights_of(value: Any) -> Array:
    return np.asarray(value.numpy() if isinstance(value, Tensor) else value, np.float32)


def _inner_first(module: Module, seen: set[int]) -> Iterator[Module]:
    seen.add(id(module))
    for _, member in list(module._members()):
        if isinstance(member, Module) and id(member) not in seen:
            yield from _inner_first(member, seen)
    yield module


def _check_replacement(name: str, old: Any, new: Any) -> None:
    """Plain numbers in a parameter's place would be neither trained nor saved."""
    if isinstance(old, Parameter):
        if isinstance(new, Tensor | np.ndarray) and not isinstance(new, Parameter):
            raise TypeError(
                f"{name} is a {type(old).__name__}, and a plain {type(new).__name__} in its place would drop it from "
                "the model: use .assign(new) to change its values, or delete the attribute first if that is meant"
            )
    elif isinstance(old, list | tuple) and isinstance(new, list | tuple):
        for index, pair in enumerate(zip(old, new, strict=False)):
            _check_replacement(f"{name}[{index}]", *pair)
    elif isinstance(old, dict) and isinstance(new, dict):
        for key in old.keys() & new.keys():
            _check_replacement(f"{name}[{key!r}]", old[key], new[key])


def _found_in(name: str, value: Any) -> Iterator[tuple[str, Parameter | Module]]:
    if isinstance(value, Parameter | Module):
        yield name, value
    elif isinstance(value, list | tuple | dict):
        items: Iterable[tuple[Any, Any]] = value.items() if isinstance(value, dict) else enumerate(value)
        for key, item in items:
            if isinstance(item, Parameter | Module | list | tuple | dict):
                yield from _found_in(f"{name}.{key}", item)
