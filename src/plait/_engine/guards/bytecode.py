"""What can be told of code without running it: whose it is, and which names it reads and writes."""

from __future__ import annotations

import dis
import functools
import os
import sys
from collections.abc import Iterator
from enum import Enum, auto
from types import CodeType
from typing import NamedTuple

_STANDARD_LIBRARY = os.path.dirname(os.__file__)
_IMMUTABLE_TYPE = 1 << 8  # a flag of the classes that are written in C
_ATTRIBUTES = {"LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "STORE_ATTR", "DELETE_ATTR", "IMPORT_FROM"}
_GLOBALS = {"LOAD_GLOBAL", "STORE_GLOBAL", "DELETE_GLOBAL", "LOAD_NAME"}
_CELLS = {"LOAD_DEREF", "STORE_DEREF", "DELETE_DEREF"}
_ITEM_WRITES = {"STORE_SUBSCR", "STORE_SLICE", "DELETE_SUBSCR"}
_EDITING_METHODS = {
    "add", "append", "appendleft", "clear", "discard", "extend", "fill", "insert", "pop", "popitem", "popleft",
    "remove", "reverse", "setdefault", "sort", "update",
}  # fmt: skip


class Author(Enum):
    LIBRARY = auto()  # Python's own, NumPy, and plait's engine and ops: it reads nothing that a user would change
    PLAIT = auto()  # the layers and all above them: they read their objects' attributes, but their globals are fixed
    USER = auto()


@functools.cache
def author_of_module(name: object) -> Author:
    package, _, rest = str(name).partition(".")
    if package == "plait":
        return Author.LIBRARY if rest.partition(".")[0] in ("", "_core", "_engine", "_ops") else Author.PLAIT
    if package in sys.stdlib_module_names:  # a user's own module may have such a name
        file = getattr(sys.modules.get(package), "__file__", None)
        return Author.LIBRARY if file is None or file.startswith(_STANDARD_LIBRARY) else Author.USER
    is_generated = package.startswith("namedtuple_")  # the `__new__` of a named tuple has globals of its own
    return Author.LIBRARY if package == "numpy" or is_generated else Author.USER


def author_of_class(cls: type) -> Author:
    author = author_of_module(cls.__module__)
    if author != Author.LIBRARY or cls.__flags__ & _IMMUTABLE_TYPE:
        return author
    # One that `exec` or `make_dataclass` made claims to be of a module that does not have it.
    home = getattr(sys.modules.get(cls.__module__), "__dict__", {})
    return author if home.get(cls.__name__) is cls else Author.USER


def with_inner_code(code: CodeType) -> Iterator[CodeType]:
    """The code, and that of the functions and comprehensions which it defines."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from with_inner_code(constant)


class Mentions(NamedTuple):
    attributes: frozenset[str]  # with the strings that may name one
    globals: frozenset[str]
    imports: frozenset[str]
    assigned: frozenset[str]  # attributes, globals and variables of enclosing functions
    edited: frozenset[str]  # those of the same whose items are set, or that are appended to, cleared and so on
    used: frozenset[str]  # those of the same that are read, other than by `+=` and its like


@functools.lru_cache(4096)
def mentions(code: CodeType) -> Mentions:
    instructions = list(dis.get_instructions(code))
    named = [s for s in instructions if s.opname in _ATTRIBUTES | _GLOBALS or s.opname in _CELLS]
    stores = [s for s in named if s.opname.startswith(("STORE", "DELETE")) and s.argval not in code.co_cellvars]
    stores += [s for s in named if s.opname in ("STORE_ATTR", "DELETE_ATTR")]
    loads = [s for s in named if s.opname.startswith("LOAD")]
    # In `a.b[i] = x` and `a.b.append(x)`, the edit and the names before it start at one place in the source.
    edits = {_start(s) for s in instructions if s.opname in _ITEM_WRITES}
    edits |= {_start(s) for s in loads if s.opname in _ATTRIBUTES and s.argval in _EDITING_METHODS}
    # In `a.b += x`, the load and the store have one span.
    updates = {s.positions for s in stores}
    strings = [part for text in code.co_consts if isinstance(text, str) for part in text.split(".")]
    return Mentions(
        attributes=frozenset(
            [s.argval for s in named if s.opname in _ATTRIBUTES] + [*filter(str.isidentifier, strings)]
        ),
        globals=frozenset(s.argval for s in named if s.opname in _GLOBALS),
        imports=frozenset(s.argval for s in instructions if s.opname == "IMPORT_NAME"),
        assigned=frozenset(s.argval for s in stores),
        edited=frozenset(s.argval for s in loads if _start(s) in edits),
        used=frozenset(s.argval for s in loads if s.positions not in updates),
    )


def _start(instruction: dis.Instruction) -> object:
    return instruction.positions and (instruction.positions.lineno, instruction.positions.col_offset)
