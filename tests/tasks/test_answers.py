"""Structured answers: JSON, and the input's rows with two more columns, from one file or several."""

import csv
import datetime
import json
from pathlib import Path

import openpyxl
import pytest

import plait
from fixtures import labelled
from plait.tasks._registry import BUILT_IN
from running import run

MODELS = Path(__file__).parents[1] / "fixtures" / "models"


def released(task):
    return next(path for path in sorted(MODELS.glob(f"{task}-*-1.plait")) if "encoder" not in path.name)


def rows_in(path, **dialect):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file, **dialect))


@pytest.fixture(scope="module")
def topics(tmp_path_factory):
    path = tmp_path_factory.mktemp("topics") / "model"
    plait.train("classify", labelled.remarks(100, 1), arch="linear", output=path)
    return path


@pytest.mark.parametrize("task", BUILT_IN)
def test_every_task_writes_an_object_and_a_row_for_each_input_and_runs_in_int8(task, tmp_path):
    model, inputs = plait.load(released(task)), MODELS / f"{task}.inputs"
    records = list(map(json.loads, run(tmp_path, f"predict {released(task)} {inputs} --json")[1].splitlines()))
    assert len(records) == len(model.predict(inputs)) == len(model.predict(inputs, precision="int8"))
    assert records == json.loads(json.dumps(model.predict(inputs, json=True)))
    model.predict(inputs, output=tmp_path / "out.csv")
    header, *rows = rows_in(tmp_path / "out.csv")
    assert header[-2:] == ["prediction", "confidence"] and len(rows) == len(records) and any(row[-2] for row in rows)
    for row, record in zip(rows, records, strict=True):
        assert (
            row[-1] == ""
            if record.get("confidence") is None
            else 0 <= float(row[-1]) == round(record["confidence"], 6) <= 1
        )


def test_int8_changes_probabilities_a_little_and_leaves_the_model_as_it_was():
    model = plait.train("classify", labelled.remarks(100, 1), arch="lstm", epochs=2, hidden_size=32, embedding_size=32)
    texts = [text for text, _ in labelled.remarks(9, 2)]
    exact, rounded, again = (
        [own["confidence"] for own in model.predict(texts, json=True, precision=name)] for name in (None, "int8", None)
    )
    assert again == exact != rounded == pytest.approx(exact, abs=0.02)


def test_the_cells_of_a_csv_come_back_as_they_were(topics, tmp_path):
    (tmp_path / "in.csv").write_text(';text;prediction\n007;"rain;\nfog";=1+1\n;;\n1,50;soup;\n\n')
    assert run(tmp_path, f"predict {topics} in.csv -o out.csv")[0] == 0
    header, *rows = rows_in(tmp_path / "out.csv")
    assert header == ["", "text", "prediction", "prediction_2", "confidence"]
    assert [row[:4] for row in rows] == [
        ["007", "rain;\nfog", "=1+1", "weather"],
        [""] * 4,
        ["1,50", "soup", "", "food"],
    ]
    assert "would be destroyed" in run(tmp_path, f"predict {topics} in.csv -o out.csv")[2]
    assert "is being read" in run(tmp_path, f"predict {topics} in.csv -o in.csv --overwrite")[2]


def test_values_keep_their_types_and_text_stays_text(topics, tmp_path):
    model, row = (
        plait.load(topics),
        {"id": 7, "x": 0.5, "ok": True, "no": None, "tags": [1, {"a": 2.5}], "text": "=rain \x01"},
    )
    (tmp_path / "in.jsonl").write_text(json.dumps(row))
    for name in "out.jsonl", "out.xlsx", "out.tsv":
        model.predict(tmp_path / "in.jsonl", output=tmp_path / name)
    assert json.loads((tmp_path / "out.jsonl").read_text()).items() >= (row | {"prediction": "weather"}).items()
    assert rows_in(tmp_path / "out.tsv", delimiter="\t")[1][5] == "'=rain \x01"
    book = openpyxl.load_workbook(tmp_path / "out.xlsx")
    assert [cell.data_type for cell in book.active[2]] == list("nnbnsssn")
    book.active["A2"] = datetime.datetime(2024, 3, 4)
    book.save(tmp_path / "in.xlsx")
    model.predict(tmp_path / "in.xlsx", output=tmp_path / "again.xlsx")
    assert list(openpyxl.load_workbook(tmp_path / "again.xlsx").active.values)[1][:8] == list(book.active.values)[1]


def test_a_parser_gives_each_text_one_answer_with_its_words_offsets():
    texts = ["The  cat sees\na dog. It sleeps.", "", "Cats sleep."]
    records = plait.load(released("parse")).predict(texts, json=True)
    assert [record["text"] for record in records] == texts and records[1]["sentences"] == []
    for text, record in zip(texts, records, strict=True):
        words = [word for sentence in record["sentences"] for word in sentence["words"]]
        assert [text[word["start"] : word["end"]] for word in words] == [word["form"] for word in words]
        assert all(0 < word["confidence"] <= 1 and 0 < word["upos_confidence"] <= 1 for word in words)


def test_each_answer_is_traced_to_its_file(topics, tmp_path):
    (tmp_path / "texts").mkdir()
    for name, text in {"a.txt": "rain\nsoup\n", "b.txt": "goal\n"}.items():
        (tmp_path / "texts" / name).write_text(text)
    both = "texts/a.txt texts/b.txt"
    assert (
        run(tmp_path, f"predict {topics} {both}")[1] == "texts/a.txt\tweather\ntexts/a.txt\tfood\ntexts/b.txt\tsport\n"
    )
    assert run(tmp_path, f"predict {topics} {both} -o out.csv")[0] == 0
    assert [row[:3] for row in rows_in(tmp_path / "out.csv")][::3] == [
        ["text", "file", "prediction"],
        ["goal", "texts/b.txt", "sport"],
    ]
    parsed = run(tmp_path, f"predict {released('parse')} texts")[1]
    assert [line for line in parsed.splitlines() if "newdoc" in line] == [
        f"# newdoc id = {name}" for name in both.split()
    ]
    words = run(tmp_path, f"predict {released('lm')} texts --words")[1].splitlines()
    assert [line.split("\t")[0] for line in words] == ["file", *["texts/a.txt"] * 4, *["texts/b.txt"] * 2]


def test_several_files_are_learnt_from_and_scored_as_one(tmp_path):
    remarks = labelled.remarks(90, 1)
    (tmp_path / "parts").mkdir()
    (tmp_path / "all.tsv").write_text(labelled.tsv(remarks), encoding="utf-8")
    (tmp_path / "parts" / "a.tsv").write_text(labelled.tsv(remarks[:50]), encoding="utf-8")
    (tmp_path / "parts" / "b.jsonl").write_text("\n".join(json.dumps({"text": a, "label": b}) for a, b in remarks[50:]))
    whole = plait.train("classify", tmp_path / "all.tsv", arch="linear").evaluate(remarks)
    assert run(tmp_path, "train classify parts/a.tsv parts/b.jsonl --arch linear -o model")[0] == 0
    assert json.loads(run(tmp_path, "evaluate model parts --json")[1]) == whole
    assert "is being read" in run(tmp_path, "train classify parts/a.tsv parts/b.jsonl -o parts/b.jsonl --overwrite")[2]


def test_a_table_has_a_row_for_each_word_s_surprisal_and_names_a_lone_picture(tmp_path):
    plait.load(released("lm")).predict([{"item": 7, "text": "the cat"}], words=True, output=tmp_path / "words.csv")
    header, *rows = rows_in(tmp_path / "words.csv")
    assert header == ["item", "text", "position", "word", "surprisal", "unknown"]
    assert [row[:4] for row in rows[:2]] == [["7", "the cat", "1", "the"], ["7", "the cat", "2", "cat"]]
    plait.load(released("image")).predict(MODELS / "bar0.png", output=tmp_path / "picture.csv")
    assert [row[0] for row in rows_in(tmp_path / "picture.csv")] == ["file", str(MODELS / "bar0.png")]
