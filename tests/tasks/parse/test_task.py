import gzip
import io
import itertools
import json
import random
import subprocess
import sys
import unicodedata
from pathlib import Path

import pytest
from udtools import udeval

import plait
from fixtures import treebank
from fixtures.samples import SAMPLES
from fixtures.treebank import conllu, is_tree
from plait.formats import Sentence, Word
from plait.tasks._builtin.parse import text
from running import printed

SMALL = SAMPLES["parse"].small
TRAIN, DEV = list(treebank.sentences(300, 1)), list(treebank.sentences(30, 2))
PROSE = "The old poets don't like Oslo, smiling. Ada sees\nthe café!\n\nOmar paints the red birds.\n"
ODD = "  «ΓΕΙΑ»,\t汉字。\u00a0x\u2028y 👩‍🔬 #1 _ 1-2 \u0301 " + "long" * 400 + " don't DON'T\r\n# text = no\n\n\n."


@pytest.fixture(scope="module", params=["biaffine", "stacklstm"])
def model(request):
    return plait.train("parse", TRAIN, DEV, arch=request.param, epochs=6, **SMALL)


def changed(sentences, change):
    return [Sentence(list(map(change, each)), each.comments, each.other_lines) for each in sentences]


def command(model, tmp_path, *arguments, stdin=""):
    model.save(tmp_path / "model")
    return printed(arguments[0], tmp_path / "model", *arguments[1:], stdin=stdin)


def test_it_learns_every_column_and_crossing_arcs(model):
    assert min(model.evaluate(DEV, raw=True).values()) > 90
    crossing = [sentence for sentence in treebank.sentences(100, 3) if "smiling" in sentence.text]
    assert model.evaluate(crossing)["las"] > 97


def test_a_threshold_leaves_out_the_less_certain_arcs_and_tags(model):
    words = [word for own in model.predict(DEV, json=True) for word in own["sentences"][0]["words"]]
    least, second = sorted({word["confidence"] for word in words})[:2]
    found = model.predict(DEV, threshold=(threshold := (least + second) / 2))
    for word, whole in zip(itertools.chain(*found), words, strict=True):
        arc = (None, "_") if whole["confidence"] == least else (whole["head"], whole["deprel"])
        assert (word.head, word.deprel) == arc
        assert word.upos == ("_" if whole["upos_confidence"] < threshold else whole["upos"])


def test_raw_text_becomes_trees(model):
    first, second, third = model.predict([PROSE])
    assert first.text == "The old poets don't like Oslo, smiling."
    assert first.comments == ("# newpar", "# sent_id = 1", "# text_index = 0", f"# text = {first.text}")
    assert (second.comments[0], second.text, third.comments[0]) == ("# sent_id = 2", "Ada sees the café!", "# newpar")
    assert [word.form for word in first.tokens[3].words] == ["do", "n't"]
    assert first[2] == Word(3, "poets", "poet", "NOUN", "NO", "Number=Plur", 6, "nsubj")
    assert first[6].misc == "SpaceAfter=No"


def test_curly_quotes_are_read_as_straight_ones_and_written_as_they_came(model):
    straight = 'The "old" poets don\'t like Oslo\'s cats. "Ada sees Omar!"'
    curly = "The “old” poets don’t like Oslo’s cats. “Ada sees Omar!”"
    parsed = model.predict([curly])
    assert " ".join(sentence.text for sentence in parsed).replace(" ", "") == curly.replace(" ", "")
    assert "n’t\tnot" in conllu(parsed)
    assert conllu(parsed).translate(str.maketrans("“”’", '""\'')) == conllu(model.predict([straight]))


@pytest.mark.parametrize("kind", ["lines", "tokens"])
def test_lines_may_end_in_cr_alone(model, tmp_path, kind):
    (tmp_path / "old").write_bytes(b"Ada sees Omar .\rOmar sees Ada .\r")
    assert list(map(len, model.predict(tmp_path / "old", input=kind))) == [4, 4]


def test_a_new_words_lemma_comes_from_a_script(model):
    assert model.predict([["Ada", "sees", "the", "farms", "."]])[0][3].lemma == "farm"


@pytest.mark.parametrize("letters", [1, 499, 500, 524, 525, 526, 1025, 30_000])
def test_any_text_can_be_put_back_together(model, letters):
    choose = random.Random(letters)
    prose = "".join(choose.choice("ab.é汉'") + choose.choice(["", "", " ", "\n"]) for _ in range(letters))
    for given in prose, ODD:
        sentences = model.predict([given])
        tokens = [token for sentence in sentences for token in sentence.tokens]
        assert "".join(token.form + " " * token.space_after for token in tokens).split() == given.split()
        assert all(is_tree([word.head for word in sentence]) for sentence in sentences)


def test_a_paragraph_with_no_end_is_read_as_it_comes(model):
    sentences = model._task.tokenizer.sentences([itertools.repeat("Ada sees the dog.")])
    assert {sentence.text for sentence in itertools.islice(sentences, 500)} == {"Ada sees the dog."}


def test_decomposed_accents_get_the_same_answers_and_keep_their_spelling(model):
    prose = "The naïve café sees Ada."
    [plain], [apart] = (model.predict([unicodedata.normalize(form, prose)]) for form in ("NFC", "NFD"))
    assert unicodedata.normalize("NFC", str(apart)) == str(plain)
    assert apart[2].form == "cafe\u0301"


def test_the_output_passes_the_official_validator(model, tmp_path):
    (tmp_path / "out.conllu").write_text(command(model, tmp_path, "predict", stdin=PROSE + ODD), encoding="utf-8")
    validate = [Path(sys.executable).with_name("udvalidate"), "--lang", "en", "--level", "2", tmp_path / "out.conllu"]
    done = subprocess.run(validate, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("raw", [False, True])
def test_evaluate_equals_the_official_scorer_on_what_predict_writes(model, tmp_path, raw):
    odd = {"dog": {"form": "d.og", "lemma": "x"}, "Ada": {"upos": "X"}, "see": {"deprel": "obj"}, "!": {"form": "a"}}
    gold = changed(DEV, lambda word: word._replace(**odd.get(word.form, {})))
    (tmp_path / "gold.conllu").write_text(conllu(gold), encoding="utf-8")
    prose = "\n\n".join(map(text.text_of, text.paragraphs_of(gold)))
    files = conllu(gold), conllu(model.predict([prose] if raw else gold))
    official = udeval.evaluate(*(udeval.load_conllu(io.StringIO(file), "", {}) for file in files))

    scores = json.loads(command(model, tmp_path, "evaluate", tmp_path / "gold.conllu", "--json", *["--raw"] * raw))
    assert raw or scores.pop("calibration_error") < 10
    assert len(scores) == (13 if raw else 10) and scores["mlas"] < 100
    assert scores == pytest.approx({name.lower(): 100 * s.f1 for name, s in official.items() if name.lower() in scores})


def test_conllu_gets_its_columns_filled_and_keeps_the_rest(model, tmp_path):
    def noted(word):
        return word._replace(deps="1.1:x", misc="Note=kept")

    extra = [(1, "1.1\tx\t_\tVERB\t_\t_\t_\t_\t0:root\t_")]
    given = [Sentence([noted(Word(*word[:2])) for word in DEV[0]], ["#odd  comment "], extra)]
    expected = Sentence([noted(word)._replace(deps="_") for word in DEV[0]], given[0].comments, extra)
    (tmp_path / "in.CoNLLU.gz").write_bytes(gzip.compress(conllu(given).encode()))
    assert command(model, tmp_path, "predict", tmp_path / "in.CoNLLU.gz") == str(expected)
    assert command(model, tmp_path, "predict", stdin=conllu(given)) == str(expected)
    assert model.predict([conllu(given)], input="conllu") == [expected]


@pytest.mark.parametrize(
    ("kind", "tokens"), [("tokens", "Ada|sees|Oslo.|Omar|sees|Ada"), ("lines", "Ada|sees|Oslo|.|Omar|sees|Ada")]
)
def test_a_sentence_a_line(model, tmp_path, kind, tokens):
    (tmp_path / "lines.conllu").write_text("\nAda sees Oslo. Omar  sees Ada\nOslo\n")
    first, second = model.predict(tmp_path / "lines.conllu", input=kind)
    assert "|".join(word.form for word in first) == tokens
    assert first.comments[0] == "# sent_id = 2" and second.comments == ("# sent_id = 3", "# text = Oslo")
    assert [answer.words for answer in model.predict([first.text, "", "Oslo"], input=kind)][::2] == [
        first.words,
        second.words,
    ]


@pytest.mark.parametrize("kind", ["text", "tokens", "lines"])
def test_conllu_given_as_text_is_pointed_out(model, tmp_path, kind):
    (tmp_path / "in.txt").write_text(conllu(DEV), encoding="utf-8")
    with pytest.raises(plait.InputError, match=r"in.txt, line 4: this is CoNLL-U.*--input conllu"):
        model.predict(tmp_path / "in.txt", input=kind)
    with pytest.raises(plait.InputError, match="this is CoNLL-U"):
        model.predict([conllu(DEV)], input=kind)


def test_a_very_long_sentence_is_one_tree_and_a_longer_one_refused(model, tmp_path):
    forms = [word.form for sentence in TRAIN for word in sentence][:1200]
    [sentence] = model.predict([forms])
    assert len(sentence) == 1200 and is_tree([word.head for word in sentence])
    assert [word.head == 0 for word in sentence] == [word.deprel == "root" for word in sentence]
    (tmp_path / "long.txt").write_text("a\n" + "a " * 5001)
    for kind in "tokens", "lines":
        with pytest.raises(plait.InputError, match=r"line 2: .* limit of 5,000 words"):
            model.predict(tmp_path / "long.txt", input=kind)


@pytest.mark.parametrize("inputs", [[3], [["a", ""]], [["a\tb"]], DEV[0], [Sentence([Word(1, "")])]], ids=range(5))
def test_objects_that_are_no_sentences_are_refused(model, inputs):
    with pytest.raises(plait.InputError):
        model.predict(inputs)


@pytest.mark.parametrize("arch", ["biaffine", "stacklstm"])
@pytest.mark.parametrize(
    "absent", ["lemma xpos feats", "head deprel", "deprel", "head", "upos", "lemma upos xpos feats head deprel"]
)
def test_columns_that_are_empty_throughout_are_left_alone(arch, absent):
    def emptied(word):
        return word._replace(**{column: Word._field_defaults[column] for column in absent.split()})

    model = plait.train("parse", changed(TRAIN[:12], emptied), arch=arch, epochs=1, **SMALL)
    given = Sentence([Word(1, "Ada", "?", "?", "?", "?", 0, "?"), Word(2, "sees", "?", "?", "?", "?", 0, "?")])
    [answer] = model.predict([given])
    kept = {
        name for name in Word._fields[2:8] if [getattr(w, name) for w in answer] == [getattr(w, name) for w in given]
    }
    assert kept == set(absent.split())
    assert ("uas" in model.evaluate(DEV)) == ("head" not in absent)


@pytest.mark.parametrize("arch", ["biaffine", "stacklstm"])
def test_gaps_and_several_roots_in_training_data_do_no_harm(arch):
    choose = random.Random(0)
    gaps = [{"head": None}, {"deprel": "_"}, {"upos": "_"}, {"lemma": "_"}, {"head": 0}] + [{}] * 60
    gappy = changed(TRAIN, lambda word: word._replace(**choose.choice(gaps)))
    scores = plait.train("parse", gappy, DEV, arch=arch, epochs=4, **SMALL).evaluate(DEV)
    assert min(scores["upos"], scores["lemmas"], scores["las"]) > 90


def test_a_cycle_in_sentences_given_as_objects_is_refused():
    with pytest.raises(plait.InputError, match="cycle"):
        plait.train("parse", [Sentence([Word(1, "a", head=2), Word(2, "b", head=1)])])


def test_a_script_with_no_spaces_is_divided_into_words():
    def unspaced(word):
        return word._replace(misc="SpaceAfter=No")

    plain = [Sentence(sentence.words) for sentence in changed(TRAIN + DEV, unspaced)]
    model = plait.train("parse", plain[:300], plain[300:], epochs=4, **SMALL)
    assert [each.text for each in model.predict(["Adaseesthedog.Omarlikestheoldcat."])][1] == "Omarlikestheoldcat."
    assert model.evaluate(plain[300:], raw=True)["tokens"] > 95


def test_conll_x_with_no_record_of_spaces_still_teaches_the_tokenizer():
    plain = [Sentence([word._replace(misc="_") for word in sentence]) for sentence in TRAIN]
    model = plait.train("parse", plain, epochs=4, **SMALL)
    for prose in "Ada sees the dog. Omar likes Oslo!", "Ada sees the dog . Omar likes Oslo !":
        assert [len(sentence) for sentence in model.predict([prose])] == [5, 4]
