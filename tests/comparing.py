"""What the tests share."""

import subprocess
import sys
import textwrap

import numpy as np

import plait


def assert_close(actual, expected, tolerance=2e-5):
    """Within the tolerance, relative to the largest finite element."""
    with plait.no_grad():
        actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape
    scale = np.abs(expected[np.isfinite(expected)].astype(float)).max(initial=1)
    np.testing.assert_allclose(actual.astype(float), expected.astype(float), rtol=0, atol=tolerance * scale)


def flat(result):
    """The tensors in nested tuples and lists."""
    if isinstance(result, tuple | list):
        return [tensor for part in result for tensor in flat(part)]
    return [] if result is None else [result]


def weights_for(shape, number):
    return np.random.default_rng(number).standard_normal(tuple(shape)).astype(np.float32)


def loss_of(outputs):
    """A sum in which every element has a weight of its own, so that no wrong gradient cancels out."""
    return plait.add_n([plait.sum(y * weights_for(y.shape, i)) for i, y in enumerate(flat(outputs))])


def take_gradients(parameters):
    """The gradients, with zeros for None; the parameters are left with none."""
    gradients = [np.zeros(p.shape) if p.grad is None else p.grad for p in parameters]
    for parameter in parameters:
        plait._core.clear_gradient(parameter)
    return gradients


def python(*arguments, **options):
    """What a fresh interpreter prints. It must succeed."""
    done = subprocess.run([sys.executable, *arguments], capture_output=True, encoding="utf-8", **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def run_python(code, **options):
    return python("-c", textwrap.dedent(code), **options).strip()
