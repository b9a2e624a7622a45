import gzip
import re
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plait import InputError
from plait.formats import _corpus, _lines
from plait.formats._corpus import corpus_of, read_corpus
from plait.formats._lines import TextFile
from plait.formats._questions import Question, read_questions
from plait.formats._tables.sheet import Hints

CLEAN = "the café is open\nno\u00a0break here\n"


def tokens(passages):
    return [token for passage in passages if passage != ["\n"] for token in passage]


def saved(folder, content):
    (folder / "file").write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / "file"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        f"\n \n{CLEAN}\n\n",
        CLEAN.replace(" ", " \t").replace("\n", " \n "),
        unicodedata.normalize("NFD", CLEAN),
        pytest.param(gzip.compress(CLEAN.encode()), id="gzip"),
    ],
)
@pytest.mark.parametrize("by_characters", [False, True])
def test_text_as_people_save_it(tmp_path, content, by_characters):
    words = ["the", "café", "is", "open", "\n", "no\u00a0break", "here", "\n"]
    found = tokens(read_corpus(TextFile(saved(tmp_path, content), "utf-8"), by_characters))
    assert found == (list(CLEAN) if by_characters else words)


def test_the_marks_that_other_toolkits_ask_for_are_dropped():
    assert tokens(corpus_of(["<s> a <s> b </s>", ["c", "d"]], False)) == ["a", "<s>", "b", "\n", "c", "d", "\n"]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.text("ae\u0301\u1100\u1161 \t\n", max_size=60), st.integers(1, 9), st.booleans())
def test_where_a_long_line_is_cut_makes_no_difference(text, piece, by_characters):
    lines = [re.findall(r"\S+", line) for line in unicodedata.normalize("NFC", text).split("\n")]
    wanted = [token for words in lines if words for token in [*(" ".join(words) if by_characters else words), "\n"]]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_corpus, "PIECE", piece)
        assert tokens(corpus_of([text], by_characters)) == wanted


def test_a_line_has_no_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(_lines, "LONGEST_LINE", 2**20)
    words = [f"w{i}" for i in range(200_000)]
    passages = list(read_corpus(TextFile(saved(tmp_path, " ".join(words)), "utf-8"), False))
    assert tokens(passages) == [*words, "\n"]
    assert max(map(len, passages)) < 2_000


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "it is empty"),
        ("\n \n", "it is empty"),
        ("a\nb\ncafé\n".encode("cp1252"), "line 3: the text is not utf-8"),
        ("\n\\data\\\nngram 1=3\n", "line 2: this is an ARPA model"),
        ("# text = A\n1\tA\ta\tDET\t_\t_\t0\troot\t_\t_\n", "line 2: this is CoNLL-U"),
        pytest.param("a\n" + "x" * 200_000, "line 2: a word is longer than the limit", id="a long word"),
    ],
)
def test_what_is_not_a_corpus_is_refused(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        list(read_corpus(TextFile(saved(tmp_path, content), "utf-8"), False))


@pytest.mark.parametrize(
    "content",
    [
        "# A comment\n# Word 1\tWord 2\tMean\nlove\tsex\t6.5\ntiger\tcat\t7\n",
        "love sex 6.5\n\ntiger cat 7",
        '\ufeffWord 1,Word 2,Human (mean)\r\n"love","sex",6.5\r\ntiger,cat,7\r\n,,\r\n',
        'Our ratings\t\t\n\n"a"\t"b"\t"mean"\n"love"\t"sex"\t"6.5"\n"tiger"\t"cat"\t"7"\n',
        ",a,b,mean\n0,love,sex,6.5\n1,tiger,cat,7\n",
        "love;sex;6,5\ntiger;cat;7\nTotal;;13,5\n",
        "word1\tword2\tPOS\tSimLex999\tconc\nlove\tsex\tN\t6.5\t2\ntiger\tcat\tN\t7\t3\n",
    ],
)
def test_pairs_as_people_save_them(tmp_path, content):
    wanted = [Question(("love", "sex"), 6.5), Question(("tiger", "cat"), 7)]
    assert list(read_questions(saved(tmp_path, content), Hints())) == wanted


def test_a_number_in_an_analogy_does_not_make_it_a_pair(tmp_path):
    found = read_questions(saved(tmp_path, "he his she her\na b c d\none 1 two 2\n"), Hints())
    assert [len(question.words) for question in found] == [4, 4, 4]


@pytest.mark.parametrize("heading", ["", "a,b,c,d\n", "A;B;C;D\n", "word1,word2,word3,answer\n", "a\ta*\tb\tb*\n"])
def test_a_heading_is_no_analogy(tmp_path, heading):
    found = read_questions(saved(tmp_path, f"{heading}he,his,she,her\n"), Hints())
    assert list(found) == [Question(("he", "his", "she", "her"))]


def test_analogies_keep_their_sections(tmp_path):
    found = read_questions(saved(tmp_path, ": numbers\none 1 two 2\n: plural\ncat cats dog dogs\n"), Hints())
    assert [(words[-1], section) for words, _, section in found] == [("2", "numbers"), ("dogs", "plural")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a\tb\t1\nc\td\n", "line 2: expected two words"),
        (": s\na b c\n", "line 2: expected the four"),
        ("a,b,mean\nc,d,NaN\ne,f,1\n", "line 2: expected two words"),
        *((f"c,d,{cell}\ne,f,1\n", "line 1: expected two words") for cell in ("NA", "", "inf", "#DIV/0!")),
        ("old,new,A,NA\nbig,small,A,1\n", "line 1: expected two words"),
        ("c\td\t\ne\tf\t1\n", "line 1: expected two words"),
        ("the" + " 0.5" * 50, "line 1: expected two words"),
        ("#\n", "empty"),
    ],
)
def test_a_bad_question_is_named(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        list(read_questions(saved(tmp_path, content), Hints()))
