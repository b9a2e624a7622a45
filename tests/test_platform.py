"""What differs between systems: processes, pipes, locks, names and encodings. `.ci/windows` runs these too."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import soundfile

import plait
from fixtures import labelled
from fixtures.samples import SAMPLES
from plait._system import has_arrived, memory_limit
from plait.formats._sound import sound_of
from plait.formats._writing import reserving

PLAIT = [sys.executable, "-m", "plait"]
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
MODELS = Path(__file__).parent / "fixtures" / "models"


def run(folder, *arguments, stdin=b""):
    return subprocess.run([*PLAIT, *arguments], cwd=folder, input=stdin, capture_output=True, check=False)


def test_a_parser_that_is_killed_resumes_and_ends_as_an_unbroken_one(tmp_path):
    files, small = SAMPLES["parse"].write(tmp_path), SAMPLES["parse"].small
    train = ["train", "parse", "train.conllu", "--dev", "dev.conllu", "--epochs", "4"]
    train += [f"--set={key}={value}" for key, value in small.items()]
    with subprocess.Popen([*PLAIT, *train, "-o", "μοντέλο.plait"], cwd=tmp_path, **PIPES) as process:
        while not (tmp_path / "μοντέλο.plait.checkpoint").exists():
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.005)
        process.kill()
    assert not (tmp_path / "μοντέλο.plait").exists()
    resumed = run(tmp_path, *train, "-o", "μοντέλο.plait", "--resume")
    assert resumed.returncode == 0 and "μοντέλο.plait" in resumed.stderr.decode()
    assert sorted(os.listdir(tmp_path)) == ["dev.conllu", "train.conllu", "μοντέλο.plait"]
    unbroken = plait.train("parse", files["train"], files["dev"], epochs=4, **small)
    scores = json.loads(run(tmp_path, "evaluate", "μοντέλο.plait", "dev.conllu", "--json").stdout)
    assert scores == unbroken.evaluate(files["dev"]) and scores["las"] > 90


def test_a_pipe_is_answered_as_it_comes_and_in_utf8():
    command = [*PLAIT, "predict", MODELS / "lm-ngram-1.plait"]
    with subprocess.Popen(command, bufsize=0, **PIPES) as process:
        process.stdin.write("η γάτα\r\n".encode())
        assert has_arrived(process.stdout, 60) and process.stdout.readline().endswith("\tη γάτα\n".encode())
        assert not has_arrived(process.stdout, 0.01)
        process.stdin.close()
        assert process.wait() == 0


def test_a_model_is_replaced_while_it_is_in_use_or_read_only_but_not_while_it_is_written(tmp_path):
    (tmp_path / "train.tsv").write_text(labelled.tsv(labelled.remarks(60, 1)), encoding="utf-8")
    plait.train("classify", tmp_path / "train.tsv", arch="linear", output=(path := tmp_path / "model"))
    model = plait.load(path)
    path.chmod(0o444)
    model.save(path)
    assert model.predict(["fog"]) == plait.load(path).predict(["fog"]) == ["weather"]
    with reserving(path):
        refused = run(tmp_path, "train", "classify", "train.tsv", "-o", "model", "--overwrite")
    assert b"another run is writing" in refused.stderr and sorted(os.listdir(tmp_path)) == ["model", "train.tsv"]


def test_weights_are_saved_over_the_file_that_they_came_from(tmp_path):
    layer, path = plait.nn.Linear(3, 2), tmp_path / "weights.safetensors"
    plait.save_weights(layer, path)
    plait.load_weights(other := plait.nn.Linear(3, 2), path)
    plait.save_weights(other, path)
    assert np.array_equal(other.weight.numpy(), layer.weight.numpy())


def test_a_sound_may_have_any_name_and_a_folder_is_told_from_a_file(tmp_path):
    soundfile.write(path := tmp_path / "ήχος 音.wav", np.zeros(800), 8_000)
    assert len(sound_of(path, 1).samples) == 800
    with pytest.raises(plait.InputError, match="this is a folder"):
        list(plait.formats.read_conllu(tmp_path))


def test_word_vectors_learn_on_two_threads_and_the_memory_is_known(tmp_path):
    files = SAMPLES["vectors"].write(tmp_path)
    model = plait.train("vectors", files["train"], embedding_size=12, subsample=0, threads=2)
    assert model.evaluate(files["dev"])["spearman"] > 0.5 and 2**28 < memory_limit() < 2**46
