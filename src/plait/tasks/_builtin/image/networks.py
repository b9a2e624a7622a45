"""The convolutional network for pictures of any size."""

import math
from collections.abc import Callable

import plait
from plait import Tensor, nn

_LARGEST_MAP = 32  # A larger picture is read with a stride.
_SMALLEST_MAP = 4  # A map with a shorter side is not pooled.
_STAGES = 2


class ConvNet(nn.Module):
    """A wide first convolution, and then stages of 3 x 3 ones. Each stage halves the map and doubles the channels."""

    def __init__(
        self,
        shape: list[int],
        channels: int,
        depth: int,
        activation: Callable[[Tensor], Tensor],
        head: Callable[[int], nn.MLP],
    ) -> None:
        """`depth` is the convolutions of a stage. `head` makes the last layers, for that many features."""
        *sides, colours = shape
        stride = math.ceil(max(sides) / _LARGEST_MAP)
        if min(sides) > _LARGEST_MAP // 2:
            width = max(5, stride)
            first, sides = nn.Conv2d(colours, channels, width, stride), [(side - width) // stride + 1 for side in sides]
        else:
            first = _padded_convolution(colours, channels, sides)
        layers: list[Callable[[Tensor], Tensor]] = [first]
        for stage in range(_STAGES + 1):
            for place in range(depth if stage else 0):
                inputs, channels = channels, channels if place else 2 * channels
                layers += [activation] * (place > 0) + [_padded_convolution(inputs, channels, sides)]
            # Pooling comes before the activation, which then has a quarter of the work.
            window = [2 if side >= _SMALLEST_MAP else 1 for side in sides]
            sides = [side // width for side, width in zip(sides, window, strict=True)]
            layers += [nn.MaxPool2d(window), activation]
        for layer in layers:
            if isinstance(layer, nn.Conv2d):  # Twice the variance that keeps a signal's size (He et al. 2015).
                layer.weight.assign(math.sqrt(6) * layer.weight.numpy())
        self.features = nn.Sequential(*layers)
        self.head = head(math.prod(sides) * channels)

    @plait.block
    def __call__(self, picture: Tensor) -> Tensor:
        return self.head(self.head.dropout(self.features(picture).reshape(-1)))


def _padded_convolution(inputs: int, outputs: int, sides: list[int]) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, [3 if side > 1 else 1 for side in sides], padding="same")
