"""Files to bytes, and bytes to numbered lines: what every reader starts from."""

import io
import itertools
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import BinaryIO

from xopen import xopen

from plait._errors import InputError
from plait.formats._arrivals import Arriving, sampled
from plait.formats._messages import mistake, quoted, refusal
from plait.formats._paths import FilePath, is_frame, suffix_of

Line = tuple[int, str]  # Its number, from 1, and its text.
LONGEST_LINE = 16 * 2**20
PIECE = 4_096
_BLOCK, _PIECES_SAMPLED = 2**16, 200
_LONE_CR = re.compile(r"\r(?=[^\r\n])")
_NAME_THE_ENCODING = "name its encoding with --encoding, such as cp1252 or utf-16"


@contextmanager
def open_bytes(path: FilePath) -> Iterator[BinaryIO]:
    """Opens a file, compressed or not, or standard input for `-`. A failure to open or read it is an `InputError`."""
    if is_frame(path):
        raise InputError("this task does not read a table; give it a list, such as one of the table's columns")
    if path != "-" and os.path.isdir(path):
        raise refusal(path, "this is a folder; name a file in it")
    try:
        with xopen(path, "rb", threads=0) as stream:
            if suffix_of(path) in (".zip", ".tar", ".tgz"):
                raise refusal(path, "this is an archive; unpack it, and name a file or folder from it")
            yield stream
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Each decompressor has an error class of its own.
        cause = getattr(error, "strerror", None) or f"the file is damaged or cut short ({error})"
        raise refusal(path, cause) from error


def read_pieces(path: FilePath, encoding: str, if_undecodable: str = _NAME_THE_ENCODING) -> Iterator[Line]:
    """Yields each line with its number and its LF, less any byte-order mark. A long one comes in pieces."""
    with open_bytes(path) as stream:
        buffered = io.BufferedReader(Arriving(stream), _BLOCK)
        try:
            text = io.TextIOWrapper(buffered, encoding, newline=_newline(buffered.peek().decode(encoding, "ignore")))
        except LookupError:
            raise InputError(f"{quoted(encoding)} is not an encoding; try utf-8, utf-16, cp1252 or latin-1") from None
        number, starts = 1, True
        try:
            while piece := text.readline(PIECE):
                yield number, piece.removeprefix("\ufeff") if starts else piece
                number += (starts := piece[-1] == "\n")
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):  # A block is decoded at once: count its lines before the fault.
                number += len(error.object[: error.start + 1].splitlines()) - 1
            raise mistake(path, number, f"the text is not {encoding}; {if_undecodable}") from None


def _newline(start: str) -> str | None:
    """A CR alone ends a line only in a file where that is usual. Elsewhere it is a stray, and part of its line."""
    return None if len(_LONE_CR.findall(start)) > start.count("\n") else "\n"


def lines_in(pieces: Iterable[Line], path: FilePath) -> Iterator[Line]:
    """Yields each whole line with its number, less its line end."""
    number, held = 0, list[str]()
    for number, piece in pieces:
        if not piece.endswith("\n"):
            held.append(piece)
            if len(held) > LONGEST_LINE // PIECE:
                raise mistake(path, number, f"the line is longer than the limit of {LONGEST_LINE:,} characters")
        elif held:
            yield number, "".join([*held, piece]).rstrip("\r\n")
            held.clear()
        else:
            yield number, piece.rstrip("\r\n")
    if held:
        yield number, "".join(held).rstrip("\r")


def read_lines(path: FilePath, encoding: str = "utf-8") -> Iterator[Line]:
    """Yields the number and the text of each line of a file, compressed or not, or of standard input for `-`."""
    return lines_in(read_pieces(path, encoding), path)


class TextFile:
    """A file or a pipe, whose `start` may be looked at before it is read, once, as `pieces` or as `lines()`."""

    def __init__(self, path: FilePath, encoding: str) -> None:
        self.path = path
        sample, self.pieces = sampled(read_pieces(path, encoding), _PIECES_SAMPLED)
        self._sampled = len(sample)
        self.start = list(lines_in(sample, path))  # The last of them may be cut short.

    def wait_for_more(self) -> None:
        """Adds to `start` what a pipe brings next."""
        seen = list(itertools.islice(self.pieces, self._sampled))
        more, rest = sampled(self.pieces, _PIECES_SAMPLED)
        self.pieces, self._sampled = itertools.chain(seen, rest), len(seen) + len(more)
        self.start = list(lines_in([*seen, *more], self.path))

    def lines(self) -> Iterator[Line]:
        return lines_in(self.pieces, self.path)

    def first(self) -> Line:
        """The first line that is not blank, stripped."""
        return next(((number, line.strip()) for number, line in self.start if line.strip()), (1, ""))
