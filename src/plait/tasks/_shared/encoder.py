"""The encoder that `parse` and `tag` share: each word's embedding and spelling, under a stacked BiLSTM.

A pretrained encoder may take the place of the embeddings and the BiLSTM, or stand beside the embeddings.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import plait
from plait import Tensor, nn, pretrained
from plait._training.settings import setting
from plait.formats._words import extended, straightened
from plait.pretrained._encoders import lower_layers
from plait.tasks._shared.tuning import Remembered, Start, TuningSettings, described, encoder_for
from plait.tasks._shared.words import MOST_LEARNT, Vocabulary, WordEmbedding, affixes_of, shared_affixes

_LETTERS_AT_EACH_END = 12  # The middle of a longer word is not read.
_LETTER_VECTOR = 48

DEFAULTS = {"batch_size": 16, "beta2": 0.98, "max_grad_norm": 5.0, "patience": 100}
"""Defaults for a network on this encoder. Much is gained as the learning rate falls, so patience is long."""


@dataclass(frozen=True, kw_only=True)
class EncoderSettings(TuningSettings):
    embedding_size: int = setting(100, "The size of a learnt word vector", least=1, below=10_000)
    spelling_size: int = setting(64, "The units of the BiLSTM over a word's letters, each way", least=1, below=10_000)
    hidden_size: int = setting(160, "The units of the BiLSTM over the words, each way", least=1, below=10_000)
    layers: int = setting(2, "The layers of that BiLSTM", least=1, below=100)
    dropout: float = setting(0.33, "Dropout on the inputs and outputs of every layer", below=1)
    word_dropout: float = setting(2.0, "A word seen n times is read as unknown with chance x / (x + n)")
    vector_dropout: float = setting(0.2, "Drops a word's whole learnt vector, and half as often its spelling", below=1)
    beside: bool = setting(False, "Whether a pretrained encoder feeds the BiLSTM, and does not take its place")


class Encoded(NamedTuple):
    """A sentence, with a row for each word."""

    words: Tensor  # Each word alone.
    lower: Tensor  # The states of the layer below the top, or of the only one.
    upper: Tensor


class Spelling(nn.Module):
    """A word by its letters: the sum of its affixes' vectors, and the last states of a BiLSTM (Ling et al. 2015).

    The affixes learn at once what the BiLSTM would take many epochs for.
    """

    def __init__(self, settings: EncoderSettings, config: dict[str, Any]) -> None:
        self.affix_ids, self.letter_ids = Vocabulary(config["affixes"]), Vocabulary(config["letters"])
        self.affixes = nn.EmbeddingBag(self.affix_ids.size, settings.embedding_size, mode="sum")
        self.affixes.weight.assign(0.02 * self.affixes.weight.numpy())
        self.letters = nn.Embedding(self.letter_ids.size, _LETTER_VECTOR)
        self.dropout = nn.Dropout(settings.dropout / 2)
        self.lstm = nn.LSTM(_LETTER_VECTOR, settings.spelling_size, bidirectional=True)

    def __call__(self, sentences: Sequence[Sequence[str]]) -> list[Tensor]:
        """It takes a whole batch, so that a word that comes several times is spelt once."""
        spelt = {word: self._spell(word) for word in dict.fromkeys(word for words in sentences for word in words)}
        return [plait.stack([spelt[word] for word in words]) for words in sentences]

    def _spell(self, word: str) -> Tensor:
        if len(word) > 2 * _LETTERS_AT_EACH_END:
            word = word[:_LETTERS_AT_EACH_END] + word[-_LETTERS_AT_EACH_END:]
        return self._read(list(map(self.affix_ids, affixes_of(word))), list(map(self.letter_ids, word)))

    @plait.block
    def _read(self, affixes: list[int], letters: list[int]) -> Tensor:
        _, (h, _) = self.lstm(self.dropout(self.letters(letters)))
        return plait.concat([self.affixes(affixes), h.reshape(-1)])


class Context(nn.Module):
    """What a pretrained encoder makes of each word, as one more input of the BiLSTM."""

    def __init__(self, settings: EncoderSettings, description: dict[str, Any]) -> None:
        self.pretrained, self.remembered = encoder_for(settings, description), Remembered()
        self.size, self.name = self.pretrained.size, described(settings)
        self.norm, self.dropout = nn.LayerNorm(self.size), nn.Dropout(settings.dropout * 0.6)

    def __call__(self, words: Sequence[str]) -> Tensor:
        return self._scaled(self.remembered(self.pretrained, tuple(words), lambda: self.pretrained.words(words)))

    @plait.block
    def _scaled(self, states: Tensor) -> Tensor:
        return self.dropout(0.5 * self.norm(states))


class Encoder(nn.Module):
    """Each layer above the first adds its input to its output."""

    def __init__(self, settings: EncoderSettings, config: dict[str, Any]) -> None:
        self.words = WordEmbedding(config["words"], settings.embedding_size, settings.word_dropout)
        self.spelling = Spelling(settings, config)
        self.context = Context(settings, config["pretrained"]) if "pretrained" in config else None
        self.word_size = self.words.size + 2 * settings.spelling_size + (self.context.size if self.context else 0)
        self.size = 2 * settings.hidden_size
        sizes = [self.word_size] + [self.size] * (settings.layers - 1)
        self.layers = [nn.LSTM(size, settings.hidden_size, bidirectional=True) for size in sizes]
        self.dropout = nn.Dropout(settings.dropout)
        self.vector_dropout = nn.Dropout(settings.vector_dropout)
        self.spelling_dropout = nn.Dropout(settings.vector_dropout / 2)

    def describe(self) -> str:
        return self.words.describe() + (f" and {self.context.name}" if self.context else "")

    def __call__(self, sentences: Sequence[Sequence[str]], random: np.random.Generator | None = None) -> list[Encoded]:
        sentences = [list(map(straightened, words)) for words in sentences]
        return [
            Encoded(*self._encode(self.words.sequence(words, random), letters, self.context and self.context(words)))
            for words, letters in zip(sentences, self.spelling(sentences), strict=True)
        ]

    @plait.block
    def _encode(self, embedded: Tensor, spelt: Tensor, context: Any) -> tuple[Tensor, Tensor, Tensor]:
        size, each_word = self.words.learnt.embedding_dim, plait.ones(embedded.shape[0], 1)
        learnt = (embedded[:, :size] + spelt[:, :size]) * self.vector_dropout(each_word)
        letters = spelt[:, size:] * self.spelling_dropout(each_word)
        words = self.dropout(plait.concat([learnt, embedded[:, size:], letters], axis=1))
        if context is not None:
            words = plait.concat([words, context * self.spelling_dropout(each_word)], axis=1)

        states, _ = self.layers[0](words)
        lower = upper = self.dropout(states)
        for layer in self.layers[1:]:
            states += layer(upper)[0]
            lower, upper = upper, self.dropout(states)
        return words, lower, upper


class TunedEncoder(nn.Module):
    """A pretrained encoder. Many ignore case and split endings badly, so each word's spelling is still read beside it.

    A frozen one cannot learn the task, so a BiLSTM over it does.
    """

    def __init__(self, settings: EncoderSettings, config: dict[str, Any]) -> None:
        self.pretrained, self.name = encoder_for(settings, config["pretrained"]), described(settings)
        self.spelling, self.remembered = Spelling(settings, config), Remembered()
        self.word_size = settings.embedding_size + 2 * settings.spelling_size
        self.size, self.lstm = self.pretrained.size, None
        if settings.freeze:
            sizes = self.word_size + self.size, settings.hidden_size, settings.layers
            self.lstm = nn.LSTM(*sizes, dropout=settings.dropout, bidirectional=True)
            self.size = 2 * settings.hidden_size
        self.dropout, self.spelling_dropout = nn.Dropout(settings.dropout), nn.Dropout(settings.vector_dropout)

    def describe(self) -> str:
        return self.name

    def __call__(self, sentences: Sequence[Sequence[str]], random: np.random.Generator | None = None) -> list[Encoded]:
        sentences = [list(map(straightened, words)) for words in sentences]
        spelt = zip(sentences, self.spelling(sentences), strict=True)
        return [Encoded(*self._encode(self._states(words), letters)) for words, letters in spelt]

    def _states(self, words: Sequence[str]) -> Tensor:
        return self.remembered(self.pretrained, tuple(words), lambda: self.pretrained.words(words))

    @plait.block
    def _encode(self, states: Tensor, spelt: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        words, states = self.dropout(spelt * self.spelling_dropout(plait.ones(spelt.shape[0], 1))), self.dropout(states)
        if self.lstm:
            states = self.dropout(self.lstm(plait.concat([words, states], axis=1))[0])
        return words, states, states


def encoder_of(settings: EncoderSettings, config: dict[str, Any]) -> Encoder | TunedEncoder:
    return (Encoder if "words" in config else TunedEncoder)(settings, config)


def gather_words(words: Iterable[str], start: Start, settings: EncoderSettings) -> dict[str, Any]:
    """The `config` for these training words."""
    words = list(map(straightened, words))
    if not isinstance(start, pretrained.Encoder):
        return {"words": WordEmbedding.gather(words, start, MOST_LEARNT), **_gather_spelling(words)}
    if not settings.beside:
        return {"pretrained": start._description(), **_gather_spelling(words)}
    return {"pretrained": lower_layers(start._description())} | gather_words(words, None, settings)


def grown_words(config: dict[str, Any], words: Iterable[str]) -> dict[str, Any]:
    """An earlier `config`, with these words too."""
    words = list(map(straightened, words))
    grown = {key: extended(config[key], new) for key, new in _gather_spelling(words).items()}
    return (
        config
        | grown
        | ({"words": WordEmbedding.grown(config["words"], words, MOST_LEARNT)} if "words" in config else {})
    )


def _gather_spelling(words: Sequence[str]) -> dict[str, list[str]]:
    """The rarest letters and affixes train the unknown one."""
    letters = [letter for letter, count in Counter("".join(words)).most_common() if count > 1]
    return {"affixes": shared_affixes(words), "letters": letters}
