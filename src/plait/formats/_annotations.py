"""Spans as the tools for annotation export them, and tags as data sets of Hugging Face's have them."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from plait._errors import InputError
from plait.formats._lines import TextFile
from plait.formats._messages import mistake, quoted
from plait.formats._tables.cells import cell_of, plain
from plait.formats._tables.objects import json_objects
from plait.formats._tables.opening import open_sheet
from plait.formats._tables.sheet import Hints

_SPAN_KEYS = "spans", "entities", "label", "labels"
_TAG_KEYS = "ner_tags", "tags", "labels", "upos", "pos_tags", "chunk_tags"


class Marked(NamedTuple):
    """A text with the start, the end and the label of each span, in characters. It may have its tokens' offsets."""

    text: str
    spans: list[tuple[int, int, str]]
    tokens: list[tuple[int, int]]


def starts_like_json(file: TextFile) -> bool:
    start = "".join(line.strip() for _, line in file.start[:5]).replace(" ", "")
    return start.startswith(('{"', '[{"'))


def read_annotations(data: Any, hints: Hints) -> Iterator[Marked | list[tuple[str, str]]]:
    """From JSON Lines, one JSON list, or a table in memory or in Parquet. What an annotator rejected is left out."""
    if not isinstance(data, TextFile):
        sheet = open_sheet(data, hints)
        source, rows = sheet.source, sheet.rows(range(len(sheet.names)))
        items: Iterable[tuple[int, Any]] = ((line, dict(zip(sheet.names, cells, strict=True))) for line, cells in rows)
    else:
        source, items = data.path, _objects(data)
    for number, item in items:
        try:
            if (found := annotation_of(plain(item))) is not None:
                yield found
        except InputError as error:
            raise mistake(source, number, str(error)) from None
        except (TypeError, KeyError, ValueError, AttributeError, IndexError):
            raise mistake(source, number, "expected a text with spans, each with a start, an end and a label") from None


def is_export(file: TextFile) -> bool:
    """Whether it is JSON that no column of texts would serve: one list, or objects that have only tokens."""
    first = file.first()[1] if starts_like_json(file) else ""
    return first.startswith("[") or ('"text":' not in first and bool(re.search(r'"(tokens|words)": *\[ *"', first)))


def read_unmarked(file: TextFile) -> Iterator[tuple[int, str | list[str]]]:
    """Each object of such a file, with its number: its tokens, or else its text."""
    for number, item in _objects(file):
        match item:
            case {"tokens": [] | [str(), *_] as own} | {"words": [] | [str(), *_] as own}:
                yield number, list(own)
            case {"data": {"text": str(text)}} | {"text": str(text)} | {"data": str(text)}:
                yield number, text
            case _:
                raise mistake(file.path, number, "expected a text, or a list of tokens")


def _objects(file: TextFile) -> Iterable[tuple[int, Any]]:
    if not file.first()[1].startswith("["):
        return json_objects(file.path, file.lines())
    try:
        return enumerate(json.loads("".join(piece for _, piece in file.pieces)), 1)
    except json.JSONDecodeError as error:
        raise mistake(file.path, error.lineno, f"this is not JSON ({error.msg})") from None


def annotation_of(item: Mapping[str, Any]) -> Marked | list[tuple[str, str]] | None:
    tokens = item.get("tokens") or item.get("words") or []
    if tokens and isinstance(tokens[0], str):
        return _tagged(tokens, next((item[key] for key in _TAG_KEYS if item.get(key)), None))
    if isinstance(item.get("data"), Mapping):  # Label Studio's whole export.
        if not (done := [own for own in item.get("annotations", ()) if not own.get("was_cancelled")]):
            return None
        item = {
            **item["data"],
            "spans": [own["value"] for own in done[-1]["result"] if "start" in own.get("value", ())],
        }
    if item.get("answer", "accept") != "accept":
        return None
    text = item["text" if "text" in item else "data"]
    others = [key for key in item if key not in ("tokens", "words") and _holds_spans(item[key])]
    spans: list[Any] = next((item[key] for key in (*_SPAN_KEYS, *others) if isinstance(item.get(key), list)), [])
    return Marked(text, [_span(text, span) for span in spans], [(own["start"], own["end"]) for own in tokens])


def _holds_spans(value: Any) -> bool:
    """Label Studio names them as its user named the control."""
    first = value[0] if isinstance(value, list) and value else None
    return isinstance(first, Mapping) and "start" in first and not first.keys().isdisjoint(["label", "labels"])


def _tagged(tokens: list[str], tags: list[Any] | None) -> list[tuple[str, str]]:
    if tags is None or len(tags) != len(tokens):
        raise InputError(f"expected a tag in ner_tags for each of the {len(tokens)} tokens")
    if not isinstance(tags[0], str):
        raise InputError("the tags are numbers, whose names are not here; save their names, or the data set as Parquet")
    return list(zip(tokens, tags, strict=True))


def _span(text: str, span: Any) -> tuple[int, int, str]:
    """A browser counts an emoji as two characters, which shows if the span has its own text."""
    if not isinstance(span, Mapping):
        span = dict(zip(("start", "end", "label"), span, strict=True))
    start, end = (span[key] if key in span else span[f"{key}_offset"] for key in ("start", "end"))
    if span.get("text", text[start:end]).strip() != text[start:end].strip():
        start, end = (len(text.encode("utf-16-le")[: 2 * at].decode("utf-16-le", "ignore")) for at in (start, end))
        if span["text"].strip() != text[start:end].strip():
            raise InputError(f"the span {quoted(span['text'])} is not at its offsets in the text")
    if not 0 <= start < end <= len(text):
        raise InputError(f"a span runs from {start} to {end}, and the text has {len(text)} characters")
    return start, end, cell_of(span["label"] if "label" in span else span["labels"][0])
