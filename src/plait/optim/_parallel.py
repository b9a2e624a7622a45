"""Data-parallel training: each rank takes a share of a batch, and all apply the sum of their gradients."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from plait import _core
from plait._arrays import Array
from plait._ops.tensor import Parameter
from plait._ranks import Ranks, world
from plait.optim._groups import SETTINGS
from plait.optim._optimizer import ROW_SPARSE, WHOLE, Optimizer

Item = TypeVar("Item")

_SENT_ALONE = 32_768  # Smaller gradients travel in one message.


class DataParallel:
    """Wraps an optimiser for a program that `mpiexec` runs several times over. Without `mpiexec` it changes nothing.

    Every rank starts from the first one's weights. Each step applies the sum of all the ranks' gradients, so the
    ranks' losses should add up to the batch's. An embedding's gradient travels as the rows that were looked up.
    The wrapped optimiser's settings and `param_groups` can be read and set through it.
    """

    def __init__(self, optimizer: Optimizer) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"DataParallel wraps an optimiser, but was given a {type(optimizer).__name__}")
        self._optimizer, self._ranks = optimizer, world()
        start_alike(optimizer._parameters, self._ranks)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"DataParallel has no attribute {name!r}")
        return getattr(self._optimizer, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in (*SETTINGS, "max_grad_norm"):
            setattr(self._optimizer, name, value)
        else:
            super().__setattr__(name, value)

    @property
    def rank(self) -> int:
        """This process's number, from 0."""
        return self._ranks.rank

    @property
    def ranks(self) -> int:
        """How many processes there are."""
        return self._ranks.count

    @property
    def lr(self) -> float:
        """The wrapped optimiser's. It may be set."""
        return float(self._optimizer.lr)

    def add_param_group(self, param_group: Mapping[str, Any]) -> None:
        """Update these parameters too, from the first rank's weights. Every rank must call it."""
        self._optimizer.add_param_group(param_group)
        start_alike(self._optimizer.param_groups[-1]["params"], self._ranks)

    def share(self, batch: Sequence[Item], size: Callable[[Item], float] | None = None) -> list[Item]:
        """This rank's part of a batch that all the ranks hold. With `size`, such as `len`, the parts are evened out."""
        return share_of(batch, size, self._ranks)

    def step(self) -> None:
        """Add up the ranks' gradients, apply them, and clear them. Every rank must call it."""
        add_up_gradients(self._optimizer._parameters, self._ranks)
        self._optimizer.step()
        if self.ranks > 1:  # Or a `state_dict()` on one rank would change how that one rounds.
            self._optimizer._settle()

    def zero_grad(self) -> None:
        """Throw this rank's gradients away."""
        self._optimizer.zero_grad()

    def state_dict(self) -> dict[str, Array]:
        """The wrapped optimiser's, which is the same on every rank."""
        return self._optimizer.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from a `state_dict()`. Every rank must call it."""
        self._optimizer.load_state_dict(state)


def start_alike(parameters: Sequence[Parameter], ranks: Ranks) -> None:
    if ranks.count == 1:
        return
    if len(set(ranks.gather(tuple(parameter.shape for parameter in parameters)))) > 1:
        raise ValueError("the ranks' parameters differ in their shapes; build the same network on each")
    for parameter in parameters:
        parameter.assign(ranks.agree(parameter.numpy()))


def share_of(batch: Sequence[Item], size: Callable[[Item], float] | None, ranks: Ranks) -> list[Item]:
    """The largest item that is left goes to the rank that has least."""
    if size is None or ranks.count == 1:
        return list(batch)[ranks.rank :: ranks.count]
    sizes, loads, own = list(map(size, batch)), [(0.0, rank) for rank in range(ranks.count)], []
    for i in sorted(range(len(batch)), key=sizes.__getitem__, reverse=True):
        load, rank = loads[0]
        heapq.heapreplace(loads, (load + sizes[i], rank))
        if rank == ranks.rank:
            own.append(i)
    return [batch[i] for i in sorted(own)]


def add_up_gradients(parameters: Sequence[Parameter], ranks: Ranks) -> None:
    """Leaves every rank with the same gradients, to the last bit, so that their weights never drift apart."""
    if ranks.count == 1:
        return
    forms = list(map(_core.gradient_form, parameters))
    own_rows = {i: _rows_of(parameters[i]) for i, form in enumerate(forms) if form == ROW_SPARSE}
    all_forms, all_rows = zip(*ranks.gather((forms, own_rows)), strict=True)
    whole = []
    for i, (parameter, form) in enumerate(zip(parameters, map(max, *all_forms), strict=True)):
        if form == WHOLE:
            whole.append(_core.gradient_memory(parameter, True))
        elif form == ROW_SPARSE:
            _core.clear_gradient(parameter)
            for rows in all_rows:
                if i in rows:
                    _core.add_gradient_rows(parameter, *rows[i])
    _add_up(whole, ranks)


def _rows_of(parameter: Parameter) -> tuple[list[int], Array]:
    rows = _core.gradient_rows(parameter)
    return rows, _core.gradient_memory(parameter, False).reshape(parameter.shape)[rows]


def _add_up(gradients: list[Array], ranks: Ranks) -> None:
    if small := [gradient for gradient in gradients if gradient.size < _SENT_ALONE]:
        ranks.add_up(joined := np.concatenate(small))
        for gradient in small:
            gradient[:], joined = joined[: gradient.size], joined[gradient.size :]
    for gradient in gradients:
        if gradient.size >= _SENT_ALONE:
            ranks.add_up(gradient)
