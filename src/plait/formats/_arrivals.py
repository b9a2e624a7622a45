"""Working on what has arrived, when the input is a pipe or a terminal.

Readers are chains of generators, and several links gather items before they pass any on. Each of those pulls its items
in a greenlet. When the input has nothing to give, it pauses: every link, from the innermost out, then passes on what it
holds, and only after that does the read wait.
"""

import io
import itertools
import math
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from typing import Any, BinaryIO, TypeVar

from greenlet import getcurrent, greenlet

from plait._system import has_arrived

Item = TypeVar("Item")

_PATIENCE = 0.05  # Seconds. A program that is only a little slower than plait does not make its groups small.


class _Gatherer(greenlet):
    """It switches to its parent with whether the input has paused."""


def groups_of(
    items: Iterable[Item], longest: int, size: Callable[[Item], int] = lambda item: 0, largest: float = math.inf
) -> Iterator[list[Item]]:
    """Lists of `longest` items, or of fewer if their sizes add up to `largest`."""
    group, total = [], 0
    for item in items:
        group.append(item)
        total += size(item)
        if len(group) == longest or total >= largest:
            yield group
            group, total = [], 0
    if group:
        yield group


def arriving_groups(
    items: Iterable[Item], longest: int, size: Callable[[Item], int] = lambda item: 0, largest: float = math.inf
) -> Iterator[list[Item]]:
    """As `groups_of`, but a pause in the input ends a group too."""
    source, group = iter(items), list[Item]()

    def gather() -> None:
        total = 0
        for item in source:
            total = size(item) + (total if group else 0)
            group.append(item)
            if len(group) == longest or total >= largest:
                _pass_on(paused=False)

    gatherer = _Gatherer(gather)
    gatherer.gr_context = getcurrent().gr_context
    while not gatherer.dead:
        gatherer.parent = getcurrent()
        paused = gatherer.switch()
        if group:
            yield group.copy()
            group.clear()
        if paused:
            _pass_on(paused=True)


def sampled(items: Iterable[Item], count: int) -> tuple[list[Item], Iterator[Item]]:
    """The first `count` items, and then all the items. Under `arriving_groups`, a pause ends the sample."""
    if isinstance(getcurrent(), _Gatherer):
        rest = arriving_groups(items, count)
        sample = next(rest, [])
        return sample, itertools.chain(sample, itertools.chain.from_iterable(rest))
    source = iter(items)
    sample = list(itertools.islice(source, count))
    return sample, itertools.chain(sample, source)


def _pass_on(paused: bool) -> None:
    if isinstance(gatherer := getcurrent(), _Gatherer) and gatherer.parent is not None:
        gatherer.parent.switch(paused)


class Arriving(io.RawIOBase):
    """A stream that pauses before a read that would wait."""

    def __init__(self, stream: BinaryIO) -> None:
        self.stream: Any = stream
        self.may_wait = not stat.S_ISREG(os.fstat(stream.fileno()).st_mode)
        self.has_started = False  # Its first bytes have been waited for already, to tell whether it is compressed.

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self.may_wait and self.has_started and not has_arrived(self.stream, _PATIENCE):
            _pass_on(paused=True)
        self.has_started = True
        block = self.stream.read1(len(buffer))
        buffer[: len(block)] = block
        return len(block)
