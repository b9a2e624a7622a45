"""The synthesis network of Graves (2013): LSTMs, a window that slides along the text, and a mixture of Gaussians."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import plait
from plait import Tensor, nn
from plait._arrays import Array
from plait._training.descent import DescentSettings
from plait._training.settings import setting
from plait.tasks._builtin.handwriting.pen import LIFT, POINTS_IN_CHARACTER, STOP

_INPUTS = 7  # The last move, the place that it led to, and what the pen then did.
_LEAST_DEVIATION = 0.05  # In steps. Tablets round to a grid, and a Gaussian that shrank onto it would gain without end.
_MOST_POINTS_IN_CHARACTER = 6 * POINTS_IN_CHARACTER


@dataclass(frozen=True, kw_only=True)
class HandSettings(DescentSettings):
    hidden_size: int = setting(128, "The units of each LSTM", least=1, below=10_000)
    layers: int = setting(2, "The LSTMs; the first moves the window", least=2, below=20)
    embedding_size: int = setting(32, "The size of a character's vector", least=1, below=10_000)
    mixtures: int = setting(10, "The Gaussians from which each move is drawn", least=1, below=1_000)
    dropout: float = setting(0.0, "Dropout after each layer", below=1)


class Mixture(NamedTuple):
    """The distribution of the next move, and of what the pen does after it. The last axis is the Gaussians'."""

    weight_logits: Any
    mean_x: Any
    mean_y: Any
    log_deviation_x: Any
    log_deviation_y: Any
    slope: Any  # Of y on x. It gives the correlation, and unlike that has no bounds to keep within.
    lift_logit: Any
    stop_logit: Any


def inputs_after(moves: Array, places: Array, edges: Array, pen: Array) -> Array:
    """A jump between strokes is much longer than the spacing of points, so it is squeezed.

    The pen's place is measured from the middle of the line and from the right edge of the ink so far, so that lines
    stay level and characters do not collide.
    """
    within = np.column_stack([places[:, 0] - edges, places[:, 1]])
    return np.hstack([np.arcsinh(moves), np.tanh(4 * within / POINTS_IN_CHARACTER), np.eye(3)[pen]], dtype=np.float32)


START = inputs_after(np.zeros((1, 2)), np.zeros((1, 2)), np.zeros(1), np.array([STOP]))


class Hand(nn.Module):
    def __init__(self, characters: int, settings: HandSettings) -> None:
        size, seen = settings.hidden_size, settings.embedding_size
        self.this, self.next = nn.Embedding(characters, seen), nn.Embedding(characters + 1, seen)
        self.first, self.slide = nn.LSTMCell(_INPUTS + seen, size), nn.Linear(size, 2)
        self.slide.weight.assign(0.1 * self.slide.weight.numpy())
        self.slide.bias = plait.Parameter(np.array([-math.log(POINTS_IN_CHARACTER), 1]))
        self.rest = nn.LSTM(_INPUTS + seen + size, size, settings.layers - 1, dropout=settings.dropout)
        self.dropout, self.out = nn.Dropout(settings.dropout), nn.Linear(2 * size, 8 * settings.mixtures)

    def read(self, ids: list[int]) -> tuple[Tensor, Tensor]:
        """A vector for each character, which tells of the next too, since the pen must head for it; and its place."""
        vectors = self.this(ids) + self.next([*ids[1:], self.next.num_embeddings - 1])
        return vectors, plait.tensor(np.arange(len(ids), dtype=np.float32)[:, None])

    def start(self, text: tuple[Tensor, Tensor]) -> Any:
        """The first LSTM's state, the window's centre kappa, what it sees, and the other LSTMs' state."""
        return (self.first.initial_state(), plait.zeros(1) - 0.5, text[0][0]), None

    @plait.block
    def __call__(self, xs: Any, text: tuple[Tensor, Tensor], state: Any) -> tuple[Tensor, Tensor, Any]:
        """For each input, a `Mixture` in one row and the window's centre; and the last state."""
        characters, places = text

        def advance(state: Any, x: Tensor) -> tuple[Any, Any]:
            memory, kappa, window = state
            h, c = self.first(plait.concat([x, window]), memory)
            speed, sharpness = plait.chunk(plait.softplus(self.slide(h)), 2)
            kappa = kappa + speed
            window = plait.softmax(-(2 + sharpness) * (kappa - places[:, 0]) ** 2) @ characters
            return ((h, c), kappa, window), (h, kappa, window)

        first, (hs, kappas, windows) = plait.scan(advance, state[0], xs)
        hs = self.dropout(hs)
        tops, rest = self.rest(plait.concat([xs, windows, hs], axis=1), state[1])
        return self.out(plait.concat([hs, self.dropout(tops)], axis=1)), kappas, (first, rest)

    @plait.block
    def log_likelihood(self, outputs: Tensor, moves: Any, actions: Any) -> Tensor:
        """Of all the moves, `[n, 2]`, and of the pen's actions, which are one-hot."""
        m = Mixture(*plait.chunk(outputs, 8, axis=1))
        sx, sy = (plait.exp(log) + _LEAST_DEVIATION for log in (m.log_deviation_x, m.log_deviation_y))
        dx = moves[:, :1] - m.mean_x
        dy = moves[:, 1:] - m.mean_y - m.slope * dx
        move = -0.5 * ((dx / sx) ** 2 + (dy / sy) ** 2) - plait.log(2 * math.pi * sx * sy)
        chosen = actions[:, LIFT : LIFT + 1] * m.lift_logit + actions[:, STOP:] * m.stop_logit
        pen = chosen - plait.softplus(m.lift_logit + plait.softplus(m.stop_logit - m.lift_logit))
        return plait.sum(plait.logsumexp(plait.log_softmax(m.weight_logits) + move + pen, axis=1))

    def sample(self, ids: list[int], neatness: float, random: np.random.Generator) -> tuple[Array, list[int]]:
        """The places of the pen, and what it does at each.

        It may stop only while the window is on the last character, and must when a new stroke takes the window past it.
        """
        text, place, x, places, pen = self.read(ids), np.zeros(2), START, [], list[int]()
        state, last, edge = self.start(text), len(ids) - 1, np.full(1, -np.inf)
        while len(pen) < _MOST_POINTS_IN_CHARACTER * len(ids) and pen[-1:] != [STOP]:
            outputs, kappas, state = self(x, text, state)
            if kappas.item() > last + 0.5 and LIFT in (recent := pen[-4:]):
                del pen[len(pen) - recent[::-1].index(LIFT) :]
                break
            move, action = _drawn(Mixture(*outputs.numpy().reshape(8, -1).astype(float)), neatness, random)
            action = LIFT if action == STOP and kappas.item() < last - 0.5 else action
            places.append(place := place + move)
            pen.append(action)
            x = inputs_after(move[None], place[None], edge := np.maximum(edge, place[0]), np.array([action]))
        return np.array(places[: len(pen)]), pen


def _drawn(m: Mixture, neatness: float, random: np.random.Generator) -> tuple[Array, int]:
    """Neatness is Graves's bias: it favours the likelier Gaussians and actions, and narrows the Gaussians."""
    k = np.argmax((1 + neatness) * m.weight_logits + random.gumbel(size=len(m.weight_logits)))
    deviations = np.exp(np.minimum([m.log_deviation_x[k], m.log_deviation_y[k]], 3)) + _LEAST_DEVIATION
    dx, dy = random.standard_normal(2) * deviations * math.exp(-neatness)
    action = np.argmax((1 + neatness) * np.array([0, m.lift_logit[k], m.stop_logit[k]]) + random.gumbel(size=3))
    return np.array([m.mean_x[k] + dx, m.mean_y[k] + m.slope[k] * dx + dy]), int(action)
