"""Scores and facts as plain tables."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich.cells import cell_len

from plait._training.comparison import Comparison
from plait._training.metric import Scores
from plait._training.scores import confusions, figure_of, label_rows, overall_rows
from plait.formats._messages import on_one_line
from plait.formats._tables.cells import guarded

_MOST_CLASSES_IN_MATRIX, _CONFUSIONS_LISTED = 30, 20


def table(rows: Iterable[Sequence[str]], *, numeric: bool = False) -> str:
    """Columns are aligned on the left or, after the first column of a `numeric` table, on the right."""
    rows = [list(map(on_one_line, row)) for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def aligned(column: int, cell: str) -> str:
        gap = " " * (widths[column] - cell_len(cell))
        return gap + cell if numeric and column else cell + gap

    return "\n".join("  ".join(aligned(*cell) for cell in enumerate(row)).rstrip() for row in rows)


def score_tables(scores: Scores) -> str:
    """The overall scores; then a row for each label; then the confusions."""
    tables = [table(overall_rows(scores))]
    if by_label := label_rows(scores):
        tables.append(table(by_label, numeric=True))
    if counts := confusions(scores):
        tables.append(_confusion_table([row[0] for row in by_label[1:]], counts))
    return "\n\n".join(tables)


def _confusion_table(labels: list[str], counts: Mapping[tuple[str, str], float]) -> str:
    if len(labels) > _MOST_CLASSES_IN_MATRIX:
        mistakes = (pair for pair in counts if pair[0] != pair[1])
        worst = sorted(mistakes, key=lambda pair: (-counts[pair], pair))[:_CONFUSIONS_LISTED]
        rows = [(" -> ".join(pair), figure_of(counts[pair])) for pair in worst]
        return "The most frequent confusions (true -> predicted):\n" + table(rows, numeric=True)
    matrix = [[true, *(figure_of(counts.get((true, found), 0)) for found in labels)] for true in labels]
    title = "The confusion matrix (rows are true labels, and columns predicted ones):\n"
    return title + table([["", *labels], *matrix], numeric=True)


def interval_table(scores: Mapping[str, float]) -> str:
    """Each mean over the folds, with the ends of its interval."""
    names = [name for name in scores if f"{name}_low" in scores]
    rows = ([name, *(figure_of(scores[name + end]) for end in ("", "_low", "_high"))] for name in names)
    return table([["", "mean", "95% from", "to"], *rows], numeric=True)


def hit_lines(hits: Iterable[Mapping[str, Any]]) -> str:
    """Those of one query, and a blank one."""
    places = ((hit, f"{hit['file']}:{hit['line']}" if "file" in hit else str(hit["line"])) for hit in hits)
    return "".join(f"{hit['score']:.4f}\t{guarded(place)}\t{guarded(hit['text'])}\n" for hit, place in places)


def word_times(record: Mapping[str, Any]) -> str:
    words = (word for segment in record["segments"] for word in segment["words"])
    rows = (f"{own['start']:.2f}\t{own['end']:.2f}\t{guarded(own['word'])}\t{own['confidence']:.3f}" for own in words)
    return "\n".join(["start\tend\tword\tconfidence", *rows])


def comparison_table(comparison: Comparison, a: str, b: str) -> str:
    interval = f"(95% interval {figure_of(comparison.low)} to {figure_of(comparison.high)})"
    rows = [
        ("measure", comparison.measure),
        (a, figure_of(comparison.a)),
        (b, figure_of(comparison.b)),
        ("difference", f"{figure_of(comparison.difference)} {interval}"),
        ("p", f"{comparison.p:.3f}"),
    ]
    if comparison.caveat:
        return f"{table(rows)}\nThe scores do not compare fairly: {comparison.caveat}."
    if comparison.p < 0.05:
        higher = f"{b if comparison.difference > 0 else a} has the higher {comparison.measure}"
        return f"{table(rows)}\nThe models really differ, at the 5% level: {higher}."
    return f"{table(rows)}\nThe difference could be chance: it is not significant at the 5% level."
