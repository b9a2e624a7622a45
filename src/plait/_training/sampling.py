"""Drawing many samples at once, each of which depends only on the seed and on its number."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

import plait
from plait._training.reader import Data
from plait._training.settings import Choices, option, precision_option
from plait.formats._paths import is_frame, is_path
from plait.formats._prose import each_text
from plait.formats._tables.sheet import Hints
from plait.formats._texts import TEXT_NAMES, open_texts

Sample = TypeVar("Sample")

GENERATING = ("generate",)

_AT_ONCE = 64


@dataclass(frozen=True, kw_only=True)
class Sampling(Choices):
    count: int = option(1, "How many samples, for each prompt", GENERATING)
    seed: int | None = option(None, "Makes the samples repeat", GENERATING, below=2**63)
    precision: str | None = precision_option(GENERATING)
    encoding: str = option("utf-8", "The encoding of the file of prompts, such as cp1252", GENERATING)
    text: str | None = option(None, "The name or number of the prompts' column", GENERATING, metavar="COLUMN")

    def generators(self) -> Iterator[np.random.Generator]:
        """One for each sample."""
        entropy = np.random.SeedSequence(self.seed).entropy
        return (np.random.default_rng(np.random.SeedSequence(entropy, spawn_key=[n])) for n in itertools.count())

    def samples(self, prompts: Iterable[Any], draw: Callable[[Any, np.random.Generator], Sample]) -> Iterator[Sample]:
        jobs = zip((prompt for prompt in prompts for _ in range(self.count)), self.generators(), strict=False)
        while some := list(itertools.islice(jobs, _AT_ONCE)):
            with plait.no_grad():
                drawn = plait.map(lambda job: draw(*job), some)
            yield from drawn


def read_prompts(prompts: Data, encoding: str, column: str | None) -> Iterable[Any]:
    """Each line of a file, or each row of a table. A list is taken as it is."""
    if not is_path(prompts) and not is_frame(prompts):
        return prompts
    hints = Hints(encoding=encoding, given={"text": column} if column else {})
    return (row[1] if row else "" for row in each_text(open_texts(prompts, hints, ("prompt", *TEXT_NAMES))))
