"""A package outside plait adds a task: `examples/accents`, which is installed as its users would install it."""

import ast
import functools
import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import plait
import running
from plait._training import storage
from running import MPIEXEC, PLAIT

EXAMPLE = Path(__file__).parents[1] / "examples" / "accents"
TRAIN = "train accents train --dev dev --epochs 4 --set hidden_size=16 --set batch_size=4 -o"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("accents")
    install = ["install", "--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--target", folder / "site"]
    subprocess.run([sys.executable, "-m", "pip", *install, EXAMPLE], check=True)
    runpy.run_path(EXAMPLE / "test_accents.py")["TestAccents"].write(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(folder / "site"), prepend=os.pathsep if "PYTHONPATH" in os.environ else None)
        done = subprocess.run([*MPIEXEC, *PLAIT, *TRAIN.split(), "model"], cwd=folder, capture_output=True, text=True)
        assert (done.returncode, "2 ranks share each batch" in done.stderr) == (0, True), done.stderr
        yield folder


def test_it_imports_only_public_names_and_is_the_one_in_the_docs():
    source = (EXAMPLE / "plait_accents.py").read_text(encoding="utf-8")
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("plait"):
            assert {name.name for name in node.names} <= set(__import__(node.module, fromlist="_").__all__)
    assert source in (EXAMPLE.parents[1] / "docs" / "adding-a-task.md").read_text(encoding="utf-8")


def test_it_passes_the_contract(folder):
    (folder / "test_accents.py").write_bytes((EXAMPLE / "test_accents.py").read_bytes())
    command, environment = [sys.executable, "-m", "pytest", "test_accents.py"], os.environ | {"PYTEST_ADDOPTS": ""}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_it_gets_every_command_and_its_own_flag(folder):
    run = functools.partial(running.run, PYTHONPATH=os.environ["PYTHONPATH"])
    assert run(folder, "predict model --decomposed", b"le cafe\n") == (0, "le cafe\u0301\n", "")
    assert json.loads(run(folder, "evaluate model dev --json")[1])["lines"] > 90
    assert "could be chance" in run(folder, "compare model model dev")[1]
    assert "hidden_size" in run(folder, "info model")[1]
    assert "Restore the accents" in run(folder, "train --help")[1]
    assert run(folder, "report model dev")[0] == 0
    assert "Learning curves" in (folder / "report.html").read_text(encoding="utf-8")


def test_without_the_package_its_model_says_what_is_missing(folder):
    with pytest.raises(plait.InputError, match=r"no task 'accents'; .* install the package"):
        plait.load(folder / "model")


@pytest.mark.parametrize("name", ["this", "this:s", "plait_accents:Accents"])
def test_a_model_file_cannot_have_a_module_imported(folder, tmp_path, monkeypatch, name):
    monkeypatch.syspath_prepend(folder / "site")
    arrays, facts = storage.read(folder / "model")
    storage.write(tmp_path / "model", arrays, facts | {"task": name})
    with pytest.raises(plait.InputError, match="has no task"):
        plait.load(tmp_path / "model")
    assert not {"this", "plait_accents"} & sys.modules.keys()
