"""The benchmarks run. Nothing here looks at how fast."""

import gzip
import re
from pathlib import Path

import pytest

import plait
from effort import repeats
from fixtures import encoders, sequences
from plait._cli.demo import SAMPLE
from running import script

FOLDER = Path(__file__).parents[1] / "benchmarks"
BRIEF = ["--scale", "0.05", "--batch-size", "4", "--rounds", "1", "--seconds", "0"]


def run(name, *arguments):
    return script(FOLDER / name, *arguments)


def test_every_workload_learns_on_generated_data():
    assert len(re.findall(r"^\| `[\w-]+` \| [\d,]+ \(", run("compare.py", "--toolkits", "plait", *BRIEF), re.M)) == 10


def test_a_peer_gives_a_ratio():
    assert re.search(r"\| \d+\.\d \|$", run("compare.py", "stacklstm", "--toolkits", "plait", "torch", *BRIEF))


def test_the_two_precisions_train_side_by_side(tmp_path):
    (text := tmp_path / "text.txt").write_text("the cat sat on the mat\n" * 20)
    lines = run("precision.py", "lm", text, "--dev", text, "--epochs", "1", "--set", "hidden_size=8")
    assert re.findall(r"^(\w+): \d+ steps .* perplexity", lines, re.M) == ["float32", "bfloat16"]
    assert '"rate"' in run("compare.py", "--alone", "plait", "mlp", "--precision", "bfloat16", *BRIEF)


@pytest.mark.parametrize("workload", ["treelstm", "stacklstm", "lm", "mlp"])
def test_it_reads_the_users_data(workload, tmp_path):
    rows = [(1, "Dogs", "NOUN", 2), (2, "chase", "VERB", 0), (3, "cats", "NOUN", 2)]
    sentence = "".join(f"{i}\t{word}\t_\t{tag}\t_\t_\t{head}\tdep\t_\t_\n" for i, word, tag, head in rows)
    (tmp_path / "treebank").write_text(f"# text = Dogs chase cats\n{sentence}\n" * 8)
    (tmp_path / "train-images-idx3-ubyte.gz").write_bytes(gzip.compress(bytes(16) + bytes(range(196)) * 32))
    (tmp_path / "train-labels-idx1-ubyte.gz").write_bytes(gzip.compress(bytes(16)))
    data = ["--trees", SAMPLE, "--text", SAMPLE, "--treebank", tmp_path / "treebank", "--mnist", tmp_path]
    assert '"rate"' in run("compare.py", "--alone", "plait", workload, *data, *BRIEF)


def test_each_kernel_is_timed():
    table = run("kernel_speeds.py", "--seconds", "0.001")
    assert "1024 x 1024 x 1024" in table and "Adam" in table


def test_the_language_benchmarks(tmp_path):
    pytest.importorskip("kenlm")
    text, pairs, model = tmp_path / "text", tmp_path / "pairs", tmp_path / "model"
    text.write_text(run("language.py", "corpus", "5000"))
    pairs.write_text("w0\tw1\t1\nw0\tw2\t2\nw1\tw2\t3\n")
    assert len(text.read_text().split()) == 5_000
    plait.train("lm", text, arch="ngram", output=model)
    assert float(run("language.py", "kenlm", model, text).split()[-1]) < 1e-3
    assert float(run("language.py", "shuffles", model, text).partition("%")[0]) > 90
    assert run("language.py", "gensim", text, pairs, "--epochs", "1").count("±") == 4


def test_the_search_gives_one_output_in_every_way():
    models = Path(__file__).parent / "fixtures/models"
    lines = run("sequences.py", "search", models / "translate-gru-1.plait", models / "translate.inputs")
    assert lines.count("with the same output") == 3


def test_handwriting_is_read_by_a_classifier_of_real_strokes(tmp_path):
    train, test = (sequences.write_letters(tmp_path / str(seed), 30, seed) for seed in (1, 2))
    model = Path(__file__).parent / "fixtures/models/handwriting-lstm-1.plait"
    counts = "--samples", repeats(30, 500), "--lines", repeats(2, 100)
    lines = run("sequences.py", "handwriting", model, train, test, *counts)
    assert re.search(r"real, unseen +100.0%", lines) and re.search(r"samples +[\d.]+%", lines)


def test_an_encoder_is_timed_beside_pytorch(tmp_path):
    encoders.save("bert", tmp_path)
    (tmp_path / "treebank").write_text("1\tHi\t_\t_\t_\t_\t0\troot\t_\t_\n\n" * 4)
    assert "a ratio of" in run("encoders.py", tmp_path, tmp_path / "treebank", "--rounds", "1", "--batch-sizes", "2")


def test_accuracy_and_growth_are_measured_on_a_folder_of_data(tmp_path):
    (tmp_path / "tabular").mkdir()
    rows = (f"{'MFI'[i % 3]},{i % 7},{i % 11},{i % 7 + i % 11 / 4}\n" for i in range(3_200))
    (tmp_path / "tabular" / "abalone.csv").write_text("".join(rows))
    assert float(re.search(r"rmse ([\d.]+)", run("accuracy.py", tmp_path, "table"))[1]) < 0.5
    assert run("growth.py", tmp_path, "table").count("→") == 3


def test_a_step_is_taken_apart():
    lines = run("ranks.py", "trees", SAMPLE, SAMPLE, "epochs=1", "hidden_size=8", "embedding_size=8")
    assert "ms a step: updating weights" in lines and "MB a step: sparse rows" in lines


def test_the_structured_distributions_agree_with_a_loop_in_pytorch(tmp_path):
    sentences = ("".join(f"{i + 1}\tw\t_\t_\t_\t_\t{i}\tdep\t_\t_\n" for i in range(words)) for words in (2, 5, 7))
    (tmp_path / "treebank").write_text("\n".join(sentences) + "\n")
    table = run("structures.py", tmp_path / "treebank", "--batches", "1", "--rounds", "1", "--peers", "A loop")
    assert len(re.findall(r"^\| `\w+` \| [\d,]+ \|", table, re.M)) == 5
    assert re.search(r"^\| `SemiMarkov` .* \d+\.\d \|$", table, re.M)
