"""Files to bytes, and bytes to numbered lines: what every reader starts from."""

import io
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from xopen import xopen

from plait._errors import InputError

if TYPE_CHECKING:
    from typing_extensions import TypeIs

FilePath = str | os.PathLike[str]

LONGEST_LINE = 16 * 2**20
MOST_WORDS = 100_000  # In a sentence.

_NAME_THE_ENCODING = "name its encoding with --encoding, such as cp1252 or utf-16"
_STRAIGHT = str.maketrans("‘’‚“”„", "'''\"\"\"")


def is_path(data: object) -> "TypeIs[FilePath]":
    return isinstance(data, str | os.PathLike)


def name_of(path: FilePath) -> str:
    """What messages call the file."""
    return "standard input" if path == "-" else os.fspath(path)


def suffix_of(path: FilePath) -> str:
    """The one before any of compression, in lower case."""
    return Path(re.sub(r"\.(gz|bz2|xz|zst)$", "", os.fspath(path).lower())).suffix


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


def first_places(words: Iterable[str], start: int = 0) -> dict[str, int]:
    """Each word's number. Of one that is listed twice, the first counts."""
    return {word: place for place, word in reversed(list(enumerate(words, start)))}


def composed(word: str) -> str:
    """The one spelling that composed and decomposed accents share."""
    return unicodedata.normalize("NFC", word)


def straightened(text: str) -> str:
    """`composed`, and with straight quotation marks and apostrophes, since word processors curl them unasked."""
    return text if text.isascii() else composed(text).translate(_STRAIGHT)


@contextmanager
def open_bytes(path: FilePath) -> Iterator[BinaryIO]:
    """Opens a file, compressed or not, or standard input for `-`. A failure to open or read it is an `InputError`."""
    try:
        with xopen(path, "rb", threads=0) as stream:
            if suffix_of(path) in (".zip", ".tar", ".tgz"):
                raise refusal(path, "this is an archive; unpack it, and name a file or folder from it")
            yield stream
    except IsADirectoryError:
        raise refusal(path, "this is a folder; name a file in it") from None
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Each decompressor has an error class of its own.
        cause = getattr(error, "strerror", None) or f"the file is damaged or cut short ({error})"
        raise refusal(path, cause) from error


def read_pieces(
    path: FilePath, encoding: str, longest: int, *, running: bool = False, if_undecodable: str = _NAME_THE_ENCODING
) -> Iterator[tuple[int, str]]:
    """Yields each line with its number and its LF, less any byte-order mark; one past `longest` comes in pieces.

    Nothing but LF ends a line. So a file with CR alone is refused, unless its text is `running`, and it does not matter
    where lines end.
    """
    with open_bytes(path) as stream:
        try:
            text = io.TextIOWrapper(stream, encoding, newline="\n")
        except LookupError:
            raise InputError(f"{quoted(encoding)} is not an encoding; try utf-8, utf-16, cp1252 or latin-1") from None
        number = 1
        try:
            while piece := text.readline(longest):
                if number == 1 and not running and not piece.endswith("\n") and "\r" in piece.strip():
                    raise mistake(path, number, "the lines end in CR alone; save the file with LF or CRLF line ends")
                yield number, piece.removeprefix("\ufeff")
                number += piece[-1] == "\n"
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):  # A block is decoded at once: count its lines before the fault.
                number += error.object.count(b"\n", 0, error.start)
            raise mistake(path, number, f"the text is not {encoding}; {if_undecodable}") from None


def read_lines(
    path: FilePath, encoding: str, *, running: bool = False, if_undecodable: str = _NAME_THE_ENCODING
) -> Iterator[tuple[int, str]]:
    """Yields each line with its number, less its LF or CRLF."""
    for number, line in read_pieces(path, encoding, LONGEST_LINE + 2, running=running, if_undecodable=if_undecodable):
        if len(line) > LONGEST_LINE:
            raise mistake(path, number, f"the line is longer than the limit of {LONGEST_LINE:,} characters")
        yield number, line.removesuffix("\n").removesuffix("\r")
