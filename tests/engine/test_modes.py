"""What a context switches, it switches back."""

from contextlib import suppress

import pytest

import plait
from plait import _core, nn
from plait._engine.modes import own_seed_and_threads


def draws():
    mask = plait.dropout(plait.ones(32), 0.5, training=True)
    return nn.Linear(2, 2).weight.numpy().tolist(), mask.numpy().tolist()


@pytest.mark.parametrize("fails", [False, True])
def test_a_callers_random_stream_and_threads_are_left_alone(fails):
    plait.seed(1)
    expected, threads = [draws(), draws()], _core.thread_count()
    plait.seed(1)
    first = draws()
    with suppress(KeyError), own_seed_and_threads():
        plait.seed(1)
        plait.set_threads(threads + 1)
        assert draws() == first
        if fails:
            raise KeyError
    assert [first, draws()] == expected
    assert _core.thread_count() == threads
