"""What every architecture of every task promises. A new task needs only its row in `fixtures/samples.py`."""

import json
import logging
import pickle
import select
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import plait
from fixtures import forked
from fixtures.samples import SAMPLES
from plait import _core
from plait._training.model import printed_answers
from plait.tasks._registry import TASKS

CASES = [(task, arch) for task in TASKS.values() for arch in task.architectures]


class Case:
    def __init__(self, task, arch, folder):
        self.task, self.arch, self.path = task, arch, folder / "model.plait"
        self.sample = SAMPLES[task.name]
        self.files = self.sample.write(folder)
        self.model = self.train(output=self.path)

    def train(self, **options):
        options = {"arch": self.arch, "epochs": 4, "seed": 1, **self.sample.small, **options}
        return plait.train(self.task.name, self.files["train"], self.files["dev"], **options)

    def read_inputs(self):
        return list(self.task.reader(self.model._task.choose({}), self.model._task).inputs(self.files["inputs"]))


@pytest.fixture(scope="module", params=CASES, ids=lambda case: f"{case[0].name}-{case[1]}")
def case(request, tmp_path_factory):
    task, arch = request.param
    return Case(task, arch, tmp_path_factory.mktemp(task.name))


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


def test_a_file_a_pipe_and_python_give_the_same_answer_for_each_input(case):
    inputs, folder = case.files["inputs"], case.path.parent
    answers = case.model.predict(inputs)
    assert len(answers) == case.sample.count_inputs(inputs)
    assert case.model.predict(case.read_inputs()) == answers
    printed = "".join(f"{answer}\n" for answer in printed_answers(case.model, inputs, {}))
    assert forked.output(folder, ["predict", case.path, inputs]) == (0, printed, [])
    assert forked.output(folder, ["predict", case.path], inputs.read_bytes()) == (0, printed, [])


def test_what_has_come_down_a_pipe_is_answered_before_more_comes(case):
    expected = next(printed_answers(case.model, case.files["inputs"], {})).encode()
    with forked.piped(case.path.parent, ["predict", case.path]) as (_, writer, reader):
        writer.write(case.files["inputs"].read_bytes())
        assert select.select([reader], [], [], 60)[0]
        assert reader.read(len(expected) + 1) == expected + b"\n"


def test_neither_an_input_nor_a_foreign_file_is_replaced(case, tmp_path):
    (tmp_path / "mine").write_text("months of work")
    files = [tmp_path / "mine", case.files["train"], case.files["dev"]]
    before = [path.read_bytes() for path in files]
    with pytest.raises(plait.InputError, match="would be destroyed"):
        case.train(output=files[0])
    for path in files[1:]:
        with pytest.raises(plait.InputError, match="is being read"):
            case.train(output=path, overwrite=True)
    assert [path.read_bytes() for path in files] == before


def test_resuming_a_finished_model_gives_it_back(case):
    written = case.path.stat().st_mtime_ns
    assert case.train(output=case.path, resume=True).history == case.model.history
    assert case.path.stat().st_mtime_ns == written


def test_training_leaves_the_random_stream_and_the_threads_alone(case):
    plait.seed(5)
    expected = plait.nn.Linear(2, 2).weight.numpy()
    plait.seed(5)
    plait.set_threads(2)
    case.train(epochs=1, threads=1)
    assert np.array_equal(plait.nn.Linear(2, 2).weight.numpy(), expected) and _core.thread_count() == 2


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
    shutil.copy(case.path, output)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(logging.getLogger("plait"), "handlers", [InterruptAfter(last_epoch)])
        case.train(output=output)
    assert output.read_bytes() == case.path.read_bytes()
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


@pytest.mark.parametrize("task", ["trees", "table", "classify", "translate"])
def test_a_released_checkpoint_resumes(task, tmp_path):
    """Each was stopped after the first of two epochs."""
    checkpoint = Path(__file__).parents[1] / "fixtures" / "models" / "checkpoints" / f"{task}-1.checkpoint"
    shutil.copy(checkpoint, tmp_path / "model.checkpoint")
    files, options = SAMPLES[task].write(tmp_path), SAMPLES[task].small | {"epochs": 2}
    options |= {"arch": "mlp"} if task == "classify" else {}
    model = plait.train(task, files["train"], files["dev"], output=tmp_path / "model", resume=True, **options)
    first, second = model.history
    assert [first] == plait.load(checkpoint).history and second["loss"] < first["loss"]
