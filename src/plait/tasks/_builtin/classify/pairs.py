"""A pair of texts as the models from scratch read it: by what its two sides share, and where they differ."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from plait.tasks._builtin.classify.ngrams import Bag, bags_of, in_second_half

_MOST_CROSSED = 6  # Of each side's own words.
_STEPS = 10

Sides = Sequence[list[str]]


def marked_words(sides: Sides) -> list[str]:
    """Both sides in a row. A word that the other side has too gets a mark."""
    first, second = ([word.lower() for word in side] for side in sides)
    shared = set(first) & set(second)
    return ["=" * (word in shared) + word for word in [*first, "|||", *second]]


def pair_bags(pairs: Sequence[Sides]) -> list[Bag]:
    """Their words in one half of the buckets, and measures of their overlap in the other (Lai and Hockenmaier 2014)."""
    lowered = [[[word.lower() for word in side] for side in sides] for sides in pairs]
    words, measures = (bags_of([list(features(*sides)) for sides in lowered], 1, 0) for features in (_words, _measures))
    return [
        Bag(*map(np.concatenate, zip(a, in_second_half(b), strict=True))) for a, b in zip(words, measures, strict=True)
    ]


def _own(first: Sequence[str], second: Sequence[str]) -> list[list[str]]:
    """What each side has that the other lacks."""
    shared = set(first) & set(second)
    return [[item for item in dict.fromkeys(side) if item not in shared] for side in (first, second)]


def _words(first: list[str], second: list[str]) -> Iterator[str]:
    own = _own(first, second)
    bigrams = _own(*([" ".join(pair) for pair in itertools.pairwise(side)] for side in (first, second)))
    yield from (f"{side} {item}" for side in (0, 1) for item in own[side] + bigrams[side])
    yield from (f"either {word}" for word in own[0] + own[1])
    yield from (f"{a} to {b}" for a, b in itertools.product(*(words[:_MOST_CROSSED] for words in own)))


def _measures(first: list[str], second: list[str]) -> Iterator[str]:
    """Each measure sets a feature for every step that it reaches, so that near values share most."""
    stems = ([word[:4] for word in side if len(word) > 3] for side in (first, second))
    bigrams = ([" ".join(pair) for pair in itertools.pairwise(side)] for side in (first, second))
    for kind, sides in {"words": [first, second], "stems": list(stems), "bigrams": list(bigrams)}.items():
        own = _own(*sides)
        for side in 0, 1:
            share = len(own[side]) / max(1, len(set(sides[side])))
            yield from (f"{kind} {side} {step} {share * _STEPS > step}" for step in range(_STEPS))
        yield f"{kind} {min(3, len(own[0]))} {min(3, len(own[1]))}"
    own = _own(first, second)
    yield from (f"{word} {min(2, (len(own[0]) + len(own[1])) // 4)}" for word in own[0] + own[1] if len(word) <= 3)
