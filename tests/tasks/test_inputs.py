"""Every task's readers, on files as people save them, on mangled files, and on files past a limit."""

import bz2
import contextlib
import functools
import gzip
import lzma
import re
import shutil
import struct
import unicodedata
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

import plait
from effort import repeats
from fixtures import forked, sequences
from fixtures.samples import SAMPLES

MODELS = Path(__file__).parents[1] / "fixtures" / "models"

SAVED = {
    "with a byte-order mark": lambda text: text.encode("utf-8-sig"),
    "with CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "with no last line end": lambda text: text.rstrip("\n").encode(),
    "with blank lines at both ends": lambda text: f"\n\n{text}\n\n".encode(),
    "decomposed": lambda text: unicodedata.normalize("NFD", text).encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "bzip2": lambda text: bz2.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode()),
    "utf-16": lambda text: text.encode("utf-16"),
}
SPLINTERS = [
    *(b"", b"\t", b"\n", b"\r", b" ", b"\n\n", b"\0", b"\xff", b'"', b",", b";", b"(", b")", b"[", b"]", b"{", b"}"),
    *(b"-", b"_", b"#", b".", b"<", b"\\", b"0", b"-1", b"1-2", b"1.1", b"nan", b"inf", b"1e999", b"9" * 30, b"null"),
    *(b"\xff\xff\xff\x7f", "\u2028".encode(), "\u00a0".encode(), "²".encode(), "\u0301".encode(), b"\\ud800"),
]
# A place, as a share of the file; how many bytes to drop there; and what to put in.
EDIT = st.tuples(st.floats(0, 1), st.sampled_from([0, 1, 1, 2, 4, 30, 10**9]), st.sampled_from(SPLINTERS))
mangling = settings(
    max_examples=repeats(8, 25), derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)


def mangled(content, edits):
    for share, dropped, splinter in edits:
        at = int(share * len(content))
        content = content[:at] + splinter + content[at + dropped :]
    return content


@contextlib.contextmanager
def a_result_or_a_refusal():
    try:
        yield
    except plait.InputError as error:
        assert "\n" not in str(error)


class Reading:
    def __init__(self, task, folder):
        self.task, self.files = task, SAMPLES[task].write(folder)
        self.model = self.train(self.files["train"], epochs=2)  # A writer that has learnt less rambles on.

    def train(self, path, epochs=1):
        return plait.train(self.task, path, epochs=epochs, **SAMPLES[self.task].small)

    def beside(self, name, content):
        """With the name of the file that it stands for, in a copy of that file's folder."""
        folder = self.files[name].parent
        if not (copy := folder.with_name(f"{folder.name}-copy")).exists():
            shutil.copytree(folder, copy)
        (path := copy / self.files[name].name).write_bytes(content)
        return path


@pytest.fixture(scope="module", params=SAMPLES)
def reading(request, tmp_path_factory):
    return Reading(request.param, tmp_path_factory.mktemp(request.param))


@pytest.mark.parametrize("reading", [task for task in SAMPLES if task != "image"], indirect=True)  # IDX is not text.
def test_a_file_scores_the_same_however_it_was_saved(reading):
    clean, content = reading.model.evaluate(reading.files["dev"]), reading.files["dev"].read_bytes()
    for way, save in SAVED.items():
        path = reading.beside("dev", save(content.decode()))
        assert reading.model.evaluate(path, encoding="utf-16" if way == "utf-16" else "utf-8") == clean, way


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_an_archive_is_called_one(reading, kind, tmp_path):
    data = reading.files["train"]
    with pytest.raises(plait.InputError, match="this is an archive; unpack it"):
        reading.train(shutil.make_archive(tmp_path / "data", kind, data.parent, data.name))


@mangling
@given(edits=st.lists(EDIT, min_size=1, max_size=3))
def test_mangled_data_gives_a_result_or_a_refusal(reading, edits):
    with a_result_or_a_refusal():
        reading.model.predict(reading.beside("inputs", mangled(reading.files["inputs"].read_bytes(), edits)))
    path = reading.beside("dev", mangled(reading.files["dev"].read_bytes(), edits))
    with a_result_or_a_refusal():
        assert all(np.isfinite(score) for score in reading.model.evaluate(path).values())
    with a_result_or_a_refusal():
        reading.train(path)


def exported(model):
    return lambda path: plait.load(MODELS / model).export(path)


def workbook(path):
    import pandas

    pandas.read_csv(MODELS / "table.inputs").to_excel(path, index=False)


def predicting(model):
    return lambda path: plait.load(MODELS / model).predict(path)


def picture(path):
    Image.open(MODELS / "bar0.png").save(path)


def sound(path):
    soundfile.write(path, sequences.tune("ab"), 8_000)


def writing(text):
    return lambda path: path.write_text(text)


def scoring(model):
    return lambda path: plait.load(MODELS / model).evaluate(path)


UNIPEN = '.VERSION 1.0\n.COORD X Y\n.SEGMENT CHARACTER 0-1 OK "T"\n.PEN_DOWN\n0 0\n4 0\n.PEN_UP\n.PEN_DOWN\n2 0\n2 8\n'
INKML = """<ink xmlns="http://www.w3.org/2003/InkML"><trace id="a">0 0, '4 '0</trace><traceGroup>
<annotation type="truth">T</annotation><traceView traceDataRef="#a"/><trace>2 0, 2 8</trace></traceGroup></ink>"""
OTHER_FILES = {
    "five.arpa": (exported("lm-ngram-1.plait"), lambda path: plait.load(path).predict(["the cat"])),
    "vectors.txt": (exported("vectors-cbow-1.plait"), lambda path: plait.load(path).predict(["cat"])),
    "vectors.bin": (exported("vectors-cbow-1.plait"), lambda path: plait.load(path).predict(["cat"])),
    "model.plait": (lambda path: shutil.copy(MODELS / "table-mlp-1.plait", path), plait.load),
    "plants.xlsx": (workbook, predicting("table-mlp-1.plait")),
    "remarks.txt": (writing("__label__food fine\nso __label__sport dull\n"), scoring("classify-mlp-1.plait")),
    "remarks.jsonl": (writing('{"label": "food", "text": "so fine"}\n' * 2), scoring("classify-mlp-1.plait")),
    "pen.dat": (writing(UNIPEN), scoring("handwriting-lstm-1.plait")),
    "pen.inkml": (writing(INKML), scoring("handwriting-lstm-1.plait")),
    "book.txt": (writing("The cat sleeps. It's small.\n\nDogs bark!\n"), predicting("parse-biaffine-1.plait")),
    "trees.gz": (lambda path: path.write_bytes(gzip.compress(b"(2 a)\n" * 9)), scoring("trees-treelstm-1.plait")),
    **dict.fromkeys(["bar.png", "bar.jpg", "bar.tiff"], (picture, predicting("caption-gru-1.plait"))),
    **dict.fromkeys(["tune.wav", "tune.flac"], (sound, predicting("transcribe-lstm-1.plait"))),
}


@pytest.fixture(scope="module", params=OTHER_FILES)
def other_file(request, tmp_path_factory):
    path, (write, use) = tmp_path_factory.mktemp("other") / request.param, OTHER_FILES[request.param]
    write(path)
    use(path)
    return path, path.read_bytes(), use


@mangling
@given(edits=st.lists(EDIT, min_size=1, max_size=3))
def test_a_mangled_file_of_any_other_kind_gives_a_result_or_a_refusal(other_file, edits):
    path, content, use = other_file
    path.write_bytes(mangled(content, edits))
    with a_result_or_a_refusal():
        use(path)


def endless_line(path):
    """Four gigabytes, once it is decompressed."""
    path.write_bytes(gzip.compress(b"a" * 2**24) * 256)


def huge_picture(path):
    Image.new("1", (12_000, 12_000)).save(path.with_name("huge.png"))
    path.write_text("image\tcaption\nhuge.png\tthe night\n")


def huge_idx(path):
    path.write_bytes(gzip.compress(struct.pack(">4I", 0x803, 1, 60_000, 60_000)) + gzip.compress(bytes(2**24)) * 256)
    path.with_name("data-labels-idx1-ubyte").write_bytes(struct.pack(">2IB", 0x801, 1, 0))


def long_recording(path, minutes=3):
    soundfile.write(path.with_name("long.flac"), np.zeros(8_000 * 60 * minutes, np.int16), 8_000)
    path.write_text("audio\ttext\nlong.flac\tsilence\n")


LINE_READERS = ["parse", "tag", "trees", "classify", "table", "translate", "transcribe", "caption", "handwriting"]
PAST_A_LIMIT = [
    *((task, endless_line, "16,777,216") for task in LINE_READERS),
    *((task, endless_line, "100,000") for task in ("lm", "vectors")),
    ("caption", huge_picture, "134,217,728"),
    ("image", huge_idx, "134,217,728"),
    ("tag", writing("a\tO\n" * 100_001), "100,000"),
    ("parse", writing("".join(f"{i}\ta\t_\t_\t_\t_\t0\troot\t_\t_\n" for i in range(1, 5_002))), "5,000"),
    ("trees", writing("(1 " * 200_001 + "a" + ")" * 200_001), "200,000"),
    ("translate", writing(f"source\ttarget\n{'a ' * 2_001}\tb\n"), "2,000"),
    ("transcribe", long_recording, "2 minutes"),
    ("handwriting", writing(f'{{"text": "{"T" * 2_001}", "strokes": [[[0, 0], [1, 1]]]}}'), "2,000"),
]


PAST_A_LIMIT_IN_PREDICTION = [
    *((model, endless_line, "16,777,216") for model in ("parse-biaffine", "tag-crf", "classify-auto", "lm-lstm")),
    ("translate-gru", writing("a " * 5_001), "5,000"),
    ("transcribe-lstm", functools.partial(long_recording, minutes=31), "30 minutes"),
    ("classify-encoder", writing("a " * 250_001), "250,000"),
    ("handwriting-lstm", writing("T" * 2_001), "2,000"),
]


def name_of(value):
    return getattr(value, "__name__", None)


@pytest.mark.parametrize(("task", "write", "limit"), PAST_A_LIMIT, ids=name_of)
def test_input_past_a_limit_is_refused_in_a_gigabyte(tmp_path, task, write, limit):
    write(path := tmp_path / ("data-images-idx3-ubyte" if task == "image" else "data"))
    assert_refused_in_a_gigabyte(tmp_path, ["train", task, path, "-o", "model"], limit)


@pytest.mark.parametrize(("model", "write", "limit"), PAST_A_LIMIT_IN_PREDICTION, ids=name_of)
def test_so_is_an_input_to_predict_for(tmp_path, model, write, limit):
    write(path := tmp_path / "data")
    assert_refused_in_a_gigabyte(tmp_path, ["predict", MODELS / f"{model}-1.plait", path], limit)


@pytest.mark.parametrize("header", ["1 4000000000\n", ""])
def test_so_are_word_vectors_that_are_too_wide(tmp_path, header):
    (tmp_path / "trees").write_text("(1 a)\n(2 b)\n")
    (tmp_path / "vectors").write_text(f"{header}a{' 1' * 100_001}\n")
    assert_refused_in_a_gigabyte(tmp_path, ["train", "trees", "trees", "--vectors=vectors", "-o", "model"], "100,000")


def assert_refused_in_a_gigabyte(folder, arguments, limit):
    status, [line] = forked.finish(folder, [*arguments, "--threads=1"], memory=2**30)
    assert (status, limit in line) == (2, True), line
    assert re.search(rf"^\|.* {limit}", (MODELS.parents[2] / "docs/formats.md").read_text(encoding="utf-8"), re.M)
