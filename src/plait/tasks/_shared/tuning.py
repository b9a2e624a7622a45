"""What `classify`, `tag` and `parse` share when they start from a pretrained encoder."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from plait import nn, pretrained
from plait._errors import InputError
from plait._training.descent import Descent, DescentSettings
from plait._training.settings import TRAINING, setting
from plait.formats import WordVectors
from plait.pretrained._loading import load_encoder

Start = WordVectors | pretrained.Encoder | None

TUNING = {"optimizer": "adamw", "warmup": 0.06, "weight_decay": 0.01, "beta2": 0.98, "max_grad_norm": 1.0}

_WORDS_AT_ONCE = 600  # Training keeps about half a megabyte for each, in the smallest encoders.


@dataclass(frozen=True, kw_only=True)
class TuningSettings(DescentSettings):
    takes_vectors: ClassVar = True

    encoder: str | None = setting(
        None, "Start from this pretrained encoder, on the hub or in a folder", commands=TRAINING
    )
    encoder_lr: float = setting(0.0001, "The encoder's first learning rate; one over 384 wide gets less")
    freeze: bool = setting(False, "Keep that encoder as it is", commands=TRAINING)

    def __post_init__(self) -> None:
        if self.encoder == "" or (self.freeze and self.encoder is None):
            raise InputError("name the pretrained encoder with --encoder")


def starting_point(settings: TuningSettings, vectors: WordVectors | None) -> Start:
    if settings.encoder and vectors is not None:
        raise InputError("a pretrained encoder takes the place of word vectors, so give one or the other")
    return load_encoder(settings.encoder) if settings.encoder else vectors


def encoder_for(settings: TuningSettings, description: dict[str, Any]) -> pretrained.Encoder:
    """Its subwords' vectors always stay as they are, so that those that training sees keep in step with the rest."""
    if settings.freeze:
        description = description | {"shape": description["shape"] | {"dropout": 0, "attention_dropout": 0}}
    encoder = pretrained.Encoder(description)
    for parameter in (encoder if settings.freeze else encoder.embeddings.subwords).parameters():
        parameter.requires_grad = False
    return encoder


def described(settings: TuningSettings) -> str:
    return f"the {'frozen ' * settings.freeze}encoder {settings.encoder}"


class TuningDescent(Descent):
    """A pretrained encoder has a rate of its own, and with one a batch runs in pieces of so many words."""

    def __init__(self, task: Any, words: Callable[[Any], int]) -> None:
        self.encoders = [module for module in task.modules() if isinstance(module, pretrained.Encoder)]
        self.cost = self.words = words
        super().__init__(task)

    def apart(self) -> tuple[nn.Module, float]:
        if not self.encoders:
            return super().apart()
        return self.encoders[0], self.task.settings.encoder_lr * min(1, 384 / self.encoders[0].size) ** 1.5

    def pieces(self, batch: Sequence[Any]) -> Iterator[Sequence[Any]]:
        if not self.encoders:
            return super().pieces(batch)
        numbers = np.cumsum(list(map(self.words, batch))) // _WORDS_AT_ONCE
        return ([batch[i] for i in np.flatnonzero(numbers == number).tolist()] for number in np.unique(numbers))
