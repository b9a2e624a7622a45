"""Drawing many samples at once, each of which depends only on the seed and on its number."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

import plait
from plait._training.settings import Choices, option

Sample = TypeVar("Sample")

GENERATING = ("generate",)

_AT_ONCE = 64


@dataclass(frozen=True, kw_only=True)
class Sampling(Choices):
    count: int = option(1, "How many samples", GENERATING)
    seed: int | None = option(None, "Makes the samples repeat", GENERATING, below=2**63)

    def samples(self, draw: Callable[[np.random.Generator], Sample]) -> Iterator[Sample]:
        entropy = np.random.SeedSequence(self.seed).entropy
        for first in range(0, self.count, _AT_ONCE):
            seeds = (np.random.SeedSequence(entropy, spawn_key=[n]) for n in range(first, self.count)[:_AT_ONCE])
            with plait.no_grad():
                drawn = plait.map(draw, map(np.random.default_rng, seeds))
            yield from drawn
