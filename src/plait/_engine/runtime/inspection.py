"""Looking back from tensors at the nodes that made them, and at gradients that training never keeps."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from plait import _core
from plait._engine.runtime import values

Key = tuple[int, int]  # A node's serial number, and one of its outputs.

ELEMENTS_SHOWN = 4


class Node(NamedTuple):
    op: str
    """Empty for a leaf."""
    inputs: list[Key]
    outputs: dict[int, Any]
    """The tensors that were met on the way, by their place among its outputs."""

    @property
    def tensor(self) -> Any:
        return next(iter(self.outputs.values()))

    @property
    def is_prelude(self) -> bool:
        """Whether it is the work on weights alone that was split off a block, which the user never wrote."""
        return self.op.startswith("weights for ")


class ArraySummary(NamedTuple):
    """Enough of an array to show."""

    norm: float
    first: list[float]


def summarise(array: Any) -> ArraySummary:
    flat = np.ravel(array).astype(float)
    return ArraySummary(float(np.linalg.norm(flat)), flat[:ELEMENTS_SHOWN].tolist())


def key_of(tensor: _core.Handle) -> Key:
    return _core.origin(tensor)[:2]


def ancestry(roots: Iterable[_core.Handle]) -> dict[int, Node]:
    """Every node behind the roots, in the order of writing. A computed one that needs no gradient has no inputs."""
    nodes: dict[int, Node] = {}
    waiting = list(roots)
    while waiting:
        tensor = waiting.pop()
        serial, output, label, inputs = _core.origin(tensor)
        if serial not in nodes:
            nodes[serial] = Node(label.partition("(")[0], list(map(key_of, inputs)), {})
            waiting += inputs
        nodes[serial].outputs[output] = tensor
    return dict(sorted(nodes.items()))


@contextmanager
def gradients_set_aside(nodes: dict[int, Node]) -> Iterator[None]:
    """Within it the leaves start with no gradient. After it they have what they had, so training goes on unharmed."""
    leaves = [node.tensor for node in nodes.values() if not node.op]
    before = [(leaf, _core.gradient_form(leaf), values.gradient(leaf)) for leaf in leaves]
    for leaf in leaves:
        _core.clear_gradient(leaf)
    try:
        yield
    finally:
        for leaf, form, gradient in before:
            _core.clear_gradient(leaf)
            if gradient is not None and form == 1:
                rows = np.flatnonzero(gradient.any(axis=1))
                _core.add_gradient_rows(leaf, rows.tolist(), gradient[rows])
            elif gradient is not None:
                _core.backward(leaf, gradient)


def all_gradients(root: _core.Handle, nodes: dict[int, Node]) -> dict[Key, ArraySummary]:
    """The gradient of the root's sum at each value that it reaches."""
    seen = _core.observe_backward(root, np.ones(root._shape, np.float32), ELEMENTS_SHOWN)
    found = {(serial, output): ArraySummary(norm, first) for serial, output, norm, first in seen}
    return {key: gradient for key, gradient in found.items() if key[0] in nodes}
