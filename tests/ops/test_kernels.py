"""The kernels at the edges: extreme values, and sizes on both sides of every tile and block."""

import math

import numpy as np
import pytest

import plait
from comparing import assert_close, take_gradients
from op_table import UNARY

FUNCTIONS = UNARY | {
    "log": np.log,
    "sqrt": np.sqrt,
    "log1p": np.log1p,
    "softplus": lambda x: np.logaddexp(0, x),
    "gelu": lambda x: x * np.vectorize(math.erfc)(-x / math.sqrt(2)) / 2,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_kernels_are_accurate_over_the_whole_range(name):
    magnitudes = np.concatenate([np.geomspace(1e-30, 1e30, 2000), np.linspace(0, 100, 2001)])
    x = np.concatenate([magnitudes, -magnitudes, [np.nan, np.inf]]).astype(np.float32)
    with np.errstate(all="ignore"):
        expected = FUNCTIONS[name](x.astype(float)).astype(np.float32)
    np.testing.assert_allclose(
        getattr(plait, name)(x).numpy(), expected, rtol=2e-6, atol={"gelu": 1e-6, "silu": 1e-35}.get(name, 1e-37)
    )


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("seed", range(12))
def test_the_product_kernel_at_odd_sizes(seed, threads):
    plait.set_threads(threads)
    random = np.random.default_rng(seed)
    sizes = [1, 2, 5, 6, 7, 15, 16, 17, 47, 49, 63, 65, 97, 193, 257, 385, 770]
    m, k, n = random.choice(sizes, 3)
    x, w, g = (random.standard_normal(shape).astype(np.float32) for shape in [(m, k), (n, k), (m, n)])
    for weights in plait.Parameter(w), plait.tensor(w, requires_grad=True):
        rows = plait.tensor(x, requires_grad=True)
        y = rows @ weights.T
        y.backward(g)
        for actual, expected in zip([y, *take_gradients([rows, weights])], [x @ w.T, g @ w, g.T @ x], strict=True):
            assert_close(actual, expected)


@pytest.mark.parametrize("count", [1, 2, 3])
@pytest.mark.parametrize("k", [5, 400])
@pytest.mark.parametrize("packed", [True, False])
def test_a_few_rows_have_the_bits_that_they_have_among_many(count, k, packed):
    random = np.random.default_rng(0)
    x = random.standard_normal((24, k)).astype(np.float32)
    for n in range(3, 280, 7):
        w, bias = random.standard_normal((k, n)).astype(np.float32), random.standard_normal(n).astype(np.float32)
        weights = plait.Parameter(w.T.copy()).T if packed else plait.Parameter(w)
        few = (plait.tensor(x[:count]) @ weights + bias).numpy()
        assert_close(few, x[:count] @ w + bias)
        np.testing.assert_array_equal(few, (plait.tensor(x) @ weights + bias).numpy()[:count])


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("seed", range(8))
def test_the_product_kernel_for_gradients_that_are_mostly_zeros(seed, threads):
    plait.set_threads(threads)
    random = np.random.default_rng(seed)
    m, k, n = random.choice([64, 65, 97, 160, 161, 257, 385, 770], 3)
    x, w, g = (random.standard_normal(shape).astype(np.float32) for shape in [(m, k), (n, k), (m, n)])
    g *= random.random(g.shape) < 0.05
    g[m // 2], g[:, n // 2] = 0, 0
    rows, weights = plait.tensor(x, requires_grad=True), plait.Parameter(w)
    for _ in range(2):
        (rows @ weights.T).backward(g)
    assert_close(rows.grad, 2 * g @ w)
    assert_close(weights.grad, 2 * g.T @ x)


def test_the_kernels_pass_over_zeros_only_in_gradients_and_never_over_nan():
    w, g = np.ones((64, 64)), np.zeros((64, 64))
    w[0], g[1, 1] = np.inf, np.nan
    rows = plait.tensor(np.zeros((64, 64)), requires_grad=True)
    y = plait._ops.products.linear(rows, plait.Parameter(w))
    y.backward(g)
    assert np.isnan(y.numpy()[:, 0]).all()
    assert np.isnan(rows.grad).any(axis=1).nonzero()[0].tolist() == [1]


def test_kernels_survive_huge_and_forbidden_scores():
    x = plait.tensor([[1e4, 1e4 - 1, -np.inf], [-np.inf] * 3], requires_grad=True)
    totals = plait.logsumexp(x, axis=1)
    totals.backward([1, 1])
    assert totals.numpy().tolist() == pytest.approx([1e4 + math.log(1 + 1 / math.e), -np.inf])
    assert_close(x.grad, [[0.7310586, 0.2689414, 0], [0, 0, 0]])
    assert_close(plait.softmax(x[0]), [0.7310586, 0.2689414, 0])
    assert plait.cross_entropy(x[0], 1).item() == pytest.approx(1.3132617)


def test_kernels_give_ties_to_the_first_and_put_nan_on_top():
    x = plait.tensor([1, 3, 3, 2], requires_grad=True)
    plait.max(x).backward()
    assert (plait.argmax(x).item(), x.grad.tolist()) == (1, [0, 1, 0, 0])
    assert plait.topk(x, 3)[1].numpy().tolist() == [1, 2, 3]
    assert math.isnan(plait.max([1.0, np.nan, 2.0]).item())
    assert plait.argmax([1.0, np.nan, 2.0]).item() == plait.topk([1.0, np.nan, 2.0], 1)[1].item() == 1


def test_kernels_take_empty_tensors():
    nothing, w = plait.tensor(np.zeros((0, 4)), requires_grad=True), plait.Parameter(np.ones((4, 3)))
    total = plait.sum(plait.tanh(nothing @ w), axis=0) + plait.sum(nothing.T @ nothing)
    plait.sum(total).backward()
    assert total.numpy().tolist() == [0, 0, 0]
    assert nothing.grad.shape == (0, 4)
    assert not w.grad.any()


def test_the_dropout_kernel_keeps_the_mean_and_agrees_with_the_reference():
    x = plait.ones(200, 501)
    plait.seed(1)
    dropped = plait.dropout(x, 0.3, training=True).numpy()
    plait.seed(1)
    with plait.reference():
        assert_close(plait.dropout(x, 0.3, training=True), dropped)
    assert (dropped == 0).mean() == pytest.approx(0.3, abs=0.01)
    assert dropped.mean() == pytest.approx(1, abs=0.01)
    assert abs(np.corrcoef(dropped[:-1].ravel(), dropped[1:].ravel())[0, 1]) < 0.02
    assert not plait.dropout(x, 1, training=True).numpy().any()
    assert plait.dropout(x, 0.3, training=False) is x
