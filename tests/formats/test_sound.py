import unicodedata

import numpy as np
import pytest
import soundfile

from fixtures.sequences import tune
from plait import InputError
from plait.formats._media import Medium, read_described, read_undescribed
from plait.formats._sound import SUFFIXES, sound_of
from plait.tasks._transcribe.features import bands_heard, levelled, log_mel

LENGTHS = Medium("sound file", SUFFIXES, lambda item: len(sound_of(item, 1).samples))


def features(item):
    return levelled(log_mel(sound_of(item, 1)), bands_heard(8_000))


@pytest.mark.parametrize("rate", [8_000, 11_025, 16_000, 44_100, 96_000])
@pytest.mark.parametrize(("name", "subtype"), [("a.wav", "PCM_16"), ("a.WAV", "FLOAT"), ("a.flac", "PCM_24")])
def test_a_sound_has_the_same_features_at_any_rate_and_gain_and_in_stereo(tmp_path, rate, name, subtype):
    samples = tune("ab é", rate)
    soundfile.write(tmp_path / name, np.column_stack([0 * samples, 0.7 * samples]), rate, subtype)
    np.testing.assert_allclose(features(tmp_path / name), features((tune("ab é"), 8_000)), atol=0.03)


def test_a_note_is_loudest_in_the_band_that_the_mel_scale_gives():
    low, note, high = 2595 * np.log10(1 + np.array([40, 900, 7_600]) / 700)
    assert features((tune("b"), 8_000)).sum(axis=0).argmax() == round((note - low) / (high - low) * 57) - 1


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.aiff"])
@pytest.mark.parametrize("kept", [0, 0.005, 0.5, 0.99])
def test_a_truncated_file_is_refused(tmp_path, name, kept):
    soundfile.write(path := tmp_path / name, tune("abéab"), 8_000)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=f"{name}: .*cut short"):
        sound_of(path, 1)


def test_a_file_that_was_written_to_a_pipe_is_whole(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", tune("ab"), 8_000)
    content = path.read_bytes()
    path.write_bytes(content[:4] + b"\xff" * 4 + content[8:40] + b"\xff" * 4 + content[44:])
    assert len(sound_of(path, 1).samples) == 2_240


@pytest.mark.parametrize(
    ("item", "message"),
    [
        (np.zeros(9), "a pair of samples"),
        ((np.zeros((2, 900)), 8_000), r"\[length, channels\]"),
        ((np.zeros(9), 8), "its rate"),
        ((np.zeros(60_001), 1_000), "limit of 1 minutes"),
        ((np.full(9, np.nan), 8_000), "not finite"),
    ],
)
def test_samples_that_cannot_be_used_are_refused(item, message):
    with pytest.raises(InputError, match=message):
        sound_of(item, 1)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "clips").mkdir()
    soundfile.write(tmp_path / "clips" / unicodedata.normalize("NFD", "é.wav"), tune("é"), 8_000)
    soundfile.write(tmp_path / "clips" / "b b.flac", tune("ab"), 8_000)
    return tmp_path


@pytest.mark.parametrize(
    "text",
    [
        "audio\ttext\nclips/é.wav\tone\nclips/b b.flac\t007\nclips/é.wav\ttwo words\n",
        "clips/é.wav,one\nclips/b b.flac,007\n./clips/é.wav,two words\n",
        "Clips\n\nid;Transcript;Recording\n1;one;clips\\é.wav\n2;007; clips\\b b.flac\n3;two  words;clips\\é.wav",
        "said\twhere\none\tclips/é.wav\n007\tclips/b b.flac\ntwo words\tclips/é.wav\n",
    ],
)
def test_a_table_names_files_beside_itself(folder, text):
    (path := folder / "table.csv").write_text(text, encoding="utf-8")
    assert read_described(path, LENGTHS, "utf-8", None, None) == [(1_120, ["one", "two words"]), (2_240, ["007"])]
    assert [length for length, _ in read_undescribed(path, LENGTHS, "utf-8", None)] == [1_120, 2_240, 1_120]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("audio\ttext\nclips/b b.flac\tx\nclips/c.wav\ty\n", r"line 3: .*c\.wav: No such file"),
        ("audio\ttext\nclips/b b.flac\tx\n\ty\n", "line 3: this row names no file"),
        ("audio\ta\tb\nclips/b b.flac\tx\ty\n", "name it with --text"),
        ("label\ttext\ngood\tA gem\n", "no column holds the names of sound files"),
    ],
)
def test_a_table_that_cannot_be_used_is_refused(folder, text, message):
    (folder / "table.tsv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_described(folder / "table.tsv", LENGTHS, "utf-8", None, None)
