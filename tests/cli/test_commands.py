"""The commands, run as a user runs them."""

import gzip
import json
import shlex
import signal
import subprocess

import numpy as np
import pytest
from safetensors.numpy import load_file

import plait
from fixtures.samples import write_reviews
from running import PLAIT, run

TRAIN = "train trees train.txt --dev dev.txt --threads 1 --set embedding_size=16 --set hidden_size=16"


def start(folder, command):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen([*PLAIT, *shlex.split(command)], cwd=folder, text=True, **pipes)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Sample data, files with mistakes, and `model`, whose training wrote `log`."""
    folder = tmp_path_factory.mktemp("commands")
    write_reviews(folder)
    (folder / "vectors.txt").write_text("good 1 0 1\nawful -1 0 1\nunseen 0 1 0\n")
    status, output, log = run(folder, f"{TRAIN} -o model --epochs 3 --seed 5 --vectors vectors.txt")
    assert (status, output) == (0, ""), log
    (folder / "log").write_text(log)
    (folder / "unbalanced.txt").write_text("(2 fine)\n(3 (2 a) (4 gem)\n(2 fine)\n")
    (folder / "empty.txt").touch()
    (folder / "latin.txt").write_bytes("(2 fine)\n(2 café)\n".encode("latin-1"))
    (folder / "damaged").write_bytes((folder / "model").read_bytes()[:-100])
    return folder


def test_training_says_what_it_read_and_then_each_epoch_in_plain_lines(folder):
    read, *epochs, stopped, saved = (folder / "log").read_text().splitlines()
    assert read.startswith("Read 400 examples for training and 80 for dev: 5 labels")
    assert "3 pretrained vectors" in read
    assert [line.split()[:2] for line in epochs] == [["epoch", "1"], ["epoch", "2"], ["epoch", "3"]]
    assert all("root_accuracy" in line and line.endswith(" left") and line.isprintable() for line in epochs)
    assert "Kept epoch" in stopped
    assert saved == "Saved model."


def test_evaluate_prints_a_table_or_json(folder):
    scores = plait.load(folder / "model").evaluate(folder / "dev.txt")
    assert list(scores) == ["root_accuracy", "node_accuracy", "binary_accuracy"]
    assert json.loads(run(folder, "evaluate model dev.txt --json")[1]) == scores
    table = dict(map(str.split, run(folder, "evaluate model dev.txt")[1].splitlines()))
    assert table == {name: f"{score:.2f}" for name, score in scores.items()}


def test_predict_reads_a_file_or_standard_input(folder):
    expected = "".join(f"{tree}\n" for tree in plait.load(folder / "model").predict(folder / "dev.txt"))
    text = (folder / "dev.txt").read_text()
    assert run(folder, "predict model dev.txt") == (0, expected, "")
    assert run(folder, "predict model", text.replace(" (", "\r\n (").encode("utf-8-sig")) == (0, expected, "")
    assert run(folder, "predict model -", gzip.compress(text.encode())) == (0, expected, "")
    assert run(folder, "predict model --encoding utf-16", text.encode("utf-16")) == (0, expected, "")


def test_words_come_back_as_they_were_in_any_locale(folder):
    word = "[bold]:smile:e\u0301\u00a0汉[/x]"
    assert run(folder, "predict model", f"(_ {word})".encode(), PYTHONIOENCODING="ascii")[1][3:] == f"{word})\n"


def test_predict_answers_before_its_input_ends_and_is_quiet_when_its_reader_leaves(folder):
    with start(folder, "predict model") as process:
        print("(_ good)\n" * 100, file=process.stdin, flush=True)
        assert process.stdout.readline().endswith(" good)\n")
        process.stdout.close()
        process.stdin.close()
        assert process.stderr.read() == ""


def test_info(folder):
    rows = dict(line.split("  ", 1) for line in run(folder, "info model")[1].splitlines())
    wanted = {"task": "trees", "arch": "treelstm", "seed": "5", "epochs": "3", "hidden_size": "16"}
    assert {name: rows[name].strip() for name in wanted} == wanted
    assert int(rows["weights"].replace(",", "")) == sum(array.size for array in load_file(folder / "model").values())


def test_help_lists_the_commands_the_tasks_and_their_settings(folder):
    assert "evaluate" in run(folder, "")[1]
    assert "Label every node" in run(folder, "train --help")[1]
    rows = [line.split()[:3] for line in run(folder, "train trees --help")[1].splitlines()]
    assert ["treelstm", "recursive"] in rows
    assert ["hidden_size", "150", "150"] in rows


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train trees unbalanced.txt -o new", "unbalanced.txt, line 2: unbalanced brackets"),
        ("train trees train.txt --dev empty.txt -o new", "empty.txt: it is empty"),
        ("train trees latin.txt -o new", "latin.txt, line 2: the text is not utf-8; name its encoding with --encoding"),
        ("train trees train.txt -o nowhere/new", "nowhere/new: cannot write in the folder"),
        ("train trees train.txt -o log/new", "log/new: cannot write in the folder"),
        ("train trees train.txt -o new --vectors dev.txt", "dev.txt, line 1: expected a word and its numbers"),
        ("train trees train.txt -o new --set dropuot=0.1", "did you mean dropout?"),
        ("train trees train.txt -o new --set dropout=1", "dropout must be a number of at least 0 and below 1"),
        ("train trees train.txt -o new --set dropout", "--set takes KEY=VALUE"),
        ("train trees train.txt -o new --epochs few", "epochs must be a whole number"),
        ("train tree train.txt -o new", "did you mean trees?"),
        ("train trees train.txt", "--output"),
        ("evaluate damaged dev.txt", "damaged: this is not a plait model, or it is damaged"),
        ("evaluate dev.txt model", "dev.txt: this is not a plait model"),
        ("evaluate model dev.txt --labels a,b", "--labels needs a model from the hub"),
        ("predict model", "standard input: it is empty"),
        ("info '[red]missing[/x]'", "[red]missing[/x]: No such file"),
    ],
)
def test_a_mistake_gets_one_line_and_status_2(folder, command, message):
    status, output, errors = run(folder, command)
    assert (status, output) == (2, "")
    [line] = errors.splitlines()
    assert message in line
    assert not list(folder.glob("new*"))


def test_a_loss_that_is_not_finite_gets_status_1(folder):
    status, _, errors = run(folder, f"{TRAIN} -o diverged --set lr=1e38")
    assert status == 1
    assert "of epoch 1; try a lower lr" in errors.splitlines()[-1]


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_a_stopped_run_resumes_to_the_same_model(folder, tmp_path, stop, status):
    command = f"{TRAIN} --epochs 6 --set patience=6 --set batch_size=2 -o"
    with start(folder, f"{command} {tmp_path}/resumed") as process:
        next(line for line in process.stderr if line.startswith("epoch 1   loss"))
        process.send_signal(stop)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == status

    assert "Resuming after epoch" in run(folder, f"{command} {tmp_path}/resumed --resume")[2]
    run(folder, f"{command} {tmp_path}/unbroken")
    np.testing.assert_equal(load_file(tmp_path / "resumed"), load_file(tmp_path / "unbroken"))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["resumed", "unbroken"]


def test_the_demo_learns_in_any_folder_leaves_nothing_and_suggests_what_works(tmp_path):
    status, output, errors = run(tmp_path, "demo")
    assert status == 0, errors
    assert not list(tmp_path.iterdir())
    lines = [line.strip() for line in output.splitlines()]
    assert float(next(line for line in lines if line.startswith("root_accuracy")).split()[1]) > 80
    assert "times as fast" in output

    suggestion = next(line for line in lines if line.startswith("plait train trees"))
    assert run(tmp_path, suggestion.removeprefix("plait") + " --epochs 1")[0] == 0
