"""`plait.grad`."""

import contextlib

import numpy as np
import pytest

import plait
from comparing import assert_close
from plait import _core, nn

either_executor = pytest.mark.parametrize("executor", [contextlib.nullcontext, plait.reference])


@either_executor
def test_grad_gives_the_gradients_of_parameters_and_of_tensors_on_the_way(executor):
    w = plait.Parameter([1.0, 2.0])
    with executor():
        x = plait.tensor([3.0, 4.0], requires_grad=True)
        h = w * x
        first = h[0]
        loss = plait.sum(h * h) + 5 * first
        gradients = plait.grad(loss, [w, x, h, first, loss, w])
        assert [g.numpy().tolist() for g in gradients] == [[33, 64], [11, 32], [11, 16], 5, 1, [33, 64]]
        assert not any(g.requires_grad for g in gradients)
        assert w.grad is x.grad is None
        assert plait.grad(h, x, [1, -1])[0].numpy().tolist() == [1, -2]
        loss.backward()
    assert w.grad.tolist() == [33, 64]


def test_grad_goes_on_from_the_reference_executor_into_the_core():
    w = plait.Parameter([1.0, 2.0])
    h = w * w
    with plait.reference():
        assert [g.numpy().tolist() for g in plait.grad(plait.sum(h * w + h), [w, h])] == [[5, 16], [2, 3]]


def test_grad_leaves_what_has_gathered_as_it_was():
    table, encoder = nn.Embedding(9, 4), nn.LSTM(4, 3)
    parameters = [table.weight, *encoder.parameters()]

    def loss_of(sentences):
        return plait.add_n([plait.sum(encoder(table(words))[0]) for words in sentences])

    loss_of([[1, 2]]).backward()
    before, form = [p.grad for p in parameters], _core.gradient_form(table.weight)
    loss = loss_of([[3, 1, 3], [8]])
    gradients = plait.grad(loss, parameters)
    for parameter, gradient in zip(parameters, before, strict=True):
        np.testing.assert_array_equal(parameter.grad, gradient)
    assert _core.gradient_form(table.weight) == form
    loss.backward()
    for parameter, old, new in zip(parameters, before, gradients, strict=True):
        assert_close(parameter.grad, old + new.numpy())


def test_grad_under_map_gives_each_example_its_own():
    w = plait.Parameter([1.0, 2.0])
    gradients = plait.map(lambda x: plait.grad(plait.sum(w * x), w)[0].numpy().tolist(), [[1.0, 2.0], [3.0, 4.0]])
    assert gradients == [[1, 2], [3, 4]]


def test_grad_does_not_pass_off_a_sum_of_gradients_as_one():
    table = nn.Embedding(3, 2)
    first, second = table(1), table(1)
    with pytest.raises(RuntimeError, match="unbatched"):
        plait.grad(plait.sum(first + 2 * second), first)
    assert table.weight.grad is None
    with plait.unbatched():
        first, second = table(1), table(1)
    assert [g.numpy().tolist() for g in plait.grad(plait.sum(first + 2 * second), [first, second])] == [[1, 1], [2, 2]]


def test_grad_does_not_leave_out_what_stays_inside_a_block():
    @plait.block
    def both(x):
        h = x * 2
        return h, h * 3

    x = plait.tensor(1.0, requires_grad=True)
    h, y = both(x)
    assert plait.grad(h * 5, h)[0].item() == plait.grad(y * 5, y)[0].item() == 5
    for loss in y, y + h:
        with pytest.raises(RuntimeError, match="outside the block"):
            plait.grad(loss, h)
    with plait.reference():
        h, y = both(x)
        assert plait.grad(y + h, h)[0].item() == 4


@either_executor
def test_grad_names_what_has_no_gradient(executor):
    w, unused = plait.Parameter([1.0, 2.0]), plait.Parameter(1.0)
    with executor():
        loss = plait.sum(w)
        assert plait.grad(loss, [unused, w], allow_unused=True)[0] is None
        for mistake, error, message in [
            (lambda: plait.grad(loss, [w, unused]), RuntimeError, "input 1"),
            (lambda: plait.grad(loss, plait.ones(2)), RuntimeError, "input 0 has no gradient"),
            (lambda: plait.grad(loss.detach(), w), RuntimeError, "the output has no gradient"),
            (lambda: plait.grad(loss, [1.0]), TypeError, "float"),
            (lambda: plait.grad(w * 2, w), ValueError, "sum it first"),
            (lambda: plait.grad(w * 2, w, [1.0]), ValueError, r"\(2,\) .* \(1,\)"),
            (lambda: plait.block(lambda x: plait.grad(plait.sum(x), x))(w), RuntimeError, "inside a block"),
        ]:
            with pytest.raises(error, match=message):
                mistake()


def test_work_on_weights_that_was_written_twice_is_not_given_the_sum_of_both_gradients():
    w = plait.Parameter(np.ones((1, 2)))
    once = w.T
    assert plait.grad(plait.sum(once * 3), once)[0].numpy().tolist() == [[3], [3]]
    loss = plait.sum(once * 3 + w.T * 5)
    with pytest.raises(RuntimeError, match="write it once"):
        plait.grad(loss, once)
    assert plait.grad(loss, w)[0].numpy().tolist() == [[8, 8]]
