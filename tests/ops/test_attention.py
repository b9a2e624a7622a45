"""`attention` on long inputs, which it takes in blocks; and `append`, with which a cache grows."""

import sys

import numpy as np
import pytest

import plait
from comparing import assert_close, loss_of, run_python, take_gradients


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    ("n", "m", "options"),
    [
        (130, 600, {}),
        (600, 600, {"causal": True}),
        (1, 1100, {"causal": True}),
        (70, 700, {"causal": True, "window": 530}),
        (40, 30, {"window": 3}),
    ],
)
def test_kernels_of_attention_agree_with_plain_ops(n, m, options, threads):
    plait.set_threads(threads)
    random = np.random.default_rng(0)
    shapes = (n, 4, 8), (m, 2, 8), (m, 2, 16), (4, 1, m)
    inputs = q, k, v, bias = [plait.tensor(2 * random.standard_normal(shape), requires_grad=True) for shape in shapes]
    distances = np.arange(m - n, m)[:, None] - np.arange(m)
    is_seen = (abs(distances) < options.get("window", np.inf)) & ((distances >= 0) | ("causal" not in options))
    sees_any, heads = is_seen.any(1, keepdims=True), [0, 0, 1, 1]
    scores = plait.einsum("ihd,jhd->hij", q, k[:, heads]) / 8**0.5 + bias
    weights = plait.softmax(plait.where(is_seen | ~sees_any, scores, -np.inf)) * sees_any
    found = []
    for out in plait.attention(q, k, v, bias=bias, **options), plait.einsum("hij,jhd->ihd", weights, v[:, heads]):
        loss_of(out).backward()
        found.append([out, *take_gradients(inputs)])
    for actual, expected in zip(*found, strict=True):
        assert_close(actual, expected)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(("n", "m", "value_size"), [(193, 192, 64), (900, 513, 20), (200, 1100, 70)])
def test_int8_rounds_long_attention_a_little_and_alike_in_any_batch(n, m, value_size, threads):
    plait.set_threads(threads)
    random = np.random.default_rng(0)
    q, k, v = (random.standard_normal(shape) for shape in [(n, 2, 64), (m, 1, 64), (m, 1, value_size)])
    q, k, v = map(plait.tensor, (2 * q, k + 30 * random.standard_normal(64), v))
    exact = plait.attention(q, k, v).numpy()
    with plait.precision("int8"):
        alone = plait.attention(q, k, v).numpy()
        short, beside, causal = (
            plait.attention(q[:9], k, v),
            plait.attention(q, k, v),
            plait.attention(q, k, v, causal=True),
        )
    assert 0.001 < np.linalg.norm(alone - exact) / np.linalg.norm(exact) < 0.04
    assert np.array_equal(beside.numpy(), alone) and np.array_equal(short.numpy(), exact[:9])
    assert np.array_equal(causal.numpy(), plait.attention(q, k, v, causal=True).numpy())


def test_attention_runs_in_a_scan():
    random = np.random.default_rng(0)
    queries, memory = (
        plait.tensor(random.standard_normal(shape), requires_grad=True) for shape in [(3, 2, 2, 4), (5, 1, 4)]
    )

    def step(state, own):
        state = plait.attention(state, memory, memory) + plait.attention(own, memory, memory, causal=True)
        return state, state

    def run():
        loss = loss_of(plait.scan(step, plait.ones(2, 2, 4), queries))
        loss.backward()
        return [loss.numpy(), *take_gradients([queries, memory])]

    with plait.reference():
        expected = run()
    for actual, wanted in zip(run(), expected, strict=True):
        assert_close(actual, wanted)


@pytest.mark.skipif(sys.platform == "win32", reason="needs the module resource")
def test_attention_never_holds_the_scores_of_all_pairs():
    code = """
        import resource, plait
        x = plait.tensor(plait.randn((6000, 1, 8)).numpy(), requires_grad=True)
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        plait.sum(plait.attention(x, x, x, causal=True)).backward()
        print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) // 1024)
    """
    assert int(run_python(code)) < 6000 * 6000 * 4 / 2**20 / 2


@pytest.mark.parametrize(
    ("shapes", "options", "message"),
    [
        ([(2, 4), (2, 4), (2, 4)], {}, "expected queries"),
        ([(2, 3, 4), (2, 2, 4), (2, 2, 4)], {}, "cannot share"),
        ([(2, 2, 4)] * 3, {"window": 0}, "at least 1"),
        ([(2, 2, 4)] * 3, {"bias": np.zeros((5, 2, 2, 2))}, "does not fit"),
        ([(2, 2, 4)] * 3, {"bias": np.zeros((2, 2), bool)}, "a bias is floats"),
    ],
)
def test_attention_says_what_is_wrong(shapes, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        plait.attention(*map(plait.zeros, shapes), **options)


def test_every_branch_of_what_is_appended_to_keeps_its_own_rows():
    random = np.random.default_rng(0)
    tensors, arrays = [plait.zeros(0, 3)], [np.zeros((0, 3))]
    for step in range(400):
        parent = -1 if random.random() < 0.8 else random.integers(len(tensors))
        rows = random.integers(100, size=(random.integers(4), 3)).astype(np.float32)
        tensors.append(plait.append(tensors[parent], plait.tensor(rows)))
        arrays.append(np.concatenate([arrays[parent], rows]))
        if step % 7 == 0:
            tensors[-1].numpy()
            del tensors[len(tensors) // 2], arrays[len(arrays) // 2]
    for tensor, array in zip(tensors, arrays, strict=True):
        np.testing.assert_array_equal(tensor.numpy(), array)


def test_what_is_appended_to_is_not_copied():
    row, start = plait.ones(1, 256), plait._core.memory_use()[0]
    every = [row]
    for _ in range(1000):
        every.append(plait.append(every[-1], row))
    assert every[-1].numpy().sum() == 1001 * 256
    assert plait._core.memory_use()[0] - start < 10 * 1001 * 256 * 4
