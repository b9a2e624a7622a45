"""What `tag` reads: columns of tokens, spans in JSON, CoNLL-U, tokenised sentences, and raw text."""

import bisect
import itertools
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from plait._errors import InputError
from plait._training.reader import Reader, Source
from plait._training.settings import (
    PREDICTING,
    READING,
    SCORING,
    TRAINING,
    TextOptions,
    option,
    setting,
    threshold_option,
)
from plait.formats import Sentence
from plait.formats._annotations import Marked, is_export, read_annotations, read_unmarked, starts_like_json
from plait.formats._columns import Tagged, read_tagged, read_token_lines
from plait.formats._conllu import parse_lines, starts_like_conllu
from plait.formats._lines import Line, TextFile
from plait.formats._messages import too_many_words
from plait.formats._paths import FilePath, suffix_of
from plait.formats._prose import each_text, split_tokens
from plait.formats._spans import Span, is_span_tag, tags_of
from plait.formats._tables.cells import missing_as_empty
from plait.formats._tables.opening import is_named_as_table, opened
from plait.formats._texts import TEXT_NAMES
from plait.formats._words import MOST_WORDS, composed
from plait.tasks._builtin.tag.tokens import Offsets, Tokenizer

_KINDS = ("columns", "tokens", "lines", "text", "table")
_ENTITY = re.compile(r"(?:^|\|)(?:NE|NER|ner|name)=([^|]+)")


@dataclass(frozen=True, kw_only=True)
class TagOptions(TextOptions):
    """Of every tagger."""

    token_column: int | None = setting(None, "The column of the tokens, from 1", least=1, commands=READING)
    tag_column: int | None = setting(None, "The column of the tags, from 1", least=1, commands=(*TRAINING, *SCORING))
    input: str | None = option(
        None,
        "columns, tokens (a tokenised sentence a line), lines (a raw text a line), text (running prose) or table",
        PREDICTING,
        choices=_KINDS,
    )
    threshold: float | None = threshold_option("span or tag whose confidence")


class TextTokens(list[str]):
    """The tokens of a raw text."""

    def __init__(self, text: str, offsets: Offsets) -> None:
        super().__init__(text[start:end] for start, end in offsets)
        self.text, self.offsets = text, offsets


class SentenceTokens(TextTokens):
    """The words of a sentence in CoNLL-U."""

    def __init__(self, sentence: Sentence) -> None:
        super().__init__(sentence.text, sentence.offsets)
        self[:], self.sentence = (word.form for word in sentence), sentence


def located(tokens: Sequence[str]) -> TextTokens:
    """Tokens that came with no text have single spaces between them."""
    if isinstance(tokens, TextTokens):
        return tokens
    starts = itertools.accumulate((len(token) + 1 for token in tokens), initial=0)
    return TextTokens(" ".join(tokens), [(start, start + len(own)) for start, own in zip(starts, tokens, strict=False)])


class TagReader(Reader[Tagged]):
    def read(self, source: Source) -> Iterable[Tagged]:
        options, file = self.options, opened(source, self.hints)
        if not isinstance(file, TextFile) or starts_like_json(file):
            return self._of_annotations(read_annotations(file, self.hints))
        if starts_like_conllu(file.start) and (options.tag_column or any(map(_ENTITY.search, _miscs(file)))):
            return (_of_sentence(own, options.tag_column) for own in parse_lines(file.lines(), file.path))
        seeks_spans = self.task is None or self.task.scheme is not None
        sentences, self.columns = read_tagged(file, options.token_column, options.tag_column, self.columns, seeks_spans)
        return sentences

    def _of_annotations(self, annotations: Iterable[Marked | Tagged]) -> Iterator[Tagged]:
        tokenize, nested, has_spans = Tokenizer(), 0, False
        for own in annotations:
            has_spans |= not isinstance(own, Marked) or bool(own.spans)
            if isinstance(own, Marked):
                own, left_out = _of_spans(own, own.tokens or tokenize(own.text))
                nested += left_out
            yield from [_as_tagged(own)] if own else ()
        if not has_spans:
            raise InputError('none of the texts has a span; give each a list such as "spans": [[0, 3, "PER"]]')
        if nested:
            logging.getLogger("plait").warning(f"Left out {nested:,} spans that overlap longer ones.")

    def convert(self, items: Iterable[Any]) -> Iterable[Tagged]:
        return map(_as_tagged, items)

    def input_of(self, example: Tagged) -> list[str]:
        return tokens_of(example)

    def read_inputs(self, source: Source) -> Iterator[list[str] | None]:
        options, file = self.options, opened(source, self.hints)
        if not options.input and isinstance(file, TextFile) and starts_like_conllu(file.start):
            yield from map(SentenceTokens, parse_lines(file.lines(), file.path))
        elif isinstance(file, TextFile) and not (options.input or options.text) and is_export(file):
            for number, own in read_unmarked(file):
                yield self._divided(own, True, file.path, number) if isinstance(own, str) else _as_tokens(own)
        elif isinstance(file, TextFile) and (
            options.input == "columns" or not (options.input or options.text or _is_table(file))
        ):
            yield from read_token_lines(
                file, options.token_column, self.columns, None if options.input else self._is_tag
            )
        else:
            rows = each_text(texts := self.open_texts(file), "leave --input out")
            for row in _paragraphs(rows) if options.input == "text" and isinstance(texts, TextFile) else rows:
                yield row and self._divided(row[1], options.input != "tokens", texts.path, row[0])

    def convert_inputs(self, items: Iterable[Any]) -> Iterable[list[str]]:
        is_raw = self.options.input in ("lines", "text") or (
            not self.options.input and (self.options.json or self.task.reads_raw_text)
        )
        for number, item in enumerate(map(missing_as_empty, items), 1):
            if isinstance(item, Sentence):
                yield SentenceTokens(item)
            else:
                yield self._divided(item, is_raw, "the texts", number) if isinstance(item, str) else _as_tokens(item)

    def _divided(self, text: str, is_raw: bool, path: FilePath, number: int) -> TextTokens:
        tokens = TextTokens(text, self.task.tokenize(text) if is_raw else _between_spaces(text))
        if len(tokens) > MOST_WORDS:
            raise too_many_words(path, number, MOST_WORDS)
        return tokens

    def labels(self, example: Tagged) -> Iterable[tuple[str, bool]]:
        """Of spans, any scheme will do, and `O` says nothing of whether the data suits the model."""
        if not self.task.scheme:
            return ((tag, tag in self.task.tag_ids) for tag in tags_in(example))
        kinds = {tag[1:] for tag in self.task.tags}
        return ((tag, tag[1:] in kinds) for tag in tags_in(example) if tag != "O" and is_span_tag(tag))

    def _is_tag(self, text: str) -> bool:
        return text in ("_", "O") or composed(text) in self.task.tag_ids or (is_span_tag(text) and len(text) > 2)


def _is_table(file: TextFile) -> bool:
    """Columns of tokens and tags are often named .tsv, so such a file must name its column of texts."""
    if suffix_of(file.path) == ".tsv":
        return not set(file.first()[1].lower().split("\t")).isdisjoint(TEXT_NAMES)
    return is_named_as_table(file.path) or starts_like_json(file)


def _between_spaces(text: str) -> Offsets:
    offsets, end = [], 0
    for token in split_tokens(text, keep_blanks=True):
        offsets.append((start := text.index(token, end), end := start + len(token)))
    return offsets


def _paragraphs(lines: Iterable[Line | None]) -> Iterator[Line]:
    for has_text, group in itertools.groupby(filter(None, lines), lambda line: bool(line[1].strip())):
        if has_text:
            numbers, texts = zip(*group, strict=True)
            yield numbers[0], "\n".join(texts)


def _miscs(file: TextFile) -> Iterator[str]:
    return (line.rpartition("\t")[2] for _, line in file.start if "\t" in line)


def _of_sentence(sentence: Sentence, column: int | None) -> Tagged:
    """Without a column, the tags are those of entities, in MISC."""
    if column:
        return [(word.form, str(word[min(column, len(word)) - 1])) for word in sentence]
    return [(word.form, match[1] if (match := _ENTITY.search(word.misc)) else "O") for word in sentence]


def _of_spans(marked: Marked, offsets: Offsets) -> tuple[Tagged, int]:
    """A token is cut where a span starts or ends in it. Also gives how many spans overlap a longer one."""
    edges = sorted({edge for span in marked.spans for edge in span[:2]})
    cuts = (
        [start, *edges[bisect.bisect(edges, start) : bisect.bisect_left(edges, end)], end] for start, end in offsets
    )
    offsets = [(start, end) for own in cuts for start, end in itertools.pairwise(own) if marked.text[start:end].strip()]
    starts, spans, taken = [start for start, _ in offsets], [], set[int]()
    for start, end, label in sorted(marked.spans, key=lambda span: span[0] - span[1]):
        if (own := range(bisect.bisect_left(starts, start), bisect.bisect_left(starts, end))) and taken.isdisjoint(own):
            spans.append(Span(f"-{label}", own.start, own.stop))
            taken.update(own)
    tags = tags_of(spans, len(offsets), "IOB2")
    return list(zip(TextTokens(marked.text, offsets), tags, strict=True)), len(marked.spans) - len(spans)


def tokens_of(sentence: Tagged) -> list[str]:
    return [token for token, _ in sentence]


def tags_in(sentence: Tagged) -> list[str]:
    return [composed(tag) for _, tag in sentence]


def _is_field(text: object) -> bool:
    return isinstance(text, str) and bool(re.fullmatch(r"[^\t\n]+", text))


def _is_pair(item: object) -> bool:
    return isinstance(item, tuple | list) and len(item) == 2 and all(map(_is_field, item))


def _as_tagged(sentence: Any) -> Tagged:
    pairs = list(sentence) if isinstance(sentence, Iterable) else []
    if not 0 < len(pairs) <= MOST_WORDS or not all(map(_is_pair, pairs)):
        raise InputError(f"a sentence is a list of 1 to {MOST_WORDS:,} (token, tag) pairs, not {sentence!r:.60}")
    return [(token, tag) for token, tag in pairs]


def _as_tokens(sentence: Any) -> list[str]:
    if isinstance(sentence, TextTokens):
        return sentence
    tokens = [
        item[0] if _is_pair(item) else item for item in (sentence if isinstance(sentence, Iterable) else [sentence])
    ]
    if len(tokens) > MOST_WORDS or not all(map(_is_field, tokens)):
        raise InputError(f"a sentence is a text or a list of up to {MOST_WORDS:,} tokens, not {sentence!r:.60}")
    return tokens
