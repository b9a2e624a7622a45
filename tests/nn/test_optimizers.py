"""Rows that were not looked up, parameter groups, settings and schedules, all against PyTorch."""

import copy
import gc
import pickle

import numpy as np
import pytest
import torch

import plait
from comparing import assert_close
from plait import nn, optim

RULES = [
    ("SGD", {"lr": 0.01, "weight_decay": 0.3}),
    ("SGD", {"lr": 0.01, "momentum": 0.9}),
    ("SGD", {"lr": 0.01, "momentum": 0.9, "weight_decay": 0.1, "nesterov": True}),
    ("Adagrad", {"lr": 0.1}),
    ("Adagrad", {"lr": 0.1, "weight_decay": 0.1}),
    ("Adam", {"lr": 0.01}),
    ("Adam", {"lr": 0.01, "weight_decay": 0.1}),
    ("Adam", {"lr": 0.01, "betas": (0.0, 0.5)}),
    ("Adam", {"lr": 0.001, "betas": (0.6, 0.3), "eps": 0.1}),
    ("AdamW", {"lr": 0.01, "weight_decay": 0.5}),
    ("AdamW", {"lr": 0.01, "betas": (0.9, 0.95), "eps": 1e-4}),
]
SCALES = np.logspace(-10, 0, 19, dtype=np.float32)  # gradients on both sides of Adam's eps


class Pair:
    """One table, trained by both libraries. PyTorch's is in float64."""

    def __init__(self, name="AdamW", settings=None):
        self.table = nn.Embedding(40, len(SCALES))
        self.theirs = torch.tensor(self.table.weight.numpy(), dtype=torch.float64, requires_grad=True)
        settings = settings or {"lr": 0.05, "weight_decay": 0.5}
        self.optimizer = getattr(optim, name)(self.table.parameters(), **settings)
        self.their_optimizer = getattr(torch.optim, name)([self.theirs], **settings)
        self.random = np.random.default_rng(0)

    def train(self, steps):
        for _ in range(steps):
            ids = np.minimum(self.random.zipf(1.7, 2), 38)
            self.step(self.table(ids), self.theirs[ids])
        return self

    def step(self, rows, their_rows):
        plait.sum((rows - 9) ** 2 * SCALES).backward()
        ((their_rows - 9) ** 2 * torch.from_numpy(SCALES)).sum().backward()
        self.optimizer.step()
        self.their_optimizer.step()
        self.their_optimizer.zero_grad()

    def set(self, name, value):
        setattr(self.optimizer, name, value)
        self.their_optimizer.param_groups[0][name] = value

    def check(self, tolerance=1e-5):
        assert_close(self.table.weight, self.theirs.detach(), tolerance)


@pytest.mark.parametrize(("name", "settings"), RULES, ids=str)
def test_rows_that_are_not_looked_up_move_as_in_pytorch(name, settings):
    pair = Pair(name, settings)
    for turn in range(12):
        pair.train(10)
        pair.set("lr", settings["lr"] * (turn % 3))
    pair.check()
    for key, moment in pair.their_optimizer.state[pair.theirs].items():
        if key != "step":
            np.testing.assert_allclose(pair.optimizer.state_dict()[f"0.{key}"], moment, rtol=2e-4, atol=1e-7)


def test_a_rare_word_decays_for_longer_than_the_core_keeps_steps():
    pair = Pair("AdamW", {"lr": 0.01, "weight_decay": 0.2})
    before = pair.table.weight.numpy()[39]
    pair.train(1060).check(2e-5)
    assert_close(pair.table(39), 0.12 * before, 1e-3)


def scanned(w):
    return plait.scan(lambda state, word: (state, w[word]), plait.zeros(1), plait.tensor(np.arange(40)))[1]


@pytest.mark.parametrize(
    "read",
    [
        lambda w: w.numpy(),
        lambda w: w[np.arange(40)],
        lambda w: plait.stack([w[row] for row in range(40)]),
        lambda w: w[:, list(range(19))],
        lambda w: w[np.arange(40)[:, None], np.arange(19)],
        lambda w: np.eye(40) @ w,
        lambda w: w + 0,
        lambda w: plait.concat([w, plait.ones(1, 19)])[:40],
        lambda w: plait.custom_op(lambda x: x, lambda gradient, output, x: gradient)(w),
        lambda w: plait.scan(lambda state, row: (state, row), plait.zeros(1), w)[1],
        scanned,
        plait.reference()(lambda w: (w + 0).numpy()),
        lambda w: pickle.loads(pickle.dumps(w)),
    ],
)
def test_however_a_table_is_read_it_is_up_to_date(read):
    pair = Pair()
    for _ in range(2):
        pair.train(4)
        assert_close(read(pair.table.weight), pair.theirs.detach(), 1e-5)


@pytest.mark.parametrize(("name", "settings"), [RULES[2], RULES[5], RULES[9]], ids=str)
def test_reading_a_table_changes_no_bit_of_its_training(name, settings):
    def trained(read):
        plait.seed(0)
        pair = Pair(name, settings)
        for _ in range(10):
            read(pair.train(3).table)
        return pair.table.state_dict(), pair.optimizer.state_dict()

    for read in lambda table: table.weight.numpy(), lambda table: table([2, 5, 39]).numpy():
        np.testing.assert_equal(trained(read), trained(lambda table: None))


def test_threads_share_the_catching_up():
    plait.set_threads(3)
    table = nn.Embedding(3000, 64)
    before, optimizer = table.weight.numpy(), optim.SGD(table.parameters(), lr=0.5, weight_decay=1)
    for step in range(1, 4):
        plait.sum(table(0)).backward()
        optimizer.step()
        sentences = [table(np.roll(np.arange(1, 3000), shift)) for shift in range(6)]
        for shift, rows in enumerate(sentences):
            assert_close(rows, np.roll(before[1:], shift, axis=0) / 2**step)


def test_whatever_happens_between_steps_a_table_agrees():
    pair = Pair("SGD", {"lr": 0.05, "momentum": 0.9, "weight_decay": 0.1}).train(5)
    pair.step(pair.table.weight, pair.theirs)
    pair.train(5)
    pair.table.weight.assign(np.ones((40, 19)))
    pair.theirs.data.fill_(1)
    for name, value in ("momentum", 0), ("momentum", 0.5), ("nesterov", True), ("weight_decay", 0):
        pair.train(5).set(name, value)
    pair.train(5)
    pair.optimizer, pair.their_optimizer = optim.Adam(pair.table.parameters()), torch.optim.Adam([pair.theirs])
    for name, value in ("betas", (0.5, 0.9)), ("eps", 0.1), ("weight_decay", 0.1), ("weight_decay", 0):
        pair.train(5).set(name, value)
    pair.train(5)
    del pair.optimizer
    gc.collect()
    pair.check()


def test_l1_reaches_every_row():
    table = nn.Embedding.from_pretrained(np.ones((2, 1)), freeze=False)
    plait.sum(table(0)).backward()
    optim.SGD(table.parameters(), lr=0.25, l1=1).step()
    assert table.weight.numpy().tolist() == [[0.5], [0.75]]


def test_copies_and_saved_states_hold_the_missed_steps():
    pair = Pair().train(8)
    pair.optimizer, pair.table = copy.deepcopy((pair.optimizer, pair.table))
    state, weights = pair.train(8).optimizer.state_dict(), pair.table.state_dict()
    plait.sum(pair.table(3)).backward()
    pair.optimizer.step()
    pair.optimizer.load_state_dict(state)
    pair.table.load_state_dict(weights)
    pair.train(8).check()


def test_a_table_stays_sparse():
    bag = nn.EmbeddingBag(2, 2, sparse=True)
    bag.weight = plait.Parameter(np.ones((2, 2)))
    assert copy.deepcopy(bag).sparse
    assert nn.Embedding.from_pretrained(np.ones((2, 2)), sparse=True).weight.sparse


@pytest.mark.parametrize("wrap", [lambda optimizer: optimizer, optim.DataParallel])
def test_groups_have_their_own_settings_and_save_them(wrap):
    ours = [plait.Parameter(np.arange(3.0) + i) for i in range(3)]
    theirs = [torch.tensor(p.numpy(), requires_grad=True) for p in ours]

    def make(library, ps):
        optimizer = library.SGD([{"params": ps[:1]}, {"params": ps[1], "lr": 0.2, "weight_decay": 0.5}], lr=0.1)
        optimizer = wrap(optimizer) if library is optim else optimizer
        optimizer.add_param_group({"params": ps[2:], "momentum": 0.5})
        return optimizer

    optimizer, their_optimizer = make(optim, ours), make(torch.optim, theirs)
    for step in range(6):
        for each, ps in (optimizer, ours), (their_optimizer, theirs):
            sum((p * p).sum() for p in ps).backward()
            each.step()
            each.zero_grad()
            each.param_groups[1]["lr"] *= 0.5
        if step in (1, 4):
            optimizer.momentum = momentum = 0.9 * (step == 1)
            for group in their_optimizer.param_groups:
                group["momentum"] = momentum
        state, optimizer = optimizer.state_dict(), make(optim, ours)
        optimizer.load_state_dict(state)
    for our, their in zip(ours, theirs, strict=True):
        assert_close(our, their.detach())


def test_a_state_with_no_setting_but_the_rate_loads():
    weight = plait.Parameter([1.0])
    optimizer = optim.SGD([weight], momentum=0.5)
    optimizer.load_state_dict({"lr": np.array(0.25), "steps": np.array([3]), "0.momentum_buffer": np.array([2.0])})
    weight.sum().backward()
    optimizer.step()
    assert weight.item() == 1 - 0.25 * (0.5 * 2 + 1)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda adam, p: adam.lr, "differs between the groups"),
        (lambda adam, p: setattr(adam, "momentum", 0), "Adam has no momentum"),
        (lambda adam, p: setattr(adam, "betas", (1, 0.9)), "betas must be"),
        (lambda adam, p: adam.add_param_group({"params": [p], "weight_deacy": 0}), "not ..weight_deacy"),
        (lambda adam, p: adam.add_param_group(adam.param_groups[0]), "in two groups"),
        (lambda adam, p: (adam.param_groups[0]["params"].append(p), adam.step()), "use add_param_group"),
        (lambda adam, p: (adam.param_groups[0].update(lr=-1), adam.step()), "lr cannot be -1"),
        (lambda adam, p: optim.lr_scheduler.LambdaLR(adam, [abs] * 3), "each of the 2 groups"),
        (lambda adam, p: optim.lr_scheduler.StepLR(adam, 2).load_state_dict({}), "does not fit"),
    ],
)
def test_a_mistake_with_groups_is_refused(mistake, message):
    a, b, c = (plait.Parameter(1.0) for _ in range(3))
    with pytest.raises((ValueError, AttributeError), match=message):
        mistake(optim.Adam([{"params": a}, {"params": b, "lr": 1}]), c)


SCHEDULES = [
    lambda s, o: s.LambdaLR(o, [lambda step: 1 / (1 + step), lambda step: 0.9**step]),
    lambda s, o: s.MultiplicativeLR(o, lambda step: 1 - step / 100),
    lambda s, o: s.StepLR(o, 3, 0.5),
    lambda s, o: s.MultiStepLR(o, [2, 9, 9]),
    lambda s, o: s.ExponentialLR(o, 0.9),
    lambda s, o: s.ConstantLR(o),
    lambda s, o: s.LinearLR(o, 0.1, 0.0, 11),
    lambda s, o: s.PolynomialLR(o, 12, 2),
    lambda s, o: s.CosineAnnealingLR(o, 6, 0.01),
    lambda s, o: s.CosineAnnealingWarmRestarts(o, 3),
    lambda s, o: s.CosineAnnealingWarmRestarts(o, 2, 2, 0.01),
    lambda s, o: s.OneCycleLR(o, [1, 2], 21),
    lambda s, o: s.OneCycleLR(o, 1, epochs=3, steps_per_epoch=7, anneal_strategy="linear", cycle_momentum=False),
    lambda s, o: s.ReduceLROnPlateau(o, factor=0.5, patience=1, cooldown=2, min_lr=0.02),
    lambda s, o: s.ReduceLROnPlateau(o, "max", patience=2, threshold=0.3, threshold_mode="abs"),
    lambda s, o: s.SequentialLR(o, [s.LinearLR(o, 0.1), s.ConstantLR(o, 0.5), s.CosineAnnealingLR(o, 9)], [4, 10]),
    lambda s, o: s.ChainedScheduler([s.LinearLR(o, 0.1), s.ExponentialLR(o, 0.9)]),
]


@pytest.mark.filterwarnings("ignore:Detected call of")
@pytest.mark.parametrize("make", SCHEDULES)
def test_schedules_agree_and_resume(make):
    def start(library, new):
        return make(library.lr_scheduler, library.Adam([{"params": new(1.0)}, {"params": new(2.0), "lr": 0.3}], lr=0.1))

    ours, theirs = start(optim, plait.Parameter), start(torch.optim, torch.tensor)
    for step, score in enumerate(np.random.default_rng(0).random(20)):
        if step % 7 == 6:
            state, ours = ours.state_dict(), start(optim, plait.Parameter)
            ours.load_state_dict(state)
        for our, their in zip(ours.optimizer.param_groups, theirs.optimizer.param_groups, strict=True):
            assert [our["lr"], *our["betas"]] == pytest.approx([their["lr"], *their["betas"]], rel=1e-9)
        for schedule in ours, theirs:
            schedule.step(*[score] * hasattr(schedule, "patience"))
