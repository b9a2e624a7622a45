"""Every plot saves, is titled and labelled, keeps text as text, and shows what it was given."""

import io
import re
import warnings
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import confusion_matrix

import plait
from comparing import python
from plait import nn, plots
from plait.formats import Sentence, Tree, Word, WordVectors

MODELS = Path(__file__).parents[1] / "fixtures/models"
WORDS = ["<b>&amp;", "$a^$", "λόγος", "ığış", "中文", "_x"]
POINTS, SIDES = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), [0, 0, 0, 1]
SENTENCE = Sentence([Word(i, word, upos="X", head=i - 1, deprel="dep") for i, word in enumerate(WORDS, 1)])
TREE = Tree("3", [Tree("2", word=word) for word in WORDS])
ONE = plait.tensor(1.0, requires_grad=True)

WITH_WORDS = {
    "attention": lambda: plots.attention(np.eye(6), WORDS, WORDS),
    "confusion": lambda: plots.confusion(WORDS, WORDS[::-1]),
    "decision_boundary": lambda: plots.decision_boundary(nn.Linear(2, 6), np.arange(12).reshape(6, 2), WORDS),
    "dependencies": lambda: plots.dependencies(SENTENCE),
    "descent": lambda: plots.descent(lambda w: w @ w, dict.fromkeys(WORDS, POINTS)),
    "gradient_flow": lambda: plots.gradient_flow({word: nn.GRUCell(2, 3) for word in WORDS}, POINTS),
    "graph": lambda: plots.graph(
        plait.add_n(parts := [ONE + i for i in range(6)]), dict(zip(WORDS, parts, strict=True))
    ),
    "learning_curves": lambda: plots.learning_curves(dict.fromkeys(WORDS, (3, 2, 1))),
    "ngrams": lambda: plots.ngrams(lambda words: plait.ones(len(words) - 1, 2), " ".join(WORDS), 2),
    "tree": lambda: plots.tree(TREE),
    "word_map": lambda: plots.word_map(WordVectors(WORDS, np.eye(6))),
}
ALL = WITH_WORDS | {
    "alignment": lambda: plots.alignment(plait.load(MODELS / "translate-gru-1.plait"), "eins zwei"),
    "excitation": lambda: plots.excitation(nn.Conv2d(1, 2, 3), [5, 5, 1]),
    "feature_maps": lambda: plots.feature_maps(nn.Conv2d(1, 2, 3), np.eye(6)),
    "filters": lambda: plots.filters(nn.Conv2d(3, 2, 3)),
    "perceptron": lambda: plots.perceptron(POINTS, SIDES),
    "weave": lambda: plots.weave([ONE + 1, ONE * 2]),
}


def text_in(svg):
    return " ".join(ElementTree.fromstring(svg).itertext())


def test_every_plot_is_tried():
    assert ALL.keys() == set(plots.__all__) - {"Figure", "report"}


@pytest.mark.parametrize("name", ALL)
def test_it_shows_itself_and_saves(name, tmp_path):
    figure = ALL[name]()
    figure.savefig(tmp_path / "a.png", dpi=72)
    figure.savefig(tmp_path / "a.svg")
    assert np.ptp(np.asarray(Image.open(tmp_path / "a.png").convert("L"))) > 200
    shown = text_in(figure._repr_svg_())
    assert figure.get_suptitle() in shown == text_in((tmp_path / "a.svg").read_bytes())
    if name not in ("graph", "dependencies", "tree"):
        assert figure.get_supxlabel() or any(axes.get_xlabel() for axes in figure.axes)
        assert figure.get_supylabel() or figure.axes[0].get_ylabel()
    if name in WITH_WORDS:
        assert all(word in shown for word in WORDS)


def test_trees_draw_themselves_with_no_extra():
    assert all(word in text_in(drawn._repr_svg_()) for word in WORDS for drawn in (SENTENCE, TREE))
    assert "\ufffd" in text_in(Tree("0", word="a\x00")._repr_svg_())
    assert Tree("0", [TREE] * 200)._repr_svg_() is None
    python(
        "-c",
        "import sys, plait.formats as f; f.Tree.parse('(1 a)')._repr_svg_(); assert 'matplotlib' not in sys.modules",
    )


def test_png_has_real_glyphs_or_warns():
    def pixels(word):
        plots.tree(Tree("1", word=word)).savefig(stream := io.BytesIO(), format="png")
        return stream.getvalue()

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert pixels("中") != pixels("文") or "install a font" in str(caught[0].message)
    with pytest.warns(UserWarning, match="install a font"):
        pixels("\U0010fffd")


def test_a_missing_extra_is_one_line():
    program = "import sys; sys.modules['matplotlib'] = None; from plait._cli import main; sys.stderr = sys.stdout\n"
    program += "sys.argv = 'plait report m d'.split()\ntry: main()\nexcept SystemExit as exit: print(exit.code)"
    assert re.fullmatch(r"plait: .*pip install matplotlib.*plots\n2\n", python("-c", program))


def test_confusions_are_scikit_learns():
    true, found = np.random.default_rng(0).integers(12, size=(2, 500))
    matrix = np.zeros((12, 12))
    for text in plots.confusion(true, found).axes[0].texts:
        matrix[text.get_position()[::-1]] = int(text.get_text())
    np.testing.assert_equal(matrix, confusion_matrix(true, found))
    assert sum(int(text.get_text()) for text in plots.confusion(range(900), range(1, 901)).axes[0].texts) == 900


def test_the_boundary_is_where_the_classifier_changes():
    [image] = plots.decision_boundary(lambda x: x[:, 1] - 0.25, POINTS, SIDES).axes[0].images
    ys = np.linspace(*image.get_extent()[2:], len(image.get_array()))
    np.testing.assert_equal(np.asarray(image.get_array())[:, 0], ys > 0.25)


def test_the_perceptron_converges_on_and_but_not_on_xor():
    figure = plots.perceptron(POINTS, SIDES)
    *w, b = map(float, re.findall(r"-?\d+", figure.axes[-1].get_title())[1:])
    assert ((POINTS @ w + b > 0) == SIDES).all() and "perceptron converged" in figure.get_suptitle()
    assert "not converged" in plots.perceptron(POINTS, [0, 1, 1, 0]).get_suptitle()


def test_a_linear_filter_is_excited_most_by_itself():
    layer = nn.Conv2d(1, 3, 3)
    layer.bias.assign([-0.3, -0.3, -9])  # At first the ReLU hides every slope, and of the last it always will.
    *found, dead = plots.excitation(lambda x: plait.relu(layer(x)), [3, 3, 1]).axes
    for axes, weights in zip(found, layer.weight.numpy()[:2], strict=True):
        assert np.corrcoef(axes.images[0].get_array().ravel(), weights.ravel())[0, 1] > 0.99
    assert dead.texts[0].get_text() == "never\non"


@pytest.mark.parametrize("padding", [0, 1, 2])
def test_a_filter_names_its_own_ngram(padding):
    ids, layer = {"a": 0, "b": 1, "c": 2, "d": 3}, nn.Conv1d(4, 1, 3, padding=padding)
    layer.weight.assign(np.eye(4)[None, :, [2, 0, 3]])
    figure = plots.ngrams(lambda words: layer(np.eye(4)[[ids[word] for word in words]]), ["a b c a d b", "d d a"])
    assert figure.axes[0].get_yticklabels()[-1].get_text() == "c a d"


@pytest.mark.parametrize("arch", ["gru", "transformer"])
def test_an_alignment_has_a_distribution_for_each_token(arch):
    model = plait.load(MODELS / f"translate-{arch}-1.plait")
    axes = plots.alignment(model, "eins zwei").axes[0]
    assert [label.get_text() for label in axes.get_yticklabels()] == [*model.predict(["eins zwei"])[0].split(), "(end)"]
    np.testing.assert_allclose(axes.images[0].get_array().sum(axis=1), 1, rtol=1e-5)


def test_a_wrong_arc_is_dashed_and_the_right_one_is_added():
    found = Sentence([*SENTENCE[:5], SENTENCE[5]._replace(head=1)])
    curves = plots.dependencies(found, SENTENCE).axes[0].patches[::2]
    assert len(curves) == 7 and [curve.get_linestyle() for curve in curves].count("--") == 1


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plots.attention(np.eye(2), ["a"], ["b"]), "need weights of that shape"),
        (lambda: plots.confusion([1, 2], [1]), "2 true labels, but 1"),
        (lambda: plots.decision_boundary(abs, np.eye(3), [0, 1, 2]), r"shape \[n, 2\]"),
        (lambda: plots.filters(plait.load(MODELS / "translate-gru-1.plait")), "for image or caption"),
        (lambda: plots.gradient_flow(lambda x, h: h, POINTS), "pass its first state"),
        (lambda: plots.word_map(WordVectors(WORDS, np.eye(6)), ["yak"]), "no vector for 'yak'"),
        (lambda: plots.weave([1.0]), "a tensor for each example"),
    ],
)
def test_a_mistake_is_named(draw, message):
    with pytest.raises(plait.InputError, match=message):
        draw()
