"""Long sums stay accurate, wherever they are made. One by one, 300,000 tenths come to 0.3% too little."""

import itertools

import numpy as np
import pytest

import plait
from plait import nn

COUNT = 300_000
TENTH = float(np.float32(0.1))


def assert_sum(actual, count=COUNT):
    np.testing.assert_allclose(actual, count * TENTH, rtol=5e-5)


def tenths(*shape):
    return plait.ones(*shape) * TENTH


def test_the_mean_of_twenty_million_ones_is_one():
    assert plait.mean(plait.ones(20_000_000, 2), axis=0).numpy().tolist() == [1, 1]


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    "total",
    [
        lambda: plait.sum(tenths(COUNT, 3), 0),
        lambda: plait.sum(tenths(COUNT // 5, 2, 5), (0, 2)),
        lambda: plait.block(lambda x: plait.sum(x[:, :2]))(tenths(COUNT // 2, 3)),
        lambda: plait.exp(plait.logsumexp(plait.log(tenths(COUNT, 2)), 0)),
        lambda: plait.cumsum(tenths(COUNT, 2), 0)[-1],
        lambda: plait.ones(COUNT) @ tenths(COUNT, 3),
        lambda: plait.ones(2, COUNT) @ tenths(COUNT, 3),
        lambda: plait.ones(2, COUNT) @ plait.Parameter(np.full((COUNT, 3), TENTH)),
        lambda: plait.scatter_add(plait.zeros(2, 3), 0, np.arange(2 * COUNT) % 2, tenths(2 * COUNT, 3)),
        lambda: plait.scatter_add(plait.zeros(4), 0, np.arange(4 * COUNT) % 4, TENTH),
    ],
)
def test_sums_of_values(total, threads):
    plait.set_threads(threads)
    assert_sum(total().numpy())


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(("passes", "members"), [(1, 1), (1, 3000), (300, 1)])
def test_the_gradients_of_a_layer_and_an_embedding(passes, members, threads):
    plait.set_threads(threads)
    layer, table = nn.Linear(3, 2), nn.Embedding(5, 3)
    layer.weight.assign(np.full((2, 3), 0.5))
    table.weight.assign(np.ones((5, 3)))
    ids = plait.tensor(np.ones(COUNT // passes // members, int))
    for _ in range(passes):
        # Each has ids of its own, so that the lookups are not merged.
        loss = plait.add_n([plait.sum(layer(table(ids + 0))) for _ in range(members)])
        loss.backward(TENTH)
    for gradient in layer.weight.grad, layer.bias.grad, table.weight.grad[1]:
        assert_sum(gradient)
    assert not table.weight.grad[[0, 2, 3, 4]].any()


@pytest.mark.parametrize("use", [lambda x: x * TENTH, plait.block(lambda x: x[:1] * TENTH)], ids=["whole", "in place"])
@pytest.mark.parametrize("make", [plait.Parameter, lambda x: plait.tensor(x, requires_grad=True)])
@pytest.mark.parametrize("computed", [False, True])
def test_the_gradient_of_a_tensor_that_many_members_read(use, make, computed):
    leaf = make(np.ones(2))
    x = leaf + 0 if computed else leaf
    plait.sum(plait.stack([use(x) for _ in range(50_000)])).backward()
    assert_sum(leaf.grad[0], 50_000)


def test_the_gradient_of_a_tensor_that_many_passes_reach():
    x = plait.tensor([1.0, 1.0], requires_grad=True)
    loss = plait.sum(plait.stack([x] * 1000))
    for _ in range(COUNT // 1000):
        loss.backward(TENTH)
    assert_sum(x.grad)


def test_the_gradient_of_weights_in_a_long_scan():
    bias = plait.Parameter(np.zeros(2))
    last, _ = plait.scan(lambda h, x: (h + x + bias, None), plait.zeros(2), plait.zeros(COUNT, 2))
    last.backward([TENTH, TENTH])
    assert_sum(bias.grad)


@pytest.mark.parametrize(
    "op",
    [
        lambda x, ids: plait.sum(x, -1),
        lambda x, ids: plait.sum(x.reshape(2, 3000, 3), 1),
        lambda x, ids: plait.scatter_add(plait.zeros(2, 3), 1, ids, x),
    ],
)
def test_a_long_sum_has_the_same_bits_in_any_batch(op):
    random = np.random.default_rng(0)
    ids = random.integers(3, size=9000)
    xs = [plait.tensor(random.standard_normal((2, 9000))) for _ in range(3)]
    together = plait.stack([op(x, ids) for x in xs]).numpy()
    np.testing.assert_array_equal(together, [op(x, ids).numpy() for x in xs])


@pytest.mark.parametrize("threads", [1, 3])
def test_a_deep_product_gives_a_row_the_same_bits_among_any_others(threads):
    plait.set_threads(threads)
    random = np.random.default_rng(0)
    x, layer = random.standard_normal((20, 9001)).astype(np.float32), nn.Linear(9001, 37)
    whole = layer(plait.tensor(x)).numpy()
    np.testing.assert_allclose(whole, x @ layer.weight.numpy().T + layer.bias.numpy(), atol=1e-4)
    np.testing.assert_array_equal(plait.stack([layer(row) for row in x]).numpy(), whole)
    np.testing.assert_array_equal(layer(x[7]).numpy(), whole[7])


def test_members_that_add_into_each_others_inputs_lose_nothing():
    leaf = plait.tensor(np.ones(3), requires_grad=True)
    chain = [leaf + 0 for _ in range(10_001)]
    neighbours = plait.block(lambda a, b: a[0] + b[1])
    plait.add_n([neighbours(a, b) for a, b in itertools.pairwise(chain)]).backward()
    assert leaf.grad.tolist() == [10_000, 10_000, 0]
