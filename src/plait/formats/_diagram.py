"""A drawing of labels and lines. It writes itself as SVG, and `plait.plots` turns it into a figure."""

import html
import unicodedata
from dataclasses import dataclass, field
from typing import NamedTuple

Point = tuple[float, float]  # In pixels, and y grows downwards.

BLACK, GREY, BLUE, VERMILION = "#1a1a1a", "#666666", "#0072b2", "#d55e00"
LINE_HEIGHT, PADDING = 1.25, 0.3  # Of a label's size.


class Label(NamedTuple):
    """Lines of text around a centre, in a box if it has a `fill`."""

    centre: Point
    text: str
    size: float = 14
    colour: str = BLACK
    fill: str | None = None
    border: str = "none"

    @property
    def extent(self) -> Point:
        lines, margin = self.text.split("\n"), 2 * PADDING * self.size
        width, height = max(width_of(line, self.size) for line in lines), len(lines) * LINE_HEIGHT * self.size
        return width + margin, height + margin / 2


class Line(NamedTuple):
    """A start, and then three points for each cubic Bézier curve. An arrow's `tip` lies just past the last."""

    points: list[Point]
    colour: str = GREY
    dashed: bool = False
    tip: Point | None = None

    @property
    def head(self) -> list[Point]:
        if self.tip is None:
            return []
        x, y = self.points[-1]
        across, along = 0.45 * (self.tip[1] - y), 0.45 * (self.tip[0] - x)
        return [(x + across, y - along), self.tip, (x - across, y + along)]


@dataclass
class Diagram:
    title: str
    width: float
    height: float
    labels: list[Label] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)

    def svg(self) -> str:
        size = f'width="{self.width:.0f}" height="{self.height:.0f}" viewBox="0 0 {self.width:.0f} {self.height:.0f}"'
        font = 'font-family="DejaVu Sans, Verdana, sans-serif" text-anchor="middle"'
        opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}><title>{html.escape(self.title)}</title>'
        paper = '<rect width="100%" height="100%" fill="white"/>'
        return "\n".join([opening, paper, *map(_line, self.lines), *map(_label, self.labels), "</svg>"])


def straight(start: Point, end: Point) -> list[Point]:
    return [start, start, end, end]


def legible(text: object, longest: int = 40) -> str:
    """On one line, cut to length, and with a mark for each character that XML cannot hold."""
    line = unicodedata.normalize("NFC", " ".join(str(text).split()))
    line = line if len(line) <= longest else line[: longest - 1] + "…"
    return "".join("\ufffd" if unicodedata.category(c) in ("Cc", "Cs") or c in "\ufffe\uffff" else c for c in line)


def width_of(text: str, size: float) -> float:
    """An estimate, on the wide side, since the reader's fonts are not known."""
    wide = (unicodedata.east_asian_width(c) in "WF" or c in "mwMW" for c in text)
    return size * sum(1 if is_wide else 0.74 if c.isupper() else 0.58 for c, is_wide in zip(text, wide, strict=True))


def _places(points: list[Point]) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)


def _line(line: Line) -> str:
    pen = f'fill="none" stroke="{line.colour}" stroke-width="1.3"' + ' stroke-dasharray="5 3"' * line.dashed
    head = f'<polygon points="{_places(line.head)}" fill="{line.colour}"/>' if line.tip else ""
    return f'<path d="M{_places(line.points[:1])} C{_places(line.points[1:])}" {pen}/>{head}'


def _label(label: Label) -> str:
    (x, y), (width, height), lines = label.centre, label.extent, label.text.split("\n")
    box = f'x="{x - width / 2:.1f}" y="{y - height / 2:.1f}" width="{width:.1f}" height="{height:.1f}" rx="4"'
    parts = [f'<rect {box} fill="{label.fill}" stroke="{label.border}"/>'] if label.fill else []
    for number, line in enumerate(lines):
        baseline = y + label.size * (0.35 + LINE_HEIGHT * (number - (len(lines) - 1) / 2))
        style = f'font-size="{label.size}" fill="{label.colour}"'
        parts.append(f'<text x="{x:.1f}" y="{baseline:.1f}" {style}>{html.escape(line)}</text>')
    return "".join(parts)
