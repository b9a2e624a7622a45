"""Back-off n-gram models, and the ARPA files that KenLM and SRILM keep them in."""

import array
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from plait._arrays import Array
from plait._errors import InputError
from plait.formats._lines import lines_in, read_pieces
from plait.formats._messages import mistake, quoted, refusal
from plait.formats._paths import FilePath
from plait.formats._writing import replacing

UNKNOWN, END = 0, 1
MARKS = ["<unk>", "</s>"]
UNKNOWN_MARKS = ("<unk>", "<UNK>")
START_MARK, SPACE_MARK = "<s>", "<space>"
HIGHEST_ORDER = 30

_BY_CHARACTERS = "# tokens: characters"
_NEVER, _NEVER_UNKNOWN = -99.0, -100.0  # The log10 probabilities of <s>, and of <unk> in a file that lacks it.
_COUNT = re.compile(r"ngram\s+(\d{1,9})\s*=\s*(\d{1,18})")
_ROWS_AT_ONCE = 100_000


class Table(NamedTuple):
    """The n-grams of one length, sorted by key.

    A key is `context * width + word`. The context is the row of the first n - 1 words in the table before, and the
    width is the length of the first table, whose rows are the words themselves and last `<s>`.
    """

    keys: Array
    log10s: Array
    backoffs: Array  # The last table has none.

    def find(self, contexts: Array, words: Array, width: int) -> Array:
        """The row of each n-gram, or -1 if it is not there, as it is not after a context of -1."""
        if not len(self.keys):
            return np.full(len(words), -1)
        keys = contexts.astype(np.int64) * width + words
        rows = np.minimum(self.keys.searchsorted(keys), len(self.keys) - 1)
        return np.where(self.keys[rows] == keys, rows, -1)


class Arpa(NamedTuple):
    words: list[str]  # They start with the MARKS, and lack <s>.
    tables: list[Table]
    by_characters: bool


def starts_like_arpa(start: bytes) -> bool:
    return re.search(rb"(^|\n|\xef\xbb\xbf)[ \t]*\\data\\", start) is not None


def write_arpa(path: FilePath, arpa: Arpa) -> None:
    words = np.array([SPACE_MARK if word == " " else word for word in [*arpa.words, START_MARK]], object)
    heading = [_BY_CHARACTERS] * arpa.by_characters + ["\\data\\"]
    heading += [f"ngram {order}={len(table.keys)}" for order, table in enumerate(arpa.tables, 1)]
    with replacing(path) as stream:
        stream.write("\n".join([*heading, ""]).encode())
        for order, table in enumerate(arpa.tables, 1):
            stream.write(f"\n\\{order}-grams:\n".encode())
            for start in range(0, len(table.keys), _ROWS_AT_ONCE):
                rows, columns = np.arange(start, min(start + _ROWS_AT_ONCE, len(table.keys))), list[Any]()
                numbers = [column[rows].tolist() for column in table[1:] if len(column)]
                for shorter in reversed(arpa.tables[:order]):
                    rows, last = np.divmod(shorter.keys[rows], len(words))
                    columns.insert(0, words[last].tolist())
                form = "\t".join(["%.8g", " ".join(["%s"] * order), "%.8g"][: 1 + len(numbers)]) + "\n"
                lines = map(form.__mod__, zip(numbers[0], *columns, *numbers[1:], strict=True))
                stream.write("".join(lines).encode(errors="backslashreplace"))
        stream.write(b"\n\\end\\\n")


def read_arpa(path: FilePath) -> Arpa:
    return _Reader(path).read()


class _Section(NamedTuple):
    lines: Array
    ids: Array  # [n-grams, order]
    log10s: Array
    backoffs: Array


class _Reader:
    def __init__(self, path: FilePath) -> None:
        self.path, self.number, self.line = path, 0, ""
        self.lines = self._filled_lines()
        self.ids = dict.fromkeys(UNKNOWN_MARKS, UNKNOWN) | {MARKS[END]: END, START_MARK: -1}
        self.words = list(MARKS)

    def _filled_lines(self) -> Iterator[str]:
        for number, line in lines_in(read_pieces(self.path, "utf-8", "save the ARPA file in that encoding"), self.path):
            self.number, self.line = number, line.strip(" \t")
            if self.line:
                yield self.line
        missing = "ends before \\end\\, so it is cut short" if self.has_started else "has no line \\data\\"
        raise refusal(self.path, f"the ARPA file {missing}")

    def fail(self, cause: str) -> InputError:
        return mistake(self.path, self.number, cause)

    def read(self) -> Arpa:
        self.has_started = by_characters = False
        while next(self.lines) != "\\data\\":
            by_characters |= self.line == _BY_CHARACTERS
        self.has_started, counts = True, list[int]()
        while (match := _COUNT.fullmatch(next(self.lines))) and int(match[1]) == len(counts) + 1:
            counts.append(int(match[2]))
        if not 0 < len(counts) <= HIGHEST_ORDER:
            raise self.fail(f"expected 1 to {HIGHEST_ORDER} lines such as 'ngram 1=5000' after \\data\\")

        tables: list[Table] = []
        for order, count in enumerate(counts, 1):
            section = self._section(order, count)
            table = self._table(section, tables) if tables else self._unigrams(section)
            tables.append(table if order < len(counts) else table._replace(backoffs=np.zeros(0, np.float32)))
        self._expect("\\end\\")
        words = [" " if by_characters and word == SPACE_MARK else word for word in self.words]
        return Arpa(words, tables, by_characters)

    def _expect(self, line: str) -> None:
        if self.line != line:
            raise self.fail(f"by the header, {line} comes here, but the line is {quoted(self.line)}")

    def _section(self, order: int, count: int) -> _Section:
        self._expect(f"\\{order}-grams:")
        first, id_of = self.number, self.ids.__getitem__ if order > 1 else self._add_word
        lines, ids, log10s, backoffs = array.array("q"), array.array("i"), array.array("d"), array.array("d")
        for line in self.lines:
            if line[0] == "\\":
                break
            fields = list(filter(None, line.replace("\t", " ").split(" ")))
            try:
                if not order < len(fields) <= order + 2:
                    raise ValueError
                log10s.append(float(fields[0]))
                backoffs.append(float(fields[-1]) if len(fields) == order + 2 else 0)
            except ValueError:
                words = f"{order} words" if order > 1 else "a word"
                raise self.fail(f"expected a log10 probability, {words} and perhaps a back-off weight") from None
            try:
                ids.extend(map(id_of, fields[1 : order + 1]))
            except KeyError as error:
                raise self.fail(f"{quoted(error.args[0])} is not among the 1-grams") from None
            lines.append(self.number)
        if len(lines) != count:
            raise mistake(
                self.path, first, f"the header promises {count:,} {order}-grams, but there are {len(lines):,}"
            )

        section = _Section(np.array(lines), np.array(ids).reshape(-1, order), np.array(log10s), np.array(backoffs))
        self._refuse(section.lines[~(section.log10s <= 0)], "a log10 probability must be a number of at most 0")
        self._refuse(section.lines[~(section.backoffs < -_NEVER)], "the back-off weight is not a usable number")
        section.ids[section.ids < 0] = len(self.words)
        floored = (np.maximum(column, _NEVER_UNKNOWN).astype(np.float32) for column in section[2:])
        return _Section(section.lines, section.ids, *floored)

    def _add_word(self, word: str) -> int:
        if word not in self.ids:
            self.ids[word] = len(self.words)
            self.words.append(word)
        return self.ids[word]

    def _unigrams(self, section: _Section) -> Table:
        width, ids = len(self.words) + 1, section.ids[:, 0]
        self._sorting(ids, section.lines)
        if END not in ids:
            raise refusal(self.path, "</s> is not among the 1-grams, so no line could end")
        table = Table(np.arange(width), np.full(width, _NEVER_UNKNOWN, np.float32), np.zeros(width, np.float32))
        table.log10s[ids], table.backoffs[ids] = section.log10s, section.backoffs
        return table

    def _table(self, section: _Section, shorter: list[Table]) -> Table:
        width, contexts = len(shorter[0].keys), section.ids[:, 0].astype(np.int64)
        for column, table in enumerate(shorter[1:], 1):
            contexts = table.find(contexts, section.ids[:, column], width)
        self._refuse(section.lines[contexts < 0], f"this n-gram's start is not among the {len(shorter)}-grams")
        keys = contexts * width + section.ids[:, -1]
        order = self._sorting(keys, section.lines)
        return Table(keys[order], section.log10s[order], section.backoffs[order])

    def _sorting(self, keys: Array, lines: Array) -> Array:
        order = np.argsort(keys, kind="stable")
        self._refuse(lines[order[1:][np.diff(keys[order]) == 0]], "this n-gram is listed twice")
        return order

    def _refuse(self, lines: Array, cause: str) -> None:
        if len(lines):
            raise mistake(self.path, int(lines.min()), cause)
