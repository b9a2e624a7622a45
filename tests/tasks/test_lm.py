import functools
import itertools
import math
import sys
import unicodedata
from collections import Counter, defaultdict

import numpy as np
import pandas as pd
import pytest

import plait
from fixtures import corpus
from plait.tasks._builtin.lm import adaptive
from plait.tasks._builtin.lm.network import Network, NetworkSettings
from plait.tasks._builtin.lm.sampling import LineSampling
from plait.tasks._builtin.lm.windows import batches_of

TRAIN, DEV = corpus.sentences(600, 1), corpus.sentences(40, 2)
ZIPF, MORE_ZIPF = corpus.zipfian(1_500, 600, 1), corpus.zipfian(30, 900, 2)
SMALL = {"hidden_size": 16, "batch_size": 4, "dropout": 0.1, "lr": 0.02, "epochs": 4, "window": 10}


@functools.cache
def trained(arch, **options):
    return plait.train("lm", TRAIN, DEV, arch=arch, **({} if arch == "ngram" else SMALL), **options)


@pytest.fixture(params=["ngram", "lstm", "gru", "rnn", "mix"])
def model(request):
    return trained("lstm", mix=True, order=3) if request.param == "mix" else trained(request.param)


def textbook_kneser_ney(lines, order):
    """P(word | context), with dictionaries and recursion, from Chen and Goodman's equations."""
    raw = Counter(
        tuple(line[start : start + n])
        for line in (["<s>", *line.split(), "</s>"] for line in lines)
        for n in range(1, order + 1)
        for start in range(len(line) - n + 1)
    )
    del raw["<s>",]
    preceded = Counter(ngram[1:] for ngram in raw)
    after, of_counts = defaultdict(dict), Counter()
    for ngram, count in raw.items():
        count = count if len(ngram) == order or ngram[0] == "<s>" else preceded[ngram]
        after[ngram[:-1]][ngram[-1]] = count
        of_counts[len(ngram), count] += 1

    def discount(length, count):
        n, k = [of_counts[length, k] for k in range(5)], min(count, 3)
        return k and k - (k + 1) * n[1] / (n[1] + 2 * n[2]) * n[k + 1] / n[k]

    def probability(word, context):
        lower = probability(word, context[1:]) if context else 1 / (len(after[()]) + 1)
        if not (counts := after.get(context)):
            return lower
        spare, count = sum(discount(len(context) + 1, count) for count in counts.values()), counts.get(word, 0)
        return (count - discount(len(context) + 1, count) + spare * lower) / sum(counts.values())

    return probability


@pytest.mark.parametrize("order", [1, 2, 3])
def test_kneser_ney_is_the_textbook_s(order):
    model, probability = plait.train("lm", ZIPF, arch="ngram", order=order), textbook_kneser_ney(ZIPF, order)
    lines = MORE_ZIPF + ZIPF[:10]
    for line, answer in zip(lines, model.predict(lines, words=True, kenlm=True), strict=True):
        words = ["<s>", *line.split(), "</s>"]
        wanted = [probability(words[i], tuple(words[max(0, i - order + 1) : i])) for i in range(1, len(words))]
        assert [2**-word.surprisal for word in answer] == pytest.approx(wanted, rel=1e-5)
    assert math.exp(model.history[0]["loss"]) == pytest.approx(model.evaluate(ZIPF)["perplexity"], rel=1e-5)


@pytest.mark.parametrize("lines", [ZIPF, TRAIN, ["a"], ["a b <unk>", "a \\ #"]], ids=["zipf", "toy", "one", "odd"])
@pytest.mark.parametrize("order", [2, 5])
def test_kenlm_gives_the_same_scores_from_the_exported_file(tmp_path, lines, order):
    kenlm = pytest.importorskip("kenlm")
    model, inputs = plait.train("lm", lines, arch="ngram", order=order), [*MORE_ZIPF, *DEV, *lines[:20], "", "a <unk>"]
    model.export(tmp_path / "lm.arpa")
    theirs = list(map(kenlm.Model(str(tmp_path / "lm.arpa")).score, inputs))
    assert model.predict(inputs, kenlm=True) == pytest.approx(theirs, abs=1e-4)
    assert plait.load(tmp_path / "lm.arpa").predict(inputs) == pytest.approx(model.predict(inputs), abs=1e-5)
    for probabilities in model.predict(inputs[::7], next=10**6):
        assert sum(probabilities.values()) == pytest.approx(1, abs=1e-5)


def test_next_words_sum_to_one_and_agree_with_the_scores(model):
    words = ["the", "old", "zebra", "eats", "some", "corn"]
    (surprisals,) = model.predict([words], words=True, kenlm=True)
    assert [(word, unknown) for word, _, unknown in surprisals] == [(w, w == "zebra") for w in [*words, "</s>"]]
    for i, following in enumerate(model.predict([words[:i] for i in range(7)], next=1_000)):
        assert sum(following.values()) == pytest.approx(1, abs=1e-5)
        assert list(following.values()) == sorted(following.values(), reverse=True)
        word, bits, unknown = surprisals[i]
        assert following["<unk>" if unknown else word] == pytest.approx(2**-bits, rel=1e-4)
    for kenlm in False, True:
        bits = sum(word.surprisal for word in model.predict([words], words=True, kenlm=kenlm)[0])
        assert model.predict([words], kenlm=kenlm)[0] == pytest.approx(-bits * math.log10(2))


@pytest.mark.parametrize("arch", ["ngram", "lstm"])
def test_an_unknown_word_surprises_more_than_a_real_one_where_the_mark_is_common(arch):
    lines = ["the <unk>"] * 200 + ["the cow fell", "the cow eats"] * 10 + ["the fell"] * 3
    model = plait.train("lm", lines, arch=arch, **SMALL if arch == "lstm" else {})
    inputs = ["the <unk>", "the <UNK>", "the fell", "the cows", "the Zyxqvt"]
    mark, capitals, real, plausible, nonsense = model.predict(inputs)
    assert mark == capitals > real > nonsense and plausible > nonsense
    assert model.predict(inputs, kenlm=True) == [mark, mark, real, mark, mark]
    assert [model.predict([line])[0] for line in inputs] == pytest.approx(model.predict(inputs))


def test_the_unknown_words_together_have_the_probability_of_the_mark():
    """By enumeration: `?` stands for each of the characters that the model has not seen."""
    model = plait.train("lm", ["a b ab", "ba a"], arch="ngram")
    words = ["".join(letters) for n in range(1, 10) for letters in itertools.product("ab?", repeat=n)]
    (scored,) = model.predict([words], words=True)
    (marks,) = model.predict([words], words=True, kenlm=True)
    shares = [
        2 ** (mark.surprisal - word.surprisal) * (sys.maxunicode - 2) ** word.word.count("?")
        for word, mark in zip(scored, marks, strict=True)
        if word.unknown
    ]
    assert 0.97 < sum(shares) < 1


def test_an_unknown_character_is_one_of_all_the_others():
    model = plait.train("lm", ["ab"], arch="ngram", tokens="characters")
    mark = model.predict(["a犬"], kenlm=True)[0]
    assert model.predict(["a犬", "aж"]) == pytest.approx([mark - math.log10(sys.maxunicode)] * 2, abs=1e-4)


def test_a_model_that_knows_no_words_still_spells():
    short, long = plait.train("lm", ["a b"], arch="ngram", min_count=5).predict(["a", "abc"])
    assert 0 > short > long > -math.inf


def test_it_prefers_grammar(model):
    good, *bad = model.predict(["the cats eat some fish", "the cats eat some barn", "fish the some eat cats"])
    assert good > max(bad) + 1


def test_perplexity_counts_end_marks_and_passes_over_empty_lines(model):
    lines = [*DEV, "zebra <unk>"]
    tokens = sum(len(line.split()) + 1 for line in lines)
    scores = model.evaluate(["", *lines, " "], carry=False)
    assert scores["perplexity"] == pytest.approx(10 ** (-sum(model.predict(lines, kenlm=True)) / tokens))
    assert (scores["tokens"], scores["unknown"]) == (tokens, pytest.approx(200 / (tokens - len(lines))))
    assert scores["state_carried"] is False


def test_a_carried_state_lets_one_line_predict_the_next():
    lines = ["a", "b", "c"] * 300
    model = plait.train("lm", lines, lines[:30], **SMALL)
    carried = model.evaluate(lines)
    assert carried["state_carried"] is True
    assert carried["perplexity"] < 1.1 < 1.7 < model.evaluate(lines, carry=False)["perplexity"]
    assert plait.train("lm", lines, carry=False, **SMALL).evaluate(lines)["state_carried"] is False


def test_a_long_line_is_scored_as_one(model):
    words = " ".join(corpus.sentences(2_500, 3)).split()
    (surprisals,) = model.predict([words], words=True)
    (following,) = model.predict([words[:11_001]], next=1_000)
    assert following[words[11_001]] == pytest.approx(2 ** -surprisals[11_001].surprisal, rel=1e-3)
    bits = np.mean([word.surprisal for word in surprisals])
    assert model.evaluate([words], carry=False)["bits_per_token"] == pytest.approx(bits)


@pytest.mark.parametrize("arch", ["ngram", "lstm"])
def test_a_corpus_on_one_line(arch):
    model = plait.train("lm", [" ".join(corpus.sentences(2_000, 1))], arch=arch, **SMALL | {"epochs": 1})
    assert model.evaluate([" ".join(DEV)])["perplexity"] < 4


def test_a_mixture_s_share_is_the_best_for_dev():
    dev = ZIPF[:15] + corpus.zipfian(100, 600, 2)
    model = plait.train("lm", ZIPF, dev, mix=True, **SMALL | {"epochs": 1})
    fitted, blend = model.evaluate(dev), model._task.blend
    assert fitted["perplexity"] < min(fitted["network_perplexity"], fitted["ngram_perplexity"])
    for shift in (0.05, -0.1):
        blend.shares += [shift, -shift]
        assert model.evaluate(dev)["perplexity"] > fitted["perplexity"]


def test_samples_follow_the_model_and_their_seed(model):
    lines = model.generate("the", count=400, seed=1, max_length=1)
    assert (
        lines[:70]
        == model.generate("the", count=70, seed=1, max_length=1)
        != model.generate("the", count=70, seed=2, max_length=1)
    )
    (following,) = model.predict(["the"], next=1)
    assert lines.count("the old") / 400 == pytest.approx(following["old"], abs=0.08)
    assert model.generate("the", temperature=0, max_length=1, count=2) == ["the old"] * 2
    assert model.generate("the Zebra", temperature=5, count=20, seed=0)[7].startswith("the Zebra")
    assert "<unk>" not in " ".join(model.generate(temperature=100, count=20, seed=0))


@pytest.mark.parametrize("arch", ["ngram", "gru"])
def test_by_characters(arch, tmp_path):
    model = trained(arch, tokens="characters")
    line = "the cow sleeps in a café"
    assert [word.word for word in model.predict([line], words=True)[0]] == [*line, "</s>"]
    assert model.predict([unicodedata.normalize("NFD", line)]) == model.predict([line])
    assert list(model.predict(["the cow sleeps in "], next=1)[0]) == ["a"]
    assert model.generate("the cow sle", temperature=0)[0].startswith("the cow sleep")
    if arch == "ngram":
        model.export(tmp_path / "lm.arpa")
        assert plait.load(tmp_path / "lm.arpa").predict([line]) == pytest.approx(model.predict([line]))
        kenlm = pytest.importorskip("kenlm")
        spelt = " ".join("<space>" if character == " " else character for character in line)
        assert kenlm.Model(str(tmp_path / "lm.arpa")).score(spelt) == pytest.approx(model.predict([line])[0], abs=1e-4)


def test_compare_warns_of_different_vocabularies():
    assert plait.compare(trained("ngram"), trained("lstm"), DEV).caveat is None
    caveat = plait.compare(trained("ngram"), trained("ngram", tokens="characters"), ["the cab"]).caveat
    assert caveat == "the first model has 1 unknown of 3 tokens, and the second 0 unknown of 8 tokens"


def test_a_data_frame_is_read_as_its_column_of_texts():
    of_frame, of_lines = (plait.train("lm", data, arch="ngram") for data in (pd.DataFrame({"text": TRAIN}), TRAIN))
    assert of_frame.predict(DEV) == of_lines.predict(DEV)


def test_rare_words_stand_in_for_unknown_ones():
    model = plait.train("lm", [f"call me name{i}" for i in range(300)], **SMALL)
    assert model.predict(["call me"], next=1)[0]["<unk>"] > 0.3
    assert plait.train("lm", ["a a b"], arch="ngram", min_count=2).evaluate(["a b"])["unknown"] == 50


@pytest.mark.parametrize("carry", [False, True])
def test_windows_cover_the_text_once_and_follow_on_in_their_lanes(carry):
    ids = np.where(np.arange(1, 3_001) % 12, np.arange(2, 3_002), 1)
    ids[0] = 0
    batches, last = batches_of(ids, 7, 5, carry, np.random.default_rng(0)), {}
    assert sorted(id for batch in batches for window in batch for id in window.ids[1:]) == sorted(ids)
    for batch in batches:
        for window in batch:
            assert (
                last[window.stream] == window.ids[0] if window.continues else window.ids[0] == 1 or batch is batches[0]
            )
            last[window.stream] = window.ids[-1]
    assert any(window.continues and window.ids[0] == 1 for batch in batches for window in batch) == carry


def test_the_adaptive_softmax_over_many_bands(monkeypatch):
    monkeypatch.setattr(adaptive, "_HEAD", 2)
    monkeypatch.setattr(adaptive, "_NARROWEST", 1)
    words, ids = adaptive.AdaptiveWords(300, 8), np.array([299, 0, 7, 2, 128, 127, 1, 31, 32])
    assert [band.rows.weight.shape[1] for band in words.bands] == [8, 8, 8, 2, 1]
    words.start_from(np.arange(300))
    assert np.exp(words.log_probabilities(plait.zeros(8)).numpy()) == pytest.approx(
        np.arange(1, 301) / 45_150, rel=1e-4
    )

    hs, found = np.random.default_rng(0).normal(0, 9, (len(ids), 8)), np.zeros(len(ids))
    for places, term in words.surprisals(plait.tensor(hs), ids):
        found[places] -= term.numpy()
    logs = np.array([words.log_probabilities(plait.tensor(h)).numpy() for h in hs])
    assert np.exp(logs).sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert found == pytest.approx(logs[range(len(ids)), ids], abs=1e-4)
    np.testing.assert_array_equal(words.embed(ids).numpy(), [words.embed(ids[i : i + 1]).numpy()[0] for i in range(9)])


def test_a_vocabulary_of_200_000_words_makes_a_small_model():
    assert sum(math.prod(p.shape) for p in Network(200_000, NetworkSettings(arch="lstm")).parameters()) < 17_000_000


@pytest.mark.parametrize(
    ("options", "kept"), [({}, 4), ({"top_k": 2}, 2), ({"top_p": 0.75}, 3), ({"top_k": 3, "top_p": 0.75}, 2)]
)
def test_a_token_is_drawn_from_the_likeliest_in_proportion(options, kept):
    shares, random = np.array([0.4, 0.3, 0.2, 0.1]), np.random.default_rng(0)
    drawn = [LineSampling(temperature=2, **options).draw(2 * np.log(shares), random) for _ in range(3000)]
    np.testing.assert_allclose(np.bincount(drawn) / 3000, shares[:kept] / shares[:kept].sum(), atol=0.03)
