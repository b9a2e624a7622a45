"""Dependency trees and bracketed trees, laid out as diagrams."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, NamedTuple

from plait.formats._diagram import BLUE, GREY, VERMILION, Diagram, Label, Line, Point, legible, straight, width_of

if TYPE_CHECKING:
    from plait.formats._conllu import Sentence
    from plait.formats._trees import Tree

MOST_WORDS_DRAWN, MOST_NODES_DRAWN = 250, 1_000

_MARGIN, _GAP, _LEVEL_HEIGHT, _SMALL, _ARROW = 14, 14, 24, 11, 6
_GRADES = {"0": "#f08a4b", "1": "#fbd0ac", "2": "#f2f2f2", "3": "#bcdcf0", "4": "#62b0e0"}  # Of sentiment.


class _Arc(NamedTuple):
    head: int
    dependent: int
    relation: str


def dependency_diagram(sentence: Sentence, gold: Sentence | None = None) -> Diagram:
    """Arcs above the words. Those that differ from `gold` are dashed, and have the right ones below the words."""
    arcs, right = _arcs(sentence), _arcs(gold or sentence)
    wrong = [arc for arc in arcs if arc not in right and any(arc.dependent == other.dependent for other in right)]
    missed = [arc for arc in right if arc not in arcs]
    forms, tags = [legible(word.form) for word in sentence], _tags(sentence, gold or sentence)
    xs, width = _columns(forms, tags, arcs + missed)
    above, below = _levels(arcs), _levels(missed)
    y = _MARGIN + _LEVEL_HEIGHT * max(above.values(), default=0) + 18  # Of the words.
    height = y + 30 + _LEVEL_HEIGHT * max(below.values(), default=0) + _MARGIN

    diagram = Diagram("Dependency tree", width, height)
    for x, form, tag in zip(xs[1:], forms, tags, strict=True):
        diagram.labels += [Label((x, y), form), Label((x, y + 18), tag, _SMALL, VERMILION if " ≠ " in tag else GREY)]
    for arc, level in above.items():
        _draw_arc(diagram, arc, xs, y - 11, -_LEVEL_HEIGHT * level, VERMILION if arc in wrong else GREY)
    for arc, level in below.items():
        _draw_arc(diagram, arc, xs, y + 28, _LEVEL_HEIGHT * level, BLUE)
    return diagram


def _arcs(sentence: Sentence) -> list[_Arc]:
    known = ((number, word) for number, word in enumerate(sentence, 1) if word.head in range(len(sentence) + 1))
    return [_Arc(word.head or 0, number, "" if word.deprel == "_" else legible(word.deprel)) for number, word in known]


def _tags(sentence: Sentence, gold: Sentence) -> list[str]:
    pairs = ((word.upos, right.upos) for word, right in zip(sentence, gold, strict=True))
    return ["" if tag == "_" else legible(tag if right in (tag, "_") else f"{tag} ≠ {right}") for tag, right in pairs]


def _columns(forms: list[str], tags: list[str], arcs: list[_Arc]) -> tuple[list[float], float]:
    """The middle of each word, from 1, with room for every arc's label; and the whole width."""
    widths = [0, *(max(width_of(form, 14), width_of(tag, _SMALL), 24) for form, tag in zip(forms, tags, strict=True))]
    for arc in arcs:
        if not arc.head:
            widths[arc.dependent] = max(widths[arc.dependent], width_of(arc.relation, _SMALL))
    xs = [0.0]
    for number, (before, width) in enumerate(itertools.pairwise(widths), 1):
        ending = (arc for arc in arcs if arc.head and max(arc[:2]) == number > min(arc[:2]))
        room = (xs[min(arc[:2])] + width_of(arc.relation, _SMALL) + 30 for arc in ending)
        xs.append(max([xs[-1] + (before + width) / 2 + _GAP, *room]))
    return xs, xs[-1] + widths[-1] / 2 + _MARGIN


def _levels(arcs: list[_Arc]) -> dict[_Arc, int]:
    """An arc stands above the shorter ones that it overlaps, and the root's above them all."""
    levels: dict[_Arc, int] = {}
    for arc in sorted((arc for arc in arcs if arc.head), key=lambda arc: abs(arc.head - arc.dependent)):
        under = (n for other, n in levels.items() if min(other[:2]) < max(arc[:2]) and min(arc[:2]) < max(other[:2]))
        levels[arc] = 1 + max(under, default=0)
    return levels | {arc: 1 + max(levels.values(), default=0) for arc in arcs if not arc.head}


def _draw_arc(diagram: Diagram, arc: _Arc, xs: list[float], y: float, rise: float, colour: str) -> None:
    end, top, up = xs[arc.dependent], y + rise, 1 if rise > 0 else -1
    start = xs[arc.head] + (7 if arc.dependent > arc.head else -7) if arc.head else end
    foot, bend = (end, y + up * _ARROW), 10 if end > start else -10
    points = straight((end, top), foot)
    if arc.head:
        points = [(start, y), (start, top), (start, top), (start + bend, top)]
        points += [*straight(points[-1], (end - bend, top))[1:], (end, top), (end, top), foot]
    diagram.lines.append(Line(points, colour, dashed=colour == VERMILION, tip=(end, y)))
    if arc.relation:
        diagram.labels.append(Label(((start + end) / 2, top), arc.relation, _SMALL, colour, fill="white"))


def tree_diagram(tree: Tree) -> Diagram:
    """Words in a row, with each node above its children. Grades of sentiment, 0 to 4, run from orange to blue."""
    graded = all(node.label in _GRADES for node in tree.nodes())
    height = tree.fold(lambda _, children: 1 + max(children, default=0))
    diagram = Diagram("Sentiment tree" if graded else "Tree", _MARGIN / 2, 32 * height + 24 + _MARGIN)

    def place(node: Tree, children: list[Point]) -> Point:
        label = legible(node.label)
        if children:
            centre = (children[0][0] + children[-1][0]) / 2, min(y for _, y in children) - 32
            diagram.lines += [Line(straight(centre, child)) for child in children]
        else:
            width = max(width_of(word := legible(node.word), 14), width_of(label, 12) + 8, 26) + _GAP / 2
            centre = diagram.width + width / 2, 32 * height - 12
            diagram.labels.append(Label((centre[0], centre[1] + 26), word))
            diagram.width += width
        diagram.labels.append(Label(centre, label, 12, fill=_GRADES[node.label if graded else "2"], border=GREY))
        return centre

    tree.fold(place)
    diagram.width += _MARGIN / 2
    return diagram
