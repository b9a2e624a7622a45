"""What `lm` reads: a sentence a line, or a table's column of texts."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

from plait._training.reader import Reader, Source
from plait.formats._corpus import LINE_END, Passage, as_line, corpus_of, read_corpus
from plait.tasks._builtin.lm.settings import LanguageSettings


class LineReader(Reader[Passage]):
    options: LanguageSettings
    held_together = 100

    def read(self, source: Source) -> Iterable[Passage]:
        return map(_interned, read_corpus(self.open_texts(source), self.options.by_characters))

    def convert(self, items: Iterable[Any]) -> Iterable[Passage]:
        return map(_interned, corpus_of(items, self.options.by_characters))

    def read_inputs(self, source: Source) -> Iterable[str | None]:
        return (row and row[1] for row in self.texts(source))

    def convert_inputs(self, items: Iterable[Any]) -> Iterable[str]:
        return map(as_line, items)

    def flaw(self, example: Passage) -> str | None:
        return "with no words" if example == [LINE_END] else None

    def needs_dev(self) -> bool:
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
