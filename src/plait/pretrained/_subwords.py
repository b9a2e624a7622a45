"""From a text or its words to the ids of subwords, by the encoder's own tokenizer."""

import bisect
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from plait._errors import InputError, needs
from plait.formats._words import composed


class Divided(NamedTuple):
    ids: list[int]
    """Without the marks that start and end a text."""
    counts: list[int]
    """How many of them each word has."""


def library() -> Any:
    with needs("tokenizers", "hub", "a pretrained encoder"):
        import tokenizers
    return tokenizers


class Subwords:
    def __init__(self, description: str) -> None:
        """`description` is the text of a `tokenizer.json`."""
        self.description, self._tokenizer = description, library().Tokenizer.from_str(description)
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        marks = self._tokenizer.encode("").ids
        self.start, self.end = marks[:1], marks[1:]
        self._unknown = next(
            (i for mark in ("[UNK]", "<unk>") if (i := self._tokenizer.token_to_id(mark)) is not None), 0
        )

    def __len__(self) -> int:
        return int(self._tokenizer.get_vocab_size())

    def spell(self, ids: Sequence[int]) -> list[str]:
        return list(map(self._tokenizer.id_to_token, ids))

    def of_text(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(_encodable(text), add_special_tokens=False).ids)

    def of_words(self, words: Sequence[str]) -> Divided:
        """They are read as one text with spaces between. A word that the tokenizer drops is the unknown subword."""
        if not all(isinstance(word, str) for word in words):
            raise InputError(f"expected a text or a list of words, but found {words!r:.60}")
        words = list(map(_encodable, words))
        found = self._tokenizer.encode(" ".join(words), add_special_tokens=False)
        ends = [end - 1 for end in itertools.accumulate(len(word) + 1 for word in words)]
        each: list[list[int]] = [[] for _ in words]
        for subword, (_, end) in zip(found.ids, found.offsets, strict=True):
            each[bisect.bisect_left(ends, end)].append(subword)
        each = [own or [self._unknown] for own in each]
        return Divided(list(itertools.chain.from_iterable(each)), list(map(len, each)))


_in_use: WeakValueDictionary[str, Subwords] = WeakValueDictionary()


def subwords_of(description: str) -> Subwords:
    """Encoders with one tokenizer share it, since a multilingual one takes hundreds of megabytes."""
    if (subwords := _in_use.get(description)) is None:
        subwords = _in_use[description] = Subwords(description)
    return subwords


def _encodable(text: str) -> str:
    return composed(text).encode(errors="replace").decode()
