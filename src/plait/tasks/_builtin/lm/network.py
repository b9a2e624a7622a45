"""A recurrent language model, trained by truncated backpropagation through time."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import plait
from plait import Tensor, nn
from plait._arrays import Array
from plait._training.descent import DescentSettings
from plait._training.settings import setting
from plait.formats._arpa import END
from plait.tasks._builtin.lm.adaptive import AdaptiveWords
from plait.tasks._builtin.lm.windows import Window

RECURRENT = {"lstm": nn.LSTM, "gru": nn.GRU, "rnn": nn.RNN}

_ROWS_AT_ONCE = 512  # In scoring. It bounds the memory of the logits.


@dataclass(frozen=True, kw_only=True)
class NetworkSettings(DescentSettings):
    hidden_size: int = setting(384, "The units of a layer, and of the embeddings", least=1, below=10_000)
    layers: int = setting(1, "Recurrent layers", least=1, below=20)
    dropout: float = setting(0.35, "Dropout around each layer, with one mask for a whole window", below=1)
    word_dropout: float = setting(0.05, "The share of words whose embedding is dropped whole", below=1)
    window: int = setting(35, "How many tokens the gradient flows back through", least=1, below=10_000)

    def steps_in_epoch(self, amount: int) -> int:
        return super().steps_in_epoch(math.ceil(amount / self.window))


class State(NamedTuple):
    layers: list[Any]
    output: Tensor  # [1, size]: it predicts the next token.


class Network(nn.Module):
    """A `Predictor`. The end mark of the line before stands for a line's start."""

    def __init__(self, words: int, settings: NetworkSettings) -> None:
        self.size, self.word_dropout = settings.hidden_size, settings.word_dropout
        self.words = AdaptiveWords(words, self.size)
        self.layers = [RECURRENT[settings.arch](self.size, self.size) for _ in range(settings.layers)]
        self.dropout = nn.Dropout(settings.dropout)

    def _run(self, xs: Tensor, states: list[Any] | None) -> tuple[Tensor, list[Any]]:
        last = []
        for layer, state in zip(self.layers, states or itertools.repeat(None), strict=False):
            xs, state = layer(self._with_dropout(xs), state)
            last.append(state)
        return self._with_dropout(xs), last

    @plait.block
    def _with_dropout(self, xs: Tensor) -> Tensor:
        """The same units are dropped at every step (Gal and Ghahramani 2016)."""
        return xs * self.dropout(plait.ones(self.size)) if self.training else xs

    def loss(self, windows: Sequence[Window], carried: dict[int, list[Any]], random: np.random.Generator) -> Tensor:
        """`carried` holds each stream's last state, which the gradient does not flow back through."""
        inputs = np.concatenate([window.ids[:-1] for window in windows])
        kept = (random.random((len(inputs), 1), np.float32) >= self.word_dropout) / np.float32(1 - self.word_dropout)
        xs, outputs, start = self.words.embed(inputs) * kept, [], 0
        for window in windows:
            before = carried[window.stream] if window.continues else None
            ys, states = self._run(xs[start : start + len(window)], before)
            carried[window.stream] = [_detached(state) for state in states]
            outputs.append(ys)
            start += len(window)
        terms = self.words.surprisals(plait.concat(outputs), np.concatenate([window.ids[1:] for window in windows]))
        return plait.add_n([plait.sum(term) for _, term in terms])

    def _read(self, state: State | None, ids: Array) -> tuple[Tensor, State]:
        """The outputs that predict `ids`, and the state after them."""
        if state is None:
            ys, layers = self._run(self.words.embed(np.append(END, ids)), None)
            return ys[:-1], State(layers, ys[-1:])
        ys, layers = self._run(self.words.embed(ids), state.layers)
        return plait.concat([state.output, ys[:-1]]), State(layers, ys[-1:])

    def advance(self, state: State | None, ids: Array) -> State:
        return self._read(state, ids)[1]

    def score(self, state: State | None, texts: Sequence[Array]) -> tuple[Array, State]:
        outputs, states = zip(*map(self._read, [state] + [None] * (len(texts) - 1), texts), strict=True)
        hs, ids = plait.concat(outputs), np.concatenate(texts)
        logs = np.zeros(len(ids))
        for start in range(0, len(ids), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            for places, term in self.words.surprisals(hs[rows], ids[rows]):
                logs[start + places] -= term.numpy()
        return logs, states[-1]

    def distribution(self, state: State) -> Array:
        return self.words.log_probabilities(state.output[0]).numpy().astype(float)


def _detached(state: Any) -> Any:
    return tuple(part.detach() for part in state) if isinstance(state, tuple) else state.detach()
