"""Walks over the arguments and results of a block. The core takes arguments apart in the same order."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from plait import _core
from plait._engine.leaves import coerce
from plait._engine.sizes import Unknown


def replace_arguments(
    args: Iterable[Any], kwargs: dict[str, Any], change: Callable[[Any], Any]
) -> tuple[list[Any], dict[str, Any]]:
    """The arguments, with `change` applied to each tensor, int and float in them."""
    return [_replaced(item, change) for item in args], _replaced(kwargs, change)


def _replaced(argument: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(argument, _core.Handle) or type(argument) is float:
        return change(argument)
    if type(argument) is int and -(2**63) <= argument < 2**63:
        return change(argument)
    if argument is None or argument is ... or isinstance(argument, bool | str | Unknown):
        return argument
    if isinstance(argument, slice):
        return slice(*_replaced((argument.start, argument.stop, argument.step), change))
    if (plain := coerce(argument)) is not argument:
        return _replaced(plain, change)
    if isinstance(argument, list | tuple):
        return _like(argument, [_replaced(item, change) for item in argument])
    if isinstance(argument, dict):
        return {key: _replaced(item, change) for key, item in argument.items()}
    return argument


def replace_leaves(tree: Any, change: Callable[[Any], Any]) -> Any:
    """Tuples, lists and dicts, with `change` applied to everything else in them."""
    if isinstance(tree, list | tuple):
        return _like(tree, [replace_leaves(item, change) for item in tree])
    if isinstance(tree, dict):
        changed = {key: replace_leaves(tree[key], change) for key in sorted(tree, key=repr)}  # whatever their order
        return {key: changed[key] for key in tree}
    return change(tree)


def leaves_of(tree: Any) -> list[Any]:
    """What is in tuples, lists and dicts, apart from None."""
    leaves: list[Any] = []
    replace_leaves(tree, leaves.append)
    return [leaf for leaf in leaves if leaf is not None]


def with_leaves(tree: Any, leaves: list[Any]) -> Any:
    """The opposite of `leaves_of`."""
    remaining = iter(leaves)
    return replace_leaves(tree, lambda leaf: None if leaf is None else next(remaining))


def _like(sequence: Any, items: list[Any]) -> Any:
    if hasattr(sequence, "_make"):
        return sequence._make(items)
    return items if isinstance(sequence, list) else tuple(items)
