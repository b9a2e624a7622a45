"""`map` and `profile`."""

import queue
import random
import warnings
from types import SimpleNamespace

import numpy as np
import pytest

import plait
from plait import _core, nn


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
    with plait.profile() as taken:
        assert plait.map(lambda n: (plait.tensor(n) + 1).item(), range(1000)) == list(range(1, 1001))
    assert taken.steps == 4  # of at most 256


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
    assert [requires_grad for _, requires_grad in first] == [False, True, False]


def test_the_earliest_exception_comes_out_as_itself_and_the_rest_are_unwound():
    unwound = queue.SimpleQueue()

    def call(n):
        try:
            halvings(64 >> n)
            if n in (1, 4):
                raise KeyError(n)
            halvings(1000)
        finally:
            unwound.put(n)

    with pytest.raises(KeyError, match="1"):
        plait.map(call, range(6))
    assert sorted(unwound.get_nowait() for _ in range(6)) == list(range(6))
    assert plait.map(halvings, [4]) == [2]


LAST = None


class Decoder(nn.Module):
    """Each method gives 2 n, by way of something that all its calls share."""

    shared = None

    def __init__(self):
        self.inner, self.rows, self.table, self.buffer = SimpleNamespace(), [], {}, np.zeros(5000)
        self.calls = 0

    def attribute(self, n):
        self.cache = n
        return asked(n) + self.cache

    def in_a_helper(self, n):
        self.remember(n)
        return asked(n) + self.inner.cache

    def remember(self, n):
        self.inner.cache = n

    def class_attribute(self, n):
        Decoder.shared = n
        return asked(n) + self.shared

    def a_global(self, n):
        global LAST
        LAST = n
        return asked(n) + LAST

    def a_list(self, n):
        self.rows.append(plait.tensor(n))
        return asked(n) + self.rows.pop().item()

    def a_list_by_another_name(self, n):
        rows = self.rows
        rows.append(n)
        return asked(n) + rows[-1]

    def a_dict(self, n):
        self.table["n"] = n
        return asked(n) + self.table["n"]

    def an_array(self, n):
        self.buffer[4000] = n
        return asked(n) + self.buffer[4000]

    def counting(self, n):
        self.calls += 1
        return 2 * asked(n)


def asked(n):
    return (plait.tensor(n) + 0).item()


def with_a_cell():
    last = None

    def call(n):
        nonlocal last
        last = n
        return asked(n) + last

    return call


WAYS = [
    "attribute",
    "in_a_helper",
    "class_attribute",
    "a_global",
    "a_list",
    "a_list_by_another_name",
    "a_dict",
    "an_array",
]


@pytest.mark.parametrize("way", [*WAYS, "a_cell"])
def test_calls_that_share_state_give_what_a_loop_does_or_raise(way):
    call = with_a_cell() if way == "a_cell" else getattr(Decoder(), way)
    for _ in range(2):
        with pytest.warns(UserWarning, match="one at a time"):
            assert plait.map(call, [1, 2, 3]) == [2, 4, 6]
    with pytest.raises(RuntimeError, match="while others were under way"):
        plait.map(lambda n: asked(n) if n == 4 else asked(n) and call(n), [4, 5, 6])


def test_state_that_is_put_back_before_the_round_ends_is_noticed():
    decoder = Decoder()
    decoder.cache = 3
    with pytest.raises(RuntimeError, match=r"changed decoder\.cache"):
        plait.map(lambda n: asked(n) and decoder.attribute(n), [0, 1, 2, 3])


def filling_a_list():
    found = []
    return lambda n: found.append(asked(asked(n) if n % 2 else n)) or tuple(found)


def drawing_from(generator):
    return lambda n: [asked(n) + generator.random() for _ in range(2)]


def seeding(module):
    return lambda n: module.seed(n) or asked(n) + module.random()


def assigning():
    weights = plait.Parameter(0.0)
    return lambda n: weights.assign(n) or asked(n) + (weights * 1).item()


def descending():
    layer = nn.Linear(1, 1)
    optimizer = plait.optim.SGD(layer.parameters(), lr=0.1)
    return lambda n: layer(plait.ones(1) * n).backward() or optimizer.step() or layer(plait.ones(1)).item()


def reading_gradients():
    weights = plait.Parameter(1.0)
    return lambda n: (weights * n).backward() or asked(n) + weights.grad.item()


def normalizing():
    layer = nn.BatchNorm(1)
    return lambda n: layer(plait.ones(2, 1) * n).sum().item() + layer.running_mean.item()


@pytest.mark.parametrize(
    ("make", "deed"),
    [
        (filling_a_list, "changed found"),
        (lambda: drawing_from(np.random.default_rng(0)), "drew"),
        (lambda: drawing_from(random.Random(0)), "drew"),
        (lambda: seeding(np.random), "drew"),
        (lambda: seeding(random), "drew"),
        (assigning, "changed weights"),
        (descending, r"changed layer\.weight"),
        (reading_gradients, "read the gradient of weights"),
        (normalizing, "changed layer.running_mean"),
    ],
)
def test_calls_that_share_lists_generators_or_parameters_give_what_a_loop_does(make, deed):
    plait.seed(0)
    expected = list(map(make(), range(1, 5)))
    for _ in range(2):
        plait.seed(0)
        with pytest.warns(UserWarning, match=f"one at a time, since one {deed}"):
            assert plait.map(make(), range(1, 5)) == expected


@pytest.mark.parametrize("make", [lambda: drawing_from(random.Random(0)), assigning, descending])
def test_a_generator_or_parameter_that_only_later_calls_share_is_an_error(make):
    call = make()
    with pytest.raises(RuntimeError, match="while others were under way"):
        plait.map(lambda n: asked(n) and call(n), range(4))


def test_draws_before_the_first_request_and_a_calls_own_parameters_are_no_hindrance():
    def call(n):
        weights = plait.Parameter(generator.random())
        optimizer = plait.optim.SGD([weights], lr=0.5)
        (weights * n).backward()
        optimizer.step()
        return plait.tanh(weights).item() + np.random.default_rng(n).random()

    generator = random.Random(0)
    expected = list(map(call, range(6)))
    with warnings.catch_warnings(action="error"):
        for _ in range(2):
            generator.seed(0)
            assert plait.map(call, range(6)) == expected


def test_code_that_could_change_something_but_does_not_runs_one_call_alone_once():
    decoder, steps = Decoder(), []
    for _ in range(2):
        with warnings.catch_warnings(action="error"), plait.profile() as taken:
            plait.map(lambda n: decoder.attribute(n) if n < 0 else asked(n), range(5))
        steps.append(taken.steps)
    assert steps == [2, 1]


def test_state_may_be_shared_through_the_examples():
    decoder = Decoder()
    with pytest.raises(RuntimeError, match=r"\.cache"):
        plait.map(lambda pair: pair[0].attribute(pair[1]), [(decoder, n) for n in range(3)])


def test_counters_and_a_calls_own_objects_are_no_hindrance():
    decoder = Decoder()
    with warnings.catch_warnings(action="error"), plait.profile() as taken:
        assert plait.map(decoder.counting, range(5)) == [0, 2, 4, 6, 8]
        assert plait.map(lambda n: Decoder().attribute(n), range(5)) == [0, 2, 4, 6, 8]
        assert plait.map(lambda own: own.a_list_by_another_name(2), [Decoder(), Decoder()]) == [4, 4]
    assert decoder.calls == 5
    assert taken.steps <= 4  # one for each map, and a first call that runs alone


def test_a_profile_has_one_row_for_an_op_of_many_shapes():
    with plait.profile() as taken:
        _alive = [plait.tanh(np.ones(n)) for n in (1, 2, 3, 3)], plait.exp(np.ones(2))
    rows = {line.split()[0]: line.split()[1:3] for line in str(taken).splitlines()[1:]}
    assert rows == {"tanh": ["4", "3"], "exp([2])": ["1", "1"], "total": ["5", "4"]}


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
def test_a_profile_says_why_an_op_was_not_batched(program, reason):
    x = plait.ones(4)
    with plait.profile() as taken:
        _alive = program(x)
    assert reason in str(taken)


def test_work_on_weights_alone_is_shared_by_the_examples():
    w, xs = plait.Parameter(np.ones((3, 4))), [plait.tensor(np.ones((n, 4))) for n in range(1, 9)]
    with plait.profile() as taken:
        _alive = [x @ plait.tanh(w).T for x in xs]
    assert (taken.nodes, taken.steps) == (10, 3)


def test_unbatched_nodes_never_share_a_group():
    xs = [plait.tensor([1.0], requires_grad=i % 2 == 0) for i in range(200)]
    with plait.profile() as taken, plait.unbatched():
        _alive = [op(x) for op in (plait.tanh, plait.exp, plait.relu, plait.gelu) for x in [*xs, xs[1], *xs]]
    assert taken.steps == taken.nodes


def test_under_no_grad_calls_wait_to_start_while_others_hold_much_memory():
    def call(seed):
        large = plait.zeros(2**23) + seed  # Its two tensors take 64 MB.
        return large[0].item(), _core.memory_use()[0]

    start = _core.memory_use()[0]
    with plait.no_grad():
        values, held = zip(*plait.map(call, range(24)), strict=True)
    assert values == tuple(range(24)) and 2 * 2**25 < max(held) - start < 20 * 2**25
