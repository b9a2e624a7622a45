"""The confidence of a tag or an arc is the chance that it is right."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import plait
from fixtures import treebank
from fixtures.samples import SAMPLES
from plait.formats import Sentence
from plait.tasks._shared.calibration import calibrated, fit_calibration


def test_it_is_logistic_regression_on_the_log_odds():
    random = np.random.default_rng(0)
    odds = random.normal(2, 2, 5_000)
    confidences, are_right = 1 / (1 + np.exp(-odds)), random.logistic(size=5_000) < odds / 2 - 1
    config = {"calibration": {"tags": fit_calibration(list(zip(confidences, are_right, strict=True)))}}
    expected = LogisticRegression(C=1e9).fit(odds[:, None], are_right).predict_proba(odds[:, None])[:, 1]
    np.testing.assert_allclose(calibrated(confidences, config, "tags"), expected, atol=2e-3)


def test_the_order_of_answers_is_never_reversed():
    config = {"calibration": {"tags": fit_calibration([(0.1, True), (0.9, False), (0.4, False)] * 100)}}
    less, more = calibrated([0.1, 0.9], config, "tags")
    assert less < more == pytest.approx(1 / 3, abs=0.01)


def test_a_dev_set_with_no_mistakes_does_not_make_a_doubtful_answer_sure():
    config = {"calibration": {"tags": fit_calibration([(0.9, True), (0.99, True)] * 100)}}
    assert calibrated([0.4], config, "tags") == pytest.approx([0.4])


def mislabelled(count, seed):
    """A fifth of the words have a tag and a relation that nothing foretells, and that training has never seen."""
    random = np.random.default_rng(seed)
    for sentence in treebank.sentences(count, seed):
        words = [word._replace(upos="X", deprel="dep") if random.random() < 0.2 else word for word in sentence]
        yield Sentence(words, sentence.comments, sentence.other_lines)


@pytest.mark.parametrize("task", ["parse", "tag"])
def test_a_model_is_as_sure_as_it_is_right_on_data_like_its_dev_set(task, tmp_path):
    sets = [list(treebank.sentences(300, 1)), list(mislabelled(200, 2)), list(mislabelled(200, 3))]
    if task == "tag":
        sets = [[[(word.form, word.upos) for word in sentence] for sentence in own] for own in sets]
    train, dev, test = sets
    plait.train(task, train, dev, epochs=6, **SAMPLES[task].small).save(tmp_path / "model")
    scores = plait.load(tmp_path / "model").evaluate(test)
    assert 70 < scores["las" if task == "parse" else "accuracy"] < 85
    assert scores["calibration_error"] < 4
