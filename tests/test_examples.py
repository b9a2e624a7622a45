"""The examples, on small data sets of the right form."""

import itertools
import tarfile
from pathlib import Path

import pytest
import soundfile

from fixtures import sequences
from running import script

FOLDER = Path(__file__).parents[1] / "examples"


def rows(path):
    return [line.split("\t") for line in path.read_text(encoding="utf-8").splitlines()[1:]]


def pack(archive, folder, name):
    with tarfile.open(archive, "w:gz") as packed:
        packed.add(folder, name)


def test_inflection(tmp_path):
    (tmp_path / "forms").write_text("Haus\tHäuser\tN;NOM;PL\n", encoding="utf-8")
    script(FOLDER / "inflection.py", tmp_path / "forms", tmp_path / "table")
    assert rows(tmp_path / "table") == [["<N><NOM><PL>Haus", "Häuser"]]


def test_spoken_digits_keep_test_recordings_out_of_training(tmp_path):
    (source := tmp_path / "source").mkdir()
    for name in "3_ann_0", "3_ann_4", "7_ann_5":
        soundfile.write(source / f"{name}.wav", sequences.tune("a"), 8_000)
    pack(tmp_path / "archive", source, "recordings")
    script(FOLDER / "spoken_digits.py", tmp_path / "archive", out := tmp_path / "out")
    assert rows(out / "train.tsv") == [["recordings/7_ann_5.wav", "seven"]]
    for file, text in rows(out / "joined-test.tsv"):
        assert set(words := text.split()) == {"three"} and 2 <= len(words) <= 5
        assert soundfile.info(out / file).frames == len(words) * len(sequences.tune("a"))


def test_emoji_are_shuffled_under_the_same_captions(tmp_path):
    (source := tmp_path / "source").mkdir()
    for name in "train", "dev", "test":
        sequences.write_bars(source, name, 9, 0)
    pack(source / "images.tar.gz", source / "test0.png", "test0.png")
    script(FOLDER / "emoji.py", source, out := tmp_path / "out")
    (images, captions), (shuffled, same) = (
        zip(*rows(out / f"{name}.tsv"), strict=True) for name in ("test", "shuffled-test")
    )
    assert same == captions and shuffled != images and sorted(shuffled) == sorted(images)
    assert (out / "test0.png").exists()


def figures(name, data, *options):
    """The first figure of each epoch's line, and the other lines."""
    lines = script(FOLDER / name, data, *options).splitlines()
    epochs = [line for line in lines if line.startswith("epoch ")]
    return [float(line.split()[3].rstrip(",")) for line in epochs], lines[len(epochs) :]


@pytest.fixture
def text(tmp_path):
    sentences = itertools.product(["the", "a"], ["cat", "dog", "hen"], ["sleeps", "eats corn", "sees the fox"])
    (tmp_path / "text").write_text("".join(" ".join(words) + "\n" for words in sentences) * 7)
    return tmp_path / "text"


def test_the_pcfg_learns_and_brackets_sentences(text):
    perplexities, trees = figures("pcfg.py", text, "--epochs", "8")
    assert perplexities[-1] < 4 < perplexities[0]
    assert trees[0] in ("((the cat) sleeps)", "(the (cat sleeps))")


def test_the_vae_learns_and_writes_sentences(text):
    perplexities, sentences = figures("vae.py", text, "--epochs", "8")
    assert perplexities[-1] < perplexities[0]
    assert len(sentences) == 5 and set(sentences) <= set(text.read_text().splitlines())


def test_the_span_parser_learns_trees_that_are_not_binary(tmp_path):
    trees = "(S (NP (D the) (A old) (N cat)) (VP (V sleeps)))\n(S (NP (N she)) (VP (V sees) (NP (D a) (N dog))))\n"
    (tmp_path / "trees").write_text((trees + "(X hello)\n") * 30)
    assert figures("span_parser.py", tmp_path / "trees")[0][-1] == 1


def test_the_graph_network_learns_what_only_the_tree_tells(tmp_path):
    arcs = [("chase", "nsubj"), ("look", "vocative"), ("chase", "nsubj")]
    sentence = "1\tdogs\t_\t_\t_\t_\t2\t{1}\t_\t_\n2\t{0}\t_\t_\t_\t_\t0\troot\t_\t_\n\n"
    (tmp_path / "treebank").write_text("".join(sentence.format(*arc) for arc in arcs) * 50)
    deep, flat = (figures("graph_network.py", tmp_path / "treebank", "--layers", layers)[0][-1] for layers in "10")
    assert flat < deep == 1
