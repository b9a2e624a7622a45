"""Registers hold the arrays of a program, and views say how to walk over them.

Slicing, transposing, broadcasting and cutting into windows only make another view. They cost nothing, and need no
derivative: a gradient has the layout of its register, so the same view walks over both.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np

from plait._arrays import Array
from plait._engine.ir.sizes import Size, is_constant, product, same, simplified

if TYPE_CHECKING:
    from plait._engine.ir.calls import Call

Shape: TypeAlias = tuple[Size, ...]
Storage: TypeAlias = Literal["scratch", "constant", "input", "kept", "output_gradient", "input_gradient"]


class Kind(IntEnum):
    REAL = 0
    INTEGER = 1
    BOOLEAN = 2


class Role(IntEnum):
    ORDINARY = 0
    DERIVED_WEIGHTS = 1  # computed from parameters alone
    PARAMETER = 2
    FROZEN = 3

    @property
    def is_stored(self) -> bool:
        """Whether it is weights that a model holds."""
        return self >= Role.PARAMETER


@dataclass(eq=False, slots=True)
class Register:
    """A flat array. All the calls that write it come before any that reads it."""

    size: Size
    storage: Storage = "scratch"
    index: int = 0  # among the inputs, outputs or constants
    shared: bool = False  # by all the members of a group
    requires_grad: bool = False  # it depends differentiably on something that may want a gradient
    in_place: bool = False  # an input's gradient that is added straight to what that input has already
    depth: int = 0  # it lasts for only one iteration of a loop that is nested this deep
    owner: object = None  # the interpreter in which tensors may refer to it
    data: Array | None = None  # of a constant, or under the reference executor
    history: list[tuple[int, Call]] = field(default_factory=list)  # under the reference executor: what wrote it, when
    gradient: Array | None = None  # of a leaf that was made under the reference executor


@dataclass(eq=False, slots=True)
class View:
    register: Register
    shape: Shape
    strides: Shape
    offset: Size = 0
    kind: Kind = Kind.REAL
    bounds: tuple[Size, Size] | None = None  # on the values of integers, where they are known
    overlaps: bool = False  # it meets some elements twice, other than by broadcasting

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Size:
        return product(self.shape)

    @property
    def requires_grad(self) -> bool:
        return self.register.requires_grad

    @property
    def ready(self) -> bool:
        return True

    @property
    def is_dense(self) -> bool:
        """Whether it walks over consecutive elements, in order."""
        wanted = dense_strides(self.shape)
        return all(same(n, 1) or same(a, b) for n, a, b in zip(self.shape, self.strides, wanted, strict=True))

    @property
    def is_whole(self) -> bool:
        return self.is_dense and same(self.size, self.register.size)

    @property
    def is_injective(self) -> bool:
        """Whether it meets each element once."""
        return not self.overlaps and all(same(size, 1) or not same(stride, 0) for size, stride in self.axes)

    @property
    def is_constant(self) -> bool:
        """Whether it is the same walk in every call."""
        return all(map(is_constant, (*self.shape, *self.strides, self.offset, self.register.size)))

    def on(self, register: Register, shift: Size = 0) -> View:
        return View(register, self.shape, self.strides, self.offset + shift, self.kind, self.bounds, self.overlaps)

    def as_kind(self, kind: Kind, bounds: tuple[Size, Size] | None = None) -> View:
        bounds = (0, 1) if kind == Kind.BOOLEAN else bounds
        return View(self.register, self.shape, self.strides, self.offset, kind, bounds, self.overlaps)

    def simplified(self) -> View:
        shape, strides = tuple(map(simplified, self.shape)), tuple(map(simplified, self.strides))
        return View(self.register, shape, strides, simplified(self.offset), self.kind, self.bounds, self.overlaps)

    def with_axes(self, axes: Iterable[tuple[Size, Size]], shift: Size = 0) -> View:
        """The same register, walked by these (size, stride) pairs."""
        shape, strides = tuple(zip(*axes, strict=True)) or ((), ())
        return View(self.register, shape, strides, self.offset + shift, self.kind, self.bounds, self.overlaps)

    @property
    def axes(self) -> list[tuple[Size, Size]]:
        return list(zip(self.shape, self.strides, strict=True))

    def permute(self, order: Iterable[int]) -> View:
        axes = self.axes
        return self.with_axes(axes[axis] for axis in order)

    def move(self, axis: int, to: int) -> View:
        axes = self.axes
        axes.insert(to, axes.pop(axis))
        return self.with_axes(axes)

    def insert(self, axis: int, size: Size = 1, stride: Size = 0) -> View:
        return self.with_axes([*self.axes[:axis], (size, stride), *self.axes[axis:]])

    def append(self, size: Size, stride: Size = 0) -> View:
        return self.insert(self.rank, size, stride)

    def without(self, dropped: Sequence[int]) -> View:
        return self.with_axes(pair for axis, pair in enumerate(self.axes) if axis not in dropped)

    def select(self, axis: int, index: Size) -> View:
        return self.narrow(axis, index, 1).without([axis])

    def narrow(self, axis: int, start: Size, size: Size, every: int = 1) -> View:
        axes = self.axes
        axes[axis] = size, self.strides[axis] * every
        return self.with_axes(axes, start * self.strides[axis])

    def flip(self, axis: int) -> View:
        return self.narrow(axis, self.shape[axis] - 1, self.shape[axis], -1)

    def windows(self, axis: int, count: Size, width: int, every: int, dilation: int = 1) -> View:
        """Replace an axis by two: which of `count` windows, and where in it."""
        axes, stride = self.axes, self.strides[axis]
        axes[axis : axis + 1] = [(count, stride * every), (width, stride * dilation)]
        return replace(self.with_axes(axes), overlaps=self.overlaps or every <= (width - 1) * dilation)

    def broadcast(self, shape: Shape) -> View:
        """The caller has checked that it can be."""
        axes = [(1, 0)] * (len(shape) - self.rank) + self.axes
        return self.with_axes((to, 0 if same(n, 1) else stride) for to, (n, stride) in zip(shape, axes, strict=True))

    def compact(self) -> View:
        """The opposite of broadcasting: axes with a stride of zero get a size of one."""
        return self.with_axes((1 if same(stride, 0) else size, stride) for size, stride in self.axes)

    def regroup(self, shape: Shape) -> View | None:
        """The same elements in another shape, or None if that takes a copy."""
        if self.is_dense:
            return self.with_axes(zip(shape, dense_strides(shape), strict=True))
        runs: list[tuple[Size, Size]] = []
        for size, stride in self.axes:
            if runs and same(runs[-1][1], size * stride):
                runs[-1] = runs[-1][0] * size, stride
            elif not same(size, 1):
                runs.append((size, stride))
        strides: list[Size] = []
        taken: Size = 1
        for size in reversed(shape):
            strides.append(runs[-1][1] * taken if runs else 0)
            taken = taken * size
            if runs and same(taken, runs[-1][0]):
                taken = 1
                runs.pop()
        return None if runs else self.with_axes(zip(shape, reversed(strides), strict=True))


def dense_strides(shape: Shape) -> Shape:
    strides: list[Size] = [1]
    for size in reversed(shape):
        strides.append(strides[-1] * (1 if same(size, 0) else size))  # a stride of zero would mean broadcasting
    return tuple(reversed(strides[:-1]))


def fresh(shape: Shape, kind: Kind = Kind.REAL, bounds: tuple[Size, Size] | None = None) -> View:
    """All of a new register."""
    return View(Register(product(shape)), shape, dense_strides(shape)).as_kind(kind, bounds)


def fresh_like(view: View) -> View:
    """A new register with one element for each that the view meets."""
    return fresh(view.compact().shape).broadcast(view.shape)


def constant(values: Array | float, kind: Kind = Kind.REAL) -> View:
    array = np.array(values, np.float64)
    bounds = (int(array.min()), int(array.max())) if kind and array.size else None
    view = fresh(array.shape, kind, bounds)
    view.register.storage = "constant"
    view.register.shared = True
    view.register.data = array.reshape(-1)
    return view
