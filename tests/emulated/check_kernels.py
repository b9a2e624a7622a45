"""Checks a bfloat16 kernel against NumPy. The arguments are the command that runs `driver.cpp`; see `.ci/bfloat16`."""

import itertools
import subprocess
import sys

import numpy as np

SIZES = [1, 2, 3, 5, 6, 7, 15, 16, 17, 31, 32, 33, 47, 49, 64, 65, 97]
# Large enough for several slices of k and several blocks of columns.
LARGE = [(7, 70, 513), (33, 20, 1100), (2, 1100, 512)]
LAYOUTS = ["rows", "columns", "neither"]
STARTS = ["none", "row", "matrix", "result"]
RANDOM = np.random.default_rng(0)


def rounded(x):
    fraction, exponent = np.frexp(x.astype(float))
    return np.ldexp(np.round(fraction * 256) / 256, exponent)


def multiply(driver, a, b, start, layouts, kind_of_start):
    """The operands lie in one array with NaN between their rows, so that a stray read or write shows."""
    m, n = start.shape
    memory = np.full(sum((2 * len(x) + 3) * (2 * x.shape[1] + 3) for x in (a, b, start, start)), np.nan, np.float32)
    operands, places, offset = [], [], 1
    for x, layout in zip([a, b, start, start], [*layouts, "rows", "rows"], strict=True):
        rows, columns = x.shape
        strides = {"rows": (columns + 3, 1), "columns": (1, rows + 3), "neither": (2 * columns + 1, 2)}[layout]
        operands.append([offset, *strides])
        places.append(offset + strides[0] * np.arange(rows)[:, None] + strides[1] * np.arange(columns))
        memory[places[-1]] = x
        offset += (2 * rows + 3) * (2 * columns + 3)
    result, own = operands[2:]
    operands[3] = {"none": [-1, 0, 0], "row": [own[0], 0, 1], "matrix": own, "result": result}[kind_of_start]
    driver.stdin.write(np.array([memory.size, m, n, len(b), *itertools.chain(*operands)], np.int64).tobytes())
    driver.stdin.write(memory.tobytes())
    driver.stdin.flush()
    after = np.frombuffer(driver.stdout.read(memory.nbytes), np.float32)
    memory[places[2]] = after[places[2]]
    np.testing.assert_array_equal(after, memory, "it wrote outside the result")
    return after[places[2]]


def check(driver, m, n, k, layouts, kind_of_start):
    a, b, start = (RANDOM.standard_normal(shape).astype(np.float32) for shape in [(m, k), (k, n), (m, n)])
    if m > 1:
        a[0, :1] = np.nan  # It must reach no other row.
    product = multiply(driver, a, b, start, layouts, kind_of_start)
    expected = rounded(a) @ rounded(b) + {"none": 0, "row": start[0]}.get(kind_of_start, start)
    np.testing.assert_allclose(product, expected, rtol=0, atol=1e-6 * (k + 1), err_msg=str((m, n, k, layouts)))
    if kind_of_start != "row":
        alone = multiply(driver, a[-1:], b, start[-1:], ["rows", "rows"], kind_of_start)
        np.testing.assert_array_equal(alone, product[-1:], "a row has other bits alone than among many")


def main():
    cases = list(itertools.product(itertools.product(LAYOUTS, LAYOUTS), STARTS))
    with subprocess.Popen(sys.argv[1:], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as driver:
        for number, (layouts, kind_of_start) in enumerate(cases):
            shapes = [*RANDOM.choice(SIZES, (10, 3)).tolist(), (17, 17, 0), LARGE[number % len(LARGE)]]
            for m, n, k in shapes:
                check(driver, m, n, k, layouts, kind_of_start)
    print(f"{sys.argv[-1]}: {len(cases) * len(shapes)} products agree with NumPy.")


if __name__ == "__main__":
    main()
