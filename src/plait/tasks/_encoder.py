"""The encoder that `parse` and `tag` share: each word's embedding and spelling, under a stacked BiLSTM."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import plait
from plait import Tensor, nn
from plait._training.descent import DescentSettings
from plait._training.settings import setting
from plait.formats import WordVectors
from plait.formats._text import straightened
from plait.tasks._words import MOST_LEARNT, Vocabulary, WordEmbedding, affixes_of, shared_affixes

_LETTERS_AT_EACH_END = 12  # The middle of a longer word is not read.
_LETTER_VECTOR = 48

TRAINING = {"batch_size": 16, "beta2": 0.98, "max_grad_norm": 5.0, "patience": 100}
"""Defaults for a network on this encoder. Much is gained as the learning rate falls, so patience is long."""


@dataclass(frozen=True, kw_only=True)
class EncoderSettings(DescentSettings):
    embedding_size: int = setting(100, "The size of a learnt word vector", least=1, below=10_000)
    spelling_size: int = setting(64, "The units of the BiLSTM over a word's letters, each way", least=1, below=10_000)
    hidden_size: int = setting(160, "The units of the BiLSTM over the words, each way", least=1, below=10_000)
    layers: int = setting(2, "The layers of that BiLSTM", least=1, below=100)
    dropout: float = setting(0.33, "Dropout on the inputs and outputs of every layer", below=1)
    word_dropout: float = setting(2.0, "A word seen n times is read as unknown with chance x / (x + n)")
    vector_dropout: float = setting(0.2, "Drops a word's whole learnt vector, and half as often its spelling", below=1)


class Encoded(NamedTuple):
    """A sentence, with a row for each word."""

    words: Tensor  # Each word alone.
    lower: Tensor  # The states of the layer below the top, or of the only one.
    upper: Tensor


class Spelling(nn.Module):
    """A word by its letters: the sum of its affixes' vectors, and the last states of a BiLSTM (Ling et al. 2015).

    The affixes learn at once what the BiLSTM would take many epochs for.
    """

    def __init__(self, settings: EncoderSettings, vocabulary: dict[str, Any]) -> None:
        self.affix_ids, self.letter_ids = Vocabulary(vocabulary["affixes"]), Vocabulary(vocabulary["letters"])
        self.affixes = nn.EmbeddingBag(self.affix_ids.size, settings.embedding_size, mode="sum")
        self.affixes.weight.assign(0.02 * self.affixes.weight.numpy())
        self.letters = nn.Embedding(self.letter_ids.size, _LETTER_VECTOR)
        self.dropout = nn.Dropout(settings.dropout / 2)
        self.lstm = nn.LSTM(_LETTER_VECTOR, settings.spelling_size, bidirectional=True)

    def __call__(self, word: str) -> Tensor:
        if len(word) > 2 * _LETTERS_AT_EACH_END:
            word = word[:_LETTERS_AT_EACH_END] + word[-_LETTERS_AT_EACH_END:]
        return self._read(list(map(self.affix_ids, affixes_of(word))), list(map(self.letter_ids, word)))

    @plait.block
    def _read(self, affixes: list[int], letters: list[int]) -> Tensor:
        _, (h, _) = self.lstm(self.dropout(self.letters(letters)))
        return plait.concat([self.affixes(affixes), h.reshape(-1)])


class Encoder(nn.Module):
    """Each layer above the first adds its input to its output."""

    def __init__(self, settings: EncoderSettings, vocabulary: dict[str, Any]) -> None:
        self.words = WordEmbedding(vocabulary["words"], settings.embedding_size, settings.word_dropout)
        self.spelling = Spelling(settings, vocabulary)
        self.word_size, self.size = self.words.size + 2 * settings.spelling_size, 2 * settings.hidden_size
        sizes = [self.word_size] + [self.size] * (settings.layers - 1)
        self.layers = [nn.LSTM(size, settings.hidden_size, bidirectional=True) for size in sizes]
        self.dropout = nn.Dropout(settings.dropout)
        self.vector_dropout = nn.Dropout(settings.vector_dropout)
        self.spelling_dropout = nn.Dropout(settings.vector_dropout / 2)

    @staticmethod
    def gather(words: Iterable[str], vectors: WordVectors | None) -> dict[str, Any]:
        """The `vocabulary` for these training words. The rarest letters and affixes train the unknown one."""
        words = list(map(straightened, words))
        letters = Counter("".join(words))
        return {
            "words": WordEmbedding.gather(words, vectors, MOST_LEARNT),
            "affixes": shared_affixes(words),
            "letters": [letter for letter, count in letters.most_common() if count > 1],
        }

    def __call__(self, sentences: Sequence[Sequence[str]], random: np.random.Generator | None = None) -> list[Encoded]:
        """It takes a whole batch, so that a word that comes several times is spelt once."""
        sentences = [list(map(straightened, words)) for words in sentences]
        spelt = {word: self.spelling(word) for word in dict.fromkeys(word for words in sentences for word in words)}
        return [
            Encoded(*self._encode(self.words.sequence(words, random), plait.stack([spelt[word] for word in words])))
            for words in sentences
        ]

    @plait.block
    def _encode(self, embedded: Tensor, spelt: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        size, each_word = self.words.learnt.embedding_dim, plait.ones(embedded.shape[0], 1)
        learnt = (embedded[:, :size] + spelt[:, :size]) * self.vector_dropout(each_word)
        letters = spelt[:, size:] * self.spelling_dropout(each_word)
        words = self.dropout(plait.concat([learnt, embedded[:, size:], letters], axis=1))

        states, _ = self.layers[0](words)
        lower = upper = self.dropout(states)
        for layer in self.layers[1:]:
            states += layer(upper)[0]
            lower, upper = upper, self.dropout(states)
        return words, lower, upper
