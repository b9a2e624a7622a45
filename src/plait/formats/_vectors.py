"""Word vectors: GloVe text, word2vec text and binary, and fastText `.vec`.

Text and binary files start alike, so all are read as bytes, and only their words are decoded.
"""

import codecs
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from plait.formats._text import LONGEST_LINE, FilePath, emptiness, mistake, open_bytes, refusal
from plait.formats._writing import replacing

MOST_DIMENSIONS = 100_000

_HEADER = re.compile(rb"\s*(\d{1,18})\s+(\d{1,18})\s*")  # The number of words, and of dimensions.
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1f]")

Line = tuple[int, bytes]
Row = tuple[int, bytes, NDArray[np.float32]]  # A line's number, its word and its vector.


class WordVectors(NamedTuple):
    """Row `i` of `vectors`, which is `[words, dimensions]`, belongs to `words[i]`."""

    words: list[str]
    vectors: NDArray[np.float32]


def read_vectors(path: FilePath) -> WordVectors:
    """Reads word vectors in any of the usual forms, with or without a header. The words must be UTF-8."""
    words, numbers = [], bytearray()
    with open_bytes(path) as stream, np.errstate(over="ignore"):
        promised, rows = _rows(stream, path)
        for line, word, vector in rows:
            if not np.isfinite(vector).all():
                raise mistake(path, line, "the vector holds a number that is not finite")
            try:
                words.append(word.decode())
            except UnicodeDecodeError:
                raise mistake(path, line, "the word is not UTF-8; save the vectors in that encoding") from None
            numbers += vector.tobytes()
    if promised is not None and promised != len(words):
        raise refusal(path, f"the header promises {promised:,} vectors, but there are {len(words):,}")
    if not words:
        raise emptiness(path, "a word and its numbers on each line")
    return WordVectors(words, np.frombuffer(numbers, np.float32).reshape(len(words), -1))


def write_vectors(path: FilePath, vectors: WordVectors, *, binary: bool) -> None:
    """In word2vec's form, where a space ends a word. So white space in one becomes `_`; repeats are left out."""
    rows: dict[bytes, int] = {}
    for row, word in enumerate(vectors.words):
        rows.setdefault(re.sub(rb"\s", b"_", word.encode(errors="backslashreplace")) or b"_", row)
    numbers = b" ".join([b"%.9g"] * vectors.vectors.shape[1])  # Nine digits give every float32 back exactly.
    with replacing(path) as stream:
        stream.write(b"%d %d\n" % (len(rows), vectors.vectors.shape[1]))
        for spelling, row in rows.items():
            vector = vectors.vectors[row].astype("<f4")
            stream.write(b"%b %b\n" % (spelling, vector.tobytes() if binary else numbers % tuple(vector.tolist())))


def starts_like_vectors(start: bytes) -> bool:
    first = start.removeprefix(codecs.BOM_UTF8).lstrip().partition(b"\n")[0]
    return bool(_HEADER.fullmatch(first)) or _numbers_at_end(first.rstrip(b"-+.eE")) > 1  # A number may be cut short.


def _rows(stream: BinaryIO, path: FilePath) -> tuple[int | None, Iterable[Row]]:
    """The number of rows that the header promises, if there is one, and the rows."""
    first = stream.readline(LONGEST_LINE)
    if first.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise mistake(path, 1, "the text is not UTF-8; save the vectors in that encoding")
    number, first = 1, first.removeprefix(codecs.BOM_UTF8)
    while first.isspace():
        number, first = number + 1, stream.readline(LONGEST_LINE)

    if not (header := _HEADER.fullmatch(first)):
        lines = _lines(first, stream, number, path)
        sample = list(itertools.islice(lines, 100))
        if (dimensions := _usual_dimensions(sample)) > MOST_DIMENSIONS:
            raise mistake(path, number, f"a vector has more than the limit of {MOST_DIMENSIONS:,} dimensions")
        return None, _text_rows(itertools.chain(sample, lines), dimensions, path)

    count, dimensions = map(int, header.groups())
    if not 0 < dimensions <= MOST_DIMENSIONS:
        raise mistake(path, number, f"the header gives {dimensions:,} dimensions; expected 1 to {MOST_DIMENSIONS:,}")
    start = stream.read(4096) + stream.readline(LONGEST_LINE)
    if _is_binary(start):
        return count, _binary_rows(start, stream, dimensions, path)
    return count, _text_rows(_lines(start, stream, number + 1, path), dimensions, path)


def _is_binary(start: bytes) -> bool:
    """Whether these rows hold raw floats. Control bytes give them away, unless there are only a few."""
    if _CONTROL_BYTE.search(start):
        return True
    return not start.isascii() and not any(map(_numbers_at_end, start.split(b"\n")))


def _lines(start: bytes, stream: BinaryIO, first_number: int, path: FilePath) -> Iterator[Line]:
    """The lines that are not blank, of `start` and then of the stream."""
    rest = iter(lambda: stream.readline(LONGEST_LINE), b"")
    for number, line in enumerate(itertools.chain(start.removesuffix(b"\n").split(b"\n"), rest), first_number):
        if len(line) >= LONGEST_LINE:
            raise mistake(path, number, f"the line is longer than the limit of {LONGEST_LINE:,} bytes")
        if b"\r" in line.strip():
            raise mistake(path, number, "a carriage return is inside the line; end lines with LF or CRLF")
        if line.strip():
            yield number, line


def _numbers_at_end(line: bytes) -> int:
    """How many numbers end a line, leaving at least one field for the word."""
    fields = line.split()[1:]
    for count, text in enumerate(reversed(fields)):
        try:
            float(text)
        except ValueError:
            return count
    return len(fields)


def _usual_dimensions(sample: list[Line]) -> int:
    """The width that most rows have, since any one of them may be short, or have a word such as `route 66`."""
    widths = Counter(_numbers_at_end(line) for _, line in sample)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _text_rows(lines: Iterable[Line], dimensions: int, path: FilePath) -> Iterator[Row]:
    for number, line in lines:
        word, *fields = line.strip().rsplit(None, dimensions)
        try:
            vector = np.array(fields, np.float32)
        except ValueError:
            vector = np.empty(0, np.float32)
        if not 0 < len(vector) == dimensions:
            expected = f"a word and {dimensions or 'its'} numbers"
            raise mistake(path, number, f"expected {expected}, but the line ends in {_numbers_at_end(line)}")
        yield number, word, vector


def _binary_rows(start: bytes, stream: BinaryIO, dimensions: int, path: FilePath) -> Iterator[Row]:
    """A row is a word, a space and little-endian floats. Some writers add a line feed."""
    pending, number = bytearray(start), 1
    while True:
        space = pending.find(b" ")
        end = space + 1 + 4 * dimensions
        if space >= 0 and end <= len(pending):
            number += 1
            yield number, bytes(pending[:space].lstrip(b"\n")), np.frombuffer(pending[space + 1 : end], "<f4")
            del pending[:end]
        elif len(pending) < LONGEST_LINE and (more := stream.read(2**20)):
            pending += more
        elif pending.strip():
            raise refusal(path, f"binary vector {number:,} is cut short; the file is damaged")
        else:
            return
