"""How training says what it is doing."""

import logging


class Reporter:
    """Sends each line to the logger `plait`. The command line has a subclass that prints, and shows progress."""

    def say(self, line: str) -> None:
        logging.getLogger("plait").info("%s", line)

    def advance(self, epoch: int, spent: float, speed: float, seconds_left: float) -> None:
        """Called after each step, with the share of the budget that is spent and the examples a second."""


class Silent(Reporter):
    def say(self, line: str) -> None:
        """Every rank has the same to say, so all but the first say nothing."""


def clock_time(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{seconds:02}" if hours else f"{minutes}:{seconds:02}"
