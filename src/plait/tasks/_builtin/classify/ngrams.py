"""A text as a weighted bag of hashed word and character n-grams. Many texts are done at once, in NumPy."""

import itertools
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from plait._arrays import Array
from plait._training.fitted import Fitted
from plait.tasks._shared.perceptron import Features

# The hashing is part of the model file: changing it would change every saved model's answers.
_BITS = 22  # The first half of the buckets is for words, and the second for characters.
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_SPACE = ord(" ")

_MOST_WEIGHTS, _FEWEST_KEPT = 10_000_000, 50_000  # To bound a model's size, the rarest n-grams may be left out.
_LEAST_RATIO = 0.05  # An n-gram that both classes have equally often still counts a little.
_AT_ONCE = 256  # Texts.


class Bag(NamedTuple):
    """The buckets of a text's n-grams, in order, and how many fell in each."""

    buckets: Array
    counts: Array


def bags_of(texts: Sequence[list[str]], word_order: int, character_order: int) -> list[Bag]:
    """The n-grams of words, with the text's two ends; and of characters, within a word and the spaces around it."""
    numbers = np.arange(len(texts), dtype=np.uint64)
    words = itertools.chain.from_iterable(["", *text, ""] for text in texts)
    codes = np.array([zlib.crc32(word.lower().encode(errors="surrogatepass")) for word in words], np.uint64)
    keys = list(_keys(codes, codes == 0, numbers.repeat([len(text) + 2 for text in texts]), word_order, 0))

    spelt = [f" {' '.join(text).lower()} " for text in texts]
    codes = np.frombuffer("".join(spelt).encode("utf-32-le", "surrogatepass"), np.uint32).astype(np.uint64)
    keys += _keys(codes, codes == _SPACE, numbers.repeat(list(map(len, spelt))), character_order, 1)

    found, counts = np.unique(np.concatenate([numbers[:0], *keys]), return_counts=True)
    ends = np.searchsorted(found >> _BITS, numbers, side="right").tolist()
    buckets, counts = (found & (2**_BITS - 1)).astype(np.int32), counts.astype(np.float32)
    return [Bag(buckets[start:end], counts[start:end]) for start, end in itertools.pairwise([0, *ends])]


def in_second_half(bag: Bag) -> Bag:
    """A bag of words, in the buckets that are otherwise the characters'."""
    return Bag(bag.buckets | 1 << _BITS - 1, bag.counts)


def _keys(codes: Array, is_edge: Array, owners: Array, order: int, half: int) -> Iterator[Array]:
    """For each length, the text and the bucket of every n-gram that has no edge inside it, as one number."""
    hashes, valid = (codes + 1) * _MIXER, ~is_edge
    for n in range(1, order + 1):
        if n > 1:
            hashes = ((hashes[:-1] ^ hashes[:-1] >> 29) + codes[n - 1 :]) * _MIXER
            valid = valid[:-1] | valid[1:] if n == 2 else valid[:-1] & ~is_edge[n - 2 : -1]
        starts = np.flatnonzero(valid)
        yield owners[starts] << _BITS | half << _BITS - 1 | hashes[starts] >> 65 - _BITS


class Weighting(Fitted):
    """Tf-idf with logarithmic counts. The words and the characters are each scaled to the same length.

    For two classes, a bucket also counts by its naive Bayes log-ratio (Wang and Manning 2012).
    """

    def __init__(self) -> None:
        self.load_arrays({"buckets": np.zeros(0, np.int32), "scales": np.zeros(0, np.float32)})

    def load_arrays(self, arrays: Mapping[str, Array]) -> None:
        self.buckets, self.scales = arrays["buckets"], arrays["scales"]
        self._features = np.zeros(2**_BITS, np.int32)  # For each bucket, its feature from 1, or 0.
        self._features[self.buckets] = np.arange(1, len(self.buckets) + 1)

    def fit(self, bags: Sequence[Bag], outputs: int, sides: Sequence[int] | None = None) -> None:
        """`sides` has each text's class, if there are two."""
        buckets, texts = np.unique(np.concatenate([bag.buckets for bag in bags]), return_counts=True)
        if len(buckets) > (most := max(_FEWEST_KEPT, _MOST_WEIGHTS // outputs)):
            kept = np.sort(np.argsort(-texts, kind="stable")[:most])
            buckets, texts = buckets[kept], texts[kept]
        scales = 1 + np.log((1 + len(bags)) / (1 + texts))
        if sides is not None and len(buckets):
            found = np.sort(
                np.concatenate([bag.buckets for bag, side in zip(bags, sides, strict=True) if side] or [buckets[:0]])
            )
            second = 1 + found.searchsorted(buckets, "right") - found.searchsorted(buckets)
            first = 2 + texts - second
            scales *= np.abs(np.log(second / second.sum() * first.sum() / first)) + _LEAST_RATIO
        self.load_arrays({"buckets": buckets.astype(np.int32), "scales": scales.astype(np.float32)})

    def keep(self, old: "Weighting") -> None:
        """Its buckets come first from now on, and keep their scales."""
        is_new = ~np.isin(self.buckets, old.buckets)
        self.load_arrays({key: np.append(array, self.arrays()[key][is_new]) for key, array in old.arrays().items()})

    def __call__(self, bags: Sequence[Bag]) -> Iterator[Features]:
        for start in range(0, len(bags), _AT_ONCE):
            yield from self._weighed(bags[start : start + _AT_ONCE])

    def _weighed(self, bags: Sequence[Bag]) -> Iterator[Features]:
        buckets, counts = map(np.concatenate, zip(*bags, strict=True))
        owners = np.arange(len(bags)).repeat([len(bag.buckets) for bag in bags])
        features = self._features.take(buckets) - 1
        if not (known := features >= 0).all():
            buckets, counts, owners, features = buckets[known], counts[known], owners[known], features[known]
        values = (1 + np.log(counts)) * self.scales.take(features)
        halves = 2 * owners + (buckets >> _BITS - 1)
        values /= np.sqrt(2 * np.bincount(halves, values**2)).astype(np.float32).take(halves)
        ends = np.searchsorted(owners, np.arange(len(bags) + 1)).tolist()
        return ((features[start:end], values[start:end]) for start, end in itertools.pairwise(ends))
