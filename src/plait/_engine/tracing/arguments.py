"""Walks over the arguments and results of a block. The core takes arguments apart in the same order."""

from __future__ import annotations

import copy
import operator
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np

from plait import _core
from plait._engine.ir.sizes import Unknown
from plait._engine.tracing.leaves import coerce


def replace_arguments(
    args: Iterable[Any], kwargs: dict[str, Any], change: Callable[[Any], Any], *, keeps_lists: bool = False
) -> tuple[list[Any], dict[str, Any]]:
    """The arguments, with `change` applied to each tensor, int, float and other object in them.

    An array becomes a tensor. A user's block keeps lists: a list of numbers is then one of the objects. In plait's own
    it becomes a tensor, and hashable values other than functions are settings, which are part of the signature.
    A container in which nothing changes is not copied.
    """

    def replaced(argument: Any) -> Any:
        if isinstance(argument, Unknown):
            is_kept = keeps_lists and not isinstance(argument, np.ndarray)
            operand = argument if is_kept else argument.operand()
            return argument if operand is argument else replaced(operand)
        if isinstance(argument, _core.Handle) or type(argument) is float:
            return change(argument)
        if type(argument) is int and -(2**63) <= argument < 2**63:
            return change(argument)
        if argument is None or argument is ... or type(argument) in (bool, str):
            return argument
        if isinstance(argument, slice):
            return slice(*map(replaced, (argument.start, argument.stop, argument.step)))
        if keeps_lists and (isinstance(argument, range) or _core.is_list_of_numbers(argument)):
            return change(argument)
        is_kept = keeps_lists and isinstance(argument, list | tuple)
        if not is_kept and (plain := coerce(argument)) is not argument:
            return replaced(plain)
        if not isinstance(argument, list | tuple | dict):
            is_a_setting = not keeps_lists and isinstance(argument, Hashable) and not callable(argument)
            return argument if is_a_setting else change(argument)
        items = list(argument.values() if isinstance(argument, dict) else argument)
        new = list(map(replaced, items))
        return argument if all(map(operator.is_, items, new)) else _like(argument, new)

    return list(map(replaced, args)), {name: replaced(item) for name, item in kwargs.items()}


def replace_leaves(tree: Any, change: Callable[[Any], Any]) -> Any:
    """Tuples, lists and dicts, with `change` applied to everything else in them."""
    if isinstance(tree, list | tuple):
        return _like(tree, [replace_leaves(item, change) for item in tree])
    if isinstance(tree, dict):
        changed = {key: replace_leaves(tree[key], change) for key in sorted(tree, key=repr)}  # whatever their order
        return _like(tree, [changed[key] for key in tree])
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


def _like(container: Any, items: list[Any]) -> Any:
    """One of the same type, with other items."""
    if isinstance(container, tuple):
        return tuple.__new__(container.__class__, items)
    if container.__class__ is list:
        return items
    copied = copy.copy(container)
    for key, item in zip(container if isinstance(container, dict) else range(len(items)), items, strict=True):
        copied[key] = item
    return copied
