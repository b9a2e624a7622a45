"""Convolution and pooling, with channels on the last axis."""

from __future__ import annotations

import math
from typing import Literal

from plait._ops.common import Operand
from plait._ops.tensor import Tensor
from plait._ops.windows import Sizes, Windows, convolve, pool
from plait.nn._initial import uniform
from plait.nn._module import Module


class _Convolution(Module):
    _rank: int

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | Literal["same", "valid"] = 0,
        dilation: Sizes = 1,
        *,
        bias: bool = True,
    ) -> None:
        self.in_channels, self.out_channels = in_channels, out_channels
        if isinstance(padding, str):
            padding = _named_padding(padding, Windows(self._rank, kernel_size, stride, 0, dilation))
        self._windows = Windows(self._rank, kernel_size, stride, padding, dilation)
        widths = [window.width for window in self._windows.each]
        fan = in_channels * math.prod(widths)
        self.weight = uniform(out_channels, in_channels, *widths, fan=fan)
        self.bias = uniform(out_channels, fan=fan) if bias else None

    def __call__(self, x: Operand) -> Tensor:
        return convolve(x, self.weight, self.bias, self._windows)


def _named_padding(name: str, windows: Windows) -> Sizes:
    if name not in ("same", "valid"):
        raise ValueError(f'padding must be a number, "same" or "valid", not {name!r}')
    if name == "same" and any(window.reach % 2 or window.stride > 1 for window in windows.each):
        raise ValueError('padding="same" needs a stride of 1, and a window that has a middle')
    return [window.reach // 2 for window in windows.each] if name == "same" else 0


class Conv1d(_Convolution):
    """Filters that slide along `[length, in_channels]`, giving `[windows, out_channels]`.

    `weight` is `[out_channels, in_channels, kernel_size]`. A sequence that is shorter than the window needs `padding`.
    """

    _rank = 1


class Conv2d(_Convolution):
    """Filters that slide over `[height, width, in_channels]`, or over each image of `[n, height, width, in_channels]`.

    `weight` is `[out_channels, in_channels, height, width]`.
    """

    _rank = 2


class _Pool(Module):
    _rank: int
    _by_max: bool

    def __init__(self, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0) -> None:
        self._windows = Windows(self._rank, kernel_size, kernel_size if stride is None else stride, padding)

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
