"""A back-off n-gram model: P(w | h) is in a table, or else it is backoff(h) P(w | h less its first word)."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from plait._arrays import Array
from plait._training.fitted import Fitted
from plait.formats._arpa import END, Table


class NgramModel(Fitted):
    """A `Predictor` whose state is the last ids."""

    def __init__(self, order: int) -> None:
        self.tables = [Table(np.zeros(0, np.int64), np.zeros(0, np.float32), np.zeros(0, np.float32))] * order

    def adopt(self, tables: list[Table]) -> None:
        self.tables = tables
        for array in self.arrays().values():
            array.flags.writeable = False

    def arrays(self) -> dict[str, Array]:
        tables = enumerate(self.tables, 1)
        return {f"{n}.{name}": array for n, table in tables for name, array in table._asdict().items()}

    def load_arrays(self, arrays: Mapping[str, Array]) -> None:
        self.adopt([Table(*(arrays[f"{n + 1}.{name}"] for name in Table._fields)) for n in range(len(self.tables))])

    def advance(self, state: Array | None, ids: Array) -> Array:
        return np.concatenate([[END] if state is None else state, ids])[-len(self.tables) :]

    def score(self, state: Array | None, texts: Sequence[Array]) -> tuple[Array, Array]:
        before = self.advance(state, texts[0][:0])
        ids = np.concatenate([before, *texts])
        log10s = self.tables[0].log10s[ids].astype(float)
        for shorter, table, contexts, rows in self._matches(ids):
            backed_off = np.flatnonzero(contexts >= 0)
            log10s[backed_off] += shorter.backoffs[contexts[backed_off]]
            log10s[rows >= 0] = table.log10s[rows[rows >= 0]]
        return math.log(10) * log10s[len(before) :], self.advance(None, ids)

    def distribution(self, state: Array) -> Array:
        log10s = self.tables[0].log10s.astype(float)
        for shorter, table, contexts, _ in self._matches(np.append(state, END)):
            if (context := int(contexts[-1])) >= 0:
                first, last = table.keys.searchsorted([context * len(log10s), (context + 1) * len(log10s)])
                log10s += shorter.backoffs[context]
                log10s[table.keys[first:last] % len(log10s)] = table.log10s[first:last]
        return np.asarray(math.log(10) * log10s[:-1])

    def _matches(self, ids: Array) -> Iterator[tuple[Table, Table, Array, Array]]:
        """For each order from 2: the table before it and its own, and each id's context and n-gram in them, or -1."""
        width, after_end = len(self.tables[0].keys), np.roll(ids, 1) == END
        rows, before_line = ids, width - 1
        for shorter, table in zip(self.tables, self.tables[1:], strict=False):
            contexts = np.where(after_end, before_line, np.roll(rows, 1))
            contexts[0] = before_line = -1
            rows = table.find(contexts, ids, width)
            yield shorter, table, contexts, rows
