"""Plain Python data: values that can be copied, and compared with the copy later."""

from typing import Any

import numpy as np

_ATOMS = {type(None), type(...), bool, int, float, complex, str, bytes, range}
_DEEPEST_DATA = 8


def is_atom(value: Any) -> bool:
    return type(value) in _ATOMS or issubclass(type(value), np.number | np.bool_ | np.str_)


def is_number(value: Any) -> bool:
    return type(value) in (int, float) or issubclass(type(value), np.integer | np.floating)


def is_array(value: Any) -> bool:
    return type(value) in (np.ndarray, np.memmap) and value.dtype.kind in "biuf"


def is_data(value: Any, depth: int = 0) -> bool:
    """Whether it is made of numbers, text and arrays alone, in plain lists, tuples, dicts and sets."""
    if type(value) not in (list, tuple, dict, set, frozenset):
        return is_atom(value) or is_array(value)
    items = [*value, *value.values()] if type(value) is dict else value
    return depth < _DEEPEST_DATA and all(type(item) in _ATOMS or is_data(item, depth + 1) for item in items)


def snapshot(data: Any) -> Any:
    """A copy that later edits do not reach."""
    if type(data) in (list, tuple):
        return type(data)([item if type(item) in _ATOMS else snapshot(item) for item in data])
    if type(data) is dict:
        return {key: snapshot(item) for key, item in data.items()}
    return data.copy() if type(data) is set or is_array(data) else data
