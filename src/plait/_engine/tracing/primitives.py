"""What ops are made of. These take views whose shapes the op has checked, and emit calls."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from plait import _core
from plait._engine.ir.calls import Call, CallKind, Precision, copying, filling, matrix_starts, running
from plait._engine.ir.sizes import Real, Size, Symbol, Unknown, fix, is_constant, larger, product, smaller
from plait._engine.ir.views import Kind, Shape, View, constant, fresh
from plait._engine.modes import modes
from plait._engine.tracing.interpreter import current
from plait._engine.tracing.leaves import as_array, check_integers

Bounds = tuple[Size, Size] | None


def view_of(operand: Any) -> View:
    """The view for a tensor, a number or an array."""
    if isinstance(operand, View):
        return operand
    if isinstance(operand, Unknown):
        operand = operand.operand()
    if isinstance(operand, _core.Handle):
        return current().admit(operand)
    if isinstance(operand, Real):
        return current().emit(Call("number", (fresh(()),), arguments=(operand.bits, 1)))
    if isinstance(operand, Symbol) and not is_constant(operand):
        return current().emit(Call("number", (fresh((), Kind.INTEGER, (operand, operand)),), arguments=(operand, 0)))
    if isinstance(operand, int | Symbol) and not isinstance(operand, bool):
        return constant(fix(operand), Kind.INTEGER)
    if isinstance(operand, list | tuple) and operand and all(isinstance(item, Unknown) for item in operand):
        return _vector(list(map(view_of, operand)))
    return constant(*as_array(operand))


def _vector(numbers: list[View]) -> View:
    out = as_one_of(fresh((len(numbers),)), numbers)
    for position, number in enumerate(numbers):
        write(out.select(0, position), number)
    return out


def known_bounds(view: View) -> Bounds:
    """Bounds that cross are those of no integers at all, or of unknown ones."""
    bounds = current().bounds(view)
    return bounds if bounds and bounds[0] <= bounds[1] else None


def as_one_of(out: View, choices: Sequence[View]) -> View:
    """The view, with the kind and bounds of something whose every element comes from one of the choices."""
    kind = min(view.kind for view in choices)
    if kind != Kind.INTEGER:
        return out.as_kind(kind)
    known = [bounds for bounds in map(known_bounds, choices) if bounds]
    if len(known) < len(choices):
        return out.as_kind(kind)
    low, high = known[0]
    for other_low, other_high in known[1:]:
        low, high = smaller(low, other_low), larger(high, other_high)
    return out.as_kind(kind, (low, high))


def integers(view: View, bounds: Bounds, magnitudes: View | None = None) -> View:
    """The result of arithmetic on integers. With no bounds to vouch for it, it is checked when it is computed."""
    if bounds is None:
        return exact(view, magnitudes).as_kind(Kind.INTEGER)
    check_integers(*bounds)
    return view.as_kind(Kind.INTEGER, bounds)


def exact(view: View, magnitudes: View | None = None) -> View:
    """Whole numbers, checked to have been too small to be rounded. A sum's `magnitudes` bound its partial sums."""
    error = OverflowError(
        f"arithmetic on integers is exact below {_core.LARGEST_ID:,} in size, and this went further: "
        "use floats if they need not be exact"
    )
    too_large = apply("less_equal", _core.LARGEST_ID, magnitudes or apply("abs", view))
    return checked(view, apply("equal", too_large, 0), error)


def checked(view: View, condition: View, error: IndexError | OverflowError | ValueError) -> View:
    """The same values with no gradient, but computing them raises the error unless the condition holds throughout."""
    operands = fresh(view.shape, view.kind, view.bounds), view, condition.broadcast(view.shape)
    return current().emit(Call("check", operands, error=error), requires_grad=False)


def broadcast_shape(views: Sequence[View]) -> Shape:
    shape: list[Size] = [1] * max(view.rank for view in views)
    for view in views:
        for axis, size in enumerate(view.shape, len(shape) - view.rank):
            if is_constant(size) and size == 1:
                continue
            if (is_constant(shape[axis]) and shape[axis] == 1) or size == shape[axis] or shape[axis] == 1:
                shape[axis] = size
            elif size != 1:
                raise ValueError(
                    f"shapes {' and '.join(str(view.shape) for view in views)} cannot be broadcast together"
                )
    return tuple(shape)


def apply(function: str, *operands: Any, kind: Kind = Kind.REAL) -> View:
    """An element-wise function, with broadcasting."""
    views = [view_of(operand) for operand in operands]
    shape = broadcast_shape(views)
    return current().emit(Call("map", (fresh(shape, kind), *(view.broadcast(shape) for view in views)), function))


def _reduced(shape: Shape, axes: Sequence[int], kind: Kind) -> View:
    return fresh(tuple(1 if axis in axes else size for axis, size in enumerate(shape)), kind)


def _reduce(
    kind: CallKind, function: str, views: Sequence[View], axes: Sequence[int], requires_grad: bool = True
) -> View:
    shape = views[0].shape
    out = _reduced(shape, axes, views[0].kind if function == "copy" else Kind.REAL)
    operands = (out.broadcast(shape), *(view.broadcast(shape) for view in views))
    current().emit(Call(kind, operands, function), requires_grad=requires_grad)
    return out


def total(axes: Sequence[int], *views: View, function: str = "copy") -> View:
    """The sum of a function of the views. The axes are kept, with a size of one."""
    return _reduce("map", function, views, axes)


def largest(axes: Sequence[int], view: View, *, requires_grad: bool = True) -> View:
    """The axes are kept, with a size of one."""
    views = [view, precedence(view.shape, axes)] if requires_grad and view.requires_grad else [view]
    return replace(_reduce("max", "copy", views, axes, requires_grad), bounds=view.bounds)


def first_largest(axes: Sequence[int], view: View) -> View:
    """Its position, counted over the axes, which are kept with a size of one."""
    last = product(view.shape[axis] for axis in axes) - 1
    operands = [view, largest(axes, view, requires_grad=False), precedence(view.shape, axes)]
    return integers(apply("subtract", last, _reduce("max", "where_best", operands, axes)), (0, last))


def largest_in_windows(view: View, rank: int) -> View:
    """Over the one or two axes before the last, which are dropped. It suits small windows better than `largest`."""
    axes = range(view.rank - 1 - rank, view.rank - 1)
    rows, columns = [(1, 0), *(view.axes[axis] for axis in axes)][-2:]
    window_starts = view.without(axes)
    search = Call("pool", (fresh(window_starts.shape), window_starts), "find_winners", rows + columns)
    winners = current().emit(search, requires_grad=False)
    out = fresh(window_starts.shape, view.kind, view.bounds)
    return current().emit(Call("pool", (out, window_starts, winners), "take_winners", rows + columns))


def count_up(count: Size) -> View:
    check_integers(0, count - 1)
    if is_constant(count) and count <= 4096:
        return constant(np.arange(fix(count)), Kind.INTEGER)
    return current().emit(Call("count_up", (fresh((count,), Kind.INTEGER, (0, count - 1)),)))


def precedence(shape: Shape, axes: Sequence[int]) -> View:
    """Numbers that fall along the axes, so that of equal values the first wins."""
    sizes = tuple(size if axis in axes else 1 for axis, size in enumerate(shape))
    count = product(sizes)
    if is_constant(count) and count <= 4096:
        return reshape(constant(np.arange(fix(count))[::-1]), sizes)
    return reshape(copy(count_up(count).flip(0)), sizes)


def contract(a: View, b: View) -> View:
    """The sum of their products along the last axis. The other axes are broadcast."""
    shape = broadcast_shape([a, b])
    out = fresh(shape[:-1])
    precision = modes.get().precision if Kind.REAL in (a.kind, b.kind) else Precision.FLOAT32  # integers stay exact
    operands = out.append(shape[-1]), a.broadcast(shape), b.broadcast(shape)
    current().emit(Call("product", operands, precision=precision))
    return out


def contract_windows(windows: View, filters: View, start: View | None) -> View:
    """`start` plus the product of each of [..., rows, columns, height, width, channels] with each of the filters.

    The channels are contiguous. The filters are [filters, height, width, channels], and are a matrix or its transpose.
    """
    positions, depth = windows.shape[:-3], filters.shape[1:]
    out = fresh((*positions, filters.shape[0]))

    def throughout(view: View, before: Shape, after: Shape) -> View:
        return view.with_axes([*((size, 0) for size in before), *view.axes, *((size, 0) for size in after)])

    operands = [
        throughout(out, (), depth),
        windows.insert(len(positions), filters.shape[0]),
        throughout(filters, positions, ()),
        *([throughout(_dense(start), positions, depth)] if start else []),
    ]
    current().emit(Call("window_product", tuple(operands), "results"))
    return out


def copy(view: View, *, requires_grad: bool = True) -> View:
    return current().emit(copying(fresh(view.shape, view.kind, view.bounds), view), requires_grad=requires_grad)


def write(out: View, source: View, *, accumulate: bool = False) -> None:
    """Into part of a register that nothing has read yet."""
    current().emit(copying(out, source, accumulate=accumulate))


def fill(out: View, value: float) -> View:
    current().emit(filling(out, value))
    return out


def reshape(view: View, shape: Shape) -> View:
    regrouped = view.regroup(shape) or copy(view).regroup(shape)
    assert regrouped
    return regrouped


def check_ids(ids: View, low: Size, size: Size, what: str, within: str) -> None:
    if ids.kind != Kind.INTEGER and ids.size != 0:
        raise IndexError(f"each {what} must be an integer, but these are {ids.kind.name.lower()}")
    bounds = known_bounds(ids)  # where there are none, the kernel checks
    if bounds and not (low <= bounds[0] and bounds[1] < size):
        raise IndexError(f"{what} {bounds[0] if bounds[0] < low else bounds[1]} is out of range for {within}")


def take(table: View, axis: int, ids: View) -> View:
    """Index one axis. The ids are broadcast against the table's other axes."""
    rest = table.without([axis])
    shape = broadcast_shape([rest, ids])
    operands = fresh(shape, table.kind, table.bounds), rest.broadcast(shape), ids.broadcast(shape)
    return current().emit(Call("take", operands, arguments=(table.strides[axis], table.shape[axis])))


def put(table: View, axis: int, ids: View, values: View) -> None:
    """The opposite of `take`: adds the values to a table that nothing has read yet."""
    rest = table.without([axis])
    shape = broadcast_shape([rest, ids, values])
    operands = rest.broadcast(shape), values.broadcast(shape), ids.broadcast(shape)
    current().emit(Call("put", operands, arguments=(table.strides[axis], table.shape[axis]), accumulate=True))


def run_along(kind: CallKind, axis: int, view: View) -> View:
    """Running totals along an axis."""
    out = fresh(view.shape)
    current().emit(running(kind, [operand.move(axis, view.rank - 1) for operand in (out, view)]))
    return out


def log_determinant(matrices: View) -> View:
    operands = fresh(matrices.shape[:-2]), matrix_starts(_dense(matrices))
    return current().emit(Call("log_determinant", operands, arguments=(matrices.shape[-1],)))


def invert(matrices: View) -> View:
    out = fresh(matrices.shape)
    operands = matrix_starts(out), matrix_starts(_dense(matrices))
    current().emit(Call("invert", operands, arguments=(matrices.shape[-1], 1)))
    return out


def _dense(view: View) -> View:
    return view if view.is_dense else copy(view)


def top(view: View, k: Size) -> View:
    """The positions of the k largest along the last axis, best first."""
    last = view.rank - 1
    out = integers(fresh((*view.shape[:-1], k)), (0, view.shape[-1] - 1))
    arguments = view.shape[-1], view.strides[-1], k
    current().emit(Call("top", (out.without([last]), view.without([last])), arguments=arguments))
    return out


def dropout_mask(shape: Shape, threshold: Size) -> View:
    """Zero with probability `threshold` / 2**24, and otherwise the number that keeps the mean at one."""
    mask = fresh((product(shape),))
    current().emit(Call("dropout_mask", (mask,), arguments=(*current().random_key(), threshold)))
    return reshape(mask, shape)


def uniform(shape: Shape) -> View:
    """Random multiples of 2**-24, from zero up to but not including one."""
    values = fresh((product(shape),))
    current().emit(Call("uniform", (values,), arguments=current().random_key()))
    return reshape(values, shape)
