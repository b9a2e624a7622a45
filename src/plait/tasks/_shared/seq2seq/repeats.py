"""Stopping a decoder that says the same thing again and again. Ids are spelt as characters, for `re` to search."""

import re
from collections.abc import Iterable

_REPEATED = re.compile(r"(?=((.{1,50}?)\2+))", re.DOTALL)


def most_repeats(ids: Iterable[int]) -> int:
    """How often any one token or phrase comes in a row."""
    return max((len(run) // len(phrase) for run, phrase in _REPEATED.findall("".join(map(chr, ids)))), default=1)


class LoopGuard:
    """Lets a token or a phrase come `most` times in a row."""

    def __init__(self, most: int) -> None:
        self._all_but_the_last = re.compile(rf"(.{{0,49}}?)(.)(?:\1\2){{{most - 1}}}\1", re.DOTALL)

    def forbidden(self, latest_first: str) -> int | None:
        """The token that would complete one repeat too many."""
        match = self._all_but_the_last.match(latest_first)
        return ord(match[2]) if match else None
