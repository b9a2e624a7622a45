"""Asking a tensor for its value or its gradient: the points at which the pending ops run."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from plait import _core
from plait._arrays import Array
from plait._engine.ir.views import Kind, View
from plait._engine.modes import modes
from plait._engine.reference import executor as reference
from plait._engine.reference.numpy_kernels import array_of
from plait._engine.runtime.interleaving import note_use
from plait._engine.runtime.mapping import yield_to_other_calls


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
        yield_to_other_calls()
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
    if tensor._kind == Kind.REAL:
        return value
    return int(value) if tensor._kind == Kind.INTEGER else bool(value)


def backward(tensor: _core.Handle, seed: Array) -> None:
    if view := _ask(tensor):
        reference.backward(view, seed)
    else:
        _core.backward(tensor, np.asarray(seed, np.float32, order="C"))


def gradients(root: _core.Handle, seed: Array, tensors: Sequence[_core.Handle]) -> list[Array | None]:
    """The root's gradient at each of the tensors, or None if it does not reach it. The leaves keep what they had."""
    view = _ask(root)
    if view is None:
        return _native_gradients(root, seed, tensors)
    of_registers, _ = reference.gradients_of(view, seed)
    found: list[Array | None] = []
    for inner in (tensor._stand_in for tensor in tensors):
        is_reached = inner is not None and inner.register in of_registers
        found.append(array_of(inner.on(of_registers[inner.register])) if is_reached else None)
    # The gradient goes on into the core from each tensor that the reference executor took from there.
    for source, register in of_registers.items():
        if isinstance(source, reference.Source):
            shares = _native_gradients(source.tensor, array_of(View(register, (source.size,), (1,))), tensors)
            for i, share in enumerate(shares):
                if share is not None:
                    found[i] = share if found[i] is None else found[i] + share
    return found


def _native_gradients(root: _core.Handle, seed: Array, tensors: Sequence[_core.Handle]) -> list[Array | None]:
    arrays = {tensor: np.empty(tensor._shape, np.float32) for tensor in tensors if tensor._stand_in is None}
    found = _core.read_gradients(root, np.asarray(seed, np.float32, order="C"), list(arrays), list(arrays.values()))
    reached = dict(itertools.compress(arrays.items(), found))
    return [reached.get(tensor) for tensor in tensors]


def gradient(tensor: _core.Handle) -> Array | None:
    note_use([tensor], "read the gradient of")
    view: View | None = tensor._stand_in
    if view is None:
        if not _core.gradient_form(tensor):
            return None
        values = np.empty(tensor._shape, np.float32)
        _core.read_gradient(tensor, values)
    elif view.register.gradient is not None and view.is_whole:
        values = view.register.gradient.reshape(tensor._shape).copy()
    else:
        return None
    values.flags.writeable = False
    return values
