"""Which nodes of which examples ran in one step."""

import itertools
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from matplotlib.ticker import MaxNLocator

from plait import Tensor, _core
from plait._engine.runtime.inspection import ancestry, key_of
from plait._errors import InputError
from plait.plots._figure import COLOURS, MARKERS, Figure, chart, legend

_MOST_STEPS_IN_DETAIL, _MOST_EXAMPLES_IN_DETAIL = 45, 24


def weave(results: Iterable[Tensor | Sequence[Tensor]], *, title: str | None = None) -> Figure:
    """A row for each example and a column for each step, with a mark where nodes of that example ran in that step.

    `results` has each example's tensor, such as its loss, or several. Under `no_grad()`, draw them before asking for
    any value. A number counts an example's nodes in one step, and a node that several examples use is drawn for the
    first.
    """
    examples = [[result] if isinstance(result, Tensor) else result for result in results]
    if not examples or not all(isinstance(e, Sequence) and all(isinstance(t, Tensor) for t in e) for e in examples):
        raise InputError("expected a tensor for each example, such as its loss")
    nodes = ancestry(itertools.chain.from_iterable(examples))
    owners = {key_of(tensor)[0]: number for number, roots in reversed(list(enumerate(examples))) for tensor in roots}
    for serial, node in reversed(nodes.items()):
        for source, _ in node.inputs:
            owners[source] = min(owners[serial], owners.get(source, len(examples)))
    ran = ((serial, node) for serial, node in nodes.items() if node.op and not node.is_prelude)
    if not (counts := Counter((_core.group(node.tensor), owners[serial], node.op) for serial, node in ran)):
        raise InputError("no op made these tensors, so there are no steps to draw")

    steps = np.unique([step for step, _, _ in counts], return_inverse=True)[1] + 1
    rows, ops = np.array([owner + 1 for _, owner, _ in counts]), [op for _, _, op in counts]
    in_detail = steps.max() <= _MOST_STEPS_IN_DETAIL and len(examples) <= _MOST_EXAMPLES_IN_DETAIL
    size = (max(5.6, 1 + 0.24 * steps.max()), 2.1 + 0.28 * len(examples)) if in_detail else (7, 5)
    title = title or f"Batching: {counts.total():,} nodes in {steps.max():,} steps"
    figure, axes = chart(title, "step", "example", size)
    axes.set(xlim=(0.3, steps.max() + 0.7), ylim=(len(examples) + 0.6, 0.4))
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))

    frequent = {op for op, _ in Counter(ops).most_common(len(MARKERS) - 1)}
    kinds, entries = np.array([op if op in frequent else "other ops" for op in ops]), []
    area = 170 if in_detail else np.clip(min(350 / steps.max(), 220 / len(examples)) ** 2, 2, 100)
    for kind, colour, marker in zip(dict.fromkeys(kinds[np.argsort(steps)]), itertools.cycle(COLOURS), MARKERS):
        own = kinds == kind
        axes.scatter(steps[own], rows[own], area, colour, marker=marker, linewidths=0, rasterized=not in_detail)
        entries.append((axes.scatter([], [], 60, colour, marker=marker), kind))
    if in_detail:
        axes.vlines(range(1, steps.max() + 1), 0, len(examples) + 1, "#e6e6e6", zorder=0)
        for step, row, count in zip(steps, rows, counts.values(), strict=True):
            if count > 1:
                axes.text(
                    step, row, str(count), ha="center", va="center_baseline", size=7.5, color="white", weight="bold"
                )
    legend(figure, entries, 4)
    return figure
