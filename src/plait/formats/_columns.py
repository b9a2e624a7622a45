"""A token and its tags on each line, and a blank line after each sentence, as in the CoNLL tasks of 2000 to 2003."""

import re
import sys
from collections.abc import Callable, Iterator
from typing import NamedTuple

from plait.formats._conllu import is_word_line
from plait.formats._text import MOST_WORDS, FilePath, emptiness, mistake, quoted, read_lines, too_many_words

_COMMENT = re.compile(r"# (new(doc|par)\s*|\w[\w. ]* =( [^\t]*)?)")  # `# O` is a token and its tag.


class _Row(NamedTuple):
    number: int
    fields: list[str]
    by_tabs: bool


def read_columns(
    path: FilePath, *, token_column: int | None = None, tag_column: int | None = None, encoding: str = "utf-8"
) -> Iterator[list[tuple[str, str]]]:
    """Yields each sentence as pairs of a token and its tag.

    Columns count from 1. Unless they are given, the token is in the first and the tag in the last.
    """
    first: _Row | None = None
    tags: set[str] = set()
    for rows in _sentences(path, token_column, encoding):
        first = first or rows[0]
        width = len(first.fields)
        token_at, tag_at = (token_column or 1) - 1, (tag_column or width) - 1
        for number, fields, by_tabs in rows:
            # Among lines with tabs, one with a space alone may be a token such as `New York`.
            if len(fields) == 1 or (first.by_tabs and not by_tabs and tags.isdisjoint(fields[1:])):
                cause = f"{quoted(' '.join(fields))} has no tag; expected a token and its tag on each line"
                raise mistake(path, number, cause)
            if len(fields) != width:
                cause = f"found {len(fields)} columns, but line {first.number} has {width}"
                raise mistake(path, number, f"{cause}; expected a token and its tags on each line")
            if token_at == tag_at or max(token_at, tag_at) >= width:
                cause = f"columns {token_at + 1} and {tag_at + 1} cannot be the token and the tag of {width} columns"
                raise mistake(path, number, cause)
            tags.add(fields[tag_at])
        yield [(sys.intern(row.fields[token_at]), sys.intern(row.fields[tag_at])) for row in rows]


def read_token_column(
    path: FilePath, token_column: int | None, encoding: str, is_tag: Callable[[str], bool] | None
) -> Iterator[list[str]]:
    """Yields each sentence's tokens, from a file that may have no other column.

    With `is_tag`, it refuses what seems to be a sentence on one line, of which all but one word would be lost.
    """
    at, widths = (token_column or 1) - 1, {1}
    for rows in _sentences(path, token_column, encoding):
        widths |= {len(row.fields) for row in rows if not is_tag or any(map(is_tag, row.fields[1:]))}
        for number, fields, by_tabs in rows:
            if not by_tabs and len(fields) not in widths:
                cause = f"{quoted(' '.join(fields))} is not a token and its tags"
                raise mistake(path, number, f"{cause}; say --input tokens for a sentence a line, or --input columns")
            if 1 < len(fields) <= at:
                raise mistake(path, number, f"the token should be in column {at + 1}, but there are {len(fields)}")
        yield [row.fields[at if len(row.fields) > 1 else 0] for row in rows]


def _sentences(path: FilePath, token_column: int | None, encoding: str) -> Iterator[list[_Row]]:
    empty = True
    for rows in filter(None, _blocks(path, encoding)):
        numbered = all(len(row.fields) > 2 and row.fields[0] == str(i) for i, row in enumerate(rows, 1))
        if token_column is None and numbered and len(rows) > 2:
            cause = "the first column numbers the tokens; name theirs, as in --token-column 2"
            raise mistake(path, rows[0].number, cause)
        empty = False
        yield rows
    if empty:
        raise emptiness(path, "a token on each line")


def _blocks(path: FilePath, encoding: str) -> Iterator[list[_Row]]:
    rows: list[_Row] = []
    for number, line in read_lines(path, encoding):
        if is_word_line(line):
            raise mistake(path, number, "this is CoNLL-U, which the task parse learns from; expected tokens and tags")
        by_tabs = "\t" in line
        fields = [field.strip(" ") or " " for field in line.rstrip(" ").split("\t" if by_tabs else " ") if field]
        if not line.strip() or fields[0] == "-DOCSTART-":
            yield rows
            rows = []
        elif rows or not _COMMENT.fullmatch(line):
            rows.append(_Row(number, fields, by_tabs))
            if len(rows) > MOST_WORDS:
                raise too_many_words(path, rows[0].number, MOST_WORDS)
    yield rows
