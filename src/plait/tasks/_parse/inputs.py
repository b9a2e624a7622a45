"""What `parse` reads: treebanks, and three kinds of plain text, from files or as objects."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from plait._errors import InputError
from plait._training.settings import Options, setting
from plait._training.task import Data
from plait.formats import Sentence, Word
from plait.formats._conllu import is_word_line, parse_lines
from plait.formats._prose import read_prose, read_tokenised, split_tokens
from plait.formats._text import FilePath, is_path, quoted, read_lines, suffix_of, too_many_words
from plait.tasks._parse.tokenizer import Tokenizer

MOST_WORDS = 5_000  # Every pair of a sentence's words is scored.

_IF_CONLLU = "say --input conllu, or end its name in .conllu"


@dataclass(frozen=True, kw_only=True)
class ParseOptions(Options):
    input: str | None = setting(None, "What predict is given", choices=("conllu", "text", "lines", "tokens"))
    raw: bool = setting(False, "Evaluate from the text, and not from the gold words")


def read_treebank(data: Data, options: Options) -> Iterator[Sentence]:
    if is_path(data):
        return parse_lines(read_lines(data, options.encoding), data, MOST_WORDS)
    return (sentence for item in _items(data) for sentence in _annotated(item))


def read_inputs(data: Data, options: ParseOptions, tokenizer: Tokenizer) -> Iterator[Sentence]:
    if is_path(data):
        return _read_file(data, options, tokenizer)
    return _read_objects(data, options.input or "text", tokenizer)


def _read_file(path: FilePath, options: ParseOptions, tokenizer: Tokenizer) -> Iterator[Sentence]:
    match options.input or ("conllu" if suffix_of(path) in (".conllu", ".conll") else "text"):
        case "conllu":
            yield from read_treebank(path, options)
        case "tokens":
            lines = read_tokenised(path, options.encoding, _IF_CONLLU, MOST_WORDS)
            yield from (_from_tokens(tokens, [f"# sent_id = {number}"]) for number, tokens in lines if tokens)
        case "lines":
            yield from filter(None, _from_lines(read_prose(path, options.encoding, _IF_CONLLU), path, tokenizer))
        case _:
            prose = read_prose(path, options.encoding, _IF_CONLLU, running=True)
            yield from tokenizer.sentences(_paragraphs(line for _, line in prose))


def _read_objects(data: Iterable[object], kind: str, tokenizer: Tokenizer) -> Iterator[Sentence]:
    for is_text, items in itertools.groupby(_items(data), lambda item: isinstance(item, str)):
        if not is_text:
            for item in items:
                yield _checked(item) if isinstance(item, Sentence) else _from_tokens(_tokens(item))
        elif kind == "conllu":
            yield from (sentence for item in items for sentence in _annotated(item))
        elif kind == "tokens":
            yield from (_from_tokens(_tokens(split_tokens(_prose(item)))) for item in items)
        elif kind == "lines":
            yield from _from_lines(enumerate(map(_prose, items), 1), "the texts", tokenizer)
        else:
            yield from tokenizer.sentences(lines for item in items for lines in _paragraphs(_prose(item).split("\n")))


def _paragraphs(lines: Iterable[str]) -> Iterator[Iterable[str]]:
    return (group for has_text, group in itertools.groupby(lines, lambda line: bool(line.strip())) if has_text)


def _from_lines(lines: Iterable[tuple[int, str]], path: FilePath, tokenizer: Tokenizer) -> Iterator[Sentence]:
    """Each line is one sentence, which takes its number."""
    numbered, texts = itertools.tee(lines)
    sentences = tokenizer.sentences(([line] for _, line in texts), one_each=True)
    for number, line in numbered:
        sentence = next(sentences) if line.strip() else _from_tokens([])
        if len(sentence) > MOST_WORDS:
            raise too_many_words(path, number, MOST_WORDS)
        yield Sentence(sentence.words, [f"# sent_id = {number}", sentence.comments[-1]], sentence.other_lines)


def _from_tokens(tokens: Sequence[str], comments: Sequence[str] = ()) -> Sentence:
    words = [Word(id, token) for id, token in enumerate(tokens, 1)]
    return Sentence(words, [*comments, f"# text = {' '.join(tokens)}"])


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
        if not isinstance(token, str) or not token.strip() or "\t" in token or "\n" in token:
            raise InputError(f"expected text, a list of words or a plait.formats.Sentence, but {token!r} is no word")
    if len(tokens) > MOST_WORDS:
        raise InputError(f"a sentence has {len(tokens):,} words, more than the limit of {MOST_WORDS:,}; divide it")
    return tokens


def _checked(sentence: Sentence) -> Sentence:
    return next(_annotated(sentence)) if sentence.words else sentence
