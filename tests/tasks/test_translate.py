import itertools
import json
import unicodedata

import numpy as np
import pytest
import sacrebleu

import plait
from fixtures import sequences
from fixtures.samples import SMALL_WRITER
from plait._training.metric import total
from plait.tasks._builtin.translate import Translate, suitable_kind
from plait.tasks._shared.seq2seq.repeats import LoopGuard, most_repeats
from plait.tasks._shared.seq2seq.scores import text_counts, text_score
from plait.tasks._shared.seq2seq.spelling import END, KINDS, Spelling
from plait.tasks._shared.seq2seq.task import Example
from running import run

TRAIN, DEV = sequences.phrases(500, 1), sequences.phrases(30, 2)


@pytest.fixture(scope="module")
def model():
    return plait.train("translate", TRAIN, epochs=5, **SMALL_WRITER)


@pytest.mark.parametrize("arch", Translate.settings_type.architectures)
def test_the_search_scores_a_text_as_training_does(arch):
    """One goes token by token with its states, and the other reads the whole text at once."""
    task = plait.train("translate", TRAIN[:50], arch=arch, epochs=1, hidden_size=8, target_noise=0)._task
    task.decoder.never.assign(np.zeros(len(task.spelling)))
    with plait.no_grad():
        source = task.encode(task.numbered("eins öl zwei"))
        found = task.decoder.search(source, 20, 6, 9)
        assert max(len(tokens) for tokens, _, _ in found) > 1
        for tokens, score, ended in found:
            ids = tokens + [END] * ended
            assert -task.decoder.loss(task.decoder.remember(source), ids).item() / len(ids) == pytest.approx(
                score, abs=1e-4
            )


def test_scores_are_those_of_sacrebleu():
    pairs = [(f"{a} {c}", f"{b.title()}, {d}.") for (a, b), (c, d) in itertools.pairwise(TRAIN)]
    model = plait.train("translate", pairs[40:], epochs=3, **SMALL_WRITER)
    sources, references = zip(*pairs[:40], strict=True)
    texts, scores = model.predict(sources), model.evaluate(pairs[:40])
    assert 0 < scores["bleu"] == sacrebleu.corpus_bleu(texts, [references]).score < 100
    assert scores["chrf"] == sacrebleu.corpus_chrf(texts, [references]).score
    assert scores["exact_match"] == pytest.approx(100 * np.mean(np.array(texts) == references))
    assert plait.compare(model, model, pairs[:40])[:2] == ("bleu", pytest.approx(scores["bleu"]))


@pytest.mark.parametrize(
    ("tokenizer", "right", "wrong"),
    [
        ("zh", "我今天用iPhone给妈妈打电话。", "我明天用iPhone给妈妈打电话。"),
        ("char", "私は毎朝東京駅で新聞を読みます。", "私は毎晩東京駅で新聞を読みます。"),
        ("char", "나는 학교에 갑니다.", "너는 학교에 갑니다."),
        ("char", "ฉันชอบกินข้าวผัด", "เขาชอบกินข้าวผัด"),
        ("char", "ខ្ញុំចូលចិត្តញ៉ាំបាយ", "គាត់ចូលចិត្តញ៉ាំបាយ"),
        ("13a", "Tokyo is written 東京 in Japan.", "Kyoto is written 東京 in Japan."),
        ("13a", "Я читаю эту книгу дома.", "Ты читаю эту книгу дома."),
    ],
)
def test_bleu_divides_texts_as_their_script_needs(tokenizer, right, wrong):
    assert text_score("bleu", total(text_counts([(right, [right])]))) == pytest.approx(100)
    expected = sacrebleu.corpus_bleu([wrong], [[right]], tokenize=tokenizer).score
    assert 0 < text_score("bleu", total(text_counts([(wrong, [right])]))) == expected < 100


def test_evaluate_and_compare_give_a_perfect_chinese_translation_100():
    pairs = [("one", "我喜欢喝茶。"), ("two", "他在北京工作。")]
    model = plait.train("translate", pairs * 10, epochs=20, **SMALL_WRITER)
    assert model.evaluate(pairs)["bleu"] == pytest.approx(100)
    assert plait.compare(model, model, pairs)[:2] == ("bleu", pytest.approx(100))


def test_every_line_is_answered_with_known_words(model):
    texts = model.predict(["", "  ", "Ξ 犬 <unk>", "eins " * 700, unicodedata.normalize("NFD", "käse öl")])
    assert texts[:2] == ["", ""] and texts[4] == "cheese oil"
    assert all(text and set(text.split()) <= set(sequences.WORDS.values()) for text in texts[2:])
    with pytest.raises(plait.InputError, match="limit of 5,000 words"):
        model.predict(["eins " * 5_001])


def test_the_unknown_word_is_never_written_even_where_it_is_likeliest():
    model = plait.train("translate", [("x", "<unk>")] * 9 + [("x", "y")], epochs=30, **SMALL_WRITER)
    assert model.predict(["x"]) == ["y"]


def test_the_best_texts_differ_and_come_best_first(model):
    none, found = model.predict(["", "zwei eins"], nbest=8)
    texts, scores = zip(*found, strict=True)
    assert none == [] and texts[0] == "two one" and len(set(texts)) == 8 and list(scores) == sorted(scores)[::-1]


def test_a_decoder_that_wants_to_loop_cannot():
    model = plait.train("translate", TRAIN[:20], epochs=1, **SMALL_WRITER)
    bias = np.zeros(len(model._task.spelling))
    bias[[END, 2, 3]] = -50, 30, 20
    model._task.decoder.bias.assign(bias)
    for beam in 1, 5:
        [text] = model.predict(["eins zwei drei"], beam=beam)
        assert len(text.split()) > 8 and most_repeats(model._task.spelling.ids(text)) == 2


def test_the_guard_forbids_just_the_token_that_makes_one_repeat_too_many():
    for ids in itertools.product([2, 10], repeat=10):
        if most_repeats(ids[:-1]) <= 2:
            forbidden = LoopGuard(2).forbidden("".join(map(chr, ids[-2::-1])))
            texts = [(*ids[:-1], token) for token in (2, 10)]
            thrice = [any(text[-3 * n :] == text[-n:] * 3 for n in (1, 2, 3)) for text in texts]
            assert thrice[forbidden == 10] if forbidden else not any(thrice)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("texts", [["a"], ['"Où?" – ½ ﬁ 犬\u00a0x', "<PL>don't <s> </s> 3.5%", "Où où"]])
def test_a_text_comes_back_from_its_ids(kind, texts):
    spelling = Spelling(Spelling.gather(texts, kind, 100))
    assert [spelling.text(spelling.ids(text)[:-1]) for text in texts] == texts


def test_a_tag_is_one_character():
    spelling = Spelling(Spelling.gather(["x"], "characters", 9))
    assert spelling.divide("<V><1>a b<c") == ["<V>", "<1>", "a", " ", "b", "<", "c"]


STEMS = ["".join(letters) for letters in itertools.permutations("abcde", 4)]
HAN, HANGUL = (str.maketrans("abcde", letters) for letters in ("我喜欢喝茶", "나는학교에"))


@pytest.mark.parametrize(
    ("kind", "pairs"),
    [
        ("subwords", TRAIN),
        ("subwords", [(f"{stem} is a word", f"{stem} ist ein Wort") for stem in STEMS]),
        ("subwords", [(" ".join(stem), stem.translate(HAN)) for stem in STEMS]),
        ("subwords", [(f"is {stem} a word", "yes") for stem in STEMS]),
        ("characters", [(f"{stem} V PST 1 PL", f"{stem}ten ab") for stem in STEMS]),
        ("characters", [(stem, " ".join(stem.upper())) for stem in STEMS] * 3),
        ("characters", [(stem, stem.translate(HAN)) for stem in STEMS]),
        ("characters", [(stem.translate(HANGUL), stem.translate(HANGUL) + "다") for stem in STEMS]),
    ],
    ids=["phrases", "sentences", "Chinese", "labels", "inflection", "phonemes", "transliteration", "Korean"],
)
def test_the_default_tokens_suit_the_data(kind, pairs):
    assert suitable_kind(*zip(*pairs, strict=True)) == suitable_kind(*list(zip(*pairs, strict=True))[::-1]) == kind


def test_by_default_every_word_of_the_targets_can_be_written():
    targets = [f"the word is {stem}{end}" for stem in STEMS for end in itertools.islice(STEMS, 20)]
    settings = Translate.settings_type.resolve({"hidden_size": 8})
    task = Translate.create(settings, [Example("was ist das", (target,)) for target in targets], None)
    assert [task.spelling.text(task.spelling.ids(target)[:-1]) for target in targets] == targets


def test_a_resumed_run_keeps_the_tokens_that_it_began_with(tmp_path, monkeypatch):
    def train(**options):
        return plait.train("translate", TRAIN[:30], epochs=2, output=tmp_path / "m.plait", **SMALL_WRITER, **options)

    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(plait.tasks.Learner, "conclude", lambda *_: 1 / 0)
        train(tokens="words")
    with pytest.raises(plait.InputError, match="tokens was words and is now characters"):
        train(resume=True, tokens="characters")
    assert train(resume=True).options["tokens"] == "words"


def test_a_target_of_too_many_tokens_is_refused():
    with pytest.raises(plait.InputError, match="limit of 5,000 tokens"):
        plait.train("translate", [("a", "b" * 5_001), ("c", "d")])


def test_characters_inflect_words_that_training_never_saw():
    stems = ["".join(letters) for letters in itertools.permutations("abcfghi", 3)]
    pairs = [(f"<{tag}>{stem}", stem + end) for stem in stems for tag, end in [("PL", "s"), ("PST", "ed")]]
    seen = [pair for number, pair in enumerate(pairs) if number % 12 > 1]
    model = plait.train("translate", seen, seen, epochs=10, **SMALL_WRITER | {"hidden_size": 32})
    assert model.options["tokens"] == "characters"
    assert model.evaluate(pairs[::12] + pairs[1::12])["exact_match"] >= 85


def test_the_commands_with_two_files_and_subwords(tmp_path):
    for name, pairs in ("train", TRAIN), ("dev", DEV):
        for language, lines in zip(("de", "en"), zip(*pairs, strict=True), strict=True):
            (tmp_path / f"{name}.{language}").write_text("".join(f"{line}!\n" for line in lines), encoding="utf-8")
    small = " ".join(f"--set {key}={value}" for key, value in (SMALL_WRITER | {"hidden_size": 32}).items())
    train = f"train translate train.de --target train.en --tokens subwords --epochs 10 {small}"
    status, _, said = run(tmp_path, f"{train} --dev dev.de --dev-target dev.en -o m")
    assert status == 0 and "500 examples for training and 30 for dev" in said
    assert run(tmp_path, "predict m --beam 2", "\nöl eins!\n\n".encode()) == (0, "\noil one!\n\n", "")
    assert run(tmp_path, "predict m --nbest 3", b"eins!\n")[1].count("\t") == 5
    assert json.loads(run(tmp_path, "evaluate m dev.de --target dev.en --json")[1])["chrf"] > 80
    for command, message in [
        (f"{train} -o train.en", "is being read, and would be replaced"),
        ("train lm train.de --target train.en -o x", "is for the task translate"),
        ("evaluate m dev.de --target train.en", "has 30 lines, but train.en has 500"),
    ]:
        status, _, said = run(tmp_path, command)
        assert status == 2 and message in said
