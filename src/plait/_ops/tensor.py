"""Tensors and parameters."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from plait import _core
from plait._arrays import Array
from plait._engine import values
from plait._engine.leaves import as_array, coerce, leaf
from plait._engine.modes import modes, usable_cores
from plait._engine.sizes import Unknown
from plait._engine.views import Kind, Role
from plait._ops import elementwise, indexing, products, reductions, shapes
from plait._ops.common import Operand

_Class = TypeVar("_Class", bound=type)
_ONE = np.ones((), np.float32)


def _merged_into_base(cls: _Class) -> _Class:
    """Give the core's type these methods, and use that: a Python subclass is several times dearer to make and free."""
    for name, member in vars(cls).items():
        if name not in ("__dict__", "__module__"):
            setattr(_core.Handle, name, member)
    return cast("_Class", _core.Handle)


@_merged_into_base
class Tensor(_core.Handle):
    """An array that is computed when its value is first asked for. Make one with `plait.tensor`.

    It has `+ - * / ** @`, comparisons (joined by `& | ~`) and NumPy's indexing, with numbers or arrays as the other
    operand. It is never changed in place.
    """

    __array_ufunc__ = None  # so that NumPy leaves `array + tensor` to the tensor
    __hash__ = object.__hash__

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each axis. Asking for it computes nothing."""
        return self._shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        """float32 (float64 under `reference()`), int64 or bool."""
        return values.dtype_of(self)

    @property
    def requires_grad(self) -> bool:
        """Whether `backward()` can pass a gradient to it or through it."""
        return self._learns

    @property
    def grad(self) -> Array | None:
        """The gradient so far of a parameter, or of a tensor made with `requires_grad=True`: read-only, or None."""
        return values.gradient(self)

    @property
    def T(self) -> Tensor:
        """With the axes reversed."""
        return shapes.transpose(self)

    def numpy(self) -> Array:
        """A copy of the value."""
        return values.read(self)

    def item(self) -> Any:
        """The value of a tensor with one element, as a Python number."""
        if self._shape and math.prod(self._shape) != 1:
            raise ValueError(f"expected a tensor with one element, but found shape {self._shape}")
        return values.item(self)

    def backward(self, gradient: Operand | None = None) -> None:
        """Add the gradient of this loss to that of each parameter. One with several elements needs `gradient`.

        If it is interrupted, the parameters that it reaches are left with no gradient, rather than part of one.
        """
        if not self._learns:
            raise RuntimeError("this tensor depends on no parameter, or was made under no_grad(), so has no gradient")
        if gradient is None and math.prod(self._shape) != 1:
            raise ValueError(f"backward() needs a loss with one element, but found shape {self._shape}: sum it first")
        seed = _ONE.reshape(self._shape) if gradient is None else as_array(gradient)[0]
        if seed.shape != self._shape:
            raise ValueError(f"a tensor of shape {self._shape} needs a gradient of that shape, not {seed.shape}")
        values.backward(self, seed)

    def detach(self) -> Tensor:
        """The same value, through which no gradient passes."""
        return elementwise.detach(self)

    def reshape(self, *shape: int | Sequence[int]) -> Tensor:
        """The same elements in another shape. One size may be -1."""
        return shapes.reshape(self, shapes.as_shape(shape))

    sum, mean, max, min, argmax = reductions.sum, reductions.mean, reductions.max, reductions.min, reductions.argmax

    __add__ = elementwise.add
    __sub__ = elementwise.subtract
    __mul__ = elementwise.multiply
    __truediv__ = elementwise.divide
    __matmul__ = products.matmul
    __neg__ = elementwise.negative
    __pos__ = elementwise.unchanged
    __abs__ = elementwise.abs

    def __radd__(self, other: Operand) -> Tensor:
        return elementwise.add(other, self)

    def __rsub__(self, other: Operand) -> Tensor:
        return elementwise.subtract(other, self)

    def __rmul__(self, other: Operand) -> Tensor:
        return elementwise.multiply(other, self)

    def __rtruediv__(self, other: Operand) -> Tensor:
        return elementwise.divide(other, self)

    def __rmatmul__(self, other: Operand) -> Tensor:
        return products.matmul(other, self)

    def __pow__(self, other: Operand) -> Tensor:
        is_two = isinstance(other, int | float) and other == 2
        return elementwise.square(self) if is_two else elementwise.power(self, other)

    def __rpow__(self, other: Operand) -> Tensor:
        return elementwise.power(other, self)

    def __lt__(self, other: Operand) -> Tensor:
        return elementwise.compare("less", self, other)

    def __le__(self, other: Operand) -> Tensor:
        return elementwise.compare("less_equal", self, other)

    def __gt__(self, other: Operand) -> Tensor:
        return elementwise.compare("less", other, self)

    def __ge__(self, other: Operand) -> Tensor:
        return elementwise.compare("less_equal", other, self)

    def __eq__(self, other: Any) -> Any:
        return elementwise.compare("equal", self, other) if isinstance(other, _COMPARABLE) else NotImplemented

    def __ne__(self, other: Any) -> Any:
        return elementwise.compare("not_equal", self, other) if isinstance(other, _COMPARABLE) else NotImplemented

    def __and__(self, other: Operand) -> Tensor:
        return elementwise.logical("minimum", self, other)

    def __or__(self, other: Operand) -> Tensor:
        return elementwise.logical("maximum", self, other)

    __rand__, __ror__ = __and__, __or__

    def __invert__(self) -> Tensor:
        return elementwise.logical("not_equal", self, True)

    def __getitem__(self, key: Any) -> Tensor:
        if type(key) is not int and indexing.is_mask(key) and values.has_value(self):
            key = indexing.masks_as_positions(self._shape, key)
        try:
            return indexing.index(self, key)
        except indexing.MaskError:
            return indexing.index(self, indexing.masks_as_positions(self._shape, key))

    def __len__(self) -> int:
        if not self._shape:
            raise TypeError("a tensor of shape () has no length")
        return int(self._shape[0])

    def __iter__(self) -> Iterator[Tensor]:
        return (indexing.index(self, row) for row in range(len(self)))

    def __bool__(self) -> bool:
        return bool(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        if self._kind != Kind.INTEGER or self._shape:
            raise TypeError(f"only one integer can serve as an index, not {self.dtype} of shape {self._shape}")
        return int(self.item())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.numpy(), dtype)

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else repr(self)

    def __repr__(self) -> str:
        name = "Parameter" if isinstance(self, Parameter) else "tensor"
        if not values.has_value(self):
            return f"{name}(shape={self._shape})"
        return f"{name}({np.array2string(self.numpy(), separator=', ', prefix=name + '(')})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (type(self), self.numpy(), self._learns)


_COMPARABLE: Any = (Tensor, int, float, Unknown, np.ndarray, np.generic, list, tuple)


class Parameter(Tensor):
    """Weights that an optimiser updates, starting from a copy of `array`."""

    __slots__ = ("_version",)
    _version: int  # counts its changes, for the reference executor

    def __new__(cls, array: Operand, requires_grad: bool = True) -> Parameter:
        weights = np.asarray(as_array(array)[0], np.float32, order="C")
        parameter: Parameter = _core.leaf(cls, weights, Kind.REAL, Role.PARAMETER, 0, bool(requires_grad))
        parameter._version = 0
        return parameter

    @property
    def requires_grad(self) -> bool:
        """Set it to False to freeze the weights."""
        return self._learns

    @requires_grad.setter
    def requires_grad(self, learns: bool) -> None:
        _core.set_requires_grad(self, bool(learns))

    def assign(self, array: Operand) -> None:
        """Replace the weights. Tensors that were written before keep the values that they had."""
        weights = np.asarray(as_array(array)[0], np.float32, order="C")
        if weights.shape != self._shape:
            raise ValueError(f"a parameter of shape {self._shape} cannot take weights of shape {weights.shape}")
        _core.assign(self, weights)
        self._version += 1


def tensor(data: Operand, requires_grad: bool = False) -> Tensor:
    """A tensor from a copy of a number, a list or an array. Whole numbers stay integers, unless it needs a gradient."""
    if isinstance(data, Tensor | Unknown) and not requires_grad:
        return elementwise.detach(data)
    array, kind = as_array(data)
    made: Tensor = leaf(array, Kind.REAL if requires_grad else kind, requires_grad=bool(requires_grad))
    return made


def _restore(cls: type[Tensor], array: Array, requires_grad: bool) -> Tensor:
    return Parameter.__new__(cls, array, requires_grad) if issubclass(cls, Parameter) else tensor(array, requires_grad)


_core.configure(modes, coerce)
_core.set_threads(usable_cores())
os.register_at_fork(before=_core.before_fork, after_in_child=_core.after_fork_in_child)
