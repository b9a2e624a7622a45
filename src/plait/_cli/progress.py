"""Training's progress on standard error: a bar in a terminal, and plain lines in a log."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from plait._cli.streams import say
from plait._training.reporter import Reporter, clock_time
from plait.formats._messages import on_one_line

_SECONDS_BETWEEN_LINES = 30


@contextmanager
def progress(bar: bool = True) -> Iterator[Reporter]:
    if not bar or not sys.stderr.isatty():
        yield _Lines()
        return
    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    with Progress(BarColumn(), TextColumn("{task.description}"), console=console, transient=True) as display:
        yield _Bar(display)


class _Lines(Reporter):
    def __init__(self) -> None:
        self.last_line = time.monotonic()

    def say(self, line: str) -> None:
        say(line)
        self.last_line = time.monotonic()

    def advance(self, epoch: int, spent: float, speed: float, seconds_left: float) -> None:
        if time.monotonic() - self.last_line >= _SECONDS_BETWEEN_LINES:
            self.say(_status(epoch, spent, speed, seconds_left))


class _Bar(Reporter):
    def __init__(self, bar: Progress) -> None:
        self.bar, self.row = bar, bar.add_task("reading", total=None)

    def say(self, line: str) -> None:
        self.bar.console.print(on_one_line(line))

    def advance(self, epoch: int, spent: float, speed: float, seconds_left: float) -> None:
        self.bar.update(self.row, total=1, completed=spent, description=_status(epoch, spent, speed, seconds_left))


def _status(epoch: int, spent: float, speed: float, seconds_left: float) -> str:
    return f"epoch {epoch}  {spent:.0%} of the budget  {speed:,.0f}/s  {clock_time(seconds_left)} left"
