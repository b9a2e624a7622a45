"""The flags and the output of the tasks that classify, and `compare`."""

import json

import pytest
from PIL import Image

import plait
from fixtures import labelled
from running import run


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classifiers")
    rows = [f"{i}\t{text}\t[b]{label}\n" for i, (text, label) in enumerate(labelled.remarks(90, 1))]
    (folder / "texts.tsv").write_text("n\tRemark\tTopic\n" + "".join(rows), encoding="utf-8")
    status, _, log = run(folder, "train classify texts.tsv -o texts --arch linear --label topic --text remark")
    assert status == 0, log
    return folder


def test_evaluate_shows_each_class_and_the_confusions(folder):
    (folder / "test.tsv").write_text("topic\tremark\n[b]food\tsoup\n[b]food\tgoal\n[b]sport\tgoal\n")
    overall, classes, matrix = run(folder, "evaluate texts test.tsv --positive '[b]food'")[1].split("\n\n")
    assert {"accuracy": "66.67", "precision": "100.00", "recall": "50.00", "examples": "3"}.items() <= dict(
        map(str.split, overall.splitlines())
    ).items()
    assert classes.splitlines() == [
        "          precision  recall     f1  support",
        "[b]food      100.00   50.00  66.67        2",
        "[b]sport      50.00  100.00  66.67        1",
    ]
    assert list(map(str.split, matrix.splitlines()[2:])) == [["[b]food", "1", "1"], ["[b]sport", "0", "1"]]


def test_predict_adds_probabilities(folder):
    first, second = run(folder, "predict texts --probabilities", b"\nrain and fog\n")[1].splitlines()
    label, *fields = second.split("\t")
    probabilities = {name: float(figure) for name, figure in (field.split("=") for field in fields)}
    assert label == max(probabilities, key=probabilities.get) == "[b]weather"
    assert sum(probabilities.values()) == pytest.approx(1, abs=1e-5)
    assert first.count("\t") == 3


def test_compare(folder):
    plait.train(
        "classify",
        folder / "texts.tsv",
        output=folder / "blind",
        label="topic",
        text="remark",
        arch="mlp",
        lr=0,
        epochs=1,
    )
    assert (
        "really differ, at the 5% level: texts has the higher accuracy."
        in run(folder, "compare blind texts texts.tsv")[1]
    )
    assert "could be chance" in run(folder, "compare texts texts texts.tsv")[1]
    found = json.loads(run(folder, "compare texts blind texts.tsv --json")[1])
    assert found["low"] < found["difference"] == found["b"] - found["a"] < found["high"] < 0


def test_a_table_gives_numbers(folder):
    (folder / "line.csv").write_text("".join(f"{x},{2 * x}\n" for x in range(1, 9)))
    log = run(folder, "train table line.csv -o line --arch linear --objective regression --no-header")[2]
    assert "regression" in log
    assert len(log.splitlines()) < 60  # Of its 300 epochs, not all are shown.
    assert float(run(folder, "predict line", b"10\n")[1]) == pytest.approx(20, abs=0.05)


def test_a_folder_of_pictures_gives_names_and_labels(folder):
    pictures, labels = labelled.strokes(60, 1)
    plait.train("image", list(zip(pictures, labels, strict=True)), output=folder / "bars", arch="mlp", epochs=20)
    (folder / "new").mkdir()
    Image.fromarray(pictures[0]).save(folder / "new" / "a b.png")
    assert run(folder, "predict bars new") == (0, f"a b.png\t{labels[0]}\n", "")


def test_help_marks_the_settings_that_an_architecture_has_no_use_for(folder):
    rows = [line.split()[:4] for line in run(folder, "train table --help")[1].splitlines()]
    assert ["activation", "relu", "-", "-"] in rows
