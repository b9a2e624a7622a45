import logging

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

import plait
from fixtures import labelled
from plait.tasks._builtin.table.task import Table

XOR = [[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]]
PLANTS = labelled.plants(300, 1)


@pytest.fixture(scope="module")
def model():
    return plait.train("table", PLANTS, epochs=10)


@pytest.fixture
def log(caplog):
    caplog.set_level(logging.INFO, "plait")
    return caplog


def layout(data, **options):
    return Table.reader_type(Table.settings_type(**options)).examples(data)[0].input.layout


def test_the_perceptron_fails_on_xor_and_says_so_and_the_mlp_learns_it(log):
    assert plait.train("table", XOR, arch="perceptron").evaluate(XOR)["accuracy"] <= 75
    assert "the classes may not be linearly separable" in log.text
    assert "converged" not in log.text
    assert plait.train("table", XOR).predict([row[:2] for row in XOR]) == [0, 1, 1, 0]


def test_the_perceptron_converges_on_and(log):
    rows = [[a, b, a & b] for a, b, _ in XOR]
    model = plait.train("table", rows, arch="perceptron")
    assert model.evaluate(rows)["accuracy"] == 100
    assert f"converged: pass {len(model.history)} made no mistakes" in log.text


def test_linear_is_logistic_regression_and_least_squares():
    random = np.random.default_rng(0)
    x = random.normal([5, -300], [0.1, 40], (200, 2))
    y = (x - x.mean(axis=0)) @ [10, 0.02] + random.normal(size=200)
    full = {"arch": "linear", "batch_size": "all", "optimizer": "sgd", "momentum": 0.8, "lr": 0.5, "epochs": 100}
    rows = np.column_stack([x, y])
    model = plait.train("table", rows, rows, **full)
    np.testing.assert_allclose(model.predict(x), LinearRegression().fit(x, y).predict(x), atol=2e-3)
    assert {epoch["steps"] for epoch in model.history} == {1}

    rows = np.column_stack([x, y > 0])
    found = [each[1] for _, each in plait.train("table", rows, [[9, 0, 1]], **full).predict(x, probabilities=True)]
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    np.testing.assert_allclose(found, LogisticRegression(C=1e9).fit(x, y > 0).predict_proba(x)[:, 1], atol=2e-3)


@pytest.mark.parametrize(
    ("labels", "is_regression"),
    [
        (["yes", "no", "NA"] * 9, False),
        ([0.5, 1.5] * 9, False),
        ([3, 5, 9] * 9, False),
        (list(range(26)) * 4, False),
        ([f"{i:03}" for i in range(40)], False),
        ([0.5, 1.5, 2] * 9, True),
        ([2, 4, 6, 8], True),
        ([*range(1, 30), *[9, 10] * 50, "NA"], True),
    ],
)
def test_the_objective_follows_from_the_labels_unless_it_is_given(labels, is_regression):
    rows = [[i % 4, label] for i, label in enumerate(labels)]
    assert layout(rows).is_regression == is_regression
    assert not layout(rows, objective="classification").is_regression


def test_it_says_what_it_chose_and_what_it_left_out(log):
    rows = [{"ID": i, "name": f"n{i}", "site": 7, **row, "note": i % 2} for i, row in enumerate(PLANTS)]
    rows[0]["height"] = "NA"
    plait.train("table", rows, label="Height", ignore="note", epochs=1)
    for words in [
        "numbers in 'width'; categories in 'soil', 'kind'",
        "'ID' (an identifier), 'name' (an identifier), 'site' (constant), 'note' (as asked)",
        "column 'height' by regression (identity and squared error)",
        "its values are numbers with fractions",
        "Skipped 1 with no label",
    ]:
        assert words in log.text


def test_predict_matches_columns_by_name_or_else_by_place(model, tmp_path):
    rows, path = PLANTS[:20], tmp_path / "inputs"
    expected = model.predict(rows, probabilities=True)
    for content in [
        labelled.csv([{"SOIL": r["soil"], "extra": 1, "Width": r["width"], "height": r["height"]} for r in rows], ";"),
        labelled.csv(rows).partition("\n")[2],
        "".join(f"{r['height']}\t{r['width']}\t{r['soil']}\n" for r in rows),
    ]:
        path.write_text(content)
        assert model.predict(path, probabilities=True) == expected
    path.write_text("150,0.5,clay\n")
    assert model.predict(path) == ["reed"]
    path.write_text("height,soil,kind\n150,clay,reed\n")
    with pytest.raises(plait.InputError, match="the model needs a column 'width'; the columns are 'height', 'soil'"):
        model.predict(path)


def test_missing_cells_unseen_categories_and_huge_numbers_get_an_answer(model):
    rows = [{"height": None, "width": 0.1, "soil": "peat"}, {"height": -1e300, "width": "?", "soil": ""}]
    assert model.predict(rows) == ["reed", "bush"]
    assert model.predict([[None, None, None]]) == [None]


def test_a_gap_can_itself_be_learnt_from():
    rows = [[None if i % 2 else i % 7, "gap" if i % 2 else "full"] for i in range(100)]
    assert plait.train("table", rows, arch="linear").evaluate(rows)["accuracy"] == 100


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([[1, "a"], [2, "a"]], {}, "every training example has the label 'a'"),
        ([[1, "a"], [1, "b"]], {}, "no column is left to learn from"),
        (
            [[1, "a"], [2, "b"]],
            {"objective": "regression"},
            "line 1: the column '2' holds numbers, but here it has 'a'",
        ),
        ([[1, 0.5], [2, 1.5], [3, 2]], {"arch": "perceptron"}, "the perceptron learns classes"),
        (PLANTS, {"label": "colour"}, "there is no column 'colour' for --label; the columns are 'height'"),
        (XOR, {"l2": 0.1}, "did you mean weight_decay"),
        (XOR, {"batch_size": "most"}, "batch_size must be a whole number of at least 1, or all"),
    ],
)
def test_what_cannot_be_learnt_is_refused(rows, options, message):
    with pytest.raises(plait.InputError, match=message):
        plait.train("table", rows, **options)


@pytest.mark.parametrize(
    "choice",
    [
        {"layers": 3}, {"hidden_size": 7}, {"activation": "tanh"}, {"optimizer": "sgd"}, {"batch_size": 1},
        {"l1": 0.01}, {"weight_decay": 1}, {"dropout": 0.5}, {"max_grad_norm": 0.01}, {"target_noise": 0.2},
        {"warmup": 0.5},
    ],
    ids=str,
)  # fmt: skip
@pytest.mark.parametrize("label", ["kind", "height"])
def test_each_training_choice_has_an_effect(choice, label):
    plain, changed = (plait.train("table", PLANTS[:90], epochs=1, label=label, **each) for each in ({}, choice))
    assert plain.history[0]["loss"] != changed.history[0]["loss"]


def test_a_long_batch_is_run_in_pieces_to_the_same_end(monkeypatch):
    def losses():
        return [epoch["loss"] for epoch in plait.train("table", PLANTS, batch_size="all", dropout=0, epochs=3).history]

    whole = losses()
    monkeypatch.setattr("plait._training.descent._LONGEST_PIECE", 50)
    assert losses() == pytest.approx(whole, rel=1e-4)
