"""Equal programs are compiled once: a model that is opened again, or one of an ensemble, only runs its Python."""

from __future__ import annotations

import dataclasses
import hashlib
import io
import operator
import pickle
from collections.abc import Callable
from typing import Any, TypeVar

from plait._engine.ir.calls import calls_in
from plait._engine.ir.sizes import Symbol, Unknowns, value_of
from plait._engine.ir.views import Register
from plait._engine.passes.program import Program

Compiled = TypeVar("Compiled")

_MOST_PROGRAMS = 512
_compiled: dict[bytes, bytes] = {}  # Pickled, which is compact and gives the garbage collector nothing to go through.

_fields_of = operator.attrgetter(*(field.name for field in dataclasses.fields(Register) if field.name != "owner"))


def cached(compile_program: Callable[[Program], Compiled], program: Program) -> Compiled:
    if any(call.callback for call in calls_in(program.forward)):  # Python code cannot be compared.
        return compile_program(program)
    key = _fingerprint(program)
    if pickled := _compiled.get(key):
        found: Compiled = pickle.loads(pickled)
        return found
    if len(_compiled) >= _MOST_PROGRAMS:
        _compiled.clear()
    compiled = compile_program(program)
    _compiled[key] = pickle.dumps(compiled)
    return compiled


def _fingerprint(program: Program) -> bytes:
    """Of everything in it but the tracer, and the integers of the one call that happened to be traced."""
    pickler = pickle.Pickler(stream := io.BytesIO())
    pickler.dispatch_table = {Register: _register_parts, Symbol: _symbol_parts, Unknowns: _unknowns_parts}
    pickler.dump(program)
    return hashlib.blake2b(stream.getvalue()).digest()


def _register_parts(register: Register) -> Any:
    """The core is told how large the shared arrays were in that call."""
    return Register, (*_fields_of(register), value_of(register.size) if register.shared else None)


def _symbol_parts(symbol: Symbol) -> Any:
    return tuple, (symbol.terms,)


def _unknowns_parts(unknowns: Unknowns) -> Any:
    atoms = [(atom.is_length, atom.formula) for atom in unknowns.atoms]
    return Unknowns, (atoms, unknowns.guards, unknowns.solved, unknowns.key)
