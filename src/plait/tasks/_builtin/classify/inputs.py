"""What `classify` reads: texts, and their words in any script."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from plait._errors import InputError
from plait._training.reader import Source
from plait._training.settings import PREDICTING, LabelOption, PairOptions, option
from plait.formats._folders import files_in
from plait.formats._paths import FilePath, is_path
from plait.formats._prose import each_text
from plait.formats._tables.cells import as_pair, cell_of, label_key
from plait.formats._tables.layout import find_objective
from plait.formats._tables.opening import is_named_as_table
from plait.formats._texts import FASTTEXT_LABEL, TextPair, open_texts, read_document, read_labelled_texts
from plait.tasks._shared.classifier import (
    Case,
    CaseReader,
    label_of,
    multi_label_setting,
    named_by_files,
    objective_setting,
)
from plait.tasks._shared.multilabel import find_separator, gather_labels
from plait.tasks._shared.targets import Classes, Quantity

_MEASURE = re.compile(r"-?\d*\.\d*[1-9]\d*|-?[1-9]\d{2,}")
_MOST_GRADES = 10  # So many different numbers are classes, as stars are.
_FEWEST_SPARED, _FEWEST_OF_A_CLASS = 2_000, 20


@dataclass(frozen=True, kw_only=True)
class ClassifyOptions(PairOptions, LabelOption):
    """Of every model that labels texts."""

    multi_label: bool | None = multi_label_setting()
    objective: str | None = objective_setting()
    explain: bool = option(False, "Add each word's share in the answer", PREDICTING)


class TextReader(CaseReader):
    def read(self, source: Source) -> Iterator[Case]:
        pairs, self.columns = read_labelled_texts(source, self.hints, self._known_labels())
        cases = (Case(_as_text(text), label_of(label)) for text, label in pairs)
        return named_by_files(cases, source)

    def convert(self, items: Iterable[Any]) -> Iterator[Case]:
        nested = ((item[:2], item[2]) if isinstance(item, tuple | list) and len(item) == 3 else item for item in items)
        pairs = (as_pair(item, "a text and its label") for item in nested)
        return (Case(_as_text(text), label_of(label)) for text, label in pairs)

    def read_inputs(self, source: Source) -> Iterator[Case | None]:
        if is_path(source) and os.path.isdir(source):
            texts = ((read_document(Path(source, name), self.options.encoding), name) for name in files_in(source))
            return (Case(text, name=name.as_posix()) for text, name in texts)
        rows = each_text(open_texts(source, self.hints, known_labels=self._known_labels()))
        return (
            row and Case(row[1] if isinstance(row[1], TextPair) else FASTTEXT_LABEL.sub("", row[1])) for row in rows
        )

    def convert_inputs(self, items: Iterable[Any]) -> Iterator[Case]:
        return (item if isinstance(item, Case) else Case(_as_text(item)) for item in items)

    def reads_whole(self, folder: FilePath, labelled: bool) -> bool:
        """A folder of tables is their rows. Any other holds documents."""
        return not all(map(is_named_as_table, files_in(folder)))

    def stratum(self, example: Case) -> str | None:
        is_measure = self.options.objective == "regression" or _MEASURE.fullmatch(example.label)
        return None if is_measure and self.options.objective != "classification" else super().stratum(example)

    def needs_dev(self, examples: Sequence[Case]) -> bool:
        """A pretrained model gains much from each of a few examples, and loses little by a wrong choice of epoch."""
        is_pretrained = self.options.arch == "pretrained" or (self.options.arch == "auto" and self.options.probe)
        is_multi = False if self.options.objective == "regression" else self.options.multi_label
        is_several = find_separator({case.label for case in examples}, is_multi) is not None
        fewest = max(_FEWEST_SPARED, _FEWEST_OF_A_CLASS * len(set(map(self.stratum, examples))))
        return not is_pretrained or is_several or len(examples) >= fewest

    def _known_labels(self) -> set[str]:
        return {label_key(cell_of(label)) for label in self.task.labels_known()} if self.task else set()


def gather_targets(examples: Sequence[Case], options: ClassifyOptions) -> dict[str, Any]:
    """The `config` of what these labels are: several for a text, measurements, or classes."""
    cells = [case.label for case in examples]
    if options.objective != "regression" and (config := gather_labels(cells, options.multi_label)):
        return config
    is_few = len(set(cells)) <= _MOST_GRADES and not options.objective
    is_numbering = all(map(str.isdecimal, set(cells))) and len(cells) >= 4 * len(set(cells)) and not options.objective
    if is_few or is_numbering or not find_objective("", cells, options.objective)[0]:
        return Classes.gather(cells)
    return Quantity.gather(cells)


def _as_text(item: Any) -> str:
    if isinstance(item, tuple | list) and len(item) == 2 and all(isinstance(part, str) for part in item):
        return TextPair.of(*item)
    if not isinstance(item, str) and cell_of(item):
        raise InputError(f"a text is a str, or a pair of two, not {item!r:.60}")
    return item if isinstance(item, TextPair) else f"{cell_of(item)}"
