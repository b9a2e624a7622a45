"""Frozen weights: what each format holds, and products, lookups and gradients with them."""

import copy

import numpy as np
import pytest

import plait
from comparing import assert_close
from plait import nn
from plait._ops.frozen import FORMATS, frozen

SIZES = [1, 2, 3, 5, 7, 16, 17, 33, 63, 64, 65, 100, 193, 515]

every_format = pytest.mark.parametrize("format", FORMATS)


def normal(random, *shapes):
    return [random.standard_normal(shape).astype(np.float32) for shape in shapes]


def test_kernels_hold_every_number_of_sixteen_bits():
    bits = np.arange(2**16, dtype=np.uint16).reshape(256, 256)
    halves, brains = bits.view(np.float16), (bits.astype(np.uint32) << 16).view(np.float32)
    np.testing.assert_array_equal(frozen(halves).numpy(), halves)
    np.testing.assert_array_equal(frozen(halves.T, "float32").numpy(), halves.T)
    np.testing.assert_array_equal(plait.FrozenWeights(brains, "bfloat16").numpy(), brains)
    [weights] = normal(np.random.default_rng(0), (70, 33))
    fraction, exponent = np.frexp(weights)
    nearest = {"bfloat16": np.ldexp(np.round(fraction * 256) / 256, exponent), "float16": weights.astype(np.float16)}
    for format, expected in nearest.items():
        np.testing.assert_array_equal(plait.FrozenWeights(weights, format).numpy(), expected)


@every_format
@pytest.mark.parametrize("seed", range(6))
def test_kernels_give_what_a_parameter_with_those_values_does(format, seed):
    plait.set_threads(1 + seed % 3)
    random = np.random.default_rng(seed)
    m, k, n = random.choice(SIZES, 3) if seed else (300, 4100, 130)
    x, w, b, g = normal(random, (m, k), (n, k), n, (m, n))
    weights = plait.FrozenWeights(w, format)
    assert_close(weights, w, 0.02)
    ids, first = random.integers(n, size=5).tolist(), int(random.integers(n))

    @plait.block
    def uses(x, weights):
        return x @ weights.T + b, x @ weights[first:].T, x[:, 1:] @ weights[:, 1:].T, g @ weights, weights[ids]

    found = []
    for own in weights, plait.Parameter(weights.numpy()):
        rows = plait.tensor(x, requires_grad=True)
        outputs = uses(rows, own)
        outputs[0].backward(g)
        found.append([*outputs, rows.grad, own * 2])
    for actual, expected in zip(*found, strict=True):
        assert_close(actual, expected, 1e-5)


@pytest.mark.parametrize("seed", range(8))
def test_kernels_of_int8_are_near_and_give_a_row_the_same_bits_in_any_batch(seed):
    plait.set_threads(1 + seed % 3)
    random = np.random.default_rng(seed)
    m, k, n = random.choice(SIZES[1:], 3) if seed else (300, 1536, 200)
    x, w, b = normal(random, (m, k), (n, k), n)
    x[-1] = 1  # A large mean would all go into one value, but for the signs.
    layer = nn.Linear(k, n)
    layer.weight, layer.bias = plait.FrozenWeights(w, "int8"), plait.Parameter(b)
    with plait.precision("int8"):
        together = layer(x).numpy()
        for row in 0, m // 2, m - 1:
            np.testing.assert_array_equal(layer(x[row]).numpy(), together[row])
        x[1, -1], x[0] = np.nan, 0
        odd = layer(x).numpy()
    assert np.isnan(odd[1]).all() and (odd[0] == b).all() and (odd[2:] == together[2:]).all()
    errors = (together - b - x @ layer.weight.numpy().T)[2:]
    assert (np.abs(errors) < 0.06 * np.linalg.norm(x[2:], axis=1, keepdims=True)).all()
    assert errors.size == 0 or errors.any()


def test_kernels_of_int8_do_not_overflow_where_every_product_is_as_large_as_can_be():
    """Each row of weights is also an input. After the rotation, all values of the first have the same size."""
    random = np.random.default_rng(0)
    w = np.concatenate([np.eye(64), random.choice([-1.0, 1.0], (300, 64)), random.standard_normal((15, 64))])
    weights = plait.FrozenWeights(w, "int8")
    with plait.precision("int8"):
        cosines = plait.block(lambda x: x @ weights.T)(w).numpy() / np.outer(*[np.linalg.norm(w, axis=1)] * 2)
    units = w / np.linalg.norm(w, axis=1, keepdims=True)
    np.testing.assert_allclose(cosines, units @ units.T, atol=0.02)


def test_kernels_of_int8_keep_the_small_values_beside_a_large_one():
    x, w = normal(np.random.default_rng(0), (50, 64), (80, 64))
    x[:, 0], w[:, 0] = 300, 0
    weights = plait.FrozenWeights(w, "int8")
    with plait.precision("int8"):
        product = (x @ plait.transpose(weights)).numpy(), plait.block(lambda x: x @ weights.T)(x).numpy()
    assert np.std(product[1] - x @ w.T) < 0.35 * np.std(x @ w.T) < np.std(product[1])
    assert_close(product[0], x @ weights.numpy().T)  # A transpose outside a block is a tensor like any other.


def test_kernels_of_int8_lose_little_to_what_the_rows_of_a_vocabulary_share():
    x, w, mean = normal(np.random.default_rng(0), (5, 40), (1000, 40), 40)
    x[:, 0], w[:, 0] = 20 * x[:, 0], w[:, 0] / 20
    table = nn.Embedding(1000, 40)
    table.weight = plait.FrozenWeights(w + 100 * mean, "int8")
    with plait.precision("int8"):
        scores = plait.block(lambda x: x @ table.weight.T)(x).numpy()
    assert np.std(scores - x @ (w + 100 * mean).T) < 0.02 * np.std(x @ w.T)
    np.testing.assert_allclose(table([3, 999]).numpy(), w[[3, 999]] + 100 * mean, atol=0.03)


@every_format
def test_under_bfloat16_both_operands_are_rounded_as_with_a_parameter(format):
    for k in 64, 70:
        x, w = normal(np.random.default_rng(0), (9, k), (100, k))
        layer, plain = nn.Linear(k, 100, bias=False), nn.Linear(k, 100, bias=False)
        layer.weight = plait.FrozenWeights(w, format)
        plain.weight.assign(layer.weight)
        with plait.precision("bfloat16"):
            assert_close(layer(x), plain(x), 1e-6)


def test_they_cannot_change_and_no_optimiser_sees_them():
    layer = nn.Linear(3, 2)
    layer.weight = weights = plait.FrozenWeights(layer.weight, "bfloat16")
    assert layer.parameters() == [layer.bias] and not weights.requires_grad
    np.testing.assert_array_equal(copy.deepcopy(layer).state_dict()["weight"], weights.numpy())
    changes = [lambda: weights.assign(np.ones((2, 3))), lambda: weights.__imul__(2), lambda: weights.__setitem__(0, 1)]
    for change in [*changes, lambda: setattr(weights, "requires_grad", True)]:
        with pytest.raises(RuntimeError, match="cannot change"):
            change()
    for array, format in (np.ones(3), "int8"), (np.ones((0, 3)), "int8"), (np.ones((2, 2)), "int4"):
        with pytest.raises(ValueError, match=r"matrix|format"):
            plait.FrozenWeights(array, format)
