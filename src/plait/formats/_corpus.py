"""Plain text as a stream of tokens, whatever the length of its lines."""

import re
import string
import unicodedata
from collections.abc import Iterable, Iterator

from plait._errors import InputError
from plait.formats._prose import check_prose, split_tokens
from plait.formats._text import FilePath, composed, emptiness, mistake, read_lines, read_pieces

LINE_END = "\n"  # The token after a line's last. No text can spell it.
LONGEST_WORD = 100_000

Passage = list[str]
"""The tokens of a line, and `LINE_END`. A long line makes several passages, and only the last has the end."""

_IF_CONLLU = "give its text, a sentence a line"
_PIECE = 4_096
_SPACES = re.compile(r"\s+", re.ASCII)
_LAST_WORD_BACKWARDS = re.compile(r"\s*\S*\s*", re.ASCII)


def tokens_of(text: str, by_characters: bool, *, starts: bool = True, ends: bool = True) -> list[str]:
    """The tokens of a line, or of a part that `starts` or `ends` it.

    Words keep their spelling, and lose the `<s>` and `</s>` around them that other toolkits ask for. Characters are
    composed, and white space between two of them is one space.
    """
    if by_characters:
        text = _SPACES.sub(" ", composed(text))
        return list(text[starts and text[:1] == " " : len(text) - (ends and text[-1:] == " ")])
    words = split_tokens(text)
    if "s>" in text:
        return words[starts and words[:1] == ["<s>"] : len(words) - (ends and words[-1:] == ["</s>"])]
    return words


def as_line(item: object) -> str:
    """A line as Python gives it: a text, or a list of words."""
    if isinstance(item, list | tuple) and all(isinstance(word, str) for word in item):
        return " ".join(item)
    if not isinstance(item, str):
        raise InputError(f"a line is a text or a list of words, not this {type(item).__name__}")
    return item


def lines_of(items: Iterable[object]) -> Iterator[str]:
    if hasattr(items, "columns"):
        raise InputError("expected a list of lines, but this is a data frame; give its column of texts")
    return map(as_line, items)


def read_corpus(path: FilePath, encoding: str, by_characters: bool) -> Iterator[Passage]:
    """Yields passages of composed tokens."""
    empty = True
    for passage in _passages(_checked_pieces(path, encoding), by_characters, path):
        empty = empty and passage == [LINE_END]
        yield passage
    if empty:
        raise emptiness(path, "text")


def read_queries(path: FilePath, encoding: str) -> Iterator[str]:
    """Yields every line, since each is to be answered."""
    number = 0
    for number, line in read_lines(path, encoding):
        check_prose(path, number, line, _IF_CONLLU)
        yield line
    if not number:
        raise emptiness(path, "text")


def corpus_of(lines: Iterable[object], by_characters: bool) -> Iterator[Passage]:
    pieces = (
        (number, line[start : start + _PIECE])
        for number, text in enumerate(lines_of(lines), 1)
        for line in (f"{line}\n" for line in text.removesuffix("\n").split("\n"))
        for start in range(0, len(line), _PIECE)
    )
    return _passages(pieces, by_characters, "the text")


def _checked_pieces(path: FilePath, encoding: str) -> Iterator[tuple[int, str]]:
    for number, piece in read_pieces(path, encoding, _PIECE):
        check_prose(path, number, piece, _IF_CONLLU)
        if number < 10 and piece.strip() == "\\data\\":
            raise mistake(path, number, "this is an ARPA model, not plain text; give it in place of the model")
        yield number, piece


def _passages(pieces: Iterable[tuple[int, str]], by_characters: bool, path: FilePath) -> Iterator[Passage]:
    text, starts = "", True
    for number, piece in pieces:
        text += piece
        if piece.endswith("\n"):
            yield [*tokens_of(composed(text), by_characters, starts=starts), LINE_END]
            text, starts = "", True
        elif len(text) >= _PIECE:
            if cut := _cut(text, by_characters):
                if tokens := tokens_of(composed(text[:cut]), by_characters, starts=starts, ends=False):
                    yield tokens
                text, starts = text[cut:], False
            elif len(text := _SPACES.sub(" ", text)) > LONGEST_WORD:
                cause = f"a word is longer than the limit of {LONGEST_WORD:,} characters; divide words by spaces"
                raise mistake(path, number, cause)
    if text.strip():
        yield [*tokens_of(composed(text), by_characters, starts=starts), LINE_END]


def _cut(text: str, by_characters: bool) -> int:
    """A place before the last token, which may be unfinished: marks and Hangul's jamo join what they follow."""
    if not by_characters:
        return len(_LAST_WORD_BACKWARDS.sub("", text[::-1], count=1))
    cut = len(text.rstrip(string.whitespace)) - 1
    while cut > 0 and (unicodedata.category(text[cut])[0] == "M" or "\u1160" <= text[cut] <= "\u11ff"):
        cut -= 1
    return len(text[: max(cut, 0)].rstrip(string.whitespace))
