"""Names for NumPy arrays, in annotations."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Arrays: TypeAlias = dict[str, Array]

BFLOAT16 = np.dtype([("bfloat16", "<u2")])  # NumPy has no such type. It is the upper half of a float32.


def widened(array: Array) -> Array:
    """With float32 in place of bfloat16."""
    return (array["bfloat16"].astype(np.uint32) << 16).view(np.float32) if array.dtype == BFLOAT16 else array
