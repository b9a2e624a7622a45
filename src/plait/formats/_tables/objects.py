"""Rows that come as objects: JSON Lines, Parquet, data frames, data sets, and Python's lists and dicts."""

import itertools
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from plait._errors import needs
from plait.formats._arrivals import sampled
from plait.formats._lines import Line, open_bytes
from plait.formats._messages import mistake, quoted
from plait.formats._paths import FilePath, name_of
from plait.formats._tables.cells import Record, Typed, cell_of, stored_cell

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
    """A header, and then the rows, from pandas, Polars or Arrow."""
    names = list(frame.column_names if hasattr(frame, "to_batches") else frame.columns)
    yield 0, list(map(str, names))
    if len(set(names)) < len(names):
        return  # The header is refused.
    columns = (frame[name].to_pylist() if hasattr(frame, "to_batches") else frame[name].to_list() for name in names)
    yield from zip(itertools.count(1), map(list, zip(*(map(cell_of, column) for column in columns), strict=True)))


def dataset_records(dataset: Any) -> Iterator[Record]:
    """From a data set of Hugging Face's, whose classes come by their names."""
    names = {key: getattr(getattr(kind, "feature", kind), "names", None) for key, kind in dataset.features.items()}
    return keyed("the data", enumerate((_named(row, names) for row in dataset), 1), cell_of)


def parquet_records(path: FilePath) -> Iterator[Record]:
    """One that was saved from such a data set has the names of its classes too."""
    with needs("pyarrow", "parquet", f"{name_of(path)}: reading Parquet"):
        from pyarrow import parquet
    with open_bytes(path) as stream:
        file = parquet.ParquetFile(stream)
        facts = json.loads((file.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
        kinds = {key: kind for key, kind in facts.get("info", {}).get("features", {}).items() if isinstance(kind, dict)}
        names = {key: kind.get("feature", kind).get("names") for key, kind in kinds.items()}
        rows = (_named(row, names) for batch in file.iter_batches(SAMPLE) for row in batch.to_pylist())
        yield from keyed(path, enumerate(rows, 1), stored_cell)


def _named(row: Mapping[str, Any], names: Mapping[str, list[str] | None]) -> dict[str, Any]:
    """A class of -1 is no label."""

    def name(value: Any, classes: list[str] | None) -> Any:
        if classes and isinstance(value, list):
            return [name(item, classes) for item in value]
        return value if not classes or value is None else classes[value] if value >= 0 else None

    return {key: name(value, names.get(key)) for key, value in row.items()}


def flattened(row: Any) -> Any:
    """A pair of values and their label as one dict or list."""
    if not _is_sequence(row):
        return row
    if len(row := list(row)) == 2 and isinstance(row[0], Mapping):
        return {**row[0], "label": row[1]}
    return [*row[0], row[1]] if len(row) == 2 and _is_sequence(row[0]) else row


def _is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) == 1
