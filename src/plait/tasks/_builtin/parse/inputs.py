"""What `parse` reads: treebanks, and three kinds of plain text, from files, tables or objects."""

import itertools
import re
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from plait._errors import InputError
from plait._training.reader import Reader, Source
from plait.formats import Sentence, Word
from plait.formats._arrivals import arriving_groups
from plait.formats._conllu import is_word_line, parse_lines, starts_like_conllu
from plait.formats._lines import Line, TextFile, read_lines
from plait.formats._messages import quoted, too_many_words
from plait.formats._paths import FilePath, is_path, suffix_of
from plait.formats._prose import each_text, split_tokens
from plait.formats._tables.cells import missing_as_empty

MOST_WORDS = 5_000  # Every pair of a sentence's words is scored.

_IF_CONLLU = "say --input conllu"
_LINES_AT_ONCE, _CHARACTERS_AT_ONCE = 256, 100_000
KINDS = ("conllu", "text", "lines", "tokens", "table")


class Document(NamedTuple):
    """A text that is to have one answer, however many sentences it has."""

    text: str
    sentences: list[Sentence]

    def offsets(self) -> Iterator[list[tuple[int, int]]]:
        """Those of each sentence's words in the text, whose white space may be other than the sentence's."""
        places, passed = [i for i, letter in enumerate(self.text) if not letter.isspace()] or [0], 0
        for sentence in self.sentences:
            counts = list(itertools.accumulate((not letter.isspace() for letter in sentence.text), initial=passed))
            edges = ((counts[start], max(counts[start], counts[end] - 1)) for start, end in sentence.offsets)
            yield [(places[min(a, len(places) - 1)], places[min(b, len(places) - 1)] + 1) for a, b in edges]
            passed = counts[-1]


class SentenceReader(Reader[Any]):
    def read(self, source: Source) -> Iterator[Sentence]:
        return parse_lines(read_lines(source, self.options.encoding), source, MOST_WORDS)

    def convert(self, items: Iterable[Any]) -> Iterator[Sentence]:
        return (sentence for item in _items(items) for sentence in _annotated(item))

    def read_inputs(self, source: Source) -> Iterator[Sentence | Document | None]:
        kind = self.options.input
        if kind == "conllu" or (not kind and is_path(source) and suffix_of(source) in (".conllu", ".conll")):
            return self.read(source)
        texts = self.open_texts(source)
        if not isinstance(texts, TextFile) and self.options.json:
            return self._documents((row and row[1] for row in texts.rows), texts.path)
        if not isinstance(texts, TextFile):
            rows = ((index, row[1]) for index, row in enumerate(texts.rows) if row)
            return filter(None, self._from_texts(rows, texts.path))
        if not kind and starts_like_conllu(texts.start):
            return parse_lines(texts.lines(), texts.path, MOST_WORDS)
        lines = filter(None, each_text(texts, _IF_CONLLU))
        if kind in ("lines", "tokens") and self.options.json:
            return self._documents((line for _, line in lines), texts.path)
        if kind in ("lines", "tokens"):
            return filter(None, self._from_lines(lines, texts.path))
        if source == "-" and sys.stdin.isatty():  # Whoever types a line waits for its answer.
            return self.task.tokenizer.sentences([line] for _, line in lines)  # type: ignore[no-any-return]
        return self.task.tokenizer.sentences(_paragraphs(line for _, line in lines))  # type: ignore[no-any-return]

    def convert_inputs(self, items: Iterable[Any]) -> Iterator[Sentence | Document | None]:
        indexed = enumerate(map(missing_as_empty, _items(items)))
        for is_text, run in itertools.groupby(indexed, lambda pair: isinstance(pair[1], str)):
            if not is_text:
                yield from (_as_sentence(item) for _, item in run)
            elif self.options.input == "conllu":
                yield from self.convert(item for _, item in run)
            elif self.options.json:
                yield from self._documents((_prose(item) for _, item in run), "the texts")
            else:
                yield from self._from_texts(((index, _prose(item)) for index, item in run), "the texts")

    def _documents(self, texts: Iterable[str | None], path: FilePath) -> Iterator[Document | None]:
        for group in arriving_groups(
            enumerate(texts), _LINES_AT_ONCE, lambda own: len(own[1] or ""), _CHARACTERS_AT_ONCE
        ):
            documents = {index: Document(text, []) for index, text in group if text is not None}
            for sentence in self._from_texts([(index, own.text) for index, own in documents.items()], path):
                documents[sentence.text_index or 0].sentences.append(sentence)
            yield from (documents.get(index) for index, _ in group)

    def _from_texts(self, texts: Iterable[tuple[int, str]], path: FilePath) -> Iterator[Sentence]:
        """Each sentence has the index of its text among its comments."""
        indexes, index = deque[int](), 0

        def parts() -> Iterator[Any]:
            for index, text in texts:
                for part in [(index + 1, text)] if is_one_each else _paragraphs(text.split("\n")):
                    indexes.append(index)
                    yield part

        is_one_each = self.options.input in ("lines", "tokens")
        for sentence in self._from_lines(parts(), path) if is_one_each else self.task.tokenizer.sentences(parts()):
            if is_one_each or "# newpar" in sentence.comments:
                index = indexes.popleft()
            *first, text = sentence.comments
            yield replace(sentence, comments=[*first, f"# text_index = {index}", text])

    def _from_lines(self, lines: Iterable[Line], path: FilePath) -> Iterator[Sentence]:
        """Each line is one sentence, which takes its number."""
        for group in arriving_groups(lines, _LINES_AT_ONCE, lambda line: len(line[1]), _CHARACTERS_AT_ONCE):
            sentences = self.task.tokenizer.sentences(([line] for _, line in group), one_each=True)
            for number, line in group:
                if self.options.input == "tokens" or not line.strip():
                    sentence = _from_tokens(split_tokens(line, keep_blanks=bool(line.strip())))
                else:
                    sentence = next(sentences)
                if len(sentence) > MOST_WORDS:
                    raise too_many_words(path, number, MOST_WORDS)
                yield replace(sentence, comments=[f"# sent_id = {number}", sentence.comments[-1]])


def _paragraphs(lines: Iterable[str]) -> Iterator[Iterable[str]]:
    return (group for has_text, group in itertools.groupby(lines, lambda line: bool(line.strip())) if has_text)


def _from_tokens(tokens: Sequence[str]) -> Sentence:
    return Sentence([Word(id, token) for id, token in enumerate(tokens, 1)], [f"# text = {' '.join(tokens)}"])


def _items(data: Iterable[object]) -> Iterable[object]:
    if isinstance(data, Sentence):
        raise InputError("expected a path or a list of sentences, but this is one sentence; put it in a list")
    return data


def _annotated(item: object) -> Iterator[Sentence]:
    """Objects go through the reader too, which checks them."""
    if not isinstance(item, Sentence | str):
        raise InputError(f"expected a plait.formats.Sentence or CoNLL-U as text, but found a {type(item).__name__}")
    return parse_lines(enumerate(re.split(r"\r?\n", str(item)), 1), quoted(str(item)), MOST_WORDS)


def _prose(item: object) -> str:
    if any(map(is_word_line, str(item).split("\n"))):
        raise InputError(f'{quoted(str(item))}: this is CoNLL-U, not plain text; say input="conllu"')
    return str(item)


def _tokens(item: object) -> list[str]:
    tokens: list[Any] = list(item) if isinstance(item, Iterable) else [item]
    for token in tokens:
        if not isinstance(token, str) or not token or "\t" in token or "\n" in token:
            raise InputError(f"expected text, a list of words or a plait.formats.Sentence, but {token!r} is no word")
    if len(tokens) > MOST_WORDS:
        raise InputError(f"a sentence has {len(tokens):,} words, more than the limit of {MOST_WORDS:,}; divide it")
    return tokens


def _as_sentence(item: object) -> Sentence:
    if not isinstance(item, Sentence):
        return _from_tokens(_tokens(item))
    return next(_annotated(item)) if item.words else item
