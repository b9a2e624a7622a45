"""Ops that combine the elements along some axes. As in NumPy, `axis=None` means all of them."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Literal

from plait._engine.blocks import block
from plait._engine.ir.sizes import Size, larger, product, smaller
from plait._engine.ir.views import Kind, View
from plait._engine.tracing.primitives import (
    apply,
    copy,
    first_largest,
    integers,
    known_bounds,
    largest,
    run_along,
    total,
    view_of,
)
from plait._ops.common import Axes, Operand, along, axes_of, result

if TYPE_CHECKING:
    from plait._ops.tensor import Tensor


def _finish(view: View, axes: list[int], keepdims: bool) -> Tensor:
    return result(view if keepdims else view.without(axes))


def _filled_axes(view: View, axis: Axes, name: str) -> list[int]:
    axes = axes_of(view, axis)
    if any(view.shape[axis] < 1 for axis in axes):
        raise ValueError(f"{name} needs at least one element, but shape {view.shape} has none along axis {axis}")
    return axes


@block
def sum(x: Operand, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The sum. That of no elements is zero."""
    view = view_of(x)
    axes = axes_of(view, axis)
    out = total(axes, view)
    if view.kind != Kind.REAL:
        count, bounds = product(view.shape[axis] for axis in axes), known_bounds(view)
        out = integers(out, bounds and (bounds[0] * count, bounds[1] * count), total(axes, view, function="abs"))
    return _finish(out, axes, keepdims)


def bounds_of_sums(terms: View, most: Size) -> tuple[Size, Size] | None:
    """Of sums of up to `most` of these integers."""
    bounds = known_bounds(terms)
    return bounds and (smaller(bounds[0], 0) * most, larger(bounds[1], 0) * most)


@block
def cumsum(x: Operand, axis: int | None = None) -> Tensor:
    """The sum of each element and those before it. With no axis, the tensor is flattened."""
    view, axis = along(x, axis)
    out = run_along("running_sum", axis, view)
    return result(out if view.kind == Kind.REAL else integers(out, bounds_of_sums(view, view.shape[axis])))


def average(axes: list[int], *views: View, function: str = "copy") -> View:
    return apply("divide", total(axes, *views, function=function), product(views[0].shape[axis] for axis in axes))


@block
def mean(x: Operand, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The arithmetic mean."""
    view = view_of(x)
    axes = axes_of(view, axis)
    return _finish(average(axes, view), axes, keepdims)


@block
def var(x: Operand, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Tensor:
    """The variance: the sum of squared deviations over n - `ddof`. The default is NumPy's; PyTorch's is `ddof=1`."""
    deviations, axes, count = _deviations(x, axis, ddof)
    return _finish(apply("divide", total(axes, deviations, deviations, function="multiply"), count), axes, keepdims)


@block
def std(x: Operand, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Tensor:
    """The square root of `var`. Where it is zero, so is its gradient."""
    deviations, axes, count = _deviations(x, axis, ddof)
    return _finish(apply("divide", length(axes, deviations), apply("sqrt", count)), axes, keepdims)


def _deviations(x: Operand, axis: Axes, ddof: float) -> tuple[View, list[int], View]:
    """From the mean; with the axes, and the degrees of freedom."""
    view = view_of(x)
    axes = axes_of(view, axis)
    count = apply("relu", apply("subtract", product(view.shape[axis] for axis in axes), ddof))
    rough = apply("subtract", view, copy(average(axes, view), requires_grad=False))
    return apply("subtract", rough, average(axes, rough)), axes, count  # which takes off the first mean's rounding


def length(axes: list[int], view: View, power: float = 2) -> View:
    """The norm. The elements are first divided by the largest, so that their powers neither overflow nor vanish."""
    sizes = apply("abs", view)
    peak = apply("finite_or_zero", largest(axes, sizes, requires_grad=False))
    scale = apply("where", peak, peak, 1)
    if power == 2:
        scaled = apply("divide", view, scale)
        return apply("multiply", apply("root_of_sum", total(axes, scaled, scaled, function="multiply")), scale)
    powers = _power_or_zero(apply("divide", sizes, scale), power)
    return apply("multiply", _power_or_zero(total(axes, powers), 1 / power), scale)


def _power_or_zero(view: View, power: float) -> View:
    """Its gradient at zero is zero."""
    return apply("where", view, apply("power", apply("where", view, view, 1), power), 0)


@block
def norm(x: Operand, ord: float | Literal["fro"] | None = None, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The square root of the sum of squares or, with `ord`, sum(abs(x) ** ord) ** (1 / ord).

    An `ord` of infinity gives the largest size, minus infinity the smallest, and zero the number that are not zero.
    Over two axes it is an error, for NumPy would take it for a matrix norm. At zero the gradient is zero.
    """
    view = view_of(x)
    axes = axes_of(view, axis)
    if len(axes) == 2 and isinstance(ord, int | float):
        raise ValueError(
            f"over two axes, a norm of order {ord} is one thing to numpy.linalg.norm and another to torch.norm: for "
            f"that of all the elements, write norm(x.reshape(-1), {ord}); for the Frobenius norm, leave the order out"
        )
    ord = 2 if ord is None or ord == "fro" else ord
    if not isinstance(ord, int | float) or not (ord >= 0 or ord == -math.inf):
        raise ValueError(f"the order of a norm must be a number from 0 up, or minus infinity, not {ord!r}")
    if ord in (math.inf, -math.inf):
        return (max if ord > 0 else min)(result(apply("abs", view)), axis, keepdims=keepdims)
    if ord == 0:
        return _finish(total(axes, view, view_of(0), function="not_equal"), axes, keepdims)
    return _finish(total(axes, view, function="abs") if ord == 1 else length(axes, view, ord), axes, keepdims)


@block
def max(x: Operand, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The largest element. Of equals, the first gets the gradient."""
    view = view_of(x)
    axes = _filled_axes(view, axis, "max")
    return _finish(largest(axes, view), axes, keepdims)


@block
def min(x: Operand, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The smallest element. Of equals, the first gets the gradient."""
    view = view_of(x)
    axes = _filled_axes(view, axis, "min")
    smallest = apply("negative", largest(axes, apply("negative", view)))
    return _finish(smallest.as_kind(view.kind, view.bounds), axes, keepdims)


@block
def argmax(x: Operand, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """The position of the first largest element, as an integer tensor."""
    view = view_of(x)
    axes = _filled_axes(view, axis, "argmax")
    return _finish(first_largest(axes, view), axes, keepdims)


def shift_and_log_sum(axes: list[int], view: View) -> tuple[View, View]:
    """logsumexp in two parts: a shift near the largest element, which keeps exp from overflowing, and the rest."""
    shift = apply("finite_or_zero", largest(axes, view, requires_grad=False))
    return shift, apply("log_of_sum", total(axes, view, shift, function="exp_shifted"))


@block
def logsumexp(x: Operand, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """log(sum(exp(x))), without overflow. Where all are minus infinity it is too, and its gradient is zero."""
    view = view_of(x)
    axes = axes_of(view, axis)
    return _finish(apply("add", *shift_and_log_sum(axes, view)), axes, keepdims)


@block
def logcumsumexp(x: Operand, axis: int | None = None) -> Tensor:
    """log(cumsum(exp(x))), without overflow. An element that is minus infinity gets no gradient."""
    view, axis = along(x, axis)
    return result(run_along("running_logsumexp", axis, view))


@block
def softmax(x: Operand, axis: Axes = -1) -> Tensor:
    """exp(x) / sum(exp(x)) along an axis."""
    view = view_of(x)
    axes = axes_of(view, axis)
    weights = apply("exp", apply("subtract", view, largest(axes, view, requires_grad=False)))
    return result(apply("multiply", weights, apply("divide", 1, total(axes, weights))))


@block
def log_softmax(x: Operand, axis: Axes = -1) -> Tensor:
    """x - logsumexp(x) along an axis."""
    view = view_of(x)
    shift, log_sum = shift_and_log_sum(axes_of(view, axis), view)
    return result(apply("subtract", apply("subtract", view, shift), log_sum))


@block
def layer_norm(x: Operand, weight: Operand | None = None, bias: Operand | None = None, eps: float = 1e-5) -> Tensor:
    """(x - mean) / sqrt(variance + eps) * weight + bias, over the last axis, or as many as `weight` has."""
    view = view_of(x)
    widths = view.shape[-1:] if weight is None else view_of(weight).shape
    if not widths or view.shape[-len(widths) :] != widths:
        raise ValueError(f"layer_norm expected a shape that ends in {widths or '(width,)'}, but found {view.shape}")
    axes = list(range(view.rank - len(widths), view.rank))
    centred = apply("subtract", view, average(axes, view))
    variance = average(axes, centred, centred, function="multiply")
    out = apply("multiply", centred, apply("divide", 1, apply("sqrt", apply("add", variance, float(eps)))))
    out = out if weight is None else apply("multiply", out, weight)
    return result(out if bias is None else apply("add", out, bias))
