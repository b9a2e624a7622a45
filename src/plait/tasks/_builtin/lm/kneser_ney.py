"""Interpolated modified Kneser-Ney smoothing (Chen and Goodman 1998), counted by sorting arrays.

    P(w | h) = (c(h w) - D(c(h w))) / c(h) + gamma(h) P(w | h less its first word)

where gamma(h) is the share that the discounts D took from the words after h. For all but the longest n-grams, c is not
how often one occurs, but after how many different words it does.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from plait._arrays import Array
from plait.formats._arpa import END, Table

_USUAL_DISCOUNTS = [0, 0.5, 1, 1.5]  # For a corpus too small to estimate them from.


class _Ngrams(NamedTuple):
    keys: Array  # As in a Table.
    counts: Array
    suffixes: Array  # For each, its row among the shorter ones once its first word is gone.


def estimate(ids: Array, size: int, order: int) -> tuple[list[Table], float]:
    """The tables for lines that finish with END, in a lexicon of `size`; and their loss on those lines, in nats."""
    tables: list[Table] = []
    shorter, loss, width = np.array([1 / size]), 0.0, size + 1  # Under the unigrams lies the uniform distribution.
    for ngrams, longer in itertools.pairwise(itertools.chain(_count(ids, width, order), [None])):
        assert ngrams
        preceded = np.bincount(longer.suffixes if longer else [], minlength=len(ngrams.keys)).astype(np.int32)
        longest = preceded == 0  # Those of the highest order, and those that start a line.
        counts = np.where(longest, ngrams.counts, preceded)
        contexts = ngrams.keys // width

        discounts = _discounts(counts)[np.minimum(counts, 3)]
        totals = np.bincount(contexts, counts, len(shorter))
        taken = np.bincount(contexts, discounts, len(shorter))
        gammas = np.divide(taken, totals, out=np.ones(len(totals)), where=totals > 0)
        shorter = (counts - discounts) / totals[contexts] + gammas[contexts] * shorter[ngrams.suffixes]

        if tables:
            tables[-1] = tables[-1]._replace(backoffs=np.log10(gammas).astype(np.float32))
        log10s = np.minimum(np.log10(shorter), 0).astype(np.float32)
        tables.append(Table(ngrams.keys, log10s, np.zeros(0, np.float32)))
        loss -= math.log(10) * np.sum(ngrams.counts * log10s, where=longest)
        del preceded, longest, counts, contexts, discounts, totals, taken, gammas  # Room for counting the next order.
    tables[0].log10s[size] = -99  # <s> is never predicted.
    return tables, float(loss)


def _count(ids: Array, width: int, order: int) -> Iterator[_Ngrams]:
    """The unigrams, the bigrams, and so on. `rows` holds, for each place in the text, the n-gram that ends there."""
    yield _Ngrams(np.arange(width), np.bincount(ids, minlength=width), np.zeros(width, np.int32))
    starts_line = np.concatenate([[True], ids[:-1] == END])
    rows, before_line = ids, width - 1
    for _ in range(1, order):
        contexts = np.where(starts_line, np.int32(before_line), np.roll(rows, 1))
        ngrams, rows = _extend(contexts, ids, rows, width)
        before_line = -1  # Only <s> is before a line, and nothing before that.
        yield ngrams


def _extend(contexts: Array, ids: Array, suffixes: Array, width: int) -> tuple[_Ngrams, Array]:
    keys = contexts.astype(np.int64) * width + ids
    places = np.argsort(keys)[np.count_nonzero(contexts < 0) :].astype(np.int32)
    keys = keys[places]
    is_new = np.ones(len(keys), bool)
    is_new[1:] = keys[1:] != keys[:-1]
    rows = np.full(len(ids), -1, np.int32)
    rows[places] = np.cumsum(is_new, dtype=np.int32) - 1
    counts = np.diff(np.flatnonzero(is_new), append=len(keys)).astype(np.int32)
    return _Ngrams(keys[is_new], counts, suffixes[places[is_new]]), rows


def _discounts(counts: Array) -> Array:
    """For counts of 0, 1, 2, and 3 or more; `n[k]` n-grams have a count of k."""
    n = np.bincount(np.minimum(counts, 5), minlength=5)
    if n[1:5].all():
        y = n[1] / (n[1] + 2 * n[2])
        discounts = [k - (k + 1) * y * n[k + 1] / n[k] for k in (1, 2, 3)]
        if min(discounts) > 0:
            return np.array([0, *discounts])
    return np.array(_USUAL_DISCOUNTS)
