import io
import struct
import unicodedata

import numpy as np
import pytest
import soundfile

from fixtures.sequences import tune
from plait import InputError
from plait.formats import _sound
from plait.formats._media import Medium, read_described, read_undescribed
from plait.formats._sound import SUFFIXES, sound_of
from plait.formats._tables.sheet import Hints
from plait.tasks._builtin.transcribe.features import bands_heard, levelled, log_mel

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


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.aiff", "a.ogg", "a.mp3", "a.au", "a.w64", "a.rf64"])
@pytest.mark.parametrize("kept", [0, 0.005, 0.5, 0.99])
def test_a_truncated_file_is_refused(tmp_path, name, kept):
    soundfile.write(path := tmp_path / name, tune("abéab"), 8_000)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=f"{name}: .*cut short"):
        sound_of(path, 1)


def saved(samples, rate, format, subtype=None):
    soundfile.write(stream := io.BytesIO(), samples, rate, subtype, format=format)
    return stream.getvalue()


def decoded(content):
    return soundfile.read(io.BytesIO(content), dtype="float32", always_2d=True)[0].mean(axis=1)


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setattr(_sound, "_SAMPLES_AT_ONCE", 1_000)

    def read(content, name="sound"):
        (tmp_path / name).write_bytes(content)
        return sound_of(tmp_path / name, 1).samples

    return read


NOISE = np.random.default_rng(0).uniform(-0.3, 0.3, 40_000)


@pytest.mark.parametrize(("whole", "data"), [(2**32 - 1, 2**32 - 1), (0, 0), (36, 0), (80_036, 0)])
def test_a_wav_that_does_not_state_its_size_is_whole(read, whole, data):
    wav = saved(NOISE, 8_000, "WAV")
    unsized = wav[:4] + struct.pack("<I", whole) + wav[8:40] + struct.pack("<I", data) + wav[44:]
    np.testing.assert_equal(read(unsized), decoded(wav))


def test_a_tag_after_no_samples_is_not_sound(read):
    assert not len(read(saved([], 8_000, "WAV") + b"LIST\4\0\0\0INFO"))


@pytest.mark.parametrize("subtype", ["GSM610", "G721_32", "IMA_ADPCM", "MS_ADPCM", "ULAW"])
def test_a_wav_from_a_telephone_is_read(read, subtype):
    samples = tune("abéab")
    assert np.corrcoef(read(saved(samples, 8_000, "WAV", subtype))[: len(samples)], samples)[0, 1] > 0.9


def test_a_flac_of_unknown_length_is_read_to_its_end_or_to_the_limit(read):
    def unsized(flac):
        return flac[:22] + bytes(4) + flac[26:]

    flac = saved(NOISE, 8_000, "FLAC")
    np.testing.assert_equal(read(unsized(flac)), decoded(flac))
    with pytest.raises(InputError, match="cut short"):
        read(unsized(flac)[:-999])
    with pytest.raises(InputError, match="limit of 1 minutes"):
        read(unsized(saved(np.zeros(60_001), 1_000, "FLAC")))


@pytest.mark.parametrize("rate", [8_000, 22_050, 44_100])
@pytest.mark.parametrize("channels", [1, 2])
@pytest.mark.parametrize("order", [1, -1], ids=["loud first", "quiet first"])
def test_an_mp3_with_no_xing_frame_is_whole(read, rate, channels, order):
    """Its length would be guessed from the first frame, so far too short or too long."""
    samples = np.append(NOISE[:9_000], np.zeros(30_000))[::order]
    mp3 = saved(np.column_stack([samples, -samples / 2][:channels]), rate, "MP3")
    bare, whole = mp3[mp3.index(mp3[:2], mp3.index(b"LAME")) :], decoded(mp3)
    assert b"Xing" in mp3 and b"Xing" not in bare
    np.testing.assert_allclose(read(mp3), whole, atol=1e-6)
    tag = b"ID3\4\0\0\0\0\x08\0" + bare[:1_024]  # Its bytes look like frames.
    for content in bare, tag + bare + b"TAG" + bytes(125):
        found = read(content)[576:]  # Only the Xing frame tells of the encoder's delay.
        np.testing.assert_allclose(found[: len(whole)], whole, atol=1e-6)
        assert len(found) < len(whole) + 2 * 1_152
    with pytest.raises(InputError, match="cut short"):
        read(bare[:-9])


@pytest.mark.parametrize(("format", "subtype"), [("MP3", None), ("OGG", "VORBIS"), ("OGG", "OPUS")])
def test_files_that_were_joined_end_to_end_are_both_read(read, format, subtype):
    first, second = saved(NOISE, 8_000, format, subtype), saved(tune("ab"), 8_000, format, subtype)
    np.testing.assert_allclose(read(first + second), np.append(decoded(first), decoded(second)), atol=1e-6)
    with pytest.raises(InputError, match="joins sounds at 8,000 and 16,000 Hz"):
        read(first + saved(NOISE, 16_000, format, subtype))


@pytest.mark.parametrize("subtype", ["VORBIS", "OPUS"])
def test_half_an_ogg_is_refused_wherever_it_was_cut(read, subtype):
    ogg = saved(np.tile(NOISE, 2), 16_000, "OGG", subtype)
    last_page = ogg.rindex(b"OggS")
    for length in len(ogg) // 2, last_page, last_page + 9, last_page + 28, len(ogg) - 1:
        with pytest.raises(InputError, match="cut short"):
            read(ogg[:length])


def test_sound_of_a_kind_that_cannot_be_read_is_named(tmp_path):
    (tmp_path / "memo.m4a").write_bytes(b"\0\0\0\x1cftypM4A " + bytes(99))
    with pytest.raises(InputError, match=r"memo\.m4a: M4A sound cannot be read; save it as WAV"):
        list(read_undescribed(tmp_path, LENGTHS, Hints()))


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
    assert read_described(path, LENGTHS, Hints())[0] == [(1_120, ["one", "two words"]), (2_240, ["007"])]
    assert [length for length, _ in read_undescribed(path, LENGTHS, Hints())] == [1_120, 2_240, 1_120]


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
        read_described(folder / "table.tsv", LENGTHS, Hints())
