"""From words to vectors, for any task that reads words."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np

import plait
from plait import nn, pretrained
from plait._errors import InputError
from plait._training.reader import Example
from plait._training.task import Task
from plait.formats import WordVectors
from plait.formats._words import composed, first_places

MOST_LEARNT, _MOST_AFFIXES = 40_000, 20_000  # They bound a model's size. Rarer words are read by their spelling.


def affixes_of(word: str) -> list[str]:
    """Its ends, and its shape: that of `X-ray` is `Lu Pd Ll`."""
    shape, word = " ".join(dict.fromkeys(map(unicodedata.category, word))), word.lower()
    return [
        f"1 {word[-1:]}",
        f"2 {word[-2:]}",
        f"3 {word[-3:]}",
        f"4 {word[-4:]}",
        f"{word[:3]} 3",
        f"{word[:5]} 5",
        shape,
    ]


def shared_affixes(words: Iterable[str]) -> list[str]:
    """Those that several different words have."""
    affixes = Counter(affix for word in dict.fromkeys(words) for affix in affixes_of(word))
    return [affix for affix, count in affixes.most_common(_MOST_AFFIXES) if count > 2]


class Vocabulary:
    """Numbers words from 1. Every other word is 0."""

    def __init__(self, words: list[str]) -> None:
        self._ids = first_places(words, 1)
        self.size = len(words) + 1

    def __call__(self, word: str) -> int:
        return self._ids.get(word, 0)


class WordEmbedding(nn.Module):
    """A word's learnt vector, and after it its pretrained one, if vectors were given.

    Learnt vectors ignore case. While training, a word that occurs `n` times is read as the unknown word with
    probability `word_dropout / (word_dropout + n)` (Kiperwasser and Goldberg 2016). That trains
    the unknown word's vector, and teaches the network to lean on the pretrained one where it has nothing else.

    Pretrained vectors stay frozen and are all kept, so those of words that training never saw mean as much as the
    rest. A word is looked up as it is spelt, then in lower case, and gets zeros if it is not there.
    """

    def __init__(self, config: dict[str, Any], size: int, word_dropout: float) -> None:
        self._words = np.array(config["learnt"], object)
        self.learnt_ids = Vocabulary(config["learnt"])
        self.pretrained_ids = Vocabulary(config["pretrained"])
        self.drop_chance = word_dropout / (word_dropout + np.array([1, *config["counts"]]))
        self.size: int = size + config["pretrained_size"]

        self.learnt = nn.Embedding(self.learnt_ids.size, size)
        self.learnt.weight.assign(0.1 * self.learnt.weight.numpy())  # A rare word keeps much of its first value.
        self.pretrained = None
        if config["pretrained"]:
            table = np.zeros((self.pretrained_ids.size, config["pretrained_size"]), np.float32)
            self.pretrained = nn.Embedding.from_pretrained(table, freeze=True)

    @staticmethod
    def gather(words: Iterable[str], vectors: WordVectors | None, most: int | None = None) -> dict[str, Any]:
        """The `config` for these training words, or for the `most` frequent of them."""
        counts: dict[str, int] = (tally := Counter(composed(word).lower() for word in words))
        if most is not None:
            counts = dict(tally.most_common(most))
        if vectors is not None and (np.ndim(vectors.vectors) != 2 or len(vectors.vectors) != len(vectors.words)):
            raise InputError(f"{len(vectors.words)} words need a row each, but the vectors are {vectors.vectors.shape}")
        return {
            "learnt": list(counts),
            "counts": list(counts.values()),
            "pretrained": [composed(word) for word in vectors.words] if vectors else [],
            "pretrained_size": vectors.vectors.shape[1] if vectors else 0,
        }

    @staticmethod
    def grown(config: dict[str, Any], words: Iterable[str], most: int | None = None) -> dict[str, Any]:
        """An earlier `config`, with these words too."""
        new = WordEmbedding.gather(words, None, most)
        counts = Counter(dict(zip(config["learnt"], config["counts"], strict=True)))
        counts.update(dict(zip(new["learnt"], new["counts"], strict=True)))
        return config | {"learnt": list(counts), "counts": list(counts.values())}

    def fill(self, vectors: WordVectors | None) -> None:
        """Takes the pretrained vectors, at one scale whatever their source, so that one learning rate suits all."""
        if vectors and self.pretrained is not None:
            table = np.pad(np.asarray(vectors.vectors, np.float32), [(1, 0), (0, 0)])
            table *= 0.5 / (table.std() or 1)
            self.pretrained.weight.assign(table)

    def describe(self) -> str:
        words = f"{self.learnt_ids.size - 1:,} words"
        return words if self.pretrained is None else f"{words}, {self.pretrained_ids.size - 1:,} pretrained vectors"

    def vectors(self) -> WordVectors:
        """What the network reads for each word that has a learnt vector."""
        words = self._words.tolist()
        with plait.no_grad():
            return WordVectors(words, self.sequence(words).numpy())

    def __call__(self, word: str, random: np.random.Generator | None = None) -> plait.Tensor:
        """Training passes `random`, which drops words."""
        word = composed(word)
        row = self.learnt_ids(word.lower())
        if random is not None and random.random() < self.drop_chance[row]:
            row = 0
        if self.pretrained is None:
            return self.learnt(row)
        return plait.concat([self.learnt(row), self.pretrained(self._pretrained_row(word))])

    def sequence(self, words: Sequence[str], random: np.random.Generator | None = None) -> plait.Tensor:
        """The vectors of many words, `[words, size]`, in one lookup."""
        rows = [self.learnt_ids(composed(word).lower()) for word in words]
        if random is not None:
            rows = np.where(random.random(len(rows)) < self.drop_chance[rows], 0, rows).tolist()
        if self.pretrained is None:
            return self.learnt(rows)
        pretrained_rows = [self._pretrained_row(composed(word)) for word in words]
        return plait.concat([self.learnt(rows), self.pretrained(pretrained_rows)], axis=1)

    def _pretrained_row(self, word: str) -> int:
        return self.pretrained_ids(word) or self.pretrained_ids(word.lower())


class WordTask(Task[Example]):
    """A task whose network reads words by a `WordEmbedding`, or by a pretrained encoder."""

    def starting_from(self, start: Any) -> Self:
        """Gives a new network the pretrained vectors or the encoder that its `config` was gathered from."""
        for module in self.modules():
            if isinstance(module, WordEmbedding):
                module.fill(start if isinstance(start, WordVectors) else None)
            elif isinstance(module, pretrained.Encoder):
                module.load_state_dict(start._views(), strict=False)  # It may have fewer layers.
        return self

    def word_vectors(self) -> WordVectors | None:
        """Under a pretrained encoder, a word has no vector out of context."""
        if any(isinstance(module, pretrained.Encoder) for module in self.modules()):
            return None
        return next((module.vectors() for module in self.modules() if isinstance(module, WordEmbedding)), None)
