"""A repeated lookup, and a repeated call on looked-up rows, are computed once. Only the speed shows it."""

import threading

import numpy as np
import pytest

import plait
from comparing import assert_close, loss_of, take_gradients
from plait import nn
from plait._engine.runtime.inspection import key_of


def test_repeats_give_the_values_and_gradients_of_separate_calls():
    words, letters = nn.Embedding(5, 4), nn.Embedding(3, 4)
    cell, spell = nn.BinaryTreeLSTMCell(4, 3), nn.LSTM(4, 3)
    parameters = [p for module in (words, letters, cell, spell) for p in module.parameters()]
    random = np.random.default_rng(0)
    ids, spellings = random.integers(5, size=40).tolist(), [random.integers(2, size=n % 4).tolist() for n in range(40)]

    def run():
        leaves = [cell.leaf(words(word))[n % 2] for n, word in enumerate(ids)]
        outputs = leaves + [spell(letters(spelling))[1][0] for spelling in spellings]
        loss_of(outputs).backward()
        return outputs, take_gradients(parameters)

    outputs, gradients = run()
    with plait.reference():
        expected = run()
    assert len({key_of(output)[0] for output in outputs}) <= 5 + 15
    for found, wanted in zip([*outputs, *gradients], [*expected[0], *expected[1]], strict=True):
        assert_close(found, wanted)


def test_every_repeat_is_found_so_that_runs_repeat():
    embed = nn.Embedding(20_000, 1)
    rows = [embed(word % 20_000) for word in range(40_000)]
    assert list(map(key_of, rows[:20_000])) == list(map(key_of, rows[20_000:]))


def test_a_profile_counts_repeats_as_they_were_written():
    embed = nn.Embedding(3, 2)
    with plait.profile() as taken:
        rows = [plait.tanh(embed(1)) for _ in range(7)]
    assert (taken.nodes, taken.steps, len(set(map(key_of, rows)))) == (14, 2, 1)


def test_calls_that_differ_in_anything_are_no_repeats():
    embed, other = nn.Embedding(3, 50), nn.Embedding(3, 50)
    row = embed(1)
    with plait.no_grad():
        constant = embed(1)
    with plait.unbatched():
        alone = embed(1)
    elsewhere = []
    thread = threading.Thread(target=lambda: elsewhere.append(embed(1)))
    thread.start()
    thread.join()
    embed.weight.requires_grad = False
    tensors = [row, constant, alone, *elsewhere, embed(1), embed(2), other(1), row * 2, row * 3]
    tensors += [embed([1, 2]), embed([2, 1]), embed(np.array([[1, 2, 1, 2]])), embed(np.array([[1, 2], [1, 2]]))]
    tensors += [plait.dropout(row, training=True) for _ in range(2)]
    assert len(set(map(key_of, tensors))) == len(tensors)


def test_a_lookup_after_an_update_sees_the_new_weights():
    embed = nn.Embedding.from_pretrained(np.zeros((2, 1)))
    before = embed(1)
    embed.weight.assign(np.ones((2, 1)))
    assert (before.item(), embed(1).item()) == (0, 1)


def test_a_repeat_that_has_died_is_not_found():
    embed = nn.Embedding.from_pretrained(np.arange(9.0)[:, None])
    for word in range(9):
        embed(word)
    assert [row.item() for row in [embed(word) for word in reversed(range(9))]] == list(reversed(range(9)))


def test_a_custom_op_runs_for_every_call():
    calls = []
    counted = plait.custom_op(lambda x: calls.append(x) or x, lambda g, y, x: g)
    embed = nn.Embedding(3, 2)
    counted(embed(0)).numpy()
    calls.clear()
    assert plait.add_n([counted(embed(1)) for _ in range(3)]).numpy() == pytest.approx(3 * embed(1).numpy())
    assert len(calls) == 3
