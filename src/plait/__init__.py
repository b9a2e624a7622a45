"""plait: write a network for one example, and it is batched for you."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from plait._engine.blocks import block
from plait._engine.modes import no_grad, seed, set_threads, unbatched
from plait._engine.precision import precision
from plait._engine.reference.executor import reference
from plait._engine.runtime.checking import check_gradients
from plait._engine.runtime.mapping import map
from plait._engine.runtime.profiling import profile
from plait._errors import InputError
from plait._ops.attention import attention
from plait._ops.custom import custom_op
from plait._ops.einsum import einsum
from plait._ops.elementwise import (
    abs,
    clip,
    cos,
    dropout,
    erf,
    exp,
    gelu,
    leaky_relu,
    log,
    log1p,
    log_sigmoid,
    maximum,
    minimum,
    relu,
    sigmoid,
    silu,
    sin,
    softplus,
    sqrt,
    tanh,
    where,
)
from plait._ops.frozen import FrozenWeights
from plait._ops.gathering import one_hot, scatter_add, take_along_axis
from plait._ops.gradients import grad
from plait._ops.losses import (
    binary_cross_entropy_with_logits,
    cross_entropy,
    ctc_loss,
    hinge_loss,
    kl_div,
    squared_error,
)
from plait._ops.matrices import diagonal, eye, inv, logdet, tril, triu
from plait._ops.products import cosine_similarity
from plait._ops.random import bernoulli, categorical, rand, randn
from plait._ops.reductions import (
    argmax,
    cumsum,
    layer_norm,
    log_softmax,
    logcumsumexp,
    logsumexp,
    max,
    mean,
    min,
    norm,
    softmax,
    std,
    sum,
    var,
)
from plait._ops.scanning import scan
from plait._ops.shapes import add_n, append, arange, chunk, concat, flip, ones, pad, stack, transpose, zeros
from plait._ops.sorting import argsort, sort, topk
from plait._ops.tensor import Parameter, Tensor, tensor
from plait._ops.windows import avg_pool2d, max_pool2d

if TYPE_CHECKING:
    from plait import formats as formats
    from plait import nn, optim
    from plait import plots as plots
    from plait import pretrained as pretrained
    from plait import structured as structured
    from plait._serve import serve
    from plait._training.weights import load_weights, save_weights
    from plait.tasks import compare, crossvalidate, load, train

__all__ = [
    "FrozenWeights", "InputError", "Parameter", "Tensor", "abs", "add_n", "append", "arange", "argmax", "argsort",
    "attention", "avg_pool2d", "bernoulli", "binary_cross_entropy_with_logits", "block", "categorical",
    "check_gradients", "chunk", "clip", "compare", "concat", "cos", "cosine_similarity", "cross_entropy",
    "crossvalidate", "ctc_loss", "cumsum", "custom_op", "diagonal", "dropout", "einsum", "erf", "exp", "eye", "flip",
    "gelu", "grad", "hinge_loss", "inv", "kl_div", "layer_norm", "leaky_relu", "load", "load_weights", "log", "log1p",
    "log_sigmoid", "log_softmax", "logcumsumexp", "logdet", "logsumexp", "map", "max", "max_pool2d", "maximum", "mean",
    "min", "minimum", "nn", "no_grad", "norm", "one_hot", "ones", "optim", "pad", "precision", "profile", "rand",
    "randn", "reference", "relu", "save_weights", "scan", "scatter_add", "seed", "serve", "set_threads", "sigmoid",
    "silu", "sin", "softmax", "softplus", "sort", "sqrt", "squared_error", "stack", "std", "sum", "take_along_axis",
    "tanh", "tensor", "topk", "train", "transpose", "tril", "triu", "unbatched", "var", "where", "zeros",
]  # fmt: skip

# What to write for PyTorch's and NumPy's other names.
_OTHER_NAMES = {
    "cat": "concat", "concatenate": "concat", "clamp": "clip", "gather": "take_along_axis(x, indices, axis)",
    "index_add": "scatter_add", "inverse": "inv", "logsigmoid": "log_sigmoid", "multinomial": "categorical(logits)",
    "permute": "transpose(x, axes)", "ones_like": "ones(x.shape)", "zeros_like": "zeros(x.shape)",
    "rand_like": "rand(x.shape)", "randn_like": "randn(x.shape)", "manual_seed": "seed",
    "scaled_dot_product_attention": "attention(queries, keys, values)",
}  # fmt: skip

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """The larger parts are imported when they are first used."""
        if name in ("formats", "nn", "optim", "plots", "pretrained", "structured"):
            return importlib.import_module(f"plait.{name}")
        if name in ("compare", "crossvalidate", "load", "train"):
            return getattr(importlib.import_module("plait.tasks"), name)
        if name == "serve":
            return importlib.import_module("plait._serve").serve
        if name in ("load_weights", "save_weights"):
            return getattr(importlib.import_module("plait._training.weights"), name)
        advice = f": write plait.{_OTHER_NAMES[name]}" if name in _OTHER_NAMES else ""
        raise AttributeError(f"module 'plait' has no attribute {name!r}{advice}")
