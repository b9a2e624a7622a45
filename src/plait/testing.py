"""The tests that every task must pass, plait's own and other packages'. They need pytest."""

import json
import logging
import pickle
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pytest
from safetensors.numpy import load_file

import plait
from plait._cli.commands import printed_answers
from plait._system import has_arrived
from plait._training.model import best_epoch
from plait.tasks import Model
from plait.tasks._registry import find_task

__all__ = ["TaskContract"]

_EPOCHS = 4
_PATIENCE = 120  # Seconds, for a command to start on a busy machine.


class TaskContract:
    """A subclass whose name starts with `Test` runs the contract's tests on each architecture of a task.

    It sets `task`, the task's name; `small`, a dict of settings with which that trains in a moment; and `measure` and
    `floor`, a score and what it reaches on dev in four epochs, which an untrained model does not. It writes `write`.
    """

    task: ClassVar[str]
    small: ClassVar[Mapping[str, Any]] = {}
    measure: ClassVar[str]
    floor: ClassVar[float]

    @staticmethod
    def write(folder: Path) -> Mapping[str, Path]:
        """Writes a little data, and returns a dict of the paths of `train`, `dev` and the `inputs` to predict for."""
        raise TypeError("a TaskContract must define write")

    @staticmethod
    def count_inputs(path: Path) -> int:
        """How many answers the file of inputs should get: by default, one for each line."""
        return len(path.read_bytes().splitlines())

    @staticmethod
    @contextmanager
    def command(folder: Path, arguments: Sequence[Any]) -> Iterator[tuple[Any, Any]]:
        # Runs `plait`, which must end with status 0, and gives the pipes to its input and from its output.
        call = [sys.executable, "-m", "plait", *map(str, arguments)]
        with subprocess.Popen(call, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
            yield process.stdin, process.stdout
        assert process.returncode == 0

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        architectures = list(find_task(self.task).settings_type.architectures)
        metafunc.parametrize("run", architectures, indirect=True, scope="class")

    @pytest.fixture(scope="class")
    @classmethod
    def run(cls, request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> "_Run":
        return _Run(cls, request.param, tmp_path_factory.mktemp(cls.task))

    def test_it_learns(self, run: "_Run") -> None:
        sign = -1 if run.model._task.metric_type.lower_is_better else 1
        assert sign * run.model.evaluate(run.files["dev"])[self.measure] >= sign * self.floor

    def test_scores_are_flat_json_and_those_of_the_best_epoch(self, run: "_Run") -> None:
        task, history = run.model._task, run.model.history
        kept = best_epoch(history)["dev"]
        if len(history) == _EPOCHS and history[-1]["loss"]:  # Otherwise it converged, and the last epoch is kept.
            quality = task.metric_type(task, task.settings, in_training=True).quality
            assert quality(kept) == max(quality(epoch["dev"]) for epoch in history)
        scores = run.model.evaluate(run.files["dev"], **({"beam": 1} if "greedy_chrf" in kept else {}))
        assert json.loads(json.dumps(scores)) == scores
        kept = {name.removeprefix("greedy_"): score for name, score in kept.items()}
        assert self.measure in kept
        assert all(scores[name] == kept[name] for name in scores.keys() & kept.keys())

    def test_a_saved_or_pickled_model_is_the_same_model(self, run: "_Run", tmp_path: Path) -> None:
        loaded = plait.load(run.path)
        assert (loaded.task, loaded.options, loaded.history) == (self.task, run.model.options, run.model.history)
        assert loaded.predict(run.files["inputs"]) == run.answers
        loaded.save(tmp_path / "again")
        run.assert_same_weights(tmp_path / "again")
        assert pickle.loads(pickle.dumps(run.model)).predict(run.files["inputs"]) == run.answers

    def test_each_input_has_an_answer_that_depends_on_no_other(self, run: "_Run") -> None:
        task = run.model._task
        inputs = list(task.reader_type(task.settings.for_call({}), task).inputs(run.files["inputs"]))
        assert len(run.answers) == self.count_inputs(run.files["inputs"])
        assert [run.model.predict([item])[0] for item in inputs] == run.model.predict(inputs) == run.answers
        assert run.model.predict([]) == []

    def test_a_file_and_a_pipe_get_the_answers_of_python_and_the_pipe_as_it_comes(self, run: "_Run") -> None:
        printed = "".join(f"{answer}\n" for answer in printed_answers(run.model, run.files["inputs"], {})).encode()
        with self.command(run.path.parent, ["predict", run.path, run.files["inputs"]]) as (_, output):
            assert output.read() == printed
        with self.command(run.path.parent, ["predict", run.path]) as (pipe, output):
            pipe.write(run.files["inputs"].read_bytes())
            assert has_arrived(output, _PATIENCE), "nothing is answered until the input ends"
            pipe.close()
            assert output.read() == printed

    def test_compare_gives_the_scores_of_evaluate_and_no_difference_from_itself(self, run: "_Run") -> None:
        comparison = plait.compare(run.model, run.path, run.files["dev"])
        assert comparison.a == comparison.b == pytest.approx(run.model.evaluate(run.files["dev"])[comparison.measure])
        assert comparison[3:] == (0, 0, 0, 1, None)

    def test_threads_may_share_a_model(self, run: "_Run") -> None:
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(run.model.predict, [run.files["inputs"]] * 8)) == [run.answers] * 8

    def test_a_run_that_is_stopped_and_resumed_ends_as_the_unbroken_one(self, run: "_Run", tmp_path: Path) -> None:
        def interrupt(epoch: int) -> None:
            raise KeyboardInterrupt

        output = Path(shutil.copy(run.path, tmp_path / "model"))
        shutil.copy(run.checkpoints[0], checkpoint := tmp_path / "model.checkpoint")
        if len(run.checkpoints) > 1:
            with _after_each_epoch(interrupt), pytest.raises(KeyboardInterrupt):
                run.train(output, resume=True)
            assert output.read_bytes() == run.path.read_bytes() and len(plait.load(checkpoint).history) == 2
        for _ in "from there", "from the last epoch":
            output.unlink()
            saved, resumed = plait.load(checkpoint).history, run.train(output, resume=True).history
            assert resumed[: len(saved)] == saved
            assert [epoch["loss"] for epoch in resumed] == [epoch["loss"] for epoch in run.model.history]
            run.assert_same_weights(output)
            assert list(tmp_path.iterdir()) == [output]
            shutil.copy(run.checkpoints[-1], checkpoint)

    def test_resuming_a_finished_model_gives_it_back(self, run: "_Run") -> None:
        written = run.path.stat().st_mtime_ns
        assert run.train(run.path, resume=True).history == run.model.history
        assert run.path.stat().st_mtime_ns == written

    def test_neither_an_input_nor_a_foreign_file_is_replaced(self, run: "_Run", tmp_path: Path) -> None:
        (tmp_path / "mine").write_text("months of work")
        files = [tmp_path / "mine", run.files["train"], run.files["dev"]]
        before = [path.read_bytes() for path in files]
        with pytest.raises(plait.InputError, match="would be destroyed"):
            run.train(files[0])
        for path in files[1:]:
            with pytest.raises(plait.InputError, match="is being read"):
                run.train(path, overwrite=True)
        assert [path.read_bytes() for path in files] == before

    def test_mistyped_options_are_refused_with_the_nearest_name(self, run: "_Run") -> None:
        with pytest.raises(plait.InputError, match="did you mean patience"):
            run.train(None, pateince=2)
        with pytest.raises(plait.InputError, match="did you mean encoding"):
            run.model.predict(run.files["inputs"], encodng="utf-8")


class _Run:
    """One unbroken run, with a copy of its checkpoint after each epoch."""

    def __init__(self, contract: type[TaskContract], arch: str, folder: Path) -> None:
        self.contract, self.arch, self.path = contract, arch, folder / "model.plait"
        self.files, self.checkpoints = contract.write(folder), list[Path]()

        def keep_checkpoint(epoch: int) -> None:
            self.checkpoints.append(Path(shutil.copy(f"{self.path}.checkpoint", folder / f"epoch-{epoch}")))

        with _after_each_epoch(keep_checkpoint):
            self.model = self.train(self.path, resume=True)  # With no checkpoint, it starts afresh.
        self.answers = self.model.predict(self.files["inputs"])

    def train(self, output: Path | None, **options: Any) -> Model:
        options = {"arch": self.arch, "epochs": _EPOCHS, "seed": 1, **self.contract.small, **options}
        return plait.train(self.contract.task, self.files["train"], self.files["dev"], output=output, **options)

    def assert_same_weights(self, path: Path) -> None:
        np.testing.assert_equal(load_file(path), load_file(self.path))


@contextmanager
def _after_each_epoch(call: Callable[[int], None]) -> Iterator[None]:
    def watch(record: logging.LogRecord) -> bool:
        if (words := record.getMessage().split())[0] == "epoch":
            call(int(words[1]))
        return True

    logger = logging.getLogger("plait")
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addFilter(watch)
    try:
        yield
    finally:
        logger.removeFilter(watch)
        logger.setLevel(level)
