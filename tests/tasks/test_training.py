"""The training loop, watched through a task whose scores, losses and clock the test sets."""

import math
import time
from dataclasses import dataclass, field

import pytest

import plait
from fixtures.majority import Accuracy, Counting, Majority
from plait import _core
from plait._training import storage
from plait._training.checkpoint import checkpoint_path
from plait.tasks._registry import BUILT_IN

PAIRS = [(f"word{i}", "TAG") for i in range(40)]


@dataclass
class Script:
    """Each step takes one second of a clock of its own."""

    scores: list[float] = field(default_factory=lambda: list(range(1000)))
    bad_step: int | None = None
    progress: list[float] = field(default_factory=list)
    learnt: list[tuple[str, str]] = field(default_factory=list)
    scored: list[tuple[str, str]] = field(default_factory=list)


@pytest.fixture
def script(monkeypatch):
    script = Script()

    class Learner(Counting):
        def learn(self, batch, progress, random):
            super().learn(batch, progress, random)
            script.progress.append(progress)
            script.learnt += batch
            return math.nan if len(script.progress) == script.bad_step else 2.0 * len(batch)

    class Scoring(Accuracy):
        def count_each(self, examples):
            script.scored = list(examples)
            return [{"right": script.scores.pop(0), "all": 100}]

    class Scripted(Majority):
        metric_type = Scoring

        def learner(self):
            return Learner(self)

    monkeypatch.setitem(BUILT_IN, "majority", Scripted)
    monkeypatch.setattr(time, "monotonic", lambda: float(len(script.progress)))
    return script


def train(examples=PAIRS, dev=PAIRS, **options):
    return plait.train("majority", examples, dev, **{"batch_size": 10, **options})


def test_each_epoch_sees_every_example_in_a_new_order(script):
    model = train(epochs=2)
    assert sorted(script.learnt[:40]) == sorted(script.learnt[40:]) == sorted(PAIRS)
    assert script.learnt[:40] != script.learnt[40:]
    assert script.progress == [step / 8 for step in range(8)]
    assert [(epoch["steps"], epoch["loss"], epoch["seconds"]) for epoch in model.history] == [(4, 2, 4), (4, 2, 8)]


def test_minutes_replace_epochs_and_cut_the_last_one_short(script):
    model = train(minutes=10 / 60)
    assert script.progress == pytest.approx([step / 10 for step in range(10)])
    assert [epoch["steps"] for epoch in model.history] == [4, 4, 2]


@pytest.mark.parametrize(("epochs", "seconds", "steps"), [(1, 100, 4), (100, 6, 6), (100, 0.01, 1)])
def test_of_two_budgets_the_smaller_counts(script, epochs, seconds, steps):
    train(epochs=epochs, minutes=seconds / 60)
    assert len(script.progress) == steps


def test_it_stops_early_and_keeps_the_last_of_the_best_epochs(script):
    script.scores = [10, 5, 30, 20, 30, 25, 99]
    model = train(epochs=50, patience=3)
    assert [epoch["best"] for epoch in model.history] == [True, False, True, False, True, False]
    assert model._task.table.counts.sum() == 5 * len(PAIRS)


def test_without_dev_a_seeded_tenth_is_held_out(script):
    tenths = []
    for seed in [1, 1, 2]:
        script.learnt.clear()
        train(dev=None, seed=seed)
        assert len(script.scored) == 4
        assert sorted(script.learnt + script.scored) == sorted(PAIRS)
        tenths.append(script.scored)
    assert tenths[0] == tenths[1] != tenths[2]


def test_a_handful_of_examples_are_their_own_dev(script):
    train(PAIRS[:3], dev=None)
    assert sorted(script.learnt) == script.scored == PAIRS[:3]


@pytest.fixture
def stopped(script, tmp_path):
    """The output of a run whose loss went bad in its third epoch."""
    script.bad_step = 10
    with pytest.raises(FloatingPointError, match="the loss is nan at step 2 of epoch 3"):
        train(minutes=20 / 60, output=tmp_path / "model")
    return tmp_path / "model"


def test_a_loss_that_is_not_finite_keeps_the_last_good_model(stopped):
    assert plait.load(f"{stopped}.checkpoint")._task.table.counts.sum() == 2 * len(PAIRS)


def test_a_resumed_run_has_only_the_minutes_that_were_left(stopped):
    model = train(minutes=20 / 60, output=stopped, resume=True)
    assert [epoch["seconds"] for epoch in model.history] == [4, 8, 12, 16, 20]


def test_a_checkpoint_from_before_a_setting_existed_resumes(stopped):
    arrays, facts = storage.read(checkpoint_path(stopped))
    del facts["options"]["patience"]
    storage.write(checkpoint_path(stopped), arrays, facts)
    assert len(train(minutes=20 / 60, output=stopped, resume=True).history) == 5


@pytest.mark.parametrize(
    ("change", "difference"),
    [
        ({"seed": 7}, "seed was 0 and is now 7"),
        ({"batch_size": 5}, "batch_size was 10 and is now 5"),
        ({"examples": PAIRS[1:]}, "the training examples are not the same"),
        ({"dev": PAIRS[1:]}, "the dev examples are not the same"),
    ],
)
def test_resuming_another_run_is_refused_with_the_difference(stopped, change, difference):
    with pytest.raises(plait.InputError, match=difference):
        train(minutes=20 / 60, output=stopped, resume=True, **change)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epochs": 0}, "epochs must be a whole number of at least 1, but it is '0'"),
        ({"epochs": 2.5}, "epochs must be a whole number"),
        ({"batch_size": "many"}, "batch_size must be a whole number"),
        ({"minutes": 0}, "minutes must be above 0"),
        ({"minutes": math.nan}, "minutes must be a number"),
        ({"seed": -1}, "seed must be a whole number of at least 0"),
        ({"threads": 0}, "threads"),
        ({"arch": "count"}, "did you mean counts"),
        ({"vectors": "glove.txt"}, "has no use for word vectors"),
        ({"resume": True}, "resume needs output"),
        ({"output": "."}, "this is a folder"),
        ({"output": "no/such/folder/model"}, "cannot write in the folder"),
        ({"examples": []}, "there are no training examples"),
        ({"dev": []}, "there are no dev examples"),
        ({"dev": "missing.txt"}, "missing.txt: No such file"),
    ],
)
def test_mistakes_are_refused_before_the_first_step(script, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(plait.InputError, match=message):
        train(**options)
    assert not script.progress
    assert not list(tmp_path.iterdir())


def test_a_task_gets_its_own_options(script, tmp_path):
    (tmp_path / "tags.txt").write_text("New York/PLACE\n")
    model = train(tmp_path / "tags.txt", dev=None, separator="/")
    assert script.learnt == [("New York", "PLACE")]
    assert "separator" not in model.options


def test_training_leaves_the_random_stream_and_the_threads_alone(script):
    plait.seed(5)
    expected = plait.nn.Linear(2, 2).weight.numpy().tolist()
    plait.seed(5)
    plait.set_threads(2)
    train(threads=1)
    assert (plait.nn.Linear(2, 2).weight.numpy().tolist(), _core.thread_count()) == (expected, 2)
