"""The attentional decoder, written for one example: its loss, and its search."""

import operator
from typing import Any

import numpy as np

import plait
from plait import Tensor, nn
from plait.tasks._shared.seq2seq.layers import DecoderLayer, Memory, NetworkSettings, Tokens
from plait.tasks._shared.seq2seq.repeats import LoopGuard
from plait.tasks._shared.seq2seq.spelling import END, UNKNOWN

_State = tuple[Any, str]  # The layers' states, and the tokens so far as `LoopGuard` takes them.


class Decoder(nn.Module):
    """It writes tokens while it looks at a source, `[length, hidden_size]`. Its embeddings score the tokens too."""

    def __init__(self, count: int, settings: NetworkSettings) -> None:
        self.count, self.smoothing = count, settings.target_noise
        self.tokens = Tokens(count, settings)
        self.layers = [DecoderLayer(settings) for _ in range(settings.layers)]
        self.source_norm, self.norm = nn.LayerNorm(settings.hidden_size), nn.LayerNorm(settings.hidden_size)
        self.bias = plait.Parameter(np.zeros(count))
        self.never = plait.Parameter(np.where(np.arange(count) == UNKNOWN, -1e30, 0), requires_grad=False)

    @plait.block
    def remember(self, source: Tensor) -> tuple[Memory, ...]:
        source = self.source_norm(source)
        return tuple(layer.attention.remember(source) for layer in self.layers)

    @plait.block
    def _read(self, ids: list[int], positions: Any, memories: tuple[Memory, ...], states: Any) -> tuple[Tensor, Any]:
        xs, after = self.tokens(ids, positions), []
        for number, (layer, memory) in enumerate(zip(self.layers, memories, strict=True)):
            xs, state = layer(xs, memory, states and states[number])
            after.append(state)
        return self.norm(xs), tuple(after)

    @plait.block
    def _surprisal(self, hs: Tensor, ids: list[int]) -> Tensor:
        return plait.cross_entropy(hs @ self.tokens.embed.weight.T + self.bias, ids, label_smoothing=self.smoothing)

    def loss(self, memories: tuple[Memory, ...], ids: list[int]) -> Tensor:
        """Each token is predicted from the true ones before it, so all are read at once."""
        hs, _ = self._read([END, *ids[:-1]], self.tokens.positions(0, len(ids)), memories, None)
        return self._surprisal(hs, ids)

    def alignment(self, source: Tensor, ids: list[int]) -> Tensor:
        """`[len(ids), source length]`: the attention with which each token is written, over all layers and heads."""
        return self._attention_weights([END, *ids[:-1]], self.tokens.positions(0, len(ids)), self.remember(source))

    @plait.block
    def _attention_weights(self, ids: list[int], positions: Any, memories: tuple[Memory, ...]) -> Tensor:
        xs, weights = self.tokens(ids, positions), []
        for layer, memory in zip(self.layers, memories, strict=True):
            weights.append(plait.mean(layer.attention_weights(xs, memory), axis=0))
            xs, _ = layer(xs, memory, None)
        return plait.add_n(weights) / len(weights)

    @plait.block
    def _next(self, token: list[int], position: Any, memories: tuple[Memory, ...], states: Any, k: int) -> Any:
        """The log probabilities of the `k` likeliest tokens, those tokens, and the states."""
        hs, states = self._read(token, position, memories, states)
        logits = hs[0] @ self.tokens.embed.weight.T + (self.bias + self.never)
        best, tokens = plait.topk(logits, operator.index(k))
        return best - plait.logsumexp(logits), tokens, states

    def search(self, source: Tensor, beam: int, longest: int, repeats: int) -> list[nn.Hypothesis]:
        """The likeliest texts, by log probability per token. None has a phrase more than `repeats` times in a row."""
        memories, guard, k = self.remember(source), LoopGuard(repeats), min(beam + 2, self.count)

        def step(state: _State, token: int) -> tuple[_State, tuple[Tensor, Tensor]]:
            states, before = state
            logs, tokens, states = self._next([token], self.tokens.positions(len(before), 1), memories, states, k)
            written = chr(token) + before
            if (forbidden := guard.forbidden(written) if before else END) is not None:
                logs = plait.where(tokens == forbidden, -np.inf, logs)
            return (states, written), (logs, tokens)

        start: _State = (None, "")
        found = nn.beam_search(step, start, start=END, end=END, beam_size=beam, max_length=longest, length_penalty=1)
        return [hypothesis for hypothesis in found if UNKNOWN not in hypothesis.tokens]
