"""From a row's numbers and categories to one vector."""

import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from plait._arrays import Array
from plait.formats._tables.layout import Layout
from plait.formats._words import first_places, words_of
from plait.tasks._builtin.table.reading import Row, category_key

_ALL_KEPT, _MOST_KEPT = 100, 1_000  # Of a column with more values than the first, only frequent ones are told apart.
_MOST_WORDS, _WORDS_OF_A_CELL = 4_000, 128  # A text's features are its first so many different known words.
_TEXT_LENGTH = (
    3.0  # That of a text's features, as a vector. A number's is about 1, but words are many and each is rare.
)
_FARTHEST = 1e6  # In standard deviations.
_PERIODS = (365.2425, 7)  # In days.


class Columns:
    """A number is standardised. A missing one is the mean, with a mark if training met gaps in its column.

    A category has a feature for each of its values, and none is set for a value that training never saw.
    A date is a number of days, and also a place on the circle of the year and on that of the week.
    A text is a category that has several values at once: its words.
    """

    def __init__(self, config: dict[str, Any], layout: Layout) -> None:
        self.dates = dates = list(map(layout.numbers.index, layout.dates))
        self.texts = list(map(layout.categories.index, layout.texts))
        self.means, self.scales = np.array(config["means"]), np.array(config["scales"])
        self.gappy: list[int] = config["gappy"]
        self.size = self.dense = len(self.means) + len(self.gappy) + 2 * len(_PERIODS) * len(dates)
        self.ids = []
        for values in config["values"]:
            self.ids.append(first_places(map(category_key, values), self.size))
            self.size += len(values)

    @staticmethod
    def gather(rows: Sequence[Row]) -> dict[str, Any]:
        numbers = np.array([row.numbers for row in rows])
        with warnings.catch_warnings(action="ignore"):  # A column's only values may have been held out.
            means, scales = np.nan_to_num([np.nanmean(numbers, axis=0), np.nanstd(numbers, axis=0)])
        layout, columns = rows[0].layout, zip(*(row.categories for row in rows), strict=True)
        return {
            "means": means.tolist(),
            "scales": np.where(scales > 1e-12 * np.abs(means), scales, 1).tolist(),
            "gappy": np.flatnonzero(np.isnan(numbers).any(axis=0)).tolist(),
            "values": [
                _common_words(cells) if column in layout.texts else _common_values(cells)
                for column, cells in zip(layout.categories, columns, strict=True)
            ],
        }

    def places_of(self, old: "Columns") -> Array:
        """Where each feature of the columns that these have grown from is now."""
        places = np.arange(old.size)
        for ids, old_ids in zip(self.ids, old.ids, strict=True):
            places[list(old_ids.values())] = [ids[value] for value in old_ids]
        return places

    def encode(self, rows: Sequence[Row]) -> Array:
        """A compact form of each row: its dense features, and then which features its categories and texts set."""
        values = np.array([row.numbers for row in rows])
        numbers = (values - self.means) / self.scales
        angles = [2 * np.pi * values[:, self.dates] / period for period in _PERIODS]
        seasons = [np.nan_to_num(wave(angle)) for angle in angles for wave in (np.sin, np.cos)]
        ids = list(map(self._features_set, rows))
        parts = [np.nan_to_num(numbers.clip(-_FARTHEST, _FARTHEST)), np.isnan(numbers[:, self.gappy]), *seasons, ids]
        return np.hstack(parts).astype(np.float32)

    def _features_set(self, row: Row) -> list[int]:
        """One for each category, and then as many for each text. `size` stands for none."""
        features = [ids.get(row.categories[i], self.size) for i, ids in enumerate(self.ids) if i not in self.texts]
        for i in self.texts:
            known = [self.ids[i][word] for word in _words(row.categories[i]) if word in self.ids[i]]
            features += (known + [self.size] * _WORDS_OF_A_CELL)[:_WORDS_OF_A_CELL]
        return features

    def vectors(self, xs: Sequence[Array]) -> Array:
        """`[len(xs), size]`, from the compact form."""
        compact = np.array(xs)
        if not self.ids:
            return compact
        vectors = np.zeros((len(xs), self.size + 1), np.float32)
        vectors[:, : self.dense] = compact[:, : self.dense]
        features = compact[:, self.dense :].astype(int)
        starts = range(len(self.ids) - len(self.texts), features.shape[1], _WORDS_OF_A_CELL)
        categories, *texts = np.split(features, starts, axis=1)
        np.put_along_axis(vectors, categories, 1, axis=1)
        for words in texts:
            counts = (words < self.size).sum(axis=1, keepdims=True).clip(1)
            np.put_along_axis(vectors, words, _TEXT_LENGTH / np.sqrt(counts), axis=1)
        return vectors[:, :-1]


def _common_values(cells: Sequence[str]) -> list[str]:
    tally = Counter(cells)
    return [value for value, count in tally.most_common(_MOST_KEPT) if count > 1 or len(tally) <= _ALL_KEPT]


def _common_words(cells: Sequence[str]) -> list[str]:
    tally = Counter(word for cell in cells for word in _words(cell))
    return [word for word, count in tally.most_common(_MOST_WORDS) if count > 1]


def _words(cell: str) -> list[str]:
    return list(dict.fromkeys(map(category_key, words_of(cell))))
