"""The layers that PyTorch lacks, against their equations or brute force."""

import itertools

import numpy as np
import pytest

import plait
from comparing import assert_close, loss_of
from op_table import log_softmax, logsumexp, sigmoid
from plait import nn

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("cell", "equation"),
    [
        (nn.AdditiveCell, lambda h, u: h + np.tanh(u)),
        (nn.ForgetGateCell, lambda h, f, u: sigmoid(f) * h + (1 - sigmoid(f)) * np.tanh(u)),
        (nn.InputGateCell, lambda h, i, f, u: sigmoid(f) * h + sigmoid(i) * np.tanh(u)),
    ],
)
def test_cells_follow_their_equations_along_a_sequence(cell, equation):
    layer, xs = nn.Recurrent(cell, 3, 5, bidirectional=True), RANDOM.standard_normal((6, 3))
    halves = []
    for one, order in zip(layer.cells, (1, -1), strict=True):
        w, h, hs = one.state_dict(), np.zeros(5), []
        for x in xs[::order]:
            h = equation(h, *(w["weight_ih"] @ x + w["weight_hh"] @ h + w["bias_ih"] + w["bias_hh"]).reshape(-1, 5))
            hs.append(h)
        halves.append(np.stack(hs)[::order])
    ys, last = layer(xs)
    assert_close(ys, np.hstack(halves))
    assert_close(last, [halves[0][-1], halves[1][0]])


def test_recurrent_takes_a_users_cell():
    class Running(nn.Module):
        def __init__(self, input_size, hidden_size):
            self.size, self.project = hidden_size, nn.Linear(input_size, hidden_size)

        def initial_state(self):
            return plait.zeros(self.size), plait.zeros(1)

        def __call__(self, x, state):
            mean, count = state
            return mean + (self.project(x) - mean) / (count + 1), count + 1

    layer, xs = nn.Recurrent(Running, 3, 4), RANDOM.standard_normal((5, 3))
    ys, (_, count) = layer(xs)
    assert_close(ys[-1], layer.cells[0].project(xs.mean(0)))
    assert_close(layer(xs[2:], layer(xs[:2])[1])[0], ys[2:])
    assert count.item() == 5


def test_dropout_falls_between_layers_and_only_in_training():
    xs = plait.ones(4, 3)
    for layers, differs in (1, False), (2, True):
        lstm = nn.LSTM(3, 8, layers, dropout=0.5)
        assert (lstm(xs)[0].numpy() != lstm.eval()(xs)[0].numpy()).any() == differs
        assert (lstm(xs)[0].numpy() == lstm(xs)[0].numpy()).all()


def test_an_empty_sequence_gives_back_the_state():
    ys, h = nn.GRU(3, 4, 2)(plait.zeros(0, 3), plait.ones(2, 4))
    assert (ys.shape, h.numpy().tolist()) == ((0, 4), [[1] * 4] * 2)
    for mode in "mean", "sum", "max":
        assert nn.EmbeddingBag(5, 2, mode=mode)([]).numpy().tolist() == [0, 0]


def test_a_bag_can_weigh_its_rows():
    bag = nn.EmbeddingBag(5, 2, mode="sum")
    assert_close(bag([1, 4], per_sample_weights=[2.0, -1.0]), [0, 2, 0, 0, -1] @ bag.weight.numpy())


def test_recurrent_weights_can_start_orthogonal_or_as_the_identity():
    w = nn.RNNCell(2, 5, init="orthogonal").weight_hh.numpy()
    assert_close(w @ w.T, np.eye(5))
    assert_close(nn.RNN(2, 5, nonlinearity="relu", init="identity").weight_hh_l0, np.eye(5))


def test_a_stack_is_an_lstm_over_what_is_left_on_it():
    layer, lstm = nn.StackLSTM(3, 4), nn.LSTM(3, 4)
    lstm.load_state_dict({f"{key}_l0": value for key, value in layer.cell.state_dict().items()})
    a, b, c = map(plait.tensor, RANDOM.standard_normal((3, 3)))
    both = layer.empty().push(a).push(b)
    other = both.pop().push(c)
    assert (both.top is b, other.top is c, len(other), bool(layer.empty())) == (True, True, 2, False)
    assert_close(other.output, lstm(plait.stack([a, c]))[0][-1])
    with pytest.raises(IndexError, match="empty"):
        layer.empty().pop()


def test_the_recursive_cell_the_mlp_and_sequential_compose_linear_layers():
    cell, mlp, x = nn.RecursiveCell(3), nn.MLP([6, 4, 2], activation=plait.tanh), RANDOM.standard_normal(6)
    w = cell.state_dict() | mlp.state_dict()
    assert_close(cell(x[:3], x[3:]), np.tanh(w["compose.weight"] @ x + w["compose.bias"]))
    expected = w["layers.1.weight"] @ np.tanh(w["layers.0.weight"] @ x + w["layers.0.bias"]) + w["layers.1.bias"]
    sequential = nn.Sequential(mlp.layers[0], plait.tanh, mlp.layers[1])
    assert_close(mlp(x), expected)
    assert_close(sequential(x), expected)
    assert list(sequential.state_dict()) == ["0.weight", "0.bias", "2.weight", "2.bias"]


def test_additive_attention():
    attention, query, keys = nn.AdditiveAttention(3, 4, 5), RANDOM.standard_normal(3), RANDOM.standard_normal((6, 4))
    w = attention.state_dict()
    scores = np.tanh(w["from_query.weight"] @ query + keys @ w["from_key.weight"].T + w["from_key.bias"]) @ w["v"]
    weights = np.exp(log_softmax(scores))
    assert_close(attention(query, keys)[1], weights)
    assert_close(attention(query[None], keys, projected=attention.project(keys))[0], [weights @ keys])


def test_biaffine():
    xs, ys = RANDOM.standard_normal((4, 3)), RANDOM.standard_normal((4, 5))
    for outputs in None, 2:
        layer = nn.Biaffine(3, 5, outputs)
        expected = np.einsum("ia,oab,jb->ijo", np.c_[xs, np.ones(4)], layer.weight.numpy(), np.c_[ys, np.ones(4)])
        expected = expected if outputs else expected[..., 0]
        assert_close(layer(xs, ys[:3]), expected[:, :3])
        assert_close(layer.paired(xs, ys), expected[range(4), range(4)])


@pytest.mark.parametrize("forbid", [False, True])
def test_the_crf_agrees_with_brute_force(forbid):
    crf = nn.CRF(3)
    w = {key: RANDOM.standard_normal(value.shape) for key, value in crf.state_dict().items()}
    if forbid:
        w["transitions"][:, 2] = w["start_transitions"][1] = -np.inf
    crf.load_state_dict(w)
    sentences = [plait.tensor(RANDOM.standard_normal((n, 3)), requires_grad=True) for n in (1, 2, 5, 4)]
    gold = [[2, 0, 1, 1, 0][: len(x)] for x in sentences]
    losses = list(map(crf.loss, sentences, gold))
    for x, tags, loss, best in zip(sentences, gold, losses, plait.map(crf.decode, sentences), strict=True):
        scores = {
            path: w["start_transitions"][path[0]] + w["end_transitions"][path[-1]]
            + x.numpy()[range(len(path)), path].sum() + w["transitions"][path[:-1], path[1:]].sum()
            for path in itertools.product(range(3), repeat=len(x))
        }  # fmt: skip
        assert loss.item() == pytest.approx(logsumexp(list(scores.values())) - scores[tuple(tags)], abs=1e-5)
        assert tuple(best) == max(scores, key=scores.get)
    loss_of(losses).backward()
    native = [p.grad for p in crf.parameters()]
    with plait.reference():
        (-loss_of(list(map(crf, sentences, gold)))).backward()
    assert all(
        np.abs(g).max() > 0.01 > 1000 * np.abs(p.grad).max() for g, p in zip(native, crf.parameters(), strict=True)
    )
    plait.check_gradients(lambda: crf(sentences[2], gold[2]), [sentences[2], *crf.parameters()])
    assert (crf(plait.zeros(0, 3), []).item(), crf.decode(plait.zeros(0, 3))) == (0, [])


@pytest.mark.parametrize("length_penalty", [0, 1])
def test_a_wide_beam_is_exhaustive_and_a_narrow_one_greedy(length_penalty):
    table = log_softmax(RANDOM.standard_normal((4, 3, 3)))  # by position and last token; 0 starts and ends
    weights = plait.Parameter(table)

    def search(beam_size):
        step = lambda position, token: (position + 1, weights[position, token])  # noqa: E731
        return nn.beam_search(step, 0, start=0, end=0, beam_size=beam_size, max_length=4, length_penalty=length_penalty)

    def score(tokens):
        return table[range(len(tokens) + 1), [0, *tokens], [*tokens, 0]].sum() / (len(tokens) + 1) ** length_penalty

    greedy = [0]
    for position in range(4):
        greedy.append(int(table[position, greedy[-1]].argmax()))
    wide, narrow = plait.map(search, [100, 1])
    everything = sorted(
        (list(t) for n in range(4) for t in itertools.product([1, 2], repeat=n)), key=score, reverse=True
    )
    assert [h.tokens for h in wide if h.ended] == everything
    assert wide[0].score == pytest.approx(score(everything[0]))
    assert narrow[0].tokens == list(itertools.takewhile(bool, greedy[1:]))


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.RMSNorm(4),
        lambda: nn.GroupNorm(2, 4),
        lambda: nn.BatchNorm(4).eval(),
        lambda: nn.RotaryEmbedding(4),
        lambda: nn.GroupedQueryAttention(4, 2, 1, rotary=nn.RotaryEmbedding(2)),
        lambda: nn.Conv1d(4, 6, 3, dilation=2, groups=2),
        lambda: nn.Conv1d(4, 4, 3, groups=4),
        lambda: nn.ConvTranspose1d(4, 6, 3, stride=2, padding=1, groups=2),
    ],
)
def test_sequences_of_all_lengths_share_their_steps(make):
    layer = make()

    def steps(lengths):
        xs = [plait.tensor(np.ones((length, 4))) for length in lengths]
        with plait.profile() as profile:
            outputs = [layer(x) for x in xs]
            outputs[0].numpy()
        return profile.steps

    assert steps(range(5, 12)) <= 2  # one may be for the weights
