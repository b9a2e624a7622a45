"""UNIPEN 1.0. Components are runs of points with the pen down or up, and segments say what they spell."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from plait.formats._ink import Ink, Stroke
from plait.formats._lines import Line
from plait.formats._messages import mistake, quoted, refusal
from plait.formats._paths import FilePath

_KEYWORD = re.compile(r"\s*\.([A-Z][A-Z_0-9]*)(.*)")
_SEGMENT = re.compile(r'\s*(\S+)\s+(\S+)[^"]*(?:"(.*)")?\s*')  # Its level, its components, its quality and its label.
_RANGE = re.compile(r"(\d{1,9})(?::(\d{1,9}))?(?:-(\d{1,9})(?::(\d{1,9}))?)?")  # Components, or points within them.


class _Segment(NamedTuple):
    line: int
    level: str
    places: str
    label: str
    components_before: int


@dataclass
class _Set:
    """Components are numbered from 0 in each set, and only those that have points count."""

    components: list[tuple[bool, Stroke]] = field(default_factory=list)
    segments: list[_Segment] = field(default_factory=list)


def read_unipen(path: FilePath, lines: Iterable[Line]) -> Iterator[Ink]:
    """Segments may be nested, so one level is read: the words or, with none, the level that has the most."""
    sets = _sets(path, lines)
    levels = Counter(segment.level for part in sets for segment in part.segments if segment.label)
    if not levels:
        raise refusal(path, "there is no .SEGMENT with a label in quotes, so the strokes have no text")
    level = "WORD" if "WORD" in levels else levels.most_common(1)[0][0]
    for part in sets:
        segments = [segment for segment in part.segments if segment.level == level]
        ends = [segment.components_before for segment in segments[1:]] + [len(part.components)]
        for segment, end in zip(segments, ends, strict=False):
            if segment.places == "?":  # It has the components that follow it.
                chosen = part.components[segment.components_before : end]
            else:
                chosen = [
                    piece for places in segment.places.split(",") for piece in _named(path, segment, places, part)
                ]
            yield Ink(segment.label, [points for is_down, points in chosen if is_down and points])


def _sets(path: FilePath, lines: Iterable[Line]) -> list[_Set]:
    sets, keyword, columns, points = [_Set()], "", ["X", "Y"], Stroke()
    for number, text in lines:
        if match := _KEYWORD.fullmatch(text):
            (keyword, text), points = match.groups(), []
            if keyword == "START_SET":
                sets.append(_Set())
            elif keyword == "COORD" and not {"X", "Y"} <= set(columns := text.split()):
                raise mistake(path, number, ".COORD must name X and Y")
            elif keyword == "SEGMENT":
                if not (parts := _SEGMENT.fullmatch(text)):
                    raise mistake(path, number, 'expected a segment such as .SEGMENT WORD 0-2 OK "the"')
                label = re.sub(r"\\(.)", lambda escape: " " if escape[1] in "nt" else escape[1], parts[3] or "")
                sets[-1].segments.append(_Segment(number, parts[1], parts[2], label, len(sets[-1].components)))
        if keyword in ("PEN_DOWN", "PEN_UP") and text.strip():
            if not points:
                sets[-1].components.append((keyword == "PEN_DOWN", points))
            points += _points(path, number, text, columns)
    return sets


def _points(path: FilePath, number: int, text: str, columns: list[str]) -> Stroke:
    """UNIPEN's y grows upwards."""
    try:
        values = [float(value) for value in text.split()]
    except ValueError:
        values = [math.nan]
    if len(values) % len(columns) or not all(abs(value) < 1e12 for value in values):
        cause = f"expected a number for each of {' '.join(columns)}, but found {quoted(text)}; .COORD names the columns"
        raise mistake(path, number, cause)
    xs, ys = (values[columns.index(name) :: len(columns)] for name in "XY")
    return [(x, 0 - y) for x, y in zip(xs, ys, strict=True)]


def _named(path: FilePath, segment: _Segment, places: str, part: _Set) -> list[tuple[bool, Stroke]]:
    """Such as `3`, `3-5`, or `3:10-5:20` for the part from point 10 of one to point 20 of the other."""
    if not (match := _RANGE.fullmatch(places)) or int(match[3] or match[1]) < int(match[1]):
        raise mistake(path, segment.line, f"expected components such as 3-5, but found {quoted(places)}")
    first, start, last, stop = match.groups() if match[3] else match.groups()[:2] * 2
    if int(last) >= len(part.components):
        cause = f"the segment names component {last}, but there are {len(part.components)}; is the file cut short?"
        raise mistake(path, segment.line, cause)
    chosen = part.components[int(first) : int(last) + 1]
    chosen[-1] = chosen[-1][0], chosen[-1][1][: int(stop) + 1 if stop else None]
    chosen[0] = chosen[0][0], chosen[0][1][int(start or 0) :]
    return chosen
