"""The one size, and the one range of values, that a task gives all its pictures."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from plait._arrays import Array
from plait._training.settings import setting
from plait.formats._images import Pixels, reshaped

_MEASURED = 2_000  # The pictures from which the mean and the spread of the pixels are taken.


@dataclass(frozen=True, kw_only=True)
class ImageSize:
    image_size: int = setting(64, "A picture with a longer side is shrunk to this as it is read", least=1, below=1_025)


class Layout:
    """The `shape` has the median height and width, and colour if any picture has it."""

    def __init__(self, config: dict[str, Any]) -> None:
        self.shape: list[int] = config["shape"]
        self.area: int = self.shape[0] * self.shape[1]
        self._mean, self._scale = np.array(config["mean"], np.float32), np.float32(config["scale"])

    @staticmethod
    def gather(pictures: Sequence[Pixels]) -> dict[str, Any]:
        shapes = np.array([pixels.shape for pixels in pictures])
        shape = [*np.median(shapes[:, :2], axis=0).astype(int).tolist(), int(shapes[:, 2].max())]
        some = np.array([reshaped(pixels, *shape) for pixels in pictures[:: 1 + len(pictures) // _MEASURED]])
        return {"shape": shape, "mean": some.mean(axis=(0, 1, 2)).tolist(), "scale": max(1.0, float(some.std()))}

    def describe(self) -> str:
        height, width, channels = self.shape
        return f"pictures of {width} x {height} in {'grey' if channels == 1 else 'colour'}"

    def fitted(self, pixels: Pixels) -> Pixels:
        return reshaped(pixels, *self.shape)

    def standardised(self, pixels: Pixels) -> Array:
        return (pixels - self._mean) * (1 / self._scale)
