"""plait: write a network for one example, and it is batched for you."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from plait._engine.blocks import block
from plait._engine.checking import check_gradients
from plait._engine.modes import no_grad, seed, set_threads, unbatched
from plait._engine.profiling import profile
from plait._engine.reference import reference
from plait._engine.weave import map
from plait._errors import InputError
from plait._ops.custom import custom_op
from plait._ops.elementwise import (
    abs,
    dropout,
    exp,
    gelu,
    log,
    maximum,
    minimum,
    relu,
    sigmoid,
    softplus,
    sqrt,
    tanh,
    where,
)
from plait._ops.losses import binary_cross_entropy_with_logits, cross_entropy, ctc_loss, hinge_loss, squared_error
from plait._ops.reductions import argmax, layer_norm, log_softmax, logsumexp, max, mean, min, softmax, sum, topk
from plait._ops.scanning import scan
from plait._ops.shapes import add_n, chunk, concat, ones, stack, transpose, zeros
from plait._ops.tensor import Parameter, Tensor, tensor
from plait._ops.windows import avg_pool2d, max_pool2d

if TYPE_CHECKING:
    from plait import nn, optim
    from plait import plots as plots
    from plait import pretrained as pretrained
    from plait import structured as structured
    from plait.tasks import compare, load, train

__all__ = [
    "InputError", "Parameter", "Tensor", "abs", "add_n", "argmax", "avg_pool2d", "binary_cross_entropy_with_logits",
    "block", "check_gradients", "chunk", "compare", "concat", "cross_entropy", "ctc_loss", "custom_op", "dropout",
    "exp", "gelu", "hinge_loss", "layer_norm", "load", "log", "log_softmax", "logsumexp", "map", "max", "max_pool2d",
    "maximum", "mean", "min", "minimum", "nn", "no_grad", "ones", "optim", "profile", "reference", "relu", "scan",
    "seed", "set_threads", "sigmoid", "softmax", "softplus", "sqrt", "squared_error", "stack", "sum", "tanh", "tensor",
    "topk", "train", "transpose", "unbatched", "where", "zeros",
]  # fmt: skip

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """The larger parts are imported when they are first used."""
        if name in ("nn", "optim", "plots", "pretrained", "structured"):
            return importlib.import_module(f"plait.{name}")
        if name in ("compare", "load", "train"):
            return getattr(importlib.import_module("plait.tasks"), name)
        raise AttributeError(f"module 'plait' has no attribute {name!r}")
