"""A bias of attention that turns only on how far a key is from its query (Raffel et al., 2020)."""

import math

import numpy as np

import plait
from plait import Tensor, nn


class RelativeBias(nn.Module):
    """Near distances have a bucket each. Farther ones share buckets that widen logarithmically, up to `farthest`."""

    def __init__(self, buckets: int, heads: int, farthest: int = 128, looks_ahead: bool = True) -> None:
        self.positions, self._farthest = nn.Embedding(buckets, heads), farthest
        offsets = np.arange(-farthest, farthest + 1)  # Of a key from its query.
        each_way = buckets // 2 if looks_ahead else buckets
        distances, exact = np.abs(offsets) if looks_ahead else np.maximum(0, -offsets), each_way // 2
        logs = np.log(np.maximum(distances, 1, dtype=np.float32) / exact) / math.log(farthest / exact)
        far = np.minimum(exact + (logs * (each_way - exact)).astype(int), each_way - 1)
        self._buckets = np.where(distances < exact, distances, far) + each_way * (looks_ahead & (offsets > 0))

    @plait.block
    def __call__(self, queries: int, keys: int) -> Tensor:
        """`[heads, queries, keys]`. The queries stand at the places of the last keys."""
        offsets = plait.arange(keys) - (plait.arange(queries) + (keys - queries))[:, None]
        by_offset = self.positions(self._buckets)
        return plait.transpose(by_offset[plait.clip(offsets + self._farthest, 0, 2 * self._farthest)], (2, 0, 1))
