"""What `lm` reads: a sentence a line, a table's column of texts or, to be scored on, minimal pairs."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

from plait._training.reader import Reader, Source
from plait.formats._corpus import LINE_END, Passage, as_line, corpus_of, read_corpus
from plait.formats._pairs import read_pairs
from plait.formats._prose import each_text
from plait.formats._tables.opening import opened
from plait.formats._texts import open_texts
from plait.tasks._builtin.lm.settings import LanguageSettings


class LineReader(Reader[Any]):
    """Its examples are whole lines, or pairs."""

    def read(self, source: Source) -> Iterable[Any]:
        source = opened(source, self.hints)
        return (self.task and read_pairs(source, self.hints)) or self.read_text(source)

    def read_text(self, source: Source) -> Iterable[Any]:
        return (row[1] for row in self.texts(source) if row)

    def convert(self, items: Iterable[Any]) -> Iterable[Any]:
        return map(as_line, items)

    def read_inputs(self, source: Source) -> Iterable[str | None]:
        return (row and row[1] for row in each_text(open_texts(source, self.hints, with_others=self.options.words)))

    def convert_inputs(self, items: Iterable[Any]) -> Iterable[str]:
        return map(as_line, items)

    def flaw(self, example: Any) -> str | None:
        return "with no words" if example == [LINE_END] or (isinstance(example, str) and not example.strip()) else None


class PassageReader(LineReader):
    """Its examples are passages of tokens, or pairs."""

    options: LanguageSettings
    held_together = 100

    def read_text(self, source: Source) -> Iterable[Passage]:
        return map(_interned, read_corpus(self.open_texts(source), self.options.by_characters))

    def convert(self, items: Iterable[Any]) -> Iterable[Passage]:
        return map(_interned, corpus_of(items, self.options.by_characters))

    def input_of(self, example: Passage) -> str:
        return ("" if self.options.by_characters else " ").join(token for token in example if token != LINE_END)

    def needs_dev(self, examples: Sequence[Any]) -> bool:
        return self.options.arch != "ngram"

    @staticmethod
    def amount(examples: Sequence[Any]) -> int:
        return sum(map(len, examples))

    def tally(self, examples: Sequence[Passage]) -> str:
        lines = sum(passage[-1] == LINE_END for passage in examples)
        return f"{self.amount(examples):,} tokens" + (f" in {lines:,} lines" if lines > 1 else "")


def _interned(passage: Passage) -> Passage:
    """So that a token takes only a pointer's memory."""
    return list(map(sys.intern, passage))
