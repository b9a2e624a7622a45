"""Rows that come as objects: JSON Lines, data frames, and Python's lists and dicts."""

import itertools
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from plait.formats._arrivals import sampled
from plait.formats._lines import Line
from plait.formats._messages import mistake, quoted
from plait.formats._paths import FilePath
from plait.formats._tables.cells import Record, Typed, cell_of

SAMPLE = 1_000  # The rows from which a table's layout is told.


def is_json_object(line: str) -> bool:
    return line.lstrip().startswith(('{"', '{ "')) and line.rstrip().endswith("}")


def json_objects(path: FilePath, lines: Iterable[Line]) -> Iterator[tuple[int, dict[str, Any]]]:
    """Numbers keep their spelling, since they may be labels."""
    for number, line in lines:
        if line.strip():
            try:
                item = json.loads(line, parse_int=Typed, parse_float=Typed, strict=False)
            except (ValueError, RecursionError):
                item = None
            if not isinstance(item, dict):
                raise mistake(path, number, f"expected one JSON object on each line, but found {quoted(line)}")
            yield number, item


def keyed(source: FilePath, items: Iterable[tuple[int, Any]], convert: Callable[[Any], str]) -> Iterator[Record]:
    """A header, and then the rows, from mappings of a column's name to its value. A key may be left out."""
    sample, items = sampled(items, SAMPLE)
    keys = dict.fromkeys(key for _, item in sample for key in item)
    yield 0, list(map(str, keys))
    for number, item in items:
        if new := [key for key in item if key not in keys]:
            cause = f"the first {len(sample):,} rows have no key {quoted(str(new[0]))}; add it to the first"
            raise mistake(source, number, cause)
        yield number, [convert(item.get(key)) for key in keys]


def frame_records(frame: Any) -> Iterator[Record]:
    """A header, and then the rows."""
    yield 0, list(map(str, frame.columns))
    if len(set(frame.columns)) < len(frame.columns):
        return  # The header is refused.
    rows = zip(*(map(cell_of, frame[name]) for name in frame.columns), strict=True)
    yield from zip(itertools.count(1), map(list, rows))


def flattened(row: Any) -> Any:
    """A pair of values and their label as one dict or list."""
    if not _is_sequence(row):
        return row
    if len(row := list(row)) == 2 and isinstance(row[0], Mapping):
        return {**row[0], "label": row[1]}
    return [*row[0], row[1]] if len(row) == 2 and _is_sequence(row[0]) else row


def _is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) == 1
