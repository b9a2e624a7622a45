"""Scores as users get them: flat, or as the rows of tables."""

from plait._training.metric import Scores


def flat_name(key: str | tuple[str, ...]) -> str:
    """Such as `accuracy`, `f1:PER` or `confusion:cat -> dog`."""
    return key if isinstance(key, str) else f"{key[0]}:{' -> '.join(key[1:])}"


def flat(scores: Scores) -> dict[str, float]:
    return {flat_name(key): score for key, score in scores.items()}


def overall(scores: Scores) -> dict[str, float]:
    return {key: score for key, score in scores.items() if isinstance(key, str)}


def overall_rows(scores: Scores) -> list[tuple[str, str]]:
    return [(name, figure_of(score)) for name, score in overall(scores).items()]


def label_rows(scores: Scores) -> list[list[str]]:
    """A heading, and a row for each label that has scores of its own; or nothing."""
    by_label: dict[str, dict[str, str]] = {}
    for key, score in scores.items():
        if isinstance(key, tuple) and len(key) == 2:
            by_label.setdefault(key[1], {})[key[0]] = figure_of(score)
    rows = [[label, *figures.values()] for label, figures in by_label.items()]
    return [["", *next(iter(by_label.values()))], *rows] if rows else []


def confusions(scores: Scores) -> dict[tuple[str, str], float]:
    """How often each true label got each predicted one."""
    return {key[1:]: count for key, count in scores.items() if isinstance(key, tuple) and key[0] == "confusion"}


def figure_of(score: float) -> str:
    """A count is whole. A small score keeps three digits."""
    if isinstance(score, bool):
        return "yes" if score else "no"
    if isinstance(score, int):
        return str(score)
    return f"{score:#.3g}" if 0 < abs(score) < 1 else f"{score:.2f}"
