"""A block, a scan or a recurrent layer gives what running its Python now would give, or raises."""

import cProfile
import functools
import gc
import math
import threading
import time
import weakref
from collections import OrderedDict, defaultdict
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest

import plait
from comparing import assert_close
from plait import nn
from plait._engine.guards.watching import unwatched
from plait._engine.tracing.primitives import view_of
from plait._ops.common import result

PRELUDE = """
import argparse, collections, contextvars, dataclasses, functools, math, operator, os, threading, types, weakref
import numpy as np
import plait

class Thing:
    pass
"""

# The setting, an expression that reads a number, and a statement that changes it to `v`.
WAYS = {
    "global": ("tau = 1.0", "tau", "tau = v"),
    "int": ("k = 1", "k", "k = int(2 * v)"),
    "another type": ("k = 1", "k", "k = [v, int(v), np.float32(v)][int(v) % 3]"),
    "attribute": ("m = Thing(); m.tau = 1.0", "m.tau", "m.tau = v"),
    "replaced object": ("m = Thing(); m.tau = 1.0", "m.tau", "m = Thing(); m.tau = v"),
    "class attribute": ("Thing.tau = 1.0; m = Thing()", "m.tau", "Thing.tau = v"),
    "inherited": ("Thing.tau = 1.0\nclass Sub(Thing): pass", "Sub.tau + Thing.tau", "Thing.tau = v"),
    "shadowed": ("Thing.tau = 1.0; m = Thing()", "m.tau", "m.tau = v"),
    "module attribute": ("c = types.ModuleType('c'); c.tau = 1.0", "c.tau", "c.tau = v"),
    "namespace": ("c = argparse.Namespace(tau=1.0)", "c.tau", "c.tau = v"),
    "simple namespace": ("c = types.SimpleNamespace(tau=1.0)", "vars(c)['tau']", "c.tau = v"),
    "slot": ("class S:\n __slots__ = ('tau',)\nm = S(); m.tau = 1.0", "m.tau", "m.tau = v"),
    "dataclass": ("m = dataclasses.make_dataclass('D', ['t'], frozen=True)(1.0)", "m.t", "m = type(m)(v)"),
    "named tuple": ("P = collections.namedtuple('P', 'a b'); p = P(1.0, 2.0)", "p.a * p.b", "p = P(v, v)"),
    "property": ("Thing.t = property(lambda s: 2 * s.u); m = Thing(); m.u = 1.0", "m.t", "m.u = v"),
    "getattr": ("m = Thing(); m.t0 = 1.0; n = 0", "getattr(m, f't{n}')", "m.t0 = v"),
    "getattr's default": ("m = Thing()", "getattr(m, 'tau', 1.0)", "m.tau = v"),
    "__getattr__": ("Thing.__getattr__ = lambda s, n: d[n]; m = Thing(); d = {'t': 1.0}", "m.t", "d['t'] = v"),
    "attrgetter": ("m = Thing(); m.tau = 1.0; get = operator.attrgetter('tau')", "get(m)", "m.tau = v"),
    "dict": ("d = {'a': {'b': 1.0}}", "d['a']['b']", "d['a']['b'] = v"),
    "dict.get": ("d = {}", "d.get('a', 1.0)", "d['a'] = v"),
    "large dict": ("d = {str(i): 1.0 for i in range(2000)}", "d['7']", "d['7'] = v"),
    "UserDict": ("d = collections.UserDict(a=1.0)", "d['a']", "d['a'] = v"),
    "list": ("xs = [1.0, 2.0]", "xs[0]", "xs[0] = v"),
    "mixed list": ("xs = [Thing(), (1.0, 'a')]", "xs[1][0]", "xs[1] = v, 'a'"),
    "last item": ("xs = [1.0]", "xs[-1]", "xs.append(v)"),
    "array": ("a = np.ones(3)", "a.sum() + np.cumsum(a)[1]", "a[1] = v"),
    "array as an operand": ("a = np.ones((2, 1))", "plait.sum(plait.tanh(a) * a, axis=0)", "a *= v"),
    "strided array": ("a = np.ones((4, 4)); b = a[::2, 1]", "b[1]", "a[2, 1] = v"),
    "tensor": ("t = plait.ones(1)", "t", "t = plait.tensor([v])"),
    "tensor's length": ("t = plait.tensor(np.ones((1, 2)))", "t.shape[0]", "t = plait.tensor(np.ones((int(v), 2)))"),
    "parameter": ("p = plait.Parameter([1.0])", "p", "p = plait.Parameter([v])"),
    "helper": ("tau = 1.0\ndef f(): return g()\ndef g(): return tau", "f()", "tau = v"),
    "cell": ("def make(t): return lambda: t\nf = make(1.0)", "f()", "f.__closure__[0].cell_contents = v"),
    "new closure": ("def make(t): return lambda: t\nf = make(1.0)", "f()", "f = make(v)"),
    "default": ("f = lambda t=1.0: t", "f()", "f.__defaults__ = (v,)"),
    "partial": ("f = functools.partial(pow, 2.0)", "f(2)", "f = functools.partial(pow, v)"),
    "keywords": ("f = functools.partial(lambda t: t, t=1.0)", "f()", "f.keywords['t'] = v"),
    "decorated": ("tau = 1.0; f = plait.no_grad()(lambda: tau)", "f()", "tau = v"),
    "inner block": ("tau = 1.0; f = plait.block(lambda x: x * tau)", "f(x)", "tau = v"),
    "schedule": (
        "class S:\n step = 0\n def value(s): return max(0.1, 0.9 ** s.step * math.exp(-float(s.step) / 99))\ns = S()",
        "s.value()",
        "s.step += 1",
    ),
    "super": (
        "t = 1.0\nclass A:\n def f(s): return t\nclass B(A):\n def f(s): return 2 * super().f()\nb = B()",
        "b.f()",
        "t = v",
    ),
    "class method": ("class A:\n t = 1.0\n @classmethod\n def f(c): return c.t", "A.f()", "A.t = v"),
    "made inside": ("t = 1.0\nclass A:\n def __init__(s): s.u = t", "A().u", "t = v"),
    "weak reference": ("m = Thing(); m.t = 1.0; r, p = weakref.ref(m), weakref.proxy(m)", "r().t + p.t", "m.t = v"),
    "dropout rate": ("d = plait.nn.Dropout(0.5)", "d.p + 0 * d(plait.ones(1))", "d.p = 1 / v"),
}
# These are followed too, with a trace for each value.
RETRACED = {
    "astuple": ("m = dataclasses.make_dataclass('D', ['t'])(1.0)", "sum(dataclasses.astuple(m))", "m.t = v"),
    "text": ("mode = '1'", "len(mode)", "mode += '1'"),
    "method": ("Thing.f = lambda s: 1.0; m = Thing()", "m.f()", "exec(f'Thing.f = lambda s: {v}')"),
    "method of one object": ("Thing.f = lambda s: 1.0; m = Thing()", "m.f()", "m.f = eval(f'lambda: {v}')"),
    "builtin": ("", "abs(-1.0)", "abs = eval(f'lambda _: {v}')"),
    "range": ("n = 1", "sum(range(n))", "n += 1"),
    "type": ("t = 1.0", "t if type(t) is float else 0", "t = v"),
    "deque": ("q = collections.deque([1.0])", "q[-1]", "q.append(v)"),
    "set": ("s = {1.0}", "max(s)", "s.add(v)"),
    "context variable": ("c = contextvars.ContextVar('c', default=1.0)", "c.get()", "c.set(v)"),
    "thread-local": ("c = threading.local(); c.t = 1.0", "c.t", "c.t = v"),
    "identity": ("a, b = Thing(), Thing(); m = a", "1.0 if m is b else 2.0", "m = [a, b, Thing()][int(v) % 3]"),
    "object as a key": ("a, b = Thing(), Thing(); d = {a: 1.0, b: 2.0}; m = a", "d[m]", "m = b if m is a else a"),
    "training": ("m = plait.nn.Linear(1, 1)", "1.0 + m.training", "m.train(not m.training)"),
    "frozen": ("p = plait.Parameter([1.0])", "1.0 + p.requires_grad", "p.requires_grad = not p.requires_grad"),
}


class Plain(nn.Module):
    def __init__(self, function):
        self.function = function

    def __call__(self, x, h):
        return h + self.function(x)


def through(kind, function):
    if kind == "block":
        return plait.block(function)
    if kind == "scan":
        return lambda x: plait.scan(lambda h, row: (h + function(row), None), plait.zeros(1), x[None])[0]
    layer = nn.Recurrent(lambda *sizes: Plain(function), 1, 1)
    return lambda x: layer(x[None])[0][0]


COMMON = ["global", "attribute", "class attribute", "module attribute", "schedule", "array", "tensor", "training"]


@pytest.mark.parametrize(
    ("way", "kind"),
    [(way, "block") for way in WAYS | RETRACED] + [(way, kind) for way in COMMON for kind in ("scan", "Recurrent")],
)
def test_a_trace_follows_all_that_it_read(way, kind, traces):
    setting, reading, change = (WAYS | RETRACED)[way]
    scope = {"__name__": "notebook"}
    exec(f"{PRELUDE}\n{setting}\ndef function(x): return x * ({reading})", scope)
    traced, x, seen, counts = through(kind, scope["function"]), plait.ones(1), set(), []
    for scope["v"] in 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0:
        expected = scope["function"](x).item()
        traces.clear()
        assert_close(traced(x), [expected])
        seen.add(expected)
        counts.append(sum(name in ("function", "scan", "Recurrent") for name in traces))
        exec(change, scope)
    assert len(seen) > 1
    assert way in RETRACED or counts[-2:] == [0, 0]


def test_a_block_trains_the_layer_that_a_name_now_stands_for():
    apply = plait.block(lambda x: layer(x))
    for _ in range(3):
        layer = nn.Linear(2, 1)
        plait.sum(apply(plait.ones(2))).backward()
        assert layer.weight.grad.tolist() == [[1, 1]]


def test_a_change_is_seen_at_every_width():
    m = SimpleNamespace(tau=1.0)
    scale = plait.block(lambda x: x / m.tau)
    scale(plait.ones(2))
    m.tau = 0.1
    assert [scale(plait.ones(n)).numpy()[0] for n in (2, 3)] == [10, 10]


def test_weights_may_be_tied_and_untied():
    a, b = nn.Linear(1, 1, bias=False), nn.Linear(1, 1, bias=False)
    both = plait.block(lambda x: a(x) + 2 * b(x))
    for b.weight in a.weight, plait.Parameter([[3.0]]), a.weight:
        assert_close(both(plait.ones(1)), a.weight.numpy()[0] + 2 * b.weight.numpy()[0])


def test_a_branch_on_a_changing_number_is_traced_once_each_way(traces):
    step = 0
    warm = plait.block(lambda x: x * (step / 10 if step < 10 else 1) * plait.dropout(x, 1e-9, training=True))
    for step in range(20):
        assert_close(warm(plait.ones(1)), [min(step / 10, 1)])
    assert traces.count("<lambda>") == 3


def test_gradients_reach_captured_tensors_of_any_length(traces):
    mean = plait.block(lambda x: x * plait.sum(memory) / memory.shape[0])
    for n in 1, 2, 4:
        memory = plait.tensor(np.ones((n, 1)), requires_grad=True)
        mean(plait.ones(1)).backward()
        assert memory.grad.tolist() == [[1 / n]] * n
    assert traces.count("<lambda>") == 1


def test_what_only_other_methods_read_causes_no_trace(traces):
    class Decoder(nn.Module):
        def __init__(self):
            self.layer, self.outputs = nn.Linear(1, 1), []

        @plait.block
        def step(self, x):
            return self.layer(x)

        def __call__(self, x):
            self.outputs.append(self.step(x))

    decoder = Decoder()
    for _ in range(5):
        decoder(plait.ones(1))
    assert traces.count("Decoder.step") == 1


@pytest.mark.parametrize("make", [SimpleNamespace, dataclass(type("State", (), {"__annotations__": {"h": object}}))])
def test_an_object_made_for_each_call_needs_no_trace_for_each(make, traces):
    double = plait.block(lambda state: 2 * state.h)
    assert [double(make(h=plait.tensor([n / 2]))).item() for n in range(5)] == list(range(5))
    assert traces.count("<lambda>") <= 2


# What cannot be followed.


@pytest.mark.parametrize("kind", ["block", "scan"])
@pytest.mark.parametrize(
    ("setting", "line", "message"),
    [
        ("m = Thing(); m.calls = 0", "m.calls += 1", r"changes m\.calls"),
        ("n = 0", "global n; n += 1", "changes n,"),
        ("log = []", "log.append(1)", "changes log,"),
        ("log = []", "log.append(x)", r"keeps a tensor or number of its own in log\[0\]"),
        ("m = Thing()", "m.last = x * 2", r"of its own in m\.last"),
        ("a = np.zeros(2)", "a[0] += 1", "changes a,"),
        ("p = plait.Parameter([1.0])", "p.assign(np.zeros(1))", "changes p,"),
        ("m = Thing(); m.first = True", "x = x * (1 + m.first); m.first = False", "two different things"),
        ("", "x = plait.nn.Linear(1, 1)(x)", "make layers outside"),
        ("", "x = x + np.random.randn()", "plait.rand, randn, bernoulli or categorical"),
        ("", "np.random.seed(int(np.random.get_state()[1][0]) // 2 + 1)", "random generator"),
        ("import random", "x = x if random.random() < 2 else -x", "random generator"),
        ("from random import gauss", "x = x + gauss(0, 1)", "random generator"),
        ("m = Thing(); m.rng = np.random.default_rng(0)", "m.rng.random()", "random generator"),
        ("import random; rng = random.Random(0)", "rng.random()", "random generator"),
        ("draw = np.random.RandomState(0).rand", "draw()", "random generator"),
        ("", "x = x + np.random.default_rng().normal()", "plait.rand, randn"),
        ("items = iter([1] * 9)", "x = x * next(items)", "the iterator items"),
        ("import time", "x = x if time.time() > 0 else -x", r"time\.time"),
        ("t = 1", "x = x * globals()['t']", r"globals\(\)"),
    ],
)
def test_side_effects_and_draws_are_refused(setting, line, message, kind):
    scope = {"__name__": "notebook"}
    exec(f"{PRELUDE}\n{setting}\ndef function(x):\n {line}\n return x * 1", scope)
    with pytest.raises(RuntimeError, match=message):
        through(kind, scope["function"])(plait.ones(1))


def test_a_scans_body_may_not_change_the_variables_of_a_block_around_it():
    @plait.block
    def counting(xs):
        turn = 0

        def step(h, x):
            nonlocal turn
            turn += 1
            return h + turn * x, None

        return plait.scan(step, plait.zeros(1), xs)[0]

    @plait.block
    def drawing(xs):
        rng = np.random.default_rng(0)
        return plait.scan(lambda h, x: (h + rng.normal(), None), plait.zeros(1), xs)[0]

    for function, message in (counting, "changes turn"), (drawing, "random generator"):
        with pytest.raises(RuntimeError, match=message):
            function(plait.ones(3, 1))


def test_a_body_may_fill_a_cache_and_use_a_seeded_generator_of_its_own():
    class Masked(nn.Module):
        def __init__(self):
            self.size, self.masks = 2, defaultdict(lambda: np.ones(2))

        @functools.cached_property
        def table(self):
            return np.arange(self.size)

        @plait.block
        def __call__(self, x):
            return x * self.masks["a"] + self.table + np.random.default_rng(0).integers(1)

    masked = Masked()
    assert masked(plait.ones(2)).numpy().tolist() == [1, 2]
    masked.masks["a"][0] = 5
    assert masked(plait.ones(2)).numpy().tolist() == [5, 2]


def test_a_value_that_a_body_always_sets_is_set_by_each_call():
    m = SimpleNamespace(count=0)

    @plait.block
    def reset(x):
        m.count = 0
        return -x

    for m.count in range(4):
        reset(plait.ones(1))
        assert m.count == 0


# Arguments.


def by_match(x, ids):
    match ids:
        case [first, *_]:
            return x * first
    return -x


def by_editing_a_copy(x, ids):
    longer = list(ids[1:]) if len(ids) % 2 else [*ids][1:]
    longer.append(7)
    return x * plait.tensor(longer)


@pytest.mark.parametrize("kind", [list, tuple, lambda ids: [i / 2 for i in ids], lambda ids: range(len(ids))])
@pytest.mark.parametrize(
    "body",
    [
        lambda x, ids: x * plait.tensor(list(ids) + [0]),  # noqa: RUF005
        lambda x, ids: x * plait.tensor(ids if isinstance(ids, range) else ids * 2),
        lambda x, ids: x * (isinstance(ids, list) + 2 * isinstance(ids, tuple)),
        lambda x, ids: x * (type(ids) is list),
        lambda x, ids: x * (sum(ids) + max(ids) + len(ids) + ids.index(ids[-1]) + (3 in ids) + (ids == [1, 2])),
        lambda x, ids: plait.concat([x * i for i in sorted(ids, reverse=True) if i != 2]),
        lambda x, ids: x * np.array(ids).mean() * (1 if ids else 0),
        by_match,
        by_editing_a_copy,
    ],
)
def test_a_list_argument_behaves_as_in_python(body, kind):
    traced, x = plait.block(body), plait.ones(1)
    nested = plait.block(lambda x, ids: traced(x, ids))
    for ids in map(kind, ([1, 2], [3, 1], [4, 2, 9], list(range(12)))):
        expected = body(x, ids).numpy()
        assert_close(traced(x, ids), expected)
        assert_close(nested(x, ids), expected)
        with plait.reference():
            assert_close(traced(x, ids), expected)


def test_lists_of_ids_of_any_length_share_a_trace_and_a_group(traces):
    table = nn.Embedding(9, 9)
    loss = plait.block(lambda ids: plait.cross_entropy(table(ids[:-1]), ids[1:]) + plait.sum(table([0] + ids)))  # noqa: RUF005
    sentences = [list(range(n)) for n in range(2, 9)]
    with plait.profile() as taken:
        losses = list(map(loss, sentences))
    assert (traces.count("<lambda>"), taken.steps) == (1, 1)
    assert_close(plait.stack(losses), [loss.__wrapped__(ids).item() for ids in sentences])
    with pytest.raises(IndexError, match="9 is out of range"):
        loss([1, 9])


@pytest.mark.parametrize(
    "use",
    [
        lambda x, ids: x[ids],
        lambda x, ids: x[ids[:-1], ids[1:]],
        lambda x, ids: plait.tensor(ids) * 2,
        lambda x, ids: plait.concat([ids, x[0]]),
        lambda x, ids: result(view_of(ids)),
    ],
)
def test_each_way_of_giving_a_list_to_an_op_serves_all_lengths(use, traces):
    def body(x, ids):
        return use(x, ids)

    x = plait.tensor(np.arange(36.0).reshape(6, 6))
    traced = plait.block(body)
    for ids in [1, 2, 0], [3, 1, 4, 1], [5, 0, 2, 2, 3]:
        assert_close(traced(x, ids), plait.block(body)(x, plait.tensor(ids)))
    assert traces.count("body") == 1 + 3


def test_containers_keep_their_types_and_may_be_ragged():
    @plait.block
    def total(rows, mixed, counts, order):
        order = order.copy()
        order.move_to_end("a")
        return (
            plait.sum(plait.tensor(rows[1]))
            + (mixed[1] is None)
            + counts.default_factory()
            + next(iter(order.values()))
        )

    order = OrderedDict(a=1, b=plait.ones(1))
    assert total([[1], [2, 3]], [1, None], defaultdict(lambda: 10, a=1), order).item() == 17


@pytest.mark.parametrize("given", [[1], [], [plait.ones(1)], {}])
def test_a_block_may_not_edit_its_arguments(given):
    @plait.block
    def edit(x, out):
        out.append(2) if isinstance(out, list) else out.update(a=2)
        return x

    with pytest.raises(RuntimeError, match="changes a list or dict that it was given"):
        edit(plait.ones(1), given)


# The cache itself.


def test_traces_keep_no_layer_or_tensor_alive():
    apply = plait.block(lambda module, x: module(x))
    references = []
    for _ in range(3):
        cell, memory = nn.GRUCell(2, 2), plait.ones(3, 2)
        cell(plait.ones(2)), apply(cell, plait.ones(2))
        plait.scan(functools.partial(lambda c, m, h, x: (c(x, h) + m[0], None), cell, memory), plait.zeros(2), memory)
        references += map(weakref.ref, (cell, cell.weight_hh, memory))
    del cell, memory
    gc.collect(), gc.collect()  # the collector cannot see through a stand-in, so what is behind one goes next time
    assert [reference() for reference in references] == [None] * 9


def test_outdated_traces_are_dropped_and_recent_ones_serve_again(traces):
    mode = ""
    scale = plait.block(lambda x: x * len(mode))
    for mode in ["a" * n for n in (*range(40), 38, 0)]:
        assert scale(plait.ones(1)).item() == len(mode)
    assert traces.count("<lambda>") == 41


def test_another_thread_sees_plain_values_while_a_trace_has_them_open():
    m, seen = SimpleNamespace(tau=1.0), []

    def look():
        seen.append((m.tau + 1, math.sqrt(m.tau), (plait.ones(1) * m.tau).item()))

    def in_another_thread():
        thread = threading.Thread(target=look)
        thread.start(), thread.join()

    scale = plait.block(lambda x: unwatched(in_another_thread) or x * math.sqrt(m.tau))
    for m.tau in 1.0, 4.0:
        seen.clear()
        assert scale(plait.ones(1)).item() == math.sqrt(m.tau)
    assert seen == [(5, 2, 4)] * 3
    assert type(m.tau) is float


def test_tracing_leaves_profilers_running():
    with cProfile.Profile() as profiler:
        plait.block(lambda x: -x)(plait.ones(1))
        time.process_time()
    assert any("process_time" in str(entry.code) for entry in profiler.getstats())


def test_a_generator_that_is_made_in_a_block_needs_a_seed():
    def make(seed):
        return plait.block(lambda x: x * 2 if np.random.default_rng(seed).random() < 0.999 else x)

    assert make(0)(plait.ones(1)).item() == 2
    with pytest.raises(RuntimeError, match="random generator"):
        make(None)(plait.ones(1))
