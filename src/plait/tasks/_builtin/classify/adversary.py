"""Adversarial training (Miyato et al. 2017), the strongest guard against overfitting a few thousand texts."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

import plait
from plait import Tensor

_TINY = 1e-20


def adversarial_losses(
    texts: Sequence[Tensor], loss: Callable[[Sequence[Tensor]], Tensor], distance: float, networks: int
) -> Iterator[Tensor]:
    """The loss of the texts' vectors, `[words, networks * size]`; then that of the worst ones within a distance.

    The caller runs the first backward before it asks for the second, since its gradient points to the worst.
    """
    probes = [plait.tensor(np.zeros(text.shape, np.float32), requires_grad=True) for text in texts]
    yield loss([text + probe for text, probe in zip(texts, probes, strict=True)])
    slopes = [np.asarray(probe.grad).reshape(len(probe), networks, -1) for probe in probes]
    steps = [distance * slope / (np.sqrt(np.sum(slope**2, axis=(0, 2), keepdims=True)) + _TINY) for slope in slopes]
    yield loss([text + plait.tensor(step.reshape(text.shape)) for text, step in zip(texts, steps, strict=True)])
