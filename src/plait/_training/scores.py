"""A task's flat scores, as the rows of tables."""

from collections.abc import Mapping
from typing import NamedTuple


class Tables(NamedTuple):
    overall: list[tuple[str, str]]
    by_label: list[list[str]]
    """A heading, and a row for each label that a score named `measure:label` has; or nothing."""
    confusions: dict[str, float]
    """The count of each `true -> predicted`."""


def sorted_out(scores: Mapping[str, float]) -> Tables:
    overall, by_label, confusions = [], dict[str, dict[str, str]](), {}
    for name, score in scores.items():
        measure, _, label = name.partition(":")
        if measure == "confusion":
            confusions[label] = score
        elif label:
            by_label.setdefault(label, {})[measure] = figure_of(score)
        else:
            overall.append((name, figure_of(score)))
    rows = [[label, *figures.values()] for label, figures in by_label.items()]
    return Tables(overall, [["", *next(iter(by_label.values()))], *rows] if rows else [], confusions)


def figure_of(score: float) -> str:
    """A count is whole. A small score keeps three digits."""
    if isinstance(score, bool):
        return "yes" if score else "no"
    if isinstance(score, int):
        return str(score)
    return f"{score:#.3g}" if 0 < abs(score) < 1 else f"{score:.2f}"
