import re
import unicodedata

import numpy as np
import pytest

import plait
from fixtures.samples import REVIEWS
from plait.formats import Tree, WordVectors, read_trees

SMALL = {"embedding_size": 16, "hidden_size": 16, "batch_size": 4}
EXACT = {**SMALL, "dropout": 0, "word_dropout": 0, "epochs": 60, "patience": 60, "lr": 0.1}

each_arch = pytest.mark.parametrize("arch", ["treelstm", "recursive"])


def unlabelled(tree):
    return re.sub(r"\(\S+", "(_", str(tree))


@pytest.fixture(scope="module")
def reviews():
    return list(read_trees(REVIEWS))


@pytest.fixture(scope="module")
def model(reviews):
    return plait.train("trees", reviews[:200], epochs=2, **SMALL)


def test_predict_changes_the_labels_alone_and_does_not_read_them(model, reviews):
    answers = model.predict(reviews)
    assert list(map(unlabelled, answers)) == list(map(unlabelled, reviews))
    assert model.predict(map(unlabelled, reviews)) == answers


def test_accuracies_count_the_predictions(model, reviews):
    gold, answers = (
        [re.findall(r"\((\d)", str(tree)) for tree in trees] for trees in (reviews, model.predict(reviews))
    )
    roots = [right[0] == answer[0] for right, answer in zip(gold, answers, strict=True)]
    scores = model.evaluate(reviews)
    assert scores["root_accuracy"] == pytest.approx(100 * np.mean(roots))
    assert scores["node_accuracy"] == pytest.approx(100 * np.mean(np.concatenate(gold) == np.concatenate(answers)))
    assert 0 < scores["root_accuracy"] < 100


def test_binary_accuracy_adds_up_each_side_and_leaves_out_neutral_roots(reviews):
    model = plait.train("trees", reviews[:50], epochs=1, **SMALL)
    weights = model._task.state_dict()
    weights["classifier.weight"][:] = 0
    weights["classifier.bias"][:] = np.log([0.01, 0.25, 0.4, 0.17, 0.17])  # Neutral, then 1; but more is positive.
    model._task.load_state_dict(weights)
    scores = model.evaluate(["(0 a)", "(2 b)", "(3 c)", "(4 d)", "(4 e)"])
    assert scores == {"root_accuracy": 20, "node_accuracy": 20, "binary_accuracy": 75}
    assert "binary_accuracy" not in model.evaluate(["(2 b)"])


def test_an_unseen_label_counts_as_wrong(model):
    known = model.predict(["(_ (_ 汉字) (_ [/b]))"])[0].children[0].label
    scores = model.evaluate([f"(new ({known} 汉字) (new [/b]))"])
    assert scores == {"root_accuracy": 0, "node_accuracy": pytest.approx(100 / 3)}


@each_arch
def test_it_learns_any_labels_and_any_number_of_children(arch):
    trees = [
        "(S (NP (D the) (A old) (N dog)) (VP (V sleeps)))",
        "(S (NP (N dogs)) (VP (V chase) (NP (D the) (N cat)) (ADVP (R often))) (P .))",
        "(NP (D the) (A old) (A grey) (N cat))",
    ]
    model = plait.train("trees", trees, arch=arch, **EXACT)
    assert list(map(str, model.predict(trees))) == trees
    assert model.evaluate(trees) == {"root_accuracy": 100, "node_accuracy": 100}


def test_a_model_of_binary_trees_joins_other_children_two_at_a_time(model, reviews):
    for tree in reviews[:30]:
        left, right = tree.children
        flat = Tree("_", [*left.children, right]) if left.children else Tree("_", [tree])
        assert model.predict([flat])[0].label == model.predict([tree])[0].label


def test_case_and_the_form_of_accents_do_not_matter_and_the_spelling_is_kept():
    model = plait.train("trees", ["(yes café)", "(no cafe)", "(no tea)", "(no milk)"], **EXACT)
    spellings = ["café", unicodedata.normalize("NFD", "café"), "CAFÉ"]
    assert model.predict([f"(_ {word})" for word in spellings]) == [Tree("yes", word=word) for word in spellings]


@pytest.mark.parametrize("dimensions", [1, 7])
def test_words_that_training_never_saw_get_their_pretrained_vectors(tmp_path, dimensions):
    signs = np.resize([1, -1], 120)
    vectors = signs[:, None] + np.random.default_rng(0).normal(0, 0.1, (120, dimensions))
    words = [f"w{i}" for i in range(120)]
    trees = [Tree("up" if sign > 0 else "down", word=word) for sign, word in zip(signs, words, strict=True)]
    plait.train("trees", trees[:80], vectors=WordVectors(words, vectors), output=tmp_path / "model", **SMALL)
    model = plait.load(tmp_path / "model")
    assert model.predict(trees[80:]) == trees[80:]
    assert [tree.label for tree in model.predict(["(_ W100)", "(_ W101)"])] == ["up", "down"]


@each_arch
def test_a_tree_20000_deep(tmp_path, arch):
    text = "(1 (0 a) " * 20_000 + "(0 a)" + ")" * 20_000
    (tmp_path / "deep.txt").write_text(text)
    model = plait.train("trees", tmp_path / "deep.txt", arch=arch, **{**EXACT, "epochs": 4})
    assert str(*model.predict(tmp_path / "deep.txt")) == text


def test_the_seed_matters(reviews):
    losses = [plait.train("trees", reviews[:9], epochs=1, seed=seed, **SMALL).history[0]["loss"] for seed in (1, 2, 1)]
    assert losses[0] == losses[2] != losses[1]


@pytest.mark.parametrize(
    "change",
    [
        {"optimizer": "adam"},
        {"lr": 0.3},
        {"weight_decay": 0.1},
        {"l1": 0.1},
        {"max_grad_norm": 1e-9},
        {"dropout": 0.1},
        {"word_dropout": 10},
        {"batch_size": 2},
        {"embedding_size": 5},
        {"hidden_size": 5},
    ],
    ids=str,
)
def test_each_setting_changes_the_run(reviews, change):
    usual, changed = (plait.train("trees", reviews[:9], epochs=2, **SMALL | options) for options in ({}, change))
    assert changed.options == usual.options | change
    assert changed.history[-1]["loss"] != usual.history[-1]["loss"]


@pytest.mark.parametrize(
    ("inputs", "message"),
    [(Tree("2", word="a"), "put it in a list"), ([("2", "a")], "found a tuple"), (["(2 a"], "unbalanced")],
)
def test_objects_that_are_not_trees_are_refused(model, inputs, message):
    with pytest.raises(plait.InputError, match=message):
        model.predict(inputs)
