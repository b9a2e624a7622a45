"""Text with no annotation: running prose, or one tokenised sentence a line."""

import re
from collections.abc import Iterator

from plait.formats._conllu import is_word_line
from plait.formats._text import FilePath, composed, emptiness, mistake, read_lines, too_many_words

_TOKEN = re.compile(r"\S+", re.ASCII)  # Only ASCII white space divides tokens: one may hold U+00A0.
_SEPARATOR = re.compile("[\x1c-\x1f]")  # `str.split` takes these for white space too.


def check_prose(path: FilePath, number: int, line: str, if_conllu: str) -> None:
    if "\t" in line and is_word_line(line):
        raise mistake(path, number, f"this is CoNLL-U, not plain text; {if_conllu}")
    if "\0" in line:
        raise mistake(path, number, "this is not plain text, or its --encoding is another, such as utf-16")


def read_prose(path: FilePath, encoding: str, if_conllu: str, *, running: bool = False) -> Iterator[tuple[int, str]]:
    """Yields each line with its number. CoNLL-U is refused, with the advice `if_conllu`."""
    held: list[tuple[int, str]] = []  # Lines that start with # may turn out to be the comments of CoNLL-U.
    empty = True
    for number, line in read_lines(path, encoding, running=running):
        check_prose(path, number, line, if_conllu)
        empty = empty and not line.strip()
        held.append((number, line))
        if not line.startswith("#") or len(held) > 100:
            yield from held
            held.clear()
    yield from held
    if empty:
        raise emptiness(path, "text")


def split_tokens(line: str) -> list[str]:
    if line.isascii() and not _SEPARATOR.search(line):  # The usual case, and several times as fast.
        return line.split()
    return [token for token in _TOKEN.findall(line) if not token.isspace()]


def tidied(text: str) -> str:
    """With composed accents, one space between words, and none at the ends."""
    return " ".join(split_tokens(composed(text)))


def read_tokenised(path: FilePath, encoding: str, if_conllu: str, most_words: int) -> Iterator[tuple[int, list[str]]]:
    """Yields each line's number and its tokens."""
    for number, line in read_prose(path, encoding, if_conllu):
        if len(tokens := split_tokens(line)) > most_words:
            raise too_many_words(path, number, most_words)
        yield number, tokens
