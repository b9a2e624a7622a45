"""What is switched on. The modes live in a context variable, so each thread and each call of `map` has its own."""

from __future__ import annotations

import itertools
import operator
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from plait import _core
from plait._engine.ir.calls import Precision

if TYPE_CHECKING:
    from greenlet import greenlet

    from plait._engine.runtime.profiling import Profile
    from plait._engine.tracing.interpreter import Interpreter

_WORD = 2**64 - 1


def mix(state: int, word: int) -> int:
    """The core's hash of two 64-bit words."""
    state = ((state ^ word) * 0xBF58476D1CE4E5B9 + 0x9E3779B97F4A7C15) & _WORD
    state = ((state ^ state >> 31) * 0x94D049BB133111EB) & _WORD
    return state ^ state >> 29


class Stream:
    """A source of keys for dropout masks, and of initial weights."""

    def __init__(self, seed: int) -> None:
        self.restart(seed)

    def restart(self, seed: int) -> None:
        self._seed = seed & _WORD
        # Keys are far apart, because a block adds a small salt to its key for each of its masks.
        self.draw = itertools.count(mix(0, self._seed) >> 2, 1 << 20).__next__
        vars(self).pop("generator", None)

    @cached_property
    def generator(self) -> np.random.Generator:
        return np.random.default_rng(self._seed)


class Modes(NamedTuple):
    """The core reads the first six fields by position."""

    gradients: bool
    batched: bool
    interpreter: Interpreter | None  # None when ops are recorded by the core
    stream: Stream
    profile: Profile | None
    precision: Precision = Precision.FLOAT32
    map_call: greenlet | None = None  # the one that is running


modes = ContextVar("modes", default=Modes(True, True, None, Stream(int.from_bytes(os.urandom(8))), None))  # noqa: B039


@contextmanager
def switched(**changes: Any) -> Iterator[None]:
    before = {name: getattr(modes.get(), name) for name in changes}
    modes.set(modes.get()._replace(**changes))
    try:
        yield
    finally:
        modes.set(modes.get()._replace(**before))


def no_grad() -> AbstractContextManager[None]:
    """A context in which tensors remember nothing of where they came from, so they need less memory."""
    return switched(gradients=False)


def unbatched() -> AbstractContextManager[None]:
    """A context whose ops each run in a step of their own: the same values, more slowly."""
    return switched(batched=False)


def seed(n: int) -> None:
    """Fix the initial weights and the dropout masks and random tensors that follow."""
    modes.get().stream.restart(operator.index(n))


def generator() -> np.random.Generator:
    return modes.get().stream.generator


def set_threads(n: int) -> None:
    """Share tall steps, weight gradients and updates among `n` threads. The default is one for each core."""
    if not 1 <= operator.index(n) <= _core.MAX_THREADS:
        raise ValueError(f"the number of threads must be from 1 to {_core.MAX_THREADS}, not {n}")
    _core.set_threads(int(n))


@contextmanager
def own_seed_and_threads() -> Iterator[None]:
    """A context in which seeding, drawing and `set_threads` leave the caller's stream and thread count alone."""
    threads = _core.thread_count()
    try:
        with switched(stream=Stream(int.from_bytes(os.urandom(8)))):
            yield
    finally:
        _core.set_threads(threads)


def core_numbers() -> list[int]:
    """Those that this process may run on."""
    return sorted(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1))


def usable_cores() -> int:
    return len(core_numbers())
