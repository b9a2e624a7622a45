"""Text with no annotation: running prose, or one tokenised sentence a line."""

import re
from collections.abc import Iterator

from plait.formats._conllu import is_word_line, starts_like_conllu
from plait.formats._lines import Line, TextFile
from plait.formats._messages import emptiness, mistake
from plait.formats._paths import FilePath
from plait.formats._texts import TextColumn
from plait.formats._words import composed

_TOKEN = re.compile(r"\S+", re.ASCII)  # Only ASCII white space divides tokens: one may hold U+00A0, or be it.
_SEPARATOR = re.compile("[\x1c-\x1f]")  # `str.split` takes these for white space too.

IF_CONLLU = "give its text, a sentence a line"


def check_prose(path: FilePath, number: int, line: str, if_conllu: str) -> None:
    if "\t" in line and is_word_line(line):
        raise mistake(path, number, f"this is CoNLL-U, not plain text; {if_conllu}")
    if "\0" in line:
        raise mistake(path, number, "this is not plain text, or its --encoding is another, such as utf-16")


def each_text(texts: TextFile | TextColumn, if_conllu: str = IF_CONLLU) -> Iterator[Line | None]:
    """Every line, or every row's text, since each is to be answered. CoNLL-U is refused, with the advice given."""
    if isinstance(texts, TextColumn):
        yield from texts.rows
        return
    if not texts.start:
        raise emptiness(texts.path, "text")
    for number, line in texts.start if starts_like_conllu(texts.start) else ():  # Before any comment is answered.
        check_prose(texts.path, number, line, if_conllu)
    for number, line in texts.lines():
        check_prose(texts.path, number, line, if_conllu)
        yield number, line


def split_tokens(line: str, keep_blanks: bool = False) -> list[str]:
    """`keep_blanks` keeps a token that is all white space, such as a no-break space between two spaces."""
    if line.isascii() and not _SEPARATOR.search(line):  # The usual case, and several times as fast.
        return line.split()
    return [token for token in _TOKEN.findall(line) if keep_blanks or not token.isspace()]


def tidied(text: str) -> str:
    """With composed accents, one space between words, and none at the ends."""
    return " ".join(split_tokens(composed(text)))
