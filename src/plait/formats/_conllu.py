"""CoNLL-U, the format of Universal Dependencies, and its forerunner CoNLL-X."""

from __future__ import annotations

import itertools
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from plait._errors import InputError
from plait.formats._lines import Line, read_lines
from plait.formats._messages import emptiness, mistake, on_one_line, quoted, too_many_words
from plait.formats._paths import FilePath
from plait.formats._syntax import MOST_WORDS_DRAWN, dependency_diagram
from plait.formats._words import MOST_WORDS

_RANGE = re.compile(r"(\d{1,9})-(\d{1,9})", re.ASCII)
_EMPTY_NODE = re.compile(r"\d+\.\d+", re.ASCII)
_NUMBER = re.compile(r"\d{1,9}", re.ASCII)
_WORD_LINE = re.compile(r"\d+([-.]\d+)?(\t[^\t]*){9}", re.ASCII)
_TEXT = re.compile(r"#\s*text\s*=(.*)", re.DOTALL)
_TEXT_INDEX = re.compile(r"# text_index = (\d+)", re.ASCII)
_USUAL_COMMENT = re.compile(r"# ?(newdoc|newpar|sent_id|text =|global.columns)")


class Word(NamedTuple):
    """A word's ten columns. `id` counts from 1, and a `head` of 0 is the root.

    What is not known is `"_"`, or None for `head`. `feats` is the column's text, such as `"Case=Nom|Number=Sing"`.
    """

    id: int
    form: str
    lemma: str = "_"
    upos: str = "_"
    xpos: str = "_"
    feats: str = "_"
    head: int | None = None
    deprel: str = "_"
    deps: str = "_"
    misc: str = "_"


class Token(NamedTuple):
    """A piece of the text. It is one word, or several in a multiword token such as `don't`."""

    form: str
    words: Sequence[Word]
    space_after: bool


@dataclass(frozen=True, slots=True, repr=False)
class Sentence:
    """A sentence of a treebank, and a sequence of its `words`. `str(sentence)` is its CoNLL-U, with the blank line.

    `comments` are the lines before the first word, with their `#`. `other_lines` are those of multiword tokens and
    empty nodes, each after the number of words that come before it.
    """

    words: Sequence[Word]
    comments: Sequence[str] = ()
    other_lines: Sequence[tuple[int, str]] = ()

    def __post_init__(self) -> None:
        for name in self.__slots__:  # So that sentences made from lists are hashable, and equal those that were read.
            object.__setattr__(self, name, tuple(getattr(self, name)))

    @staticmethod
    def parse(text: str) -> Sentence:
        """The one sentence that `text` gives in CoNLL-U."""
        sentences = list(parse_lines(enumerate(re.split(r"\r?\n", text), 1), quoted(text)))
        if len(sentences) > 1:
            raise InputError(f"{quoted(text)}: found {len(sentences)} sentences, expected one")
        return sentences[0]

    @property
    def tokens(self) -> list[Token]:
        """The words as the text has them."""
        multiwords = {}
        for before, line in self.other_lines:
            columns = line.split("\t")
            if span := _RANGE.fullmatch(columns[0]):
                multiwords[before] = columns[1], int(span[2]), columns[9]
        tokens, start = [], 0
        while start < len(self.words):
            form, end, misc = multiwords.get(start) or (self.words[start].form, start + 1, self.words[start].misc)
            tokens.append(Token(form, self.words[start:end], "SpaceAfter=No" not in misc.split("|")))
            start = end
        return tokens

    @property
    def text(self) -> str:
        """What its `# text` comment says or, if it has none, its tokens and their spaces."""
        for comment in self.comments:
            if match := _TEXT.fullmatch(comment):
                return match[1].strip()
        return "".join(token.form + " " * token.space_after for token in self.tokens).strip()

    @property
    def text_index(self) -> int | None:
        """The place, from 0, of the text that it was found in, among the texts or the rows that a parser was given."""
        return next((int(match[1]) for match in map(_TEXT_INDEX.fullmatch, self.comments) if match), None)

    @property
    def offsets(self) -> list[tuple[int, int]]:
        """Each word's start and end in `text`. The words of a multiword token have its own, unless they spell it."""
        text, offsets, end = self.text, list[tuple[int, int]](), 0
        for token in self.tokens:
            start, end = (at, at + len(token.form)) if (at := text.find(token.form, end)) >= 0 else (end, end)
            if at >= 0 and "".join(word.form for word in token.words) == token.form:
                offsets += itertools.pairwise(
                    itertools.accumulate((len(word.form) for word in token.words), initial=start)
                )
            else:
                offsets += [(start, end)] * len(token.words)
        return offsets

    def _repr_svg_(self) -> str | None:
        return dependency_diagram(self).svg() if len(self) <= MOST_WORDS_DRAWN else None

    def __len__(self) -> int:
        return len(self.words)

    def __iter__(self) -> Iterator[Word]:
        return iter(self.words)

    def __getitem__(self, index: int) -> Word:
        return self.words[index]

    def __str__(self) -> str:
        lines = [
            f"{id}\t{form}\t{lemma}\t{upos}\t{xpos}\t{feats}\t{'_' if head is None else head}\t{deprel}\t{deps}\t{misc}"
            for id, form, lemma, upos, xpos, feats, head, deprel, deps, misc in self.words
        ]
        for before, line in reversed(self.other_lines):
            lines.insert(before, line)
        return "\n".join([*self.comments, *lines, "\n"])

    def __repr__(self) -> str:
        return f"<Sentence {self.text!r}>"

    def __reduce__(self) -> tuple[object, ...]:
        """As text, so that equal sentences give equal bytes, whichever of their strings are shared."""
        return (Sentence.parse, (str(self),)) if self.words else (Sentence, ((), self.comments))


def read_conllu(path: FilePath, *, encoding: str = "utf-8") -> Iterator[Sentence]:
    """Yields the sentences of a CoNLL-U or CoNLL-X file as it reads them."""
    return parse_lines(read_lines(path, encoding), path)


def as_documents(files: Iterable[tuple[str, Iterator[str]]]) -> Iterator[str]:
    """The sentences of several files, as they are printed. The first of each gets a comment that names its file."""
    for file, sentences in files:
        for number, text in enumerate(sentences):
            yield (
                text
                if number or text.startswith("# newdoc id")
                else f"# newdoc id = {on_one_line(file)}\n" + text.removeprefix("# newdoc\n")
            )


def is_word_line(line: str) -> bool:
    """Whether a line that was given as something else is really CoNLL-U."""
    return bool(_WORD_LINE.fullmatch(line))


def starts_like_conllu(start: Iterable[Line]) -> bool:
    """Whether the first of a file's lines that is no comment is a word's. A pipe may have brought only comments yet."""
    lines = [line for _, line in start if line.strip()]
    first = next((line for line in lines if not line.startswith("#")), None)
    return any(map(_USUAL_COMMENT.match, lines)) if first is None else is_word_line(first)


def parse_lines(lines: Iterable[Line], path: FilePath, most_words: int = MOST_WORDS) -> Iterator[Sentence]:
    draft, empty = _Draft(path), True
    for number, line in lines:
        if line and not line.isspace():
            draft.add(number, line)
            if len(draft.words) > most_words:
                raise too_many_words(path, draft.numbers[0], most_words)
        elif draft.words:
            yield draft.finish()
            draft, empty = _Draft(path), False
    if draft.words:
        yield draft.finish()
    elif draft.last_line:
        raise mistake(path, draft.last_line, "the last sentence has no words; expected CoNLL-U, which may be cut short")
    elif empty:
        raise emptiness(path, "sentences in CoNLL-U")


class _Draft:
    """The sentence that is being read."""

    def __init__(self, path: FilePath) -> None:
        self.path = path
        self.words: list[Word] = []
        self.numbers: list[int] = []  # Each word's line.
        self.comments: list[str] = []
        self.other_lines: list[tuple[int, str]] = []
        self.range_end = self.range_line = self.last_line = 0

    def add(self, number: int, line: str) -> None:
        self.last_line = number
        if line.startswith("#"):
            if self.words or self.other_lines:
                self.other_lines.append((len(self.words), line))
            else:
                self.comments.append(line)
            return
        columns = line.split("\t")
        if len(columns) != 10:
            cause = f"expected the 10 columns of CoNLL-U, divided by tabs, but found {len(columns)} in {quoted(line)}"
            raise mistake(self.path, number, cause)
        if not columns[1]:
            raise mistake(self.path, number, "the word's form, in column 2, is empty")

        due = len(self.words) + 1
        if columns[0] == str(due):
            self.words.append(self._word(number, due, columns))
            self.numbers.append(number)
        elif span := _RANGE.fullmatch(columns[0]):
            if not self.range_end < int(span[1]) == due <= int(span[2]):
                cause = f"the range {span[0]} must start at the next word, {due}, and overlap no other range"
                raise mistake(self.path, number, cause)
            self.range_end, self.range_line = int(span[2]), number
            self.other_lines.append((due - 1, line))
        elif _EMPTY_NODE.fullmatch(columns[0]):
            self.other_lines.append((due - 1, line))
        else:
            advice = "; is the blank line between two sentences missing?" if columns[0] == "1" else ""
            raise mistake(self.path, number, f"expected the ID {due}, but found {quoted(columns[0])}{advice}")

    def _word(self, number: int, id: int, columns: list[str]) -> Word:
        *tags, head, deprel, deps, misc = [text.strip(" ") or "_" for text in columns[2:]]
        form, lemma, upos, xpos, feats, deprel = map(sys.intern, [columns[1], *tags, deprel])
        if head != "_" and not _NUMBER.fullmatch(head):
            raise mistake(self.path, number, f"the head is {quoted(head)}; expected a word's ID, 0 or _")
        parent = None if head == "_" else int(head)
        return Word(id, form, lemma, upos, xpos, feats, parent, deprel, deps, misc)

    def finish(self) -> Sentence:
        count = len(self.words)
        if self.range_end > count:
            raise mistake(
                self.path, self.range_line, f"the range ends at {self.range_end}, past the last word, {count}"
            )
        for word, number in zip(self.words, self.numbers, strict=True):
            if word.head is not None and word.head > count:
                raise mistake(self.path, number, f"the head {word.head} is out of range: the last word is {count}")
        if cycle := find_cycle([0, *(word.head or 0 for word in self.words)]):
            shown = " -> ".join(map(str, [*cycle, cycle[0]] if len(cycle) < 10 else [*cycle[:10], "..."]))
            raise mistake(self.path, self.numbers[cycle[0] - 1], f"the heads form a cycle: {shown}")
        return Sentence(self.words, self.comments, self.other_lines)


def find_cycle(heads: Sequence[int]) -> list[int]:
    """The words of a cycle, if there is one. `heads[i]` is the head of word `i`, and `heads[0]` is not used."""
    reached_from = [-1] + [0] * (len(heads) - 1)
    for start in range(1, len(heads)):
        word = start
        while not reached_from[word]:
            reached_from[word] = start
            word = heads[word]
        if reached_from[word] == start:
            cycle = [word]
            while heads[cycle[-1]] != word:
                cycle.append(heads[cycle[-1]])
            return cycle
    return []
