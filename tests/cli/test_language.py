import io
import json

import pandas as pd
import pytest

from fixtures import corpus
from running import run


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("language")
    (folder / "text.txt").write_text("\n".join(["", *corpus.sentences(500, 1)]), encoding="utf-8")
    status, _, said = run(folder, "train lm text.txt -o lm.plait --arch ngram --set order=3")
    assert status == 0 and "tokens in 500 lines for training: " in said and "Skipped 1 with no words." in said
    assert run(folder, "export lm.plait -o lm.arpa") == (0, "", "")
    assert run(folder, "train vectors - -o v.plait --set subsample=0", (folder / "text.txt").read_bytes())[0] == 0
    return folder


def test_an_arpa_file_is_taken_wherever_a_model_is(folder):
    for command in "evaluate {} text.txt", "predict {} text.txt --next 2", "generate {} --count 3 --seed 1":
        status, out, _ = run(folder, command.format("lm.arpa"))
        assert status == 0 and out.split()[::2] == run(folder, command.format("lm.plait"))[1].split()[::2]
    assert "n-grams up to order 3" in run(folder, "info lm.arpa")[1]
    assert json.loads(run(folder, "compare lm.arpa lm.plait text.txt --json")[1])["measure"] == "perplexity"
    assert run(folder, "evaluate lm.arpa text.txt")[1].split()[-2:] == ["state_carried", "no"]


def test_every_line_gets_its_score_first(folder):
    rows = [
        line.split("\t") for line in run(folder, "predict lm.plait", b"\nthe\tcow eats some corn\nx y")[1].splitlines()
    ]
    assert [text for _, text in rows] == ["", "the cow eats some corn", "x y"]
    assert 0 > float(rows[1][0]) > float(rows[2][0])


def test_only_kenlm_s_scores_are_the_same_for_every_unknown_word(folder):
    def scores(command):
        return [float(line.split()[0]) for line in run(folder, command, b"<unk>\ncorns\nZyxqvt\n")[1].splitlines()]

    mark, plausible, nonsense = scores("predict lm.arpa")
    assert mark > plausible > nonsense and scores("predict lm.arpa --kenlm") == [mark] * 3


def test_the_table_of_surprisals_loads(folder):
    words = ['"', "cafe\u0301", "NA", "it's", "-", "=1+1", 'a"b']
    out = run(folder, "predict lm.plait --words", f"\n{' '.join(words)}\n".encode())[1]
    table = pd.read_csv(io.StringIO(out), sep="\t", keep_default_na=False)
    assert list(table) == ["line", "position", "word", "surprisal", "unknown"]
    assert list(table.word) == ["</s>", *words[:5], "'=1+1", 'a"b', "</s>"]
    assert (list(table.line), list(table.unknown)) == ([1] + [2] * 8, [0, 1, 0, 1, 1, 1, 1, 1, 0])


def test_vectors_answer_from_a_model_or_its_export(folder):
    assert run(folder, "export v.plait -o v.out --format binary")[0] == 0
    status, out, _ = run(folder, "predict v.out --top 2", b"zebra\nbarn\n")
    assert status == 0 and out == run(folder, "predict v.plait --top 2", b"zebra\nbarn\n")[1]
    assert [set(line.split("\t")[::2]) for line in out.splitlines()] == [{""}, {"field", "café"}]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("export lm.plait -o lm.txt", "has no word vectors; export its n-grams to a name in .arpa"),
        ("export v.plait -o v.arpa", "has no n-grams"),
        ("export lm.arpa -o lm.arpa", "is being read, and would be replaced"),
        ("export v.plait -o no/v.txt", "cannot write in the folder"),
        ("generate v.plait", "cannot generate"),
        ("generate lm.plait --temperature -1", "temperature must be"),
        ("predict lm.plait text.txt --words --next 3", "not for both"),
        ("evaluate v.plait text.txt", "line 2: expected the four words of an analogy"),
        ("evaluate text.txt lm.plait", "this is not a plait model"),
    ],
)
def test_a_mistake_gets_one_line(folder, command, cause):
    status, out, said = run(folder, command)
    assert (status, out, said.count("\n")) == (2, "", 1) and cause in said
