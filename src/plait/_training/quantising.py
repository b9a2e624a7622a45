"""A trained network in int8."""

import copy
from typing import TypeVar

import plait
from plait import nn

Network = TypeVar("Network", bound=nn.Module)

_NARROWEST = 32  # The weights of a smaller layer are few, and each counts for much.


def quantised(network: Network) -> Network:
    """A copy. Tables of vectors and filters stay in float32."""
    frozen = {
        id(weights): plait.FrozenWeights(weights, "int8")
        for module in network.modules()
        if not isinstance(module, nn.Embedding | nn.EmbeddingBag)
        for name, weights in module._members()
        if isinstance(weights, plait.Parameter) and "weight" in name and weights.ndim == 2
        if min(weights.shape) >= _NARROWEST
    }
    shared = {id(weights): weights for weights in network._keyed_parameters().values()}
    return copy.deepcopy(network, shared | frozen)
