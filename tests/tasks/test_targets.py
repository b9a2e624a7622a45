"""What a text may be given beside one label: several labels, a number, and a confidence to act on."""

import json

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.preprocessing import MultiLabelBinarizer

import plait
from fixtures import labelled
from fixtures.labelled import TOPICS
from plait.sklearn import TextClassifier, TextRegressor
from running import run


def mixed(count, seed, noise=0.0):
    """Texts about one or two topics, with those."""
    random, pairs = np.random.default_rng(seed), []
    for _ in range(count):
        topics = sorted(random.choice(list(TOPICS), random.integers(1, 3), replace=False).tolist())
        words = [random.choice(TOPICS[topic if random.random() >= noise else "food"]) for topic in topics]
        pairs.append((f"all about {' and '.join(words)}", topics))
    return pairs


def alike(count, seed):
    """Pairs of texts, with the share of their words that they have in common."""
    random, words = np.random.default_rng(seed), [f"w{i}" for i in range(60)]
    drawn = [(random.permutation(words).tolist(), int(random.integers(13))) for _ in range(count)]
    return [(" ".join(own[:12]), " ".join(own[12 - n : 24 - n]), round(n / 12, 3)) for own, n in drawn]


SAVED = {
    "lists.jsonl": lambda pairs: [json.dumps({"text": text, "labels": own}) for text, own in pairs],
    "commas.tsv": lambda pairs: ["text\tlabel", *(f"{text}\t{','.join(own)}" for text, own in pairs)],
    "semicolons.csv": lambda pairs: ["text,label", *(f"{text},{'; '.join(own)}" for text, own in pairs)],
    "arrays.csv": lambda pairs: ["text,label", *(f"{text},{np.array(own)}" for text, own in pairs)],
    "pandas.tsv": lambda pairs: ["text\tlabel", *(f"{text}\t{own}" for text, own in pairs)],
    "fasttext.txt": lambda pairs: [" ".join([*(f"__label__{x}" for x in own), text]) for text, own in pairs],
    "marks.csv": lambda pairs: [
        ",".join(["text", *TOPICS]),
        *(",".join([text, *(str(int(topic in own)) for topic in TOPICS)]) for text, own in pairs),
    ],
}


@pytest.mark.parametrize("name", SAVED)
def test_several_labels_are_learnt_however_they_were_saved(name, tmp_path):
    (path := tmp_path / name).write_text("\n".join(SAVED[name](mixed(200, 1))), encoding="utf-8")
    model = plait.train("classify", path, arch="linear")
    assert sorted(model.labels) == sorted(TOPICS) and model.evaluate(path)["micro_f1"] > 97
    assert list(map(sorted, model.predict(["all about soup and fog", "all about goal"]))) == [
        ["food", "weather"],
        ["sport"],
    ]


def test_a_stray_cell_among_the_marks_is_refused(tmp_path):
    lines = SAVED["marks.csv"](mixed(30, 1))
    (tmp_path / "marks.csv").write_text("\n".join([*lines[:4], "soup,n/a,0,1", *lines[4:]]), encoding="utf-8")
    with pytest.raises(plait.InputError, match="line 5: the column 'food' holds 0 or 1, but here it has 'n/a'"):
        plait.train("classify", tmp_path / "marks.csv", arch="linear")


@pytest.mark.parametrize("arch", ["linear", "cnn"])
def test_the_scores_of_several_labels_are_those_of_scikit_learn(arch):
    small = {"epochs": 3, "embedding_size": 12, "hidden_size": 12, "lr": 0.02} if arch == "cnn" else {}
    model, test = plait.train("classify", mixed(300, 1, 0.2), arch=arch, **small), mixed(100, 2, 0.2)
    marks = MultiLabelBinarizer(classes=list(TOPICS)).fit_transform
    gold, found = marks(own for _, own in test), marks(model.predict([text for text, _ in test]))
    scores = model.evaluate(test)
    for mean in "micro", "macro":
        assert 60 < scores[f"{mean}_f1"] == pytest.approx(100 * metrics.f1_score(gold, found, average=mean))


def test_a_label_that_merely_holds_a_comma_stays_one_and_a_flag_settles_a_doubt():
    names = {"food": "Food, drink", "sport": "Sport", "weather": "Wind, rain"}
    pairs = [(text, names[topic]) for text, topic in labelled.remarks(90, 1)]
    assert sorted(plait.train("classify", pairs, arch="linear").labels) == sorted(names.values())
    assert len(plait.train("classify", pairs, arch="linear", multi_label=True).labels) == 5
    joined = [(text, ",".join(own)) for text, own in mixed(90, 1)]
    assert len(plait.train("classify", joined, arch="linear", multi_label=False).labels) == 6


def test_pairs_with_measurements_are_regression_with_the_scores_of_scipy(tmp_path):
    for name, rows in {"train.csv": alike(400, 1), "test.csv": (test := alike(60, 2))}.items():
        (tmp_path / name).write_text("a,b,score\n" + "".join(f"{a},{b},{score}\n" for a, b, score in rows))
    assert run(tmp_path, "train classify train.csv --text a --text b --label score --arch linear -o model")[0] == 0
    scores = json.loads(run(tmp_path, "evaluate model test.csv --json")[1])
    gold, found = [row[2] for row in test], list(map(float, run(tmp_path, "predict model test.csv")[1].split()))
    assert 0.9 < scores["pearson"] == pytest.approx(stats.pearsonr(gold, found).statistic, abs=1e-5)
    assert scores["spearman"] == pytest.approx(stats.spearmanr(gold, found).statistic, abs=1e-3)
    assert scores["rmse"] == pytest.approx(metrics.root_mean_squared_error(gold, found), abs=1e-5)
    with pytest.raises(plait.InputError, match="takes pairs of texts"):
        plait.load(tmp_path / "model").predict(["w1 w2"])


def test_confidence_is_calibrated_and_can_be_acted_on():
    def noisy(count, seed):
        random = np.random.default_rng(seed)
        remarks = labelled.remarks(count, seed)
        return [(text, str(random.choice(list(TOPICS))) if random.random() < 0.3 else own) for text, own in remarks]

    model, test = plait.train("classify", noisy(1500, 1), noisy(600, 2), arch="linear"), noisy(1500, 3)
    records = model.predict(texts := [text for text, _ in test], json=True, top=2)
    confidences = np.array([record["confidence"] for record in records])
    right = [record["label"] == own for record, (_, own) in zip(records, test, strict=True)]
    assert confidences.mean() == pytest.approx(np.mean(right), abs=0.04)
    assert 100 * abs(confidences.mean() - np.mean(right)) <= model.evaluate(test)["calibration_error"] < 8
    assert all(own["labels"][0] == own["label"] and own["confidences"][0] >= own["confidences"][1] for own in records)
    kept = model.predict(texts, threshold=(threshold := float(np.median(confidences))))
    assert [own is not None for own in kept] == (confidences >= threshold).tolist()


def test_the_word_that_decides_has_the_largest_share():
    model = plait.train("classify", labelled.remarks(200, 1), arch="linear")
    [record] = model.predict([text := "what about the  thunder or so?"], json=True, explain=True)
    assert max(record["words"], key=lambda word: word["share"])["word"] == "thunder"
    assert sum(abs(word["share"]) for word in record["words"]) == pytest.approx(1)
    assert all(text[word["start"] : word["end"]] == word["word"] for word in record["words"])


def test_the_estimators_take_several_labels_pairs_and_numbers():
    texts, topics = zip(*mixed(200, 1), strict=True)
    marks = MultiLabelBinarizer().fit_transform(topics)
    classifier = TextClassifier("linear").fit(texts, marks)
    assert classifier.score(texts, marks) > 0.95 and classifier.predict_proba(texts).shape == marks.shape
    train, test = np.array(alike(400, 1), object), np.array(alike(60, 2), object)
    assert TextRegressor("linear").fit(train[:, :2], train[:, 2]).score(test[:, :2], test[:, 2]) > 0.8


def test_a_table_reads_free_text_word_by_word(tmp_path):
    def rows(count, seed):
        sizes = np.random.default_rng(seed).normal(size=count)
        return [
            {"note": f"{text} (no. {seed}{i})", "size": size, "label": topic if size > -0.5 else "small"}
            for i, ((text, topic), size) in enumerate(zip(labelled.remarks(count, seed), sizes.tolist(), strict=True))
        ]

    model = plait.train("table", rows(400, 1), epochs=15, hidden_size=16, output=tmp_path / "model")
    assert (
        "free text in 'note'" in repr(model) and plait.load(tmp_path / "model").evaluate(rows(100, 2))["accuracy"] > 88
    )
    assert model.predict([{"note": "FROST, and more frost", "size": 1}, {"note": "", "size": -3}]) == [
        "weather",
        "small",
    ]


def test_a_table_has_several_labels_too():
    rows = [
        {"x": x, "y": y, "label": ",".join(["east"] * (x > 0) + ["north"] * (y > 0)) or "neither"}
        for x, y in np.random.default_rng(0).normal(size=(300, 2)).tolist()
    ]
    model = plait.train("table", rows, epochs=20, hidden_size=16)
    assert list(map(sorted, model.predict([{"x": 2, "y": 2}, {"x": 2, "y": -2}]))) == [["east", "north"], ["east"]]


def test_the_top_labels_change_no_confidence_and_have_a_column(tmp_path):
    model, texts = plait.train("classify", mixed(200, 1), arch="linear"), ["all about soup and fog"]
    assert model.predict(texts, json=True, top=1)[0]["confidence"] == model.predict(texts, json=True)[0]["confidence"]
    model.predict(texts, top=2, explain=True, output=tmp_path / "out.jsonl")
    row = json.loads((tmp_path / "out.jsonl").read_text())
    assert row["top"].count("=") == 2 and "soup=" in row["explain"]


def test_a_base_of_one_class_is_refused_for_lists_and_measurements():
    base = plait.train("classify", labelled.remarks(60, 1), arch="linear")
    for data, kind in (mixed(60, 1), "several labels"), ([(a, score) for a, _, score in alike(60, 1)], "measurements"):
        with pytest.raises(plait.InputError, match=f"the data has {kind}"):
            plait.train("classify", data, base=base)
