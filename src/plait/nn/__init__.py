"""Layers, each written for one example. Where PyTorch has the layer too, the arguments and weights are its own."""

from plait.nn import init
from plait.nn._attention import (
    AdditiveAttention,
    Biaffine,
    GroupedQueryAttention,
    MultiheadAttention,
    TransformerEncoderLayer,
)
from plait.nn._cells import AdditiveCell, ForgetGateCell, GRUCell, InputGateCell, LSTMCell, RNNCell
from plait.nn._convolution import (
    AvgPool1d,
    AvgPool2d,
    Conv1d,
    Conv2d,
    ConvTranspose1d,
    ConvTranspose2d,
    MaxPool1d,
    MaxPool2d,
)
from plait.nn._crf import CRF
from plait.nn._dense import MLP, Dropout, Linear, LoRA, Sequential
from plait.nn._embedding import Embedding, EmbeddingBag
from plait.nn._module import Buffer, Module
from plait.nn._normalization import BatchNorm, GroupNorm, LayerNorm, RMSNorm
from plait.nn._recurrent import GRU, LSTM, RNN, Recurrent
from plait.nn._rotary import RotaryEmbedding
from plait.nn._search import Hypothesis, beam_search
from plait.nn._stack import Stack, StackLSTM
from plait.nn._trees import BinaryTreeLSTMCell, ChildSumTreeLSTMCell, RecursiveCell

__all__ = [
    "CRF", "GRU", "LSTM", "MLP", "RNN", "AdditiveAttention", "AdditiveCell", "AvgPool1d", "AvgPool2d", "BatchNorm",
    "Biaffine", "BinaryTreeLSTMCell", "Buffer", "ChildSumTreeLSTMCell", "Conv1d", "Conv2d", "ConvTranspose1d",
    "ConvTranspose2d", "Dropout", "Embedding", "EmbeddingBag", "ForgetGateCell", "GRUCell", "GroupNorm",
    "GroupedQueryAttention", "Hypothesis", "InputGateCell", "LSTMCell", "LayerNorm", "Linear", "LoRA", "MaxPool1d",
    "MaxPool2d", "Module", "MultiheadAttention", "RMSNorm", "RNNCell", "Recurrent", "RecursiveCell", "RotaryEmbedding",
    "Sequential", "Stack", "StackLSTM", "TransformerEncoderLayer", "beam_search", "init",
]  # fmt: skip
