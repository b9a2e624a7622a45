"""Random tensors: their distributions, and how they are keyed."""

import math

import numpy as np
import pytest

import plait
from comparing import assert_close

SAMPLERS = {
    "rand": lambda x: plait.rand(x.shape),
    "randn": lambda x: plait.randn(*x.shape),
    "bernoulli": lambda x: plait.bernoulli(plait.sigmoid(x)),
    "categorical": lambda x: plait.categorical(x[..., None] * plait.arange(5)),
}
every_sampler = pytest.mark.parametrize("sample", SAMPLERS.values(), ids=SAMPLERS)


@pytest.mark.parametrize(
    ("sample", "below"), [(plait.rand, lambda x: x), (plait.randn, lambda x: (1 + math.erf(x / math.sqrt(2))) / 2)]
)
def test_the_random_kernel_gives_the_distribution(sample, below):
    x = sample(200, 500).numpy()
    shares = np.array([below(value) for value in np.sort(x, None)[49::100]])
    assert np.abs(shares - np.linspace(0.0005, 0.9995, 1000)).max() < 1.95 / math.sqrt(x.size)  # Kolmogorov's, at 0.001
    for a, b in (x[:-1], x[1:]), (x[:, :-1], x[:, 1:]), (x, sample(200, 500).numpy()):
        assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 0.015


def test_bernoulli_and_categorical_follow_their_probabilities():
    p = np.tile([0, 0.1, 0, 0.6, 0.3, 0], (50_000, 1))
    assert_close(plait.bernoulli(p).numpy().mean(0), p[0], 0.01)
    assert plait.bernoulli(np.tile([0, 1], (50_000, 1))).numpy().sum(0).tolist() == [0, 50_000]
    counts = np.bincount(plait.categorical(plait.log(p.T) + 1000, axis=0).numpy(), minlength=6)
    assert_close(counts / 50_000, p[0], 0.01)
    assert not counts[p[0] == 0].any()


@every_sampler
def test_draws_repeat_under_a_seed_however_they_are_computed(sample):
    def draws(sample):
        plait.seed(3)
        return np.concatenate([sample(plait.zeros(n, 9)) for n in (4, 1, 4)])

    def batched(sample):
        plait.seed(3)
        return plait.concat([sample(plait.zeros(n, 9)) for n in (4, 1, 4)]).numpy()

    expected = draws(sample)
    assert (expected[:4] != expected[5:]).any()
    np.testing.assert_array_equal(batched(sample), expected)
    np.testing.assert_array_equal(batched(plait.block(lambda x: sample(x))), expected)
    with plait.unbatched():
        np.testing.assert_array_equal(batched(sample), expected)
    with plait.reference():
        assert_close(batched(sample), expected)
    plait.seed(4)
    assert (sample(plait.zeros(4, 9)).numpy() != expected[:4]).any()


@every_sampler
def test_draws_are_fresh_in_a_block_and_at_each_step_of_a_scan(sample):
    def run():
        plait.seed(0)
        step = lambda h, _: (h, (sample(h), sample(plait.zeros(40))))  # noqa: E731
        return [y for n in (3, 2) for y in plait.scan(step, plait.zeros(40), plait.zeros(n, 1))[1]]

    rows = plait.concat(run()).numpy()
    assert len(np.unique(rows, axis=0)) == 10
    with plait.reference():
        assert_close(plait.concat(run()), rows)


@every_sampler
def test_draws_from_weights_or_looked_up_rows_are_not_shared(sample):
    weights = plait.Parameter(np.zeros((2, 40)))
    for noisy in plait.block(lambda: weights + sample(weights)), plait.block(lambda: weights[0] + sample(weights[0])):
        first, second = noisy(), noisy()
        assert (first.numpy() != second.numpy()).any()


def test_backward_sees_the_draw_that_forward_made():
    scale = plait.Parameter(np.ones(50))
    y = plait.block(lambda: scale * plait.randn(50) * plait.rand(50))()
    plait.sum(y).backward()
    assert_close(scale.grad, y)
    assert not plait.bernoulli(scale).requires_grad


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: plait.bernoulli([0.5, 1.5]), "from 0 to 1"),
        (lambda: plait.bernoulli(math.nan), "from 0 to 1"),
        (lambda: plait.categorical([-math.inf] * 2), "at least one finite"),
        (lambda: plait.categorical([0.0, math.nan]), "finite"),
        (lambda: plait.categorical(plait.zeros(2, 0)), "at least one class"),
        (lambda: plait.randn(-1), "negative"),
    ],
)
def test_what_is_no_distribution_is_refused(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake().numpy()
    with plait.reference(), pytest.raises(ValueError, match=message):
        mistake()
