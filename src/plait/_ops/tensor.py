"""Tensors and parameters."""

from __future__ import annotations

import dis
import functools
import math
import sys
import weakref
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from types import CodeType, FrameType
from typing import Any, Self, TypeVar, cast

import numpy as np

from plait import _core
from plait._arrays import Array
from plait._engine.ir.sizes import Unknown
from plait._engine.ir.views import Kind, Role
from plait._engine.modes import modes, usable_cores
from plait._engine.runtime import values
from plait._engine.runtime.interleaving import note_use
from plait._engine.tracing.leaves import as_array, coerce, leaf
from plait._ops import elementwise, indexing, numpy_functions, products, reductions, shapes
from plait._ops.common import Operand
from plait._system import at_fork

_Class = TypeVar("_Class", bound=type)
_ONE = np.ones((), np.float32)
_parts: dict[int, weakref.ref[Tensor]] = {}  # of parameters, by their ids; a WeakValueDictionary is dearer than an op


def _merged_into_base(cls: _Class) -> _Class:
    """Give the core's type these methods, and use that: a Python subclass is several times dearer to make and free."""
    for name, member in vars(cls).items():
        if name not in ("__dict__", "__module__"):
            setattr(_core.Handle, name, member)
    return cast("_Class", _core.Handle)


def _value_of(data: Operand) -> tuple[Array, Kind]:
    """For those that take a copy of the numbers, and are known to pass no gradient back."""
    return as_array(data.numpy() if isinstance(data, _core.Handle) else data)


def _rebinding(operator: Callable[[Any, Any], Tensor]) -> Callable[[Tensor, Operand], Tensor]:
    """`x += y` makes a new tensor. That is a mistake where it is meant to change weights."""

    def method(self: Tensor, other: Operand) -> Tensor:
        is_part = id(self) in _parts
        if not modes.get().gradients and self._requires_grad and self._stand_in is None:
            _, _, op, inputs = _core.origin(self)
            if not op:
                raise RuntimeError(
                    "a tensor made with requires_grad=True cannot be changed in place: make it a plait.Parameter"
                )
            is_of_a_parameter = [source._role for source in inputs] == [Role.PARAMETER]
            is_part |= is_of_a_parameter and op.startswith(("index", "transpose", "reshape"))
        if is_part and not _stores_an_item(sys._getframe(1)):
            raise RuntimeError(
                "this tensor is a copy of a parameter's weights, which would not change with it: write "
                "`p[key] *= 2` or `p *= 2` under plait.no_grad(), or `x = x * 2` for a new tensor"
            )
        return operator(self, other)

    return method


def _stores_an_item(frame: FrameType) -> bool:
    """Whether the statement that is running is like `p[key] *= 2`, which puts the result back."""
    return frame.f_lasti in _item_updates(frame.f_code)


@functools.lru_cache(256)
def _item_updates(code: CodeType) -> set[int]:
    """The offsets of the instructions whose results are stored as items."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "SWAP"]
    return {step.offset for step, after in pairwise(steps) if after.opname in ("STORE_SUBSCR", "STORE_SLICE")}


@_merged_into_base
class Tensor(_core.Handle):
    """An array that is computed when its value is first asked for. Make one with `plait.tensor`.

    It has `+ - * / ** @`, comparisons (joined by `& | ~`) and NumPy's indexing, with numbers or arrays as the other
    operand. Only a `Parameter` is changed in place: for any other, `x += y` is `x = x + y`. NumPy's functions refuse
    a tensor that needs a gradient, except under `no_grad()`.
    """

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
        return self._requires_grad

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
        if not self._requires_grad:
            raise RuntimeError("this tensor depends on no parameter, or was made under no_grad(), so has no gradient")
        if gradient is None and math.prod(self._shape) != 1:
            raise ValueError(f"backward() needs a loss with one element, but found shape {self._shape}: sum it first")
        seed = _ONE.reshape(self._shape) if gradient is None else _value_of(gradient)[0]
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
    var, std, norm, cumsum, clip = reductions.var, reductions.std, reductions.norm, reductions.cumsum, elementwise.clip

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

    __iadd__ = _rebinding(elementwise.add)
    __isub__ = _rebinding(elementwise.subtract)
    __imul__ = _rebinding(elementwise.multiply)
    __itruediv__ = _rebinding(elementwise.divide)
    __imatmul__ = _rebinding(products.matmul)
    __ipow__ = _rebinding(__pow__)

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

    __array__ = numpy_functions.to_array
    __array_function__ = numpy_functions.call_function
    __array_ufunc__ = numpy_functions.call_ufunc

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else repr(self)

    def __repr__(self) -> str:
        name = "Parameter" if isinstance(self, Parameter) else "tensor"
        if not values.has_value(self):
            return f"{name}(shape={self._shape})"
        return f"{name}({np.array2string(self.numpy(), separator=', ', prefix=name + '(')})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (type(self), self.numpy(), self._requires_grad)


_COMPARABLE: Any = (Tensor, int, float, Unknown, np.ndarray, np.generic, list, tuple)
_LISTS = {list, range, np.ndarray, Tensor}  # as indices, they give a copy in PyTorch too


class Parameter(Tensor):
    """Weights that an optimiser updates, starting from a copy of `array`.

    Under `no_grad()`, or if it is frozen, `p *= 0.5`, the other such operators and `p[key] = value` change it in
    place. A part of it, such as `row = p[0]`, is a copy, so there `row *= 2` is an error.
    """

    __slots__ = ("_version", "sparse")
    _version: int  # counts its changes, for the reference executor

    sparse: bool
    """Set it to True, and a step leaves alone the rows that were not looked up. See `nn.Embedding`."""

    def __new__(cls, array: Operand, requires_grad: bool = True) -> Parameter:
        weights = np.asarray(_value_of(array)[0], np.float32, order="C")
        parameter: Parameter = _core.leaf(cls, weights, Kind.REAL, Role.PARAMETER, 0, bool(requires_grad))
        parameter._version = 0
        parameter.sparse = False
        return parameter

    @property
    def requires_grad(self) -> bool:
        """Set it to False to freeze the weights."""
        return self._requires_grad

    @requires_grad.setter
    def requires_grad(self, requires_grad: bool) -> None:
        _core.set_requires_grad(self, bool(requires_grad))

    def assign(self, array: Operand) -> None:
        """Replace the weights. Tensors that were written before keep the values that they had."""
        weights = np.asarray(_value_of(array)[0], np.float32, order="C")
        if weights.shape != self._shape:
            raise ValueError(f"a parameter of shape {self._shape} cannot take weights of shape {weights.shape}")
        note_use([self])
        _core.assign(self, weights)
        self._version += 1

    def _part(self, part: Tensor) -> Tensor:
        """In PyTorch it would be a view, through which the weights could be changed."""
        if not part._requires_grad and part._stand_in is None:
            _parts[id(part)] = weakref.ref(part, functools.partial(_parts.pop, id(part)))
        return part

    def __getitem__(self, key: Any) -> Tensor:
        if type(key) is int:
            return self._part(indexing.index(self, key))
        found = Tensor.__getitem__(self, key)
        items = key if isinstance(key, tuple) else (key,)
        return self._part(found) if _LISTS.isdisjoint(map(type, items)) else found

    def __iter__(self) -> Iterator[Tensor]:
        return map(self._part, Tensor.__iter__(self))

    @property
    def T(self) -> Tensor:
        """With the axes reversed."""
        return self._part(shapes.transpose(self))

    def detach(self) -> Tensor:
        """The same value, through which no gradient passes."""
        return self._part(elementwise.detach(self))

    def reshape(self, *shape: int | Sequence[int]) -> Tensor:
        """The same elements in another shape. One size may be -1."""
        return self._part(Tensor.reshape(self, *shape))

    def _check_change(self, operand: object) -> None:
        if not values.has_value(self):
            raise RuntimeError("a block or scan cannot change a parameter in place: write `x = x + y`, not `x += y`")
        if modes.get().gradients and (self._requires_grad or (isinstance(operand, Tensor) and operand._requires_grad)):
            raise RuntimeError(
                "no gradient can pass through a change to a parameter: make the change under plait.no_grad(), "
                "or write `x = x + y`, not `x += y`, for a new tensor"
            )

    def _change(self, operator: Callable[[Any, Any], Tensor], other: Operand) -> Self:
        self._check_change(other)
        self.assign(operator(self, other))
        return self

    def __iadd__(self, other: Operand) -> Self:  # type: ignore[misc]
        return self._change(elementwise.add, other)

    def __isub__(self, other: Operand) -> Self:  # type: ignore[misc]
        return self._change(elementwise.subtract, other)

    def __imul__(self, other: Operand) -> Self:  # type: ignore[misc]
        return self._change(elementwise.multiply, other)

    def __itruediv__(self, other: Operand) -> Self:  # type: ignore[misc]
        return self._change(elementwise.divide, other)

    def __imatmul__(self, other: Operand) -> Self:  # type: ignore[misc]
        return self._change(products.matmul, other)

    def __ipow__(self, other: Operand) -> Self:
        return self._change(Tensor.__pow__, other)

    def __setitem__(self, key: Any, value: Operand) -> None:
        self._check_change(value)
        items = key if isinstance(key, tuple) else (key,)
        weights = self.numpy()
        weights[tuple(item.numpy() if isinstance(item, Tensor) else item for item in items)] = _value_of(value)[0]
        self.assign(weights)

    def __reduce__(self) -> tuple[Any, ...]:
        return *super().__reduce__(), (None, {"sparse": self.sparse})


def tensor(data: Operand, requires_grad: bool = False) -> Tensor:
    """A tensor from a copy of a number, a list or an array. Whole numbers stay integers, unless it needs a gradient."""
    if isinstance(data, Tensor | Unknown) and not requires_grad:
        return elementwise.detach(data)
    array, kind = _value_of(data)
    made: Tensor = leaf(array, Kind.REAL if requires_grad else kind, requires_grad=bool(requires_grad))
    return made


def _restore(cls: type[Tensor], array: Array, requires_grad: bool) -> Tensor:
    return Parameter.__new__(cls, array, requires_grad) if issubclass(cls, Parameter) else tensor(array, requires_grad)


_core.configure(modes, coerce)
_core.set_threads(usable_cores())
at_fork(before=_core.before_fork, after_in_child=_core.after_fork_in_child)
