"""The calls of `map` may overlap only so long as they change nothing that they share, so that no order matters."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any

from plait import _core
from plait._engine.guards.reachable import generator_state, is_a
from plait._engine.guards.sharing import Writes, shared_state
from plait._engine.tracing.data import is_atom

_KEEP_IT_LOCAL = "keep it in a local variable, or return it"
_DRAW_APART = "draw with plait.rand or plait.categorical, or give each example a generator of its own"
_DO_IT_OUTSIDE = "do that before or after the map"

# One for each call of `map` that this code is in.
_enclosing: ContextVar[tuple[Interleaving, ...]] = ContextVar("enclosing", default=())


def note_use(leaves: Iterable[_core.Handle], verb: str = "changed") -> None:
    """For a write to parameters, or a look at their gradients, whose effect depends on what other calls have done."""
    for interleaving in _enclosing.get():
        interleaving.check_use(leaves, verb)


class Interleaving:
    """Calls that are seen to conflict before any overlap run one at a time. After that, a conflict is an error."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._roots: tuple[Any, ...] = (function,)
        self._state = shared_state(self._roots)
        self._conflict: tuple[str, str] | None = None  # what a call did, and the remedy
        self.is_serial = self.overlap = self.checks_each_call = self.has_finished_one = False

    def join(self) -> None:
        """To be called within each call's own context."""
        if self._state:
            _enclosing.set((*_enclosing.get(), self))

    def may_overlap(self, first: Any, second: Any) -> bool:
        """Asked when one example's call waits, and the next one's is to start. So far, all has run in order."""
        if self._state is None:
            self.overlap = True
            return True
        self._check_places()
        if self._conflict:
            action, remedy = self._conflict
            self.is_serial = self._state.needs_trial = True
            warnings.warn(f"map runs these calls one at a time, since one {action}: {remedy}", stacklevel=3)
            return False
        if self._state.needs_trial and not self.has_finished_one:
            return False
        self._state.needs_trial = False
        pairs = zip(first, second, strict=False) if type(first) is type(second) is tuple else [(first, second)]
        if common := [a for a, b in pairs if a is b and not is_atom(a)]:
            self._roots += tuple(common)
            self._state = shared_state(self._roots)
            vars(self).pop("_shared_tensors", None)
        self.overlap = True
        self.checks_each_call = self._state is not None and self._state.names_any
        return True

    def check(self, *, by_name_only: bool = False) -> None:
        if self.overlap:
            self._check_places(by_name_only=by_name_only)

    def generator_states(self) -> list[Any]:
        return [generator_state(generator) for generator in self._state.generators] if self._state else []

    def check_draws(self, states: list[Any]) -> None:
        """For calls that have waited. They start in a loop's order, so what they draw before that does no harm."""
        if states and not _core.same(states, self.generator_states()):
            self._found("drew from a shared generator after asking for a value", _DRAW_APART)

    def check_use(self, leaves: Iterable[_core.Handle], verb: str) -> None:
        for leaf in leaves:
            if id(leaf) in self._shared_tensors:
                self._found(f"{verb} {self._shared_tensors[id(leaf)][0]}", _DO_IT_OUTSIDE)

    @functools.cached_property
    def _shared_tensors(self) -> dict[int, tuple[str, _core.Handle]]:
        """By their ids: each one's path, and the tensor, which keeps the id its own."""
        places = Writes(self._roots, may_count=True).places
        return {id(place.value): (place.path, place.value) for place in places if is_a(place.value, _core.Handle)}

    def _check_places(self, *, by_name_only: bool = False) -> None:
        if self._state and (path := self._state.change(self._roots, by_name_only=by_name_only)):
            self._found(f"changed {path}", _KEEP_IT_LOCAL)

    def _found(self, action: str, remedy: str) -> None:
        self._conflict = self._conflict or (action, remedy)
        if self.overlap:
            raise RuntimeError(
                f"a call of map {action} while others were under way, so the results could differ from those of "
                f"a loop: {remedy}, or use a loop"
            )
