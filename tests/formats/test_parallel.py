import gzip
import unicodedata

import pandas as pd
import pytest

from plait import InputError
from plait.tasks._builtin.translate import Translate

PAIRS = [("Käse", "cheese"), ('"Ja, gut', "well, yes"), ("007", "NA")]
ROWS = 'Käse\tcheese\n"Ja, gut\twell, yes\n007\tNA\n'


def reader(**options):
    return Translate.reader_type(Translate.settings_type(**options))


def read(data, **options):
    return [(source, target) for source, (target,), _ in reader(**options).examples(data)]


def saved(folder, name, text):
    (folder / name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
    return folder / name


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.tsv", "source\ttarget\n" + ROWS),
        ("a.tsv", ROWS),
        ("a.tsv", "German\tEnglish\n" + ROWS),
        ("a.tsv", "de\ten\n" + ROWS),
        ("a.tsv", "Kinyarwanda\tEnglish\n" + ROWS),
        ("a.tsv", "input_text\tTarget text\n" + ROWS),
        ("a.txt", ROWS.replace("\n", "\tCC-BY 2.0 (France) Attribution: #1\n")),
        ("a.txt", ROWS.replace("\t", " | ")),
        ("a.txt.gz", "\ufeff\r\n" + ROWS.replace("\n", "\r\n")),
        ("a.tsv", "My phrases\n\n Source \tTARGET\n" + unicodedata.normalize("NFD", ROWS)),
        ("a.csv", 'id,target,source\n1,cheese,Käse\n2,"well,  yes","""Ja,\ngut"\n3,NA,007'),
        ("a.csv", 'target;German\ncheese;Käse\nwell, yes;"""Ja, gut"\nNA;007'),
        ("a.jsonl", pd.DataFrame(PAIRS, columns=["source", "target"]).to_json(orient="records", lines=True)),
    ],
)
def test_a_table_as_people_save_it(tmp_path, name, text):
    assert read(saved(tmp_path, name, text)) == PAIRS


def test_a_header_of_other_names_is_data_unless_it_is_declared(tmp_path):
    path = saved(tmp_path, "a.tsv", "Hund\tdog\n" + ROWS)
    assert read(path) == [("Hund", "dog"), *PAIRS] and read(path, header=True) == PAIRS


def test_one_word_that_names_a_side_makes_no_header(tmp_path):
    assert read(saved(tmp_path, "a.tsv", "target\tZiel\n" + ROWS)) == [("target", "Ziel"), *PAIRS]


def test_two_words_over_sentences_are_a_header(tmp_path):
    pairs = [(f"es ist {n} Uhr", f"it is {n} sharp") for n in range(5)]
    assert read(saved(tmp_path, "a.tsv", "".join(f"{a}\t{b}\n" for a, b in [("alt", "neu"), *pairs]))) == pairs


def test_any_two_columns_may_be_chosen(tmp_path):
    path = saved(tmp_path, "a.tsv", "gehen\tV;PST\tging\nsehen\tV;PST\tsah\n")
    assert read(path, text="3", label="1") == [("ging", "gehen"), ("sah", "sehen")]


def test_objects():
    assert read(PAIRS) == read(pd.DataFrame(PAIRS, columns=["source", "target"])) == PAIRS
    assert read([(["a", "b"], ["c"])]) == [("a b", "c")]
    with pytest.raises(InputError, match="a pair of a source and its target"):
        read(["ab"])


@pytest.mark.parametrize(
    ("sources", "targets", "pairs"),
    [
        ("a\tb\u2028c\nd", "x\r\ny\r\n\r\n", [("a b\u2028c", "x"), ("d", "y")]),
        ("a\n\nb\n", "x\ny\nz\n", [("a", "x"), ("", "y"), ("b", "z")]),
        ("\nb\nc\n", "x\ny\nz\n", [("", "x"), ("b", "y"), ("c", "z")]),
        ("\nb\nc\n", "x\ny\n\n", [("", "x"), ("b", "y"), ("c", "")]),
        ("\n\na\nb\n", "x\ny\n", [("a", "x"), ("b", "y")]),
    ],
)
def test_two_files_stay_aligned(tmp_path, sources, targets, pairs):
    assert read((saved(tmp_path, "de", sources), saved(tmp_path, "en.gz", targets))) == pairs


def test_two_files_of_different_lengths_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"de has 3 lines, but .*en has 2"):
        read((saved(tmp_path, "de", "a\nb\nc\n"), saved(tmp_path, "en", "x\ny\n")))


@pytest.mark.parametrize("text", ["Ein Hund\nEine Katze\n", "Ja, gut\nNein, danke\n", "gehen\tging\tV;PST\n" * 2])
def test_one_side_alone_or_three_columns_are_refused(tmp_path, text):
    with pytest.raises(InputError, match="--target"):
        read(saved(tmp_path, "train.de", text))


def test_a_text_past_the_limit_is_refused_with_its_line(tmp_path):
    with pytest.raises(InputError, match=r"line 2: .* limit of 2,000 words"):
        read(saved(tmp_path, "a.tsv", "a\tb\nc\t" + "d " * 2_001))


def test_every_line_is_a_source_unless_a_table_names_them(tmp_path):
    assert list(reader().inputs(saved(tmp_path, "a.txt", "\nsource\n a  b\n\n"))) == ["", "source", "a b", ""]
    assert list(reader().inputs(saved(tmp_path, "a.tsv", "target\tsource\nx\ta\n"))) == ["a"]
