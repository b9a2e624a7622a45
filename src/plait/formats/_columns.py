"""A token and its tags on each line, and a blank line after each sentence, as in the CoNLL tasks of 2000 to 2003."""

import itertools
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from plait.formats._arrivals import sampled
from plait.formats._conllu import is_word_line
from plait.formats._lines import Line, TextFile
from plait.formats._messages import emptiness, mistake, quoted, too_many_words
from plait.formats._paths import FilePath
from plait.formats._spans import is_span_tag
from plait.formats._tables.sheet import Columns
from plait.formats._words import MOST_WORDS

Tagged = list[tuple[str, str]]  # A sentence's tokens, each with its tag.

_COMMENT = re.compile(
    r"# (new(doc|par)\s*|\w[\w. ]* =( [^\t]*)?|(id|sent_id|doc_id|source|url|date):? .*)"
)  # Not `# O`.
_HEADER = re.compile(
    r"(\w*[ \t]+)?(token|word|form)s?([ \t]+\w+)*[ \t]+(tag|label|pos|ner|entity)\w*\s*", re.IGNORECASE
)
_SENTENCES_SAMPLED = 1_000


class _Row(NamedTuple):
    number: int
    fields: list[str]
    line: str


class _Block(NamedTuple):
    """A sentence, after the comments, `-DOCSTART-` and blank lines that come before it."""

    before: list[str]
    rows: list[_Row]

    def is_numbered(self) -> bool:
        return all(len(row.fields) > 1 and row.fields[0] == str(i) for i, row in enumerate(self.rows, 1))


class TokenLines(list[str]):
    """A sentence's tokens, with the lines that they came from. The last of a file also gets what stands `after` it."""

    def __init__(self, tokens: Iterable[str], before: Sequence[str] = (), lines: Sequence[str] = ()) -> None:
        super().__init__(tokens)
        self.before, self.lines, self.after = before, lines or self, list[str]()

    def with_tags(self, tags: Iterable[str]) -> list[str]:
        """Its lines, each with one more column, which is divided as the others are."""
        tagged = []
        for token, line, tag in zip(self, self.lines, tags, strict=True):
            line = token if line == token else line.rstrip(" \t")
            tagged.append(line + ("\t" if "\t" in line or line == token else " ") + tag)
        return [*self.before, *tagged]


def read_columns(
    path: FilePath, *, token_column: int | None = None, tag_column: int | None = None, encoding: str = "utf-8"
) -> Iterator[list[tuple[str, str]]]:
    """Yields each sentence as pairs of a token and its tag.

    Columns count from 1. Unless they are given, the token is in the first that does not number the tokens. The tag is
    in the last, unless another holds the tags of spans.
    """
    yield from read_tagged(TextFile(path, encoding), token_column, tag_column, Columns())[0]


def read_tagged(
    file: TextFile, token_column: int | None, tag_column: int | None, trained: Columns, seeks_spans: bool = True
) -> tuple[Iterator[Tagged], Columns]:
    """The sentences, and the columns that they come from. A file as wide as the `trained` one is read as that was."""
    sample, blocks = sampled((block for block in _blocks(file) if block.rows), _SENTENCES_SAMPLED)
    path, first = file.path, sample[0].rows[0]
    width = len(first.fields)
    places = dict(trained.places) if trained.width == width else {}
    is_numbered = width > 2 and all(map(_Block.is_numbered, sample)) and any(len(block.rows) > 1 for block in sample)
    token_at = token_column - 1 if token_column else places.get("token", int(is_numbered))
    if tag_column or "tag" in places:
        tag_at = tag_column - 1 if tag_column else places["tag"]
    else:
        tag_at = _tag_place(path, sample, token_at, width) if seeks_spans else width - 1

    def sentences() -> Iterator[Tagged]:
        tags: set[str] = set()
        for _, rows in blocks:
            for row in rows:
                _check(path, row, first, tags)
                if token_at == tag_at or max(token_at, tag_at) >= width:
                    cause = f"columns {token_at + 1} and {tag_at + 1} cannot be the token and the tag"
                    raise mistake(path, row.number, f"{cause} of {width} columns")
                tags.add(row.fields[tag_at])
            yield [(sys.intern(row.fields[token_at]), sys.intern(row.fields[tag_at])) for row in rows]

    return sentences(), Columns({}, {"token": token_at, "tag": tag_at}, width)


def _check(path: FilePath, row: _Row, first: _Row, tags: set[str]) -> None:
    # Among lines with tabs, one with a space alone may be a token such as `New York`.
    if len(row.fields) == 1 or ("\t" in first.line and "\t" not in row.line and tags.isdisjoint(row.fields[1:])):
        cause = f"{quoted(' '.join(row.fields))} has no tag; expected a token and its tag on each line"
        raise mistake(path, row.number, cause)
    if len(row.fields) != len(first.fields):
        cause = f"found {len(row.fields)} columns, but line {first.number} has {len(first.fields)}"
        raise mistake(path, row.number, f"{cause}; expected a token and its tags on each line")


def _tag_place(path: FilePath, sample: list[_Block], token_at: int, width: int) -> int:
    """The last column; but not if only another marks spans, nor if it marks the spans inside another's."""
    columns = list(zip(*(row.fields for _, rows in sample for row in rows if len(row.fields) == width), strict=True))
    places = range(token_at + 1, width)
    spans = [i for i in places if set(columns[i]) != {"O"} and _marks_spans(columns[i])]
    if not spans:
        return width - 1
    if spans[-1] == width - 1:
        return next((i for i in spans if _is_nested(columns[-1], columns[i])), width - 1)
    if len(spans) > 1:
        cause = f"columns {' and '.join(str(i + 1) for i in spans)} hold the tags of spans; name one with --tag-column"
        raise mistake(path, sample[0].rows[0].number, cause)
    return spans[0]


def _marks_spans(column: Sequence[str]) -> bool:
    tags = set(column)
    return all(map(is_span_tag, tags)) and ("O" in tags or any("-" in tag for tag in tags))


def _is_nested(inner: Sequence[str], outer: Sequence[str]) -> bool:
    around = [tag for own, tag in zip(inner, outer, strict=True) if own != "O"]
    shares_kinds = not ({tag[2:] for tag in inner} - {""}).isdisjoint(tag[2:] for tag in outer)
    return shares_kinds and around.count("O") <= len(around) / 10 and 2 * len(around) <= len(outer) - outer.count("O")


def read_token_lines(
    file: TextFile, token_column: int | None, trained: Columns, is_tag: Callable[[str], bool] | None
) -> Iterator[TokenLines]:
    """Yields each sentence's tokens, from a file that may have no other column.

    With `is_tag`, it refuses what seems to be a sentence on one line, of which all but one word would be lost.
    """
    widths, sentence, at = {1}, TokenLines([]), token_column and token_column - 1
    path = file.path
    for block in _blocks(file):
        if not block.rows:
            sentence.after += block.before
            break
        if at is None:
            has_numbers = block.is_numbered() and (len(block.rows) > 1 or trained.places.get("token") == 1)
            at = int(has_numbers and not (is_tag and all(is_tag(row.fields[1]) for row in block.rows)))
        widths |= {len(row.fields) for row in block.rows if at or not is_tag or any(map(is_tag, row.fields[1:]))}
        for number, fields, line in block.rows:
            if "\t" not in line and len(fields) not in widths:
                cause = f"{quoted(' '.join(fields))} is not a token and its tags"
                raise mistake(
                    path,
                    number,
                    f"{cause}; say --input lines for raw text, --input tokens, or --input columns",
                )
            if 1 < len(fields) <= at:
                raise mistake(path, number, f"the token should be in column {at + 1}, but there are {len(fields)}")
        tokens = (row.fields[at if len(row.fields) > 1 else 0] for row in block.rows)
        yield (sentence := TokenLines(tokens, block.before, [row.line for row in block.rows]))


def _blocks(file: TextFile) -> Iterator[_Block]:
    """The last has no rows, if anything but blank lines follows the last sentence."""
    path, block, width, is_numbered = file.path, _Block([], []), 0, False
    for number, line in itertools.chain(_checked_lines(file), [(0, "")]):
        fields = _fields(line, width)
        if fields and fields[0] != "-DOCSTART-" and (block.rows or not _is_remark(line, is_first=not width)):
            block.rows.append(_Row(number, fields, line))
            if len(block.rows) > MOST_WORDS:
                raise too_many_words(path, block.rows[0].number, MOST_WORDS)
            continue
        if block.rows:
            block, is_numbered = _with_comments_apart(block, is_numbered)
            width = len(block.rows[0].fields)
            yield block
            block = _Block([], [])
        if fields or (number and block.before and block.before[-1]):
            block.before.append(line if fields else "")
    if not width:
        raise emptiness(path, "a token on each line")
    if block.before:
        yield block


def _is_remark(line: str, is_first: bool) -> bool:
    """Whether a line before a sentence is a comment, or the names of the columns."""
    return bool(_COMMENT.fullmatch(line) or (is_first and _HEADER.fullmatch(line)))


def _checked_lines(file: TextFile) -> Iterator[Line]:
    for number, line in file.lines():
        if is_word_line(line):
            cause = "this is CoNLL-U, which the task parse learns from; expected tokens and tags, or --tag-column"
            raise mistake(file.path, number, cause)
        yield number, line


def _fields(line: str, width: int) -> list[str]:
    """Any white space may be a token; but alone on a line, among lines of several columns, it ends a sentence."""
    if not line.strip(" \t\f\v") or (width > 1 and line.isspace()):
        return []
    if "\t" in line:
        fields = [field.strip(" ") or " " for field in line.rstrip(" ").split("\t") if field]
    else:
        fields = list(filter(None, line.split(" ")))
    if len(fields) > 1 and all(
        len(field) > 2 and field[0] == field[-1] == '"' for field in fields
    ):  # As R writes them.
        return [field[1:-1].replace('""', '"') for field in fields]
    return [" ", *fields] if line.startswith("  ") and len(fields) == width - 1 else fields


def _with_comments_apart(block: _Block, was_numbered: bool) -> tuple[_Block, bool]:
    """Before numbered tokens, any line that starts with `#` is a comment, such as one with a source and a date."""
    comments = list(itertools.takewhile(lambda row: row.line.startswith("#"), block.rows))
    rest = _Block([*block.before, *(row.line for row in comments)], block.rows[len(comments) :])
    if not rest.rows or not rest.is_numbered():
        return block, False
    is_plain = was_numbered or len(rest.rows) > 1 or len(block.rows[0].fields) != len(rest.rows[0].fields)
    return (rest, True) if is_plain else (block, False)  # The tokens `#` and `1` may be a sentence.
