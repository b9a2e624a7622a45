"""The computation graph, as Graphviz lays it out."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from plait import Tensor, nn
from plait._engine.ir.views import Role
from plait._engine.runtime.inspection import (
    ELEMENTS_SHOWN,
    ArraySummary,
    Key,
    Node,
    all_gradients,
    ancestry,
    key_of,
    summarise,
)
from plait._errors import InputError, needs
from plait.formats._diagram import GREY, Diagram, Label, Line, Point, legible
from plait.plots._figure import Figure, from_diagram

_MOST_BOXES = 50
_COMPUTED, _LEARNS, _CONSTANT = "#f2f2f2", "#bcdcf0", "#ffffff"


class _Box(NamedTuple):
    lines: list[str]
    fill: str


def graph(result: Tensor, names: Mapping[str, Tensor] | nn.Module | None = None, *, title: str | None = None) -> Figure:
    """The ops and blocks that made `result`, each with its value and the gradient of `result` there.

    A large array is shown by its shape and norm, and a graph of over 50 nodes by one box for each kind of op. If
    `result` has several elements, the gradients are of their sum.

    Args:
        result: Any tensor. A part that needs no gradient forgets its inputs once it is computed, so is then one box.
        names: Names for some of the tensors, or a module whose parameters are to be named.
        title: As for every plot, a title in place of its own.
    """
    if not isinstance(result, Tensor):
        raise InputError(f"expected a tensor, but found a {type(result).__name__}")
    named = names.named_parameters() if isinstance(names, nn.Module) else (names or {}).items()
    nodes = ancestry([result])
    gradients = all_gradients(result, nodes)
    edges = {
        (source, serial) for serial, node in nodes.items() if not node.is_prelude for source in _sources(node, nodes)
    }
    written = {serial: node for serial, node in nodes.items() if not node.is_prelude}
    if len(written) <= _MOST_BOXES:
        labels = {key_of(tensor): legible(name) for name, tensor in named}
        boxes = {serial: _box(serial, node, labels, gradients) for serial, node in written.items()}
        return from_diagram(_laid_out("Computation graph, with values and gradients", boxes, edges), title)
    boxes, group_of = _summary(written, gradients)
    edges = {(group_of[source], group_of[reader]) for source, reader in edges}
    return from_diagram(_laid_out(f"Computation graph of {len(written):,} nodes, by op", boxes, edges), title)


def _sources(node: Node, nodes: dict[int, Node]) -> list[int]:
    inputs = (nodes[serial].inputs if nodes[serial].is_prelude else [(serial, 0)] for serial, _ in node.inputs)
    return [serial for keys in inputs for serial, _ in keys]


def _kind(node: Node) -> str:
    return legible(node.op) or ("parameter" if Role(node.tensor._role).is_stored else "input")


def _fill(node: Node) -> str:
    return _COMPUTED if node.op else _LEARNS if node.tensor.requires_grad else _CONSTANT


def _box(serial: int, node: Node, names: dict[Key, str], gradients: dict[Key, ArraySummary]) -> _Box:
    name = ", ".join(names[serial, output] for output in sorted(node.outputs) if (serial, output) in names)
    lines = [f"{name} = {_kind(node)}" if name and node.op else name or _kind(node)]
    for output, tensor in sorted(node.outputs.items()):
        if math.prod(tensor.shape) > ELEMENTS_SHOWN or tensor.ndim > 1:
            lines.append(f"shape {' × '.join(map(str, tensor.shape))}")
        lines.append(f"value {_numbers(summarise(tensor.numpy()), tensor.shape)}")
        if gradient := gradients.get((serial, output)):
            lines.append(f"gradient {_numbers(gradient, tensor.shape)}")
    return _Box(lines, _fill(node))


def _numbers(seen: ArraySummary, shape: tuple[int, ...]) -> str:
    if math.prod(shape) > ELEMENTS_SHOWN:
        return f"norm {seen.norm:.3g}"
    return "[{}]".format(", ".join(f"{x + 0:.3g}" for x in seen.first)) if shape else f"{seen.first[0] + 0:.4g}"


def _summary(nodes: dict[int, Node], gradients: dict[Key, ArraySummary]) -> tuple[dict[int, _Box], dict[int, int]]:
    """A box for each of the most frequent ops and one for the rest; and each node's box."""
    by_kind = defaultdict(list)
    for serial, node in nodes.items():
        by_kind[node.op or _kind(node)].append(serial)
    groups = sorted(by_kind.items(), key=lambda group: -len(group[1]))
    if rest := [serial for _, serials in groups[_MOST_BOXES:] for serial in serials]:
        groups[_MOST_BOXES:] = [("other ops", rest)]
    boxes = {}
    for number, (kind, serials) in enumerate(groups):
        keys = ((serial, output) for serial in serials for output in nodes[serial].outputs)
        norms = [gradients[key].norm for key in keys if key in gradients]
        lines = [
            f"{legible(kind)} × {len(serials):,}",
            *([f"median gradient norm {np.median(norms):.3g}"] if norms else []),
        ]
        boxes[number] = _Box(lines, _fill(nodes[serials[0]]))
    return boxes, {serial: number for number, (_, serials) in enumerate(groups) for serial in serials}


def _laid_out(title: str, boxes: dict[int, _Box], edges: Iterable[tuple[int, int]]) -> Diagram:
    """Graphviz is told only sizes, in its points, which are taken for pixels. So no user's text reaches it."""
    with needs("pygraphviz", "plots", "drawing a graph"):
        import pygraphviz
    labels = [Label((0, 0), "\n".join(box.lines), 12, fill=box.fill, border=GREY) for box in boxes.values()]
    dot = pygraphviz.AGraph(directed=True, strict=False, ranksep="0.4")
    dot.node_attr.update(shape="box", label="", fixedsize="true")
    for number, label in zip(boxes, labels, strict=True):
        dot.add_node(number, width=f"{label.extent[0] / 72:.3f}", height=f"{(label.extent[1] + 4) / 72:.3f}")
    dot.add_edges_from(sorted(edges))
    dot.layout("dot")
    width, height = map(float, dot.graph_attr["bb"].split(",")[2:])

    def point(place: str) -> Point:
        x, y = place.split(",")[-2:]
        return float(x) + 12, height - float(y) + 12

    labels = [label._replace(centre=point(box.attr["pos"])) for label, box in zip(labels, dot.nodes(), strict=True)]
    curves = (list(map(point, edge.attr["pos"].split())) for edge in dot.edges())
    return Diagram(title, width + 24, height + 24, labels, [Line(points, tip=tip) for tip, *points in curves])
