"""Stopping a decoder that says the same thing again and again.

Ids are spelt as characters, so that `re` can search them: this runs for each token of each hypothesis.
"""

import re
from collections.abc import Iterable

_LONGEST_PHRASE = 50

# A lookahead finds the run that starts at every place, also where runs overlap.
_RUN = re.compile(rf"(?= (?P<run> (?P<phrase> .{{1,{_LONGEST_PHRASE}}}? ) (?P=phrase)+ ) )", re.DOTALL | re.VERBOSE)


def most_repeats(ids: Iterable[int]) -> int:
    """How often any one token or phrase comes in a row."""
    text = "".join(map(chr, ids))
    repeats = (len(match["run"]) // len(match["phrase"]) for match in _RUN.finditer(text))
    return max(repeats, default=1)


class LoopGuard:
    """Lets a token or a phrase come `most` times in a row."""

    def __init__(self, most: int) -> None:
        self._nearly_one_too_many = re.compile(
            rf"""
            (?P<rest> .{{0,{_LONGEST_PHRASE - 1}}}? )    # A phrase has been begun, and lacks only its last token.
            (?P<last> . ) (?P=rest)                      # Before that, it came whole once,
            (?: (?P=last) (?P=rest) ){{{most - 1}}}      # and as many more times as it may.
            """,
            re.DOTALL | re.VERBOSE,
        )

    def forbidden(self, latest_first: str) -> int | None:
        """The token that would complete one repeat too many."""
        match = self._nearly_one_too_many.match(latest_first)
        return ord(match["last"]) if match else None
