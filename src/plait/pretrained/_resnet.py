"""ResNet (He et al., 2016). Its batch norms keep the statistics that they were trained with."""

from typing import Any

import plait
from plait import Tensor, nn
from plait._arrays import Array, Arrays
from plait.nn._initial import filled
from plait.pretrained._config import Config, renamed_by
from plait.pretrained._viewer import Body, Family


class Normalised(nn.Module):
    """A convolution, and its batch norm."""

    def __init__(self, inputs: int, outputs: int, width: int, stride: int = 1) -> None:
        self.convolution = nn.Conv2d(inputs, outputs, width, stride, padding=width // 2, bias=False)
        self.weight, self.bias, self.running_mean, self.running_var = (filled(outputs, value=1) for _ in range(4))

    def __call__(self, xs: Any) -> Tensor:
        gain = self.weight / plait.sqrt(self.running_var + 1e-5)
        return self.convolution(xs) * gain + (self.bias - self.running_mean * gain)


class Residual(nn.Module):
    """Two convolutions of 3 x 3; or a bottleneck, in which one of them has a quarter of the channels."""

    def __init__(self, config: Config, inputs: int, outputs: int, stride: int) -> None:
        self.shortcut = Normalised(inputs, outputs, 1, stride) if inputs != outputs or stride > 1 else None
        if config["layer_type"] == "basic":
            self.layer = [Normalised(inputs, outputs, 3, stride), Normalised(outputs, outputs, 3)]
        else:
            narrow, (first, second) = outputs // 4, (stride, 1) if config["downsample_in_bottleneck"] else (1, stride)
            self.layer = [
                Normalised(inputs, narrow, 1, first),
                Normalised(narrow, narrow, 3, second),
                Normalised(narrow, outputs, 1),
            ]

    @plait.block
    def __call__(self, xs: Tensor) -> Tensor:
        ys = self.layer[0](xs)
        for layer in self.layer[1:]:
            ys = layer(plait.relu(ys))
        return plait.relu(ys + (self.shortcut(xs) if self.shortcut else xs))


class ResNet(Body):
    def __init__(self, config: Config, sides: tuple[int, int]) -> None:
        config.require(hidden_act="relu")
        self.size, self.stages, shrinkage = config["embedding_size"], list[list[Residual]](), 4
        self.embedder = Normalised(3, self.size, 7, 2)
        for size, depth in zip(config["hidden_sizes"], config["depths"], strict=True):
            stride = 2 if self.stages or config["downsample_in_first_stage"] else 1
            self.stages.append(
                [Residual(config, size if i else self.size, size, 1 if i else stride) for i in range(depth)]
            )
            self.size, shrinkage = size, shrinkage * stride
        self.grid = -(-sides[0] // shrinkage), -(-sides[1] // shrinkage)

    def filters(self) -> Array:
        return self.embedder.convolution.weight.numpy()

    def __call__(self, picture: Array) -> Tensor:
        xs = self._embedded(picture)
        for layer in (layer for stage in self.stages for layer in stage):
            xs = layer(xs)
        return xs.reshape(-1, self.size)

    @plait.block
    def _embedded(self, picture: Any) -> Tensor:
        return plait.max_pool2d(plait.relu(self.embedder(picture)), 3, 2, 1)

    def pooled(self, states: Tensor) -> Tensor:
        return plait.mean(states, axis=0)


def _renamed(theirs: Arrays, config: Config, sides: tuple[int, int]) -> Arrays:
    return renamed_by({r"^(embedder|encoder)\.|layers\.|normalization\.": ""}, theirs)


_DEFAULTS = {"layer_type": "bottleneck", "downsample_in_first_stage": False, "downsample_in_bottleneck": False}

FAMILIES = {
    "resnet": Family(
        "ResNet", "resnet", _DEFAULTS, ResNet, _renamed, lambda config: config["hidden_sizes"][-1], "classifier.1"
    )
}
