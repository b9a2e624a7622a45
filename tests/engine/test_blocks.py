"""`block`, `scan` and `custom_op`: what is traced when, and what is refused."""

import functools
from typing import NamedTuple

import numpy as np
import pytest

import plait
from comparing import assert_close
from plait import nn


def test_one_trace_and_one_group_serve_all_lengths_ids_and_numbers(traces):
    table = nn.Embedding(9, 4)

    @plait.block
    def encode(xs, word, scale, start):
        return plait.sum(xs[start:] * scale, axis=0) / xs.shape[0] + table(word)

    inputs = [plait.tensor(np.ones((n, 4))) for n in range(1, 8)]
    with plait.profile() as taken:
        outputs = [encode(xs, n, n / 2, n // 2) for n, xs in enumerate(inputs, 1)]
    assert (traces.count("encode"), taken.nodes, taken.steps) == (1, 7, 1)
    for n, output in enumerate(outputs, 1):
        assert_close(output, (n - n // 2) / 2 + table.weight.numpy()[n])


def test_python_may_branch_on_lengths_and_numbers():
    @plait.block
    def choose(xs, n, p):
        if xs.shape[0] > 2 and p < 0.5:
            return xs[0] * (1 - p)
        return plait.add_n([xs[i % len(xs)] for i in range(n)])

    for length, n, p in [(3, 1, 0.25), (3, 1, 0.125), (2, 1, 0.25), (2, 3, 0.25), (3, 3, 0.75), (4, 2, 0.25)] * 2:
        xs = np.arange(1.0, length + 1)[:, None]
        expected = xs[0] * (1 - p) if length > 2 and p < 0.5 else sum(xs[i % length] for i in range(n))
        assert_close(choose(xs, n, p), expected)


def test_results_keep_their_containers():
    class Pair(NamedTuple):
        a: object
        b: object

    out = plait.block(lambda pair, name: {name: [Pair(pair.b, None)], "n": pair.a.shape[0]})(
        Pair(np.ones(2), np.zeros(1)), "x"
    )
    assert (out["n"], out["x"][0].a.item(), out["x"][0].b) == (2, 0, None)


def test_a_method_follows_its_object_its_mode_and_its_parameters():
    class Scale(nn.Module):
        def __init__(self, value):
            self.w = plait.Parameter([value])

        @plait.block
        def __call__(self, x):
            return x * self.w * (2 if self.training else 1)

    a, b = Scale(3.0), Scale(5.0)
    assert [a(1.0).item(), b(1.0).item(), a.eval()(1.0).item(), a.train()(1.0).item()] == [6, 10, 3, 6]
    a.w = b.w
    assert a(1.0).item() == Scale.__call__(b, 1.0).item() == 10


def test_no_grad_holds_inside_a_block():
    @plait.block
    def half_learning(x):
        with plait.no_grad():
            frozen = x[::-1]
        return plait.sum(x * frozen)

    x = plait.tensor([1.0, 2.0], requires_grad=True)
    half_learning(x).backward()
    assert x.grad.tolist() == [2, 1]


def test_what_a_block_cannot_do_is_a_clear_error():
    outside, escaped = plait.ones(2), []
    for ask in float, bool, lambda x: x.numpy(), lambda x: outside[outside > x]:
        with pytest.raises(RuntimeError, match=r"no values inside a block"):
            plait.block(ask)(outside[0])
    with pytest.raises(TypeError, match="at least one tensor"):
        plait.block(lambda x: escaped.append(x))(outside)
    with pytest.raises(RuntimeError, match="made inside a block"):
        escaped[0] + 1
    with pytest.raises(TypeError, match="expected a tensor"):
        plait.tanh({outside})


@pytest.mark.parametrize("first_mode", [plait.no_grad, plait.unbatched, plait.reference, plait.profile])
def test_the_mode_of_the_first_call_leaves_no_mark_on_a_trace(first_mode):
    w, x = plait.Parameter([2.0, 3.0]), plait.tensor([[5.0, 7.0]], requires_grad=True)
    scaled = plait.block(lambda x: x * w)

    def loss():
        return plait.sum(plait.scan(lambda h, row: (h + row * w, None), plait.zeros(2), scaled(x))[0])

    with first_mode():
        loss().item()
    loss().backward()
    assert (w.grad.tolist(), x.grad.tolist()) == ([20, 42], [[4, 9]])


def test_the_cache_of_traces_is_bounded(traces):
    pick = plait.block(lambda x, name: -x)
    for name in [*map(str, range(1100)), "0"]:
        pick(plait.ones(1), name)
    assert traces.count("<lambda>") == 1101


def test_a_fresh_lambda_is_not_traced_again_and_may_close_over_tensors():
    layer = nn.Linear(2, 2)

    def run(n):
        shift = plait.ones(2) * n
        return plait.scan(lambda h, x: (h + shift * x + n + 0 * layer(h), h), plait.zeros(2), plait.ones(n, 2))

    run(7), run(8)  # the second shows that `n` changes
    with plait.profile() as taken:
        results = [run(n) for n in range(5)]
    assert [line.split()[-4:-2] for line in str(taken).splitlines() if line.startswith("scan")] == [["5", "1"]]
    assert [last.numpy()[0] for last, _ in results] == [2 * n * n for n in range(5)]
    assert [ys.shape for _, ys in results] == [(n, 2) for n in range(5)]


SHIFT = None


def shifted(h, x, scale=1):
    return h + scale * SHIFT(x), None


def test_a_scan_follows_the_globals_and_arguments_of_its_body():
    global SHIFT
    for value in 1.0, 2.0:
        SHIFT = nn.Linear(1, 1)
        SHIFT.load_state_dict({"weight": [[0]], "bias": [value]})
        for scale in 1, np.array([3.0]), np.array([4.0]), plait.tensor([5.0]):
            last, ys = plait.scan(functools.partial(shifted, scale=scale), plait.zeros(1), plait.ones(3, 1))
            assert (last.item(), ys) == (3 * value * np.asarray(scale).item(), None)


def test_a_scan_can_decode_with_ids():
    successor = plait.Parameter(np.roll(np.eye(5), 1, axis=1))
    _, ids = plait.scan(lambda word, _: (plait.argmax(successor[word]),) * 2, plait.tensor(3), plait.zeros(4, 1))
    assert ids.numpy().tolist() == [4, 0, 1, 2]
    with pytest.raises(IndexError, match="out of range"):
        plait.scan(lambda word, _: (word + 2, successor[word]), plait.tensor(3), plait.zeros(4, 1))[1].numpy()


@pytest.mark.parametrize(
    ("step", "xs", "message"),
    [
        (lambda h, x: (plait.concat([h, x]), h), np.ones((3, 2)), r"from \(2,\) to \(4,\)"),
        (lambda h, x: (h, h), (np.ones((3, 2)), np.ones((4, 2))), r"same number of rows"),
        (lambda h, x: h, np.ones((3, 2)), "must return a pair"),
    ],
)
def test_a_wrong_scan_says_why(step, xs, message):
    with pytest.raises((ValueError, TypeError), match=message):
        plait.scan(step, plait.zeros(2), xs)


def test_check_gradients_finds_a_wrong_derivative_and_changes_nothing():
    w = plait.Parameter([0.5, 1.5])
    plait.check_gradients(lambda: plait.custom_op(np.sin, lambda g, y, x: g * np.cos(x))(w), [w])
    with pytest.raises(AssertionError, match=r"parameter 0, of shape \(2,\)"):
        plait.check_gradients(lambda: plait.custom_op(np.sin, lambda g, y, x: g * np.cos(x) * 1.001)(w), [w])
    assert (w.grad, w.numpy().tolist()) == (None, [0.5, 1.5])


def test_a_custom_op_of_the_wrong_shape_says_so():
    w = plait.Parameter([0.5, 1.5])
    with pytest.raises(ValueError, match=r"backward of sin gave shape \(1,\) where \(2,\)"):
        plait.sum(plait.custom_op(np.sin, lambda g, y, x: g[:1])(w)).backward()
