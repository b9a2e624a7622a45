"""What `classify`, `tag` and `parse` share when they start from a pretrained encoder."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from plait import Tensor, nn, pretrained
from plait._errors import InputError
from plait._training.descent import BatchLoss, Descent, DescentSettings
from plait._training.settings import setting
from plait.formats import WordVectors

Start = WordVectors | pretrained.Encoder | None

TUNING = {"optimizer": "adamw", "warmup": 0.06, "weight_decay": 0.01, "beta2": 0.98, "max_grad_norm": 1.0}

_WORDS_AT_ONCE = 600  # Training keeps about half a megabyte for each, in the smallest encoders.


@dataclass(frozen=True, kw_only=True)
class TuningSettings(DescentSettings):
    encoder: str | None = setting(None, "A pretrained encoder's name or folder; it has other defaults than these")
    encoder_lr: float = setting(0.0001, "Its first learning rate; one over 384 wide gets less")
    freeze: bool = setting(False, "Whether it is kept as it is")

    def __post_init__(self) -> None:
        if self.encoder == "" or (self.freeze and self.encoder is None):
            raise InputError("name the pretrained encoder with --encoder")


def starting_point(settings: TuningSettings, vectors: WordVectors | None) -> Start:
    if settings.encoder and vectors is not None:
        raise InputError("a pretrained encoder takes the place of word vectors, so give one or the other")
    return pretrained.load(settings.encoder) if settings.encoder else vectors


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


def descent(
    network: nn.Module, loss: BatchLoss[Any], settings: TuningSettings, words: Callable[[Any], int]
) -> Descent[Any]:
    """With an encoder, that has a rate of its own, and a batch runs in pieces of so many `words`."""
    encoders = [module for _, module in network._modules() if isinstance(module, pretrained.Encoder)]
    if not encoders:
        return Descent(network, loss, settings, cost=words)

    def terms(batch: Sequence[Any], random: np.random.Generator) -> Iterator[Tensor]:
        pieces = np.cumsum(list(map(words, batch))) // _WORDS_AT_ONCE
        for piece in np.unique(pieces):
            own = loss([batch[i] for i in np.flatnonzero(pieces == piece).tolist()], random)
            yield from [own] if isinstance(own, Tensor) else own

    rate = settings.encoder_lr * min(1, 384 / encoders[0].size) ** 1.5
    return Descent(network, terms, settings, apart=(encoders[0], rate), cost=words)
