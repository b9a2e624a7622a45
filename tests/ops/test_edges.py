"""Ops at the edges: infinities, zeros, ties, empty tensors, singular matrices and positions out of range."""

import contextlib
import math

import numpy as np
import pytest

import plait
from comparing import assert_close

INF = math.inf


@pytest.fixture(autouse=True, params=[contextlib.nullcontext, plait.reference], ids=["core", "reference"])
def executor(request):
    with request.param():
        yield


def value_and_gradient(op, values, gradient=None):
    x = plait.tensor(values, requires_grad=True)
    y = op(x)
    y.backward(np.ones(y.shape) if gradient is None else gradient)
    return y.numpy(), x.grad


def of_unknown_range(ids):
    """What a scan carries has no bounds until it is computed."""
    return plait.scan(lambda state, _: (state + 0, None), plait.tensor(ids), plait.zeros(1))[0]


def test_logcumsumexp_takes_forbidden_and_huge_scores():
    y, g = value_and_gradient(plait.logcumsumexp, [-INF, -INF, -500, -500, -INF, 500])
    assert_close(y, [-INF, -INF, -500, -500 + math.log(2), -500 + math.log(2), 500], 1e-7)
    assert_close(g, [0, 0, 2, 1, 0, 1], 1e-4)
    np.testing.assert_array_equal(plait.logcumsumexp([0.0, INF, INF, np.nan, 0]).numpy(), [0, INF, INF, np.nan, np.nan])


def test_cumsum_keeps_an_infinity_out_of_what_comes_before_it():
    y, g = value_and_gradient(plait.cumsum, [1, 2, -INF, 3])
    assert (y.tolist(), g.tolist()) == ([1, 3, -INF, -INF], [4, 3, 2, 1])


@pytest.mark.parametrize("order", [0.5, 1, 2, 3, INF])
def test_a_norm_of_zero_has_no_gradient(order):
    y, g = value_and_gradient(lambda x: plait.norm(x, order, -1), [[0, 0], [0, 2]])
    assert_close(y, [0, 2])
    assert_close(g, [[0, 0], [0, 1]])


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_norms_neither_overflow_nor_vanish(scale):
    y, g = value_and_gradient(plait.norm, [3 * scale, 4 * scale])
    assert_close(y / scale, 5)
    assert_close(g, [0.6, 0.8])
    assert plait.std([-scale, scale]).item() / scale == pytest.approx(1)
    assert plait.norm([scale, -INF]).item() == INF


def test_variance_is_not_lost_beside_a_large_mean():
    assert plait.var([1e6 + 1, 1e6 + 2, 1e6 + 3], ddof=1).item() == pytest.approx(1)
    assert math.isnan(plait.var([1.0], ddof=1).item())
    y, g = value_and_gradient(plait.std, [2, 2, 2])
    assert (y, g.tolist()) == (0, [0, 0, 0])


def test_a_zero_vector_is_similar_to_nothing():
    y, g = value_and_gradient(lambda x: plait.cosine_similarity(x, [1e30, 0.0]), [[0, 0], [1e25, 1e25]])
    assert_close(y, [0, math.sqrt(0.5)])
    assert np.isfinite(g).all()


def test_kl_div_passes_over_what_the_target_rules_out():
    log_q = [math.log(0.5), -INF, math.log(0.5)]
    y, g = value_and_gradient(lambda x: plait.kl_div(x, [1.0, 0, 0]), log_q)
    assert (y, g.tolist()) == (pytest.approx(math.log(2)), [-1, 0, 0])
    y, g = value_and_gradient(lambda t: plait.kl_div(log_q, t, log_target=True), [0, -INF, -INF])
    assert (y, g.tolist()) == (pytest.approx(math.log(2)), pytest.approx([1 + math.log(2), 0, 0]))
    assert plait.kl_div(log_q, [0.5, 0.5, 0]).item() == INF


@pytest.mark.parametrize(
    ("op", "values", "slopes"),
    [
        (plait.silu, [0, 0, 0, 1e30, INF], [0, 0, 0.5, 1, 1]),
        (plait.log_sigmoid, [-INF, -1e30, -math.log(2), 0, 0], [1, 1, 0.5, 0, 0]),
        (plait.erf, [-1, -1, 0, 1, 1], [0, 0, 2 / math.sqrt(math.pi), 0, 0]),
        (plait.leaky_relu, [-INF, -1e28, 0, 1e30, INF], [0.01, 0.01, 0.01, 1, 1]),
        (lambda x: plait.clip(x, 0, 1), [0, 0, 0, 1, 1], [0, 0, 1, 0, 0]),
    ],
)
def test_activations_at_their_limits(op, values, slopes):
    y, g = value_and_gradient(op, [-INF, -1e30, 0, 1e30, INF])
    np.testing.assert_allclose(y, values, rtol=1e-6, atol=1e-30)
    np.testing.assert_allclose(g, slopes, rtol=1e-6, atol=1e-30)


def test_sorting_puts_nan_last_and_keeps_equals_in_order():
    x = [2, np.nan, -INF, 2, np.nan, INF]
    assert plait.argsort(x).numpy().tolist() == [2, 0, 3, 5, 1, 4]
    assert plait.argsort(x, descending=True).numpy().tolist() == [1, 4, 5, 0, 3, 2]
    assert value_and_gradient(plait.sort, [2, 1, 2], [10, 20, 30])[1].tolist() == [20, 10, 30]
    many = np.random.default_rng(0).integers(50, size=3000)
    np.testing.assert_array_equal(plait.argsort(many).numpy(), np.argsort(many, kind="stable"))


def test_triangles_replace_infinities():
    y, g = value_and_gradient(plait.tril, np.full((2, 2), -INF))
    assert (y.tolist(), g.tolist()) == ([[-INF, 0], [-INF, -INF]], [[1, 0], [1, 1]])


def test_determinants_that_are_zero_negative_or_beyond_floats():
    matrices = [[[1, 2], [2, 4]], [[0, 1], [1, 0]], [[0, -1e30], [1e30, 0]], [[0, np.nan], [0, 1]]]
    y, g = value_and_gradient(plait.logdet, matrices[:3])
    np.testing.assert_allclose(y, [-INF, np.nan, 60 * math.log(10)], rtol=1e-6)
    assert np.isnan(g[0]).all()
    np.testing.assert_allclose(g[1:], [[[0, 1], [1, 0]], [[0, -1e-30], [1e-30, 0]]], rtol=1e-6)
    assert np.isnan(plait.inv([[1, 1], [np.nan, 1]]).numpy()).all()


def test_a_larger_matrix_is_inverted():
    x = np.random.default_rng(0).standard_normal((70, 70)).astype(np.float32).astype(float)
    x[0] *= np.sign(np.linalg.det(x))
    assert_close(plait.inv(x), np.linalg.inv(x), 1e-6)
    assert_close(plait.logdet(x), np.linalg.slogdet(x)[1], 1e-6)


def test_a_singular_matrix_has_no_inverse_and_spoils_no_other():
    good = plait.inv([[2.0, 0], [0, 4]])
    with pytest.raises(ValueError, match="singular"):
        plait.inv([[1.0, 2], [2, 4]]).numpy()
    assert good.numpy().tolist() == [[0.5, 0], [0, 0.25]]


@pytest.mark.parametrize(
    ("op", "shape"),
    [
        (lambda x: plait.cumsum(x, 0), (0, 3)),
        (lambda x: plait.logcumsumexp(x, 1), (0, 3)),
        (lambda x: plait.sort(x, 0), (0, 3)),
        (lambda x: plait.norm(x, axis=0), (3,)),
        (plait.flip, (0, 3)),
        (plait.triu, (0, 3)),
        (plait.diagonal, (0,)),
        (lambda x: plait.pad(x, 1), (2, 5)),
        (lambda x: plait.einsum("ia,ib", x, x), (3, 3)),
        (lambda x: plait.inv(x @ x.T), (0, 0)),
        (lambda x: plait.logdet(x @ x.T), ()),
        (lambda x: plait.take_along_axis(x.reshape(-1), []), (0,)),
        (lambda x: plait.scatter_add(plait.zeros(2, 3), 0, [], x), (2, 3)),
        (lambda x: plait.one_hot([], 3) * x * plait.arange(0)[:, None] * plait.eye(0, 3) * plait.randn(0, 3), (0, 3)),
    ],
)
def test_ops_take_empty_tensors(op, shape):
    y, g = value_and_gradient(op, np.zeros((0, 3)))
    assert (y.shape, y.any(), g.shape) == (shape, False, (0, 3))


@pytest.mark.parametrize("ids", [list, np.array, plait.tensor, of_unknown_range])
@pytest.mark.parametrize(
    "op",
    [
        lambda ids: plait.take_along_axis([1.0, 0, 0], ids),
        lambda ids: plait.scatter_add(plait.zeros(3), 0, ids, 1.0)[:2],
        lambda ids: plait.one_hot(ids, 3)[:, 0],
    ],
)
def test_positions_come_in_any_form_and_are_checked(op, ids):
    assert op(ids([0, 2])).numpy().tolist() == [1, 0]
    for wrong in 3, -4, 10**7:
        with pytest.raises(IndexError, match="out of range"):
            op(ids([0, wrong])).numpy()


def test_a_negative_label_is_not_one_hot():
    for ids in list, of_unknown_range:
        with pytest.raises(IndexError, match="out of range"):
            plait.one_hot(ids([-1]), 3).numpy()


LAST = 2**24  # the last integer up to which floats hold them all


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("form", [int, np.int64, lambda n: [n], lambda n: np.array([n])])
def test_integers_are_compared_exactly(sign, form):
    x = plait.tensor([sign * LAST])
    for n in sign * np.array([LAST - 1, LAST, LAST + 1, LAST + 2, 2**40]):
        other, mine = form(int(n)), sign * LAST
        answers = [x == other, x != other, x < other, x <= other, x > other, x >= other]
        assert [y.item() for y in answers] == [mine == n, mine != n, mine < n, mine <= n, mine > n, mine >= n]


@pytest.mark.parametrize(
    "inexact",
    [
        lambda: plait.tensor([LAST]) + 1,
        lambda: plait.tensor([-5]) + (LAST + 1),
        lambda: plait.tensor([-5]) + np.array([LAST + 1]),
        lambda: plait.maximum([0], LAST + 1),
        lambda: plait.where([True], LAST + 1, 0),
        lambda: plait.clip([0], LAST + 1),
        lambda: plait.pad([0], 1, constant_values=LAST + 1),
        lambda: plait.arange(LAST - 2, LAST + 2),
        lambda: plait.sum(np.array([LAST + 1])),
        lambda: plait.cumsum([LAST, 1]),
        lambda: plait.scatter_add([LAST], 0, [0], 1),
        lambda: plait.tensor([4097]) ** 2,
        lambda: 3 ** plait.tensor([17]),
        lambda: plait.tensor([4097, 4096]) @ [4097, -4096],
        lambda: plait.einsum("i,i", [4097], [4097]),
        lambda: plait.block(lambda a, b: a == b)(np.array([2**30]), np.array([2**30 + 1])),
        lambda: plait.scan(lambda n, _: (n * 3, None), plait.tensor(1), plait.zeros(17))[0],
        lambda: of_unknown_range([4097]) * 4097,
        lambda: plait.concat([of_unknown_range([4097]), plait.tensor([1])]) * 4097,
        lambda: plait.where([True], of_unknown_range([4097]), 1) * 4097,
        lambda: plait.sum(of_unknown_range([LAST - 1, 2, 2 - LAST])),
    ],
)
def test_arithmetic_on_integers_raises_rather_than_rounds(inexact):
    with pytest.raises(OverflowError, match="16,777,216"):
        inexact().numpy()


def test_arithmetic_on_integers_is_exact_up_to_the_limit():
    assert (plait.tensor([LAST - 1]) + 1).item() == LAST
    assert plait.scan(lambda n, _: (n * 3, None), plait.tensor(1), plait.zeros(15))[0].item() == 3**15
    assert (3 ** plait.arange(16)).numpy().tolist() == [3**n for n in range(16)]
    assert plait.minimum([5], 10**12).item() == plait.clip([5], None, 10**12).item() == 5
    assert (plait.tensor([0.5]) * np.array([2**30])).item() == 2**29
