"""Makes the confidence of a tag or an arc the chance that it is right (Platt 1999).

A model's `config` has the two numbers for each kind of answer. A model with none gives its network's own probabilities.
"""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from plait._arrays import Array
from plait.tasks._shared.mixture import shares_for_marks
from plait.tasks._shared.targets import sigmoid

Example = TypeVar("Example")
Verdict = tuple[float, bool]  # An answer's confidence, and whether it is right.

_MOST_SENTENCES = 500
_FEWEST_OF_EACH = 20  # With fewer mistakes, or fewer right answers, nothing shows which confidence goes with which.
_LEAST_SLOPE = 1e-3
_LEAST_DOUBT = 2**-25  # Nearer to 1 than this, a float32 says nothing.


def some_of(dev: Sequence[Example]) -> Sequence[Example]:
    return dev[:: 1 + len(dev) // _MOST_SENTENCES]


def fit_calibration(verdicts: Sequence[Verdict]) -> list[float]:
    """The slope and the offset of the log-odds. A surer answer stays the surer."""
    confidences, are_right = np.array(verdicts, float).reshape(-1, 2).T
    if min(are_right.sum(), (1 - are_right).sum()) < _FEWEST_OF_EACH:
        return [1.0, 0.0]
    odds = _log_odds(confidences)
    features = np.array([odds, np.ones_like(odds), -np.ones_like(odds)])  # No share is negative, but the offset may be.
    slope, up, down = shares_for_marks(features, are_right).tolist()
    return [max(slope, _LEAST_SLOPE), up - down]


def calibrated(confidences: Sequence[float], config: Mapping[str, Any], kind: str) -> Sequence[float]:
    if len(confidences) == 0 or kind not in config.get("calibration", {}):
        return confidences
    slope, offset = config["calibration"][kind]
    return list(sigmoid(slope * _log_odds(np.array(confidences)) + offset).tolist())


def _log_odds(confidences: Array) -> Array:
    kept = np.clip(confidences, _LEAST_DOUBT, 1 - _LEAST_DOUBT)
    return np.asarray(np.log(kept / (1 - kept)))
