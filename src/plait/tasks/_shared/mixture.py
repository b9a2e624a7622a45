"""How much each member of a classifier counts. With one member that is its calibration (Platt 1999)."""

import numpy as np

from plait._arrays import Array
from plait._training.fitted import Fitted
from plait.tasks._shared.targets import log_probabilities

_LEAST_SHARE = 1e-6


class Mixture(Fitted):
    """The sum of the members' outputs, each times its share."""

    def __init__(self, members: int, leader: int = 0) -> None:
        self.shares: Array = np.eye(members)[leader]
        self._leader = leader

    def __call__(self, outputs: Array) -> Array:
        """From `[members, n, size]` to `[n, size]`."""
        return np.asarray(sum(share * member for share, member in zip(self.shares, outputs, strict=True)))

    def fit(self, outputs: Array, targets: Array) -> None:
        """The leader stands alone, unless the others make the targets clearly likelier and the mistakes fewer."""
        outputs, targets = outputs[:, targets >= 0], targets[targets >= 0]
        self.shares = np.eye(len(outputs))[self._leader]
        if not len(targets):
            return
        logs = log_probabilities(outputs)
        smoothing = 1 / (len(targets) + 2)  # Without it, a dev set with no mistakes would ask for certainty.
        wanted = (1 - smoothing) * (targets[:, None] == np.arange(logs.shape[2])) + smoothing / logs.shape[2]

        def mistakes(shares: Array) -> int:
            return int(np.sum(np.tensordot(shares, logs, 1).argmax(axis=1) != targets))

        alone, loss = _likeliest_shares(logs[self._leader, None], wanted)
        self.shares *= max(alone[0], _LEAST_SHARE)
        if len(outputs) > 1:
            together, joint_loss = _likeliest_shares(logs, wanted)
            if joint_loss < loss - len(outputs) and mistakes(together) < mistakes(self.shares):
                self.shares = together

    def fit_to_marks(self, outputs: Array, marks: Array) -> None:
        """Each label of each example is a choice between two classes."""
        self._adopt(shares_for_marks(outputs, marks))

    def fit_to_numbers(self, outputs: Array, numbers: Array) -> None:
        """By least squares, with no share below zero, and all summing to one."""
        shares = np.maximum(0, np.linalg.lstsq(outputs[:, :, 0].T, numbers)[0])
        self._adopt(shares / (shares.sum() or 1))

    def _adopt(self, shares: Array) -> None:
        self.shares = shares if shares.any() else np.eye(len(shares))[self._leader]


def shares_for_marks(logits: Array, marks: Array) -> Array:
    """Each member has a logit for each mark, which is 0 or 1."""
    smoothing = 1 / (marks.size + 2)
    wanted = (1 - smoothing) * np.eye(2)[marks.astype(int).ravel()] + smoothing / 2
    return _likeliest_shares(log_probabilities(logits.reshape(len(logits), -1, 1)), wanted)[0]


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
