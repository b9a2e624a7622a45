"""Models and checkpoints that earlier releases saved."""

import json
import shutil
from pathlib import Path

import pytest

import plait
from fixtures.samples import SAMPLES
from plait._cli.commands import printed_answers
from plait.tasks._registry import BUILT_IN


@pytest.mark.parametrize("task", BUILT_IN)
def test_a_released_model_opens_and_predicts_as_it_did(task):
    """The files in `fixtures/models/` stand for those that users hold: add to them, and never change them."""
    models = sorted((Path(__file__).parents[1] / "fixtures" / "models").glob(f"{task}-*.plait"))
    assert models
    for path in models:
        model, inputs = plait.load(path), path.with_name(f"{task}.inputs")
        expected = path.with_suffix(".answers").read_text(encoding="utf-8")
        if task == "handwriting":  # A sample turns on the last bits of each number, and those on the processor.
            assert model.evaluate(inputs) == pytest.approx(json.loads(expected), rel=1e-3)
        elif task == "lm":  # So does a score's seventh digit.
            scores = [float(line.partition("\t")[0]) for line in expected.splitlines()]
            assert model.predict(inputs, kenlm=True) == pytest.approx(scores, abs=1e-5)
        else:
            assert "".join(f"{answer}\n" for answer in printed_answers(model, inputs, {})) == expected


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


def approximately(value):
    if isinstance(value, dict):
        return {key: approximately(own) for key, own in value.items()}
    if isinstance(value, list):
        return list(map(approximately, value))
    return pytest.approx(value, abs=1e-3) if isinstance(value, float) else value


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parents[1].glob("fixtures/models/kinds/*.plait")), ids=lambda path: path.stem
)
def test_each_further_kind_of_model_answers_as_it_did(path):
    """Beside each is what it was asked, and what it answered. A picture or a sound is given by its file's name."""
    saved, model = json.loads(path.with_suffix(".json").read_text(encoding="utf-8")), plait.load(path)
    inputs = [path.parents[1] / own if model._task.reader_type.inputs_are_files else own for own in saved["inputs"]]
    assert model.predict(inputs, **saved["options"]) == approximately(saved["answers"])
