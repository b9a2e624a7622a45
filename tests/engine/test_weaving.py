"""`map` and `profile`."""

import numpy as np
import pytest

import plait
from plait import nn


def halvings(start):
    x, count = plait.tensor(float(start)), 0
    while x > 1:
        x, count = x / 2, count + 1
    return count


def test_map_answers_all_the_questions_of_a_round_together():
    with plait.profile() as taken:
        counts = plait.map(halvings, iter(range(1, 33)))
    assert counts == [halvings(n) for n in range(1, 33)]
    assert taken.steps == 11  # six comparisons and five halvings


def test_map_nests():
    with plait.profile() as taken:
        table = plait.map(lambda a: plait.map(lambda b: halvings(a * b), [1, 2, 4]), [1, 8])
    assert (table, taken.steps) == ([[0, 1, 2], [3, 4, 5]], 11)


def test_the_calls_in_flight_are_bounded():
    running, most = set(), []

    def call(n):
        running.add(n)
        most.append(len(running))
        answer = (plait.tensor(n) + 1).item()
        running.remove(n)
        return answer

    assert plait.map(call, range(1000)) == list(range(1, 1001))
    assert max(most) == 256


def test_each_call_has_its_own_modes_and_random_stream():
    w = plait.Parameter(np.ones(64))

    def call(asks):
        with plait.no_grad() if asks else plait.unbatched():
            for _ in range(asks):
                (w * 2).numpy()
            dropped = plait.dropout(w, 0.5, training=True)
            return dropped.numpy().tobytes(), dropped.requires_grad

    plait.seed(3)
    first = plait.map(call, [2, 0, 1])
    plait.seed(3)
    second = plait.map(call, [0, 3, 0])
    assert [mask for mask, _ in first] == [mask for mask, _ in second]
    assert len({mask for mask, _ in first}) == 3
    assert [learns for _, learns in first] == [False, True, False]


def test_the_earliest_exception_comes_out_as_itself_and_the_rest_are_unwound():
    unwound = []

    def call(n):
        try:
            halvings(64 >> n)
            if n in (1, 4):
                raise KeyError(n)
            halvings(1000)
        finally:
            unwound.append(n)

    with pytest.raises(KeyError, match="1"):
        plait.map(call, range(6))
    assert sorted(unwound) == list(range(6))
    assert plait.map(halvings, [4]) == [2]


def ask_each_time(x):
    return [plait.tanh(x).numpy() for _ in range(3)]


def run_unbatched(x):
    with plait.unbatched():
        return [plait.tanh(x) for _ in range(3)]


@pytest.mark.parametrize(
    ("program", "reason"),
    [
        (ask_each_time, "values were asked for 3 times"),
        (run_unbatched, "unbatched()"),
        (lambda x: plait.tanh(plait.tanh(x)), "nodes wait for their inputs"),
        (lambda x: [nn.Linear(4, 2)(x) for _ in range(3)], "3 different weights"),
        (lambda x: [plait.tanh(np.ones(n)) for n in (1, 2)], "the op has 2 shapes"),
        (lambda x: list(map(plait.block(lambda n: plait.ones(1) * int(n)), [1, 2])), "2 traces"),
    ],
)
def test_a_profile_says_why_a_step_was_not_batched(program, reason):
    x = plait.ones(4)
    with plait.profile() as taken:
        _alive = program(x)
    assert reason in str(taken)


def test_work_on_weights_alone_is_shared_by_the_examples():
    w, xs = plait.Parameter(np.ones((3, 4))), [plait.tensor(np.ones((n, 4))) for n in range(1, 9)]
    with plait.profile() as taken:
        _alive = [x @ plait.tanh(w).T for x in xs]
    assert (taken.nodes, taken.steps) == (10, 3)


def test_unbatched_nodes_never_share_a_step():
    xs = [plait.tensor([1.0], requires_grad=i % 2 == 0) for i in range(200)]
    with plait.profile() as taken, plait.unbatched():
        _alive = [op(x) for op in (plait.tanh, plait.exp, plait.relu, plait.gelu) for x in [*xs, xs[1], *xs]]
    assert taken.steps == taken.nodes
