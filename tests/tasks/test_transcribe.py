import itertools
import logging
import math
from collections import Counter

import jiwer
import numpy as np
import pytest

import plait
from fixtures import sequences
from fixtures.samples import SAMPLES
from plait.tasks._builtin.transcribe.search import best_path, best_text
from plait.tasks._shared.measures import edit_distance
from running import run


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tunes")
    files = SAMPLES["transcribe"].write(folder)
    plait.train("transcribe", files["train"], output=folder / "m", epochs=8, **SAMPLES["transcribe"].small)
    return folder


def language(folder, lines, **options):
    lm = plait.train("lm", lines, **{"arch": "ngram", "order": 3} | options)
    return lm, plait.load(folder / "m")._task.settings.for_call({"lm": lm}).lm


def texts_by_brute_force(logs, alphabet):
    chances = Counter()
    for path in itertools.product(range(logs.shape[1]), repeat=len(logs)):
        text = "".join(alphabet[label - 1] for label, _ in itertools.groupby(path) if label)
        chances[" ".join(text.split())] += math.exp(logs[range(len(logs)), path].sum())
    return chances


def test_it_spells_a_text_that_it_never_heard_at_another_rate(folder):
    assert plait.load(folder / "m").predict([(sequences.tune("abbéaé", 44_100), 44_100)]) == ["abbéaé"]


def test_no_sound_and_silence_are_answered(folder):
    assert plait.load(folder / "m").predict([(np.zeros(0), 8_000), (np.zeros(4_000), 8_000)]) == ["", ""]


def test_error_rates_are_those_of_jiwer(folder):
    model, sounds = plait.load(folder / "m"), [(sequences.tune(text), 8_000) for text in ("ab", "é a", "ba", " ")]
    truths, found = ["ab", "é b a", "abé", "a"], model.predict(sounds)
    scores = model.evaluate(list(zip(sounds, truths, strict=True)))
    assert scores == pytest.approx({"wer": 100 * jiwer.wer(truths, found), "cer": 100 * jiwer.cer(truths, found)})
    random = np.random.default_rng(0)
    for _ in range(200):
        a, b = ("".join(random.choice(list("abc"), random.integers(least, 12))) for least in (1, 0))
        assert edit_distance(a, b) == round(jiwer.cer(a, b) * len(a))


@pytest.mark.parametrize("tokens", [None, "words", "characters"])
@pytest.mark.parametrize("seed", range(5))
def test_a_wide_search_finds_what_brute_force_does(folder, seed, tokens):
    logs = np.log(np.random.default_rng(seed).dirichlet(np.full(4, 2), 5))
    scores = {text: math.log(chance) for text, chance in texts_by_brute_force(logs, " ab").items()}
    start = None
    if tokens:
        lm, guide = language(folder, ["ab a", "ba", "a ab", "ba ba"], tokens=tokens)
        start = guide.start()
        for text, log10 in zip(list(scores), lm.predict(list(scores)), strict=True):
            unknown = [word for word in text.split() if word not in ("a", "ab", "ba") and tokens == "words"]
            scores[text] += 0.7 * (log10 * math.log(10) - sum(len(word) + 1 for word in unknown) * math.log(30))
    assert best_text(logs, " ab", 1_000, start, 0.7) == max(scores, key=scores.get)


def test_the_best_path_is_not_always_the_best_text():
    logs = np.log([[0.6, 0.4]] * 2)
    assert (best_path(logs, "a"), best_text(logs, "a", 4, None, 0)) == ("", "a")


@pytest.mark.parametrize("options", [{}, {"tokens": "characters"}, {"arch": "lstm", "hidden_size": 8, "epochs": 60}])
def test_a_language_model_settles_a_doubt(folder, options):
    logs = np.log([[0.01, 0.01, 0.97, 0.01], [0.97, 0.01, 0.01, 0.01], [0.01, 0.01, 0.55, 0.43]])
    _, guide = language(folder, ["ab"] * 20, **options)
    assert (best_text(logs, " ab", 8, None, 0), best_text(logs, " ab", 8, guide.start(), 0.5)) == ("aa", "ab")


def test_recordings_that_cannot_be_learnt_are_counted(caplog):
    caplog.set_level(logging.INFO, "plait")
    sound = sequences.tune("a"), 8_000
    plait.train("transcribe", [(sound, "a"), (sound, "ab" * 9), (sound, "")], epochs=1, hidden_size=4, channels=4)
    assert "Skipped 1 too short for their transcripts, and 1 with no transcript." in caplog.text


def test_the_commands(folder):
    truths = [line.split("\t")[1] for line in (folder / "dev.tsv").read_text(encoding="utf-8").splitlines()[1:]]
    language(folder, truths, tokens="characters")[0].export(folder / "lm.arpa")
    assert run(folder, "predict m dev.tsv --lm lm.arpa --beam 4")[1].splitlines() == truths
    assert run(folder, "predict m dev0.wav")[1] == run(folder, "predict m", b"dev0.wav\n")[1] == f"{truths[0]}\n"
    status, _, said = run(folder, "evaluate m dev.tsv --lm m")
    assert status == 2 and "a model for the task lm" in said
