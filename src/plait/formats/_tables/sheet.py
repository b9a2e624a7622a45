"""A table that is being read: its columns' names, and rows of one width."""

import itertools
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from plait._errors import InputError
from plait.formats._arrivals import sampled
from plait.formats._messages import emptiness, listing, mistake, quoted
from plait.formats._paths import FilePath, name_of
from plait.formats._tables.cells import Record, Uncomputed, is_filled, name_key
from plait.formats._tables.delimited import GAPS, SPACES
from plait.formats._tables.header import Recogniser, find_header, is_units, usual_width
from plait.formats._tables.objects import SAMPLE
from plait.formats._tables.totals import Totals

_NAMES_LISTED = 12


class Columns(NamedTuple):
    """Where training found what it read. The keys are roles, named as their options are: `text`, `label`."""

    names: Mapping[str, str] = {}
    places: Mapping[str, int] = {}
    width: int = 0
    """That of the whole table, or 0 if it is not known."""

    def describe(self) -> str:
        shown = {role: quoted(self.names[role]) if role in self.names else i + 1 for role, i in self.places.items()}
        return ", and ".join(f"each {role} from column {column}" for role, column in shown.items())


@dataclass
class RowCopy:
    """The whole rows of a table that have been read, for whoever writes them out again. `names` is None if none was."""

    names: list[str] | None = None
    rows: deque[list[str]] = field(default_factory=deque)
    is_delimited: bool = False


@dataclass(frozen=True)
class Hints:
    """What is known of a table before it is read: what the user has said, and what training found."""

    encoding: str = "utf-8"
    header: bool | None = None
    sheet: str | None = None
    input: str | None = None
    given: Mapping[str, str] = field(default_factory=dict)
    """The name or number of a role's column."""
    trained: Columns = field(default_factory=Columns)
    copy: RowCopy | None = None

    def name(self, role: str) -> str | None:
        """What that role's column is expected to be called."""
        name = self.given.get(role) or self.trained.names.get(role)
        return None if name is None or (role in self.given and name.isdecimal()) else name

    def keys(self, customary: Iterable[str] = ()) -> set[str]:
        """Those of the names that would mark a row as the header."""
        expected = filter(None, map(self.name, {*self.given, *self.trained.names}))
        return set(map(name_key, [*expected, *customary]))


class Sheet:
    """Its rows can be gone through once; `sample` holds the first that are filled.

    With no header, the columns' `names` are their numbers from 1. A file's last empty rows are no rows; but each of
    Python's objects, and of JSON's, is one.
    """

    def __init__(
        self,
        source: FilePath,
        records: Iterable[Record],
        header: bool | None,
        keys: Collection[str] = (),
        recognise: Recogniser | None = None,
        delimiter: str = "",
        of_objects: bool = False,
    ) -> None:
        self.source, self.delimiter, self.of_objects = source, delimiter, of_objects
        self.copy: RowCopy | None = None
        first, records = sampled(itertools.dropwhile(lambda r: not of_objects and not is_filled(r[1]), records), SAMPLE)
        if not first:
            raise emptiness(source, "a table")
        filled = [record for record in first if of_objects or is_filled(record[1])]
        rows = [cells for _, cells in filled]
        at = None if header is False else 0 if of_objects else find_header(rows, bool(header), keys, recognise)
        self.has_header = at is not None
        if at is None:
            self.names = [str(number + 1) for number in range(usual_width(rows))]
        else:
            self.names = self._names(filled[at], rows[at + 1 :])
            at += not of_objects and is_units(rows[at + 1 :])
            records = itertools.islice(records, first.index(filled[at]) + 1, None)
        below = filled if at is None else filled[at + 1 :]
        sample = (self._fitted(record)[1] for record in below if is_filled(record[1]))
        self.sample = [cells for cells in sample if not self._repeats_header(cells)]
        self._records = map(self._fitted, records)

    def _names(self, header: Record, below: list[list[str]]) -> list[str]:
        line, names = header[0], [name.strip() for name in header[1]]
        if twice := [name for name, count in Counter(names).items() if name and count > 1]:
            raise mistake(self.source, line, f"two columns are named {quoted(twice[0])}; rename one")
        is_one_short = len(below) > 1 and all(len(cells) == len(names) + 1 and cells[-1].strip() for cells in below)
        if is_one_short and self.delimiter in ("\t", SPACES, GAPS):  # R and pandas print rows' names under no name.
            return ["", *names]
        return names

    def _fitted(self, record: Record) -> Record:
        (line, cells), width = record, len(self.names)
        if len(cells) == width:
            return record
        if is_filled(cells[width:]) or (is_filled(cells) and any(self.names[len(cells) :])):
            advice = "; put quotes around a cell that holds the delimiter" if len(cells) > width else ""
            raise mistake(self.source, line, f"expected {width} columns, but this row has {len(cells)}{advice}")
        return line, (cells + [""] * width)[:width]

    def rows(self, columns: Sequence[int]) -> Iterator[Record]:
        """The cells in these columns, of each row that is filled."""
        records = (record for record in self._records if not self._repeats_header(record[1]))
        data = Totals(self.source, self.sample).emptied_in(records, False)
        return filter(None, self._chosen(self._copied(record for record in data if is_filled(record[1])), columns))

    def rows_to_answer(self, columns: Sequence[int]) -> Iterator[Record | None]:
        """The same, and None for each empty row."""
        return self._chosen(Totals(self.source, self.sample).emptied_in(self._copied(self._records), True), columns)

    def _copied(self, records: Iterable[Record]) -> Iterator[Record]:
        if self.copy:
            self.copy.names, self.copy.is_delimited = self.names, bool(self.delimiter)
        for record in records:
            if self.copy:
                self.copy.rows.append(record[1])
            yield record

    def _repeats_header(self, cells: list[str]) -> bool:
        """As in files that were joined."""
        return self.has_header and len(cells) > 1 and cells == self.names

    def _chosen(self, records: Iterable[Record], columns: Sequence[int]) -> Iterator[Record | None]:
        empty = 0
        for line, cells in records:
            if not is_filled(cells):
                empty += not self.of_objects
                yield from [None] * self.of_objects
                continue
            yield from [None] * empty
            empty, chosen = 0, [cells[column] for column in columns]
            if Uncomputed in map(type, chosen):
                formula = quoted(next(cell for cell in chosen if isinstance(cell, Uncomputed)))
                cause = f"the file holds no value for the formula {formula}; open it in a spreadsheet, and save it"
                raise mistake(self.source, line, cause)
            yield line, chosen

    def named_columns(self) -> list[int]:
        """All but a data frame's index, which has no name, and the empty ones that spreadsheets leave at the sides."""
        if self.has_header:
            return [column for column, name in enumerate(self.names) if name]
        return [column for column in range(len(self.names)) if any(row[column].strip() for row in self.sample)]

    def find(self, name: str) -> int | None:
        """The column of this name, in any case."""
        if name in self.names:
            return self.names.index(name)
        return next((i for i, other in enumerate(self.names) if name_key(other) == name_key(name)), None)

    def column(self, name: str, option: str) -> int:
        """The column that the user has named or numbered."""
        if (found := self.find(name)) is not None:
            return found
        if name.isdecimal() and 1 <= int(name) <= len(self.names):
            return int(name) - 1
        raise self.refusal(f"there is no column {quoted(name)} for {option}")

    def column_for(self, role: str, hints: Hints, customary: Iterable[str]) -> int | None:
        """As the user says; or else as it was in training; or else by a customary name."""
        if role in hints.given:
            return self.column(hints.given[role], f"--{role.split()[-1]}")
        trained = hints.trained
        if self.has_header:
            names = [trained.names[role], *customary] if role in trained.names else customary
            if (found := next((i for i in map(self.find, names) if i is not None), None)) is not None:
                return found
        place, width = trained.places.get(role), len(self.names)
        by_place = not (self.has_header and trained.names) and trained.width in (0, width)
        return place if by_place and place is not None and place < width else None

    def columns(self, **places: int) -> Columns:
        places = {role.replace("_", " "): place for role, place in places.items()}
        names = {role: self.names[place] for role, place in places.items()} if self.has_header else {}
        return Columns(names, places, len(self.names))

    def refusal(self, cause: str, advice: str = "") -> InputError:
        """An error that lists the columns."""
        columns = f"it has no header, and columns 1 to {len(self.names)}"
        if self.has_header:
            columns = f"the columns are {listing(map(quoted, self.names), _NAMES_LISTED)}"
        return InputError(f"{name_of(self.source)}: {cause}; {columns}" + (advice and f"; {advice}"))
