"""From a text or its words to the ids of subwords, by the model's own tokenizer."""

import bisect
import itertools
import os
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from plait._errors import InputError, needs
from plait.formats._words import composed
from plait.pretrained._files import Files


class Divided(NamedTuple):
    ids: list[int]
    """Without the marks that start and end a text."""
    counts: list[int]
    """How many of them each word has."""


def library() -> Any:
    with needs("tokenizers", "hub", "a pretrained model"):
        import tokenizers
    return tokenizers


def read_tokenizer(files: Files) -> str:
    """The text of a `tokenizer.json`. Older BERTs have only their word pieces, and older GPTs their merges."""
    if whole := files.find("tokenizer.json"):
        return whole.read_text(encoding="utf-8-sig")
    config = files.json("tokenizer_config.json")
    if pieces := files.find("vocab.txt"):
        tokenizer = library().BertWordPieceTokenizer(
            os.fspath(pieces),
            lowercase=config.get("do_lower_case", True),
            strip_accents=config.get("strip_accents"),
            handle_chinese_chars=config.get("tokenize_chinese_chars", True),
        )
    elif (
        files.config["model_type"] == "gpt2"
        and (pieces := files.find("vocab.json"))
        and (merges := files.find("merges.txt"))
    ):
        tokenizer = library().ByteLevelBPETokenizer(
            os.fspath(pieces), os.fspath(merges), config.get("add_prefix_space", False)
        )
    else:
        raise InputError("it has no tokenizer.json and no vocab.txt; save its tokenizer there with save_pretrained")
    return str(tokenizer.to_str())


class Subwords:
    def __init__(self, description: str) -> None:
        """`description` is the text of a `tokenizer.json`."""
        self.description, self._tokenizer = description, library().Tokenizer.from_str(description)
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._lock = threading.Lock()
        marks = self._tokenizer.encode("").ids
        self.start, self.end = marks[:1], marks[1:]
        self.unknown = self.id_of("[UNK]", "<unk>")

    def __len__(self) -> int:
        return int(self._tokenizer.get_vocab_size())

    def __reduce__(self) -> tuple[Any, ...]:
        return subwords_of, (self.description,)

    def id_of(self, *spellings: str) -> int | None:
        """That of the first of them that is a subword."""
        return next((i for i in map(self._tokenizer.token_to_id, spellings) if i is not None), None)

    def spell(self, ids: Sequence[int]) -> list[str]:
        return list(map(self._tokenizer.id_to_token, ids))

    def special_marks(self) -> dict[str, int]:
        return {mark.content: i for i, mark in self._tokenizer.get_added_tokens_decoder().items() if mark.special}

    def encoded(self, text: str, *, reads_marks: bool, adds_marks: bool = False) -> Any:
        """The library's `Encoding`. Unless it `reads_marks`, one such as `[SEP]` in the text is text like any other."""
        with self._lock:
            self._tokenizer.encode_special_tokens = not reads_marks
            return self._tokenizer.encode(_encodable(text), add_special_tokens=adds_marks)

    def decoded(self, ids: Sequence[int], *, with_marks: bool = False) -> str:
        return str(self._tokenizer.decode(ids, skip_special_tokens=not with_marks))

    def of_text(self, text: str) -> list[int]:
        return list(self.encoded(text, reads_marks=True).ids)

    def of_words(self, words: Sequence[str]) -> Divided:
        """They are read as one text with spaces between. A word that the tokenizer drops is the unknown subword."""
        if not all(isinstance(word, str) for word in words):
            raise InputError(f"expected a text or a list of words, but found {words!r:.60}")
        found = self.encoded(" ".join(words), reads_marks=True)
        each: list[list[int]] = [[] for _ in words]
        for subword, word in zip(found.ids, word_numbers(found, words), strict=True):
            each[word].append(subword)
        each = [own or [self.unknown or 0] for own in each]
        return Divided(list(itertools.chain.from_iterable(each)), list(map(len, each)))


def word_numbers(encoding: Any, words: Sequence[str]) -> list[int]:
    """The word of each subword, where the text was these words with spaces between. A space goes with the next."""
    ends = [end - 1 for end in itertools.accumulate(len(_encodable(word)) + 1 for word in words)]
    return [bisect.bisect_left(ends, end) for _, end in encoding.offsets]


_in_use: WeakValueDictionary[str, Subwords] = WeakValueDictionary()


def subwords_of(description: str) -> Subwords:
    """Models with one tokenizer share it, since a multilingual one takes hundreds of megabytes."""
    if (subwords := _in_use.get(description)) is None:
        subwords = _in_use[description] = Subwords(description)
    return subwords


def _encodable(text: str) -> str:
    return composed(text).encode(errors="replace").decode()
