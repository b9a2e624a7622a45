"""Two ranks on this machine, under the `mpiexec` of the package mpich."""

import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import plait
from fixtures.samples import SAMPLES, write_reviews
from plait import nn, optim
from running import MPIEXEC, PLAIT, run

TRAIN = "train trees train.txt --dev dev.txt --set embedding_size=16 --set hidden_size=16"
STEADY = {"lm": {"word_dropout": 0}, "table": {}}  # With no dropout, nothing but rounding depends on the ranks.


def launch(folder, *command, **environment):
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parent)} | environment
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen([*MPIEXEC, *command], cwd=folder, env=environment, text=True, **pipes)


def finish(folder, *command, **environment):
    with launch(folder, *command, **environment) as job:
        try:
            return job.communicate(timeout=600)[0].splitlines(), job.returncode
        finally:
            job.terminate()


def on_both_ranks(folder, function, **environment):
    return finish(folder, sys.executable, "-c", f"import test_ranks; test_ranks.{function.__name__}()", **environment)


def train_sample(task, folder, **options):
    folder.mkdir()
    files, options = SAMPLES[task].write(folder), SAMPLES[task].small | {"epochs": 4, "seed": 1} | options
    return plait.train(task, files["train"], files["dev"], **options), files


def train_steadily(task, folder):
    return train_sample(task, folder, dropout=0, epochs=2, optimizer="sgd", momentum=0.9, **STEADY[task])[0]


def train_every_task():
    rank = os.environ["PMI_RANK"]
    for task in SAMPLES:
        model, files = train_sample(task, Path(f"{task}{rank}"), output=f"{task}.plait")
        model.save(f"{task}{rank}/model")
        Path(f"{task}{rank}/scores").write_text(json.dumps(model.evaluate(files["dev"])))
    for task in STEADY:
        train_steadily(task, Path(f"steady-{task}{rank}")).save(f"steady-{task}{rank}/model")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    assert on_both_ranks(folder, train_every_task) == ([], 0)
    return folder


@pytest.mark.parametrize("task", SAMPLES)
def test_every_task_learns_and_the_ranks_end_with_the_same_weights(trained, task):
    sample = SAMPLES[task]
    for rank in 0, 1:
        np.testing.assert_equal(load_file(trained / f"{task}{rank}" / "model"), load_file(trained / f"{task}.plait"))
    scores = json.loads((trained / f"{task}0" / "scores").read_text())
    model = plait.load(trained / f"{task}.plait")
    assert (scores[sample.measure] - sample.floor) * (-1 if model._task.metric_type.lower_is_better else 1) >= 0
    best = next(epoch["dev"] for epoch in reversed(model.history) if epoch["best"])
    assert all(scores[name] == pytest.approx(best[name], rel=1e-4) for name in scores.keys() & best.keys())


@pytest.mark.parametrize("task", STEADY)
def test_two_ranks_learn_what_one_does(trained, tmp_path, task):
    alone, shared = train_steadily(task, tmp_path / task), plait.load(trained / f"steady-{task}0" / "model")
    assert [epoch["loss"] for epoch in shared.history] == pytest.approx([e["loss"] for e in alone.history], rel=1e-4)
    for name, array in shared._task.state_dict().items():
        np.testing.assert_allclose(array, alone._task.state_dict()[name], atol=1e-3)


def own_loop(wrap=optim.DataParallel):
    """Word 0 uses the whole table, so a gradient is sparse on one rank and whole on the other. One share is empty."""
    plait.seed(int(os.environ.get("PMI_RANK", 0)))
    embed, out, unused = nn.Embedding(50, 200), nn.Linear(200, 200), nn.Linear(2, 2)
    parameters = [*embed.parameters(), *out.parameters(), *unused.parameters()]
    optimizer = wrap(optim.Adam(parameters, weight_decay=0.1, eps=1e-3, max_grad_norm=1))

    def loss(words):
        hidden = out(plait.mean(embed(words), 0))
        return plait.cross_entropy(hidden if words[0] else embed.weight @ hidden, len(words))

    for batch in [[[1, 2], [2, 3, 4], [5]], [[7]], [[0, 1], [8, 9]], [[3], [3], [3, 3], [6, 1, 2]]]:
        optimizer.lr *= 2
        own = optimizer.share(batch, len) if isinstance(optimizer, optim.DataParallel) else batch
        if own:
            plait.add_n([loss(words) for words in own]).backward()
        optimizer.step()
    weights = np.concatenate([parameter.numpy().ravel() for parameter in parameters])
    np.save(f"weights{os.environ.get('PMI_RANK', '')}", weights)
    return weights


def test_a_wrapped_optimiser_takes_the_steps_of_one_process(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert on_both_ranks(tmp_path, own_loop) == ([], 0)
    alone = own_loop(wrap=lambda optimizer: optimizer)
    np.testing.assert_equal(own_loop(), alone)
    np.testing.assert_equal(np.load("weights0.npy"), np.load("weights1.npy"))
    np.testing.assert_allclose(np.load("weights0.npy"), alone, atol=1e-5)


def print_default_batch():
    print(plait.train("translate", [("eins", "one")] * 4, epochs=1).options["batch_size"])


def test_the_default_batch_grows_with_the_ranks(tmp_path, capsys):
    print_default_batch()
    lines, status = on_both_ranks(tmp_path, print_default_batch, PYTHONUNBUFFERED="")
    assert (lines, status) == ([str(2 * int(capsys.readouterr().out))] * 2, 0)


def print_parse_defaults():
    for given in {}, {"lr": 0.1}, {"batch_size": 8}:
        options = plait.train("parse", ["1\tHi\t_\t_\t_\t_\t0\troot\t_\t_\n"] * 4, epochs=1, **given).options
        print(options["batch_size"], options["lr"])


def test_a_task_may_have_other_defaults_on_several_ranks(tmp_path):
    lines, status = on_both_ranks(tmp_path, print_parse_defaults, PYTHONUNBUFFERED="")
    assert (lines, status) == (["48 0.008", "48 0.1", "8 0.005"] * 2, 0)


def crash_on_one_rank():
    optimizer = optim.DataParallel(optim.SGD(nn.Linear(2, 2).parameters()))
    assert optimizer.rank == 0, "the second rank's own bug"
    optimizer.step()


def test_an_exception_on_one_rank_ends_the_job(tmp_path):
    lines, status = on_both_ranks(tmp_path, crash_on_one_rank)
    assert status != 0
    assert any("the second rank's own bug" in line for line in lines)


def train_with_own_seed():
    plait.train("trees", ["(3 (2 a) (4 gem))"], epochs=1, seed=int(os.environ["PMI_RANK"]))


def test_ranks_that_differ_are_refused_unless_they_are_set_apart(tmp_path):
    lines, status = on_both_ranks(tmp_path, train_with_own_seed)
    assert status != 0
    assert any("the ranks differ in their data or settings" in line for line in lines)
    assert on_both_ranks(tmp_path, train_with_own_seed, PLAIT_MPI="0") == ([], 0)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train trees missing.txt -o model", "missing.txt: No such file"),
        ("train trees - -o model", "standard input reaches only one of the ranks"),
        (f"{TRAIN} -o model --set dropuot=1", "did you mean dropout?"),
    ],
)
def test_a_mistake_is_reported_once(tmp_path, command, message):
    [line], status = finish(tmp_path, *PLAIT, *shlex.split(command))
    assert (status, message in line) == (2, True)


def test_a_failure_of_the_writing_rank_ends_the_job(tmp_path):
    write_reviews(tmp_path)
    lines, status = finish(tmp_path, *PLAIT, *shlex.split(f"{TRAIN} -o nowhere/model"))
    assert (status, "cannot write in the folder" in lines[0]) == (2, True)


def test_a_launcher_of_another_mpi_is_refused(tmp_path):
    status, _, errors = run(tmp_path, f"{TRAIN} -o model", OMPI_COMM_WORLD_SIZE="2")
    assert status == 2
    assert "another MPI library" in errors


def test_a_rank_that_dies_ends_the_job_and_it_resumes(tmp_path):
    write_reviews(tmp_path)
    command = [*PLAIT, *shlex.split(f"{TRAIN} --epochs 6 --set patience=6 --set batch_size=4 -o")]
    with launch(tmp_path, "sh", "-c", 'echo $$ > pid$PMI_RANK; exec "$@"', "sh", *command, "resumed") as job:
        next(line for line in job.stdout if line.startswith("epoch 1   loss"))
        os.kill(int((tmp_path / "pid1").read_text()), signal.SIGKILL)
        assert job.wait(timeout=60) != 0

    assert any(line.startswith("Resuming after epoch") for line in finish(tmp_path, *command, "resumed", "--resume")[0])
    lines, status = finish(tmp_path, *command, "unbroken")
    assert (status, len(lines), lines[1]) == (0, 10, "2 ranks share each batch of 4.")
    np.testing.assert_equal(load_file(tmp_path / "resumed"), load_file(tmp_path / "unbroken"))
