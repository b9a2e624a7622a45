"""What every architecture of every task promises. A new task needs only its row in `fixtures/samples.py`."""

import json
import logging
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import plait
from fixtures import majority
from fixtures.samples import SAMPLES
from plait._training.model import printed_answers
from plait.tasks._registry import TASKS

CASES = [(task, arch) for task in [*TASKS.values(), majority.Majority] for arch in task.architectures]


class Case:
    def __init__(self, task, arch, folder):
        self.task, self.arch, self.path = task, arch, folder / "model.plait"
        self.sample = {**SAMPLES, "majority": majority.SAMPLE}[task.name]
        self.files = self.sample.write(folder)
        self.model = self.train(output=self.path)

    def train(self, **options):
        options = {"arch": self.arch, "epochs": 4, "seed": 1, **self.sample.small, **options}
        return plait.train(self.task.name, self.files["train"], self.files["dev"], **options)

    def read_inputs(self):
        return list(self.model._task.read_inputs(self.files["inputs"], self.task.options_type()))


@pytest.fixture(scope="module", params=CASES, ids=lambda case: f"{case[0].name}-{case[1]}")
def case(request, tmp_path_factory):
    task, arch = request.param
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(TASKS, task.name, task)
        yield Case(task, arch, tmp_path_factory.mktemp(task.name))


class InterruptAfter(logging.Handler):
    """Presses Ctrl-C when training reports an epoch."""

    def __init__(self, epoch):
        super().__init__()
        self.line = f"epoch {epoch} "

    def emit(self, record):
        if record.getMessage().startswith(self.line):
            raise KeyboardInterrupt


def assert_same_weights(path, other):
    np.testing.assert_equal(load_file(path), load_file(other))


def test_it_learns(case):
    score = case.model.evaluate(case.files["dev"])[case.sample.measure]
    assert score <= case.sample.floor if case.sample.lower_is_better else score >= case.sample.floor


def test_scores_are_flat_json_and_those_of_the_best_epoch(case):
    greedy = {"beam": 1} if "greedy_chrf" in case.model.history[0]["dev"] else {}
    scores = case.model.evaluate(case.files["dev"], **greedy)
    assert json.loads(json.dumps(scores)) == scores
    task, history = case.model._task, case.model.history
    best = max((epoch["dev"] for epoch in reversed(history)), key=task.merit)
    best = history[-1]["dev"] if task.converged(history[-1]["loss"]) else best
    best = {name.removeprefix("greedy_"): score for name, score in best.items()}
    assert case.sample.measure in best
    assert all(scores[name] == best[name] for name in scores.keys() & best.keys())


def test_a_saved_model_is_the_same_model(case, tmp_path):
    loaded = plait.load(case.path)
    assert (loaded.task, loaded.options, loaded.history) == (case.task.name, case.model.options, case.model.history)
    assert loaded.predict(case.files["inputs"]) == case.model.predict(case.files["inputs"])
    loaded.save(tmp_path / "again.plait")
    assert_same_weights(tmp_path / "again.plait", case.path)


def test_an_answer_does_not_depend_on_the_other_inputs(case):
    together = case.model.predict(case.files["inputs"])
    assert together == [case.model.predict([item])[0] for item in case.read_inputs()]
    assert case.model.predict([]) == []


def test_a_model_can_be_pickled(case):
    assert pickle.loads(pickle.dumps(case.model)).predict(case.files["inputs"]) == case.model.predict(
        case.files["inputs"]
    )


def test_compare_gives_the_scores_of_evaluate_and_finds_no_difference_from_itself(case):
    comparison = plait.compare(case.model, case.path, case.files["dev"])
    assert comparison.a == comparison.b == pytest.approx(case.model.evaluate(case.files["dev"])[comparison.measure])
    assert comparison[3:] == (0, 0, 0, 1, None)


def test_threads_may_share_a_model(case):
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(case.model.predict, [case.files["inputs"]] * 8))
    assert answers == [case.model.predict(case.files["inputs"])] * 8


@pytest.mark.parametrize("last_epoch", [1, 3, 4])
def test_a_resumed_run_ends_as_the_unbroken_one(case, tmp_path, caplog, monkeypatch, last_epoch):
    last_epoch = min(last_epoch, len(case.model.history))  # One that converges has fewer.
    caplog.set_level(logging.INFO, "plait")
    output = tmp_path / "model.plait"
    output.write_text("the model from before")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(logging.getLogger("plait"), "handlers", [InterruptAfter(last_epoch)])
        case.train(output=output)
    assert output.read_text() == "the model from before"
    saved = plait.load(f"{output}.checkpoint").history
    assert len(saved) == last_epoch

    resumed = case.train(output=output, resume=True)
    assert resumed.history[:last_epoch] == saved
    assert [epoch["loss"] for epoch in resumed.history] == [epoch["loss"] for epoch in case.model.history]
    assert_same_weights(output, case.path)
    assert list(tmp_path.iterdir()) == [output]


def test_resuming_with_no_checkpoint_starts_afresh(case, tmp_path):
    case.train(output=tmp_path / "model.plait", resume=True)
    assert_same_weights(tmp_path / "model.plait", case.path)


def test_mistyped_options_are_refused_with_the_nearest_name(case):
    with pytest.raises(plait.InputError, match="did you mean patience"):
        case.train(pateince=2)
    with pytest.raises(plait.InputError, match="did you mean encoding"):
        case.model.predict(case.files["inputs"], encodng="utf-8")


@pytest.mark.parametrize("task", TASKS)
def test_a_released_model_opens_and_predicts_as_it_did(task):
    """The files in `fixtures/models/` stand for those that users hold: add to them, and never change them."""
    models = sorted((Path(__file__).parents[1] / "fixtures" / "models").glob(f"{task}-*.plait"))
    assert models
    for path in models:
        model, inputs = plait.load(path), path.with_name(f"{task}.inputs")
        expected = path.with_suffix(".answers").read_text(encoding="utf-8")
        if task == "handwriting":  # A sample turns on the last bits of each number, and those on the processor.
            assert model.evaluate(inputs) == pytest.approx(json.loads(expected), rel=1e-3)
        else:
            options = {"kenlm": True} if task == "lm" else {}
            assert "".join(f"{answer}\n" for answer in printed_answers(model, inputs, options)) == expected
