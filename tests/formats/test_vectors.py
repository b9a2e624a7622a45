import gzip
import struct

import gensim
import numpy as np
import pytest

import plait
from plait._errors import InputError
from plait.formats import _vectors, read_vectors

ROWS = {"the": (0.5, -1.25, 2e-3), "café": (1.0, 2.0, 3.0), "1990": (-0.1, 0.3, 0.7), "\u00a0": (4.0, 5.0, 6.0)}


def text(rows, end="\n", separator=" "):
    return "".join(separator.join([word, *map(str, vector)]) + end for word, vector in rows.items()).encode()


def binary(rows, end=b"\n"):
    return b"".join(f"{word} ".encode() + struct.pack(f"<{len(v)}f", *v) + end for word, v in rows.items())


def read(tmp_path, content):
    (tmp_path / "vectors").write_bytes(content)
    return read_vectors(tmp_path / "vectors")


def assert_read(tmp_path, content, rows):
    words, vectors = read(tmp_path, content)
    assert words == list(rows)
    np.testing.assert_array_equal(vectors, np.array(list(rows.values()), np.float32), strict=True)


FORMS = {
    "glove": text(ROWS),
    "glove, gzip": gzip.compress(text(ROWS)),
    "tabs": text(ROWS, separator="\t"),
    "no final newline": text(ROWS)[:-1],
    "word2vec text": b"4 3\n" + text(ROWS),
    "fasttext": b"4 3\n" + text(ROWS, end=" \n"),
    "windows": b"\xef\xbb\xbf\r\n4 3\r\n" + text(ROWS, end="\r\n") + b"\r\n",
    "glove, CR": text(ROWS, end="\r"),
    "fasttext, CR": b"\r4 3\r" + text(ROWS, end=" \r"),
    "word2vec binary": b"4 3\n" + binary(ROWS),
    "word2vec binary, no line feeds": b"4 3\n" + binary(ROWS, end=b""),
    "word2vec binary, gzip": gzip.compress(b"4 3\n" + binary(ROWS)),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_vectors(tmp_path, form):
    assert_read(tmp_path, FORMS[form], ROWS)


@pytest.mark.parametrize("write", [text, binary])
@pytest.mark.parametrize(("count", "dimensions"), [(1, 1), (2, 2), (3_000, 1), (1_000, 300)])
def test_any_size(tmp_path, write, count, dimensions):
    table = np.random.default_rng(0).normal(size=(count, dimensions))
    rows = {f"w{i}": vector.tolist() for i, vector in enumerate(table)}
    assert_read(tmp_path, f"{count} {dimensions}\n".encode() + write(rows), rows)


@pytest.mark.parametrize("header", [b"", b"6 3\n"])
def test_a_word_may_hold_spaces(tmp_path, header):
    rows = {"route 66": (1, 2, 3), ". . .": (4, 5, 6), **ROWS}
    assert_read(tmp_path, header + text(rows), rows)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_opens_as_a_model(tmp_path, form):
    (tmp_path / "vectors").write_bytes(FORMS[form])
    assert plait.load(tmp_path / "vectors").word_vectors().words == list(ROWS)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_lines_are_counted_wherever_a_block_ends(tmp_path, monkeypatch, end):
    for size in range(1, 30):
        monkeypatch.setattr(_vectors, "_BYTES_AT_ONCE", size)
        with pytest.raises(InputError, match="line 5: expected a word and 3 numbers"):
            read(tmp_path, text({f"w{i}": (1, 2, 3) for i in range(4)}, end) + b"short 1")


@pytest.mark.parametrize("write", [text, binary])
@pytest.mark.parametrize("cut", ["café".encode()[:-1], "日本".encode()[:-1], "日本".encode()[:-2], b"x\xe6"])
def test_a_word_that_is_cut_in_a_character_is_skipped_with_a_warning(tmp_path, caplog, write, cut):
    assert_read(tmp_path, b"5 3\n" + write({"CUT": (7, 8, 9), **ROWS}).replace(b"CUT", cut), ROWS)
    (warning,) = caplog.records
    assert (warning.name, warning.levelname) == ("plait", "WARNING")
    assert "vectors, line 2: skipped a word that is cut off" in warning.message


def test_a_model_of_fasttext_is_called_that(tmp_path):
    model = gensim.models.FastText([["a", "gem"]], vector_size=4, min_count=1, bucket=10)
    gensim.models.fasttext.save_facebook_model(model, str(path := tmp_path / "cc.bin"))
    for use in read_vectors, plait.load, lambda path: plait.train("tag", [[("a", "X")]], vectors=path):
        with pytest.raises(InputError, match=r"cc\.bin: this is a fastText model.*\.vec"):
            use(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a 1 2 3\nb 1 2\n", "line 2: expected a word and 3 numbers, but the line ends in 2"),
        (b"a 1 2\nb 1 2 3\nc 1 2 3\n", "line 1: expected a word and 3 numbers, but the line ends in 2"),
        (b"2 3\na 1 2 3\n\nb c 1 2\n", "line 4: expected a word and 3 numbers, but the line ends in 2"),
        (b"1 2\na 0,5 1,25\n", "line 2: expected a word and 2 numbers"),
        (b"(3 (2 a) (4 gem))\n", "line 1: expected a word and its numbers"),
        (b"a 1 2\rb 3 4\r\nc 5\r", "line 3: expected a word and 2 numbers"),
        (b"a 1 2\nb nan 2\n", "line 2: .* not finite"),
        (b"a 1 2\nb 1e60 2\n", "line 2: .* not finite"),
        (b"a 1 2\ncaf\xe9 1 2\n", "line 2: the word is not UTF-8"),
        (b"\xc3\xa9 1 2\ncaf\xe9s 1 2\n", "line 2: the word is not UTF-8"),
        ("a 1 2\n".encode("utf-16"), "line 1: the text is not UTF-8"),
        (b"5 3\n" + text(ROWS), "the header promises 5 vectors, but there are 4"),
        (b"4 3\n" + binary(ROWS)[:-4], "binary vector 4 is cut short"),
        (b"1 999999999\n", "line 1: the header gives 999,999,999 dimensions"),
        (b"", "it is empty"),
    ],
)
def test_mistakes_name_the_file_and_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=f"vectors[,:] {message}"):
        read(tmp_path, content)
