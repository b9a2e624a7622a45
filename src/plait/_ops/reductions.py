"""Ops that combine the elements along some axes. As in NumPy, `axis=None` means all of them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from plait._engine.blocks import block
from plait._engine.interpreter import current
from plait._engine.primitives import apply, first_largest, integers, largest, take, top, total, view_of
from plait._engine.sizes import product
from plait._engine.views import Kind, View
from plait._ops.common import Axes, Operand, axes_of, axis_of, result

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
        count, bounds = product(view.shape[axis] for axis in axes), current().bounds(view)
        out = integers(out, bounds and (bounds[0] * count, bounds[1] * count))
    return _finish(out, axes, keepdims)


def average(axes: list[int], *views: View, function: str = "copy") -> View:
    return apply("divide", total(axes, *views, function=function), product(views[0].shape[axis] for axis in axes))


@block
def mean(x: Operand, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The arithmetic mean."""
    view = view_of(x)
    axes = axes_of(view, axis)
    return _finish(average(axes, view), axes, keepdims)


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


@block
def topk(x: Operand, k: int, axis: int = -1) -> tuple[Tensor, Tensor]:
    """The `k` largest elements along an axis, best first, and their positions."""
    view = view_of(x)
    axis, last = axis_of(view, axis), view.rank - 1
    if not 0 <= k <= view.shape[axis]:
        raise ValueError(f"cannot take the top {k} along axis {axis} of shape {view.shape}")
    view = view.move(axis, last)
    positions = top(view, k)
    values = take(view.insert(last), last + 1, positions)
    return result(values.move(last, axis)), result(positions.move(last, axis))


def shift_and_log_sum(axes: list[int], view: View) -> tuple[View, View]:
    """logsumexp in two parts: a shift near the largest element, which keeps exp from overflowing, and the rest."""
    shift = apply("finite_or_zero", largest(axes, view, learns=False))
    return shift, apply("log_of_sum", total(axes, view, shift, function="exp_shifted"))


@block
def logsumexp(x: Operand, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """log(sum(exp(x))), without overflow. Where all are minus infinity it is too, and its gradient is zero."""
    view = view_of(x)
    axes = axes_of(view, axis)
    return _finish(apply("add", *shift_and_log_sum(axes, view)), axes, keepdims)


@block
def softmax(x: Operand, axis: Axes = -1) -> Tensor:
    """exp(x) / sum(exp(x)) along an axis."""
    view = view_of(x)
    axes = axes_of(view, axis)
    weights = apply("exp", apply("subtract", view, largest(axes, view, learns=False)))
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
