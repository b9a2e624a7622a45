import logging
import unicodedata

import numpy as np
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.svm import LinearSVC

import plait
from fixtures import labelled
from plait.formats import WordVectors
from plait.formats._words import words_of
from plait.tasks._builtin.classify import svm
from plait.tasks._builtin.classify.bayes import BayesShare
from plait.tasks._builtin.classify.ngrams import Weighting, bags_of
from plait.tasks._shared.mixture import Mixture
from plait.tasks._shared.perceptron import Hyperplanes

PAIRS = labelled.remarks(120, 1)
SMALL = {"embedding_size": 16, "hidden_size": 16, "lr": 0.02, "dropout": 0, "input_dropout": 0}


@pytest.fixture(scope="module")
def model():
    return plait.train("classify", PAIRS, arch="linear")


def matrix(features, width):
    rows = [sparse.csr_array((values, ids, [0, len(ids)]), shape=(1, width)) for ids, values in features]
    return sparse.vstack(rows).toarray().astype(float)


@pytest.mark.parametrize("misleading", [False, True])
def test_naive_bayes_is_scikit_learn_s_and_is_mixed_in_unless_dev_objects(misleading):
    draw = np.random.default_rng(0)
    targets = draw.integers(3, size=90)
    rows = draw.poisson(1 + 4 * np.eye(3).repeat(2, axis=1)[targets]).astype(np.float32)
    xs, linear, bayes = [(np.arange(6), row) for row in rows], Hyperplanes(6, 3), BayesShare()
    linear.weights = first = 0.1 * np.roll(np.eye(3), int(misleading), axis=1).repeat(2, axis=0)
    bayes.fit(xs, targets, 6, 3)
    bayes.mix_into(linear, zip(xs, (targets + misleading) % 3, strict=True))
    share, logs = 0 if misleading else 0.05, MultinomialNB(alpha=0.02).fit(rows, targets).feature_log_prob_.T
    wanted = (1 - share) * first + share * (logs - logs.mean(axis=1, keepdims=True))
    np.testing.assert_allclose(linear.weights, wanted, atol=1e-5)


def test_words_in_any_script():
    assert words_of("It’s हिंदी, ok?! 汉字😀") == ["It", "'", "s", "हिंदी", ",", "ok", "?", "!", "汉", "字", "😀"]


def test_ngrams_are_weighted_as_by_scikit_learn():
    """Hashing permutes the features, so it is the texts' inner products that must agree."""
    texts = [words_of(text) for text, _ in PAIRS[:30]]

    def of_words(words):
        return [*words, *zip(["", *words], [*words, ""], strict=True)]

    def of_characters(words):
        padded = [f" {word} " for word in words]
        return [w[i : i + n] for w in padded for n in range(1, 6) for i in range(len(w) - n + 1) if w[i : i + n] != " "]

    halves = [
        TfidfVectorizer(analyzer=lambda words, f=f: list(map(str, f(words))), sublinear_tf=True)
        for f in (of_words, of_characters)
    ]
    expected = sparse.hstack([half.fit_transform(texts) for half in halves]).toarray()
    (weighting := Weighting()).fit(bags := bags_of(texts, 2, 5), outputs=3)
    found = matrix(weighting(bags), len(weighting.buckets))
    np.testing.assert_allclose(2 * found @ found.T, expected @ expected.T, atol=1e-5)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_svm_finds_the_solution_of_liblinear(classes, monkeypatch):
    monkeypatch.setattr(svm, "_TOLERANCE", 1e-5)
    monkeypatch.setattr(svm, "_MOST_PASSES", 500)
    random = np.random.default_rng(0)
    x, y = (random.normal(size=(60, 8)) / 3).astype(np.float32), random.integers(classes, size=60)
    model = Hyperplanes(8, 1 if classes == 2 else classes)
    svm.fit_svm(model, [(np.arange(8), row) for row in x], y, cost=0.7, seed=0)
    expected = LinearSVC(C=0.7, intercept_scaling=svm._BIAS, tol=1e-8).fit(x, y)
    np.testing.assert_allclose(model.weights.T, expected.coef_, atol=1e-3)
    np.testing.assert_allclose(model.bias, expected.intercept_, atol=1e-3)


def test_a_mixture_finds_the_true_shares_and_drops_a_useless_member():
    random = np.random.default_rng(0)
    outputs = random.normal(size=(3, 4_000, 4))
    targets = (2 * outputs[0] + outputs[1] - outputs[2] / 5 + random.gumbel(size=(4_000, 4))).argmax(axis=1)
    (mixture := Mixture(3)).fit(outputs, targets)
    np.testing.assert_allclose(mixture.shares, [2, 1, 0], atol=0.12)
    (mixture := Mixture(2)).fit(np.array([outputs[0], random.normal(size=(4_000, 4))]), targets)
    assert mixture.shares[1] == 0


def test_auto_keeps_the_linear_model_when_networks_add_nothing(caplog):
    caplog.set_level(logging.INFO, "plait")
    auto, linear = (
        plait.train("classify", PAIRS, arch=arch, epochs=3, **SMALL | {"lr": 0}) for arch in ("auto", "linear")
    )
    assert "Dev prefers linear alone." in caplog.text
    assert auto._task.state_dict().keys() == linear._task.state_dict().keys()
    assert "The architecture linear has no use for dropout, embedding_size" in caplog.text
    [(_, expected)], [(_, found)] = (model.predict(["a goal in fog"], probabilities=True) for model in (linear, auto))
    assert found == pytest.approx(expected, abs=0.02)


def test_auto_takes_networks_when_the_order_of_distant_words_matters(caplog):
    caplog.set_level(logging.INFO, "plait")
    orders = np.random.default_rng(0).permuted([["cat", "dog", "fox"]] * 600, axis=1).tolist()
    pairs = [(" and then ".join(["so", *order, "end"]), order.index("cat") < order.index("dog")) for order in orders]
    assert plait.train("classify", pairs, arch="linear").evaluate(pairs)["accuracy"] < 70
    assert plait.train("classify", pairs, epochs=8, **SMALL).evaluate(pairs)["accuracy"] == 100
    assert "to linear alone, which had an accuracy of" in caplog.text


def test_the_linear_model_learns_the_held_out_examples_too():
    pairs = [(f"w{i}x", "odd" if i % 2 else "even") for i in range(200)]
    model = plait.train("classify", pairs, arch="linear", character_ngrams=0)
    assert model.history[-1]["dev"]["accuracy"] < 80
    assert model.evaluate(pairs)["accuracy"] == 100


def test_pretrained_vectors_reach_words_that_training_never_saw():
    vectors = WordVectors(["good", "fine", "bad", "poor"], np.array([[1, 0], [1, 0.1], [-1, 0], [-1, 0.1]]))
    pairs = [("good", "+"), ("bad", "-")] * 40
    model = plait.train("classify", pairs, arch="mlp", vectors=vectors, word_dropout=40, **SMALL)
    assert model.predict(["fine", "poor"]) == ["+", "-"]


def test_every_line_is_answered_and_a_table_by_its_rows(model, tmp_path):
    (tmp_path / "lines").write_text("\nrain\n__label__food goal\n\n汉字\n" + "soup " * 100_000, encoding="utf-8")
    answers = model.predict(tmp_path / "lines")
    assert (len(answers), answers[1:3], answers[-1]) == (6, ["weather", "sport"], "food")
    (tmp_path / "a.csv").write_text('id,Text\n1,"rain,\nfog"\n2,goal\n')
    assert model.predict(tmp_path / "a.csv") == ["weather", "sport"]
    assert len(model.predict(tmp_path / "a.csv", input="lines")) == 4


def test_accents_and_quotes_may_be_written_either_way(model):
    texts = ['"crème brûlée"', unicodedata.normalize("NFD", "“CRÈME BRÛLÉE”")]
    first, second = model.predict(texts, probabilities=True)
    assert first == second
    assert first[0] == "food"
    assert sum(first[1].values()) == pytest.approx(1)


def test_a_short_test_file_is_read_by_the_labels_that_the_model_knows(model, tmp_path):
    (tmp_path / "test").write_text("fog\tweather\n")
    assert model.evaluate(tmp_path / "test")["confusion:weather -> weather"] == 1


def test_one_class_a_lone_example_no_label_and_an_unseen_label(caplog):
    caplog.set_level(logging.INFO, "plait")
    with pytest.raises(plait.InputError, match="every training example has the label 'a'"):
        plait.train("classify", [("one", "a"), ("two", "a")])
    pairs = PAIRS + [(f"lone{i}", f"rare{i}") for i in range(40)] + [("unlabelled", None), ("this too", " ")]
    model = plait.train("classify", pairs, arch="perceptron")
    assert "Skipped 2 with no label." in caplog.text
    assert "The perceptron converged" in caplog.text
    assert model.predict([f"lone{i}" for i in range(40)]) == [f"rare{i}" for i in range(40)]
    scores = model.evaluate([(PAIRS[0][0], "new"), PAIRS[1]])
    assert (scores["accuracy"], scores["recall:new"], scores["support:new"]) == (50, 0, 1)
