"""Cross-validation, and the kinds of table that Python's libraries hold."""

import csv
import json
from collections import Counter, defaultdict

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pytest

import plait
from fixtures import labelled
from fixtures.samples import SAMPLES
from running import run


def rows_in(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_changed_labels_come_first_and_the_mean_is_that_of_the_folds(tmp_path):
    frame = pd.DataFrame(labelled.remarks(300, 1), columns=["text", "label"]).reset_index(names="id")
    changed = np.random.default_rng(0).choice(300, 15, replace=False)
    frame.loc[changed, "label"] = frame.label[changed].map({"food": "sport", "sport": "weather", "weather": "food"})
    frame.to_csv(tmp_path / "data.csv", index=False)
    status, output, _ = run(tmp_path, "crossvalidate classify data.csv --arch linear --json -o out.csv")
    scores, rows = json.loads(output), rows_in(tmp_path / "out.csv")
    assert status == 0 and sorted(int(row["id"]) for row in rows) == list(range(300))
    assert {int(row["id"]) for row in rows[:15]} == set(changed.tolist())
    by_fold = pd.DataFrame(rows).assign(right=lambda own: own.label == own.prediction).groupby("fold")
    assert scores["accuracy_low"] < scores["accuracy"] == pytest.approx(100 * by_fold.right.mean().mean())
    assert scores["accuracy"] < scores["accuracy_high"] <= 100
    shares = Counter((row["label"], row["fold"]) for row in rows)
    assert all(np.ptp([shares[label, fold] for fold in "12345"]) <= 1 for label in labelled.TOPICS)


def test_the_columns_of_several_files_are_matched_by_name(tmp_path):
    frame = pd.DataFrame(labelled.remarks(60, 1), columns=["text", "label"]).assign(user=np.arange(60) % 4)
    frame[:30].to_csv(tmp_path / "a.csv", index=False)
    frame[30:].assign(extra="x").iloc[:, ::-1].rename(columns=str.title).to_csv(tmp_path / "b.csv", index=False)
    assert run(tmp_path, "crossvalidate classify a.csv b.csv --arch linear --folds 2 --group user -o out.csv")[0] == 0
    rows = rows_in(tmp_path / "out.csv")
    assert sorted((row["text"], row["label"], int(row["user"])) for row in rows) == sorted(map(tuple, frame.values))
    assert Counter((row["file"], row["Extra"]) for row in rows) == {("a.csv", ""): 30, ("b.csv", "x"): 30}


def test_the_examples_of_a_folder_are_named(tmp_path):
    for i, (text, label) in enumerate(labelled.remarks(12, 1)):
        (tmp_path / "data" / label).mkdir(parents=True, exist_ok=True)
        (tmp_path / "data" / label / f"{i}.txt").write_text(text, encoding="utf-8")
    plait.crossvalidate("classify", tmp_path / "data", folds=2, arch="linear", output=tmp_path / "out.csv")
    rows = rows_in(tmp_path / "out.csv")
    assert all(row["file"].startswith(f"{row['label']}/") for row in rows) and len(rows) == 12


def test_a_group_stays_in_one_fold(tmp_path):
    frame = pd.DataFrame(labelled.plants(120, 1)).assign(field=np.arange(120) % 7)
    plait.crossvalidate("table", frame, label="kind", folds=3, group="field", arch="linear", output=tmp_path / "o.csv")
    folds = defaultdict(set)
    for row in rows_in(tmp_path / "o.csv"):
        folds[row["field"]].add(row["fold"])
    assert len(folds) == 7 and set(map(frozenset, folds.values())) == set(map(frozenset, "123"))
    with pytest.raises(plait.InputError, match="number of groups, 7"):
        plait.crossvalidate("table", frame, label="kind", folds=8, group="field")
    with pytest.raises(plait.InputError, match="field"):
        plait.crossvalidate("table", frame, label="kind", group="feld")


@pytest.mark.parametrize("task", [task for task in SAMPLES if task != "vectors"])
def test_every_task_has_folds(task, tmp_path):
    data, options = SAMPLES[task].write(tmp_path, 0.1)["train"], SAMPLES[task].small | {"epochs": 1}
    scores = plait.crossvalidate(task, data, folds=2, output=tmp_path / "out.csv", **options)
    name = SAMPLES[task].measure
    assert scores[f"{name}_low"] <= scores[name] <= scores[f"{name}_high"]
    assert {row["fold"] for row in rows_in(tmp_path / "out.csv")} == {"1", "2"}


def test_training_tells_of_dev_texts_that_it_learns_from_too(caplog):
    train = labelled.remarks(60, 1)
    with caplog.at_level("INFO", "plait"):
        plait.train("classify", train, [*train[:2], ("a new text", "food")], arch="linear")
    assert "2 of the 3 dev texts are in the training data too." in caplog.text


@pytest.mark.parametrize("kind", ["parquet", "polars", "datasets"])
def test_every_kind_of_table_gives_what_a_data_frame_does(kind, tmp_path):
    frame = pd.DataFrame(labelled.remarks(90, 1), columns=["text", "label"])
    frame.to_parquet(tmp_path / "data.parquet")
    data = {
        "parquet": lambda: tmp_path / "data.parquet",
        "polars": lambda: pl.from_pandas(frame),
        "datasets": lambda: datasets.Dataset.from_pandas(frame).class_encode_column("label"),
    }[kind]()
    expected, model = (plait.train("classify", own, arch="linear") for own in (frame, data))
    assert model.predict(data, json=True) == expected.predict(frame, json=True)
    assert model.evaluate(data) == expected.evaluate(frame)
