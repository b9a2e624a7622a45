"""The network of BERT (Devlin et al. 2019), which DistilBERT, MiniLM, RoBERTa and XLM-R share."""

from typing import NamedTuple

import plait
from plait import Tensor, nn
from plait.nn._initial import filled

ACTIVATIONS = {"gelu": plait.gelu, "relu": plait.relu}


class Shape(NamedTuple):
    subwords: int
    window: int
    size: int
    layers: int
    heads: int
    inner_size: int
    activation: str
    eps: float
    dropout: float
    attention_dropout: float


def _table_of_zeros(rows: int, size: int) -> nn.Embedding:
    """Drawing so many weights would take seconds, and a file replaces them."""
    table = nn.Embedding.from_pretrained([[0.0]])
    table.num_embeddings, table.embedding_dim, table.weight = rows, size, filled(rows, size, value=0)
    return table


class Embeddings(nn.Module):
    """`segment` is the vector that BERT adds to every subword of a first sentence."""

    def __init__(self, shape: Shape) -> None:
        self.subwords, self.positions = (_table_of_zeros(rows, shape.size) for rows in (shape.subwords, shape.window))
        self.segment = filled(shape.size, value=0)
        self.norm, self.dropout = nn.LayerNorm(shape.size, shape.eps), nn.Dropout(shape.dropout)

    @plait.block
    def __call__(self, ids: list[int], positions: list[int]) -> Tensor:
        return self.dropout(self.norm(self.subwords(ids) + self.positions(positions) + self.segment))


class Layer(nn.Module):
    """Self-attention, and then a feed-forward network. Each is added to its input, and the sum is normalised."""

    def __init__(self, shape: Shape) -> None:
        self.attention = nn.MultiheadAttention(shape.size, shape.heads, shape.attention_dropout)
        self.widen, self.narrow = nn.Linear(shape.size, shape.inner_size), nn.Linear(shape.inner_size, shape.size)
        self.attention_norm, self.norm = (nn.LayerNorm(shape.size, shape.eps) for _ in range(2))
        self.activation, self.dropout = ACTIVATIONS[shape.activation], nn.Dropout(shape.dropout)

    @plait.block
    def __call__(self, xs: Tensor) -> Tensor:
        xs = self.attention_norm(xs + self.dropout(self.attention(xs, need_weights=False)[0]))
        return self.norm(xs + self.dropout(self.narrow(self.activation(self.widen(xs)))))
