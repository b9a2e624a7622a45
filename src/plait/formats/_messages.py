"""Refusals that name their place, and users' text in a form that is safe to show."""

import re
from collections.abc import Iterable

from plait._errors import InputError
from plait.formats._paths import FilePath, name_of

_CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def refusal(path: FilePath, cause: str) -> InputError:
    return InputError(f"{name_of(path)}: {cause}")


def emptiness(path: FilePath, expected: str) -> InputError:
    return refusal(path, f"it is empty; expected {expected}")


def mistake(path: FilePath, line: int, cause: str) -> InputError:
    return InputError(f"{name_of(path)}, line {line}: {cause}")


def too_many_words(path: FilePath, line: int, limit: int) -> InputError:
    return mistake(path, line, f"the sentence that starts here has more than the limit of {limit:,} words; divide it")


def quoted(text: str) -> str:
    """A user's text as a message shows it: short, on one line, and with no control characters."""
    return repr(text[:40]) + ("..." if len(text) > 40 else "")


def listing(items: Iterable[str], most: int) -> str:
    """The first of them, and how many more there are."""
    items = list(items)
    return ", ".join(items if len(items) <= most else [*items[:most], f"and {len(items) - most:,} more"])


def printable(text: str) -> str:
    """With an escape such as `\\x1b` for each character that would command a terminal, and not be shown."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def on_one_line(text: str) -> str:
    return printable(text).replace("\t", " ").replace("\n", " ")
