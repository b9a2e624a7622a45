"""Standard output and standard error. Nothing that a file says may command the terminal."""

import io
import logging
import os
import stat
import sys
from collections.abc import Iterable

from plait._errors import InputError
from plait._ranks import training_ranks


def use_utf8() -> None:
    """Windows would write messages to a file or a pipe in a code page, which lacks most letters."""
    for stream in sys.stdout, sys.stderr:
        if os.name == "nt" and isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def write(text: str, end: str = "\n") -> None:
    """A line of a command's result, in UTF-8 whatever the locale. It is exact, unless a terminal is to show it."""
    from plait.formats._messages import printable
    from plait.formats._writing import naming

    with naming("standard output"):
        shown = printable(text) if sys.stdout.isatty() else text
        sys.stdout.buffer.write(f"{shown}{end}".encode(errors="backslashreplace"))
        sys.stdout.buffer.flush()


def write_pieces(pieces: Iterable[str]) -> str:
    """A line that is shown as it is made. It also gives the whole."""
    written = []
    for piece in pieces:
        write(piece, end="")
        written.append(piece)
    write("")
    return "".join(written)


def say(line: str) -> None:
    from plait.formats._messages import on_one_line

    print(on_one_line(line), file=sys.stderr, flush=True)


def check_apart_from(sources: Iterable[object]) -> None:
    """Refuses to write to a file that is being read, as `predict in.txt >> in.txt` would without end."""
    from plait.formats._writing import is_among

    if stat.S_ISREG((output := os.fstat(1)).st_mode) and is_among(output, sources):
        raise InputError("standard output goes to a file that is being read; send it to another")


class _Saying(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if training_ranks.get().is_first:
            say(record.getMessage())


def show_warnings() -> None:
    """What a reader has to say of a file, such as that it left a row out."""
    logging.getLogger("plait").handlers = [_Saying(logging.WARNING)]


def show_progress(name: str) -> None:
    """All that this logger says."""
    logger = logging.getLogger(name)
    logger.handlers, logger.propagate = [_Saying()], False
    logger.setLevel(logging.INFO)
