"""InkML (W3C 2011): traces of points, and annotations that say what they spell."""

import re
from collections.abc import Iterable, Iterator
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from plait._errors import InputError
from plait.formats._ink import Ink, Stroke, strokes_of
from plait.formats._lines import Line
from plait.formats._messages import mistake, quoted, refusal
from plait.formats._paths import FilePath, name_of

_LABELS = ("truth", "transcription", "label", "text")
_VALUE = re.compile(r"""([!'"]?)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|[^\s!'"])""")
_XML_ID = "{http://www.w3.org/XML/1998/namespace}id"


def read_inkml(path: FilePath, lines: Iterable[Line]) -> Iterator[Ink]:
    """The whole file if it has a label, and otherwise each outermost group that has one."""
    numbers, texts = zip(*lines, strict=True)
    try:
        root = ElementTree.fromstring("\n".join(texts).lstrip())
    except ElementTree.ParseError as error:
        raise mistake(path, numbers[0] + error.position[0] - 1, "the XML is damaged or cut short") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    if root.tag != "ink":
        raise refusal(path, "this is XML, but not InkML, whose outer element is ink")
    try:
        inks = list(_labelled(root))
    except InputError as error:
        raise refusal(path, str(error)) from None
    if not inks:
        raise InputError(f'{name_of(path)}: there is no <annotation type="truth">, so the strokes have no text')
    return iter(inks)


def _labelled(root: Element) -> Iterator[Ink]:
    channels = [channel.get("name", "") for channel in root.iterfind(".//traceFormat/channel")]
    axes = [channels.index(name) for name in "XY"] if {"X", "Y"} <= set(channels) else [0, 1]
    by_id = {name: element for element in root.iter() if (name := element.get(_XML_ID) or element.get("id"))}
    waiting = [root]
    while waiting:
        element = waiting.pop()
        labels = {note.get("type"): note.text or "" for note in element.iterfind("annotation")}
        if (label := next((labels[kind] for kind in _LABELS if kind in labels), None)) is None:
            waiting += reversed([child for child in element if child.tag in ("traceGroup", "traceView")])
        else:
            traces = (trace for trace in _traces(element, by_id) if trace.get("type") != "penUp")
            yield Ink(label.strip(), strokes_of([_points(trace.text or "", axes) for trace in traces]))


def _traces(element: Element, by_id: dict[str, Element]) -> Iterator[Element]:
    """Those within it, or that it refers to, each once."""
    waiting, seen = [element], set()
    while waiting:
        if (element := waiting.pop()) in seen or element.tag == "definitions":
            continue
        seen.add(element)
        if element.tag == "trace":
            yield element
        elif reference := element.get("traceDataRef"):
            if reference.removeprefix("#") not in by_id:
                raise InputError(f"a traceView refers to {quoted(reference)}, which is not in the file")
            if element.get("from") or element.get("to"):
                raise InputError(f"a traceView takes a part of {quoted(reference)}, but plait reads only whole traces")
            waiting.append(by_id[reference.removeprefix("#")])
        else:
            waiting += reversed(element)


def _points(text: str, axes: list[int]) -> Stroke:
    """A value after ' is a difference from the last, and after " a difference of differences, until ! ends that."""
    points: Stroke = []
    modes, places, speeds = ["!", "!"], [0.0, 0.0], [0.0, 0.0]
    for point in filter(str.strip, text.split(",")):
        values = _VALUE.findall(point)
        for i, axis in enumerate(axes):
            try:
                prefix, spelling = values[axis]
                value = float(spelling)
            except (IndexError, ValueError):
                raise InputError(f"expected a point's x and y in a trace, but found {quoted(point.strip())}") from None
            modes[i] = prefix or modes[i]
            place = {"!": value, "'": places[i] + value, '"': places[i] + speeds[i] + value}[modes[i]]
            places[i], speeds[i] = place, place - places[i] if points else 0
        points.append((places[0], places[1]))
    return points
