"""One row for each use of an op: in plait, in NumPy, and the inputs that it takes.

An input is a shape, in which "n" and "m" are lengths that differ between the examples of a batch. Its values are
standard normal unless it is wrapped in one of the classes below.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

import plait as p


class Positive(NamedTuple):
    shape: tuple


class Weights(NamedTuple):
    """A parameter, which all the examples share."""

    shape: tuple


class Ids(NamedTuple):
    shape: tuple
    count: int | str


class Number(NamedTuple):
    """A Python int below `count`, or a float."""

    count: int | str | None = None


class Case(NamedTuple):
    name: str
    op: object
    expected: object
    inputs: tuple


def case(name, op, expected, *inputs):
    return Case(name, op, expected or op, inputs)  # NumPy's operators and methods are plait's


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def logsumexp(x, axis=None, keepdims=False):
    return np.log(np.exp(x).sum(axis, keepdims=keepdims))


def log_softmax(x, axis=-1):
    return x - logsumexp(x, axis, keepdims=True)


def layer_norm(x, axis=-1):
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + 1e-5)


def gelu_tanh(x):
    return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2


def attention(q, k, v, least=-99, most=99, bias=0):
    """A query sees the keys that are from `least` to `most` places before it."""
    distances, shared = np.arange(len(q))[:, None] - np.arange(len(k)), q.shape[1] // k.shape[1]
    scores = [q[:, h] @ k[:, h // shared].T / math.sqrt(q.shape[2]) + bias for h in range(q.shape[1])]
    weights = np.exp(scores) * (least <= distances) * (distances <= most)
    return np.stack([w / w.sum(1, keepdims=True) @ v[:, h // shared] for h, w in enumerate(weights)], 1)


def picked(x, labels):
    return np.take_along_axis(x, np.asarray(labels)[..., None], -1)[..., 0]


def top(x, k, axis=-1):
    positions = np.argsort(-x, axis).take(range(k), axis)
    return np.take_along_axis(x, positions, axis), positions


def scattered(x, axis, index, src):
    index, src = np.broadcast_arrays(index, src)
    positions = list(np.indices(index.shape))
    positions[axis] = index
    out = x.astype(np.result_type(x, src))
    np.add.at(out, tuple(positions), src)
    return out


def cosine(a, b, axis=-1):
    return (a * b).sum(axis) / np.sqrt((a * a).sum(axis) * (b * b).sum(axis))


def invertible(lib, x):
    """Its determinant is positive, and its rows must be swapped to eliminate it."""
    return (x @ x.T + lib.eye(x.shape[0]))[::-1, ::-1] + 2 * (x - x.T)


def alike(name, op, *inputs):
    """`op` takes plait or NumPy, in which it has the same name and arguments."""
    return case(name, functools.partial(op, p), functools.partial(op, np), *inputs)


def pooled(x, width, stride, padding, reduce, fill):
    x = np.pad(x, [(0, 0)] * (x.ndim - 3) + [(padding, padding)] * 2 + [(0, 0)], constant_values=fill)
    windows = np.lib.stride_tricks.sliding_window_view(x, (width, width), (-3, -2))
    return reduce(windows[..., ::stride, ::stride, :, :, :], (-1, -2))


def loop(step, state, xs, reverse=False):
    ys = [None] * len(xs)
    for t in reversed(range(len(xs))) if reverse else range(len(xs)):
        state, ys[t] = step(state, xs[t])
    return state, np.stack(ys)


def rnn(scan, tanh, reverse=False):
    return lambda h, xs, w, v: scan(lambda h, x: (tanh(w @ h + x @ v),) * 2, h, xs, reverse)


def attending(scan, softmax):
    def run(h, xs, memory, w):
        return scan(lambda h, x: (softmax(memory @ (h + x)) @ memory @ w, h * x), h, xs)

    return run


def nested(scan, tanh):
    def run(h, xs, w):
        return scan(lambda h, rows: scan(lambda g, x: (tanh(g @ w + x), g * x), h * 0.5, rows, True), h, xs)

    return run


def two_states(scan):
    return lambda a, b, xs: scan(lambda s, x: ((s[1], s[0] * 0.5 + x), s[0] - s[1]), (a, b), xs)


def in_scan(scan, step):
    """The step works on the state, and on a row alone, which is done for all the rows at once."""
    return lambda h, xs: scan(lambda h, x: (step(h * 0.5 + x) * 0.5, step(x)), h, xs)


def many_ops(lib, scatter_add, logcumsumexp, logdet, inv):
    def step(x):
        square = invertible(lib, x)
        totals = lib.cumsum(x, 0) + logcumsumexp(x, 1) + lib.sort(x) + logdet(square) * inv(square)
        return lib.sin(scatter_add(totals, 0, np.array([[0, 1, 1], [0, 2, 1]]), x[1:]) / 4)

    return step


def logdet(x):
    return np.log(np.linalg.det(x))


outer_sine = p.custom_op(
    lambda a, b: np.outer(np.sin(a), b),
    lambda g, y, a, b: (np.cos(a) * (g @ b), np.sin(a) @ g),
    shape=lambda a, b: (a[0], b[0]),
)
cube = p.custom_op(lambda x: x**3, lambda g, y, x: 3 * x * x * g)

ROWS, VECTOR, CUBE = ("n", 19), (37,), ("n", 3, 5)
UNARY = {
    "tanh": np.tanh,
    "sigmoid": sigmoid,
    "relu": lambda x: np.maximum(x, 0),
    "gelu": lambda x: x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2,
    "softplus": lambda x: np.log1p(np.exp(x)),
    "exp": np.exp,
    "abs": np.abs,
    "sin": np.sin,
    "cos": np.cos,
    "erf": np.vectorize(math.erf),
    "silu": lambda x: x * sigmoid(x),
    "leaky_relu": lambda x: np.where(x > 0, x, 0.01 * x),
    "log_sigmoid": lambda x: -np.logaddexp(0, -x),
}
BINARY = {
    "add": (lambda a, b: a + b, None),
    "subtract": (lambda a, b: a - b, None),
    "multiply": (lambda a, b: a * b, None),
    "maximum": (p.maximum, np.maximum),
    "minimum": (p.minimum, np.minimum),
    "comparisons": (lambda a, b: (a < b, a <= b, a > b, a >= b, a == b, a != b), None),
}
PAIRS = {
    "vectors": (VECTOR, VECTOR),
    "rows": (ROWS, ROWS),
    "rows, vector": (ROWS, (19,)),
    "rows, weights": (ROWS, Weights((19,))),
    "column, row": (("n", 1), (1, "m")),
    "scalar, rows": ((), ROWS),
    "rows, float": (ROWS, Number()),
    "int, vector": (Number(5), VECTOR),
}
REDUCTIONS = {"sum": np.sum, "mean": np.mean, "max": np.max, "min": np.min, "logsumexp": logsumexp, "var": np.var}
PRODUCTS = [
    ((70,), Weights((70, 67))),
    (Weights((67, 70)), (70,)),
    (("n", 401), Weights((401, 83))),
    (("n", 2, 9), Weights((9, 5))),
    (Weights((6, 9)), (9, "n")),
    (("n", 9), Weights((9,))),
    (("n", 9), Weights((9, 1))),
    (Weights((5, 9)), Weights((9, 4))),
    (("n", 9), (9, "m")),
    ((4, "n"), ("n", 21)),
    (("n",), ("n", 21)),
    (("n", 21), (21,)),
    ((21,), (21,)),
    ((3, "n", 7), (3, 7, "m")),
    ((2, 1, "n", 7), (3, 7, 4)),
    (("n", 1), (1, "m")),
]
EINSUMS = {
    "ij,jk->ik": (("n", 9), Weights((9, 5))),
    "ij,kj": (("n", 9), ("m", 9)),
    "ihd,jhd->hij": (("n", 2, 4), ("m", 2, 4)),
    "ia,lab,jb->ijl": (("n", 4), Weights((3, 4, 5)), ("m", 5)),
    "iab,bja->ji": (("n", 3, 4), (4, "m", 3)),
    "ia,ja,a->": (("n", 3), ("m", 3), (3,)),
    "i,j->ij": (("n",), ("m",)),
    "ii": (("n", "n"),),
    "iji->ji": (("n", 3, "n"),),
    "ijk->ki": (CUBE,),
    "...a, ...ab -> b...": (("n", 1, 4), ("m", 4, 3)),
    "ia,ja->i": (("n", 1), ("m", 3)),
    ",i": ((), ("n",)),
}
KEYS = {
    "row": np.s_[0],
    "last row": np.s_[-1],
    "slice": np.s_[1:],
    "slice past the end": np.s_[-100:100],
    "empty slice": np.s_[2:1],
    "reversed": np.s_[::-1],
    "steps": np.s_[::2, 2:0:-1, -4::3],
    "column": np.s_[:, 1],
    "ellipsis": np.s_[..., None, 2],
    "list": np.s_[[0, -1, 0]],
    "list in the middle": np.s_[:, [2, 2, 0]],
    "two lists": np.s_[:, [0, -1], [4, 1]],
    "lists apart": np.s_[[0, 0], :, [1, -2]],
    "int and list apart": np.s_[0, :, [1, 2]],
    "matrix of ids": np.s_[..., np.array([[0, 1], [4, 4]])],
    "mask": np.s_[:, [True, False, True]],
}

CASES = [
    *(case(f"{name} {shape}", getattr(p, name), f, shape) for name, f in UNARY.items() for shape in (ROWS, VECTOR)),
    case("log", p.log, np.log, Positive(ROWS)),
    case("sqrt", p.sqrt, np.sqrt, Positive(ROWS)),
    case("log1p", p.log1p, np.log1p, Positive(ROWS)),
    case("leaky_relu with a slope", p.leaky_relu, lambda x, a: np.where(x > 0, x, a * x), ROWS, Number()),
    alike("clip", lambda lib, x, top: (lib.clip(x, -0.5, 1), lib.clip(x, 0, None), lib.clip(x, -1, top)), ROWS, (19,)),
    alike("clip integers", lambda lib, i: (lib.clip(i, 2, 5), lib.clip(i, None, 2.5)), Ids(("n",), 9)),
    case("negative", lambda x: -x, None, ROWS),
    *(case(f"{name} {pair}", *ops, *inputs) for name, ops in BINARY.items() for pair, inputs in PAIRS.items()),
    case("divide", lambda a, b: (a / b, 2 / b, a / 3), None, ROWS, Positive((19,))),
    case("power", lambda a, b: (a**b, b**2, b**3, 2**b, a**0.5, b**0), None, Positive(ROWS), ROWS),
    case("array operands", lambda x: (np.arange(19.0) * x, x - np.ones(19), np.eye(2, 19) @ x.T), None, ROWS),
    case("where", lambda a, b: p.where(a > 0, a, b), lambda a, b: np.where(a > 0, a, b), ROWS, (19,)),
    case("logic", lambda a, b: ((a > 0) & (b > 0), (a > 0) | ~(b > 0), (a > 0) * b), None, ROWS, ROWS),
    case("integers", lambda i: (i + 1, 2 * i - i, -i, abs(i - 3), i.sum(), i.max(), i / 2), None, Ids(("n",), 9)),
    *(
        case(f"{name} axis={axis}", lambda x, n=name, a=axis: getattr(p, n)(x, a), lambda x, f=f, a=axis: f(x, a), CUBE)
        for name, f in REDUCTIONS.items()
        for axis in (None, 0, 1, -1, (0, 2))
    ),
    *(case(f"{name} of a vector", getattr(p, name), f, VECTOR) for name, f in REDUCTIONS.items()),
    case("keepdims", lambda x: (x.sum(1, keepdims=True), x.max(0, keepdims=True), x.mean(keepdims=True)), None, CUBE),
    alike(
        "var and std",
        lambda lib, x: (lib.var(x, 1, ddof=1), lib.std(x, (0, 2), keepdims=True), lib.std(x, ddof=1)),
        CUBE,
    ),
    case("norm", p.norm, np.linalg.norm, ROWS),
    case(
        "norm of each order",
        lambda x: [p.norm(x, order, -1) for order in (None, 0, 0.5, 1, 2, 3, np.inf, -np.inf)],
        lambda x: [np.linalg.norm(x, order, -1) for order in (None, 0, 0.5, 1, 2, 3, np.inf, -np.inf)],
        CUBE,
    ),
    alike("cumsum", lambda lib, x: [lib.cumsum(x, axis) for axis in (None, 0, 1, -1)], CUBE),
    alike("cumsum of many lines", lambda lib, x: (lib.cumsum(x, 0), lib.cumsum(x.T[::-2], 0)), ROWS),
    alike("cumsum of integers", lambda lib, i: (lib.cumsum(i - 4), lib.cumsum(i > 4)), Ids(("n",), 9)),
    case(
        "logcumsumexp",
        lambda x: [p.logcumsumexp(x, axis) for axis in (None, 0, 1, -1)],
        lambda x: [np.log(np.cumsum(np.exp(x), axis)) for axis in (None, 0, 1, -1)],
        CUBE,
    ),
    alike("sort", lambda lib, x: (lib.sort(x), lib.sort(x, 0), lib.sort(x, None)), CUBE),
    alike("argsort", lambda lib, x: (lib.argsort(x), lib.argsort(x, 0), lib.argsort(x, None)), CUBE),
    case(
        "sort with ties",
        lambda i: (p.argsort(i), p.argsort(i, descending=True), p.sort(i, descending=True)),
        lambda i: (np.argsort(i, kind="stable"), np.argsort(-i, kind="stable"), -np.sort(-i)),
        Ids(ROWS, 3),
    ),
    case("argmax", lambda x: (x.argmax(), x.argmax(0), x.argmax(-1)), None, CUBE),
    case("topk", lambda x: p.topk(x, 4), lambda x: top(x, 4), ROWS),
    case("topk of a length", lambda x: p.topk(x, 1, axis=0), lambda x: top(x, 1, 0), ROWS),
    *(
        case(f"softmax {axis}", lambda x, a=axis: p.softmax(x, a), lambda x, a=axis: np.exp(log_softmax(x, a)), ROWS)
        for axis in (0, -1)
    ),
    case("log_softmax", p.log_softmax, log_softmax, ("n", "m")),
    case("layer_norm", p.layer_norm, layer_norm, ROWS),
    case(
        "layer_norm with weights",
        p.layer_norm,
        lambda x, w, b: layer_norm(x, (1, 2)) * w + b,
        CUBE,
        *[Weights((3, 5))] * 2,
    ),
    *(case(f"matmul {a} {b}", lambda a, b: a @ b, None, a, b) for a, b in PRODUCTS),
    *(alike(f"einsum {s}", lambda lib, *xs, s=s: lib.einsum(s, *xs), *inputs) for s, inputs in EINSUMS.items()),
    case("cosine_similarity", p.cosine_similarity, cosine, ROWS, Weights((19,))),
    case(
        "cosine_similarity of each pair",
        lambda a, b: (p.cosine_similarity(a[:, None], b[None]), p.cosine_similarity(a.T, b[0, :, None], 0)),
        lambda a, b: (cosine(a[:, None], b[None]), cosine(a, b[0])),
        ROWS,
        ("m", 19),
    ),
    case("logdet", lambda x: p.logdet(invertible(p, x)), lambda x: logdet(invertible(np, x)), ("n", "n")),
    case("inv", lambda x: p.inv(invertible(p, x)), lambda x: np.linalg.inv(invertible(np, x)), ("n", "n")),
    case(
        "logdet and inv of several",
        lambda x: (p.logdet(x + 4 * np.eye(3)), p.inv(p.transpose(x + 4 * np.eye(3), (0, 2, 1))[:, ::-1])),
        lambda x: (logdet(x + 4 * np.eye(3)), np.linalg.inv(np.transpose(x + 4 * np.eye(3), (0, 2, 1))[:, ::-1])),
        ("n", 3, 3),
    ),
    alike(
        "tril and triu",
        lambda lib, x, k: (lib.tril(x), lib.triu(x), lib.tril(x, -k), lib.triu(x, k)),
        (2, "n", "m"),
        Number(3),
    ),
    alike("tril of a mask", lambda lib, i: (lib.tril(i > 1), lib.triu(i, 1)), Ids(("n", "n"), 4)),
    alike(
        "diagonal",
        lambda lib, x, k: (lib.diagonal(x), lib.diagonal(x, k), lib.diagonal(x, -k, 2, 0)),
        ("n", "m", 4),
        Number(3),
    ),
    alike("eye", lambda lib, x: (lib.eye(x.shape[0]), x * lib.eye(*x.shape, 1)), ("n", "m")),
    case("transposed weights", lambda x, w: x @ w.T + x @ (w * w).T, None, ROWS, Weights((7, 19))),
    case("sliced weights", lambda x, w: x @ w[1:20, :5], None, ROWS, Weights((23, 7))),
    case("product with itself", lambda x: x @ x.T, None, ROWS),
    case("product of a row", lambda x, w, b: x[-1] @ w + b, None, ROWS, Weights((19, 5)), Weights((5,))),
    case("product plus a vector", lambda x, w, b: b + x @ w, None, ROWS, Weights((19, 5)), (5,)),
    case("positions", lambda x, w: x + w[: x.shape[0]], None, ROWS, Weights((9, 19))),
    *(case(f"index {name}", lambda x, key=key: x[key], None, CUBE) for name, key in KEYS.items()),
    case("index by a number", lambda x, i: (x[i], x[i:], x[:i], x[-i - 1, 1]), None, ROWS, Number("n")),
    case("index by ids", lambda x, ids: x[ids], None, ROWS, Ids(("m",), "n")),
    case("lookup", lambda w, ids, i: (w[ids], w[i]), None, Weights((11, 19)), Ids(("n",), 11), Number(11)),
    case("lookup by argmax", lambda w, x: w[x.argmax(-1)], None, Weights((19, 4)), ROWS),
    alike("take_along_axis", lambda lib, x, i: lib.take_along_axis(x, i, -1), ROWS, Ids(("n", "m"), 19)),
    alike(
        "take_along_axis broadcast", lambda lib, x, i: lib.take_along_axis(x, -i - 1, 0), CUBE, Ids(("m", 1, 5), "n")
    ),
    alike(
        "take_along_axis of weights", lambda lib, w, i: lib.take_along_axis(w, i, 0), Weights((7, 3)), Ids(("n", 3), 7)
    ),
    alike("take_along_axis by argsort", lambda lib, x, y: lib.take_along_axis(x, lib.argsort(y, 0), 0), ROWS, ROWS),
    case(
        "scatter_add",
        lambda x, i, y: p.scatter_add(x, 1, i, y),
        lambda x, i, y: scattered(x, 1, i, y),
        ROWS,
        Ids(("n", 7), 19),
        ("n", 7),
    ),
    case(
        "scatter_add of rows",
        lambda x, i, y: (p.scatter_add(x, 0, i, y), p.scatter_add(p.zeros(x.shape), 0, i[:, None], y * y)),
        lambda x, i, y: (scattered(x, 0, i[:, None], y), scattered(0 * x, 0, i[:, None], y * y)),
        ROWS,
        Ids(("m",), "n"),
        ("m", 19),
    ),
    case(
        "scatter_add to weights",
        lambda w, i, y: p.scatter_add(w, 0, i, y),
        lambda w, i, y: scattered(w, 0, i, y),
        Weights((3,)),
        Ids(("n",), 3),
        (),
    ),
    case(
        "scatter_add of integers",
        lambda i, j: p.scatter_add(i, 0, j, 2),
        lambda i, j: scattered(i, 0, j, 2),
        Ids(("n",), 4),
        Ids(("m",), "n"),
    ),
    case("one_hot", lambda i: p.one_hot(i, 5), lambda i: np.eye(5, dtype=int)[i], Ids(("n", 2), 5)),
    alike(
        "arange",
        lambda lib, x, i: (
            lib.arange(x.shape[0]),
            lib.arange(i, x.shape[0], 2),
            lib.arange(x.shape[0], -i, -3),
            lib.arange(0, 1, 0.3),
        ),
        ROWS,
        Number(4),
    ),
    alike("flip", lambda lib, x: (lib.flip(x), lib.flip(x, 0), lib.flip(x, [1, -1])), CUBE),
    alike(
        "pad",
        lambda lib, x: (
            lib.pad(x, 1),
            lib.pad(x, [(0, 8 - x.shape[0]), (0, 0)]),
            lib.pad(x, (2, 1), constant_values=0.5),
        ),
        ROWS,
    ),
    alike(
        "pad in each mode",
        lambda lib, x: (
            lib.pad(x, 2, "edge"),
            lib.pad(x, [(0, 0), (2, 3)], "reflect"),
            lib.pad(x, [(1, 0), (2, 3)], "wrap"),
        ),
        ROWS,
    ),
    alike("pad integers", lambda lib, i: (lib.pad(i, (1, 0), constant_values=-1), lib.pad(i > 1, 1)), Ids(("n",), 4)),
    case("reshape", lambda x: (x.reshape(-1), x.reshape(-1, 15), x.reshape(x.shape[0], 5, -1)), None, CUBE),
    case("reshape of a transpose", lambda x: x.T.reshape(-1), None, ROWS),
    case("transpose", lambda x: p.transpose(x, (1, 2, 0)), lambda x: x.transpose(1, 2, 0), CUBE),
    case("concat", lambda a, b: p.concat([a, b, a]), lambda a, b: np.concatenate([a, b, a]), ROWS, ("m", 19)),
    case("append", lambda a, b: p.append(p.append(a, b), a), lambda a, b: np.concatenate([a, b, a]), ROWS, ("m", 19)),
    case("gelu with tanh", lambda x: p.gelu(x, "tanh"), gelu_tanh, ROWS),
    case("attention", p.attention, attention, ("n", 4, 5), ("m", 2, 5), ("m", 2, 3)),
    case(
        "attention that is causal",
        lambda x: p.attention(x, x, x, causal=True),
        lambda x: attention(x, x, x, 0, 99),
        CUBE,
    ),
    case(
        "attention in a window, with a bias",
        lambda x, b: p.attention(x, x[:, :1], x[:, 2:], window=2, bias=b, scale=5**-0.5),
        lambda x, b: attention(x, x[:, :1], x[:, 2:], -1, 1, b),
        CUBE,
        ("n", "n"),
    ),
    case("concat vectors", lambda a, b: p.concat([a, b]), lambda a, b: np.hstack([a, b]), VECTOR, Weights((4,))),
    case("concat columns", lambda a, b: p.concat([a, b], -1), lambda a, b: np.hstack([a, b]), ROWS, ("n", 2)),
    case("stack", lambda a, b: p.stack([a, b, a]), lambda a, b: np.stack([a, b, a]), ROWS, ROWS),
    case("stack inside", lambda a, b: p.stack([a, b], 1), lambda a, b: np.stack([a, b], 1), ROWS, ROWS),
    case("add_n", lambda a, b: p.add_n([a, b, b]), lambda a, b: a + 2 * b, ROWS, ROWS),
    case("chunk", lambda x: p.chunk(x, 3, -1), lambda x: np.split(x, [7, 14], -1), ROWS),
    case("one chunk used", lambda x: p.chunk(x, 2)[1], lambda x: x[19:], VECTOR),
    case("zeros and ones", lambda x: x + p.zeros(x.shape) + p.ones(19), lambda x: x + 1, ROWS),
    case("max_pool2d", lambda x: p.max_pool2d(x, 2), lambda x: pooled(x, 2, 2, 0, np.max, 0), (7, 6, 17)),
    case(
        "max_pool2d overlapping",
        lambda x: p.max_pool2d(x, 3, 2, 1),
        lambda x: pooled(x, 3, 2, 1, np.max, -np.inf),
        (2, "n", "m", 3),
    ),
    case("avg_pool2d", lambda x: p.avg_pool2d(x, 3, 1, 1), lambda x: pooled(x, 3, 1, 1, np.mean, 0), ("n", "m", 2)),
    case("cross_entropy", p.cross_entropy, lambda x, y: -log_softmax(x)[y], VECTOR, Number(37)),
    case(
        "cross_entropy of rows", p.cross_entropy, lambda x, y: -picked(log_softmax(x), y).sum(), ROWS, Ids(("n",), 19)
    ),
    case(
        "cross_entropy smoothed",
        lambda x, y: p.cross_entropy(x, y, label_smoothing=0.1, reduction="none"),
        lambda x, y: -0.9 * picked(log_softmax(x), y) - 0.1 * log_softmax(x).mean(-1),
        CUBE,
        Ids(("n", 3), 5),
    ),
    case(
        "cross_entropy of distributions",
        lambda x, y: p.cross_entropy(x, p.softmax(y), reduction="mean"),
        lambda x, y: -(np.exp(log_softmax(y)) * log_softmax(x)).sum(-1).mean(),
        ROWS,
        ROWS,
    ),
    case(
        "binary_cross_entropy_with_logits",
        p.binary_cross_entropy_with_logits,
        lambda x, t: -(t * np.log(sigmoid(x)) + (1 - t) * np.log(sigmoid(-x))).sum(),
        ROWS,
        Positive(ROWS),
    ),
    case("kl_div", p.kl_div, lambda x, t: (t * (np.log(t) - x)).sum(), ROWS, Positive(ROWS)),
    case(
        "kl_div of logarithms",
        lambda x, t: p.kl_div(x, t, reduction="none", log_target=True),
        lambda x, t: np.exp(t) * (t - x),
        ROWS,
        ROWS,
    ),
    case("squared_error", p.squared_error, lambda a, b: ((a - b) ** 2).sum(), ROWS, ROWS),
    case("hinge_loss", p.hinge_loss, lambda x, y: np.maximum(0, 1 - (2 * y - 1) * x).sum(), ROWS, Ids(ROWS, 2)),
    case(
        "hinge_loss of classes",
        p.hinge_loss,
        lambda x, y: (np.maximum(0, 1 + x - picked(x, y)[:, None]).sum(-1) - 1).sum(),
        ROWS,
        Ids(("n",), 19),
    ),
    *(
        case(
            f"scan reverse={back}",
            rnn(p.scan, p.tanh, back),
            rnn(loop, np.tanh, back),
            (7,),
            ROWS,
            Weights((7, 7)),
            Weights((19, 7)),
        )
        for back in (False, True)
    ),
    case(
        "scan with attention",
        attending(p.scan, p.softmax),
        attending(loop, lambda x: np.exp(log_softmax(x))),
        (4,),
        ("n", 4),
        ("m", 4),
        Weights((4, 4)),
    ),
    case("scan in a scan", nested(p.scan, p.tanh), nested(loop, np.tanh), (5,), ("n", "m", 5), Weights((5, 5))),
    case("scan with two states", two_states(p.scan), two_states(loop), ("m", 2), ("m", 2), ("n", "m", 2)),
    case("scan over weights", two_states(p.scan), two_states(loop), (2,), Weights((2,)), Weights((5, 2))),
    case(
        "running totals, sorting, scattering and matrices in a scan",
        in_scan(p.scan, many_ops(p, p.scatter_add, p.logcumsumexp, p.logdet, p.inv)),
        in_scan(loop, many_ops(np, scattered, np.logaddexp.accumulate, logdet, np.linalg.inv)),
        (3, 3),
        ("m", 3, 3),
    ),
    case("custom_op", outer_sine, lambda a, b: np.outer(np.sin(a), b), ("n",), Weights((3,))),
    case(
        "custom_op in a scan",
        lambda xs: p.scan(lambda h, x: (p.tanh(cube(h) + cube(x)), cube(h)), p.zeros(3), xs),
        lambda xs: loop(lambda h, x: (np.tanh(h**3 + x**3), h**3), np.zeros(3), xs),
        ("n", 3),
    ),
]
