"""The task `image`: a label for each picture."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

import plait
from plait import Tensor, nn
from plait._arrays import Array
from plait._training.reader import Source
from plait._training.settings import setting
from plait.formats import WordVectors, _images
from plait.formats._folders import files_of_kind, labelled_files
from plait.formats._images import Pixels
from plait.formats._paths import is_path
from plait.formats._tables.cells import Exact, as_pair
from plait.tasks._shared.classifier import (
    ACTIVATIONS,
    Case,
    CaseReader,
    Classifier,
    ClassifierSettings,
    label_of,
    named_by_files,
)
from plait.tasks._shared.pictures.augmentation import distorted
from plait.tasks._shared.pictures.layout import ImageSize, Layout
from plait.tasks._shared.targets import Classes

_LARGEST_MAP = 32  # A larger picture is read with a stride.
_SMALLEST_MAP = 4  # A map with a shorter side is not pooled.
_STAGES = 2
_SHARED = {"optimizer": "adamw", "warmup": 0.03, "beta2": 0.99, "target_noise": 0.1, "patience": 300}


@dataclass(frozen=True, kw_only=True)
class ImageSettings(ImageSize, ClassifierSettings):
    architectures: ClassVar = {
        "cnn": _SHARED
        | {
            "epochs": 10,
            "activation": "gelu",
            "batch_size": 64,
            "lr": 0.003,
            "weight_decay": 0.05,
            "augment": 0.8,
            "dropout": 0.1,
        },
        "mlp": _SHARED | {"epochs": 8, "batch_size": 128, "lr": 0.003, "layers": 2, "hidden_size": 256},
    }
    unused: ClassVar = {"mlp": ["channels", "convolutions"]}
    fewest_steps: ClassVar = 500

    channels: int = setting(24, "The filters of the first convolution; each stage doubles them", least=1, below=1_025)
    convolutions: int = setting(2, "The convolutions of each stage", least=1, below=20)
    networks: int = setting(1, "How many networks are trained side by side, and averaged", least=1, below=100)
    augment: float = setting(0.0, "How strongly training pictures are turned, scaled, shifted and warped", below=5)
    flip: bool = setting(False, "Whether half of them are mirrored too, which suits photographs but not writing")


class ConvNet(nn.Module):
    """A wide first convolution, and then stages of 3 x 3 ones. Each stage halves the map and doubles the channels."""

    def __init__(self, shape: list[int], outputs: int, settings: ImageSettings) -> None:
        channels, activation = settings.channels, ACTIVATIONS[settings.activation]
        *sides, colours = shape
        stride = math.ceil(max(sides) / _LARGEST_MAP)
        if min(sides) > _LARGEST_MAP // 2:
            width = max(5, stride)
            first, sides = nn.Conv2d(colours, channels, width, stride), [(side - width) // stride + 1 for side in sides]
        else:
            first = _padded_convolution(colours, channels, sides)
        layers: list[Callable[[Tensor], Tensor]] = [first]
        for stage in range(_STAGES + 1):
            for place in range(settings.convolutions if stage else 0):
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
        self.head = settings.mlp(math.prod(sides) * channels, settings.layers, outputs)

    @plait.block
    def __call__(self, picture: Tensor) -> Tensor:
        return self.head(self.head.dropout(self.features(picture).reshape(-1)))


def _padded_convolution(inputs: int, outputs: int, sides: list[int]) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, [3 if side > 1 else 1 for side in sides], padding="same")


class PictureReader(CaseReader):
    inputs_are_files = True

    def read(self, source: Source) -> Iterator[Case]:
        if not is_path(source) or not os.path.isdir(source):
            return self.convert(_images.read_labelled_idx(source))
        files = labelled_files(source)
        cases = self.convert((file if _images.is_picture(file) else None, Exact(label)) for file, label in files)
        return named_by_files(cases, source)

    def convert(self, items: Iterable[Any]) -> Iterator[Case]:
        for picture, label in (as_pair(item, "a picture and its label") for item in items):
            yield Case(None if picture is None else self._pixels(picture), label_of(label))

    def read_inputs(self, source: Source) -> Iterator[Case]:
        if is_path(source) and os.path.isdir(source):
            names = files_of_kind(source, _images.SUFFIXES, "picture")
            return (Case(self._pixels(Path(source, name)), name=name.as_posix()) for name in names)
        is_one = is_path(source) and _images.is_picture(source)
        return self.convert_inputs([source] if is_one else _images.read_idx_images(source))

    def convert_inputs(self, items: Iterable[Any]) -> Iterator[Case]:
        return (item if isinstance(item, Case) else Case(self._pixels(item)) for item in items)

    def flaw(self, example: Case) -> str | None:
        return "of another kind than a picture" if example.input is None else super().flaw(example)

    def _pixels(self, picture: Any) -> Any:
        return _images.shrunk(picture, self.options.image_size)


class Image(Classifier):
    """Label pictures."""

    name = "image"
    reader_type = PictureReader
    settings_type = ImageSettings
    settings: ImageSettings

    def __init__(self, settings: ImageSettings, config: dict[str, Any]) -> None:
        super().__init__(settings, config)
        self.layout = Layout(config)
        self.networks = [self._network() for _ in range(settings.networks)]

    def _network(self) -> nn.Module:
        if self.settings.arch == "mlp":
            return self.settings.mlp(math.prod(self.layout.shape), self.settings.layers, self.targets.size)
        return ConvNet(self.layout.shape, self.targets.size, self.settings)

    @classmethod
    def create(cls, settings: ImageSettings, examples: Sequence[Case], vectors: WordVectors | None) -> Self:
        targets = Classes.gather(case.label for case in examples)
        return cls(settings, {"targets": targets, **Layout.gather([case.input for case in examples])})

    def describe(self) -> str:
        return f"{self.targets.describe()}, {self.layout.describe()}"

    def size(self, example: Any) -> int:
        return self.layout.area // 20

    def encoded(self, cases: Sequence[Case]) -> list[Pixels]:
        return [self.layout.fitted(case.input) for case in cases]

    def outputs(self, xs: Sequence[Pixels], random: np.random.Generator | None = None) -> Tensor:
        pictures = self.layout.standardised(np.array(xs))
        return plait.stack([self._run(network, pictures, random) for network in self.networks], axis=1)

    def _run(self, network: nn.Module, pictures: Array, random: np.random.Generator | None) -> Tensor:
        if random is not None and (self.settings.augment or self.settings.flip):
            pictures = distorted(pictures, self.settings.augment, self.settings.flip, random)
        if isinstance(network, nn.MLP):
            return network(plait.tensor(pictures.reshape(len(pictures), -1)))
        return plait.stack([network(picture) for picture in plait.tensor(pictures)])
