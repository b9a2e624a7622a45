"""A trace is reused when it may be, and never when what it was made from has changed."""

import copy
import functools
import itertools
import math
from collections import OrderedDict
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest

import plait
from comparing import assert_close
from plait import nn
from plait._engine import compiler
from plait._engine.lowering import cache


def assert_as_reference(run):
    with plait.reference():
        expected = run().numpy()
    assert_close(run(), expected)
    return expected


class Layers(nn.Module):
    def __init__(self):
        self.layers, self.heads, self.later = [nn.Linear(3, 3)], {"a": [nn.Linear(3, 3)]}, []
        self.cell, self.drop = nn.GRUCell(3, 3, bias=False), nn.Dropout(0)
        self.attend = nn.MultiheadAttention(3, 1)

    def run(self, x):
        for layer in *self.layers, *self.heads["a"], *self.later, self.cell:
            x = layer(x)
        return self.drop(x + self.attend(x[None])[0][0])

    __call__ = plait.block(run)


@pytest.mark.parametrize(
    "edit",
    [
        "m.layers[0] = nn.Linear(3, 3)",
        "m.layers.append(nn.Linear(3, 3))",
        "m.layers.clear()",
        "m.later.append(nn.Linear(3, 3))",
        "m.heads['a'] = []",
        "m.heads['a'][0] = nn.Linear(3, 3)",
        "m.cell.bias_ih = plait.Parameter(np.ones(9))",
        "m.drop = nn.Dropout(1)",
        "m.drop.p = 1",
        "m.attend.dropout = 1",
    ],
)
@pytest.mark.parametrize("through", ["method", "function", "argument", "scan"])
def test_a_trace_follows_an_edit_to_a_module(edit, through):
    m, x = Layers(), plait.ones(3)
    run = {
        "method": lambda: m(x),
        "function": functools.partial(plait.block(lambda x: m.run(x)), x),
        "argument": functools.partial(plait.block(lambda module, x: module.run(x)), m, x),
        "scan": lambda: plait.scan(lambda h, _: (m.run(h), None), x, plait.ones(1, 1))[0],
    }[through]
    before = assert_as_reference(run)
    exec(edit, globals(), {"m": m})
    assert not np.allclose(before, assert_as_reference(run))


def test_a_copy_of_a_module_has_blocks_of_its_own():
    original = Layers()
    original.fast = plait.block(original.run)
    before = original.fast(plait.ones(3)).numpy()
    copied = copy.deepcopy(original)
    copied.layers[0].bias.assign(np.ones(3))
    assert_close(copied.fast(plait.ones(3)), copied.run(plait.ones(3)))
    assert_close(original.fast(plait.ones(3)), before)


class Scaled(nn.Module):
    def step(self, h, x):
        return h + self.weighted(x), None

    def weighted(self, x):
        return x * self.settings.scale * self.by_name["scale"]


@pytest.mark.parametrize("kind", [float, int, np.float32, np.atleast_1d, plait.tensor])
@pytest.mark.parametrize("bound", [False, True])
def test_a_scan_follows_attributes_without_a_trace_for_each_value(kind, bound, traces):
    m = Scaled()
    m.settings = SimpleNamespace()
    for value in 2, 3, 4, 5:
        m.settings.scale, m.by_name, m.unread = kind(value), OrderedDict(scale=kind(value)), str(value)
        last, _ = plait.scan(m.step if bound else lambda h, x: m.step(h, x), plait.zeros(1), plait.ones(5, 1))
        assert last.item() == 5 * value**2
    assert traces.count("scan") <= 2


def test_a_scans_body_may_use_numpy_on_what_it_captures():
    def run(mask, table, ids, size):
        def step(h, x):
            return h + x[ids].sum() * np.cumsum(mask)[-1] * table[0, 0] / np.sqrt(size), None

        return plait.scan(step, 0.0, plait.ones(2, 3))[0].item()

    for n in 1, 2, 1, 3:
        assert_close(run(np.full(2, n), np.full((2, 2), n), [0] * n, n * n), 4 * n * n)


@pytest.mark.parametrize(
    "use",
    [
        lambda n, k: 1 - k,
        lambda n, k: k / n + n / 3 * k - 0.1,
        lambda n, k: -k if k >= 0.01 and k != 7 and isinstance(k, float) and isinstance(n, int) else 0,
        lambda n, k: 1 / (1 - (1 - 1e-9 * k)),  # single precision would not do
    ],
)
def test_arithmetic_on_numbers_needs_no_new_trace(use, traces):
    scale = plait.block(lambda x, k: x[0] * use(x.shape[0], k))
    for n in range(1, 6):
        assert_close(scale(plait.ones(n, 1), 0.3 * n), [use(n, 0.3 * n)])
    assert traces.count("<lambda>") == 1


@pytest.mark.parametrize(
    "use",
    [
        lambda n, k: np.sqrt(n) * np.exp(k),
        lambda n, k: np.arange(n).sum() + (np.ones(3) * k).sum(),
        lambda n, k: round(k) + divmod(n, 2)[1] + (+k) ** 2 + (1 << n) + n % 1.5 + k // 1,
        lambda n, k: plait.tensor([k, n, 2]).sum(),
        lambda n, k: 1 if k < n - 1 else 2 if k == 1.5 else 3,
    ],
)
def test_numbers_in_a_block_do_what_numbers_do(use):
    scale = plait.block(lambda x, k: x[0] * use(x.shape[0], k))
    for n, k in (1, 0.25), (2, 1.5), (5, 2.75), (2, 1.25), (1, 0.25):
        assert_close(scale(plait.ones(n, 1), k), [float(use(n, k))])


@pytest.mark.parametrize("values", [[0.1 * step for step in range(1, 12)], range(1, 12)])
@pytest.mark.parametrize(
    "use",
    [
        lambda t: t**2 + t,
        lambda t: 0.9**t,
        lambda t: math.exp(-t / 4) * float(t),
        lambda t: np.sqrt(t) + abs(t - 20) + t % 0.7,
        lambda t: math.log(t) if t < 100 else 0,
    ],
)
def test_any_arithmetic_on_an_argument_that_changes_needs_one_more_trace(use, values, traces):
    scale = plait.block(lambda x, shift, t: x * t * use(t) + shift)
    for t in [*values, *values]:
        assert_close(scale(plait.ones(2, 1), 1 / t, t), np.full((2, 1), t * use(t) + 1 / t))
    assert traces.count("<lambda>") == 2


def test_an_argument_may_change_with_what_is_captured_and_steer_python():
    power = plait.block(lambda x, t: x * (t**exponent if t > 2 else math.exp(t)))
    repeat = plait.block(lambda x, t: plait.add_n([x for _ in range(2**t)]))
    for t, exponent in itertools.product([1, 3, 2, 4, 1], [2.0, 0.5, 3.0]):
        assert_close(power(plait.ones(1), t), [t**exponent if t > 2 else math.exp(t)])
        assert repeat(plait.ones(1), t).item() == 2**t


def test_a_dropout_rate_that_is_passed_to_a_block_may_change(traces):
    drop = plait.block(lambda x, p: plait.dropout(x, p, training=True))
    for p in np.linspace(0.1, 0.8, 8).tolist():
        assert np.mean(drop(plait.ones(4000), p).numpy() == 0) == pytest.approx(p, abs=0.05)
    assert traces.count("<lambda>") == 2


def test_dividing_by_a_zero_argument_raises():
    invert = plait.block(lambda x, k: x * (1 / k))
    assert invert(plait.ones(1), 2.0).item() == 0.5
    with pytest.raises(ZeroDivisionError):
        invert(plait.ones(1), -0.0)


@pytest.mark.parametrize("length", [0, 1, 3, 8, 9, 30])
def test_a_tuple_of_numbers_is_as_good_as_a_list(length):
    table, ids = nn.Embedding(5, 5), [i % 5 for i in range(length)]
    for use in table, lambda ids: plait.cross_entropy(table(ids), ids), lambda ids: plait.ones(length) * ids:
        assert_close(use(tuple(ids)), use(ids))
    with pytest.raises(IndexError, match="id 5 is out of range"):
        table((*ids, 5))


def test_dicts_are_arguments_and_states():
    subtract = plait.block(lambda pair: pair["a"] - pair["b"])
    assert [subtract(pair).item() for pair in ({"a": plait.ones(1), "b": 3}, {"b": plait.ones(1), "a": 3})] == [-2, 2]
    last, _ = plait.scan(lambda s, x: ({"b": s["b"] * 2, "a": s["a"] + x}, None), {"a": 0, "b": 1}, plait.ones(3))
    assert {key: value.item() for key, value in last.items()} == {"a": 3, "b": 8}


def test_tensors_cannot_leave_a_block_inside_an_object():
    @dataclass
    class State:
        h: object

    with pytest.raises(TypeError, match="not in a State"):
        plait.block(lambda x: (x, State(x + 1)))(plait.ones(1))


@pytest.mark.parametrize(
    "loss",
    [
        lambda x, n: plait.binary_cross_entropy_with_logits(x[:, 0], [1.0] * n),
        lambda x, n: plait.sum(plait.softmax(x @ x.T - 1e9 * np.eye(n)) @ x),
        lambda x, n: plait.sum(plait.where(np.ones((n + 1, n), bool), x[:, 0], 0)),
        lambda x, n: plait.add_n([x[i, 0] if i % 3 else 0 for i in range(n)]),
        lambda x, n: plait.sum(x[np.arange(n) % 2 == 0]),
        lambda x, n: plait.cross_entropy(x, [0] * n, label_smoothing=1 / n),
    ],
)
def test_arrays_with_an_item_for_each_word_need_no_trace_for_each_length(loss, traces):
    loss(plait.ones(3, 2), 3)
    traces.clear()
    for n in range(4, 9):
        assert_as_reference(functools.partial(loss, plait.ones(n, 2), n))
    assert traces == []


@pytest.fixture
def compilations(monkeypatch):
    labels, encoded = [], compiler._encoded

    def noted(program):
        labels.append(program.label)
        return encoded(program)

    monkeypatch.setattr(compiler, "_encoded", noted)
    monkeypatch.setattr(cache, "_compiled", {})
    return labels


def test_an_equal_program_is_compiled_once_whatever_its_weights_and_lengths(compilations):
    for length in 3, 4:
        layer, xs = plait.nn.GRU(2, 5), plait.tensor(np.arange(2.0 * length).reshape(length, 2))
        with plait.reference():
            expected = layer(xs)[0].numpy()
        np.testing.assert_allclose(layer(xs)[0].numpy(), expected, atol=1e-6)
    assert len(compilations) == 1


@pytest.mark.parametrize(
    "bodies",
    [
        (lambda x: x * 2, lambda x: x * 3),
        (lambda x: x + x, lambda x: x * x),
        (lambda x: x[1:], lambda x: x[:-1]),
        (lambda x: x * x, lambda x: x * x.detach()),
        (lambda x: x * 2 if x.shape[0] > 2 else x, lambda x: x * 2 if x.shape[0] > 1 else x),
    ],
    ids=["a constant", "a function", "an offset", "a gradient", "a guard"],
)
def test_programs_that_differ_in_one_thing_are_told_apart(bodies):
    for body in bodies:
        block = plait.block(body)
        for rows in 3, 2:
            found, expected = (plait.tensor(np.arange(2.0 * rows).reshape(rows, 2), requires_grad=True) for _ in "ab")
            (y := block(found)).sum().backward()
            (z := body(expected)).sum().backward()
            assert (y.numpy().tolist(), found.grad.tolist()) == (z.numpy().tolist(), expected.grad.tolist())


def test_a_length_that_happens_to_equal_a_written_size_needs_no_trace_of_its_own(traces):
    split = plait.block(lambda xs: xs.reshape(xs.shape[0], 2, 3))
    assert [split(np.ones((length, 6))).shape for length in (2, 3, 4)] == [(2, 2, 3), (3, 2, 3), (4, 2, 3)]
    assert len(traces) == 1
