"""The promises of docs/guide.md that random programs do not reach."""

import gc
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import plait
from comparing import run_python
from plait import _core, nn, optim


def bytes_in_use():
    gc.collect()
    return _core.memory_use()[0]


# Laziness cannot be seen.


def test_arrays_and_lists_are_safe_from_later_edits():
    array, ids, table = np.ones(3, np.float32), [0, 1], plait.Parameter([[1.0], [2.0]])
    pending = plait.tensor(array) + array, table[ids]
    array[:], ids[0] = 7, 1
    pending[0].numpy()[:] = 9
    assert [t.numpy().tolist() for t in pending] == [[2, 2, 2], [[1], [2]]]


@pytest.mark.parametrize("change", ["assign", "step"])
def test_a_pending_tensor_sees_the_weights_of_its_own_time(change):
    w = plait.Parameter(np.ones((2, 2)))
    plait.sum(w).backward()
    before = plait.ones(2) @ w.T
    w.assign(np.zeros((2, 2))) if change == "assign" else optim.SGD([w], lr=1).step()
    assert (before.numpy().tolist(), (plait.ones(2) @ w.T).numpy().tolist()) == ([2, 2], [0, 0])
    with pytest.raises(RuntimeError, match="weights that have changed"):
        plait.sum(before).backward()


def test_an_op_that_changes_nothing_still_gives_the_weights_of_its_time():
    w = plait.Parameter([1.0])
    before = +w, plait.dropout(w, 0.5, training=False), plait.dropout(w, 0, training=True)
    w.assign([2.0])
    assert [tensor.item() for tensor in before] == [1, 1, 1]


def test_the_reference_executor_refuses_changed_weights_too():
    w = plait.Parameter([1.0])
    with plait.reference():
        loss = plait.sum(w * w)
        w.assign([3.0])
        assert plait.sum(w * w).item() == 9
    with pytest.raises(RuntimeError, match="weights that have changed"):
        loss.backward()


def test_one_question_computes_all_that_is_alive_and_nothing_else():
    x = plait.ones(3)
    with plait.profile() as taken:
        kept = [plait.tanh(x) for _ in range(5)]
        plait.exp(x)
        kept[0].numpy()
        assert (taken.nodes, taken.steps) == (5, 1)


# Nothing to renew or size.


def test_no_grad_keeps_no_inputs():
    layer, x = nn.Linear(500, 500), plait.ones(100, 500)
    layer(x).numpy()
    before = bytes_in_use()
    with plait.no_grad():
        for _ in range(50):
            x = plait.tanh(layer(x))
    x.numpy()
    assert bytes_in_use() - before < 1_000_000


def test_a_few_surviving_rows_do_not_pin_their_buffers():
    before, survivors = bytes_in_use(), []
    for turn in range(60):
        rows = [plait.ones(1000) * turn for _ in range(500)]
        rows[0].numpy()
        survivors.append(rows[7])
    assert bytes_in_use() - before < 12_000_000  # of 120 MB
    assert [row.numpy()[-1] for row in survivors] == list(range(60))


def test_the_pool_has_a_cap():
    large = [plait.zeros(5000 + i, 1000) + 1 for i in range(24)]
    large[0].numpy()
    del large
    assert _core.memory_use()[1] <= 384 << 20


def test_a_module_dies_with_its_traces():
    before = bytes_in_use()
    cell = nn.LSTMCell(500, 500)
    plait.scan(lambda state, x: (cell(x, state), None), cell.initial_state(), plait.ones(2, 500))[0][0].numpy()
    cell(plait.ones(500))[0].numpy()
    cell = None
    for _ in range(2):
        (plait.ones(1) + 1).numpy()
    assert bytes_in_use() - before < 2_000_000  # of 8 MB, and as much again packed


# No recursion.


def test_a_chain_of_a_million_ops():
    x = y = plait.tensor(0.0, requires_grad=True)
    for _ in range(1_000_000):
        y = y + 1
    y.backward()
    assert (y.item(), x.grad) == (1_000_000, 1)
    for _ in range(1_000_000):
        y = -y
    del y  # never computed


def test_a_long_chain_under_the_reference_executor():
    x = y = plait.tensor(0.0, requires_grad=True)
    with plait.reference():
        for _ in range(3000):
            y = y + 1
    y.backward()
    assert (y.item(), x.grad) == (3000, 1)


# Threads are safe.


def test_threads_predict_with_one_model_at_once():
    model = nn.LSTM(20, 64, bidirectional=True)
    sentences = [np.random.default_rng(n).standard_normal((n + 1, 20)) for n in range(40)]

    def predict(_):
        with plait.no_grad():
            return [y.numpy().tobytes() for y in [model(plait.tensor(x))[0] for x in sentences]]

    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(predict, range(24)))
    assert answers == [predict(None)] * 24


def test_one_thread_trains_while_others_predict():
    w, stop = plait.Parameter(np.zeros((64, 64))), threading.Event()

    def distinct_values_seen_at_once():
        most = 1
        while not stop.is_set():
            most = max(most, len(np.unique((plait.ones(30, 64) @ w).numpy())))
        return most

    with ThreadPoolExecutor(2) as pool:
        readers, optimizer = [pool.submit(distinct_values_seen_at_once) for _ in range(2)], optim.SGD([w], lr=1)
        try:
            for _ in range(50):
                plait.sum(w).backward()
                optimizer.step()
        finally:
            stop.set()
    assert [reader.result() for reader in readers] == [1, 1]
    assert (w.numpy() == -50).all()


def test_modes_belong_to_their_thread():
    w = plait.Parameter([1.0])
    with plait.no_grad(), ThreadPoolExecutor(1) as pool:
        assert pool.submit(lambda: (w * 2).requires_grad).result()
        assert not (w * 2).requires_grad


def test_evaluation_releases_the_gil():
    code = """
        import sys, threading, numpy as np, plait
        w, x = plait.Parameter(np.eye(500)), plait.ones(500, 500)
        for _ in range(200):
            x = x @ w
        sys.setswitchinterval(1000)  # so the other thread runs only if this one lets go
        go, seen = threading.Event(), []
        threading.Thread(target=lambda: (go.wait(), seen.append(x._ready))).start()
        go.set()
        x.numpy()
        print(seen)
    """
    assert run_python(code) == "[False]"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_works():
    code = """
        import multiprocessing, numpy as np, plait
        plait.set_threads(2)
        w = plait.Parameter(np.ones((300, 300)))
        def total(n):
            return plait.mean(plait.ones(300, 300) @ w).item() * n
        total(1)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print([round(x) for x in pool.map(total, [1, 2, 3])])
    """
    assert run_python(code, timeout=120) == "[300, 600, 900]"


# No Python program crashes the interpreter.


@pytest.mark.parametrize("during", ["forward", "backward"])
def test_an_interrupt_stops_the_work_and_the_next_computation_is_right(during):
    code = f"""
        import _thread, threading, numpy as np, plait
        w = plait.Parameter(np.eye(1000))
        loss = plait.sum(plait.scan(lambda h, x: (h @ w, None), plait.ones(1000), plait.zeros(1000, 1))[0])
        if {during == "backward"}:
            loss.item()
        try:
            threading.Timer(0.01, _thread.interrupt_main).start()
            loss.backward()
        except KeyboardInterrupt:
            print(loss._ready, w.grad)
        loss.backward()
        print(loss.item(), w.grad[0, 0])
    """
    assert run_python(code).splitlines() == [f"{during == 'backward'} None", "1000.0 1000.0"]


def test_an_error_in_one_example_spoils_no_other():
    def fussy(x):
        if x[0] < 0:
            raise ZeroDivisionError("negative")
        return x

    op = plait.custom_op(fussy, lambda g, y, x: g)
    good, bad = (op(plait.tensor([x])) + 1 for x in (1.0, -1.0))
    with pytest.raises(ZeroDivisionError, match="negative"):
        good.item()
    assert good.item() == 2
    with pytest.raises(RuntimeError, match="has no value"):
        bad.item()


def test_absurd_sizes_are_refused():
    for shape in (2**31, 1), (2**30, 2**30), (1,) * 9:
        with pytest.raises(ValueError, match=r"limit|more than|too large"):
            plait.zeros(shape)
    with pytest.raises(TypeError, match=r"plait\.tensor"):
        plait.Tensor()


def test_the_interpreter_exits_cleanly_with_work_pending_and_a_thread_computing():
    code = """
        import threading, numpy as np, plait
        w = plait.Parameter(np.eye(300))
        def work():
            while True:
                (plait.ones(300, 300) @ w).numpy()
                started.set()
        started = threading.Event()
        threading.Thread(target=work, daemon=True).start()
        pending = plait.custom_op(np.sin, lambda g, y, x: g)(w)
        print(started.wait())
    """
    assert run_python(code) == "True"


def test_importing_loads_numpy_and_the_core_only():
    code = """
        import sys, numpy
        before = set(sys.modules)
        import plait
        print({name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names - {"numpy"})
    """
    assert run_python(code) == "{'plait'}"
