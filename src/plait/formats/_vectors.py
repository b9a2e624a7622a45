"""Word vectors: GloVe text, word2vec text and binary, and fastText `.vec`.

Text and binary files start alike, so all are read as bytes, and only their words are decoded.
"""

import codecs
import itertools
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from plait.formats._lines import LONGEST_LINE, open_bytes
from plait.formats._messages import emptiness, mistake, refusal
from plait.formats._paths import FilePath, name_of
from plait.formats._writing import replacing

MOST_DIMENSIONS = 100_000

_HEADER = re.compile(rb"\s*(\d{1,18})[ \t]+(\d{1,18})[ \t]*(?:\r*\n|\r|\Z)")  # The number of words, and of dimensions.
_FASTTEXT_MODEL = (793712314).to_bytes(4, "little")  # How its .bin and .ftz start.
_ENDS_IN_LATIN_1 = re.compile(rb"[\x00-\x7f]+[\xe0-\xff]")
_NOT_UTF_8 = "the word is not UTF-8; save the vectors in that encoding"
_BYTES_AT_ONCE = 2**20
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1f]")

Line = tuple[int, bytes]
Row = tuple[int, bytes, NDArray[np.float32]]  # A line's number, its word and its vector.


class WordVectors(NamedTuple):
    """Row `i` of `vectors`, which is `[words, dimensions]`, belongs to `words[i]`."""

    words: list[str]
    vectors: NDArray[np.float32]


def read_vectors(path: FilePath) -> WordVectors:
    """Reads word vectors in any of the usual forms, with or without a header. The words must be UTF-8.

    One that its trainer cut off in the middle of a character is skipped, with a warning to the logger `plait`.
    """
    words, numbers, cut = [], bytearray(), list[Line]()
    with open_bytes(path) as stream, np.errstate(over="ignore"):
        promised, rows = _rows(stream, path)
        for line, word, vector in rows:
            if not np.isfinite(vector).all():
                raise mistake(path, line, "the vector holds a number that is not finite")
            try:
                words.append(word.decode())
                numbers += vector.tobytes()
            except UnicodeDecodeError as error:
                if error.reason != "unexpected end of data":
                    raise mistake(path, line, _NOT_UTF_8) from None
                cut.append((line, word))
    if promised is not None and promised != (found := len(words) + len(cut)):
        raise refusal(path, f"the header promises {promised:,} vectors, but there are {found:,}")
    if cut:
        _report_cut_words(path, cut, words)
    if not words:
        raise emptiness(path, "a word and its numbers on each line")
    return WordVectors(words, np.frombuffer(numbers, np.float32).reshape(len(words), -1))


def _report_cut_words(path: FilePath, cut: list[Line], whole: list[str]) -> None:
    """`café` in Latin-1 looks cut too, so that is refused unless some word shows that the file is UTF-8."""
    first_line, _ = cut[0]
    if all(map(str.isascii, whole)) and all(_ENDS_IN_LATIN_1.fullmatch(word) for _, word in cut):
        raise mistake(path, first_line, _NOT_UTF_8)
    others = f", and {len(cut) - 1:,} more" if len(cut) > 1 else ""
    logging.getLogger("plait").warning(
        f"{name_of(path)}, line {first_line}: skipped a word that is cut off in the middle of a character{others}."
    )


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
    """A model of fastText counts, so that reading it says what it is."""
    start = start.removeprefix(codecs.BOM_UTF8).lstrip()
    if start.startswith(_FASTTEXT_MODEL) or _HEADER.match(start):
        return True
    return bool(start) and _numbers_at_cut_end(start.splitlines()[0]) > 1


def word2vec_format(start: bytes) -> str | None:
    """`text` or `binary`, if a file starts as one that `write_vectors` wrote."""
    if not (header := _HEADER.match(start)) or not (rows := start[header.end() :]):
        return None
    if _is_binary(rows[:4096]):
        return "binary"
    return "text" if _numbers_at_end(rows.splitlines()[0]) == int(header[2]) > 0 else None


def _rows(stream: BinaryIO, path: FilePath) -> tuple[int | None, Iterable[Row]]:
    """The number of rows that the header promises, if there is one, and the rows."""
    start = stream.read(_BYTES_AT_ONCE).removeprefix(codecs.BOM_UTF8)
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise mistake(path, 1, "the text is not UTF-8; save the vectors in that encoding")
    if start.startswith(_FASTTEXT_MODEL):
        raise refusal(
            path, "this is a fastText model, which plait cannot read; give its word vectors, the file in .vec"
        )

    if not (header := _HEADER.match(start)):
        lines = _lines(start, stream, 1, path)
        sample = list(itertools.islice(lines, 100))
        if (dimensions := _usual_dimensions(sample)) > MOST_DIMENSIONS:
            raise mistake(path, sample[0][0], f"a vector has more than the limit of {MOST_DIMENSIONS:,} dimensions")
        return None, _text_rows(itertools.chain(sample, lines), dimensions, path)

    count, dimensions = map(int, header.groups())
    number, start = len(header[0].splitlines()), start[header.end() :]
    if not 0 < dimensions <= MOST_DIMENSIONS:
        raise mistake(path, number, f"the header gives {dimensions:,} dimensions; expected 1 to {MOST_DIMENSIONS:,}")
    if _is_binary(start[:4096]):
        return count, _binary_rows(start, stream, dimensions, path)
    return count, _text_rows(_lines(start, stream, number + 1, path), dimensions, path)


def _is_binary(start: bytes) -> bool:
    """Whether these rows hold raw floats. Control bytes give them away, unless there are only a few."""
    if _CONTROL_BYTE.search(start):
        return True
    return not start.isascii() and not any(map(_numbers_at_cut_end, start.splitlines()))


def _lines(start: bytes, stream: BinaryIO, number: int, path: FilePath) -> Iterator[Line]:
    """The lines that are not blank, of `start` and then of the stream. They end in LF, CRLF or CR."""
    pending = start
    while pending:
        more = stream.read(_BYTES_AT_ONCE)
        lines = pending.splitlines(keepends=True)
        if len(lines[0]) > LONGEST_LINE:
            raise mistake(path, number, f"the line is longer than the limit of {LONGEST_LINE:,} bytes")
        pending = lines.pop() + more if more else b""  # The last one may go on, if only from CR to LF.
        yield from (numbered for numbered in enumerate(lines, number) if not numbered[1].isspace())
        number += len(lines)


def _numbers_at_cut_end(line: bytes) -> int:
    return _numbers_at_end(line.rstrip(b"-+.eE"))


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
        elif len(pending) < LONGEST_LINE and (more := stream.read(_BYTES_AT_ONCE)):
            pending += more
        elif pending.strip():
            raise refusal(path, f"binary vector {number:,} is cut short; the file is damaged")
        else:
            return
