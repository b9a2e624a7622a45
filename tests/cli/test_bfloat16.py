"""`--precision`, and `precision=` in Python."""

import json

import pytest

import plait
from plait import _core
from running import run

ROUNDS = _core.BFLOAT16_ISA != "none"
LINES = ["the cat sat on the mat", "a dog sat on a log", "the dog saw the cat", "a cat saw a mat"]
SMALL = {"epochs": 2, "threads": 1, "hidden_size": 8}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("precision")
    (folder / "text.txt").write_text("\n".join(LINES * 5))
    flags = "--epochs 2 --threads 1 --set hidden_size=8"
    status, _, log = run(folder, f"train lm text.txt --dev text.txt -o model --precision bfloat16 {flags}")
    assert status == 0, log
    assert ("it trains in float32" in log) != ROUNDS
    return folder


def test_training_in_bfloat16_gives_nearly_the_same_model(folder):
    def last_loss(**options):
        return plait.train("lm", folder / "text.txt", folder / "text.txt", **SMALL, **options).history[-1]["loss"]

    rough, exact = last_loss(precision="bfloat16"), last_loss()
    assert rough == plait.load(folder / "model").history[-1]["loss"] == pytest.approx(exact, rel=1e-3)
    assert (rough != exact) == ROUNDS


def test_a_model_answers_in_float32_unless_it_is_asked_otherwise(folder):
    model, quick = plait.load(folder / "model"), plait.load(folder / "model", precision="bfloat16")
    exact, rough = model.predict(LINES), model.predict(LINES, precision="bfloat16")
    assert (rough != exact) == ROUNDS
    assert (quick.predict(LINES), quick.predict(LINES, precision="float32")) == (rough, exact)
    assert [quick.predict([line])[0] for line in LINES] == rough
    with plait.precision("bfloat16"):
        assert model.predict(LINES) == rough

    scores = json.loads(run(folder, "evaluate model text.txt --json --precision bfloat16")[1])
    assert scores == quick.evaluate(folder / "text.txt")
    assert (scores != model.evaluate(folder / "text.txt")) == ROUNDS
    assert (plait.compare(model, quick, folder / "text.txt").difference != 0) == ROUNDS


def test_an_unknown_precision_is_refused(folder):
    status, _, errors = run(folder, "predict model text.txt --precision float16")
    assert status and "there is no precision 'float16'" in errors
    with pytest.raises(plait.InputError, match="there is no precision 'half'; choose from float32, bfloat16"):
        plait.load(folder / "model", precision="half")
