import gc
import random
import tracemalloc

import numpy as np
import pytest
from gensim.models import KeyedVectors

import plait
from fixtures import corpus, treebank
from plait import _core
from plait.formats import WordVectors, read_vectors
from plait.formats._vectors import write_vectors
from plait.tasks._builtin.vectors import corpus as spooling

TEXT = corpus.sentences(3_000, 1)
SMALL = {"embedding_size": 12, "subsample": 0, "epochs": 4}


@pytest.fixture(scope="module")
def model():
    return plait.train("vectors", TEXT, **SMALL)


@pytest.mark.parametrize("arch", ["skipgram", "cbow"])
@pytest.mark.parametrize("threads", [1, 2])
def test_words_of_a_kind_become_neighbours(arch, threads):
    model = plait.train("vectors", iter(TEXT), arch=arch, threads=threads, **SMALL)
    barn, cat, unknown, analogy = model.predict(["barn", "CAT", "zebra", ("cat", "cats", "dog")], top=2)
    assert set(barn) == {"field", "café"} and set(cat) < set(corpus.ANIMALS) and unknown == {}
    assert set(analogy) < {"dogs", "birds", "cows"}


@pytest.mark.parametrize("cbow", [False, True])
@pytest.mark.parametrize("negatives", [1, 20])
def test_the_kernel_takes_the_steps_of_the_equations(cbow, negatives):
    """With a window of one, no subsampling and one word to draw, nothing is left to chance."""
    weights = np.random.default_rng(0).normal(0, 0.3, (2, 5, 32)).astype(np.float32)
    (vectors, contexts), wanted = weights.astype(float), 0.0
    for line in [0, 1, 2, 4], [3], [2, 0]:
        for i, word in enumerate(line):
            around, rows = line[max(0, i - 1) : i] + line[i + 1 : i + 2], [word] + [4] * negatives * (word != 4)
            for inputs in filter(None, [around] if cbow else [[one] for one in around]):
                x, labels = vectors[inputs].mean(axis=0), np.where(np.arange(len(rows)), -1, 1)
                margins = labels * (contexts[rows] @ x)
                wanted += np.logaddexp(0, -margins).sum()
                steps = 0.001 * labels / (1 + np.exp(margins))
                vectors[inputs] += steps @ contexts[rows]
                np.add.at(contexts, rows, np.outer(steps, x))

    text, keep, noise = np.int32([0, 1, 2, 4, -1, 3, -1, 2, 0]), np.ones(5, np.float32), np.int32([4])
    loss = _core.learn_vectors(text, weights, keep, noise, 1, negatives, cbow, 0.001, 0)
    assert loss == pytest.approx(wanted, rel=1e-3)
    np.testing.assert_allclose(weights, [vectors, contexts], atol=1e-7 if negatives == 1 else 1e-4, rtol=1e-5)
    with pytest.raises(IndexError):
        _core.learn_vectors(text + 1, weights, keep, noise, 1, negatives, cbow, 0.001, 0)


def test_memory_does_not_grow_with_the_corpus():
    def peak(copies):
        gc.collect()
        tracemalloc.start()
        plait.train("vectors", (line for _ in range(copies) for line in [" ".join(TEXT)]), **SMALL | {"epochs": 1})
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    assert peak(40) < peak(8) + 300_000  # The extra words would take 2,600,000 bytes even as numbers.


def test_too_many_different_words_cost_only_the_rarest(monkeypatch):
    monkeypatch.setattr(spooling, "MOST_COUNTED", 100)
    kept = spooling.Corpus(["a", f"rare{i}", "b", "a", "\n"] for i in range(9_000))
    assert kept.choose_words(2) == (["a", "b"], [18_000, 9_000])
    assert kept.read(kept[-1])[:8].tolist() == [0, 1, 0, -1] * 2


def test_too_little_text_is_refused():
    with pytest.raises(plait.InputError, match="set a lower min_count"):
        plait.train("vectors", ["too few words"])
    with pytest.raises(plait.InputError, match="no word has a context"):
        plait.train("vectors", " ".join(TEXT).split())


def test_of_a_word_listed_twice_the_first_vector_counts(tmp_path):
    (tmp_path / "v.txt").write_text("a 1 0\nb 0 1\na 1 1\nc -1 0\n")
    assert plait.load(tmp_path / "v.txt").predict(["a", "b"]) == [{"b": 0, "c": -1}, {"a": 0, "c": 0}]


def test_scores_and_neighbours_are_gensim_s(tmp_path):
    draw, words = random.Random(0), [f"w{i}" for i in range(12)] + ["W3", "W7", "Up"]
    write_vectors(tmp_path / "v.txt", WordVectors(words, np.random.default_rng(0).normal(size=(15, 4))), binary=False)
    ours, theirs, asked = (
        plait.load(tmp_path / "v.txt"),
        KeyedVectors.load_word2vec_format(tmp_path / "v.txt"),
        [*words, "up", "gone"],
    )

    (tmp_path / "pairs").write_text(
        "".join("{}\t{}\t{}\n".format(*draw.sample(words[:12] + asked[-2:], 2), draw.randint(0, 5)) for _ in range(60))
    )
    pearson, spearman, missing = theirs.evaluate_word_pairs(tmp_path / "pairs")
    wanted = {"spearman": spearman[0], "pearson": pearson[0], "coverage": 100 - missing, "questions": 60}
    assert ours.evaluate(tmp_path / "pairs") == pytest.approx(wanted, abs=1e-5)

    lines = [f": part{i // 200}" if i % 200 == 0 else " ".join(draw.sample(asked, 4)) for i in range(400)]
    (tmp_path / "analogies").write_text("\n".join(lines))
    (accuracy, sections), scores = (
        theirs.evaluate_word_analogies(tmp_path / "analogies"),
        ours.evaluate(tmp_path / "analogies"),
    )
    right, wrong = len(sections[1]["correct"]), len(sections[1]["incorrect"])
    assert scores["accuracy"] == pytest.approx(100 * accuracy) and accuracy > 0
    assert (scores["accuracy:part1"], scores["coverage:part1"]) == pytest.approx(
        (100 * right / (right + wrong), (right + wrong) / 1.99)
    )

    neighbours, analogy = ours.predict(["W3", "w1:w2::w4 : ?"], top=5)
    for found, wanted in (
        (neighbours, theirs.most_similar("W3", topn=5)),
        (analogy, theirs.most_similar(["w2", "w4"], ["w1"], topn=5)),
    ):
        assert list(found) == [word for word, _ in wanted] and found == pytest.approx(dict(wanted), abs=1e-5)


def test_questions_that_are_all_missed_give_only_the_coverage(model):
    assert model.evaluate([("zebra", "cat", 1)]) == {"coverage": 0, "questions": 1}
    assert model.evaluate([("dog", "cat", 1)]) == {"coverage": 100, "questions": 1}


@pytest.mark.parametrize("name", ["v.txt", "v.bin", "v.vec.gz", "v.bin.bz2"])
def test_gensim_and_plait_read_an_export_exactly(model, tmp_path, name):
    model.export(tmp_path / name)
    theirs, (words, vectors) = (
        KeyedVectors.load_word2vec_format(tmp_path / name, binary="bin" in name),
        model.word_vectors(),
    )
    assert theirs.index_to_key == read_vectors(tmp_path / name).words == words
    np.testing.assert_array_equal([theirs.vectors, read_vectors(tmp_path / name).vectors], [vectors] * 2)
    assert plait.load(tmp_path / name).predict(words) == model.predict(words)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_white_space_in_a_word_is_exported_as_underscores(tmp_path):
    write_vectors(tmp_path / "v.txt", WordVectors(["new york", "a\u00a0b", "new_york"], np.eye(3)), binary=False)
    assert KeyedVectors.load_word2vec_format(tmp_path / "v.txt").index_to_key == ["new_york", "a\u00a0b"]


@pytest.mark.parametrize(
    ("task", "data", "options"),
    [
        ("lm", TEXT[:20], {"hidden_size": 6}),
        ("classify", [("a cat", "x"), ("a dog", "y")], {"arch": "cnn", "embedding_size": 6}),
        ("trees", ["(1 (0 a) (1 cat))"], {"embedding_size": 6}),
        ("tag", [[("a", "X"), ("cat", "Y")]], {"embedding_size": 6}),
    ],
)
def test_any_model_s_embeddings_are_exported(tmp_path, task, data, options):
    plait.train(task, data, epochs=1, **options).export(tmp_path / "v.txt")
    assert KeyedVectors.load_word2vec_format(tmp_path / "v.txt")["a"].shape == (6,)


def test_a_model_file_serves_as_pretrained_vectors(model, tmp_path):
    model.save(tmp_path / "v.plait")
    (tmp_path / "train.conllu").write_text(treebank.conllu(treebank.sentences(5, 1)), encoding="utf-8")
    parser = plait.train("parse", tmp_path / "train.conllu", vectors=tmp_path / "v.plait", epochs=1, embedding_size=6)
    assert parser.word_vectors().vectors.shape[1] == 6 + 12
