"""What scoring texts is, with a decoder and with a masked model alike."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

import plait
from plait import Tensor
from plait._arrays import Array
from plait._errors import InputError

Job = TypeVar("Job")

_MOST_SUBWORDS = 1_000_000
_SUBWORDS_AT_ONCE = 768  # More would take more memory, and be no faster.


class WordScores(NamedTuple):
    log_probabilities: Array
    unknown: Array


class Scorer(Protocol):
    """Its scores are natural logarithms. A mark such as `<|endoftext|>` in a text is text."""

    def subword_scores(self, texts: Iterable[str]) -> list[Array]: ...

    def word_scores(self, sentences: Iterable[Sequence[str]]) -> list[WordScores]: ...


def check_length(ids: Sequence[int]) -> None:
    if len(ids) > _MOST_SUBWORDS:
        raise InputError(f"a text has {len(ids):,} subwords, and the limit is {_MOST_SUBWORDS:,}; divide it")


def in_batches(
    jobs: Iterable[Job], size: Callable[[Job], int], compute: Callable[[Job], list[Tensor]]
) -> Iterator[Array]:
    """The rows that each job gives. So many subwords are computed together as keep the cores busy, and no more."""
    waiting, subwords = list[list[Tensor]](), 0
    for job in jobs:
        with plait.no_grad():
            waiting.append(compute(job))
        if (subwords := subwords + size(job)) >= _SUBWORDS_AT_ONCE:
            yield from map(_joined, waiting)
            waiting, subwords = [], 0
    yield from map(_joined, waiting)


def _joined(pieces: list[Tensor]) -> Array:
    return np.concatenate([piece.numpy() for piece in pieces], dtype=float)


def by_word(logs: Array, is_unknown: Array, numbers: Sequence[int], count: int) -> WordScores:
    """Sums the subwords of each of `count` words."""
    words = np.array(numbers, int)
    return WordScores(np.bincount(words, logs, count), np.bincount(words, is_unknown, count) > 0)
