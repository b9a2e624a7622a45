"""From a text or its words to the ids of subwords, by the model's own tokenizer."""

import bisect
import functools
import itertools
import re
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from plait._errors import InputError
from plait.formats._words import composed, places_before_composing
from plait.pretrained._files import Files
from plait.pretrained._tokenizer_files import library, read_tokenizer

_DIVIDER = re.compile(
    r"[\s!-/:-@\[-`{-~\u00a1\u00ab\u00bb\u00bf\u060c\u061f\u0964\u2010-\u205e\u3001-\u303f\u3400-\u9fff\uff01-\uff0f]"
)
_TEXT = 2**31  # An id that stands for a whole text.


class Divided(NamedTuple):
    ids: list[int]
    """Without the marks that start and end a text."""
    counts: list[int]
    """How many of them each word has."""


class Located(NamedTuple):
    """For each subword of a text."""

    ids: list[int]
    offsets: list[tuple[int, int]]
    words: list[int]

    def word_offsets(self) -> dict[int, tuple[int, int]]:
        found: dict[int, tuple[int, int]] = {}
        for word, (start, end) in zip(self.words, self.offsets, strict=True):
            first, last = found.get(word, (start, start))
            found[word] = first if first < last else start, end
        return found


class Marked(NamedTuple):
    """A text or a pair, with the marks around them."""

    ids: list[int]
    segments: list[int]
    start: int
    """The place of the first subword of the last text."""


class Subwords:
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer, self._lock = tokenizer, threading.Lock()
        tokenizer.no_truncation()
        tokenizer.no_padding()
        self._single, self._pair = self._template(1), self._template(2)
        self.start, self.end = ([i for i, _ in marks] for marks in self._single[0])
        self.unknown = self.id_of("[UNK]", "<unk>")

    def _template(self, texts: int) -> tuple[list[list[tuple[int, int]]], list[int]]:
        """The marks before, between and after so many texts, each with its segment; and the segment of each text."""
        sample = [library().Encoding() for _ in range(texts)]
        for segment, encoding in enumerate(sample):
            encoding.pad(1, pad_id=_TEXT, pad_type_id=segment)
        whole = self._tokenizer.post_process(*sample)
        marks, segments = [list[tuple[int, int]]()], []
        for i, segment in zip(whole.ids, whole.type_ids, strict=True):
            if i == _TEXT:
                marks.append([])
                segments.append(segment)
            else:
                marks[-1].append((i, segment))
        return marks, segments

    def marked(self, *texts: Sequence[int]) -> Marked:
        (first, *rest), own_segments = self._pair if len(texts) == 2 else self._single
        pieces, start = list(first), 0
        for ids, segment, marks in zip(texts, own_segments, rest, strict=True):
            start = len(pieces)
            pieces += [*zip(ids, itertools.repeat(segment)), *marks]
        return Marked([i for i, _ in pieces], [segment for _, segment in pieces], start)

    @functools.cached_property
    def description(self) -> str:
        """The text of a `tokenizer.json`."""
        _in_use[description := str(self._tokenizer.to_str())] = self
        return description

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

    def located(self, text: str) -> Located:
        """Offsets count the characters of the text as it is, and leave out the space that a subword may start with."""
        found, places = self.encoded(text, reads_marks=False), places_before_composing(text)
        offsets = [(places[start], places[end]) for start, end in found.offsets]
        offsets = [(end - len(text[start:end].lstrip()), end) for start, end in offsets]
        is_by_word_pieces = isinstance(self._tokenizer.model, library().models.WordPiece)
        return Located(found.ids, offsets, found.word_ids if is_by_word_pieces else _words_at(text, offsets))

    def of_words(self, words: Sequence[str], spaces_first: bool = True) -> Divided:
        """They are read as one text, each after a space. A word that the tokenizer drops is the unknown subword."""
        if not all(isinstance(word, str) for word in words):
            raise InputError(f"expected a text or a list of words, but found {words!r:.60}")
        is_by_bytes = isinstance(self._tokenizer.pre_tokenizer, library().pre_tokenizers.ByteLevel)
        spelt = [f" {words[0]}", *words[1:]] if words and is_by_bytes and spaces_first else words
        found = self.encoded(" ".join(spelt), reads_marks=True)
        each: list[list[int]] = [[] for _ in words]
        for subword, word in zip(found.ids, word_numbers(found, spelt), strict=True):
            each[word].append(subword)
        each = [own or [self.unknown or 0] for own in each]
        return Divided(list(itertools.chain.from_iterable(each)), list(map(len, each)))


def _words_at(text: str, offsets: Sequence[tuple[int, int]]) -> list[int]:
    """The word of each subword, where words end as BERT's do. A subword that is only a space goes with the next."""
    words, word, reached = [], 0, 0
    for start, end in offsets:
        if (
            reached
            and start >= reached
            and (start > reached or start == end or _DIVIDER.search(text[start - 1 : start + 1]))
        ):
            word, reached = word + 1, 0
        words.append(word)
        reached = end if start < end else reached
    return words


def word_numbers(encoding: Any, words: Sequence[str]) -> list[int]:
    """The word of each subword, where the text was these words with spaces between. A space goes with the next."""
    ends = [end - 1 for end in itertools.accumulate(len(_encodable(word)) + 1 for word in words)]
    return [bisect.bisect_left(ends, end) for _, end in encoding.offsets]


_in_use: WeakValueDictionary[str, Subwords] = WeakValueDictionary()


def subwords_of(description: str) -> Subwords:
    """Models with one tokenizer share it, since a multilingual one takes hundreds of megabytes."""
    if (subwords := _in_use.get(description)) is None:
        subwords = _in_use[description] = Subwords(library().Tokenizer.from_str(description))
    return subwords


def read_subwords(files: Files, rows: int, model_type: str | None = None) -> Subwords:
    """For a network that has so many rows of vectors."""
    if len(subwords := Subwords(read_tokenizer(files, model_type))) > rows:
        raise InputError(f"its tokenizer has {len(subwords):,} subwords, but its weights {rows:,}")
    return subwords


def _encodable(text: str) -> str:
    return composed(text).encode(errors="replace").decode()
