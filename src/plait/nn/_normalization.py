"""Layers that normalise by the statistics of a row, of an example or of a batch. Channels are on the last axis."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from plait._engine.blocks import block
from plait._engine.ir.sizes import product
from plait._engine.ir.views import View
from plait._engine.runtime.values import has_value
from plait._engine.tracing.primitives import apply, reshape, view_of
from plait._ops.common import Operand, result
from plait._ops.reductions import average, layer_norm
from plait._ops.shapes import ones, stack
from plait._ops.tensor import Tensor
from plait.nn._initial import filled
from plait.nn._module import Buffer, Module


def _as_shape(sizes: int | Sequence[int]) -> tuple[int, ...]:
    return tuple(sizes) if isinstance(sizes, Sequence) else (sizes,)


def _ending_in(x: Operand, widths: tuple[int, ...], least_rank: int = 1) -> View:
    view = view_of(x)
    if view.rank < least_rank or view.shape[-len(widths) :] != widths:
        axes = ["n"] * (least_rank - 1) + ["...", *map(str, widths)]
        raise ValueError(f"expected shape [{', '.join(axes)}], but found {view.shape}")
    return view


def _moments(view: View, axes: list[int]) -> tuple[View, View, View]:
    """The view less its mean, that mean, and the variance."""
    mean = average(axes, view)
    centred = apply("subtract", view, mean)
    return centred, mean, average(axes, centred, centred, function="multiply")


def _standardised(centred: View, variance: Operand | View, eps: float) -> View:
    return apply("multiply", centred, apply("divide", 1, apply("sqrt", apply("add", variance, eps))))


def _affine(view: View, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    view = view if weight is None else apply("multiply", view, weight)
    return result(view if bias is None else apply("add", view, bias))


class LayerNorm(Module):
    """y = (x - mean) / sqrt(variance + eps) * weight + bias, over the last axes, which have `normalized_shape`."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
    ) -> None:
        self.normalized_shape, self.eps = _as_shape(normalized_shape), eps
        self.weight = filled(*self.normalized_shape, value=1) if elementwise_affine else None
        self.bias = filled(*self.normalized_shape, value=0) if elementwise_affine and bias else None

    def __call__(self, x: Operand) -> Tensor:
        return layer_norm(x, ones(self.normalized_shape) if self.weight is None else self.weight, self.bias, self.eps)


class RMSNorm(Module):
    """y = x / sqrt(mean(x x) + eps) * weight, over the last axes. By default `eps` is that of float32."""

    def __init__(
        self, normalized_shape: int | Sequence[int], eps: float | None = None, elementwise_affine: bool = True
    ) -> None:
        self.normalized_shape, self.eps = _as_shape(normalized_shape), eps
        self.weight = filled(*self.normalized_shape, value=1) if elementwise_affine else None

    def __call__(self, x: Operand) -> Tensor:
        return _rms_norm(x, self.normalized_shape, self.weight, 2.0**-23 if self.eps is None else self.eps)


@block
def _rms_norm(x: Operand, widths: tuple[int, ...], weight: Tensor | None, eps: float) -> Tensor:
    view = _ending_in(x, widths)
    mean_square = average(list(range(view.rank - len(widths), view.rank)), view, view, function="multiply")
    return _affine(_standardised(view, mean_square, eps), weight, None)


class GroupNorm(Module):
    """Cuts the channels into groups, and normalises each over its channels and all the positions of one example.

    An example is `[channels]`, `[length, channels]` or `[height, width, channels]`, and axes before those hold
    several examples. For `[n, channels]` or `[n, length, channels]`, say that an example has 0 or 1 `spatial_axes`.
    """

    def __init__(
        self, num_groups: int, num_channels: int, eps: float = 1e-5, affine: bool = True, *, spatial_axes: int = 2
    ) -> None:
        if num_groups < 1 or num_channels % num_groups:
            raise ValueError(f"num_channels ({num_channels}) must be a multiple of num_groups ({num_groups})")
        if spatial_axes < 0:
            raise ValueError(f"spatial_axes cannot be {spatial_axes}: it must be zero or more")
        self.num_groups, self.num_channels, self.eps, self.spatial_axes = num_groups, num_channels, eps, spatial_axes
        self.weight = filled(num_channels, value=1) if affine else None
        self.bias = filled(num_channels, value=0) if affine else None

    def __call__(self, x: Operand) -> Tensor:
        return _group_norm(x, self.num_groups, self.num_channels, self.spatial_axes, self.weight, self.bias, self.eps)


@block
def _group_norm(
    x: Operand, groups: int, channels: int, spatial_axes: int, weight: Tensor | None, bias: Tensor | None, eps: float
) -> Tensor:
    view = _ending_in(x, (int(channels),))
    last = view.rank - 1
    grouped = reshape(view, (*view.shape[:-1], int(groups), int(channels) // int(groups)))
    centred, _, variance = _moments(grouped, [*range(max(last - int(spatial_axes), 0), last), last + 1])
    return _affine(reshape(_standardised(centred, variance, eps), view.shape), weight, bias)


class BatchNorm(Module):
    """Normalises each channel of `[n, ..., num_features]` over all the other axes.

    The batch is the one that you give it: `plait.stack` the examples, or `plait.concat` sequences of any lengths.
    In training mode each call moves `running_mean` and `running_var` by `momentum` towards the batch's (with None they
    are the mean over all batches). That asks for values, so it cannot be done in a block. After `eval()` it uses those
    statistics, and takes single examples, in blocks too.
    """

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
    ) -> None:
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.weight = filled(num_features, value=1) if affine else None
        self.bias = filled(num_features, value=0) if affine else None
        self.track_running_stats = track_running_stats
        self._has_statistics = track_running_stats
        if track_running_stats:
            self.running_mean = Buffer(np.zeros(num_features))
            self.running_var = Buffer(np.ones(num_features))
            self.num_batches_tracked = Buffer(0)

    def __call__(self, x: Operand) -> Tensor:
        if self._has_statistics and not self.training:
            return _normalise_by(x, self.running_mean, self.running_var, self.weight, self.bias, self.eps)
        y, statistics = _batch_norm(x, self.num_features, self.weight, self.bias, self.eps)
        if self._has_statistics and self.track_running_stats:
            self._track(statistics)
        return y

    def _track(self, statistics: Tensor) -> None:
        if not has_value(statistics):
            raise RuntimeError(
                "a block or scan cannot update the running statistics of a BatchNorm in training mode: "
                "call the layer outside, or after eval(), or make it with track_running_stats=False"
            )
        mean, variance = statistics.numpy()
        batches = self.num_batches_tracked.item() + 1
        share = 1 / batches if self.momentum is None else self.momentum
        self.running_mean.assign((1 - share) * self.running_mean.numpy() + share * mean)
        self.running_var.assign((1 - share) * self.running_var.numpy() + share * variance)
        self.num_batches_tracked.assign(batches)


@block
def _batch_norm(
    x: Operand, channels: int, weight: Tensor | None, bias: Tensor | None, eps: float
) -> tuple[Tensor, Tensor]:
    """Also gives `[2, channels]`: the mean, and the unbiased variance."""
    view = _ending_in(x, (int(channels),), least_rank=2)
    count = product(view.shape[:-1])
    if count < 2:
        raise ValueError(f"BatchNorm needs two rows or more to train on, but found shape {view.shape}: stack a batch")
    centred, mean, variance = _moments(view, list(range(view.rank - 1)))
    unbiased = apply("multiply", variance, apply("divide", count, count - 1))
    statistics = stack([result(reshape(moment, view.shape[-1:])) for moment in (mean, unbiased)])
    return _affine(_standardised(centred, variance, eps), weight, bias), statistics.detach()


@block
def _normalise_by(
    x: Operand, mean: Tensor, variance: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float
) -> Tensor:
    centred = apply("subtract", _ending_in(x, mean.shape), mean)
    return _affine(_standardised(centred, variance, eps), weight, bias)
