"""`--base` with plait's own models: nothing that the base knew is lost as its vocabularies and labels grow."""

import numpy as np
import pytest

import plait
from fixtures import corpus, labelled
from fixtures.samples import SAMPLES
from plait.formats import Sentence, Tree

STILL = {"epochs": 1, "lr": 1e-12}


def with_more(task, train, folder):
    """Data with words and labels that the sample lacks."""
    strokes = [[[0, 0], [1, 1], [2, 0]]]
    word = Sentence.parse("1\tZoë\tzo\tAAA\t_\tAa=B\t2\taaa\t_\t_\n2\tqq\tqq\tBBB\t_\t_\t0\troot\t_\t_")
    match task:
        case "caption" | "transcribe":
            file = train.read_text().splitlines()[-1].split("\t")[0]
            return [(folder / file, "Ж")] * 3
        case "image":
            return [(picture, "aaa") for picture in labelled.strokes(6, 3)[0]]
        case "table":
            return [row | {"soil": "chalk", "kind": "alder"} for row in labelled.plants(6, 3)]
    return {
        "parse": [word],
        "tag": [[("Zoë", "B-AAA"), ("qq", "O")]],
        "trees": [Tree.parse("(! (! Zoë) (! qq) (! qq))")],
        "classify": [("Zoë qq", "aaa"), ("qq", "aaa")],
        "lm": ["Zoë qq"],
        "vectors": ["Zoë qq"] * 3,
        "translate": [("Жqq", "Ж")],
        "handwriting": [("!", strokes)],
    }[task] * 3


@pytest.mark.parametrize(
    ("task", "options"),
    [(task, {"arch": "cnn"} if task == "classify" else {}) for task in SAMPLES] + [("parse", {"arch": "stacklstm"})],
)
def test_a_grown_model_starts_about_as_good_as_its_base(task, options, tmp_path):
    sample, files = SAMPLES[task], SAMPLES[task].write(tmp_path)
    base = plait.train(
        task, files["train"], files["dev"], epochs=4, seed=1, **sample.small | options, output=tmp_path / "base"
    )
    more = with_more(task, files["train"], tmp_path)
    plait.train(task, more, base=tmp_path / "base", output=tmp_path / "grown", **STILL)
    grown = plait.load(tmp_path / "grown")
    assert grown._task.weight_count() > base._task.weight_count() and set(grown.labels) >= set(base.labels)
    before, after = (model.evaluate(files["dev"])[sample.measure] for model in (base, grown))
    assert after == pytest.approx(before, rel=0.06, abs=0.1)


@pytest.mark.parametrize("arch", ["linear", "perceptron", "auto"])
def test_two_classes_become_three_and_the_first_two_are_kept(arch):
    remarks, dev = labelled.remarks(300, 1), labelled.remarks(60, 2)
    base = plait.train("classify", [own for own in remarks if own[1] != "food"], arch=arch, epochs=2)
    later = [own for own in remarks if own[1] == "food"][:30] + remarks[:12]
    grown, fresh = (
        plait.train("classify", later, base=base, epochs=2),
        plait.train("classify", later, arch=arch, epochs=2),
    )
    assert grown.labels == ["sport", "weather", "food"]
    assert grown.evaluate(dev)["accuracy"] > max(85, fresh.evaluate(dev)["accuracy"])


def test_a_language_model_keeps_its_words_vectors_when_a_band_is_divided():
    lines = [" ".join(f"w{i}" for i in range(start, start + 20)) for start in range(0, 1_400, 20)]
    base = plait.train("lm", lines, lines[:2], hidden_size=8, epochs=1)
    grown = plait.train("lm", [line.replace("w", "x") for line in lines], base=base, **STILL)
    old, new = base.word_vectors(), grown.word_vectors()
    assert new.words[: len(old.words)] == old.words and len(grown._task.network.words.bands) == 2
    np.testing.assert_allclose(new.vectors[: len(old.words)], old.vectors, atol=1e-6)


@pytest.mark.parametrize(
    ("first", "then", "message"),
    [
        ({}, {"hidden_size": 9}, "has hidden_size 8"),
        ({}, {"arch": "gru"}, "has arch lstm"),
        ({"arch": "ngram"}, {}, "n-grams"),
    ],
)
def test_another_network_is_refused(first, then, message):
    base = plait.train("lm", lines := corpus.sentences(30, 1), hidden_size=8, epochs=1, **first)
    with pytest.raises(plait.InputError, match=message):
        plait.train("lm", lines, base=base, **then)
