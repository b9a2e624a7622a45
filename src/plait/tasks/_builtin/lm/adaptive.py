"""An adaptive softmax (Grave et al. 2017), whose rows are the input's embeddings too (Baevski and Auli 2019).

Words are sorted by frequency and cut into bands. The head is a softmax over the first band and one entry for each
other, and a rarer word has P(w) = P(its band) P(w | its band). So a word pays only for its own band, and the bands of
the rarest have shorter vectors.
"""

import itertools
from collections.abc import Iterator

import numpy as np

import plait
from plait import Parameter, Tensor, nn
from plait._arrays import Array

# These are part of the model file.
_HEAD, _GROWTH, _FULL_BANDS, _NARROWEST = 1_024, 4, 3, 16


class _Band(nn.Module):
    def __init__(self, words: int, width: int, size: int) -> None:
        self.rows, self.bias = nn.Embedding(words, width), Parameter(np.zeros(words))
        self.rows.weight.assign(0.05 * self.rows.weight.numpy())
        self.narrowing = nn.Linear(size, width, bias=False) if width < size else None

    def embed(self, ids: Array) -> Tensor:
        return self.rows(ids) @ self.narrowing.weight if self.narrowing else self.rows(ids)

    @plait.block
    def logits(self, hs: Tensor) -> Tensor:
        return (self.narrowing(hs) if self.narrowing else hs) @ self.rows.weight.T + self.bias

    @plait.block
    def surprisals(self, hs: Tensor, ids: Array) -> Tensor:
        return plait.cross_entropy(self.logits(hs), ids, reduction="none")


class AdaptiveWords(nn.Module):
    def __init__(self, words: int, size: int) -> None:
        edges = (_HEAD * _GROWTH**k for k in itertools.count())
        self.edges = np.array([0, *itertools.takewhile(lambda edge: 1.5 * edge < words, edges), words])
        counts = np.diff(self.edges).tolist()
        counts[0] += len(counts) - 1
        widths = (size // _GROWTH ** max(0, number + 1 - _FULL_BANDS) for number in range(len(counts)))
        narrowest = min(size, _NARROWEST)
        self.bands = [_Band(n, max(width, narrowest), size) for n, width in zip(counts, widths, strict=True)]

    def start_from(self, counts: Array) -> None:
        """Sets the biases to the words' frequencies, so that training need not learn those."""
        head, *tails = np.split(counts + 1, self.edges[1:-1])
        for band, part in zip(self.bands, [np.append(head, [tail.sum() for tail in tails]), *tails], strict=True):
            band.bias.assign(np.log(part / part.sum()))

    def adopt(self, base: "AdaptiveWords") -> None:
        """Its words come first here. The new ones start as rare as its rarest. A band that is new has shorter rows."""
        vectors = base.embed(np.arange(base.edges[-1])).numpy()
        counts = np.diff(base.edges).tolist()
        biases = np.concatenate([band.bias.numpy()[:count] for band, count in zip(base.bands, counts, strict=True)])
        for number, (band, start, end) in enumerate(zip(self.bands, self.edges, self.edges[1:], strict=False)):
            rows, bias, known = band.rows.weight.numpy(), band.bias.numpy(), vectors[start:end]
            rows[: len(known)] = (
                np.linalg.lstsq(band.narrowing.weight.numpy().T, known.T)[0].T if band.narrowing else known
            )
            bias[: end - start] = np.append(biases[start:end], np.full(end - start - len(known), biases.min()))
            if not number and (tails := len(base.bands) - 1):  # The head's entries for the other bands stay.
                rows[end : end + tails], bias[end : end + tails] = (
                    own.numpy()[-tails:] for own in (base.bands[0].rows.weight, base.bands[0].bias)
                )
            band.rows.weight.assign(rows)
            band.bias.assign(bias)

    def _by_band(self, ids: Array) -> Iterator[tuple[int, Array]]:
        """Each band that has any of the ids, with their places."""
        numbers = self.edges.searchsorted(ids, "right") - 1
        return ((number, np.flatnonzero(numbers == number)) for number in np.unique(numbers).tolist())

    def embed(self, ids: Array) -> Tensor:
        groups = list(self._by_band(ids))
        parts = [self.bands[number].embed(ids[places] - self.edges[number]) for number, places in groups]
        vectors = plait.concat(parts)
        return vectors if len(groups) == 1 else vectors[np.concatenate([places for _, places in groups]).argsort()]

    def surprisals(self, hs: Tensor, ids: Array) -> list[tuple[Array, Tensor]]:
        """-log P(ids | hs), as terms to add up, each with the places that it is for."""
        in_head, terms = ids.copy(), []
        for number, places in self._by_band(ids):
            if number:
                in_head[places] = self.edges[1] + number - 1
                terms.append((places, self.bands[number].surprisals(hs[places], ids[places] - self.edges[number])))
        return [(np.arange(len(ids)), self.bands[0].surprisals(hs, in_head)), *terms]

    def log_probabilities(self, h: Tensor) -> Tensor:
        """Of every word."""
        head, *tails = (plait.log_softmax(band.logits(h)) for band in self.bands)
        words = int(self.edges[1])
        return plait.concat([head[:words], *(head[words + number] + tail for number, tail in enumerate(tails))])
