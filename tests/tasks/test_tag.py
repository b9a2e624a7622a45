import itertools
import random

import numpy as np
import pytest
from seqeval.metrics import classification_report
from seqeval.metrics.sequence_labeling import get_entities
from seqeval.scheme import BILOU, IOB2, IOBES, IOE2, Entities

import plait
from fixtures import treebank
from fixtures.samples import SAMPLES
from plait._training.metric import total
from plait._training.scores import flat
from plait.formats._spans import SCHEMES, Span, find_scheme, spans_of, tags_of
from plait.tasks._builtin.tag.task import valid_transitions
from plait.tasks._shared.measures import span_counts, span_scores
from running import printed

SMALL = SAMPLES["tag"].small
TRAIN, DEV = treebank.entities(200, 1), treebank.entities(30, 2)


@pytest.fixture(scope="module")
def model():
    return plait.train("tag", TRAIN, DEV, epochs=3, **SMALL)


def random_tags(choose, prefixes="BIES"):
    tags = ["O", "O", *(f"{prefix}-{kind}" for prefix in prefixes for kind in ("a", "b-c"))]
    return [choose.choices(tags, k=choose.randint(1, 9)) for _ in range(60)]


def rewritten(sentences, scheme):
    tags = [tags_of(spans_of([tag for _, tag in each]), len(each), scheme) for each in sentences]
    return [[(token, tag) for (token, _), tag in zip(*pair, strict=True)] for pair in zip(sentences, tags, strict=True)]


@pytest.mark.parametrize("prefixes", ["BI", "I", "BIES"])
def test_span_scores_equal_seqevals(prefixes):
    choose = random.Random(0)
    gold = random_tags(choose, prefixes)
    found = [[tag if choose.random() < 0.7 else choose.choice(gold[0]) for tag in tags] for tags in gold]
    report = classification_report(gold, found, output_dict=True)
    assert flat(span_scores(total(map(span_counts, gold, found)))) == pytest.approx(
        {
            name + suffix: 100 * report[row][name.replace("f1", "f1-score")]
            for row, suffix in [("micro avg", ""), ("a", ":a"), ("b-c", ":b-c")]
            for name in ("precision", "recall", "f1")
        }
    )


@pytest.mark.parametrize("scheme", SCHEMES)
def test_each_scheme_is_written_read_and_recognised(scheme):
    written = []
    for tags in random_tags(random.Random(1), "BII"):
        spans = [Span(f"-{kind}", start, end + 1) for kind, start, end in get_entities(tags)]
        written.append(tags_of(spans, len(tags), scheme))
        assert spans_of(written[-1]) == spans
        if strict := {"IOB2": IOB2, "BIOES": IOBES, "BILOU": BILOU, "IOE2": IOE2}.get(scheme):
            [entities] = Entities(written[-1:], strict).entities
            assert [Span(f"-{entity.tag}", entity.start, entity.end) for entity in entities] == spans
    assert find_scheme(written) == scheme


@pytest.mark.parametrize("tags", [["NOUN", "O"], ["O"], ["S", "E", "O"], ["B-a", "I-a", "0"]])
def test_other_tags_are_no_spans(tags):
    assert find_scheme([tags]) is None


def test_the_valid_transitions_allow_just_the_valid_sequences():
    tags = ["O", *(prefix + kind for kind in ("-a", "-b") for prefix in "BIES")]
    first, follows, last = valid_transitions(tags)
    for path in itertools.product(range(len(tags)), repeat=3):
        sequence = [tags[i] for i in path]
        allowed = first[path[0]] and follows[path[:-1], path[1:]].all() and last[path[-1]]
        assert allowed == (tags_of(spans_of(sequence), 3, "BIOES") == sequence)


@pytest.mark.parametrize("arch", ["crf", "softmax"])
def test_a_model_that_learnt_noise_still_gives_valid_sequences(arch):
    choose = random.Random(0)
    noise = [[(choose.choice("abcdef"), tag) for tag in tags] for tags in random_tags(choose, "BI")]
    model = plait.train("tag", rewritten(noise, "BIOES"), arch=arch, epochs=1, **SMALL)
    answers = model.predict([choose.choices("abcdefg", k=length) for length in [*range(30), 3000]])
    assert rewritten(answers, "BIOES") == answers
    assert {tag[0] for _, tag in answers[-1]} != {"O"}


@pytest.mark.parametrize("scheme", ["IOB1", "BIOES"])
def test_the_scheme_changes_only_how_tags_are_written(model, scheme):
    other = plait.train("tag", rewritten(TRAIN, scheme), rewritten(DEV, scheme), epochs=3, **SMALL)
    np.testing.assert_equal(other._task.state_dict(), model._task.state_dict())
    assert other.predict(DEV) == rewritten(model.predict(DEV), scheme) != model.predict(DEV)


def test_predict_writes_each_token_and_its_tag(model, tmp_path):
    model.save(tmp_path / "model")
    expected = "Ada\tB-PER\nsees\tO\nNew\tB-LOC\nYork\tI-LOC\n.\tO\n\n"
    assert printed("predict", tmp_path / "model", stdin="Ada\nsees\nNew\nYork\n.") == expected
    given = "-DOCSTART- O\n\nAda B-NEW\nsees O\nNew x\nYork O\n. O\n"
    kept = "-DOCSTART- O\n\nAda B-NEW B-PER\nsees O O\nNew x B-LOC\nYork O I-LOC\n. O O\n\n"
    assert printed("predict", tmp_path / "model", stdin=given) == kept
    lines = "\nAda sees New York .\n"
    assert printed("predict", tmp_path / "model", "--input", "tokens", stdin=lines) == "\n" + expected
    assert model.predict([lines]) == model.predict([lines.split()])


def test_sentences_given_as_columns_are_pointed_out(model, tmp_path):
    (tmp_path / "lines.txt").write_text("Ada sees Oslo .\n")
    with pytest.raises(plait.InputError, match=r"line 1: .*--input tokens"):
        model.predict(tmp_path / "lines.txt")
    assert [token for token, _ in model.predict(tmp_path / "lines.txt", input="columns")[0]] == ["Ada"]


@pytest.mark.parametrize("arch", ["crf", "softmax"])
def test_a_model_remembers_its_columns(tmp_path, arch):
    lines = ["".join(f"{w.id} {w.form} {w.upos} O\n" for w in sentence) for sentence in treebank.sentences(150, 1)]
    (tmp_path / "train.txt").write_text("\n".join(lines), encoding="utf-8")
    options = {"token_column": 2, "tag_column": 3, "arch": arch, "epochs": 3, **SMALL}
    plait.train("tag", tmp_path / "train.txt", output=tmp_path / "model", **options)
    model = plait.load(tmp_path / "model")
    scores = model.evaluate(tmp_path / "train.txt")
    assert list(scores) == ["accuracy", "calibration_error"] and scores["accuracy"] > 95
    with pytest.raises(plait.InputError, match=r"never saw any of the data's labels \('O'\)"):
        model.evaluate(tmp_path / "train.txt", tag_column=4)
    assert model.predict(tmp_path / "train.txt")[0][-1][1] == "PUNCT"


def test_training_says_when_a_stray_tag_spoils_the_spans_or_a_crf_is_too_large():
    assert "since '0' is not O" in repr(plait.train("tag", [[("a", "B-a"), ("b", "0")]], epochs=1, **SMALL))
    many = [[(str(i), f"tag{i}") for i in range(300)]]
    assert "too many for a CRF" in repr(plait.train("tag", many, epochs=1, **SMALL))


@pytest.mark.parametrize("examples", [[[]], ["ab"], [[("a", "")]], [[("a", 1)]], [("a", "O")], [None]], ids=range(6))
def test_objects_that_are_no_tagged_sentences_are_refused(model, examples):
    with pytest.raises(plait.InputError, match=r"\(token, tag\) pairs"):
        model.evaluate(examples)
