"""Tensors as Python objects, and the errors of ops."""

import copy
import inspect
import pickle

import numpy as np
import pytest

import plait
from plait import nn


def test_types_follow_numpy():
    assert [plait.tensor(data).dtype for data in (1, 1.0, True, [[1, 2]])] == [np.int64, np.float32, bool, np.int64]
    assert [type(plait.tensor(data).item()) for data in (1, 1.0, True)] == [int, float, bool]
    assert plait.tensor([1, 2], requires_grad=True).dtype == np.float32
    with plait.reference():
        assert (plait.tensor(0.1) + 0).item() == 0.1


def test_a_tensor_behaves_as_a_sequence_and_a_number():
    x = plait.tensor([[1.0, 2.0], [3.0, 4.0]])
    assert [row.numpy().tolist() for row in x] == np.asarray(x).tolist() == [[1, 2], [3, 4]]
    assert (len(x), float(x[1, 0]), "ab"[plait.argmax(x[0])], f"{x[0, 1]:.1f}") == (2, 3.0, "b", "2.0")
    assert repr(x[0]) == "tensor([1., 2.])"
    assert x[x > 2].numpy().tolist() == [3, 4]
    assert x != None  # noqa: E711
    assert {x: 1}[x] == 1


def test_gradients_add_up_are_read_only_and_stop_at_detach():
    w = plait.Parameter([1.0, 2.0])
    assert w.grad is None
    loss = plait.sum(w * w.detach())
    loss.backward()
    loss.backward()
    assert w.grad.tolist() == [2, 4]
    with pytest.raises(ValueError, match="read-only"):
        w.grad[0] = 0


def test_tensors_and_modules_can_be_copied_and_pickled():
    layer, xs = nn.LSTM(2, 3), plait.ones(4, 2)
    expected = layer(xs)[0].numpy()
    for copied in copy.deepcopy(layer), pickle.loads(pickle.dumps(layer)):
        assert (copied(xs)[0].numpy() == expected).all()
        copied.weight_hh_l0.assign(np.zeros((12, 3)))
        assert (copied(xs)[0].numpy() != expected).any()
    assert pickle.loads(pickle.dumps(plait.tanh)) is plait.tanh


def test_ops_have_their_signatures_and_docstrings():
    assert list(inspect.signature(plait.sum).parameters) == ["x", "axis", "keepdims"]
    assert "hyperbolic" in plait.tanh.__doc__


def test_ids_that_are_in_range_are_not_blamed_for_their_neighbours():
    table, ids = plait.Parameter(np.eye(3)), plait.tensor([1, 99])
    assert table[ids[:1]].numpy().tolist() == [[0, 1, 0]]
    with pytest.raises(IndexError, match="99"):
        table[ids[1:]]


MISTAKES = [
    (lambda x: x + plait.zeros(5), ValueError, r"\(2, 3\) and \(5,\)"),
    (lambda x: x @ x, ValueError, r"\(2, 3\) and \(2, 3\)"),
    (lambda x: nn.Linear(4, 2)(x), ValueError, r"size 4.*\(2, 3\)"),
    (lambda x: x.reshape(4, -1), ValueError, r"\(2, 3\) into \(4, -1\)"),
    (lambda x: x.reshape(-1, -1), ValueError, "cannot reshape"),
    (lambda x: plait.concat([x, x.T]), ValueError, r"\(2, 3\) and \(3, 2\)"),
    (lambda x: plait.stack([x, x[0]]), ValueError, r"\(2, 3\) and \(3,\)"),
    (lambda x: plait.add_n([x, x[:1]]), ValueError, r"\(2, 3\) and \(1, 3\)"),
    (lambda x: plait.stack([]), ValueError, "at least one"),
    (lambda x: plait.sum(x, 2), ValueError, r"axis 2 .* \(2, 3\)"),
    (lambda x: plait.max(x[:0], 0), ValueError, "at least one element"),
    (lambda x: plait.topk(x, 4), ValueError, r"top 4 .* \(2, 3\)"),
    (lambda x: plait.einsum("ij,jk", x, x), ValueError, r"3 and 2 for axis 'j'"),
    (lambda x: plait.einsum("ijk", x), ValueError, r"'ijk' .* \(2, 3\)"),
    (lambda x: plait.einsum("ij,jk", x), ValueError, "2 operands"),
    (lambda x: plait.einsum("ij->k", x), ValueError, "each letter"),
    (lambda x: plait.einsum("i..j", x), ValueError, "such as"),
    (lambda x: plait.einsum("ii", x[:1]), ValueError, "diagonal"),
    (lambda x: plait.take_along_axis(x, [0, 1]), ValueError, r"\(2, 3\) .* \(2,\)"),
    (lambda x: plait.take_along_axis(x, x), IndexError, "must be an integer"),
    (lambda x: plait.scatter_add(x, 0, [0], plait.ones(1, 2)), ValueError, r"\(1, 2\) .* \(2, 3\)"),
    (lambda x: plait.pad(x, (1, 1, 0, 0)), ValueError, "a pair"),
    (lambda x: plait.pad(x, -1), ValueError, "from 0 up"),
    (lambda x: plait.pad(x, 2, "reflect"), ValueError, "too short"),
    (lambda x: plait.pad(x, 1, "mirror"), ValueError, "mirror"),
    (lambda x: plait.pad(x[0], 1, constant_values=(1, 2)), ValueError, "one constant"),
    (lambda x: plait.cumsum(x, dim=0), TypeError, "write axis="),
    (lambda x: x.var(0, correction=1), TypeError, "write ddof="),
    (lambda x: plait.norm(x, "nuc"), ValueError, "nuc"),
    (lambda x: plait.norm(x, 2), ValueError, r"norm\(x.reshape\(-1\), 2\)"),
    (lambda x: plait.kl_div(x, x, reduction="batchmean"), ValueError, "number of rows"),
    (lambda x: plait.clamp(x, 0, 1), AttributeError, "write plait.clip"),
    (lambda x: plait.inv(x), ValueError, r"square .* \(2, 3\)"),
    (lambda x: plait.tril(x[0]), ValueError, r"matrix.* \(3,\)"),
    (lambda x: plait.diagonal(x, 0, 1, -1), ValueError, "different axes"),
    (lambda x: plait.arange(0, 3, 0), ValueError, "cannot be zero"),
    (lambda x: plait.transpose(x, (0, 0)), ValueError, "not an order"),
    (lambda x: x[2], IndexError, "index 2 .* size 2"),
    (lambda x: x[:, [0, -4]], IndexError, "index -4 .* size 3"),
    (lambda x: x[0, 0, 0], IndexError, "too many"),
    (lambda x: x[0.5], IndexError, "0.5"),
    (lambda x: x[x[0]], IndexError, "integer"),
    (lambda x: x[[True]], IndexError, r"mask of shape \(1,\)"),
    (lambda x: nn.Embedding(5, 2)(5), IndexError, "id 5 .* 5 rows"),
    (lambda x: nn.Embedding(5, 2)([1, -1]), IndexError, "id -1 .* 5 rows"),
    (lambda x: plait.cross_entropy(x, [0, 3]), IndexError, "label 3 .* 3 classes"),
    (lambda x: plait.cross_entropy(x[0], -1), IndexError, "label -1 .* 3 classes"),
    (lambda x: plait.cross_entropy(x, [0]), ValueError, r"\(2,\), not \(1,\)"),
    (lambda x: plait.cross_entropy(x, [0, 1], reduction="avg"), ValueError, "avg"),
    (lambda x: plait.squared_error(x[:, :1], x[:, 0]), ValueError, r"\(2, 1\) .* \(2,\)"),
    (lambda x: plait.max_pool2d(x[..., None], 3), ValueError, "too small"),
    (lambda x: plait.dropout(x, 1.5, training=True), ValueError, "1.5"),
    (lambda x: plait.zeros(-1), ValueError, "negative"),
    (lambda x: plait.tensor([2**24 + 1]), OverflowError, "16,777,216"),
    (lambda x: plait.tensor([2**20]) * 100, OverflowError, "16,777,216"),
    (lambda x: plait.tensor("text"), TypeError, "text"),
    (lambda x: plait.tensor([x, x]), TypeError, "plait.stack"),
    (lambda x: x + None, TypeError, "None"),
    (lambda x: x.item(), ValueError, r"\(2, 3\)"),
    (lambda x: x.backward(), ValueError, "one element"),
    (lambda x: x.detach().sum().backward(), RuntimeError, "no parameter"),
]


@pytest.mark.parametrize(("mistake", "error", "message"), MISTAKES, ids=[row[2] for row in MISTAKES])
def test_a_mistake_is_raised_at_its_line_and_names_both_sides(mistake, error, message):
    x = plait.tensor(np.ones((2, 3)), requires_grad=True)
    with pytest.raises(error, match=message):
        mistake(x)
    with plait.reference(), pytest.raises(error, match=message):
        mistake(x)


def test_a_long_sum_does_not_drift():
    assert plait.mean(plait.ones(3_000_000) * 0.1).item() == pytest.approx(0.1, rel=5e-5)


def test_large_counts_are_operands_like_any_floats():
    assert plait.log(np.array([20_000_000, 5])).numpy() == pytest.approx(np.log([20_000_000, 5]))


def test_ids_that_a_block_clips_are_in_range():
    table = plait.Parameter(np.arange(4.0))
    clipped = plait.block(lambda ids: table[plait.minimum(plait.maximum(ids, 0), 3)])
    assert clipped([-9, 2, 9]).numpy().tolist() == [0, 2, 3]
