"""Convolution and pooling, with channels on the last axis."""

from __future__ import annotations

import math
from typing import Any, Literal

from plait._ops.common import Operand
from plait._ops.tensor import Tensor
from plait._ops.windows import Sizes, Windows, convolve, convolve_transposed, for_each_axis, pool
from plait.nn._initial import uniform
from plait.nn._module import Module

_WINDOW_SETTINGS = "kernel_size", "stride", "padding", "dilation"


def _check_groups(in_channels: int, out_channels: int, groups: int) -> None:
    if groups < 1 or in_channels % groups or out_channels % groups:
        raise ValueError(f"the channels ({in_channels} in, {out_channels} out) must be multiples of groups ({groups})")


class _Sliding(Module):
    """Its `stride`, `padding` and `dilation` may be set."""

    _rank: int

    def _slide(self, kernel_size: Sizes, stride: Sizes, padding: Sizes | str, dilation: Sizes = 1) -> None:
        sizes = padding
        if isinstance(sizes, str):
            sizes = _named_padding(sizes, Windows(self._rank, kernel_size, stride, 0, dilation))
        self._windows = Windows(self._rank, kernel_size, stride, sizes, dilation)
        vars(self).update(kernel_size=kernel_size, stride=stride, padding=padding, dilation=dilation)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _WINDOW_SETTINGS and name in vars(self):
            if name == "kernel_size" and "weight" in vars(self):
                raise AttributeError("the kernel_size of a convolution is that of its weights: make a new layer")
            self._slide(**{setting: vars(self)[setting] for setting in _WINDOW_SETTINGS} | {name: value})
        else:
            super().__setattr__(name, value)


class _Convolution(_Sliding):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | Literal["same", "valid"] = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        *,
        bias: bool = True,
    ) -> None:
        _check_groups(in_channels, out_channels, groups)
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self._slide(kernel_size, stride, padding, dilation)
        widths = [window.width for window in self._windows.each]
        fan = in_channels // groups * math.prod(widths)
        self.weight = uniform(out_channels, in_channels // groups, *widths, fan=fan)
        self.bias = uniform(out_channels, fan=fan) if bias else None

    def __call__(self, x: Operand) -> Tensor:
        return convolve(x, self.weight, self.bias, self._windows, self.groups)


def _named_padding(name: str, windows: Windows) -> Sizes:
    if name not in ("same", "valid"):
        raise ValueError(f'padding must be a number, "same" or "valid", not {name!r}')
    if name == "same" and any(window.reach % 2 or window.stride > 1 for window in windows.each):
        raise ValueError('padding="same" needs a stride of 1, and a window that has a middle')
    return [window.reach // 2 for window in windows.each] if name == "same" else 0


class Conv1d(_Convolution):
    """Filters that slide along `[length, in_channels]`, giving `[windows, out_channels]`.

    `weight` is `[out_channels, in_channels / groups, kernel_size]`: each group of outputs sees only its own group of
    inputs. A sequence that is shorter than the window needs `padding`.
    """

    _rank = 1


class Conv2d(_Convolution):
    """Filters that slide over `[height, width, in_channels]`, or over each image of `[n, height, width, in_channels]`.

    `weight` is `[out_channels, in_channels / groups, height, width]`.
    """

    _rank = 2


class _TransposedConvolution(_Sliding):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
    ) -> None:
        _check_groups(in_channels, out_channels, groups)
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self._slide(kernel_size, stride, padding, dilation)
        self.output_padding = output_padding
        widths = [window.width for window in self._windows.each]
        fan = out_channels // groups * math.prod(widths)
        self.weight = uniform(in_channels, out_channels // groups, *widths, fan=fan)
        self.bias = uniform(out_channels, fan=fan) if bias else None

    def __call__(self, x: Operand) -> Tensor:
        output_padding = tuple(for_each_axis(self.output_padding, self._rank))
        return convolve_transposed(x, self.weight, self.bias, self._windows, self.groups, output_padding)


class ConvTranspose1d(_TransposedConvolution):
    """The transpose of `Conv1d`, which makes `[length, in_channels]` about `stride` times as long.

    It gives (length - 1) stride + (kernel_size - 1) dilation + 1 - 2 padding + output_padding rows. `weight` is
    `[in_channels, out_channels / groups, kernel_size]`.
    """

    _rank = 1


class ConvTranspose2d(_TransposedConvolution):
    """The transpose of `Conv2d`. `weight` is `[in_channels, out_channels / groups, height, width]`."""

    _rank = 2


class _Pool(_Sliding):
    _by_max: bool

    def __init__(self, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0) -> None:
        self._slide(kernel_size, kernel_size if stride is None else stride, padding)

    def __call__(self, x: Operand) -> Tensor:
        return pool(x, self._windows, self._by_max)


class MaxPool1d(_Pool):
    """The largest value in each window along `[length, channels]`. For the whole length, use `plait.max`."""

    _rank, _by_max = 1, True


class AvgPool1d(_Pool):
    """The mean of each window along `[length, channels]`."""

    _rank, _by_max = 1, False


class MaxPool2d(_Pool):
    """`plait.max_pool2d` as a layer."""

    _rank, _by_max = 2, True


class AvgPool2d(_Pool):
    """`plait.avg_pool2d` as a layer."""

    _rank, _by_max = 2, False
