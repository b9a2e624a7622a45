"""Whisper and wav2vec 2.0 agree with `transformers`; and recordings are cut, heard and timed rightly."""

import itertools
import json
import tracemalloc

import numpy as np
import pytest
import soundfile
import torch
from praatio import textgrid
from transformers.models.whisper.generation_whisper import _dynamic_time_warping

import plait
from fixtures import transducers
from plait.formats._sound import resampled
from plait.tasks._pretrained.speech import ctc
from plait.tasks._pretrained.speech.whisper import _path_starts
from plait.tasks._pretrained.speech.windows import Window, windows_of
from plait.tasks._shared.seq2seq.repeats import most_repeats
from running import run

RATE = 16_000
PITCHES = {"A": 400, "B": 900, "C": 2_000, " ": 0}


def tones(text, rate=RATE):
    """A fifth of a second for each letter, of which the ends are quiet."""
    times = np.arange(rate // 5) / rate
    swell = np.sin(5 * np.pi * times) ** 4
    notes = np.concatenate([0.3 * swell * np.sin(2 * np.pi * PITCHES[letter] * times) for letter in text])
    return (notes + np.random.default_rng(0).normal(0, 1e-3, len(notes))).astype(np.float32)


def test_whisper_s_states_are_those_of_transformers_however_much_silence_follows(tmp_path):
    theirs, features, _ = transducers.whisper(tmp_path)
    network, noise = plait.load(tmp_path)._task.network, np.random.default_rng(0).normal(0, 0.1, 2 * RATE)
    for length in 1, 239, 240, 9_999, *range(network.samples - 1_800, network.samples + 1, 200):
        heard = features(noise[:length], sampling_rate=RATE, return_tensors="pt").input_features
        expected = theirs.model.encoder(heard)[0][0].detach()
        np.testing.assert_allclose(network(noise[:length]).numpy(), expected, atol=2e-4)


def test_whisper_hears_and_writes_as_in_transformers(tmp_path):
    theirs, features, tokenizer = transducers.whisper(tmp_path)
    model, samples = plait.load(tmp_path), tones("AB CA")
    heard = features(samples, sampling_rate=RATE, return_tensors="pt").input_features
    np.testing.assert_allclose(model._task.network.features(samples), heard[0].T, atol=1e-4)
    np.testing.assert_allclose(
        model._task.network(samples).numpy(), theirs.model.encoder(heard)[0][0].detach(), atol=2e-4
    )
    for options, task in (
        ({}, "transcribe"),
        ({"language": "de"}, "transcribe"),
        ({"language": "de", "into": "en"}, "translate"),
    ):
        ids = theirs.generate(heard, language=options.get("language"), task=task, max_new_tokens=12)[0].tolist()
        [text] = model.predict([(samples, RATE)], **options)
        expected = " ".join(tokenizer.decode(ids[:4], skip_special_tokens=True).split())
        assert text.startswith(expected) and expected
    [record] = model.predict([(samples, RATE)], json=True)
    assert [record["text"]] == model.predict([(samples, RATE)]) and record["language"] in ("en", "de")


def test_no_phrase_loops(tmp_path):
    theirs, features, _ = transducers.whisper(tmp_path, spread=0.0)
    heard = features(samples := tones("ABC"), sampling_rate=RATE, return_tensors="pt").input_features
    assert most_repeats(theirs.generate(heard, language="en", max_new_tokens=12)[0].tolist()) > 4
    assert most_repeats(map(ord, plait.load(tmp_path).predict([(samples, RATE)])[0])) <= 5


@pytest.mark.parametrize("seconds", [0, 0.01, 1, 31])
def test_silence_and_steady_noise_give_nothing(seconds, tmp_path):
    transducers.whisper(tmp_path)
    white = np.random.default_rng(0).normal(0, 0.1, round(RATE * seconds))
    hum = 0.5 * np.sin(2 * np.pi * 120 * np.arange(len(white)) / RATE) + white / 50
    sounds = [0 * white, white, hum, np.append(white, 0 * white), white / 50 + (np.arange(len(white)) % 9_000 == 99)]
    assert plait.load(tmp_path).predict([(sound, RATE) for sound in sounds]) == [""] * 5


def test_a_long_file_is_cut_in_its_pauses_in_flat_memory(tmp_path):
    soundfile.write(tmp_path / "long.wav", np.tile(tones("ABCABC   ", 22_050), 400), 22_050)
    tracemalloc.start()
    windows = [
        (own.start, own.seconds, own.has_speech())
        for own in windows_of(resampled(tmp_path / "long.wav", RATE), RATE, 30 * RATE)
    ]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    starts, lengths, have_speech = zip(*windows, strict=True)
    assert starts == pytest.approx([0, *itertools.accumulate(lengths[:-1])]) and sum(lengths) == pytest.approx(720)
    assert all(have_speech) and max(lengths) <= 30 and all(start % 1.8 > 1.2 for start in starts[1:])
    assert peak < 720 * RATE * 4 and not Window(0, tones("     "), RATE).has_speech()


@pytest.mark.parametrize("seed", range(5))
def test_the_path_through_attention_is_that_of_transformers(seed):
    costs = np.random.default_rng(seed).normal(size=(7, 30))
    rows, columns = _dynamic_time_warping(costs)
    assert _path_starts(costs) == [columns[list(rows).index(row)] for row in range(7)]


@pytest.mark.parametrize(
    "config", [{}, {"do_stable_layer_norm": True, "feat_extract_norm": "layer", "conv_bias": True}]
)
def test_wav2vec2_spells_as_in_transformers(config, tmp_path):
    theirs, features = transducers.wav2vec2(tmp_path, **config)
    model, samples = plait.load(tmp_path), tones("AB CA")
    logits = theirs(**features(samples, sampling_rate=RATE, return_tensors="pt")).logits[0].detach()
    np.testing.assert_allclose(model._task.network(samples).numpy(), logits, atol=1e-4)
    letters = (transducers.LETTERS[i] for i in torch.unique_consecutive(logits.argmax(1)))
    expected = "".join(letter for letter in letters if len(letter) == 1).replace("|", " ")
    assert model.predict([(samples, RATE)]) == [" ".join(expected.split())]


def test_an_alignment_is_the_best_of_all_paths_and_a_band_finds_it_too(monkeypatch):
    logs, labels = np.log(np.random.default_rng(0).dirichlet(np.ones(3), 7)), np.array([1, 1, 2])
    spelling = (
        path
        for path in itertools.product(range(3), repeat=7)
        if [i for i, _ in itertools.groupby(path) if i] == [1, 1, 2]
    )
    classes = np.array([0, 1, 0, 1, 0, 2, 0])[ctc._best_path(logs, labels, 0)]
    assert tuple(classes) == max(spelling, key=lambda path: logs[range(7), path].sum())
    monkeypatch.setattr(ctc, "_BAND", 12)
    said = np.tile([1, 0, 2, 2, 0], 40)
    assert (ctc._best_path(np.log(0.05 + 0.85 * np.eye(3)[said]), np.tile([1, 2], 40), 0) % 2 == (said > 0)).all()
    with pytest.raises(plait.InputError, match="does not fit the recording"):
        ctc._best_path(logs, np.tile(labels, 3), 0)


@pytest.fixture(scope="module")
def speller(tmp_path_factory):
    transducers.wav2vec2((folder := tmp_path_factory.mktemp("speller")) / "base")
    random = np.random.default_rng(0)
    texts = [" ".join("".join(random.choice(list("ABC"), random.integers(1, 4))) for _ in range(2)) for _ in range(40)]
    examples = [((tones(text), RATE), text.replace("C", "d").lower() + ".") for text in texts]
    plait.train(
        "transcribe",
        examples,
        examples[:5],
        base=folder / "base",
        output=folder / "model",
        epochs=60,
        lr=0.01,
        batch_size=4,
        patience=99,
    )
    soundfile.write(folder / "a.wav", tones("AB        CA", 8_000), 8_000)
    return folder


def test_a_tuned_model_has_new_letters_and_is_scored_less_case_and_punctuation(speller):
    soundfile.write(speller / "b.wav", tones("AB C", 44_100), 44_100)
    [heard] = plait.load(speller / "model").predict([speller / "b.wav"])
    assert heard.endswith("D")
    (speller / "test.tsv").write_text(f"file\ttext\nb.wav\t{heard.capitalize().replace(' ', ', ')}!\n")
    _, output, errors = run(speller, "evaluate model test.tsv --json")
    assert json.loads(output) == {"wer": 0, "cer": 0, "normalised": True} and "case and punctuation" in errors


def test_a_transcript_is_timed_and_written_for_praat_and_as_subtitles(speller):
    (speller / "a.txt").write_text('"Ab,\n— <da>')
    assert (
        run(speller, "align model a.wav a.txt -o a.TextGrid")[0]
        == run(speller, "align model a.wav 'ab da' -o a.srt")[0]
        == 0
    )
    grid = textgrid.openTextgrid(speller / "a.TextGrid", includeEmptyIntervals=False)
    first, _, last = grid.getTier("words").entries
    assert (
        (first.label, last.label, grid.maxTimestamp) == ('"Ab,', "<da>", 2.4) and first.start < 0.2 and last.end > 2.2
    )
    assert (speller / "a.srt").read_text().startswith("1\n00:00:00,")
    assert run(speller, "predict model a.wav -o a.vtt")[0] == 0 and (speller / "a.vtt").read_text().startswith(
        "WEBVTT\n\n1\n00:00:00."
    )
    assert "one recording" in run(speller, "predict model a.wav a.wav -o b.srt")[2]


def test_whisper_learns_on_in_the_language_that_it_hears(tmp_path):
    transducers.whisper(tmp_path / "base")
    examples = [((tones(text), RATE), said) for text, said in {"AAAAA": "rain", "CCCCC": "the fog"}.items()]
    options = {"epochs": 60, "lr": 0.02, "patience": 99, "tune_encoder": True}
    model = plait.train("transcribe", examples * 2, examples, base=tmp_path / "base", **options)
    assert model.predict([sound for sound, _ in examples]) == ["rain", "the fog"] and model.options["language"] in (
        "en",
        "de",
    )
