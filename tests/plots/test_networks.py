"""Pictures of graphs and gradients show the true numbers, and leave the network as it was."""

import numpy as np
import pytest
import torch

import plait
from plait import nn, optim, plots
from plait._engine.runtime.inspection import all_gradients, ancestry, key_of


def texts(figure):
    return [text.get_text() for text in figure.axes[0].texts]


def test_the_graph_has_each_value_and_gradient():
    a, b = plait.tensor(2.0, requires_grad=True), plait.tensor(1.0, requires_grad=True)
    c, d = a + b, b + 1
    e = c * d
    figure = plots.graph(e, {"a": a, "b": b, "c": c, "d": d, "e": e})
    assert texts(figure) == [
        "a\nvalue 2\ngradient 2",
        "b\nvalue 1\ngradient 5",
        "c = add\nvalue 3\ngradient 2",
        "d = add\nvalue 2\ngradient 3",
        "e = multiply\nvalue 6\ngradient 1",
    ]
    assert len(figure.axes[0].patches) == 2 * 5  # An arrow is a curve and a head.
    assert a.grad is None


def test_gradients_within_the_graph_are_pytorchs():
    cell, torch_cell, xs = nn.LSTMCell(3, 4), torch.nn.LSTMCell(3, 4), np.random.default_rng(0).normal(size=(4, 3))
    torch_cell.load_state_dict({name: torch.tensor(array) for name, array in cell.state_dict().items()})
    ours, theirs = [None], [None]
    for x in xs:
        ours.append(cell(plait.tensor(x), ours[-1]))
        theirs.append(torch_cell(torch.tensor(x, dtype=torch.float32), theirs[-1]))
    loss = plait.sum(ours[-1][0] ** 2)
    found = all_gradients(loss, ancestry([loss]))
    expected = torch.autograd.grad((theirs[-1][0] ** 2).sum(), [h for h, _ in theirs[1:]] + [torch_cell.weight_hh])
    for tensor, gradient in zip([h for h, _ in ours[1:]] + [cell.weight_hh], expected, strict=True):
        assert found[key_of(tensor)].first == pytest.approx(gradient.flatten()[:4].tolist(), abs=1e-6)
        assert found[key_of(tensor)].norm == pytest.approx(gradient.norm().item(), abs=1e-6)


def test_drawing_between_backward_and_step_changes_no_update():
    def trained(draws):
        plait.seed(0)
        embed, cell = nn.Embedding(9, 3), nn.GRUCell(3, 4)
        optimizer = optim.Adam([*embed.parameters(), *cell.parameters()])
        for word in 1, 2, 3:
            (loss := plait.sum(cell(embed(word)))).backward()
            if draws:
                plots.graph(loss + plait.sum(embed(7)), cell)
                plots.gradient_flow(cell, np.ones((3, 3)))
                plots.excitation(lambda picture: cell(picture[0, 0]), [1, 1, 3])
            optimizer.step()
        return embed.state_dict() | cell.state_dict()

    np.testing.assert_equal(trained(draws=True), trained(draws=False))


def test_a_large_graph_is_summarised():
    x = plait.tensor([0.5, 1.0], requires_grad=True)
    for _ in range(50_000):
        x = plait.tanh(x * 2)
    figure = plots.graph(x)
    assert "100,001 nodes" in figure.get_suptitle()
    assert {text.partition("\n")[0] for text in texts(figure)} == {"tanh × 50,000", "multiply × 50,000", "input × 1"}


def test_a_graph_is_laid_out_downwards_with_no_other_program(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    x = plait.tensor(1.0, requires_grad=True)
    boxes = plots.graph(plait.exp(plait.tanh(x)), {"x": x}).axes[0].texts
    from_the_top = sorted(boxes, key=lambda box: box.get_position()[1])
    assert [box.get_text().split()[0] for box in from_the_top] == ["x", "tanh", "exp"]
    assert len({box.get_position() for box in boxes}) == 3


def test_the_weave_has_the_steps_that_ran():
    def chain(length):
        x = plait.tensor([1.0, 2.0], requires_grad=True)
        for _ in range(length):
            x = plait.tanh(x)
        return plait.sum(x)

    with plait.profile() as profile:
        losses = [chain(3), chain(1)]
    figure = plots.weave(losses)
    tanhs, sums = (marks.get_offsets().tolist() for marks in figure.axes[0].collections[:4:2])
    assert sorted(tanhs) == [[1, 1], [1, 2], [2, 1], [3, 1]] and sorted(sums) == [[4, 1], [4, 2]]
    assert figure.get_suptitle().endswith(f"{profile.nodes} nodes in {profile.steps} steps")
    with plait.unbatched():
        assert plots.weave([chain(3), chain(1)]).get_suptitle().endswith("6 nodes in 6 steps")


@pytest.mark.parametrize("nonlinearity", ["tanh", "relu"])
@pytest.mark.parametrize("scale", [0.3, 1, 4])
def test_gradient_norms_stay_under_the_bound(nonlinearity, scale):
    plait.seed(0)
    cell = nn.RNNCell(3, 12, nonlinearity=nonlinearity)
    cell.weight_hh.assign(scale * cell.weight_hh.numpy())
    norms, bound = (
        line.get_ydata() for line in plots.gradient_flow(cell, np.sin(np.arange(90)).reshape(30, 3)).axes[0].lines
    )
    assert bound == pytest.approx(np.linalg.svd(cell.weight_hh.numpy().astype(float))[1][0] ** np.arange(31))
    assert np.all(norms <= bound * (1 + 1e-5)) and norms[1] > bound[1] / 10


def test_the_bound_of_a_sigmoid_cell_is_reached_where_it_is_steepest():
    weights = plait.tensor(2 * np.eye(3))
    figure = plots.gradient_flow(
        lambda x, h: plait.sigmoid(weights @ h + x), -np.ones((9, 3)), np.full(3, 0.5), recurrent=weights, gamma=0.25
    )
    norms, bound = (line.get_ydata() for line in figure.axes[0].lines)
    assert norms == pytest.approx(0.5 ** np.arange(10), rel=1e-4) and bound == pytest.approx(norms, rel=1e-4)


def test_the_flow_of_an_lstm_is_the_norm_of_pytorchs_jacobian():
    cell, torch_cell, xs = nn.LSTMCell(2, 3), torch.nn.LSTMCell(2, 3), torch.linspace(-2, 2, 10).reshape(5, 2)
    torch_cell.load_state_dict({name: torch.tensor(array) for name, array in cell.state_dict().items()})

    def run(state, inputs):
        for x in inputs:
            state = torch.cat(torch_cell(x, state.chunk(2)))
        return state

    jacobians = [torch.func.jacrev(run)(run(torch.zeros(6), xs[:k]), xs[k:]) for k in range(5, -1, -1)]
    expected = [torch.linalg.matrix_norm(jacobian, 2).item() for jacobian in jacobians]
    with plait.no_grad():
        [line] = plots.gradient_flow(cell, xs.numpy()).axes[0].lines
    assert line.get_ydata() == pytest.approx(expected, rel=1e-4)
