"""Tables of vectors."""

from __future__ import annotations

from typing import Any, Literal, Self

import numpy as np

from plait._engine.blocks import block
from plait._engine.ir.sizes import larger
from plait._engine.tracing.primitives import apply, view_of
from plait._ops import reductions
from plait._ops.common import Operand, result
from plait._ops.elementwise import where
from plait._ops.indexing import lookup
from plait._ops.shapes import zeros
from plait._ops.tensor import Parameter, Tensor
from plait.nn._initial import normal
from plait.nn._module import Module


class _Table(Module):
    weight: Parameter

    @property
    def sparse(self) -> bool:
        """Whether a step leaves alone the rows that were not looked up. It may be set."""
        return self.weight.sparse

    @sparse.setter
    def sparse(self, sparse: bool) -> None:
        self.weight.sparse = sparse

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "weight" and isinstance(value, Parameter) and getattr(vars(self).get(name), "sparse", False):
            value.sparse = True
        super().__setattr__(name, value)


class Embedding(_Table):
    """The row of `weight` for an id, or the rows for a list or tensor of ids. The weights start standard normal.

    As in PyTorch, momentum and weight decay go on moving the rows that were not looked up. With `sparse`, a step
    leaves those rows and their moments alone, as `SparseAdam` does, unless `weight` was also used as a matrix. The row
    `padding_idx` starts as zeros, and gets no gradient.
    """

    def __init__(
        self, num_embeddings: int, embedding_dim: int, padding_idx: int | None = None, *, sparse: bool = False
    ) -> None:
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.weight = normal(num_embeddings, embedding_dim)
        self.sparse = sparse
        self.padding_idx = None if padding_idx is None else range(num_embeddings)[padding_idx]
        if padding_idx is not None:
            self.weight.assign(np.where(np.arange(num_embeddings)[:, None] == self.padding_idx, 0, self.weight.numpy()))

    @classmethod
    def from_pretrained(cls, embeddings: Operand, freeze: bool = True, *, sparse: bool = False) -> Self:
        """An embedding that starts from a copy of these vectors. It does not learn unless `freeze` is False."""
        weight = Parameter(embeddings, requires_grad=not freeze)
        if weight.ndim != 2:
            raise ValueError(f"expected a matrix with a row for each word, but found shape {weight.shape}")
        layer = cls(1, 1)
        layer.num_embeddings, layer.embedding_dim = weight.shape
        layer.weight = weight
        layer.sparse = sparse
        return layer

    def __call__(self, ids: Operand) -> Tensor:
        if self.padding_idx is None:
            return lookup(self.weight, ids)
        return _lookup_with_padding(self.weight, ids, self.padding_idx)


@block
def _lookup_with_padding(table: Tensor, ids: Operand, padding: int) -> Tensor:
    rows = lookup(table, ids)
    return where(result(apply("equal", view_of(ids).append(1), padding)), rows.detach(), rows)


class EmbeddingBag(_Table):
    """The mean, sum or maximum of the rows for a list of ids. An empty bag gives zeros.

    With `mode="sum"`, `per_sample_weights` scales each row. `sparse` is as for `Embedding`.
    """

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        *,
        mode: Literal["mean", "sum", "max"] = "mean",
        sparse: bool = False,
    ) -> None:
        if mode not in ("mean", "sum", "max"):
            raise ValueError(f'mode must be "mean", "sum" or "max", not {mode!r}')
        self.num_embeddings, self.embedding_dim, self.mode = num_embeddings, embedding_dim, mode
        self.weight = normal(num_embeddings, embedding_dim)
        self.sparse = sparse

    @block
    def __call__(self, ids: Operand, *, per_sample_weights: Operand | None = None) -> Tensor:
        rows = lookup(self.weight, ids)
        if rows.ndim < 2:
            raise ValueError("a bag is a list of ids, not one id")
        if per_sample_weights is not None:
            if self.mode != "sum":
                raise ValueError(f'per_sample_weights needs mode="sum", not {self.mode!r}')
            rows = rows * result(view_of(per_sample_weights).append(1))
        count = rows.shape[-2]
        if self.mode == "max":
            return reductions.max(rows, -2) if count > 0 else zeros(*rows.shape[:-2], self.embedding_dim)
        total = reductions.sum(rows, -2)
        return total if self.mode == "sum" else result(apply("divide", total, larger(count, 1)))
