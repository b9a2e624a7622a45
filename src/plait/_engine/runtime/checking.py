"""`check_gradients`: derivatives against finite differences, along random directions."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import numpy as np

from plait import _core
from plait._arrays import Array
from plait._engine.ir.calls import Precision
from plait._engine.ir.views import View
from plait._engine.modes import Stream, switched
from plait._engine.reference.executor import Reference, gradients_of
from plait._engine.reference.numpy_kernels import array_of

_DELTA = 1e-6
_DIRECTIONS = 2


def check_gradients(
    function: Callable[[], _core.Handle], parameters: Iterable[_core.Handle], *, tolerance: float = 1e-5
) -> None:
    """Raise `AssertionError` unless the gradients of `function()` agree with finite differences.

    `parameters` are parameters, or tensors made with `requires_grad=True`, that `function` uses. It runs a few times
    for each, under `reference()` and with the same dropout masks. Their values and gradients are left as they were.
    """
    tensors = list(parameters)
    if not tensors or not all(tensor._requires_grad and tensor._stand_in is None for tensor in tensors):
        raise ValueError("check_gradients needs tensors that require a gradient, and were made outside reference()")

    def run(moved: _core.Handle | None = None, by: Array | float = 0) -> tuple[View, list[View]]:
        executor = Reference()
        for tensor in tensors:
            executor.sources[id(tensor)] = executor.admit(tensor)
        if moved is not None:
            array_of(executor.admit(moved))[...] += by
        with switched(interpreter=executor, gradients=True, stream=Stream(0), precision=Precision.FLOAT32):
            return executor.admit(function()), list(map(executor.admit, tensors))

    random = np.random.default_rng(0)
    result, views = run()
    weights = random.standard_normal(array_of(result).shape)
    gradients, _ = gradients_of(result, weights)
    noise = 1e-15 * np.abs(weights * array_of(result)).sum() / _DELTA
    for number, (tensor, view) in enumerate(zip(tensors, views, strict=True)):
        gradient = array_of(view.on(gradients[view.register])) if view.register in gradients else np.zeros(())
        for direction in random.standard_normal((_DIRECTIONS, *tensor._shape)):
            above, below = (array_of(run(tensor, delta * direction)[0]) for delta in (_DELTA, -_DELTA))
            measured, derived = (weights * (above - below)).sum() / (2 * _DELTA), (gradient * direction).sum()
            if not abs(measured - derived) <= tolerance * np.abs(gradient * direction).sum() + 10 * noise + 1e-9:
                raise AssertionError(
                    f"the gradient of parameter {number}, of shape {tensor._shape}, gives a slope of {derived:.8g} "
                    f"where finite differences give {measured:.8g}"
                )
