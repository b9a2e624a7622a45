"""`profile()`: what ran in which groups, which it calls steps, and why there were not fewer."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from plait import _core
from plait._engine.modes import modes, switched


@dataclass
class _Row:
    nodes: int = 0
    steps: int = 0
    unbatched: bool = False
    forward_seconds: float = 0
    backward_seconds: float = 0
    labels: set[str] = field(default_factory=set)  # the op with each of its shapes
    programs: set[int] = field(default_factory=set)
    signatures: set[int] = field(default_factory=set)
    batches: set[tuple[int, int]] = field(default_factory=set)  # (evaluation, signature): each could be one group


class Profile:
    """What `profile()` saw. Print it for a table with a row for each op."""

    def __init__(self, outer: Profile | None = None) -> None:
        self._outer = outer
        self._rows: dict[str, _Row] = {}
        self._evaluations = 0

    @property
    def nodes(self) -> int:
        """How many calls of ops and blocks were computed."""
        return sum(row.nodes for row in self._rows.values())

    @property
    def steps(self) -> int:
        """How many forward steps that took."""
        return sum(row.steps for row in self._rows.values())

    def _add(self, groups: list[tuple[str, int, int, int, bool, bool, float]]) -> None:
        self._evaluations += 1
        for label, program, signature, members, unbatched, is_backward, seconds in groups:
            row = self._rows.setdefault(label.partition("(")[0], _Row())
            row.labels.add(label)
            if is_backward:
                row.backward_seconds += seconds
                continue
            row.nodes += members
            row.steps += 1
            row.unbatched |= unbatched
            row.forward_seconds += seconds
            row.programs.add(program)
            row.signatures.add(signature)
            row.batches.add((self._evaluations, signature))
        if self._outer:
            self._outer._add(groups)

    def __str__(self) -> str:
        rows = {min(row.labels) if len(row.labels) == 1 else op: row for op, row in self._rows.items()}
        width = max([len("total"), *map(len, rows)])
        lines = [f"{'op':{width}}    nodes   steps  forward ms  backward ms  why not one step"]
        for label, row in sorted(rows.items(), key=lambda item: -item[1].forward_seconds - item[1].backward_seconds):
            times = f"{1000 * row.forward_seconds:11.2f} {1000 * row.backward_seconds:12.2f}"
            lines.append(f"{label:{width}} {row.nodes:8} {row.steps:7} {times}  {'; '.join(_reasons(row))}".rstrip())
        return "\n".join([*lines, f"{'total':{width}} {self.nodes:8} {self.steps:7}"])

    __repr__ = __str__


def _reasons(row: _Row) -> list[str]:
    if row.unbatched:
        return ["unbatched()"]
    shapes = len(row.labels)
    rounds = len({evaluation for evaluation, _ in row.batches})
    reasons = {
        f"values were asked for {rounds} times": rounds > 1,
        f"{len(row.programs)} traces, for different numbers or objects": len(row.programs) > shapes,
        f"{len(row.signatures)} different weights or modes": len(row.signatures) > len(row.programs),
        f"the op has {shapes} shapes": shapes > 1,
        "nodes wait for their inputs": row.steps > len(row.batches),
    }
    return [reason for reason, holds in reasons.items() if holds]


@contextmanager
def profile() -> Iterator[Profile]:
    """A context that counts and times the nodes written in it, and the steps that they run in.

    It gives an object with `.nodes` and `.steps`, which prints as a table. Pending tensors are computed as the
    context starts and as it ends.
    """
    _core.evaluate()
    taken = Profile(modes.get().profile)
    with switched(profile=taken):
        yield taken
        _core.evaluate()
