"""What NumPy's functions do with a tensor: they take its value, unless that would drop a gradient."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from plait import _core
from plait._arrays import Array
from plait._engine.modes import modes, no_grad
from plait._engine.runtime import values

if TYPE_CHECKING:
    from plait._ops.tensor import Tensor

# Those whose results have no gradient to lose.
_NOT_DIFFERENTIABLE = {
    "allclose", "argmax", "argmin", "argsort", "array_equal", "array_equiv", "count_nonzero", "isclose", "isfinite",
    "isinf", "isnan", "ndim", "ones_like", "shape", "size", "zeros_like",
}  # fmt: skip
# NumPy turns `array + tensor` into `np.add(array, tensor)`. These are the tensor's methods for that.
_REFLECTED = {
    "add": "__radd__", "subtract": "__rsub__", "multiply": "__rmul__", "divide": "__rtruediv__", "power": "__rpow__",
    "matmul": "__rmatmul__", "less": "__gt__", "less_equal": "__ge__", "greater": "__lt__", "greater_equal": "__le__",
    "equal": "__eq__", "not_equal": "__ne__", "bitwise_and": "__rand__", "bitwise_or": "__ror__",
}  # fmt: skip


def to_array(self: Tensor, dtype: Any = None, copy: bool | None = None) -> Array:
    if values.has_value(self):
        _check_gradient(self, "making a NumPy array")
    return np.asarray(self.numpy(), dtype)


def call_function(self: Tensor, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
    if function.__name__ in _NOT_DIFFERENTIABLE:
        with no_grad():
            return function._implementation(*args, **kwargs)
    name = f"{function.__module__}.{function.__name__}"
    _check_gradient(self, name)
    return function._implementation(*_as_arrays(args, name), **kwargs)


def call_ufunc(self: Tensor, function: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    name = function.__name__
    if name in _REFLECTED and method == "__call__" and not options and not isinstance(inputs[0], _core.Handle):
        return getattr(self, _REFLECTED[name])(inputs[0])
    if any(isinstance(option, _core.Handle) for option in (*options.values(), *options.get("out", ()))):
        raise TypeError(f"numpy.{name} needs arrays for `out` and `where`, not tensors: write tensor.numpy()")
    if method == "at" and inputs[0] is self:
        raise TypeError(f"numpy.{name}.at cannot change a tensor: use plait.scatter_add")
    if name in _NOT_DIFFERENTIABLE:
        return getattr(function, method)(self.numpy(), **options)
    return getattr(function, method)(*_as_arrays(inputs, f"numpy.{name}"), **options)


def _as_arrays(args: tuple[Any, ...], user: str) -> list[Any]:
    for arg in args:
        if isinstance(arg, _core.Handle):
            _check_gradient(arg, user)
    return [values.read(arg) if isinstance(arg, _core.Handle) else arg for arg in args]


def _check_gradient(tensor: _core.Handle, user: str) -> None:
    if tensor._requires_grad and modes.get().gradients:
        raise RuntimeError(
            f"{user} would drop the gradient that this tensor needs: use plait's op of that kind (such as plait.exp, "
            "plait.norm or plait.clip), or write tensor.numpy() if you want only the value"
        )
