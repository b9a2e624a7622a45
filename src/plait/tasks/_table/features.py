"""From a row's numbers and categories to one vector."""

import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from plait._arrays import Array
from plait.tasks._table.reading import Row

_ALL_KEPT, _MOST_KEPT = 100, 1_000  # Of a column with more values than the first, only frequent ones are told apart.
_FARTHEST = 1e6  # In standard deviations.


class Columns:
    """A number is standardised. A missing one is the mean, with a mark if training met gaps in its column.

    A category has a feature for each of its values, and none is set for a value that training never saw.
    """

    def __init__(self, vocabulary: dict[str, Any]) -> None:
        self.means, self.scales = np.array(vocabulary["means"]), np.array(vocabulary["scales"])
        self.gappy: list[int] = vocabulary["gappy"]
        self.size = self.dense = len(self.means) + len(self.gappy)
        self.ids = []
        for values in vocabulary["values"]:
            self.ids.append({value: self.size + i for i, value in enumerate(values)})
            self.size += len(values)

    @staticmethod
    def gather(rows: Sequence[Row]) -> dict[str, Any]:
        numbers = np.array([row.numbers for row in rows])
        with warnings.catch_warnings(action="ignore"):  # A column's only values may have been held out.
            means, scales = np.nan_to_num([np.nanmean(numbers, axis=0), np.nanstd(numbers, axis=0)])
        tallies = [Counter(column) for column in zip(*(row.categories for row in rows), strict=True)]
        return {
            "means": means.tolist(),
            "scales": np.where(scales > 1e-12 * np.abs(means), scales, 1).tolist(),
            "gappy": np.flatnonzero(np.isnan(numbers).any(axis=0)).tolist(),
            "values": [
                [value for value, count in tally.most_common(_MOST_KEPT) if count > 1 or len(tally) <= _ALL_KEPT]
                for tally in tallies
            ],
        }

    def encode(self, rows: Sequence[Row]) -> Array:
        """A compact form of each row: its dense features, and then which feature each of its categories sets."""
        numbers = (np.array([row.numbers for row in rows]) - self.means) / self.scales
        ids = [[ids.get(value, self.size) for ids, value in zip(self.ids, row.categories, strict=True)] for row in rows]
        parts = [np.nan_to_num(numbers.clip(-_FARTHEST, _FARTHEST)), np.isnan(numbers[:, self.gappy]), ids]
        return np.hstack(parts).astype(np.float32)

    def vectors(self, xs: Sequence[Array]) -> Array:
        """`[len(xs), size]`, from the compact form."""
        compact = np.array(xs)
        if not self.ids:
            return compact
        vectors = np.zeros((len(xs), self.size + 1), np.float32)
        vectors[:, : self.dense] = compact[:, : self.dense]
        np.put_along_axis(vectors, compact[:, self.dense :].astype(int), 1, axis=1)
        return vectors[:, :-1]
