"""Each way of computing a convolution agrees with NumPy, and the shortcuts around it change nothing."""

import numpy as np
import pytest

import plait
from comparing import assert_close
from plait import nn


def convolved(x, g, layer):
    """The results, and the gradients of x and of the weights: one place of the window at a time."""
    weight, stride, dilation, margin = layer.weight.numpy().astype(float), layer.stride, layer.dilation, layer.padding
    padded = np.pad(x, [(0, 0)] * (x.ndim - 3) + [(margin, margin)] * 2 + [(0, 0)])
    y, of_padded, of_weight = layer.bias.numpy() + np.zeros(g.shape), np.zeros(padded.shape), np.zeros(weight.shape)
    for i, j in np.ndindex(weight.shape[2:]):
        starts = zip((i * dilation, j * dilation), g.shape[-3:-1], strict=True)
        place = (..., *(slice(start, start + count * stride, stride) for start, count in starts), slice(None))
        y += padded[place] @ weight[:, :, i, j].T
        of_padded[place] += g @ weight[:, :, i, j]
        of_weight[:, :, i, j] = g.reshape(-1, g.shape[-1]).T @ padded[place].reshape(-1, x.shape[-1])
    return y, of_padded[..., margin : margin + x.shape[-3], margin : margin + x.shape[-2], :], of_weight


LAYERS = {
    "one channel": (1, 35, 3, 1, 0, 1),
    "few channels, strided": (3, 70, 5, 2, 2, 1),
    "deep, strided": (67, 20, 3, 2, 1, 1),
    "dilated": (21, 33, 3, 1, 2, 2),
    "one by one": (130, 17, 1, 1, 0, 1),
    "winograd": (16, 32, 3, 1, 0, 1),
    "winograd with ragged panels": (70, 83, 3, 1, 1, 1),
}
# Some are too small for Winograd's algorithm, and some follow one another with the same width.
PICTURES = [[(13, 13), (10, 13), (3, 13), (18, 7), (5, 4), (13, 13)], [(2, 27, 25)]]


@pytest.mark.parametrize("settings", LAYERS.values(), ids=LAYERS)
@pytest.mark.parametrize(("shapes", "threads"), [(PICTURES[0], 1), (PICTURES[0], 3), (PICTURES[1], 2)])
@pytest.mark.parametrize("density", [1, 0.05])
def test_convolutions_agree_with_numpy(settings, shapes, threads, density):
    plait.set_threads(threads)
    layer, random = nn.Conv2d(*settings), np.random.default_rng(0)
    xs = [plait.tensor(random.standard_normal((*shape, settings[0])), requires_grad=True) for shape in shapes]
    ys = [layer(x) for x in xs]
    gs = [random.standard_normal(y.shape) * (random.random(y.shape) < density) for y in ys]
    plait.add_n([(y * plait.tensor(g)).sum() for y, g in zip(ys, gs, strict=True)]).backward()
    expected = [convolved(x.numpy(), g, layer) for x, g in zip(xs, gs, strict=True)]
    for x, y, (wanted, of_x, _) in zip(xs, ys, expected, strict=True):
        assert_close(y, wanted)
        assert_close(x.grad, of_x)
    assert_close(layer.weight.grad, sum(of_weight for *_, of_weight in expected))
    assert_close(layer.bias.grad, sum(g.reshape(-1, g.shape[-1]).sum(0) for g in gs))
    plait.set_threads(1)
    for x, y in zip(xs, ys, strict=True):
        assert np.array_equal(layer(x).numpy(), y.numpy())


def test_a_convolution_sees_new_weights_and_sums_the_gradients_of_one_picture_used_often():
    plait.set_threads(2)
    layer, random = nn.Conv2d(32, 32, 3), np.random.default_rng(0)
    g = random.standard_normal((22, 22, 32))
    for _ in range(2):
        x = plait.tensor(random.standard_normal((24, 24, 32)), requires_grad=True)
        layer.weight.assign(random.standard_normal(layer.weight.shape))
        total = plait.add_n([layer(x) for _ in range(5)])
        total.backward(g)
        y, of_x, _ = convolved(x.numpy(), g, layer)
        assert_close(total, 5 * y)
        assert_close(x.grad, 5 * of_x)


def test_a_convolution_in_a_scan_agrees_with_the_reference():
    inside, before = nn.Conv2d(16, 16, 3, padding=1), nn.Conv2d(2, 16, 3, padding=1)
    frames = np.random.default_rng(0).standard_normal((3, 8, 8, 2))

    def run():
        xs = plait.tensor(frames, requires_grad=True)
        last, _ = plait.scan(lambda h, x: (plait.tanh(inside(h) + before(x)), ()), plait.zeros((8, 8, 16)), xs)
        return [last.numpy(), *(g.numpy() for g in plait.grad((last * last).sum(), [xs, inside.weight, before.weight]))]

    with plait.reference():
        expected = run()
    for found, wanted in zip(run(), expected, strict=True):
        assert_close(found, wanted)


def pooled_relu(x):
    return plait.max_pool2d(plait.relu(x), 3, 2)


@pytest.mark.parametrize("function", [pooled_relu, plait.block(pooled_relu)], ids=["ops", "block"])
def test_pooling_before_relu_changes_no_value_or_gradient(function):
    random = np.random.default_rng(0)
    values = random.integers(-9, 3, (9, 7, 19)).astype(float)  # with ties, and windows with nothing positive
    values[4, 4, 0] = np.nan
    g = random.standard_normal((4, 3, 19))
    x, same_x = (plait.tensor(values, requires_grad=True) for _ in range(2))
    with plait.profile() as profile:
        y = function(x)
    kept = plait.relu(same_x)
    in_order = plait.max_pool2d(kept, 3, 2)
    assert plait.grad(in_order, kept, g)[0].numpy().sum() == pytest.approx(g.sum(), abs=1e-4)
    y.backward(g)
    in_order.backward(g)
    assert profile.nodes == 1
    np.testing.assert_array_equal(y.numpy(), in_order.numpy())
    np.testing.assert_array_equal(x.grad, same_x.grad)


def test_a_relu_that_a_block_also_returns_or_detaches_stays_right():
    @plait.block
    def both(x):
        active = plait.relu(x)
        with plait.no_grad():
            still = plait.relu(x)
        return plait.max_pool2d(active, 2) + plait.max_pool2d(still, 2), active

    x = plait.tensor(np.array([[[-1.0], [2]], [[3], [-4]]]), requires_grad=True)
    pooled, active = both(x)
    pooled.sum().backward()
    assert (pooled.item(), active.numpy().ravel().tolist()) == (6, [0, 2, 3, 0])
    assert np.ravel(x.grad).tolist() == [0, 0, 1, 0]


@pytest.mark.parametrize("threads", [1, 2])
def test_equal_rows_are_told_from_nearly_equal_ones(threads):
    plait.set_threads(threads)
    random = np.random.default_rng(0)
    table = np.tile(random.standard_normal((10, 40)), (2, 1))
    table[10:, 20] += 1
    layer, rows = nn.Linear(40, 130), table[random.integers(20, size=300)]
    together = layer(plait.tensor(rows)).numpy()
    assert_close(together, rows @ layer.weight.numpy().T + layer.bias.numpy())
    assert np.array_equal(together[:40], layer(plait.tensor(rows[:40])).numpy())
