"""`grad`: gradients as values."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Literal, overload

import numpy as np

from plait._engine.runtime import values
from plait._engine.tracing.leaves import as_array
from plait._ops.common import Operand
from plait._ops.tensor import Tensor, tensor


@overload
def grad(
    output: Tensor,
    inputs: Tensor | Iterable[Tensor],
    gradient: Operand | None = None,
    *,
    allow_unused: Literal[False] = False,
) -> tuple[Tensor, ...]: ...


@overload
def grad(
    output: Tensor, inputs: Tensor | Iterable[Tensor], gradient: Operand | None = None, *, allow_unused: bool
) -> tuple[Tensor | None, ...]: ...


def grad(
    output: Tensor, inputs: Tensor | Iterable[Tensor], gradient: Operand | None = None, *, allow_unused: bool = False
) -> tuple[Tensor | None, ...]:
    """A tuple of the gradients of `output` at each of `inputs`, as from `torch.autograd.grad`. No `.grad` changes.

    The inputs may be parameters or any tensors on the way. The gradients are constants, through which none passes in
    turn. An output with several elements needs `gradient`, as in `backward`. An input that the output does not depend
    on is an error, or with `allow_unused` gives None.
    """
    wanted = [inputs] if isinstance(inputs, Tensor) else list(inputs)
    for name, item in [("the output", output), *((f"input {i}", item) for i, item in enumerate(wanted))]:
        if not isinstance(item, Tensor):
            raise TypeError(f"grad takes tensors, but {name} is a {type(item).__name__}")
        if not item.requires_grad:
            raise RuntimeError(
                f"{name} has no gradient, for it depends on no parameter or was made under no_grad(): "
                "start from plait.tensor(..., requires_grad=True)"
            )
    if gradient is None and math.prod(output.shape) != 1:
        raise ValueError(f"grad needs an output with one element, but found shape {output.shape}: sum it first")
    seed = np.ones(output.shape) if gradient is None else as_array(gradient)[0]
    if seed.shape != output.shape:
        raise ValueError(f"an output of shape {output.shape} needs a gradient of that shape, not {seed.shape}")
    gradients = values.gradients(output, seed, wanted)
    unused = [i for i, array in enumerate(gradients) if array is None]
    if unused and not allow_unused:
        raise RuntimeError(f"the output does not depend on input {unused[0]}: to get None, pass allow_unused=True")
    return tuple(None if array is None else tensor(array) for array in gradients)
