"""What the study of a task adds to its report."""

import heapq
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from plait._training.metric import Scores
from plait._training.model import Model
from plait.plots._figure import Figure
from plait.plots._report.markup import Html

Item = TypeVar("Item")

MISTAKES_SHOWN = 10

_MOST_STUDIED = 3_000


class Findings(NamedTuple):
    figures: Sequence[Figure] = ()
    mistakes: Sequence[Html] = ()
    explanation: str = "This task does not say how sure it is."
    heading: str = "The most confident mistakes"


Study = Callable[[Model, list[Any], Scores, Any], Findings]
"""From the model, the examples, their scores and the options. It runs under `no_grad()`."""


def sampled(examples: list[Item], most: int = _MOST_STUDIED) -> list[Item]:
    """An even sample, for work that costs more than the scores did."""
    count = min(most, len(examples))
    return [examples[i * len(examples) // count] for i in range(count)]


def top_mistakes(mistakes: Iterable[tuple[float, Item]]) -> list[tuple[float, Item]]:
    return heapq.nlargest(MISTAKES_SHOWN, mistakes, key=lambda mistake: mistake[0])


def counted(wrong: int, studied: int, everything: int, noun: str, order: str) -> str:
    among = f"{studied:,} {noun}" + f", an even sample of the {everything:,}" * (studied < everything)
    return f"Of {among}, the model gets {f'{wrong:,}' if wrong else 'none'} wrong." + f" {order}" * bool(wrong)


def percent(probability: float) -> str:
    return "over 99.9%" if probability > 0.999 else f"{probability:.1%}"
