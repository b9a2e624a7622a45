"""BERT and its kin as language models, by the pseudo-log-likelihood of Kauf and Ivanova (2023).

Each subword is guessed with a mask in its place, and in that of the rest of its word, which would give it away.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

import plait
from plait import Tensor, nn
from plait._arrays import Array
from plait._errors import InputError
from plait._ops.products import linear
from plait.nn._initial import filled
from plait.pretrained._bert import ACTIVATIONS
from plait.pretrained._encoder import Encoder
from plait.pretrained._scoring import WordScores, by_word, check_length, in_batches
from plait.pretrained._subwords import word_numbers


class _Guess(NamedTuple):
    ids: list[int]  # with masks
    place: int
    answer: int


class MaskedModel(nn.Module):
    def __init__(self, encoder: Encoder, config: Mapping[str, Any]) -> None:
        shape, self._subwords = encoder._shape, encoder._subwords
        if (mask := self._subwords.id_of("[MASK]", "<mask>")) is None:
            raise InputError("its tokenizer has no mask, so it is no language model")
        self._mask, self.encoder, self.window = mask, encoder, encoder.window
        self.transform, self.norm = nn.Linear(shape.size, shape.size), nn.LayerNorm(shape.size, shape.eps)
        self.activation = ACTIVATIONS[shape.activation if config["model_type"] in ("bert", "distilbert") else "gelu"]
        is_tied = config.get("tie_word_embeddings", True)
        self.output = None if is_tied else nn.Linear(shape.size, shape.subwords, bias=False)
        self.bias = filled(shape.subwords, value=0)

    def subword_scores(self, texts: Iterable[str]) -> list[Array]:
        return self._scored([self._subwords.encoded(text, reads_marks=False) for text in texts])

    def word_scores(self, sentences: Iterable[Sequence[str]]) -> list[WordScores]:
        sentences = list(sentences)
        encodings = [self._subwords.encoded(" ".join(words), reads_marks=False) for words in sentences]
        return [
            by_word(logs, np.array(encoding.ids) == self._subwords.unknown, word_numbers(encoding, words), len(words))
            for words, encoding, logs in zip(sentences, encodings, self._scored(encodings), strict=True)
        ]

    def _scored(self, encodings: Sequence[Any]) -> list[Array]:
        def compute(guess: _Guess) -> list[Tensor]:
            state = self.encoder._read_window(guess.ids)[len(self._subwords.start) + guess.place]
            return [self._log_probability(state, guess.answer)]

        guesses = (guess for encoding in encodings for guess in self._guesses(encoding.ids, encoding.word_ids))
        logs = in_batches(guesses, lambda guess: len(guess.ids), compute)
        return [np.array([next(logs).item() for _ in encoding.ids]) for encoding in encodings]

    def _guesses(self, ids: list[int], words: list[int]) -> Iterator[_Guess]:
        """In a text past the window, each subword has the window of which it is nearest the middle."""
        check_length(ids)
        room = self.window - len(self._subwords.start + self._subwords.end)
        for place, answer in enumerate(ids):
            first = max(0, min(place - room // 2, len(ids) - room))
            seen = range(first, min(first + room, len(ids)))
            masked = [self._mask if i >= place and words[i] == words[place] else ids[i] for i in seen]
            yield _Guess(masked, place - first, answer)

    @plait.block
    def _log_probability(self, state: Tensor, answer: int) -> Tensor:
        weight = (self.output or self.encoder.embeddings.subwords).weight
        logits = linear(self.norm(self.activation(self.transform(state))), weight, self.bias)
        return -plait.cross_entropy(logits, answer).reshape(1)
