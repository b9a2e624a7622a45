"""What users of NumPy and PyTorch are in the habit of writing."""

import operator

import numpy as np
import pytest

import plait
from plait import nn

ARRAY = np.arange(1.0, 5.0).reshape(2, 2)


@pytest.mark.parametrize("function", [np.exp, np.sum, np.mean, np.max, np.std, lambda x: np.maximum(2, x)])
def test_numpy_takes_a_tensors_value_unless_that_drops_a_gradient(function):
    np.testing.assert_allclose(function(plait.tensor(ARRAY)), function(ARRAY), rtol=1e-6)
    weights = plait.Parameter(ARRAY)
    with pytest.raises(RuntimeError, match=r"drop the gradient.*tensor\.numpy\(\)"):
        function(weights)
    with plait.no_grad():
        np.testing.assert_allclose(function(weights), function(ARRAY), rtol=1e-6)


@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "pow", "matmul", "lt", "le", "gt", "ge", "eq", "ne"])
def test_an_array_on_the_left_leaves_the_operator_to_the_tensor(name):
    function = getattr(operator, name)
    for left in [ARRAY.T] if name == "matmul" else [ARRAY.T, np.float32(2), np.int64(2)]:
        found = function(left, plait.Parameter(ARRAY))
        assert found.requires_grad == (found.dtype != bool)
        np.testing.assert_allclose(found.numpy(), function(left, ARRAY), rtol=1e-6)


def test_numpy_finds_nans_in_weights_and_adds_to_its_own_arrays():
    assert np.isnan(plait.Parameter([0, np.nan])).tolist() == [False, True]
    total = alias = np.ones((2, 2))
    total += plait.tensor(ARRAY)
    assert alias.tolist() == (ARRAY + 1).tolist()
    with pytest.raises(RuntimeError, match="drop the gradient"):
        total += plait.Parameter(ARRAY)
    with pytest.raises(TypeError, match="not tensors"):
        np.exp(ARRAY, out=plait.tensor(ARRAY))
    with pytest.raises(TypeError, match="scatter_add"):
        np.add.at(plait.tensor(ARRAY), [0], 1)


PARTS = [lambda p: p[0], lambda p: p[:, 1:], lambda p: p.T, lambda p: p.reshape(-1), lambda p: next(iter(p))]


@pytest.mark.parametrize("part_of", PARTS)
def test_changing_a_part_of_a_parameter_through_another_name_raises(part_of):
    weights = plait.Parameter(ARRAY)
    early = part_of(weights)
    with plait.no_grad():
        for part in early, part_of(weights), part_of(nn.Buffer(ARRAY)), weights.detach():
            part.numpy()
            with pytest.raises(RuntimeError, match=r"p\[key\] \*= 2"):
                part *= 2
    early *= 2
    assert early.numpy().tolist() == (2 * part_of(ARRAY)).tolist()


def test_items_of_a_parameter_change_in_place_and_looked_up_rows_are_rebound():
    embed = nn.Embedding.from_pretrained(ARRAY, freeze=False)
    with plait.no_grad():
        embed.weight[0] *= 2
        embed.weight[1:] += 1
        for rows in embed([0]), embed.weight[[0]]:
            rows *= 10
            assert rows.numpy().tolist() == [[20, 40]]
    assert embed.weight.numpy().tolist() == [[2, 4], [4, 5]]


def test_other_spellings():
    x = plait.tensor(ARRAY)
    for call in lambda a: a.var(0), lambda a: a.std(ddof=1), lambda a: a.cumsum(1), lambda a: a.clip(2, 3):
        np.testing.assert_allclose(call(x).numpy(), call(ARRAY), rtol=1e-6)
    assert x.norm("fro").item() == pytest.approx(np.linalg.norm(ARRAY))
    assert plait.einsum("ij,jk", [x, x]).numpy().tolist() == (ARRAY @ ARRAY).tolist()


def test_the_variance_of_many_equal_numbers_is_zero():
    assert plait.std(np.full((5000, 2), 1000.1), axis=0).numpy().max() < 1e-6
