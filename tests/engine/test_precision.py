"""`plait.precision`: which ops it reaches, and that the promises hold under it."""

import contextvars
import os

import numpy as np
import pytest

import plait
from comparing import assert_close, loss_of, python, run_python, take_gradients
from plait import _core, nn

# Elsewhere these tests show that nothing is rounded.
ROUNDS = _core.BFLOAT16_ISA != "none"
NOT_EXACT = np.full((2, 2), 1 + 2**-10, np.float32)  # It is rounded to one.


def rounded(x):
    """To eight significant bits, by arithmetic and not by bits as plait does it."""
    fraction, exponent = np.frexp(np.asarray(x, float))
    return np.ldexp(np.round(fraction * 256) / 256, exponent) if ROUNDS else np.asarray(x, float)


def normal(random, *shapes):
    return [random.standard_normal(shape).astype(np.float32) for shape in shapes]


def is_rounding():
    return (plait.tensor(NOT_EXACT) @ np.eye(2, dtype=np.float32)).numpy()[0, 0] == 1


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("seed", range(8))
def test_products_and_their_gradients_are_those_of_rounded_operands(seed, threads):
    plait.set_threads(threads)
    random = np.random.default_rng(seed)
    m, k, n = random.choice([1, 2, 5, 7, 15, 16, 17, 31, 33, 47, 49, 63, 65, 97, 193, 257, 513, 770], 3)
    x, w, g = normal(random, (m, k), (n, k), (m, n))
    g *= random.random(g.shape) < (1, 0.05)[seed % 2]
    expected = [rounded(x) @ rounded(w).T, rounded(g) @ rounded(w), rounded(g).T @ rounded(x)]
    for weights in plait.Parameter(w), plait.tensor(w, requires_grad=True):
        rows = plait.tensor(x, requires_grad=True)
        with plait.precision("bfloat16"):
            y = rows @ weights.T
        y.backward(g)  # The precision is that at which the op was written.
        for actual, wanted in zip([y, *take_gradients([rows, weights])], expected, strict=True):
            assert_close(actual, wanted, 2e-6)


@pytest.mark.parametrize(
    ("subscripts", "shapes"),
    [
        ("k,k", [9, 9]),
        ("mk,k", [(5, 9), 9]),
        ("hmk,hkn->hmn", [(2, 3, 5), (2, 5, 4)]),
        ("mk,kn", [(2, 5001), (5001, 3)]),
    ],
)
def test_every_kind_of_product_rounds_as_the_reference_does(subscripts, shapes):
    a, b = normal(np.random.default_rng(0), *shapes)
    expected = np.einsum(subscripts, rounded(a), rounded(b))
    with plait.precision("bfloat16"):
        assert_close(plait.einsum(subscripts, a, b), expected, 5e-6)
        with plait.reference():
            assert_close(plait.einsum(subscripts, a, b), expected, 1e-7)


@pytest.mark.parametrize("shape", [(1,), (1, 2)])
def test_rounding_at_the_edges(shape):
    values = [1 + 2**-8, 1 + 3 * 2**-8, -1 - 2**-8 - 2**-20, 2 - 2**-9, 1e-30, 3e38, np.inf, np.nan]
    x = np.array(values, np.float32)[:, None]
    x[-1].view(np.uint32)[:] = 0x7FFFFFFF  # Rounding its bits would carry into the sign.
    expected = rounded(x) @ np.ones(shape)
    with plait.precision("bfloat16"):
        np.testing.assert_array_equal((plait.tensor(x) @ np.ones(shape)).numpy(), expected)
        with plait.reference():
            np.testing.assert_array_equal((plait.tensor(x) @ np.ones(shape)).numpy(), expected)


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: nn.LSTM(6, 5), (4, 6)),
        (lambda: nn.Conv2d(8, 8, 3, groups=2), (6, 6, 8)),
        (lambda: nn.Conv1d(7, 5, 3), (9, 7)),
    ],
)
def test_layers_agree_with_the_reference(make, shape):
    plait.seed(0)
    layer = make()
    inputs = [plait.tensor(x, requires_grad=True) for x in normal(np.random.default_rng(0), shape, shape)]

    def results():
        loss = loss_of([layer(x) for x in inputs])
        loss.backward()
        return [loss.item(), *take_gradients([*layer.parameters(), *inputs])]

    exact = results()
    with plait.precision("bfloat16"):
        native = results()
        with plait.reference():
            expected = results()
    for actual, wanted in zip(native, expected, strict=True):
        assert_close(actual, wanted, 1e-4)
    assert (np.abs(native[-1] - exact[-1]).max() > 1e-4) == ROUNDS


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(("k", "n"), [(5, 3), (33, 70), (1100, 300)])
def test_a_row_and_its_gradient_have_the_same_bits_in_any_batch(k, n, threads):
    plait.set_threads(threads)
    x, w, g, bias = normal(np.random.default_rng(0), (70, k), (k, n), (70, n), n)
    g[:, 2:] = 0  # In float32, a large batch would skip the zeros.
    x[-1] = np.nan
    weights = plait.Parameter(w)

    @plait.precision("bfloat16")
    def first_row(count, matrix):
        rows = plait.tensor(x[:count], requires_grad=True)
        y = rows @ matrix + bias
        y.backward(g[:count])
        return [*y.numpy()[0], *rows.grad[0]]

    alone = first_row(1, weights)
    for count in 2, 17, 70:
        assert first_row(count, weights) == first_row(count, plait.tensor(w)) == alone


def test_one_batch_may_use_the_same_weights_at_both_precisions():
    x, w, g = normal(np.random.default_rng(0), (20, 9), (9, 7), (20, 7))
    weights, table = plait.Parameter(w), plait.Parameter(x)
    project = plait.block(lambda rows: rows @ weights)
    for _ in range(2):  # The packed copies and the derived product must both follow an update.
        w = weights.numpy()
        exact = [project(table[list(range(20))]), table @ weights]
        with plait.precision("bfloat16"):
            rough = [project(table[list(range(20))]), table @ weights]
        plait.sum(plait.add_n(exact + rough) * g).backward()
        for y, z in zip(exact, rough, strict=True):
            assert_close(y, x @ w)
            assert_close(z, rounded(x) @ rounded(w))
        assert_close(weights.grad, 2 * (x.T @ g + rounded(x).T @ rounded(g)))
        plait.optim.SGD([weights], lr=0.1).step()


def test_part_of_a_block_may_have_a_precision_of_its_own():
    @plait.block
    def both(x, y):
        with plait.precision("float32"):
            exact = x @ y
        return exact, x @ y

    operands = plait.tensor(NOT_EXACT), plait.tensor(np.eye(2))
    with plait.precision("bfloat16"):
        assert [y.numpy()[0, 0] for y in both(*operands)] == [NOT_EXACT[0, 0], rounded(NOT_EXACT)[0, 0]]
    assert [y.numpy()[0, 0] for y in both(*operands)] == [NOT_EXACT[0, 0]] * 2


def test_a_block_cannot_leave_the_precision_changed():
    @plait.block
    def careless(x):
        plait.precision("bfloat16")
        return x @ x

    if ROUNDS:
        with pytest.raises(RuntimeError, match="leaves the precision changed"):
            careless(plait.tensor(NOT_EXACT))
    assert not is_rounding()


def test_it_is_a_context_a_decorator_and_a_plain_call():
    context = plait.precision("bfloat16")
    for _ in range(2):
        with pytest.raises(KeyError), context:
            assert plait.map(lambda _: is_rounding(), range(2)) == [ROUNDS] * 2
            raise KeyError
        assert not is_rounding()
    decorated = plait.precision("bfloat16")(is_rounding)
    assert (is_rounding(), decorated(), is_rounding()) == (False, ROUNDS, False)
    apart = contextvars.copy_context()
    apart.run(plait.precision, "bfloat16")
    assert (apart.run(is_rounding), is_rounding()) == (ROUNDS, False)
    with pytest.raises(ValueError, match="must be one of 'float32', 'bfloat16', 'int8', not 'float16'"):
        plait.precision("float16")


@plait.precision("bfloat16")
def test_integers_and_the_gradient_checker_stay_exact():
    assert (plait.tensor([[1001, 3]] * 2) @ plait.tensor([[257, 0], [1, 1]])).numpy().tolist() == [[257_260, 3]] * 2
    layer = nn.Linear(3, 2)
    plait.check_gradients(lambda: layer(plait.tensor([[0.3, 0.7, 0.9]])), layer.parameters())


@pytest.mark.parametrize("isa", [*_core.supported_bfloat16_isas(), "none"])
def test_each_kernel_that_runs_here_can_be_chosen(isa):
    environment = {**os.environ, "PLAIT_BFLOAT16": isa}
    code = """
        import numpy as np, plait
        plait.precision("bfloat16")
        print((plait.tensor(np.full((2, 2), 1 + 2**-10)) @ np.eye(2)).numpy()[0, 0] == 1)
    """
    assert run_python(code, env=environment) == str(isa != "none")
    if isa not in ("none", _core.BFLOAT16_ISA):
        python("-m", "pytest", __file__, "-k", "not can_be_chosen", env=environment)
