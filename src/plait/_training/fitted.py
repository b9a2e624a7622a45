"""Weights that are not learnt by gradient descent."""

from collections.abc import Mapping

import numpy as np

from plait._arrays import Array, Arrays


class Fitted:
    """A part of a task whose public attributes that are NumPy arrays are saved with the model.

    They may have any type, and their shapes need not be known until they are fitted or loaded. One that is read-only
    is shared between epochs, and not copied.
    """

    def arrays(self) -> Arrays:
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray) and name[0] != "_"}

    def load_arrays(self, arrays: Mapping[str, Array]) -> None:
        vars(self).update(arrays)
