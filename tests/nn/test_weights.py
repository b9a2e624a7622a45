"""Changing, initialising, saving and loading weights."""

import operator

import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch

import plait
from comparing import assert_close
from plait import nn

IN_PLACE = [operator.iadd, operator.isub, operator.imul, operator.itruediv, operator.ipow, operator.imatmul]


@pytest.mark.parametrize(
    "function",
    [
        np.linalg.norm, np.var, np.sum, np.asarray, lambda p: np.clip(p, 0, 9), lambda p: np.dot(np.ones(3), p),
        lambda p: np.array([p[0], p[1]]), lambda p: np.stack([p.detach(), 2 * p]),
    ],
)  # fmt: skip
def test_numpy_refuses_to_drop_a_gradient(function):
    with pytest.raises(RuntimeError, match=r"would drop the gradient.*tensor.numpy\(\)"):
        function(plait.Parameter([3.0, 4.0, 0.0]))


def test_numpy_takes_what_has_no_gradient_to_lose():
    p = plait.Parameter([3.0, 4.0, 0.0])
    with plait.no_grad():
        assert np.linalg.norm(p) == 5
    assert np.linalg.norm(p.detach()) == 5
    assert np.array_equal(p, plait.Parameter(p)) and np.array_equal(p.detach(), plait.tensor(p, requires_grad=True))
    assert np.argmax(p) == 1 and np.shape(p) == (3,)


@pytest.mark.parametrize("change", IN_PLACE)
def test_a_parameter_changes_in_place_under_no_grad(change):
    start, other = np.array([[1.0, 2], [3, 4]]), np.array([[2.0, 1], [1, 3]])
    p = plait.Parameter(start)
    earlier = p + 0
    with pytest.raises(RuntimeError, match=r"under plait\.no_grad"):
        change(p, other)
    with plait.no_grad():
        assert change(p, plait.tensor(other)) is p
        with pytest.raises(RuntimeError, match=r"make it a plait\.Parameter"):
            change(plait.tensor(start, requires_grad=True), other)
    assert change(earlier, other) is not earlier
    assert_close(earlier, start)
    assert_close(p, change(start, other))
    assert p.requires_grad


def test_a_layer_follows_changes_in_place():
    layer, x = nn.Linear(3, 2), plait.ones(3)
    before = layer(x).numpy()
    with plait.no_grad():
        for p in layer.parameters():
            p *= 0.5
        layer.weight *= 0.5
        layer.bias[:] = layer.bias / 2
        assert_close(layer(x), before / 4)
        layer.weight[plait.tensor([1]), 1:] += 2
        assert_close(layer(x), before / 4 + [0, 4])
        layer.weight[layer.weight < 1] = 0
    assert (layer.weight.numpy() > 0).tolist() == [[False] * 3, [False, True, True]]
    assert list(layer.state_dict()) == ["weight", "bias"]


def test_a_change_that_would_be_lost_is_refused():
    layer, frozen = nn.Linear(2, 2), plait.Parameter([1.0, 1.0], requires_grad=False)
    layer.scales = [plait.Parameter(1.0)]
    frozen *= 2
    assert frozen.numpy().tolist() == [2, 2]
    with pytest.raises(RuntimeError, match="no gradient can pass"):
        frozen += layer.bias
    with pytest.raises(RuntimeError, match="no gradient can pass"):
        layer.bias[0] = 0
    with pytest.raises(RuntimeError, match="block or scan cannot change"):
        plait.block(lambda x: operator.iadd(frozen, x))(plait.ones(2))
    with pytest.raises(TypeError, match=r"Linear\.weight is a Parameter.*assign"):
        layer.weight = layer.weight * 0.5
    with pytest.raises(TypeError, match=r"Linear\.scales\[0\] is a Parameter"):
        layer.scales = [scale * 2 for scale in layer.scales]


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("constant_", {"val": 3}), ("zeros_", {}), ("ones_", {}), ("uniform_", {"a": -1, "b": 3}),
        ("normal_", {"mean": 1, "std": 2}), ("trunc_normal_", {"std": 2, "a": 1, "b": 4}),
        ("xavier_uniform_", {"gain": 2}),
        ("xavier_normal_", {}), ("kaiming_uniform_", {"a": 5**0.5}), ("orthogonal_", {"gain": 3}),
        ("kaiming_normal_", {"mode": "fan_out", "nonlinearity": "tanh"}),
    ],
)  # fmt: skip
def test_initial_weights_are_distributed_as_in_pytorch(name, settings):
    torch.manual_seed(0)
    ours = getattr(nn.init, name)(plait.Parameter(np.full((200, 60, 5), 7)), **settings).numpy()
    theirs = getattr(torch.nn.init, name)(torch.empty(200, 60, 5), **settings).numpy()
    shares = [0.02, 0.2, 0.5, 0.8, 0.98]
    np.testing.assert_allclose(np.quantile(ours, shares), np.quantile(theirs, shares), atol=0.05 * theirs.std())


@pytest.mark.parametrize("shape", [(3, 5), (5, 3)])
def test_orthogonal_and_identity_weights(shape):
    network = nn.Sequential(nn.Linear(*shape), nn.Dropout())
    network.apply(lambda layer: isinstance(layer, nn.Linear) and nn.init.orthogonal_(layer.weight))
    assert network.modules() == [network, network[0], network[1]]
    assert_close(np.linalg.svd(network[0].weight.numpy())[1], np.ones(3))
    assert_close(nn.init.eye_(network[0].weight), torch.nn.init.eye_(torch.empty(shape[::-1])))
    with pytest.raises(TypeError, match="whole Parameter"):
        nn.init.zeros_(network[0].weight[0])


def network(library=nn, tied=True):
    norm = nn.BatchNorm if library is nn else library.BatchNorm1d
    layers = library.Sequential(library.Embedding(5, 3), norm(3), library.Linear(3, 5))
    if tied:
        layers[2].weight = layers[0].weight
    return layers


def assert_same_weights(module, expected):
    for key, weights in module.state_dict().items():
        assert np.array_equal(weights, expected[key]), key


def test_weights_are_saved_once_and_read_by_pytorch(tmp_path):
    ours, path = network(), tmp_path / "weights.safetensors"
    ours([0, 1, 2])
    plait.save_weights(ours, path)
    assert set(safetensors.numpy.load_file(path)) == ours.state_dict().keys() - {"2.weight"}
    for other in network(), network(tied=False):
        plait.load_weights(other, path)
        assert_same_weights(other, ours.state_dict())
    safetensors.torch.load_model(theirs := network(torch.nn), path)
    assert_same_weights(theirs, ours.state_dict())


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_weights_from_pytorch_are_read(tmp_path, dtype):
    ours, theirs = network(), network(torch.nn).to(dtype)
    safetensors.torch.save_model(theirs, tmp_path / "weights")
    plait.load_weights(ours, tmp_path / "weights")
    assert_same_weights(ours, theirs.float().state_dict())


def test_a_failure_leaves_the_file_and_the_module_as_they_were(tmp_path, monkeypatch):
    path, tied = tmp_path / "weights", network()
    plait.save_weights(network(tied=False), path)
    saved, weights = path.read_bytes(), tied.state_dict()

    def fail(arrays, draft, metadata):
        draft.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(safetensors.numpy, "save_file", fail)
    with pytest.raises(OSError, match="No space"):
        plait.save_weights(tied, path)
    assert path.read_bytes() == saved and list(tmp_path.iterdir()) == [path]
    with pytest.raises(plait.InputError, match="differ, but this Sequential ties them"):
        plait.load_weights(tied, path)
    with pytest.raises(plait.InputError, match="do not fit this Linear"):
        plait.load_weights(nn.Linear(3, 5), path)
    path.write_bytes(saved[:-4])
    with pytest.raises(plait.InputError, match="cut short"):
        plait.load_weights(tied, path)
    assert_same_weights(tied, weights)
