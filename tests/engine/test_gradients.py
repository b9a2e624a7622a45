"""Where gradients go, and where they do not."""

import itertools

import numpy as np
import pytest

import plait
from comparing import assert_close, loss_of, run_python, take_gradients
from plait import nn


def test_an_output_that_the_loss_does_not_use_adds_no_nan():
    w = plait.Parameter([1.0, 2.0, 3.0])

    @plait.block
    def attend(mask):
        p = plait.softmax(w + mask)
        return p, -plait.sum(p * plait.log(p))

    attend(plait.tensor([0, 0, -1e9]))[0][0].backward()
    slope = np.e / (1 + np.e) ** 2
    assert_close(w.grad, [slope, -slope, 0])


def test_nor_does_one_of_a_scan():
    w = plait.Parameter([1.0])
    last, _ = plait.scan(lambda h, x: (h * w + x, plait.sqrt(h * w)), plait.zeros(1), plait.ones(3, 1))
    last.backward()
    assert w.grad == 3


def test_weights_behind_an_unused_output_get_no_gradient():
    used, unused = nn.Linear(2, 2), nn.Linear(2, 2)
    plait.sum(plait.block(lambda x: (used(x), unused(x)))(plait.ones(2))[0]).backward()
    assert used.weight.grad is not None and unused.weight.grad is None


@pytest.mark.parametrize("width", [3, 70])
def test_members_of_a_group_may_have_different_outputs_in_use(width):
    first, second = nn.Linear(width, width), nn.Linear(width, width)
    xs = [plait.Parameter(np.random.default_rng(i).standard_normal((1 + i % 3, width))) for i in range(16)]

    @plait.block
    def three(a, b):
        u = first(a)
        last, ys = plait.scan(lambda h, x: (plait.tanh(second(h) + x), h * x), plait.zeros(width), b)
        return u, plait.tanh(u) * last, ys

    def gradients():
        outputs = [three(plait.tanh(a), plait.tanh(b)) for a, b in zip(xs[:8], xs[8:], strict=True)]
        choices = itertools.product([False, True], repeat=3)
        loss_of([list(itertools.compress(*pair)) for pair in zip(outputs, choices, strict=True)]).backward()
        parameters = [*xs, *first.parameters(), *second.parameters()]
        return [p.grad is None for p in parameters], take_gradients(parameters)

    with plait.reference():
        untouched, expected = gradients()
    found = gradients()
    assert found[0] == untouched and any(untouched)
    for actual, wanted in zip(found[1], expected, strict=True):
        assert_close(actual, wanted)


@pytest.mark.parametrize("use", ["h[i] * i", "h @ (v * i)", "(h if i % 2 else fixed)[i] * i"])
def test_many_readers_of_one_large_tensor_need_little_memory(use):
    code = f"""
        import numpy as np, plait
        x, v = plait.tensor(np.ones((600, 500)), requires_grad=True), plait.ones(500)
        h, fixed = x * 2, plait.ones(600, 500) * 2
        plait.add_n([plait.sum({use}) for i in range(600)]).backward()
        print(int(x.grad[599, 0]), plait._core.memory_use()[1] < 30e6)
    """
    assert run_python(code) == f"{599 * 600 if '@' in use else 1198} True"


def test_what_comes_from_weights_alone_is_computed_once_and_shared():
    w, xs = plait.Parameter(np.ones((4, 4))), [plait.ones(4) * i for i in range(20)]
    with plait.profile() as taken:
        outputs = [(w / plait.sqrt(plait.sum(w * w, axis=1))[:, None]) @ x for x in xs]
    assert taken.nodes == 5 + len(xs)
    assert_close(outputs[3], np.full(4, 6))
