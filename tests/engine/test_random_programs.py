"""Seeded random programs over ragged batches, run batched, unbatched and under the reference executor."""

import contextlib
import random

import numpy as np
import pytest

import plait
from comparing import assert_close, loss_of, take_gradients
from effort import repeats
from plait import nn


class Program:
    """A random network from a sequence `[n, width]` to a sequence and a vector, parts of it in blocks."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        plait.seed(seed)
        self.width = width = self.random.choice([1, 3, 8, 17, 40])
        self.linear, self.table = nn.Linear(width, width), nn.Embedding(7, width)
        self.cell, self.conv = nn.GRUCell(width, width), nn.Conv1d(width, width, 3, padding=1)
        self.parameters = [p for layer in (self.linear, self.table, self.cell, self.conv) for p in layer.parameters()]
        self.stages = [self.stage(depth=0) for _ in range(self.random.randint(2, 5))]

    def stage(self, depth):
        w, linear, table, cell, reverse = (
            self.linear.weight,
            self.linear,
            self.table,
            self.cell,
            self.random.random() < 0.5,
        )
        moves = [
            lambda xs, h: (plait.tanh(linear(xs)), h),
            lambda xs, h: (xs, plait.sigmoid(linear(h) + h @ w)),
            lambda xs, h: (xs * h + 0.5, h - plait.mean(xs, 0)),
            lambda xs, h: (xs @ (w * w).T, plait.max(xs * xs, 0)),
            lambda xs, h: (plait.concat([xs, h[None]]), xs[0] + xs[-1]),
            lambda xs, h: (xs[::-1] + table(2), h * table([1, 5])[1]),
            lambda xs, h: (plait.softmax(xs @ xs.T) @ xs, plait.softmax(xs @ h) @ xs),
            lambda xs, h: (plait.dropout(xs, 0.3, training=True), plait.dropout(h, 0.2, training=True)),
            lambda xs, h: (self.conv(xs), plait.logsumexp(xs, 0)),
            lambda xs, h: (xs + xs.detach(), plait.softmax(table.weight @ h) @ table.weight),
            lambda xs, h: plait.scan(lambda g, x: (cell(x, g), g * x), h, xs, reverse)[::-1],
            lambda xs, h: plait.scan(lambda g, x: (plait.tanh(x), plait.dropout(g + h, 0.5, training=True)), h, xs)[
                ::-1
            ],
            lambda xs, h: plait.scan(lambda g, x: (g.detach() * 0.5 + x, linear(g)), h, xs, reverse)[::-1],
        ]
        kind = self.random.random()
        if depth >= 2 or kind < 0.5:
            return self.random.choice(moves)
        first, second = self.stage(depth + 1), self.stage(depth + 1)
        if kind < 0.85:
            return plait.block(lambda xs, h: second(*first(xs, h)))
        return lambda xs, h: plait.scan(lambda g, x: (plait.tanh(second(*first(xs, g + x))[1]), g), h, xs, reverse)[
            ::-1
        ]

    def __call__(self, xs, ask):
        h = plait.zeros(self.width)
        for number, stage in enumerate(self.stages):
            xs, h = stage(xs, h)
            if ask == number:
                h.numpy()
        return xs, h

    def examples(self, count):
        shapes = [(self.random.randint(1, 6), self.width) for _ in range(count)]
        values = np.random.default_rng(count)
        return [plait.tensor(values.standard_normal(shape), requires_grad=i % 3 > 0) for i, shape in enumerate(shapes)]

    def run(self, examples, context=contextlib.nullcontext, asks=None, trained=slice(None)):
        plait.seed(1)
        with context():
            outputs = plait.map(lambda i: self(examples[i], asks and asks[i]), range(len(examples)))
            loss = loss_of(outputs[trained])
            if loss.requires_grad:
                loss.backward()
        return [y.numpy() for pair in outputs for y in pair], take_gradients(self.parameters + examples)


def assert_all_close(actual, expected, tolerance):
    for a, b in zip(actual, expected, strict=True):
        assert_close(a, b, tolerance)


@pytest.mark.parametrize("seed", range(repeats(15, 60)))
def test_batching_and_evaluating_early_change_no_value(seed):
    program = Program(seed)
    examples = program.examples(6)
    values, gradients = program.run(examples)
    expected_values, expected_gradients = program.run(examples, plait.reference)
    assert_all_close(values + gradients, expected_values + expected_gradients, 1e-3)
    asks = [program.random.randrange(5) for _ in examples]
    for other_values, other_gradients in program.run(examples, plait.unbatched), program.run(examples, asks=asks):
        assert_all_close(other_values, values, 0)
        assert_all_close(other_gradients, gradients, 1e-4)
    assert_all_close(program.run(examples, plait.no_grad)[0], values, 0)


@pytest.mark.parametrize("seed", range(60, 60 + repeats(5, 20)))
def test_a_nan_stays_in_its_own_example(seed):
    program = Program(seed)
    examples = program.examples(5)
    values, gradients = program.run(examples, trained=slice(4))
    examples[4] = plait.tensor(np.full(examples[4].shape, np.nan), requires_grad=True)
    poisoned_values, poisoned_gradients = program.run(examples, trained=slice(4))
    assert_all_close(poisoned_values[:8], values[:8], 0)
    assert_all_close(poisoned_gradients, gradients, 1e-6)


@pytest.mark.parametrize("seed", range(80, 80 + repeats(3, 10)))
def test_runs_repeat_to_the_bit_and_threads_change_no_value(seed):
    program = Program(seed)
    examples = program.examples(300)
    plait.set_threads(1)
    values, gradients = program.run(examples)
    plait.set_threads(3)
    first, second = program.run(examples), program.run(examples)
    assert_all_close(first[0] + first[1], second[0] + second[1], 0)
    assert_all_close(first[0], values, 0)
    assert_all_close(first[1], gradients, 1e-4)
