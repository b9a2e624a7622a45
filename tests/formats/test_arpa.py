import gzip

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import plait

# Pruned: `b a b` is there, and so is `<s> a c`, though `a c` is not.
ARPA = """\\data\\
ngram 1=6
ngram 2=4
ngram 3=2

\\1-grams:
-0.7\ta\t-0.3
-99\t<s>\t-0.5
-0.8\tb\t-0.2
-0.6\t</s>
-1.1\tc\t0
-1.5\t<unk>

\\2-grams:
-0.4\tb a\t-0.15
-0.2\t<s> a\t-0.1
-0.3\ta b\t0.05
-0.5\tb </s>

\\3-grams:
-0.1\tb a b
-0.25\t<s> a c

\\end\\
"""
LINES = ["a b a b", "a c", "", "c c b", "x a y", "b a c a", "<unk> b"]


def scores(folder, content, name="model.lm"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return plait.load(folder / name).predict(LINES, kenlm=True)


@pytest.mark.parametrize(
    "content", [ARPA, ARPA.replace("-1.5\t<unk>\n", "").replace("1=6", "1=5"), ARPA.replace("<unk>", "<UNK>")]
)
def test_scores_are_those_of_kenlm(tmp_path, content):
    kenlm, ours = pytest.importorskip("kenlm"), scores(tmp_path, content)
    assert ours == pytest.approx(list(map(kenlm.Model(str(tmp_path / "model.lm")).score, LINES)), abs=1e-4)


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + ARPA,
        ARPA.replace("\n", "\r\n"),
        ARPA.rstrip(),
        ARPA.replace("\t", "  "),
        ARPA.replace("\n\n", "\n"),
        "Made by some toolkit\n\n" + ARPA.replace("=", " =  "),
        ARPA.replace("-99", "-inf").replace("-0.25", "-2.5e-01"),
        gzip.compress(ARPA.encode()),
    ],
)
def test_a_file_as_toolkits_save_it(tmp_path, content):
    assert scores(tmp_path, content) == scores(tmp_path, ARPA)


def test_an_imported_model_saves_and_exports_as_itself(tmp_path):
    wanted, model = scores(tmp_path, ARPA), plait.load(tmp_path / "model.lm")
    model.save(tmp_path / "a.plait")
    model.export(tmp_path / "a.arpa.xz")
    for name in "a.plait", "a.arpa.xz":
        assert plait.load(tmp_path / name).predict(LINES, kenlm=True) == wanted


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (ARPA.replace("2=4", "2=5"), "line 14: the header promises 5 2-grams, but there are 4"),
        (ARPA.replace("3=2", "3=1"), "promises 1 3-grams, but there are 2"),
        (ARPA.replace("ngram 3=2\n", ""), r"\\end\\ comes here"),
        (ARPA[:-20], "cut short|line 22"),
        (ARPA.removesuffix("\\end\\\n"), "cut short"),
        (ARPA.replace("b a b", "b a z"), "line 21: 'z' is not among the 1-grams"),
        (ARPA.replace("b a b", "c a b"), "line 21: this n-gram's start is not among the 2-grams"),
        (ARPA.replace("b </s>", "b a"), "line 18: this n-gram is listed twice"),
        (ARPA.replace("-0.8", "0.8"), "line 9: a log10 probability"),
        (ARPA.replace("-0.15", "nan"), "line 15: the back-off weight"),
        (ARPA.replace("a b\t0.05", "a"), "line 17: expected a log10 probability, 2 words"),
        (ARPA.replace("c", "ç").encode("latin-1"), "save the ARPA file in that encoding"),
        ("just text\n", r"has no line \\data\\"),
    ],
)
def test_a_fault_is_named(tmp_path, content, cause):
    with pytest.raises(plait.InputError, match=cause):
        scores(tmp_path, content, "model.arpa")


@settings(
    derandomize=True, deadline=None, max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
@given(st.integers(0, len(ARPA)), st.integers(0, 12), st.text("\\\t\n -.019abe<>=", max_size=4))
def test_a_mangled_file_gives_scores_or_a_refusal(tmp_path, start, length, text):
    try:
        found = scores(tmp_path, ARPA[:start] + text + ARPA[start + length :], "model.arpa")
    except plait.InputError as error:
        assert "model.arpa" in str(error)
    else:
        assert all(-1e4 < score < 1e3 for score in found)
