"""The figure that every plot returns, and what the plots share: colours, safe text and grids of panels."""

import functools
import io
import math
import warnings
from collections.abc import Sequence
from typing import Any, TypeVar

import matplotlib
import matplotlib.figure
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.patches import PathPatch, Polygon
from matplotlib.path import Path
from matplotlib.text import Text

import plait
from plait._arrays import Array
from plait._errors import InputError
from plait._training.model import Model
from plait.formats._diagram import PADDING, Diagram, legible, width_of

Kind = TypeVar("Kind")

# Okabe and Ito's colours, which colour-blind readers can tell apart. Markers and dashes tell them apart again.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
MARKERS = "os^DvPX*<>h"
_DASHES = ("-", (0, (5, 1.5)), "-.", (0, (1.5, 1)), (0, (8, 2)), (0, (3, 1, 1, 1, 1, 1)), "-", (0, (5, 1.5)))

_FONT, _PIXELS_IN_INCH = "DejaVu Sans", 96


class Figure(matplotlib.figure.Figure):
    """A Matplotlib figure that shows itself in a notebook. `figure.savefig("name.svg")` saves it, as does `.png`.

    In SVG its text stays text, which the reader's own fonts draw. For PNG it finds an installed font for each script.
    """

    def __init__(self, figsize: tuple[float, float] = (5.6, 3.8), **options: Any) -> None:
        super().__init__(figsize, **{"layout": "constrained", "dpi": 150, **options})

    def add_subplot(self, *args: Any, **kwargs: Any) -> Any:
        axes = super().add_subplot(*args, **kwargs)
        axes.set_prop_cycle(color=COLOURS, linestyle=_DASHES)
        axes.spines[["top", "right"]].set_visible(False)
        return axes

    def savefig(self, fname: Any, **options: Any) -> None:
        is_svg = options.get("format") == "svg" or str(fname).lower().endswith(".svg")
        if (lacking := self._choose_fonts()) and not is_svg:
            advice = "save it as SVG, or install a font such as Noto Sans and clear Matplotlib's cache"
            warnings.warn(f"no installed font has the characters {lacking[:10]}; {advice}", stacklevel=2)
        undated: dict[str, Any] = {"metadata": dict.fromkeys(["Creator", "Date", "Format", "Type"])} if is_svg else {}
        with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "plait"}), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
            super().savefig(fname, **(undated | options))

    def _choose_fonts(self) -> str:
        """Gives the characters that no font has."""
        lacking = set()
        for text in self.findobj(Text):
            fonts = {character: _font_with(character) for character in text.get_text() if not character.isascii()}
            lacking |= {character for character, font in fonts.items() if font is None}
            if others := sorted(set(filter(None, fonts.values())) - {_FONT}):
                text.set_fontfamily([_FONT, *others, "sans-serif"])
        return "".join(sorted(lacking))

    def _repr_svg_(self) -> str:
        self.savefig(stream := io.StringIO(), format="svg")
        return stream.getvalue()[stream.getvalue().index("<svg") :]


@functools.lru_cache(4096)
def _font_with(character: str) -> str | None:
    return next((name for name, path in _fonts() if font_manager.get_font(path).get_char_index(ord(character))), None)


@functools.cache
def _fonts() -> list[tuple[str, str]]:
    """Matplotlib's own font, and then the system's upright ones, those without serifs first."""
    system = {
        font.name: font.fname
        for font in font_manager.fontManager.ttflist
        if font.style == "normal" and font.weight == 400 and not font.fname.startswith(matplotlib.get_data_path())
    }
    names = sorted((name for name in system if "Resort" not in name), key=lambda name: ("Sans" not in name, name))
    return [(_FONT, font_manager.findfont(_FONT)), *((name, system[name]) for name in names)]


def shown(text: object, longest: int = 40) -> str:
    """A user's text, which Matplotlib must not read as a formula."""
    return legible(text, longest).replace("$", r"\$")


def chart(title: str, xlabel: str, ylabel: str, size: tuple[float, float] = (5.6, 3.8)) -> tuple[Figure, Axes]:
    figure = Figure(size)
    figure.suptitle(shown(title, 100), wrap=True)
    return figure, figure.add_subplot(xlabel=xlabel, ylabel=ylabel)


def panels(title: str, count: int, columns: int, side: float, margin: float = 0.9) -> tuple[Figure, list[Axes]]:
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    figure = Figure((max(4.4, side * columns + margin), (side + 0.2) * rows + 0.8))
    figure.suptitle(shown(title, 100), wrap=True)
    return figure, [figure.add_subplot(rows, columns, number + 1) for number in range(count)]


def legend(figure: Figure, entries: Sequence[tuple[Any, object]], columns: int = 3, title: str | None = None) -> None:
    """Below the axes, where it hides nothing."""
    handles, names = [handle for handle, _ in entries], [shown(name, 60) for _, name in entries]
    fitting = int(figure.get_figwidth() * 72 // (max(width_of(name, 9) for name in names) + 40))
    ncols = max(1, min(columns, fitting))
    figure.legend(handles, names, loc="outside lower center", ncols=ncols, frameon=False, fontsize=9, title=title)


def labelled_grid(
    title: str, columns: Sequence[object], rows: Sequence[object], xlabel: str, ylabel: str, cell: float
) -> tuple[Figure, Axes]:
    """Axes for a matrix with a name for each row and column."""
    across, down = [shown(name, 24) for name in columns], [shown(name, 24) for name in rows]
    widest, tallest = (max(width_of(name, 9) for name in names) / 72 for names in (down, across))
    turned = tallest > cell
    size = max(4.2, cell * len(across) + widest + 1.6), max(2.6, cell * len(down) + turned * tallest + 1.2)
    figure, axes = chart(title, xlabel, ylabel, size)
    axes.set_xticks(range(len(across)), across, rotation=90 * turned, fontsize=9)
    axes.set_yticks(range(len(down)), down, fontsize=9)
    return figure, axes


def from_diagram(diagram: Diagram, title: str | None) -> Figure:
    """At the diagram's own scale, under a title."""
    title, points = legible(title or diagram.title, 100), 72 / _PIXELS_IN_INCH
    spare = max(0, width_of(title, 16) + 20 - diagram.width) / 2
    width, height = diagram.width + 2 * spare, diagram.height + 32
    figure = Figure((width / _PIXELS_IN_INCH, height / _PIXELS_IN_INCH), layout="none")
    figure.suptitle(shown(title, 100), y=1 - 8 / height)
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-spare, width - spare), ylim=(diagram.height, -32))
    axes.set_axis_off()
    for line in diagram.lines:
        path = Path(line.points, [Path.MOVETO, *[Path.CURVE4] * (len(line.points) - 1)])
        axes.add_artist(PathPatch(path, fill=False, color=line.colour, linestyle="--" if line.dashed else "-"))
        if line.tip:
            axes.add_artist(Polygon(line.head, color=line.colour, linewidth=0))
    for label in diagram.labels:
        box = {"boxstyle": f"round,pad={PADDING}", "facecolor": label.fill, "edgecolor": label.border, "linewidth": 0.7}
        style: dict[str, Any] = {"size": points * label.size, "color": label.colour, "bbox": label.fill and box}
        axes.text(*label.centre, label.text, ha="center", va="center", parse_math=False, **style)
    return figure


def array_of(data: Any, what: str, *ranks: int) -> Array:
    """Of a tensor, an array or lists."""
    with plait.no_grad():
        array = np.asarray(data, float)
    if array.ndim not in ranks or not array.size:
        raise InputError(f"expected {what}, but found an array of shape {array.shape}")
    return array


def task_of(model: Model, *kinds: type[Kind]) -> Kind:
    if not isinstance(task := model._task, kinds):
        names = " or ".join(vars(kind)["name"] for kind in kinds)
        raise InputError(f"this picture is of a model for {names}, but this model is for {model.task}")
    return task
