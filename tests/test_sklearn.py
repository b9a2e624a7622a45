import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn import datasets, linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import check_estimator

from fixtures import labelled
from plait.sklearn import MLPClassifier, MLPRegressor, Perceptron, TextClassifier

XOR = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0, 1, 1, 0])
TEXTS, TOPICS = zip(*labelled.remarks(90, 1), strict=True)

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore::sklearn.exceptions.SkipTestWarning"
)


@pytest.mark.parametrize("estimator", [Perceptron(), MLPClassifier(max_iter=15), MLPRegressor(max_iter=15)], ids=str)
def test_the_checks_of_scikit_learn(estimator):
    check_estimator(estimator)


def test_the_perceptron_takes_the_steps_of_the_one_in_scikit_learn():
    x, y = datasets.make_classification(80, 5, flip_y=0.2, random_state=0)
    expected = linear_model.Perceptron(max_iter=7, tol=None, shuffle=False).fit(x, y)
    for matrix in x, sparse.csc_array(x):
        found = Perceptron(max_iter=7, shuffle=False).fit(matrix, y)
        np.testing.assert_allclose(found.coef_, expected.coef_)
        np.testing.assert_allclose(found.intercept_, expected.intercept_)


def test_the_averaged_perceptron_is_the_mean_of_the_weights_after_each_example():
    x, y = datasets.make_classification(40, 6, n_informative=4, n_classes=3, flip_y=0.3, random_state=0)
    weights, each = np.zeros((3, 7)), []
    for row, label in [*zip(np.column_stack([x, np.ones(40)]), y, strict=True)] * 2:
        scores = weights @ row
        wrong = max({0, 1, 2} - {label}, key=lambda other: (scores[other], -other))
        if scores[label] <= scores[wrong]:
            weights[label] += row
            weights[wrong] -= row
        each.append(weights.copy())
    found = Perceptron(max_iter=2, shuffle=False, averaged=True).fit(x, y)
    np.testing.assert_allclose(np.column_stack([found.coef_, found.intercept_]), np.mean(each, axis=0), atol=1e-12)


def test_xor():
    with pytest.warns(ConvergenceWarning, match="may not be linearly separable"):
        assert not Perceptron().fit(*XOR).converged_
    assert Perceptron().fit(XOR[0], [0, 0, 0, 1]).converged_
    assert MLPClassifier().fit(*XOR).score(*XOR) == 1


def test_the_weights_apply_to_the_inputs_as_they_are_given():
    x, y = datasets.make_regression(200, 3, random_state=0)
    x, y = 1e4 + x * [1, 100, 0.01], 5e3 + y
    model = MLPRegressor((8, 5), "tanh", early_stopping=True, batch_size=16).fit(x, y)
    (w1, w2, w3), (b1, b2, b3) = model.coefs_, model.intercepts_
    np.testing.assert_allclose(model.predict(x), (np.tanh(np.tanh(x @ w1 + b1) @ w2 + b2) @ w3 + b3)[:, 0])
    assert model.score(x, y) > 0.98


@pytest.mark.parametrize(
    ("steps", "grid"),
    [
        ([TfidfVectorizer(), Perceptron()], {"perceptron__averaged": [False, True]}),
        ([TfidfVectorizer(), MLPClassifier(max_iter=30)], {"mlpclassifier__hidden_layer_sizes": [20, (16, 16)]}),
        ([FunctionTransformer(np.char.upper), TextClassifier(epochs=2)], {"textclassifier__arch": ["auto", "linear"]}),
    ],
)
def test_in_a_pipeline_in_a_grid_search_and_through_pickle(steps, grid):
    search = GridSearchCV(make_pipeline(*steps), grid, cv=2, error_score="raise").fit(TEXTS, TOPICS)
    assert search.best_score_ > 0.8
    assert pickle.loads(pickle.dumps(search)).predict(["rain, fog", "goal, match"]).tolist() == ["weather", "sport"]


def test_text_labels_keep_their_type_and_probabilities_their_order():
    labels = np.arange(12) * 5
    model = TextClassifier("linear").fit([f"word{label}" for label in labels], labels)
    assert model.predict(["word10", "word55"]).tolist() == [10, 55]
    assert model.predict_proba(["word50"]).argmax() == 10
