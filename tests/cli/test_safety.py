"""No command destroys a file, and nothing in a file commands a spreadsheet or the terminal."""

import os
import shutil
import stat
import subprocess
from pathlib import Path

import pytest

import plait
from fixtures import forked
from plait.formats._tables.cells import guarded
from plait.formats._writing import reserving
from running import PLAIT

MODELS = Path(__file__).parents[1] / "fixtures" / "models"
PRECIOUS = "text,label\nmonths,of work\n"
TRAIN = ["train", "classify", "train.csv", "--arch=perceptron"]
WRITERS = {
    "train": TRAIN,
    "export": ["export", MODELS / "lm-ngram-1.plait", "--format=arpa"],
    "generate": ["generate", MODELS / "lm-ngram-1.plait"],
    "report": ["report", MODELS / "lm-ngram-1.plait", MODELS / "lm.inputs"],
}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "train.csv").write_text("text,label\nrain,weather\ngoal,sport\n")
    return tmp_path


def refused(folder, arguments, **faults):
    status, log = forked.finish(folder, arguments, **faults)
    assert (status, len(log)) == (2, 1), log
    return log[0]


@pytest.mark.parametrize("command", WRITERS)
def test_a_file_of_another_kind_needs_overwrite_and_keeps_its_permissions(folder, command):
    (path := folder / "mine.html").write_text(PRECIOUS)
    path.chmod(0o600)
    assert "would be destroyed" in refused(folder, [*WRITERS[command], "-o", path])
    assert path.read_text() == PRECIOUS
    assert forked.finish(folder, [*WRITERS[command], "-o", path, "--overwrite"])[0] == 0
    assert path.read_bytes() != PRECIOUS.encode() and stat.S_IMODE(path.stat().st_mode) == 0o600
    assert forked.finish(folder, [*WRITERS[command], "-o", path])[0] == (2 if command == "generate" else 0)


def test_only_a_model_of_the_same_task_or_an_export_in_the_same_format_is_replaced(folder):
    shutil.copy(MODELS / "tag-crf-1.plait", folder / "tagger")
    assert "--overwrite" in refused(folder, [*TRAIN, "-o", "tagger"])
    export = ["export", MODELS / "vectors-cbow-1.plait", "-o", "words"]
    assert [forked.finish(folder, [*export, f"--format={kind}"])[0] for kind in ("text", "text", "binary")] == [0, 0, 2]


def test_an_input_is_never_replaced_by_any_name(folder):
    os.link(folder / "train.csv", folder / "link")
    assert "is being read" in refused(folder, [*TRAIN, "-o", "link", "--overwrite"])
    shutil.copy(MODELS / "lm-ngram-1.plait", folder / "lm")
    for command in "export", "generate":
        assert "is being read" in refused(folder, [command, "lm", "-o", "lm", "--overwrite"])


def test_output_is_not_appended_to_the_input(folder):
    before = (folder / "train.csv").read_bytes()
    for redirect in "train.csv", "< train.csv":
        command = f'"$@" predict {MODELS}/classify-linear-1.plait {redirect} >> train.csv'
        done = subprocess.run(["sh", "-c", command, "sh", *PLAIT], cwd=folder, capture_output=True, text=True)
        assert (done.returncode, "goes to a file that is being read" in done.stderr) == (2, True)
    assert (folder / "train.csv").read_bytes() == before


def test_a_checkpoint_is_kept_unless_the_user_gives_it_up(folder):
    shutil.copy(MODELS / "checkpoints" / "trees-1.checkpoint", checkpoint := folder / "model.checkpoint")
    (folder / "trees").write_text("(1 a)\n(2 b)\n")
    train = ["train", "trees", "trees", "-o", "model", "--epochs=1"]
    assert "say --resume to go on from it, or --overwrite" in refused(folder, train)
    assert "cannot resume" in refused(folder, [*train, "--resume"])
    assert checkpoint.read_bytes() == (MODELS / "checkpoints" / "trees-1.checkpoint").read_bytes()
    assert forked.finish(folder, [*train, "--overwrite"])[0] == 0 and not checkpoint.exists()


def test_a_finished_model_is_not_resumed(folder):
    assert forked.finish(folder, train := [*TRAIN, "-o", "model", "--resume"])[0] == 0
    written = (folder / "model").stat().st_mtime_ns
    assert forked.finish(folder, train) == (0, ["model is finished already, with this data and these settings."])
    assert "seed was 0 and is now 1" in refused(folder, [*train, "--seed=1"])
    (folder / "train.csv").write_text("text,label\nfog,weather\ngoal,sport\n")
    assert "the training examples are not the same" in refused(folder, train)
    assert (folder / "model").stat().st_mtime_ns == written


def test_a_second_run_with_the_same_output_is_refused(folder):
    with reserving(folder / "model") as hidden:
        assert "another run is writing this file" in refused(folder, [*TRAIN, "-o", "model"])
        assert hidden.exists()
    assert forked.finish(folder, [*TRAIN, "-o", "model"])[0] == 0


def test_a_name_that_promises_another_format_is_refused(folder):
    assert "does not export .onnx" in refused(folder, ["export", MODELS / "vectors-cbow-1.plait", "-o", "x.onnx"])
    with pytest.raises(plait.InputError, match=r"does not export \.npy"):
        plait.load(MODELS / "vectors-cbow-1.plait").export(folder / "x.npy")


@pytest.mark.parametrize("command", WRITERS)
def test_a_full_disk_names_the_file(folder, command):
    status, log = forked.finish(
        folder, [*WRITERS[command], *["--count=200"] * (command == "generate"), "-o", "x.html"], room=900
    )
    assert (status, "x.html" in log[-1], "too large" in log[-1]) == (1, True, True), log


@pytest.mark.parametrize(
    "twice", ["--label a --label b", "--header --no-header", "--set cost=1 --set cost=2", "--seed 1 --set seed=2"]
)
def test_an_option_given_twice_is_refused(folder, twice):
    assert "is given twice" in refused(folder, [*TRAIN, "-o", "model", *twice.split()])


@pytest.mark.parametrize("text", ["=1+1", "+1+1", "-2+3", "@A1", " =cmd|x", "-A1"])
def test_a_formula_is_guarded(text):
    assert guarded(text) == "'" + text


@pytest.mark.parametrize("text", ["-2", "+1.5e3", "-5%", "-", "--", "=", "a=b", "@"])
def test_a_number_or_a_sign_is_not(text):
    assert guarded(text) == text


def test_every_table_is_guarded(folder):
    (folder / "text").write_text("@A1 -2+3\n")
    plait.train("classify", [("rain", "=1+1"), ("goal", "@A1")], arch="perceptron", output=folder / "classes")
    plait.train("lm", folder / "text", arch="ngram", output=folder / "lm")
    plait.train("translate", [("a", "@A1")], epochs=20, hidden_size=8, heads=1, lr=0.03, output=folder / "translator")
    (folder / "vectors").write_text("@A1 1 0\n=1+1 1 1\n")
    commands = "classes --probabilities", "lm", "lm --words", "lm --next 3", "vectors", "translator --nbest 1"
    for command in commands:
        _, output, _ = forked.output(folder, ["predict", *command.split()], b"@A1\n")
        cells = output.replace("\n", "\t").split("\t")
        assert any(cell.startswith("'") for cell in cells), command
        assert not any(cell.startswith(("=", "@", "-2+")) for cell in cells), command


def test_control_characters_never_reach_the_terminal(folder):
    (folder / "a\x1b[2J.csv").write_text("te\x1bxt,label\nrain,\x1b[31mred\ngoal,\x9b1m\x07\n", encoding="utf-8")
    data, seen = "a\x1b[2J.csv", ""
    for command in [
        ["train", "classify", data, "--arch=perceptron", "-o", "m\x1b"],
        *([command, "m\x1b", data] for command in ("evaluate", "predict")),
        ["predict", "m\x1b", data, "--probabilities"],
        ["compare", "m\x1b", "m\x1b", data],
        ["info", "m\x1b"],
        ["evaluate", "m\x1b", "missing\x1b"],
    ]:
        _, output, log = forked.output(folder, command)
        seen += "\n".join([output, *log])
    assert "\\x1b[31mred" in seen and not set(seen) & set("\x1b\x9b\x07")
