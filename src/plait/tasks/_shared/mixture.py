"""How much each member of a classifier counts. With one member that is its calibration (Platt 1999)."""

import numpy as np

from plait._arrays import Array
from plait._training.fitted import Fitted
from plait.tasks._shared.targets import log_probabilities

_LEAST_SHARE = 1e-6


class Mixture(Fitted):
    """The sum of the members' outputs, each times its share."""

    def __init__(self, members: int) -> None:
        self.shares: Array = np.eye(members)[0]

    def __call__(self, outputs: Array) -> Array:
        """From `[members, n, size]` to `[n, size]`."""
        return np.asarray(sum(share * member for share, member in zip(self.shares, outputs, strict=True)))

    def fit(self, outputs: Array, targets: Array) -> None:
        """The first member stands alone, unless the others make the targets clearly likelier and the mistakes fewer."""
        outputs, targets = outputs[:, targets >= 0], targets[targets >= 0]
        self.shares = np.eye(len(outputs))[0]
        if not len(targets):
            return
        logs = log_probabilities(outputs)
        smoothing = 1 / (len(targets) + 2)  # Without it, a dev set with no mistakes would ask for certainty.
        wanted = (1 - smoothing) * (targets[:, None] == np.arange(logs.shape[2])) + smoothing / logs.shape[2]

        def mistakes(shares: Array) -> int:
            return int(np.sum(np.tensordot(shares, logs, 1).argmax(axis=1) != targets))

        alone, loss = _likeliest_shares(logs[:1], wanted)
        self.shares *= max(alone[0], _LEAST_SHARE)
        if len(outputs) > 1:
            together, joint_loss = _likeliest_shares(logs, wanted)
            if joint_loss < loss - len(outputs) and mistakes(together) < mistakes(self.shares):
                self.shares = together


def _likeliest_shares(logs: Array, wanted: Array) -> tuple[Array, float]:
    """The shares, none negative, with the least cross-entropy, by Newton's method; and that cross-entropy."""

    def loss(shares: Array) -> float:
        return float(-np.sum(wanted * log_probabilities(np.tensordot(shares, logs, 1))))

    shares = np.zeros(len(logs))
    least = loss(shares)
    for _ in range(50):
        probabilities = np.exp(log_probabilities(np.tensordot(shares, logs, 1)))
        centred = logs - np.sum(probabilities * logs, axis=2, keepdims=True)
        slope = -np.einsum("mnk,nk->m", centred, wanted)
        curvature = np.einsum("mnk,lnk->ml", centred * probabilities, centred)
        free = (shares > 0) | (slope < 0)
        step = -np.linalg.pinv(curvature * np.outer(free, free)) @ slope
        trials = (np.maximum(0, shares + step / 2**halvings) for halvings in range(12))
        if (better := next((trial for trial in trials if loss(trial) < least - 1e-4), None)) is None:
            break
        shares, least = better, loss(better)
    return shares, least
