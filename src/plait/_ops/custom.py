"""`custom_op`: an op whose forward and backward are given in NumPy."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from plait._arrays import Array
from plait._engine.blocks import block
from plait._engine.guards.watching import unwatched
from plait._engine.ir.calls import Call, Callback
from plait._engine.ir.sizes import fix
from plait._engine.ir.views import View, fresh
from plait._engine.tracing.interpreter import current
from plait._engine.tracing.primitives import copy, view_of
from plait._ops.common import Operand, result

if TYPE_CHECKING:
    from plait._ops.tensor import Tensor


def custom_op(
    forward: Callable[..., Any], backward: Callable[..., Any], *, shape: Callable[..., Sequence[int]] | None = None
) -> Callable[..., Tensor]:
    """Make an op from NumPy functions. It is lazy like any other, and may be used in a block.

    `forward(*inputs)` gives one array. `backward(gradient, output, *inputs)` gives a gradient for each input (None
    for zero), as a tuple if there are several. `shape(*input_shapes)` gives the output's shape; without it, `forward`
    is tried on ones for each new shape. Both get arrays of floats, one example at a time, so they are not batched.
    They run later than the line that calls the op, so they should read nothing but their arguments.
    """
    name = getattr(forward, "__name__", "custom_op")

    def op(*inputs: Operand) -> Tensor:
        views = [view if view.is_dense else copy(view) for view in map(view_of, inputs)]
        if shape is None:
            out = fresh(unwatched(lambda: _tried_shape(name, forward, views)))
        else:
            out = fresh(tuple(shape(*(view.shape for view in views))))
        if any(size < 0 for size in out.shape):
            raise ValueError(f"the shape of {name} cannot be {out.shape}")
        operands = [out, *views]
        arguments = [view.size for view in operands] + [size for view in operands for size in view.shape]
        callback = _callback(name, forward, backward, [view.rank for view in operands])
        starts = tuple(view.with_axes([]) for view in operands)
        current().emit(Call("callback", starts, arguments=tuple(arguments), callback=callback))
        return result(out)

    op.__name__, op.__doc__ = name, forward.__doc__
    return block(op)


def _tried_shape(name: str, forward: Callable[..., Any], views: list[View]) -> tuple[int, ...]:
    try:
        with np.errstate(all="ignore"):
            return tuple(np.shape(forward(*(np.ones([fix(size) for size in view.shape]) for view in views))))
    except Exception as error:
        error.add_note(f"{name} was tried on ones to find its shape: to avoid that, give custom_op a shape=")
        raise


def _callback(name: str, forward: Callable[..., Any], backward: Callable[..., Any], ranks: list[int]) -> Callback:
    def shapes_in(sizes: Sequence[int]) -> list[tuple[int, ...]]:
        remaining = iter(sizes)
        return [tuple(itertools.islice(remaining, rank)) for rank in ranks]

    def flat(value: Any, shape: tuple[int, ...], source: str) -> Array:
        array = np.asarray(value, np.float64)
        if array.shape != shape:
            raise ValueError(f"the {source} of {name} gave shape {array.shape} where {shape} was expected")
        return array.reshape(-1)

    def run_forward(arrays: Sequence[Array], sizes: Sequence[int]) -> Array:
        out, *shapes = shapes_in(sizes)
        return flat(forward(*map(np.reshape, arrays, shapes)), out, "forward")

    def run_backward(arrays: Sequence[Array], sizes: Sequence[int]) -> Array:
        out, *shapes = shapes_in(sizes)
        given = backward(*map(np.reshape, arrays, [out, out, *shapes]))
        gradients = given if isinstance(given, tuple) else (given,)
        if len(gradients) != len(shapes):
            raise ValueError(f"the backward of {name} gave {len(gradients)} gradients for {len(shapes)} inputs")
        pairs = zip(gradients, shapes, strict=True)
        return np.concatenate([flat(np.zeros(shape) if g is None else g, shape, "backward") for g, shape in pairs])

    return Callback(run_forward, run_backward)
