"""How far back in time a cell's gradients reach."""

import itertools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

import plait
from plait import Tensor, nn
from plait._arrays import Array
from plait._engine.modes import switched
from plait._engine.runtime.inspection import ancestry, gradients_set_aside
from plait._errors import InputError
from plait.plots._figure import Figure, array_of, chart, legend

Cell = Callable[[Tensor, Any], Any]


def gradient_flow(
    cell: Cell | Mapping[str, Cell],
    xs: Any,
    state: Any = None,
    *,
    recurrent: Any = None,
    gamma: float = 1.0,
    title: str | None = None,
) -> Figure:
    """The norm of dh(t)/dh(k) against t - k, where t is the last step of the inputs `xs`, `[length, input_size]`.

    The norm is the Jacobian's largest singular value. For a state such as an LSTM's `(h, c)`, it is that of all the
    parts. A plain RNN also gets its bound, (gamma lambda1)^(t - k) (Pascanu, Mikolov and Bengio 2013).

    Args:
        cell: Any function from `(x, state)` to the next state, or a dict of several by name.
        state: The first state; without it, the cell's `initial_state()`, or zeros of its `hidden_size`.
        recurrent: The recurrent matrix of a plain RNN of your own, whose largest singular value is lambda1. That of an
            `nn.RNNCell` is known.
        gamma: The bound on that RNN's activation's derivative: 1 for tanh and ReLU, and 1/4 for the sigmoid.
    """
    inputs = array_of(xs, "inputs of shape [length, input_size]", 2)
    cells = cell if isinstance(cell, Mapping) else {getattr(cell, "__name__", type(cell).__name__): cell}
    figure, axes = chart(title or "Gradient flow through time", "steps back, t − k", "norm of dh(t)/dh(k)", (5.6, 4.4))
    distances, entries, measured = np.arange(len(inputs) + 1), [], []
    for name, each in cells.items():
        norms = _norms(each, inputs, _first_state(each) if state is None else state)
        [line] = axes.semilogy(distances, np.where(norms > 0, norms, np.nan), label=name)
        entries.append((line, name))
        measured += norms[np.isfinite(norms) & (norms > 0)].tolist()
        matrix, slope = (each.weight_hh, 1.0) if isinstance(each, nn.RNNCell) else (recurrent, gamma)
        if matrix is not None:
            rate = slope * np.linalg.norm(array_of(matrix, "a recurrent matrix", 2), 2)
            with np.errstate(over="ignore"):
                bound = np.minimum(rate**distances, 1e100)
            [line] = axes.semilogy(distances, bound, ":", color=line.get_color(), linewidth=1, label=f"{name} bound")
            entries.append((line, f"its bound, {rate:.3g}^(t − k)"))
    lowest, highest = max(min(measured), 1e-60), min(max(measured), 1e60)
    axes.set_ylim(lowest / 10, highest * max(10, (highest / lowest) ** 0.3))  # A loose bound leaves by the top.
    axes.grid(color="#eeeeee")
    legend(figure, entries, 2)
    return figure


def _first_state(cell: Any) -> Any:
    if hasattr(cell, "initial_state"):
        return cell.initial_state()
    if hasattr(cell, "hidden_size"):
        return plait.zeros(cell.hidden_size)
    raise InputError("this cell has no initial_state() and no hidden_size, so pass its first state")


def _norms(cell: Cell, xs: Array, state: Any) -> Array:
    """Each step's Jacobian comes from `backward()`. Their product is taken in float64, where it can vanish further."""
    is_tuple = isinstance(state, tuple | list)
    parts = [array_of(part, "a state of vectors", 1) for part in (state if is_tuple else [state])]
    bounds = list(itertools.pairwise(np.cumsum([0, *map(len, parts)]).tolist()))

    def step(x: Tensor, h: Tensor) -> Tensor:
        after = cell(x, tuple(h[start:stop] for start, stop in bounds) if is_tuple else h)
        return plait.concat(list(after)) if is_tuple else after

    states = [plait.tensor(np.concatenate(parts))]
    with plait.no_grad():
        for x in xs[:-1]:
            states.append(step(plait.tensor(x), states[-1]))
    product, norms = np.eye(bounds[-1][1]), [1.0]
    for x, h in zip(xs[::-1], states[::-1], strict=True):
        product = product @ _jacobian(step, plait.tensor(x), h.numpy())
        norms.append(float(np.linalg.norm(product, 2)) if np.isfinite(product).all() else np.inf)
    return np.array(norms)


def _jacobian(step: Callable[[Tensor, Tensor], Tensor], x: Tensor, h: Array) -> Array:
    """A copy of the state for each unit of the next one, so that one backward pass gives every row."""
    with switched(gradients=True):
        copies = [plait.tensor(h, requires_grad=True) for _ in h]
        total = plait.add_n([step(x, copy)[unit] for unit, copy in enumerate(copies)])
    with gradients_set_aside(ancestry([total])):
        if total.requires_grad:
            total.backward()
        return np.array([np.zeros_like(h) if copy.grad is None else copy.grad for copy in copies], float)
