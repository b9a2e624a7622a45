"""What every task's command does when it is killed, when the disk is full, and when its reader leaves."""

import contextlib
import itertools
import os
import random
import re
import signal
import time
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import plait
from effort import repeats
from fixtures import forked
from fixtures.samples import SAMPLES
from plait._training.checkpoint import Run

STOPS = [signal.SIGKILL] * repeats(2, 9) + [signal.SIGINT, signal.SIGTERM]


class Job:
    def __init__(self, task, folder):
        self.task, self.files = task, SAMPLES[task].write(folder, share=repeats(0.25, 1))
        settings = [f"--set={key}={value}" for key, value in SAMPLES[task].small.items() if key != "threads"]
        self.command = ["train", task, self.files["train"], "--dev", self.files["dev"], "-o", "model", *settings]
        self.command += ["--epochs=3", "--threads=1", "--resume"]
        start = time.perf_counter()
        status, self.log = forked.finish(folder, self.command)
        assert status == 0, self.log
        self.seconds, self.model = time.perf_counter() - start, folder / "model"
        self.earlier = min((Path(__file__).parents[1] / "fixtures" / "models").glob(f"{task}-*.plait")).read_bytes()

    def assert_same_as_unbroken(self, path):
        np.testing.assert_equal(load_file(path), load_file(self.model))
        assert plait.load(path).predict(self.files["inputs"]) == plait.load(self.model).predict(self.files["inputs"])


@pytest.fixture(scope="module", params=SAMPLES)
def job(request, tmp_path_factory):
    return Job(request.param, tmp_path_factory.mktemp(request.param))


def epochs_in(log):
    """Those that ended. On a busy machine, one that is under way gets a line too, which has no loss."""
    return [int(match[1]) for line in log if (match := re.match(r"epoch (\d+) +loss", line))]


def test_progress_in_a_log_is_plain_lines(job):
    assert all(line.isprintable() for line in job.log)
    assert epochs_in(job.log) == [1, 2, 3]


def test_signals_at_random_moments_lose_nothing(job, tmp_path):
    """Checkpoints are made to fall so often that many of the signals come while one is being written."""
    model, checkpoint, choose = tmp_path / "model", tmp_path / "model.checkpoint", random.Random(job.task)
    stops, finished = choose.sample(STOPS, len(STOPS)), 0
    model.write_bytes(job.earlier)
    while stops:
        process = forked.start(tmp_path, [*job.command, "--overwrite"], checkpoint_seconds=0.01)
        process.join(choose.uniform(0, job.seconds / 2))
        if process.exitcode is None:
            with contextlib.suppress(ProcessLookupError):  # It has just ended, so the next run gets this signal.
                os.kill(process.pid, stops[-1])
                stops.pop()
            process.join()
        if model.read_bytes() != job.earlier:
            job.assert_same_as_unbroken(model)
            model.write_bytes(job.earlier)
            finished = 0
            continue
        log = (tmp_path / "log").read_text().splitlines()
        assert not any(line.startswith("plait: ") for line in log)
        finished = max([finished, *epochs_in(log)])
        assert (len(plait.load(checkpoint).history) if checkpoint.exists() else 0) >= finished

    assert forked.finish(tmp_path, [*job.command, "--overwrite"])[0] == 0
    job.assert_same_as_unbroken(model)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["log", "model"]


def test_a_run_stopped_within_an_epoch_survives_a_full_disk_and_resumes_only_as_it_was(job, tmp_path, monkeypatch):
    model, checkpoint = tmp_path / "model", tmp_path / "model.checkpoint"
    model.write_bytes(job.earlier)
    saves, save = itertools.count(1), Run.save_checkpoint

    def save_and_stop(run):
        save(run)
        if next(saves) == 3:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("plait._training.loop._SECONDS_BETWEEN_CHECKPOINTS", 0)
        patch.setattr(Run, "save_checkpoint", save_and_stop)
        options = SAMPLES[job.task].small | {"epochs": 3, "threads": 1}
        plait.train(job.task, job.files["train"], job.files["dev"], output=model, **options)
    saved = checkpoint.read_bytes()

    status, log = forked.finish(tmp_path, job.command, room=900)
    assert (status, "File too large" in log[-1]) == (1, True), log
    status, [line] = forked.finish(tmp_path, [str(word).replace("epochs=3", "epochs=4") for word in job.command])
    assert (status, "epochs was 3 and is now 4" in line) == (2, True), line
    if job.task != "vectors":  # Its dev file is no text to train on.
        status, [line] = forked.finish(tmp_path, [*job.command[:2], job.files["dev"], *job.command[3:]])
        assert (status, "the training examples are not the same" in line) == (2, True), line
    assert (model.read_bytes(), checkpoint.read_bytes()) == (job.earlier, saved)

    status, log = forked.finish(tmp_path, job.command)
    assert status == 0
    assert any(line.startswith("Resuming after " + "step" * (job.task != "vectors")) for line in log), log
    job.assert_same_as_unbroken(model)


def test_a_closed_pipe_is_quiet(job, tmp_path):
    assert forked.finish(tmp_path, ["predict", job.model, job.files["inputs"]], closed_pipe=True) == (1, [])


def test_a_damaged_model_is_refused(job, tmp_path):
    """Half of the flips fall in the header, which is short beside the weights."""
    whole, choose = job.model.read_bytes(), random.Random(0)
    header = 8 + int.from_bytes(whole[:8], "little")
    damaged = [whole[: choose.randrange(len(whole))] for _ in range(20)]
    for end in [header, len(whole)] * 35:
        damaged.append(flipped := bytearray(whole))
        flipped[choose.randrange(end)] ^= 1 << choose.randrange(8)
    for content in damaged:
        (tmp_path / "damaged").write_bytes(content)
        with pytest.raises(plait.InputError, match="damaged"):
            plait.load(tmp_path / "damaged")
