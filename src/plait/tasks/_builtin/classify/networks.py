"""The networks of `classify`. Each maps a text's word vectors, `[words, size]`, to its outputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import plait
from plait import Tensor, nn
from plait._arrays import Array
from plait._training.settings import setting
from plait.formats import WordVectors
from plait.formats._texts import TextPair
from plait.formats._words import extended
from plait.pretrained._embedder import normalised
from plait.tasks._shared.classifier import ClassifierSettings
from plait.tasks._shared.tuning import Remembered, TuningSettings, described, encoder_for
from plait.tasks._shared.words import MOST_LEARNT, Vocabulary, WordEmbedding, affixes_of, shared_affixes

_WIDTHS = (3, 4, 5)


@dataclass(frozen=True, kw_only=True)
class NetworkSettings(ClassifierSettings, TuningSettings):
    embedding_size: int = setting(128, "The size of a learnt word vector", least=1, below=10_000)
    input_dropout: float = setting(0.4, "Dropout on the word vectors", below=1)
    adversary: float = setting(0.8, "Also learn from word vectors moved this far the worst way; 0 is twice as fast")
    word_dropout: float = setting(1.0, "A word seen n times is read as unknown with chance x / (x + n)")
    max_words: int = setting(1_000, "Of a longer text, a network reads this many words, from its two ends", least=2)
    probe: bool = setting(
        False, "Whether auto reads an encoder by a linear layer, which it fits first, and not by an MLP"
    )


class Averaging(nn.Module):
    """An MLP over the mean of the words' vectors (Iyyer et al. 2015)."""

    def __init__(self, size: int, outputs: int, settings: NetworkSettings) -> None:
        self.head = settings.mlp(size, settings.layers, outputs)

    def __call__(self, words: Tensor) -> Tensor:
        return self.head(plait.mean(words, axis=0))


class Probe(nn.Module):
    """A linear layer over the mean of the subwords' vectors, at length 1."""

    def __init__(self, size: int, outputs: int, settings: NetworkSettings) -> None:
        self.head = nn.Linear(size, outputs)
        for parameter in self.head.parameters():
            parameter.assign(np.zeros(parameter.shape))

    @staticmethod
    @plait.block
    def features(words: Tensor) -> Tensor:
        return normalised(plait.mean(words, axis=0))

    def __call__(self, words: Tensor) -> Tensor:
        return self.head(self.features(words))


class Convolutional(nn.Module):
    """Filters over 3, 4 and 5 words, each with its largest value anywhere in the text (Kim 2014)."""

    def __init__(self, size: int, outputs: int, settings: NetworkSettings) -> None:
        self.filters = [nn.Conv1d(size, settings.hidden_size, width, padding=width - 1) for width in _WIDTHS]
        self.head = settings.mlp(len(_WIDTHS) * settings.hidden_size, settings.layers - 1, outputs)

    def __call__(self, words: Tensor) -> Tensor:
        largest = plait.concat([plait.max(convolve(words), axis=0) for convolve in self.filters])
        return self.head(self.head.dropout(self.head.activation(largest)))


class Recurrent(nn.Module):
    """An LSTM or a GRU in both directions, and each unit's largest value anywhere in the text."""

    def __init__(self, size: int, outputs: int, settings: NetworkSettings) -> None:
        kind = nn.GRU if settings.arch == "gru" else nn.LSTM
        self.rnn = kind(size, settings.hidden_size, settings.layers, dropout=settings.dropout, bidirectional=True)
        self.head = settings.mlp(2 * settings.hidden_size, 0, outputs)

    def __call__(self, words: Tensor) -> Tensor:
        states, _ = self.rnn(words)
        return self.head(self.head.dropout(plait.max(states, axis=0)))


NETWORKS = {"mlp": Averaging, "cnn": Convolutional, "lstm": Recurrent, "gru": Recurrent}


class Ensemble(nn.Module):
    """Some networks, and the word vectors that they read. Each has its own learnt ones, and any pretrained ones.

    A word's learnt vector is the sum of its own and its affixes', so that a rare word still means something.
    """

    def __init__(self, kinds: Sequence[str], outputs: int, settings: NetworkSettings, config: dict[str, Any]) -> None:
        self.size, self.affix_ids = settings.embedding_size, Vocabulary(config["affixes"])
        self.words = WordEmbedding(config["words"], len(kinds) * self.size, settings.word_dropout)
        self.affixes = nn.EmbeddingBag(self.affix_ids.size, len(kinds) * self.size, mode="sum")
        self.affixes.weight.assign(0.02 * self.affixes.weight.numpy())
        self.dropout = nn.Dropout(settings.input_dropout)
        size = self.size + config["words"]["pretrained_size"]
        self.networks = {kind: NETWORKS[kind](size, outputs, settings) for kind in kinds}

    @staticmethod
    def gather(words: Sequence[str], vectors: WordVectors | None) -> dict[str, Any]:
        return {"words": WordEmbedding.gather(words, vectors, MOST_LEARNT), "affixes": shared_affixes(words)}

    @staticmethod
    def grown(config: dict[str, Any], words: Sequence[str]) -> dict[str, Any]:
        affixes = extended(config["affixes"], shared_affixes(words))
        return {"words": WordEmbedding.grown(config["words"], words, MOST_LEARNT), "affixes": affixes}

    def describe(self) -> str:
        return self.words.describe()

    def spell(self, texts: Sequence[Sequence[str]]) -> list[Array]:
        """For each text, the ids of each word's affixes."""
        ids = {word: list(map(self.affix_ids, affixes_of(word))) for word in {word for text in texts for word in text}}
        return [np.array([ids[word] for word in text], np.int32) for text in texts]

    def embed(self, words: Sequence[str], affixes: Array, random: np.random.Generator | None) -> Tensor:
        """`[words, networks * size]`."""
        return self._join(self.words.sequence(words, random), self.affixes(affixes))

    @plait.block
    def _join(self, words: Tensor, affixes: Tensor) -> Tensor:
        learnt, pretrained = words[:, : affixes.shape[1]] + affixes, words[:, affixes.shape[1] :]
        parts = [part for own in plait.chunk(learnt, len(self.networks), axis=1) for part in (own, pretrained)]
        return self.dropout(plait.concat(parts, axis=1))

    @plait.block
    def __call__(self, vectors: Tensor) -> Tensor:
        """`[networks, outputs]`."""
        parts = plait.chunk(vectors, len(self.networks), axis=1)
        return plait.stack([network(part) for network, part in zip(self.networks.values(), parts, strict=True)])


class TunedEnsemble(nn.Module):
    """One network, over the vectors that a pretrained encoder gives a text's subwords."""

    def __init__(self, kinds: Sequence[str], outputs: int, settings: NetworkSettings, config: dict[str, Any]) -> None:
        self.pretrained, self.settings = encoder_for(settings, config["pretrained"]), settings
        usual = Probe if settings.probe else Averaging
        self.networks = {kind: NETWORKS.get(kind, usual)(self.pretrained.size, outputs, settings) for kind in kinds}
        self.dropout, self.remembered = nn.Dropout(settings.input_dropout), Remembered()

    def describe(self) -> str:
        return f"{described(self.settings)}, which learns from at most {self.settings.max_words:,} words of a text"

    def embed(self, words: Sequence[str], text: Any, random: np.random.Generator | None) -> Tensor:
        """Only training is kept to `max_words`, since its memory grows with the text."""
        is_cut = random is not None and len(words) == self.settings.max_words
        read = text if isinstance(text, TextPair) or not is_cut else tuple(words)
        return self.dropout(self.remembered(self.pretrained, read, lambda: self.states(read)))

    def states(self, text: str | Sequence[str]) -> Tensor:
        return self.pretrained._of_pair(*text.parts) if isinstance(text, TextPair) else self.pretrained(text)

    def __call__(self, vectors: Tensor) -> Tensor:
        return plait.stack([network(vectors) for network in self.networks.values()])
