import pytest
import sacrebleu
from PIL import Image

import plait
from fixtures import labelled, sequences
from fixtures.samples import SAMPLES
from running import run


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bars")
    files = SAMPLES["caption"].write(folder)
    plait.train("caption", files["train"], files["dev"], output=folder / "m", epochs=5, **SAMPLES["caption"].small)
    return folder


def test_the_captions_of_one_picture_are_its_references(folder):
    rows = [line.split("\t") for line in (folder / "dev.tsv").read_text().splitlines()[1:]]
    first, second = [f"just {text}" for _, text in rows], [text if i % 2 else None for i, (_, text) in enumerate(rows)]
    both = [(row[0], text) for texts in (first, second) for row, text in zip(rows, texts, strict=True) if text]
    model = plait.load(folder / "m")
    texts, scores = model.predict(folder / "dev.tsv"), model.evaluate(sequences.table(folder / "two.tsv", both, "ab"))
    assert 0 < scores["bleu"] == sacrebleu.corpus_bleu(texts, [first, second]).score < 100
    assert scores["chrf"] == sacrebleu.corpus_chrf(texts, [first, second]).score


@pytest.mark.parametrize("mode", ["L", "P", "RGB", "RGBA"])
def test_a_picture_of_any_size_and_mode(folder, tmp_path, mode):
    pictures, labels = labelled.strokes(3, 5)
    for number, picture in enumerate(pictures):
        Image.fromarray(picture).resize((150, 90)).convert(mode).save(tmp_path / f"{number}.png")
    expected = "".join(f"{number}.png\t{sequences.BARS[label]}\n" for number, label in enumerate(labels))
    assert run(tmp_path, f"predict {folder / 'm'} .") == (0, expected, "")


def test_a_truncated_picture_is_named_before_training(tmp_path):
    sequences.write_bars(tmp_path, "train", 5, 1)
    (tmp_path / "train3.png").write_bytes((tmp_path / "train3.png").read_bytes()[:-40])
    status, _, said = run(tmp_path, "train caption train.tsv -o m")
    assert status == 2 and said.count("\n") == 1 and "train.tsv, line 5: train3.png" in said


@pytest.mark.parametrize("shape", [(1, 1), (3, 40), (64, 17)])
def test_pictures_of_any_shape_train(shape):
    pairs = [(Image.new("RGB", shape, colour), [colour, f"all {colour}"]) for colour in ("red", "blue")]
    model = plait.train("caption", pairs, epochs=100, **SAMPLES["caption"].small)
    assert model.evaluate(pairs)["exact_match"] == 100
