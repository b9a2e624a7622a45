"""Modules and optimisers as holders of state."""

import numpy as np
import pytest

import plait
from plait import nn, optim


class Network(nn.Module):
    def __init__(self):
        self.embed = nn.Embedding(5, 2)
        self.heads = {"tags": [nn.Linear(2, 5), nn.Dropout()], "size": 3}
        self.heads["tags"][0].weight = self.embed.weight
        self.heads["tags"][0].owner = self
        self.scale = plait.Parameter(1.0)

    def forward(self, word):
        return self.heads["tags"][0](self.embed(word)) * self.scale


def test_parameters_are_found_once_wherever_they_are():
    network = Network()
    assert list(network.state_dict()) == ["scale", "embed.weight", "heads.tags.0.weight", "heads.tags.0.bias"]
    assert [name for name, _ in network.named_parameters()] == ["scale", "embed.weight", "heads.tags.0.bias"]
    assert not network.eval().heads["tags"][1].training
    assert Network().training


def test_weights_that_do_not_fit_change_nothing():
    layer = nn.Linear(2, 1)
    before = layer.weight.numpy()
    with pytest.raises(ValueError, match=r"bias has shape \(1,\), but .* \(2,\)"):
        layer.load_state_dict({"weight": np.zeros((1, 2)), "bias": np.zeros(2)})
    with pytest.raises(ValueError, match=r"missing=\['bias'\], unexpected=\['b'\]"):
        layer.load_state_dict({"weight": np.zeros((1, 2)), "b": np.zeros(1)})
    assert (layer.weight.numpy() == before).all()


def train(network, optimizer, words):
    for word in words:
        plait.cross_entropy(network(word), 1).backward()
        optimizer.step()
    return [p.numpy().tobytes() for p in network.parameters()]


@pytest.mark.parametrize("make", [lambda ps: optim.SGD(ps, 0.1, 0.9), optim.Adagrad, optim.Adam, optim.AdamW])
def test_training_goes_on_exactly_from_saved_state(make):
    network, other = Network(), Network()
    optimizer, other_optimizer = make(network.parameters()), make(other.parameters())
    optimizer.lr = 0.05
    train(network, optimizer, [0, 1, 2])
    other.load_state_dict(network.state_dict())
    other_optimizer.load_state_dict(optimizer.state_dict())
    assert train(network, optimizer, [3, 0]) == train(other, other_optimizer, [3, 0])
    with pytest.raises(ValueError, match="does not fit"):
        make(network.parameters()[1:]).load_state_dict(optimizer.state_dict())


def test_frozen_and_unused_parameters_and_sparse_rows_are_left_alone():
    frozen, table, unused = nn.Embedding.from_pretrained(np.ones((3, 2))), nn.Embedding(3, 2), nn.Linear(1, 1)
    table.sparse = True
    parameters = [frozen.weight, table.weight, unused.weight]
    before, optimizer = [p.numpy() for p in parameters], optim.AdamW(parameters, weight_decay=0.5, l1=0.1)
    plait.sum(frozen(0) * table(2)).backward()
    optimizer.zero_grad()
    plait.sum(frozen(0) * table(1)).backward()
    optimizer.step()
    changed = [(p.numpy() != old).any(axis=1).tolist() for p, old in zip(parameters, before, strict=True)]
    assert changed == [[False] * 3, [False, True, False], [False]]
    assert table.weight.grad is None


def test_the_seed_fixes_the_initial_weights():
    def weights(seed):
        plait.seed(seed)
        return nn.GRU(2, 3).weight_hh_l0.numpy().tobytes()

    assert weights(1) == weights(1) != weights(2)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: optim.Adam([]), "at least one"),
        (lambda: optim.Adam([nn.Linear(1, 1)]), "Linear"),
        (lambda: optim.SGD(nn.Linear(1, 1).parameters(), lr=-1), "lr cannot be -1"),
        (lambda: nn.Linear(0, 3), "positive"),
        (lambda: nn.LSTM(3, 4)(plait.ones(2, 5, 3)), r"\[length, 3\], but found \(2, 5, 3\)"),
        (lambda: nn.GRU(3, 4)(plait.ones(2, 3), plait.ones(4)), r"\(1, 4\).*\(4,\)"),
        (lambda: nn.Conv2d(3, 4, 2)(plait.ones(3, 8, 8)), r"3 channels on the last axis"),
        (lambda: nn.MultiheadAttention(10, 3), "multiple"),
        (lambda: plait.set_threads(0), "from 1"),
    ],
)
def test_a_mistake_says_what_was_expected(mistake, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mistake()
