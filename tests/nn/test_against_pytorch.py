"""Each layer that PyTorch has too takes its weights, and agrees with it on a ragged batch."""

import numpy as np
import pytest
import torch

import plait
from comparing import assert_close, flat, loss_of, weights_for
from plait import nn, optim

LENGTHS = [5, 9, 4, 12]


def channels_first(layer, x):
    axis = -layer.weight.dim() + 1 if hasattr(layer, "weight") else -2 if "1d" in type(layer).__name__ else -3
    return layer(x.movedim(-1, axis)).movedim(axis, -1)


def as_a_batch(layer, x):
    return layer(x.movedim(-1, 0)[None])[0].movedim(0, -1)


def causal(n):
    return torch.ones(n, n, dtype=torch.bool).triu(1)


def layer(name, *args, inputs, ours=None, theirs=None, **kwargs):
    return pytest.param(name, args, kwargs, inputs, ours, theirs, id=f"{name}{args}{kwargs or ''}{inputs}")


def with_pair(layer, x, h, c):
    return layer(x, (h, c))


LAYERS = [
    layer("Linear", 13, 7, inputs=[("n", 13)]),
    layer("Linear", 13, 7, bias=False, inputs=[("n", 2, 13)]),
    layer("LayerNorm", 13, inputs=[("n", 13)]),
    layer("LayerNorm", (3, 5), eps=0.1, bias=False, inputs=[("n", 3, 5)]),
    layer("LayerNorm", (3, 5), 0.1, False, inputs=[("n", 3, 5)]),
    layer("RMSNorm", 13, inputs=[("n", 13)]),
    layer("RMSNorm", (3, 5), 0.1, False, inputs=[("n", 3, 5)]),
    layer("GroupNorm", 3, 18, inputs=[("n", 18)], theirs=as_a_batch),
    layer("GroupNorm", 2, 6, 0.1, False, inputs=[("n", 3, 6)], theirs=as_a_batch),
    layer("GroupNorm", 2, 10, inputs=[(10,)], theirs=as_a_batch),
    layer("GroupNorm", 5, 5, inputs=[("n", 3, 2, 5)], theirs=lambda f, x: f(x.movedim(-1, 1)).movedim(1, -1)),
    layer("Embedding", 11, 7, inputs=["ids"]),
    layer("Embedding", 11, 7, padding_idx=-2, inputs=["ids"]),
    *(
        layer("EmbeddingBag", 11, 7, mode=mode, inputs=["ids"], theirs=lambda bag, ids: bag(ids[None])[0])
        for mode in ("mean", "sum", "max")
    ),
    layer("RNNCell", 13, 7, inputs=[(13,), (7,)]),
    layer("RNNCell", 13, 7, nonlinearity="relu", inputs=[("n", 13)]),
    layer("GRUCell", 13, 7, inputs=[("n", 13), ("n", 7)]),
    layer("LSTMCell", 13, 7, bias=False, inputs=[(13,)]),
    layer("LSTMCell", 13, 7, inputs=[(13,), (7,), (7,)], ours=with_pair, theirs=with_pair),
    *(layer(name, 13, 17, inputs=[("n", 13)]) for name in ("RNN", "LSTM", "GRU")),
    *(layer(name, 5, 7, 2, bidirectional=True, inputs=[("n", 5), (4, 7)]) for name in ("RNN", "GRU")),
    layer("LSTM", 5, 7, 3, bidirectional=True, inputs=[("n", 5), (6, 7), (6, 7)], ours=with_pair, theirs=with_pair),
    layer("Conv1d", 13, 7, 3, inputs=[("n", 13)], theirs=channels_first),
    layer("Conv1d", 13, 7, 4, padding=3, inputs=[("n", 13)], theirs=channels_first),
    layer("Conv1d", 13, 7, 3, padding="same", dilation=2, bias=False, inputs=[(2, "n", 13)], theirs=channels_first),
    layer("Conv1d", 5, 17, 3, stride=2, padding=4, dilation=2, inputs=[("n", 5)], theirs=channels_first),
    layer("Conv2d", 1, 17, 3, inputs=[("n", 7, 1)], theirs=channels_first),
    layer("Conv2d", 19, 5, 1, inputs=[("n", 3, 19)], theirs=channels_first),
    layer("Conv2d", 19, 33, 3, padding=1, inputs=[("n", "n", 19)], theirs=channels_first),
    layer("Conv2d", 3, 5, (2, 3), (2, 1), (1, 2), (1, 2), inputs=[("n", 6, 7, 3)], theirs=channels_first),
    *(
        layer(*args, inputs=[shape], theirs=channels_first, **kwargs)
        for args, kwargs, shape in [
            (("Conv1d", 6, 9, 3, 2, 2, 2, 3), {}, ("n", 6)),
            (("Conv1d", 19, 19, 3), {"padding": "same", "groups": 19, "bias": False}, (2, "n", 19)),
            (("Conv2d", 10, 34, (2, 3)), {"groups": 2, "dilation": (1, 2)}, ("n", 7, 10)),
            (("Conv2d", 5, 10, 3, 2, 1), {"groups": 5}, (2, "n", 4, 5)),
            (("ConvTranspose1d", 5, 19, 3), {}, ("n", 5)),
            (("ConvTranspose1d", 5, 1, 2, 3), {"bias": False}, ("n", 5)),
            (("ConvTranspose1d", 6, 9, 4, 2, 3, 1, 3, True, 2), {}, (2, "n", 6)),
            (("ConvTranspose2d", 3, 17, 4, 2, 1), {}, ("n", "n", 3)),
            (("ConvTranspose2d", 3, 1, 3), {}, ("n", 1, 3)),
            (("ConvTranspose2d", 4, 4, (2, 3), (1, 2), (0, 1), (1, 1), 4, False, (2, 1)), {}, (2, "n", 3, 4)),
        ]
    ),
    layer("MaxPool1d", 3, 2, 1, inputs=[("n", 5)], theirs=channels_first),
    layer("AvgPool1d", 2, inputs=[("n", 5)], theirs=channels_first),
    layer("MaxPool2d", (2, 3), inputs=[("n", 7, 19)], theirs=channels_first),
    layer("AvgPool2d", 3, 2, 1, inputs=[("n", 6, 7, 3)], theirs=channels_first),
    layer("MultiheadAttention", 15, 3, inputs=[("n", 15), (6, 15), (6, 15)]),
    layer(
        "MultiheadAttention", 14, 2, bias=False, inputs=[("n", 14)],
        ours=lambda f, x: f(x, is_causal=True, average_attn_weights=False),
        theirs=lambda f, x: f(x, x, x, attn_mask=causal(len(x)), average_attn_weights=False),
    ),
    layer("TransformerEncoderLayer", 15, 5, 23, 0.0, inputs=[("n", 15), ("n", "n")]),
    layer(
        "TransformerEncoderLayer", 14, 1, 9, 0.0, "gelu", norm_first=True, inputs=[("n", 14)],
        ours=lambda f, x: f(x, causal(len(x)).numpy()),
        theirs=lambda f, x: f(x, causal(len(x))),
    ),
]  # fmt: skip


def torch_loss(outputs):
    return sum((y * torch.from_numpy(weights_for(y.shape, i))).sum() for i, y in enumerate(flat(outputs)))


def assert_agree(outputs, expected, learners, expected_learners):
    loss_of(outputs).backward()
    torch_loss(expected).backward()
    for ours, theirs in zip(flat(outputs), flat(expected), strict=True):
        assert_close(ours, theirs.detach())
    for ours, theirs in zip(learners, expected_learners, strict=True):
        assert_close(ours.grad, theirs.grad, 1e-4)


@pytest.mark.parametrize(("name", "args", "kwargs", "inputs", "call_ours", "call_theirs"), LAYERS)
def test_layers_agree(name, args, kwargs, inputs, call_ours, call_theirs):
    torch.manual_seed(0)
    ours, theirs = getattr(nn, name)(*args, **kwargs), getattr(torch.nn, name)(*args, **kwargs)
    for parameter in theirs.parameters():
        parameter.data += torch.randn_like(parameter) / 10  # some start as zeros or ones
    assert list(ours.state_dict()) == list(theirs.state_dict())
    ours.load_state_dict(theirs.state_dict())
    outputs, expected, learners, expected_learners = [], [], ours.parameters(), list(theirs.parameters())
    for n in LENGTHS:
        xs = [
            torch.randint(11, [n])
            if shape == "ids"
            else torch.randn([n if s == "n" else s for s in shape]).requires_grad_()
            for shape in inputs
        ]
        tensors = [plait.tensor(x.detach().numpy(), x.requires_grad) for x in xs]
        outputs.append(call_ours(ours, *tensors) if call_ours else ours(*tensors))
        expected.append(call_theirs(theirs, *xs) if call_theirs else theirs(*xs))
        learners += [x for x in tensors if x.requires_grad]
        expected_learners += [x for x in xs if x.requires_grad]
    assert_agree(outputs, expected, learners, expected_learners)


def test_a_window_follows_its_settings():
    ours, theirs, x = nn.Conv1d(3, 2, 3, padding="same"), torch.nn.Conv1d(3, 2, 3, padding="same"), torch.randn(9, 3)
    ours.load_state_dict(theirs.state_dict())
    for name, value in ("dilation", (2,)), ("padding", (1,)), ("stride", (2,)):
        setattr(ours, name, value)
        setattr(theirs, name, value)
        assert_close(ours(x.numpy()), channels_first(theirs, x).detach())


def test_group_norm_keeps_the_examples_of_a_stack_apart():
    x = torch.randn(3, 4, 6)
    for spatial_axes, given in (0, x[0]), (1, x):
        expected = torch.nn.functional.group_norm(given.movedim(-1, 1), 2).movedim(1, -1)
        assert_close(nn.GroupNorm(2, 6, spatial_axes=spatial_axes)(given.numpy()), expected)


@pytest.mark.parametrize("settings", [{}, {"momentum": None, "affine": False}, {"track_running_stats": False}], ids=str)
@pytest.mark.parametrize("positions", [(), (3, 2)])
def test_batch_norm_agrees_and_a_block_follows_its_statistics(positions, settings):
    ours, theirs = (
        nn.BatchNorm(5, **settings),
        (torch.nn.BatchNorm2d if positions else torch.nn.BatchNorm1d)(5, **settings),
    )
    for parameter in theirs.parameters():
        parameter.data += torch.randn(5)
    ours.load_state_dict(theirs.state_dict())
    in_a_block = plait.block(lambda x: ours(x))
    for n in LENGTHS:
        for training, call in (True, ours), (False, in_a_block):
            ours.train(training).zero_grad()
            theirs.train(training).zero_grad()
            x = (3 * torch.randn(n, *positions, 5) + 1).requires_grad_()
            tensor = plait.tensor(x.detach().numpy(), requires_grad=True)
            expected = theirs(x.movedim(-1, 1)).movedim(1, -1)
            assert_agree(call(tensor), expected, [tensor, *ours.parameters()], [x, *theirs.parameters()])
    assert list(ours.state_dict()) == list(theirs.state_dict())
    for key, value in theirs.state_dict().items():
        assert_close(ours.state_dict()[key], value)


def test_a_block_refuses_to_skip_the_running_statistics():
    norm = nn.BatchNorm(2).eval()
    in_a_block = plait.block(lambda x: norm(x))
    in_a_block(plait.ones(3, 2))
    norm.train()
    with pytest.raises(RuntimeError, match="call the layer outside"):
        in_a_block(plait.ones(3, 2))


def turned(x, positions, dim, interleaved):
    """Rotary positions, as products of complex numbers."""
    angles = positions[:, None, None] * 100.0 ** -(torch.arange(0, dim, 2) / dim)
    pairs = x[..., :dim].unflatten(-1, (-1, 2)) if interleaved else x[..., :dim].unflatten(-1, (2, -1)).mT
    pairs = torch.view_as_real(torch.view_as_complex(pairs.contiguous()) * torch.exp(1j * angles))
    return torch.cat([(pairs if interleaved else pairs.mT).flatten(-2), x[..., dim:]], -1)


@pytest.mark.parametrize(("dim", "interleaved"), [(10, False), (10, True), (4, False), (6, True)])
def test_rotary_positions_agree(dim, interleaved):
    rotary = nn.RotaryEmbedding(dim, 100, interleaved=interleaved)
    xs = [torch.randn(n, 3, 10, requires_grad=True) for n in LENGTHS]
    tensors = [plait.tensor(x.detach().numpy(), requires_grad=True) for x in xs]
    outputs, expected = [], []
    for x, tensor in zip(xs, tensors, strict=True):
        times = torch.arange(len(x))
        outputs += [rotary(tensor), rotary(tensor, len(x)), rotary(tensor[:, 0], (3 * times).tolist())[:, None]]
        expected += [
            turned(y, t, dim, interleaved) for y, t in [(x, times), (x, times + len(x)), (x[:, :1], 3 * times)]
        ]
    assert_agree(outputs, expected, tensors, xs)


@pytest.mark.parametrize("kv_heads", [1, 2, 6])
def test_grouped_query_attention_agrees(kv_heads):
    ours = nn.GroupedQueryAttention(13, 6, kv_heads, head_dim=4, bias=True, rotary=nn.RotaryEmbedding(4, 100))
    w = as_torch(ours)

    def project(name, x):
        return x @ w[f"{name}_proj.weight"].T + w[f"{name}_proj.bias"]

    def theirs(x, context, **masks):
        q, k, v = (project(name, y).unflatten(1, (-1, 4)) for name, y in zip("qkv", (x, context, context), strict=True))
        q, k = (turned(y, torch.arange(len(y)), 4, False) for y in (q, k))
        heads = [y.transpose(0, 1) for y in (q, k, v)]
        mixed = torch.nn.functional.scaled_dot_product_attention(*heads, enable_gqa=True, **masks)
        return project("o", mixed.transpose(0, 1).flatten(1))

    outputs, expected = [], []
    for n in 1, *LENGTHS:
        x, context, bias = torch.randn(n, 13), torch.randn(n + 2, 13), torch.randn(6, n, n + 2)
        xs, contexts = plait.tensor(x.numpy()), plait.tensor(context.numpy())
        outputs += [ours(xs, is_causal=True), ours(xs, contexts, attn_mask=bias.numpy())]
        expected += [theirs(x, x, is_causal=True), theirs(x, context, attn_mask=bias)]
    assert_agree(outputs, expected, ours.parameters(), w.values())


@pytest.mark.parametrize("mask", [np.eye(2, dtype=int), [[1, 0], [1, 1]], plait.tensor([[1, 0], [1, 1]])])
def test_an_integer_mask_is_refused(mask):
    for attend in nn.MultiheadAttention(4, 2), nn.GroupedQueryAttention(4, 2, 1):
        with pytest.raises(TypeError, match="== 0"):
            attend(plait.ones(2, 4), attn_mask=mask)


def random_tree(random, leaves, most_children):
    if leaves == 1:
        return int(random.integers(11))
    cuts = np.sort(random.choice(range(1, leaves), min(leaves - 1, random.integers(1, most_children)), replace=False))
    return [random_tree(random, size, most_children) for size in np.diff([0, *cuts, leaves])]


def as_torch(module):
    return {key: torch.tensor(value, requires_grad=True) for key, value in module.state_dict().items()}


def test_a_tree_lstm_with_a_loss_at_every_node_agrees():
    model = nn.Module()
    model.embed, model.cell, model.out = nn.Embedding(11, 13), nn.BinaryTreeLSTMCell(13, 7), nn.Linear(7, 5)
    w, losses, expected = as_torch(model), [], []

    def linear(name, x):
        return w[f"{name}.weight"] @ x + w[f"{name}.bias"]

    def visit(tree):
        if isinstance(tree, int):
            state = model.cell.leaf(model.embed(tree))
            i, o, u = linear("cell.from_word", w["embed.weight"][tree]).chunk(3)
            c = i.sigmoid() * u.tanh()
        else:
            (left, h_left, c_left), (right, h_right, c_right) = map(visit, tree)
            state = model.cell.branch(left, right)
            i, o, u, f_left, f_right = linear("cell.from_children", torch.cat([h_left, h_right])).chunk(5)
            c = i.sigmoid() * u.tanh() + f_left.sigmoid() * c_left + f_right.sigmoid() * c_right
        h, label = o.sigmoid() * c.tanh(), len(losses) % 5
        losses.append(plait.cross_entropy(model.out(state[0]), label))
        expected.append(torch.nn.functional.cross_entropy(linear("out", h), torch.tensor(label)))
        return state, h, c

    for leaves in (1, *LENGTHS):
        visit(random_tree(np.random.default_rng(leaves), leaves, 2))
    assert_agree(plait.add_n(losses), sum(expected), model.parameters(), w.values())


def test_a_child_sum_tree_lstm_agrees():
    cell, words = nn.ChildSumTreeLSTMCell(13, 7), torch.randn(11, 13)
    w = as_torch(cell)

    def visit(tree):
        children = [] if isinstance(tree, int) else [visit(child) for child in tree]
        x = words[tree] if isinstance(tree, int) else words[0] if len(tree) == 3 else None
        state = cell(None if x is None else plait.tensor(x.numpy()), [child[0] for child in children])
        from_word = w["from_word.bias"] + (0 if x is None else w["from_word.weight"] @ x)
        i, o, u = (from_word[:21] + w["from_sum.weight"] @ sum((h for _, h, _ in children), torch.zeros(7))).chunk(3)
        kept = sum((from_word[21:] + w["from_child.weight"] @ h).sigmoid() * c for _, h, c in children)
        c = i.sigmoid() * u.tanh() + kept
        return state, o.sigmoid() * c.tanh(), c

    roots = [visit(random_tree(np.random.default_rng(leaves), leaves, 5)) for leaves in LENGTHS]
    assert_agree([root[0] for root in roots], [root[1:] for root in roots], cell.parameters(), w.values())


def test_ctc_agrees():
    logits = [torch.randn(3 * n, 6, requires_grad=True) for n in LENGTHS]
    labels = [torch.randint(1, 6, [n]) for n in LENGTHS]
    tensors = [plait.tensor(x.detach().numpy(), requires_grad=True) for x in logits]
    ours = [plait.ctc_loss(x, y.tolist(), reduction="mean") for x, y in zip(tensors, labels, strict=True)]
    theirs = [
        torch.nn.functional.ctc_loss(x.log_softmax(1), y, [len(x)], [len(y)])
        for x, y in zip(logits, labels, strict=True)
    ]
    assert_agree(ours, theirs, tensors, logits)


OPTIMISERS = [
    ("SGD", {"lr": 0.1}),
    ("SGD", {"lr": 0.1, "momentum": 0.9, "weight_decay": 0.1}),
    ("SGD", {"lr": 0.1, "momentum": 0.5, "nesterov": True}),
    ("Adagrad", {}),
    ("Adagrad", {"lr": 0.3, "initial_accumulator_value": 0.1, "weight_decay": 0.1}),
    ("Adam", {}),
    ("Adam", {"lr": 0.1, "betas": (0.5, 0.9), "eps": 0.01, "weight_decay": 0.1}),
    ("AdamW", {"lr": 0.1}),
]


@pytest.mark.parametrize("extras", [{}, {"l1": 0.05, "max_grad_norm": 2.0}], ids=str)
@pytest.mark.parametrize(("name", "settings"), OPTIMISERS, ids=str)
def test_optimisers_agree(name, settings, extras):
    torch.manual_seed(0)
    ours, theirs = nn.Linear(19, 3), torch.nn.Linear(19, 3)
    ours.load_state_dict(theirs.state_dict())
    our_optimizer = getattr(optim, name)(ours.parameters(), **settings, **extras)
    their_optimizer = getattr(torch.optim, name)(theirs.parameters(), **settings)
    for step in range(6):
        x = torch.randn(4, 19) / 3**step
        plait.sum(ours(x.numpy()) ** 2).backward()
        (theirs(x) ** 2).sum().backward()
        if extras:
            torch.nn.utils.clip_grad_norm_(theirs.parameters(), extras["max_grad_norm"])
            for parameter in theirs.parameters():
                parameter.grad += extras["l1"] * parameter.data.sign()
        our_optimizer.step()
        their_optimizer.step()
        their_optimizer.zero_grad()
        our_optimizer.lr = their_optimizer.param_groups[0]["lr"] = our_optimizer.lr * 0.9
    for key, value in theirs.state_dict().items():
        assert_close(ours.state_dict()[key], value)


@pytest.mark.parametrize("context", [plait.unbatched, plait.reference])
@pytest.mark.parametrize("tied", [False, True])
def test_a_sparse_embedding_is_updated_by_rows_unless_it_is_tied(tied, context):
    ours, theirs = nn.Embedding(11, 5, sparse=True), torch.nn.Embedding(11, 5, sparse=not tied)
    ours.load_state_dict(theirs.state_dict())
    our_optimizer = optim.Adam(ours.parameters(), lr=0.1, eps=0.01)
    their_optimizer = (torch.optim.Adam if tied else torch.optim.SparseAdam)(theirs.parameters(), lr=0.1, eps=0.01)
    for ids in [1, 2, 2], [3], [1, 10]:
        with context():
            rows, their_rows = ours(ids), theirs(torch.tensor(ids))
            loss_of(rows @ ours.weight.T if tied else rows).backward()
        torch_loss(their_rows @ theirs.weight.T if tied else their_rows).backward()
        our_optimizer.step()
        their_optimizer.step()
        their_optimizer.zero_grad()
    assert_close(ours.weight, theirs.weight.detach())


def test_a_block_follows_a_pytorch_tensor():
    theirs = torch.ones(1)
    scale = plait.block(lambda x: x * theirs.item())
    assert [scale(plait.ones(1)).item(), theirs.add_(1).item(), scale(plait.ones(1)).item()] == [1, 2, 2]
