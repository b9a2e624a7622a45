"""Scores beside scikit-learn's and SciPy's."""

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

import plait
from fixtures import labelled

TRAIN, TEST = labelled.plants(200, 1), labelled.plants(400, 2)


def column(rows, name):
    return [row[name] for row in rows]


def test_class_scores():
    def graded(rows):
        return [row | {"kind": f"{row['kind']}:{row['width'] > 0.52}"} for row in rows]

    model = plait.train("table", graded(TRAIN), arch="linear", epochs=1)
    rows = graded(TEST)
    known = model.evaluate(rows)
    answers = model.predict(rows, probabilities=True)
    probabilities = [list(each.values()) for _, each in answers]
    assert known["log_loss"] == pytest.approx(metrics.log_loss(column(rows, "kind"), probabilities))

    rows[0]["kind"] = "unseen"
    scores, true, found = model.evaluate(rows, positive="reed:False"), column(rows, "kind"), column(answers, 0)
    labels, right = sorted({*true, *found}), sum(map(str.__eq__, true, found))
    interval = stats.binomtest(right, len(true)).proportion_ci(method="wilson")
    expected = {
        "accuracy": metrics.accuracy_score(true, found),
        "accuracy_low": interval[0],
        "accuracy_high": interval[1],
    }
    cases = {f"{average}_{{}}": {"average": average} for average in ("macro", "weighted")}
    cases |= {f"{{}}:{label}": {"labels": [label], "average": "macro"} for label in labels}
    for form, options in (cases | {"{}": cases["{}:reed:False"]}).items():
        figures = metrics.precision_recall_fscore_support(true, found, zero_division=0, **options)
        expected |= {form.format(name): figures[i] for i, name in enumerate(["precision", "recall", "f1"])}
    assert {name: scores[name] / 100 for name in expected} == pytest.approx(expected)
    assert 0.3 < expected["accuracy"] < 0.9
    matrix = [[scores.get(f"confusion:{a} -> {b}", 0) for b in labels] for a in labels]
    assert matrix == metrics.confusion_matrix(true, found).tolist()
    assert model.evaluate(rows, positive="reed:false") == scores
    with pytest.raises(plait.InputError, match="did you mean reed:False"):
        model.evaluate(rows, positive="reed:Flase")


def test_regression_scores():
    model = plait.train("table", TRAIN, label="height", epochs=3)
    pair = column(TEST, "height"), model.predict(TEST)
    measures = {"rmse": metrics.root_mean_squared_error, "mae": metrics.mean_absolute_error, "r2": metrics.r2_score}
    measures |= {"pearson": lambda *xy: stats.pearsonr(*xy)[0], "spearman": lambda *xy: stats.spearmanr(*xy)[0]}
    assert model.evaluate(TEST) == pytest.approx({name: f(*pair) for name, f in measures.items()} | {"examples": 400})
    with pytest.raises(plait.InputError, match="no probabilities"):
        model.predict(TEST, probabilities=True)


@pytest.mark.parametrize(("label", "ignore"), [("kind", "soil"), ("height", "kind")])
def test_compare_is_a_paired_bootstrap(label, ignore):
    a, b = (plait.train("table", TRAIN, label=label, epochs=15, ignore=each) for each in (ignore, None))
    true = np.array(column(TEST, label))

    def score(true, found):
        return (
            100 * np.mean(true == found, axis=-1) if label == "kind" else np.sqrt(np.mean((true - found) ** 2, axis=-1))
        )

    def difference(rows, axis):
        return score(true[rows], answers[1][rows]) - score(true[rows], answers[0][rows])

    answers = [np.array(model.predict(TEST)) for model in (a, b)]
    expected = stats.bootstrap([np.arange(len(true))], difference, method="percentile", random_state=0)
    comparison = plait.compare(a, b, iter(TEST))
    assert comparison.difference == pytest.approx(score(true, answers[1]) - score(true, answers[0]))
    assert (comparison.low, comparison.high) == pytest.approx(
        expected.confidence_interval, abs=expected.standard_error / 4
    )
    assert comparison.p < 0.01


def test_two_seeds_do_not_differ_and_two_objectives_cannot_be_compared():
    a, b = (plait.train("table", TRAIN, TRAIN, arch="linear", seed=seed) for seed in (0, 1))
    assert plait.compare(a, b, TEST).p > 0.05
    with pytest.raises(plait.InputError, match="scored by accuracy and the other by rmse"):
        plait.compare(a, plait.train("table", TRAIN, label="height", epochs=1), TEST)
