"""Time each kernel on one core, beside that core's peak: `python benchmarks/kernel_speeds.py`.

`PLAIT_ISA=avx2` chooses a narrower instruction set, and the peak is then that set's. Each figure is the best of many
short runs, so other work on the machine shows little.
"""

import argparse
import functools
import time
from collections.abc import Callable

import numpy as np

import plait
from plait import _core, optim

PRODUCTS = [
    (1, 256, 512), (4, 256, 512), (16, 256, 512), (64, 256, 1024), (512, 256, 512), (500, 300, 750), (700, 200, 10000),
    (4096, 288, 64), (1024, 1024, 1024),
]  # fmt: skip
ROWS, WIDTH = 128, 256  # for the other kernels: a step that fits in the cache

RANDOM = np.random.default_rng(0)


def seconds(action: Callable[[], object], prepare: Callable[[], object] = lambda: None, *, budget: float) -> float:
    best, end = float("inf"), time.perf_counter() + budget
    while best == float("inf") or time.perf_counter() < end:
        prepare()
        start = time.perf_counter()
        action()
        best = min(best, time.perf_counter() - start)
    return best


def step_seconds(op: Callable[[], plait.Tensor], budget: float) -> tuple[float, float]:
    """The op's time in the engine, forward and backward."""
    forward = backward = float("inf")
    gradient, end = np.ones(op().shape, np.float32), time.perf_counter() + budget
    while forward == float("inf") or time.perf_counter() < end:
        with plait.profile() as taken:
            op().backward(gradient)
        forward = min(forward, sum(row.forward_seconds for row in taken._rows.values()))
        backward = min(backward, sum(row.backward_seconds for row in taken._rows.values()))
    return forward, backward


def peak(budget: float) -> float:
    """In GFLOP/s."""
    count = 20_000_000
    return 2 * count / seconds(lambda: _core.spin(count), budget=budget) / 1e9


def rows(*shape: int) -> plait.Tensor:
    return plait.tensor(RANDOM.random(shape) + 0.5, requires_grad=True)


def time_products(budget: float) -> None:
    print(f"{'rows x inputs x outputs':26}{'peak':>6}{'forward':>10}{'of peak':>9}{'backward':>10}{'of peak':>9}")
    for m, k, n in PRODUCTS:
        layer, x = plait.nn.Linear(k, n), rows(m, k)
        top = peak(budget / 4)  # beside each product, for the clock's speed drifts
        forward, backward = step_seconds(functools.partial(layer, x), budget)
        top = max(top, peak(budget / 4))
        gflop = 2e-9 * m * k * n
        line = f"{f'{m} x {k} x {n}':26}{top:6.0f}{gflop / forward:10.0f}{gflop / forward / top:9.0%}"
        # In a short step the weights' gradient only waits for more rows, so its time is not the step's.
        print(line + (f"{2 * gflop / backward:10.0f}{2 * gflop / backward / top:9.0%}" if m >= 64 else ""))


def time_maps(budget: float) -> None:
    x, y, labels = rows(ROWS, WIDTH), rows(ROWS, WIDTH), plait.tensor(RANDOM.integers(WIDTH, size=ROWS))
    table, image = plait.nn.Embedding(WIDTH, WIDTH), rows(32, 32, ROWS * WIDTH // 1024)
    unary = plait.relu, plait.sigmoid, plait.tanh, plait.gelu, plait.exp, plait.log, plait.softmax, plait.layer_norm
    ops: dict[str, Callable[[], plait.Tensor]] = {op.__name__: functools.partial(op, x) for op in unary}
    ops |= {
        "multiply": lambda: x * y,
        "sum of rows": lambda: plait.sum(x, axis=0),
        "dropout": lambda: plait.dropout(x, 0.5, training=True),
        "cross_entropy": lambda: plait.cross_entropy(x, labels),
        "max_pool2d": lambda: plait.max_pool2d(image, 2),
        "lookup": lambda: table(labels),
    }
    top = peak(budget)
    print(
        f"\n{f'{ROWS} x {WIDTH} elements':26}{'forward':>10}{'backward':>10}  (an element's time, in FLOP at the peak)"
    )
    for name, op in ops.items():
        forward, backward = (taken * top * 1e9 / (ROWS * WIDTH) for taken in step_seconds(op, budget / 4))
        print(f"{name:26}{forward:10.0f}{backward:10.0f}")
    weights = plait.Parameter(x)
    for rule in optim.SGD, optim.Adagrad, optim.Adam:
        taken = seconds(rule([weights]).step, lambda: plait.sum(weights).backward(), budget=budget / 4)
        print(f"{rule.__name__:26}{taken * top * 1e9 / (ROWS * WIDTH):10.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=1, help="for each product")
    parser.add_argument("--precision", default="float32", help="of the products; the peak stays that of float32")
    options = parser.parse_args()
    budget = options.seconds
    plait.set_threads(1)
    plait.precision(options.precision)
    print(f"Instruction set {_core.ISA}; rates in GFLOP/s.\n")
    time_products(budget)
    time_maps(budget)


if __name__ == "__main__":
    main()
