"""What `classify` reads: texts, and their words in any script."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from plait._errors import InputError
from plait._training.reader import Source
from plait.formats._folders import files_in
from plait.formats._paths import is_path
from plait.formats._prose import each_text
from plait.formats._tables.cells import as_pair, cell_of, label_key
from plait.formats._texts import FASTTEXT_LABEL, open_texts, read_document, read_labelled_texts
from plait.formats._words import straightened
from plait.tasks._shared.classifier import Case, CaseReader, label_of

_IDEOGRAPHS = "\u3040-\u30ff\u3400-\u9fff"  # They are written without spaces, so each stands for a word.
_PUNCTUATION = (
    r"!-/:-@\[-^`{-~\u00a1-\u00bf\u060c\u061f\u0964\u2010-\u2bff\u3001-\u303f\uff01-\uff1f\U0001f000-\U0001faff"
)
_WORD = re.compile(rf"[^\s{_IDEOGRAPHS}{_PUNCTUATION}]+|\S")


def words_of(text: str) -> list[str]:
    """A punctuation mark or an emoji is a word of its own."""
    return _WORD.findall(straightened(text))


class TextReader(CaseReader):
    def read(self, source: Source) -> Iterator[Case]:
        pairs, self.columns = read_labelled_texts(source, self.hints, self._known_labels())
        return (Case(str(text), label_of(label)) for text, label in pairs)

    def convert(self, items: Iterable[Any]) -> Iterator[Case]:
        pairs = (as_pair(item, "a text and its label") for item in items)
        return (Case(_as_text(text), label_of(label)) for text, label in pairs)

    def read_inputs(self, source: Source) -> Iterator[Case | None]:
        if is_path(source) and os.path.isdir(source):
            texts = ((read_document(Path(source, name), self.options.encoding), name) for name in files_in(source))
            return (Case(text, name=name.as_posix()) for text, name in texts)
        rows = each_text(open_texts(source, self.hints, known_labels=self._known_labels()))
        return (row and Case(FASTTEXT_LABEL.sub("", row[1])) for row in rows)

    def convert_inputs(self, items: Iterable[Any]) -> Iterator[Case]:
        return (item if isinstance(item, Case) else Case(_as_text(item)) for item in items)

    def _known_labels(self) -> set[str]:
        return set(map(label_key, self.task.targets.labels)) if self.task else set()


def _as_text(item: Any) -> str:
    if not isinstance(item, str) and cell_of(item):
        raise InputError(f"a text is a str, not {item!r:.60}")
    return str(cell_of(item))
