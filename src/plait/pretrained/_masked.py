"""BERT and its kin as language models, by the pseudo-log-likelihood of Kauf and Ivanova (2023).

Each subword is guessed with a mask in its place, and in that of the rest of its word, which would give it away.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

import plait
from plait import Tensor, nn
from plait._arrays import Array, Arrays
from plait._errors import InputError
from plait._ops.products import linear
from plait.nn._initial import filled
from plait.pretrained._encoder import Encoder, HeadNames
from plait.pretrained._encoders import encoder_in
from plait.pretrained._files import Files
from plait.pretrained._heads import MASKS, Head, head_names, renamed_head, within_encoder
from plait.pretrained._scoring import WordScores, by_word, check_length, in_batches
from plait.pretrained._subwords import word_numbers
from plait.pretrained._weights import Blueprint, Renamed


class _Guess(NamedTuple):
    ids: list[int]  # with masks
    place: int
    answer: int


class MaskedModel(nn.Module):
    def __init__(self, encoder: Encoder, names: HeadNames) -> None:
        config, table, self._subwords = encoder._config, encoder.embeddings.subwords, encoder._subwords
        if (mask := self._subwords.id_of("[MASK]", "<mask>")) is None:
            raise InputError("its tokenizer has no mask, so it is no language model")
        self._mask, self.encoder, self.window, self.size = mask, encoder, encoder.window, encoder.size
        self.head = Head(names, config, encoder.size, table.embedding_dim, None)
        is_tied = config.get("tie_word_embeddings", True)
        self.output = None if is_tied else nn.Linear(table.embedding_dim, table.num_embeddings, bias=False)
        self.bias = filled(table.num_embeddings, value=0) if config.get("decoder_bias", True) else None

    def loss(self, ids: list[int], random: np.random.Generator) -> Tensor:
        """The summed surprisal of the subwords that are hidden, which are some in seven."""
        places = np.sort(random.permutation(len(ids))[: -(-len(ids) // 7)])
        masked = np.array(ids)
        masked[places] = self._mask
        states = self.encoder._read(masked.tolist())[places + len(self._subwords.start)]
        return -self._log_probability(states, [ids[place] for place in places])[0]

    def scores_after(self, text: str, endings: Sequence[str]) -> Tensor:
        """The pseudo-log-likelihood of each ending alone, after a text."""
        known = len(self._subwords.encoded(text, reads_marks=False).ids)
        wholes = (self._subwords.encoded(text + ending, reads_marks=False) for ending in endings)
        guesses = (self._guesses(whole.ids, whole.word_ids, known) for whole in wholes)
        return plait.concat([plait.add_n([plait.zeros(1), *map(self._guessed, own)]) for own in guesses])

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
        guesses = (guess for encoding in encodings for guess in self._guesses(encoding.ids, encoding.word_ids))
        logs = in_batches(guesses, lambda guess: len(guess.ids), lambda guess: [self._guessed(guess)])
        return [np.array([next(logs).item() for _ in encoding.ids]) for encoding in encodings]

    def _guessed(self, guess: _Guess) -> Tensor:
        state = self.encoder._read(guess.ids)[len(self._subwords.start) + guess.place]
        return self._log_probability(state, guess.answer)

    def _guesses(self, ids: list[int], words: list[int], start: int = 0) -> Iterator[_Guess]:
        """In a text past the window, each subword has the window of which it is nearest the middle."""
        check_length(ids)
        room = self.window - len(self._subwords.start + self._subwords.end)
        for place, answer in enumerate(ids[start:], start):
            first = max(0, min(place - room // 2, len(ids) - room))
            seen = range(first, min(first + room, len(ids)))
            masked = [self._mask if i >= place and words[i] == words[place] else ids[i] for i in seen]
            yield _Guess(masked, place - first, answer)

    @plait.block
    def _log_probability(self, state: Tensor, answer: int | list[int]) -> Tensor:
        weight = (self.output or self.encoder.embeddings.subwords).weight
        logits = linear(self.head.hidden(state), weight, self.bias)
        return -plait.cross_entropy(logits, answer).reshape(1)


def masked_model_in(files: Files) -> Blueprint[MaskedModel]:
    encoder, names = encoder_in(files), head_names(files, MASKS)

    def renamed(theirs: Arrays) -> Renamed:
        if "head.dense.weight" not in (head := renamed_head(theirs, files, names)):
            advice = "embed texts with it, or name it as the --base of a task"
            raise InputError(f"it has no head that guesses words, so it is no language model; {advice}")
        outputs = {"head.output.weight": "output.weight", "head.output.bias": "bias"}
        return within_encoder(encoder, theirs) | {outputs.get(key, key): array for key, array in head.items()}

    return Blueprint(files, lambda: MaskedModel(encoder.make(), names), renamed)
