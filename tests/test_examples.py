"""The scripts that turn public data sets into tables, on small sets of the same form."""

import tarfile
from pathlib import Path

import soundfile

from comparing import python
from fixtures import sequences

FOLDER = Path(__file__).parents[1] / "examples"


def rows(path):
    return [line.split("\t") for line in path.read_text(encoding="utf-8").splitlines()[1:]]


def pack(archive, folder, name):
    with tarfile.open(archive, "w:gz") as packed:
        packed.add(folder, name)


def test_inflection(tmp_path):
    (tmp_path / "forms").write_text("Haus\tHäuser\tN;NOM;PL\n", encoding="utf-8")
    python(FOLDER / "inflection.py", tmp_path / "forms", tmp_path / "table")
    assert rows(tmp_path / "table") == [["<N><NOM><PL>Haus", "Häuser"]]


def test_spoken_digits_keep_test_recordings_out_of_training(tmp_path):
    (source := tmp_path / "source").mkdir()
    for name in "3_ann_0", "3_ann_4", "7_ann_5":
        soundfile.write(source / f"{name}.wav", sequences.tune("a"), 8_000)
    pack(tmp_path / "archive", source, "recordings")
    python(FOLDER / "spoken_digits.py", tmp_path / "archive", out := tmp_path / "out")
    assert rows(out / "train.tsv") == [["recordings/7_ann_5.wav", "seven"]]
    for file, text in rows(out / "joined-test.tsv"):
        assert set(words := text.split()) == {"three"} and 2 <= len(words) <= 5
        assert soundfile.info(out / file).frames == len(words) * len(sequences.tune("a"))


def test_emoji_are_shuffled_under_the_same_captions(tmp_path):
    (source := tmp_path / "source").mkdir()
    for name in "train", "dev", "test":
        sequences.write_bars(source, name, 9, 0)
    pack(source / "images.tar.gz", source / "test0.png", "test0.png")
    python(FOLDER / "emoji.py", source, out := tmp_path / "out")
    (images, captions), (shuffled, same) = (
        zip(*rows(out / f"{name}.tsv"), strict=True) for name in ("test", "shuffled-test")
    )
    assert same == captions and shuffled != images and sorted(shuffled) == sorted(images)
    assert (out / "test0.png").exists()
