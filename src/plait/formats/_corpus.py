"""Plain text as a stream of tokens, whatever the length of its lines."""

import re
import string
import unicodedata
from collections.abc import Iterable, Iterator

from plait._errors import InputError
from plait.formats._lines import PIECE, Line, TextFile
from plait.formats._messages import emptiness, mistake
from plait.formats._paths import FilePath
from plait.formats._prose import IF_CONLLU, check_prose, split_tokens
from plait.formats._tables.cells import cell_of
from plait.formats._texts import TextColumn
from plait.formats._words import composed

LINE_END = "\n"  # The token after a line's last. No text can spell it.
LONGEST_WORD = 100_000

Passage = list[str]
"""The tokens of a line, and `LINE_END`. A long line makes several passages, and only the last has the end."""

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
    if not isinstance(item, str) and cell_of(item):
        raise InputError(f"a line is a text or a list of words, not this {type(item).__name__}")
    return cell_of(item)


def read_corpus(texts: TextFile | TextColumn, by_characters: bool) -> Iterator[Passage]:
    """Yields passages of composed tokens."""
    if isinstance(texts, TextColumn):
        passages = corpus_of((row[1] for row in texts.rows if row), by_characters)
    else:
        passages = _passages(_checked_pieces(texts.path, texts.pieces), by_characters, texts.path)
    empty = True
    for passage in passages:
        empty = empty and passage == [LINE_END]
        yield passage
    if empty:
        raise emptiness(texts.path, "text")


def corpus_of(lines: Iterable[object], by_characters: bool) -> Iterator[Passage]:
    pieces = (
        (number, line[start : start + PIECE])
        for number, text in enumerate(map(as_line, lines), 1)
        for line in (f"{line}\n" for line in text.removesuffix("\n").split("\n"))
        for start in range(0, len(line), PIECE)
    )
    return _passages(pieces, by_characters, "the text")


def _checked_pieces(path: FilePath, pieces: Iterable[Line]) -> Iterator[Line]:
    for number, piece in pieces:
        check_prose(path, number, piece, IF_CONLLU)
        if number < 10 and piece.strip() == "\\data\\":
            raise mistake(path, number, "this is an ARPA model, not plain text; give it in place of the model")
        yield number, piece


def _passages(pieces: Iterable[Line], by_characters: bool, path: FilePath) -> Iterator[Passage]:
    text, starts = "", True
    for number, piece in pieces:
        text += piece
        if piece.endswith("\n"):
            yield [*tokens_of(composed(text), by_characters, starts=starts), LINE_END]
            text, starts = "", True
        elif len(text) >= PIECE:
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
