"""The workloads that can have few shapes in JAX, with each step compiled whole."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import numpy as jnp

from workloads import TAGS, Network, Sentence, Step

RANDOM = np.random.default_rng(0)
LANES = 8


def set_threads(count: int) -> None:
    """It uses the cores that the process may use."""


def dense(inputs: int, outputs: int) -> Any:
    return jnp.asarray(RANDOM.uniform(-1, 1, (inputs, outputs)) / inputs**0.5, jnp.float32), jnp.zeros(outputs)


def apply(layer: Any, x: Any) -> Any:
    return x @ layer[0] + layer[1]


def adam(weights: Any, gradient: Any, turn: Any) -> Any:
    """`weights` are the values and their two moments."""
    mean, square = 0.9 * weights[1] + 0.1 * gradient, 0.999 * weights[2] + 0.001 * gradient**2
    return [weights[0] - 1e-3 * mean / (1 - 0.9**turn) / (jnp.sqrt(square / (1 - 0.999**turn)) + 1e-8), mean, square]


def trainer(
    prepare: Callable[[Any], tuple[Any, Any, Any]],
    score: Callable[..., Any],
    layers: Any,
    table: tuple[int, int] = (1, 1),
) -> Step:
    """`prepare(batch)` gives word ids, other inputs, and labels (-1 for padding). `score(layers, vectors, inputs)`."""
    leaves, layout = jax.tree.flatten(layers)
    vectors = np.pad(RANDOM.standard_normal((table[0], 1, table[1]), np.float32), [(0, 0), (0, 2), (0, 0)])
    state = [[leaf, jnp.zeros_like(leaf), jnp.zeros_like(leaf)] for leaf in leaves], jnp.asarray(vectors), jnp.ones(())

    @partial(jax.jit, donate_argnums=0)
    def update(state: Any, used: Any, places: Any, inputs: Any, labels: Any) -> Any:
        def loss(leaves: Any, rows: Any) -> Any:
            logits = score(layout.unflatten(leaves), rows[places], inputs)
            terms = jax.nn.logsumexp(logits, 1) - jnp.take_along_axis(logits, labels[:, None], 1)[:, 0]
            return jnp.where(labels < 0, 0, terms).sum()

        weights, vectors, turn = state
        rows = jnp.unstack(vectors.at[used].get(mode="clip"), axis=1)
        total, (gradients, of_rows) = jax.value_and_grad(loss, (0, 1))([leaf[0] for leaf in weights], rows[0])
        vectors = vectors.at[used].set(jnp.stack(adam(rows, of_rows, turn), 1), mode="drop")
        return (list(map(partial(adam, turn=turn), weights, gradients)), vectors, turn + 1), total

    def step(batch: Any) -> float:
        nonlocal state
        ids, inputs, labels = prepare(batch)
        used, places = np.unique(ids, return_inverse=True) if table[0] > 1 else (ids, ids)
        used = np.append(used, np.full(len(ids) - len(used), table[0]))
        state, total = update(state, used, places, inputs, labels)
        return float(total)

    return step


def cell(network: Network) -> Step:
    [width] = network.sizes(128)

    def prepare(batch: list[Sentence]) -> tuple[Any, Any, Any]:
        """Sentences follow each other in a few lanes of like length, so little is padding."""
        lanes: list[list[tuple[int, bool, int]]] = [[] for _ in range(LANES)]
        for sentence in sorted(batch, key=lambda sentence: len(sentence.words), reverse=True):
            goes_on = [False] + [True] * (len(sentence.words) - 1)
            min(lanes, key=len).extend(zip(sentence.words, goes_on, sentence.tags, strict=True))
        grid = np.full((-(-max(map(len, lanes)) // 16) * 16, LANES, 3), (batch[0].words[0], 0, -1), np.int32)
        for number, lane in enumerate(filter(None, lanes)):
            grid[: len(lane), number] = lane
        return grid[..., 0].ravel(), grid[..., 1:2].astype(np.float32), grid[..., 2].ravel()

    def score(layers: Any, x: Any, goes_on: Any) -> Any:
        from_word, from_state, out = layers

        def advance(h: Any, inputs: Any) -> Any:
            h *= inputs[1]
            keep, add, new = jnp.split(inputs[0] + h @ from_state, 3, 1)
            return (jax.nn.sigmoid(keep) * h + jax.nn.sigmoid(add) * jnp.tanh(new),) * 2

        sums = apply(from_word, x).reshape(-1, LANES, 3 * width)
        return apply(out, jax.lax.scan(advance, jnp.zeros((LANES, width)), (sums, goes_on))[1].reshape(-1, width))

    layers = dense(width, 3 * width), dense(width, 3 * width)[0], dense(width, TAGS)
    return trainer(prepare, score, layers, (network.words, width))


def lm(network: Network) -> Step:
    [width] = network.sizes(200)

    def advance(from_state: Any, state: Any, sums: Any) -> Any:
        i, f, u, o = jnp.split(sums + state[0] @ from_state, 4, 1)
        c = jax.nn.sigmoid(f) * state[1] + jax.nn.sigmoid(i) * jnp.tanh(u)
        h = jax.nn.sigmoid(o) * jnp.tanh(c)
        return (h, c), h

    def score(layers: Any, x: Any, _: None) -> Any:
        zeros = jnp.zeros((len(x) // 35, width))
        for from_input, from_state in layers[:2]:
            sums = apply(from_input, x).reshape(35, -1, 4 * width)
            x = jax.lax.scan(partial(advance, from_state), (zeros, zeros), sums)[1].reshape(-1, width)
        return apply(layers[2], x)

    def prepare(batch: list[np.ndarray]) -> tuple[Any, None, Any]:
        ids = np.stack(batch, 1)
        return ids[:-1].ravel(), None, ids[1:].ravel()

    lstms = [(dense(width, 4 * width), dense(width, 4 * width)[0]) for _ in range(2)]
    return trainer(prepare, score, [*lstms, dense(width, network.words)], (network.words, width))


def mlp(network: Network) -> Step:
    [width] = network.sizes(256)

    def score(layers: Any, _: Any, images: Any) -> Any:
        first, second, out = layers
        return apply(out, jax.nn.relu(apply(second, jax.nn.relu(apply(first, images.reshape(-1, 784))))))

    no_words = np.zeros(0, np.int32)
    return trainer(lambda batch: (no_words, *batch), score, [dense(784, width), dense(width, width), dense(width, 10)])


NETWORKS = {network.__name__: network for network in (cell, lm, mlp)}
