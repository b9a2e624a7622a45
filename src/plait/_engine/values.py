"""Asking a tensor for its value or its gradient: the points at which the pending ops run."""

from __future__ import annotations

import numpy as np

from plait import _core
from plait._arrays import Array
from plait._engine import reference
from plait._engine.modes import modes
from plait._engine.numpy_kernels import array_of
from plait._engine.views import Kind, View
from plait._engine.weave import let_others_catch_up


def dtype_of(tensor: _core.Handle) -> np.dtype[np.generic]:
    view = tensor._stand_in
    is_double = view is not None and isinstance(view.register.owner, reference.Reference)
    return np.dtype((np.float64 if is_double else np.float32, np.int64, np.bool_)[tensor._kind])


def has_value(tensor: _core.Handle) -> bool:
    interpreter, view = modes.get().interpreter, tensor._stand_in
    is_traced = view is not None and not isinstance(view.register.owner, reference.Reference)
    return not is_traced and not (interpreter and interpreter.in_block)


def _ask(tensor: _core.Handle) -> View | None:
    """Wait for the other calls of `map`, if that may help. Gives the view of a tensor of the reference executor."""
    if not has_value(tensor):
        raise RuntimeError(
            "tensors have no values inside a block or scan, which is traced once for all its calls: "
            "choose with plait.where, or ask outside"
        )
    if not tensor._ready:
        let_others_catch_up()
    view: View | None = tensor._stand_in
    return view


def read(tensor: _core.Handle) -> Array:
    if view := _ask(tensor):
        return array_of(view).astype(dtype_of(tensor), order="C")
    values = np.empty(tensor._shape, np.float32)
    _core.read(tensor, values)
    return values.astype(dtype_of(tensor)) if tensor._kind else values


def item(tensor: _core.Handle) -> float:
    view = _ask(tensor)
    value = float(array_of(view).item()) if view else _core.item(tensor)
    return value if tensor._kind == Kind.REAL else int(value) if tensor._kind == Kind.INTEGER else bool(value)


def backward(tensor: _core.Handle, seed: Array) -> None:
    if view := _ask(tensor):
        reference.backward(view, seed)
    else:
        _core.backward(tensor, np.asarray(seed, np.float32, order="C"))


def gradient(tensor: _core.Handle) -> Array | None:
    view: View | None = tensor._stand_in
    if view is None:
        if not _core.gradient_form(tensor):
            return None
        _core.read_gradient(tensor, values := np.empty(tensor._shape, np.float32))
    elif view.register.gradient is not None and view.is_whole:
        values = view.register.gradient.reshape(tensor._shape).copy()
    else:
        return None
    values.flags.writeable = False
    return values
