"""Pen strokes with the text that they spell, and their drawing."""

import html
import json
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from plait._errors import InputError

Stroke = list[tuple[float, float]]

_HEIGHT, _MARGIN, _SHEET_WIDTH = 64, 12, 900  # In pixels; the first is of the usual sample.


class Ink(NamedTuple):
    """A `text`, and the `strokes` that spell it. A stroke is a list of `(x, y)`, and y grows downwards.

    `str(ink)` is its line of JSON, and a notebook draws it.
    """

    text: str
    strokes: list[Stroke]

    def __str__(self) -> str:
        return json.dumps(self._asdict(), ensure_ascii=False, separators=(",", ":"))

    def _repr_svg_(self) -> str:
        return draw_ink([self])


def strokes_of(strokes: Any) -> list[Stroke]:
    """Checked, with no empty ones. A point's numbers after its first two, such as its time, are dropped."""
    try:
        arrays = [np.array([point[:2] for point in stroke], float) for stroke in strokes]
    except (TypeError, ValueError, LookupError, OverflowError):
        arrays = [np.zeros(1)]
    if isinstance(strokes, str | dict) or any(len(array) and array.shape[1:] != (2,) for array in arrays):
        raise InputError("the strokes must be lists of points, such as [[[0, 0], [3, 4]], [[1, 2]]]")
    if not all((np.abs(array) < 1e12).all() for array in arrays):
        raise InputError("a point's x and y must be numbers between -1e12 and 1e12")
    return [[(x, y) for x, y in array.tolist()] for array in arrays if len(array)]


def draw_ink(samples: Iterable[Ink]) -> str:
    """An SVG sheet of the samples, in rows and at one scale. Each is a group with its text as the title."""
    inks = [(ink.text, [np.array(stroke) for stroke in strokes_of(ink.strokes)]) for ink in samples]
    points = [np.concatenate(strokes or [np.zeros((1, 2))]) for _, strokes in inks]
    sizes = np.array([np.ptp(some, axis=0) for some in points]).reshape(-1, 2)
    scale = _HEIGHT / (_usual_height(sizes.tolist()) or 1)
    width, height = scale * sizes.max(axis=0, initial=0) + 2 * _MARGIN
    columns = max(1, min(len(inks), int(_SHEET_WIDTH // width)))

    lines = []
    for number, ((text, strokes), some) in enumerate(zip(inks, points, strict=True)):
        centre = (np.array(divmod(number, columns)[::-1]) + 0.5) * (width, height)
        shift = centre - scale * (some.min(axis=0) + some.max(axis=0)) / 2
        paths = "".join(_path((scale * stroke + shift).tolist()) for stroke in strokes)
        lines.append(f"<g><title>{html.escape(''.join(filter(str.isprintable, text)))}</title>{paths}</g>")
    size = math.ceil(columns * width), math.ceil(max(1, math.ceil(len(inks) / columns)) * height)
    opening = '<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}"'.format(*size)
    pen = 'fill="none" stroke="black" stroke-width="2.5" stroke-linecap="round" stroke-linejoin="round"'
    paper = '<rect width="100%" height="100%" fill="white" stroke="none"/>'
    return "\n".join([f"{opening} {pen}>", paper, *lines, "</svg>"])


def _usual_height(sizes: Sequence[Sequence[float]]) -> float:
    """A dash has none, so its width stands in."""
    return float(np.median([max(height, width / 200) for width, height in sizes])) if sizes else 0


def _path(points: Sequence[Sequence[float]]) -> str:
    """A dot is a line from its point to itself."""
    places = [f"{x:.1f},{y:.1f}" for x, y in points]
    return f'<path d="M{places[0]} L{" ".join(places[1:] or places)}"/>'
