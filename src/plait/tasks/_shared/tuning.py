"""What `classify`, `tag` and `parse` share when they start from a pretrained encoder."""

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

import plait
from plait import Tensor, nn, pretrained
from plait._errors import InputError
from plait._training.descent import Descent, DescentSettings
from plait._training.settings import TRAINING, setting
from plait.formats import WordVectors
from plait.pretrained._encoders import described_encoder
from plait.pretrained._loading import load_encoder

Start = WordVectors | pretrained.Encoder | None

TUNING = {"optimizer": "adamw", "warmup": 0.06, "weight_decay": 0.01, "beta2": 0.98, "max_grad_norm": 1.0}

_WORDS_AT_ONCE = 600  # Training keeps about half a megabyte for each, in the smallest encoders.
_MOST_REMEMBERED = 2**28
_THAWING = 0.05  # The share of the budget over which an encoder that has waited comes up to its rate.


@dataclass(frozen=True, kw_only=True)
class TuningSettings(DescentSettings):
    takes_vectors: ClassVar = True

    encoder: str | None = setting(
        None, "Start from this pretrained encoder, on the hub or in a folder", commands=TRAINING
    )
    encoder_lr: float = setting(0.0001, "The encoder's first learning rate; one over 384 wide gets less")
    freeze: bool = setting(False, "Keep that encoder as it is", commands=TRAINING)
    thaw: float = setting(0.0, "The share of the budget that is spent before that encoder starts to learn", below=1)

    def __post_init__(self) -> None:
        if self.encoder == "" or (self.freeze and self.encoder is None):
            raise InputError("name the pretrained encoder with --encoder")


class Remembered:
    """The vectors that an encoder has given while it does not learn, so that later epochs need not compute them."""

    def __init__(self) -> None:
        self.is_on, self._vectors, self._floats = False, dict[Hashable, Tensor](), 0

    def switch(self, on: bool) -> None:
        if on != self.is_on:
            self.is_on, self._vectors, self._floats = on, {}, 0

    def __call__(self, encoder: nn.Module, text: Hashable, compute: Callable[[], Tensor]) -> Tensor:
        if not self.is_on:
            return compute()
        if (vectors := self._vectors.get(text)) is None:
            if encoder.training:
                encoder.eval()
            with plait.no_grad():
                vectors = compute()
            if self._floats < _MOST_REMEMBERED:
                self._vectors[text], self._floats = vectors, self._floats + math.prod(vectors.shape)
        return vectors


def rate_at_width(rate: float, width: int) -> float:
    """From the learning rate that suits a pretrained network 384 wide. A wider one gets less."""
    return float(rate * min(1, 384 / width) ** 1.5)


def starting_point(settings: TuningSettings, vectors: WordVectors | None, pairs: bool = False) -> Start:
    if settings.encoder and vectors is not None:
        raise InputError("a pretrained encoder takes the place of word vectors, so give one or the other")
    return load_encoder(settings.encoder, pairs) if settings.encoder else vectors


def encoder_for(settings: TuningSettings, description: dict[str, Any]) -> pretrained.Encoder:
    """Its subwords' vectors always stay as they are, so that those that training sees keep in step with the rest."""
    encoder = described_encoder(description)
    for module in encoder.modules():
        if settings.freeze and isinstance(module, nn.Dropout):
            module.p = 0
    for parameter in (encoder if settings.freeze else encoder.embeddings.subwords).parameters():
        parameter.requires_grad = False
    return encoder


def described(settings: TuningSettings) -> str:
    return f"the {'frozen ' * settings.freeze}encoder {settings.encoder}"


class TuningDescent(Descent):
    """A pretrained encoder has a rate of its own, and with one a batch runs in pieces of so many words."""

    def __init__(self, task: Any, words: Callable[[Any], int]) -> None:
        self.encoders = [module for module in task.modules() if isinstance(module, pretrained.Encoder)]
        self.memories = [own for module in task.modules() if (own := getattr(module, "remembered", None))]
        self.cost = self.words = words
        super().__init__(task)

    def learn(self, batch: Sequence[Any], progress: float, random: np.random.Generator) -> float:
        is_waiting = self.task.settings.freeze or progress < self.task.settings.thaw
        for memory in self.memories:
            memory.switch(is_waiting)
        if not is_waiting and self.encoders and not self.encoders[0].training:
            self.encoders[0].train()
        return super().learn(batch, progress, random)

    def rate_apart(self, progress: float) -> float:
        if not (thaw := self.task.settings.thaw):
            return super().rate_apart(progress)
        return float(np.clip((progress - thaw) / _THAWING, 0, 1) * (1 - progress) / (1 - thaw))

    def conclude(self, history: Sequence[Mapping[str, Any]], everything: Sequence[Any] | None) -> None:
        for memory in self.memories:
            memory.switch(False)

    def apart(self) -> tuple[nn.Module, float]:
        if not self.encoders:
            return super().apart()
        return self.encoders[0], rate_at_width(self.task.settings.encoder_lr, self.encoders[0].size)

    def pieces(self, batch: Sequence[Any]) -> Iterator[Sequence[Any]]:
        if not self.encoders:
            return super().pieces(batch)
        numbers = np.cumsum(list(map(self.words, batch))) // _WORDS_AT_ONCE
        return ([batch[i] for i in np.flatnonzero(numbers == number).tolist()] for number in np.unique(numbers))
