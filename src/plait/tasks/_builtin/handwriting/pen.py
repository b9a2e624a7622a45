"""Strokes as a path of evenly spaced points, so that a tablet's units and sampling rate do not matter."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from plait._arrays import Array
from plait.formats._ink import Ink, Stroke

DOWN, LIFT, STOP = range(3)  # What the pen does after a point.
POINTS_IN_CHARACTER = 20  # In the usual one. Their spacing is the unit of all places.


class Path(NamedTuple):
    """Its left edge is at x = 0, and its middle at y = 0."""

    text: str
    places: Array  # [points, 2]
    pen: Array  # [points]
    spans: Array  # [points, 2]: the first and the last character that each point may belong to.


def spacing_of(inks: Sequence[Ink]) -> float:
    lengths = [sum(_distances(np.array(s))[-1] for s in ink.strokes) / len(ink.text.replace(" ", "")) for ink in inks]
    return float(np.median([length for length in lengths if length] or [1]) / POINTS_IN_CHARACTER)


def points_in(ink: Ink, spacing: float) -> float:
    return float(sum(1 + _distances(np.array(stroke))[-1] / spacing for stroke in ink.strokes))


def path_of(ink: Ink, spacing: float) -> Path:
    strokes = [_resampled(np.array(stroke) / spacing) for stroke in ink.strokes]
    places = np.concatenate(strokes)
    places -= places[:, 0].min(), (places[:, 1].min() + places[:, 1].max()) / 2
    pen = np.full(len(places), DOWN)
    pen[np.cumsum(list(map(len, strokes))) - 1] = LIFT
    pen[-1] = STOP
    return Path(ink.text, places.astype(np.float32), pen, np.tile([0, len(ink.text) - 1], (len(pen), 1)))


def strokes_from(places: Array, pen: Sequence[int], spacing: float) -> list[Stroke]:
    """In the units of the training data, to a hundredth of the spacing or finer."""
    points = [(x, y) for x, y in np.round(places * spacing, max(0, 2 - int(np.floor(np.log10(spacing))))).tolist()]
    ends = [0, *(i + 1 for i, action in enumerate(pen[:-1]) if action != DOWN), len(pen)]
    return [points[start:end] for start, end in itertools.pairwise(ends)]


def followed(first: Path, second: Path, spaced: bool, random: np.random.Generator) -> Path:
    """The two side by side, with the gap between letters or that between words."""
    shift = first.places[:, 0].max() + POINTS_IN_CHARACTER * (0.1 + 0.3 * spaced) * random.uniform(0.8, 1.2)
    text = first.text + " " * spaced
    return Path(
        text + second.text,
        np.concatenate([first.places, second.places + np.array([shift, 0], np.float32)]),
        np.concatenate([first.pen[:-1], [LIFT], second.pen]),
        np.concatenate([first.spans, second.spans + len(text)]),
    )


def _distances(points: Array) -> Array:
    """How far along the stroke each point lies."""
    return np.append(0, np.cumsum(np.hypot(*np.diff(points, axis=0).T)))


def _resampled(points: Array) -> Array:
    along = _distances(points)
    marks = np.linspace(0, along[-1], 1 + round(along[-1]))
    return np.column_stack([np.interp(marks, along, axis) for axis in points.T])
