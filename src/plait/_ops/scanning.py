"""`scan`: a recurrence as one node."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from plait import _core
from plait._engine.blocks import block
from plait._engine.guards.captures import run_scan_body
from plait._engine.ir.views import Kind, View
from plait._engine.tracing.arguments import leaves_of, replace_leaves, with_leaves
from plait._engine.tracing.interpreter import current
from plait._engine.tracing.primitives import view_of
from plait._ops.common import result

State = TypeVar("State")


def scan(
    step: Callable[[State, Any], tuple[State, Any]], state: State, xs: Any, reverse: bool = False
) -> tuple[State, Any]:
    """Run `step(state, x) -> (state, y)` down the rows of `xs`. Gives the last state, and `ys` in the order of `xs`.

    The state, `xs` and `y` are tensors, or tuples or dicts of them, and `y` may be None. `step` is traced as a block
    is, and a fresh lambda is not traced again. What does not depend on the state is computed for all the rows at once.
    """
    return _scan(step, state, xs, bool(reverse))


@block
def _scan(step: Callable[[Any, Any], tuple[Any, Any]], state: Any, xs: Any, reverse: bool) -> tuple[Any, Any]:
    sequences = [view_of(x) for x in leaves_of(xs)]
    if not sequences or any(not x.rank or x.shape[0] != sequences[0].shape[0] for x in sequences):
        raise ValueError(f"scan needs tensors with the same number of rows, but found {[x.shape for x in sequences]}")
    # A state that starts as a Python number may come to hold any number.
    states = [view_of(s) if isinstance(s, _core.Handle) else view_of(s).as_kind(Kind.REAL) for s in leaves_of(state)]
    layout_of_y = None

    def body(before: list[View], rows: list[View]) -> tuple[list[View], list[View]]:
        nonlocal layout_of_y
        current_state = with_leaves(state, list(map(result, before)))
        x = with_leaves(xs, list(map(result, rows)))
        pair = run_scan_body(step, current_state, x)
        if not isinstance(pair, tuple) or len(pair) != 2:
            raise TypeError("the step of a scan must return a pair: the new state, and y")
        after = [view_of(leaf) for leaf in leaves_of(pair[0])]
        if [view.shape for view in after] != [view.shape for view in before]:
            shapes = (
                replace_leaves(tree, lambda leaf: leaf is not None and view_of(leaf).shape) for tree in (state, pair[0])
            )
            raise ValueError("the state of a scan must keep its shape, but went from {} to {}".format(*shapes))
        if any(new.kind < old.kind for old, new in zip(before, after, strict=True)):
            raise ValueError("a state of this scan starts as integers and goes on as floats: start it as floats")
        layout_of_y = pair[1]
        ys = list(map(view_of, leaves_of(pair[1])))
        return [new.as_kind(old.kind) for old, new in zip(before, after, strict=True)], ys

    last, ys = current().loop(body, states, sequences, reverse)
    return with_leaves(state, list(map(result, last))), with_leaves(layout_of_y, list(map(result, ys)))
