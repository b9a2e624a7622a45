"""Every row of the op table, on a ragged batch: against NumPy, the reference executor and finite differences."""

import os
import subprocess
import sys

import numpy as np
import pytest

import plait
from comparing import assert_close, flat, loss_of, take_gradients
from effort import repeats
from op_table import CASES, Ids, Number, Positive, Weights
from plait import _core

LENGTHS = [{"n": 3, "m": 5}, {"n": 1, "m": 2}, {"n": 7, "m": 1}, {"n": 4, "m": 4}]
STRIDE = repeats(9, 1) if "PLAIT_ISA" in os.environ else 1  # Another instruction set gets a sample of the rows.

every_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


def draw(spec, lengths, random):
    def size(n):
        return lengths.get(n, n)

    if isinstance(spec, Number):
        return float(random.standard_normal()) if spec.count is None else int(random.integers(size(spec.count)))
    shape = [size(n) for n in getattr(spec, "shape", spec)]
    if isinstance(spec, Ids):
        return plait.tensor(random.integers(size(spec.count), size=shape))
    if isinstance(spec, Weights):
        return plait.Parameter(random.standard_normal(shape) / 2)
    values = random.uniform(0.2, 0.9, shape) if isinstance(spec, Positive) else random.standard_normal(shape)
    return plait.tensor(values, requires_grad=True)


def batch_for(case, examples=LENGTHS):
    random = np.random.default_rng(0)
    shared = [draw(spec, {}, random) if isinstance(spec, Weights) else None for spec in case.inputs]
    return [
        [
            draw(spec, lengths, random) if weights is None else weights
            for spec, weights in zip(case.inputs, shared, strict=True)
        ]
        for lengths in examples
    ]


def learners(batch):
    return list({id(x): x for inputs in batch for x in inputs if getattr(x, "requires_grad", False)}.values())


def run(op, batch):
    outputs = flat([op(*inputs) for inputs in batch])
    loss = loss_of(outputs)
    if loss.requires_grad:
        loss.backward()
    return [y.numpy() for y in outputs], take_gradients(learners(batch))


def in_numpy(x):
    if not isinstance(x, plait.Tensor):
        return x
    return x.numpy().astype(float) if x.requires_grad else x.numpy()


@every_case
def test_the_reference_executor_agrees_with_numpy(case):
    for inputs in batch_for(case):
        with plait.reference():
            outputs = flat(case.op(*inputs))
        for actual, expected in zip(outputs, flat(case.expected(*map(in_numpy, inputs))), strict=True):
            assert actual.dtype == np.asarray(expected).dtype
            assert_close(actual, expected, 1e-10)


@pytest.mark.parametrize("case", CASES[::STRIDE], ids=lambda case: case.name)
@pytest.mark.parametrize("as_block", [False, True], ids=["op by op", "as a block"])
def test_the_core_agrees_with_the_reference_executor(case, as_block):
    batch, op = batch_for(case), plait.block(lambda *inputs: case.op(*inputs)) if as_block else case.op
    values, gradients = run(op, batch)
    with plait.reference():
        expected_values, expected_gradients = run(case.op, batch)
    for actual, expected in zip(values + gradients, expected_values + expected_gradients, strict=True):
        assert_close(actual, expected)
    assert [y.dtype.kind for y in values] == [y.dtype.kind for y in expected_values]
    with plait.unbatched(), plait.no_grad():
        for alone, batched in zip(flat([op(*inputs) for inputs in batch]), values, strict=True):
            np.testing.assert_array_equal(alone.numpy(), batched)


def with_lengths(x, spec):
    """`plait.tensor` takes the last axis for a width, where an op would know that it is a length."""
    if isinstance(spec, Number | Weights):
        return x
    lengths = sum(1 << axis for axis, size in enumerate(getattr(spec, "shape", spec)) if isinstance(size, str))
    return _core.leaf(None, x.numpy().astype(np.float32), x._kind, 0, lengths, False)


@every_case
def test_examples_of_different_lengths_share_their_steps(case):
    batch = batch_for(case, [{"n": 6, "m": 2}, {"n": 7, "m": 3}, {"n": 8, "m": 2}])
    outputs = [flat(case.op(*map(with_lengths, inputs, case.inputs))) for inputs in batch]
    for alike in zip(*outputs, strict=True):
        assert len(set(map(_core.group, alike))) == 1


@pytest.mark.parametrize("case", [c for c in CASES if learners(batch_for(c))], ids=lambda case: case.name)
def test_gradients_agree_with_finite_differences(case):
    inputs = batch_for(case)[0]
    plait.check_gradients(lambda: loss_of(case.op(*inputs)), learners([inputs]))


OTHERS = [("PLAIT_ISA", isa, "core_agrees or kernel") for isa in _core.supported_isas() if isa != _core.ISA]
OTHERS += [("PLAIT_INT8", isa, "kernels and int8") for isa in _core.supported_int8_isas() if isa != _core.INT8_ISA]


@pytest.mark.parametrize(("variable", "isa", "chosen"), OTHERS)
def test_the_other_instruction_sets_agree_too(variable, isa, chosen):
    folder = os.path.dirname(__file__)
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        folder,
        "-k",
        f"({chosen}) and not other_instruction",
    ]
    done = subprocess.run(command, env={**os.environ, variable: isa}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:]
