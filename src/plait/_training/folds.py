"""Cross-validation: each part of the data is answered by a model that learnt from the rest."""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import plait
from plait._errors import InputError
from plait._training.answering import next_row, text_of, with_columns
from plait._training.data import Read
from plait._training.metric import total
from plait._training.model import Model
from plait._training.reader import Data, Reader
from plait._training.scores import overall
from plait._training.settings import unknown
from plait._training.start import Start
from plait.formats._paths import is_path, name_of
from plait.formats._tables.cells import name_key
from plait.formats._tables.sheet import Columns, RowCopy
from plait.formats._tables.writing import Row, write_table

# Student's t for a 95% interval, by degrees of freedom from 1. Past these it is 1.96 + 2.7 / degrees, within 0.01.
_STUDENT = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228)


class Folds:
    """The examples, each with its row and the number of its fold."""

    def __init__(self, start: Start, data: Data, choices: Mapping[str, Any], count: int, group: str | None) -> None:
        self.reader = reader = start.task_type.reader_type(
            start.task_type.settings_type.resolve(start.choices(choices))
        )
        if not reader.can_score_its_examples:
            raise InputError(f"{start.task_type.name} is scored on other data than it learns from, so it has no folds")
        reader.base = start.base
        usable = [(example, row) for example, row in _with_rows(reader, data) if not reader.flaw(example)]
        self.examples, self.rows = [example for example, _ in usable], [row for _, row in usable]
        groups: Sequence[Hashable] = range(len(usable)) if group is None else self._cells(group)
        if not 2 <= count <= len(set(groups)):
            kind = "examples" if group is None else "groups"
            raise InputError(f"--folds must be from 2 to the number of {kind}, {len(set(groups)):,}, but it is {count}")
        strata = list(map(reader.stratum, self.examples))
        self.count, self.numbers = count, _dealt(groups, strata, count, np.random.default_rng(reader.options.seed))

    def _cells(self, column: str) -> list[str]:
        names = list(self.rows[0]) if self.rows else []
        if not names:
            raise InputError("--group names a column, so the data must be a table with a row for each example")
        named = [name for i, name in enumerate(names, 1) if name_key(column) in (name_key(name), str(i))]
        if not named:
            raise unknown("column", column, names)
        return [row[named[0]].strip() for row in self.rows]

    def apart_from(self, fold: int) -> Read:
        rest = Read(example for example, number in zip(self.examples, self.numbers, strict=True) if number != fold)
        rest.columns = self.reader.columns
        return rest


def _with_rows(reader: Reader[Any], data: Data) -> list[tuple[Any, Row]]:
    """Every row has the columns of all the files, as the first to have each spells it. Other data has empty rows."""
    files, names = reader.files_in(data, labelled=True), dict[str, str]()
    read: list[tuple[Any, dict[str, Any], dict[str, str]]] = []
    columns = reader.columns
    for file in files or [data]:
        reader.columns, reader.copy = Columns(), (copy := RowCopy())
        found = [(example, next_row(copy) if copy.rows else {}) for example in reader.examples(file)]
        columns = columns if read else reader.columns  # A model remembers those of the first.
        has_rows = not copy.rows and all(row for _, row in found)
        for example, row in found:
            cells = {names.setdefault(name_key(name) or name, name): row[name] for name in row if has_rows}
            read.append((example, cells, {"file": name_of(file)} if files and is_path(file) else {}))
    reader.columns, empty = columns, dict.fromkeys(names.values(), "")
    return [(example, with_columns(empty | cells, **origin) if names else {}) for example, cells, origin in read]


def _dealt(
    groups: Sequence[Hashable], strata: Sequence[Hashable], count: int, random: np.random.Generator
) -> list[int]:
    """The largest groups come first. Each goes to the fold that has least of its strata, or else least in all."""
    members = defaultdict[Hashable, Counter[Hashable]](Counter)
    for i in random.permutation(len(groups)).tolist():
        members[groups[i]][strata[i]] += 1
    held, sizes, folds = [Counter[Hashable]() for _ in range(count)], [0] * count, {}
    for group, own in sorted(members.items(), key=lambda item: -item[1].total()):
        costs = [
            (size > 0, sum(n * fold[s] for s, n in own.items()), size) for fold, size in zip(held, sizes, strict=True)
        ]
        folds[group] = fold = costs.index(min(costs))
        held[fold] += own
        sizes[fold] += own.total()
    return [folds[group] for group in groups]


def crossvalidated(folds: Folds, train: Callable[[Read], Model], output: Path | None) -> dict[str, float]:
    """Each score's mean, and its interval."""
    each, answered = [], list[tuple[float, Row]]()
    for fold in range(folds.count):
        task, options = train(folds.apart_from(fold))._for_call({"precision": folds.reader.options.precision})
        places = [i for i, number in enumerate(folds.numbers) if number == fold]
        examples, metric = [folds.examples[i] for i in places], task.metric_type(task, options)
        with plait.no_grad(), options.at_precision():
            counts = list(metric.count_each(examples))
            if output:
                reader = task.reader_type(replace(options, json=True), task)
                rows = _rows(reader, examples, [folds.rows[i] for i in places], fold)
                answered += zip(map(metric.doubt, counts), rows, strict=True)
        each.append(scores := overall(metric.scores(whole := total(counts))))
        main = metric.main(whole)
        logging.getLogger("plait.folds").info(f"fold {fold + 1} of {folds.count}: {main} {scores[main]:.2f}")
    if output:
        write_table(output, (row for _, row in sorted(answered, key=lambda pair: -pair[0])))
    names = [
        name
        for name in each[0]
        if all(name in own for own in each) and not name.endswith(("_low", "_high", "examples"))
    ]
    return {key: value for name in names for key, value in _with_interval(name, [own[name] for own in each]).items()}


def _rows(reader: Reader[Any], examples: Sequence[Any], rows: Sequence[Row], fold: int) -> Iterator[Row]:
    task, inputs = reader.task, list(map(reader.input_of, examples))
    records = task.over_groups(lambda group: task.records(group, reader.options), inputs)
    for example, input, row, record in zip(examples, inputs, rows, records, strict=True):
        own = {"file": name} if (name := getattr(input, "name", None)) else {"text": text_of(input)}
        label = {"label": example.label} if hasattr(example, "label") else {}
        yield with_columns(row or own | label, **task.table_rows(record, reader.options)[0], fold=fold + 1)


def _with_interval(name: str, values: Sequence[float]) -> dict[str, float]:
    """The folds' models share most of their data, so the variance is widened as Nadeau and Bengio (2003) advise."""
    count, mean = len(values), float(np.mean(values))
    t = _STUDENT[count - 2] if count - 2 < len(_STUDENT) else 1.96 + 2.7 / (count - 1)
    reach = t * math.sqrt(float(np.var(values, ddof=1)) * (1 / count + 1 / (count - 1)))
    is_share = name.endswith(("accuracy", "precision", "recall", "f1", "exact_match", "las", "uas", "upos"))
    low, high = (max(0.0, mean - reach), min(100.0, mean + reach)) if is_share else (mean - reach, mean + reach)
    return {name: mean, f"{name}_low": low, f"{name}_high": high}
