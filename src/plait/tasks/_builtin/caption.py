"""The task `caption`: a text for each picture."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

import plait
from plait import Tensor, nn
from plait._errors import InputError
from plait._training.settings import TRAINING, setting
from plait.formats import WordVectors, _images
from plait.formats._images import Pixels
from plait.formats._media import Medium
from plait.formats._messages import quoted
from plait.tasks._shared.media import MediaReader
from plait.tasks._shared.pictures.augmentation import distorted
from plait.tasks._shared.pictures.layout import ImageSize, Layout
from plait.tasks._shared.seq2seq.repeats import most_repeats
from plait.tasks._shared.seq2seq.spelling import KINDS, Spelling
from plait.tasks._shared.seq2seq.task import DESCENT, MOST_TOKENS_LEARNT, Example, Prepared, Seq2Seq, Seq2SeqSettings

_LARGEST_MAP = 8  # Each stage halves the map, until no side is longer.
_SPARE_TOKENS = 10
_SHARED = DESCENT | {"epochs": 30, "batch_size": 32, "lr": 0.002, "hidden_size": 192}


@dataclass(frozen=True, kw_only=True)
class CaptionSettings(ImageSize, Seq2SeqSettings):
    architectures: ClassVar = {"gru": _SHARED, "lstm": _SHARED, "transformer": _SHARED | {"lr": 0.001, "warmup": 0.1}}

    tokens: str = setting("subwords", "subwords, words or characters", choices=KINDS, commands=TRAINING)
    channels: int = setting(32, "The filters of the first convolution; each stage doubles them", least=1, below=1_025)
    augment: float = setting(0.5, "How strongly training pictures are turned, scaled, shifted and warped", below=5)


class FeatureMap(nn.Module):
    """A picture as a sequence: a vector for each place of the last convolution's map, with a learnt one for where."""

    def __init__(self, shape: list[int], channels: int, size: int, dropout: float) -> None:
        *sides, inputs = shape
        layers: list[Callable[[Tensor], Tensor]] = []
        while not layers or max(sides) > _LARGEST_MAP:
            width = 3 if layers else 5
            layers += [nn.Conv2d(inputs, channels, width, 2, padding=width // 2), nn.LayerNorm(channels), plait.gelu]
            sides = [math.ceil(side / 2) for side in sides]
            if max(sides) <= 2 * _LARGEST_MAP:
                layers += [nn.Conv2d(channels, channels, 3, padding=1), nn.LayerNorm(channels), plait.gelu]
            inputs, channels = channels, min(2 * channels, size)
        self.layers = nn.Sequential(*layers, nn.Dropout(dropout / 2), nn.Linear(inputs, size))
        self.sides = sides
        self.places = nn.Embedding(math.prod(sides), size).weight
        self.places.assign(0.2 * self.places.numpy())

    @plait.block
    def __call__(self, picture: Any) -> Tensor:
        features: Tensor = self.layers(picture)
        return features.reshape(self.places.shape) + self.places


class CaptionReader(MediaReader[Example]):
    def medium(self) -> Medium[Pixels]:
        return Medium("picture", _images.SUFFIXES, self._pixels)

    def _pixels(self, item: Any) -> Any:
        return _images.shrunk(item.source if isinstance(item, Example) else item, self.options.image_size)

    def described(self, content: Pixels, texts: list[str]) -> Iterable[Example]:
        return [Example(content, tuple(filter(None, texts)))]

    def named(self, content: Pixels, name: str) -> Example:
        return Example(content, name=name)

    def flaw(self, example: Example) -> str | None:
        return None if example.texts else "with no caption"

    def tally(self, examples: Sequence[Example]) -> str:
        return f"{len(examples):,} pictures with {sum(len(example.texts) for example in examples):,} captions"


class Caption(Seq2Seq):
    """Describe pictures."""

    name = "caption"
    reader_type = CaptionReader
    settings_type = CaptionSettings
    settings: CaptionSettings

    def __init__(self, settings: CaptionSettings, config: dict[str, Any]) -> None:
        super().__init__(settings, config)
        self.layout = Layout(config)
        self.encoder = FeatureMap(self.layout.shape, settings.channels, settings.hidden_size, settings.dropout)

    @classmethod
    def create(cls, settings: CaptionSettings, examples: Sequence[Example], vectors: WordVectors | None) -> Self:
        texts = [text for example in examples for text in example.texts]
        target = Spelling.gather(texts, settings.tokens, settings.vocabulary_size)
        return cls(settings, cls._facts(target, texts) | Layout.gather([example.source for example in examples]))

    def grown_config(self, examples: Sequence[Example]) -> dict[str, Any]:
        old, texts = dict(self.config), [text for example in examples for text in example.texts]
        new = self._facts(Spelling.grown(old["target"], texts), texts)
        return old | new | {key: max(old[key], new[key]) for key in ("longest", "repeats")}

    @staticmethod
    def _facts(target: dict[str, Any], texts: list[str]) -> dict[str, Any]:
        ids = list(map(Spelling(target).ids, texts))
        if (longest := max(map(len, ids))) > MOST_TOKENS_LEARNT + 1:
            start = quoted(max(texts, key=len))
            raise InputError(f"the caption {start} has more than the limit of {MOST_TOKENS_LEARNT:,} tokens")
        return {"target": target, "longest": longest, "repeats": max(2, *map(most_repeats, ids))}

    def describe(self) -> str:
        return f"{self.spelling.describe()}, {self.layout.describe()}"

    def size(self, example: Example | Prepared) -> int:
        return self.layout.area // 40 + (sum(map(len, example.ids)) if isinstance(example, Prepared) else 0)

    def numbered(self, source: Pixels) -> Pixels:
        return self.layout.fitted(source)

    def encode(self, source: Pixels, random: np.random.Generator | None = None) -> Tensor:
        picture = self.layout.standardised(source)
        if random is not None and self.settings.augment:
            [picture] = distorted(picture[None], self.settings.augment, False, random)
        return self.encoder(picture)

    def bounds(self, source: Pixels) -> tuple[int, int]:
        return self.config["longest"] + _SPARE_TOKENS, self.config["repeats"]
