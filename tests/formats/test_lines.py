import bz2
import gzip
import lzma

import pytest

from plait._errors import InputError
from plait.formats._lines import LONGEST_LINE, read_lines

TEXT = "naïve\n\nform\x0cfeed \x85 \u2028 lone\rreturn\nlast\n"
LINES = [(1, "naïve"), (2, ""), (3, "form\x0cfeed \x85 \u2028 lone\rreturn"), (4, "last")]

SAVED = {
    "plain.txt": (TEXT.encode(), "utf-8"),
    "bom.txt": (TEXT.encode("utf-8-sig"), "utf-8"),
    "crlf.txt": (TEXT.replace("\n", "\r\n").encode(), "utf-8"),
    "cr-crlf.txt": (TEXT.replace("\n", "\r\r\n").encode(), "utf-8"),
    "no-final-newline.txt": (TEXT.encode()[:-1], "utf-8"),
    "utf-16.txt": (TEXT.encode("utf-16"), "utf-16"),
    "text.gz": (gzip.compress(TEXT.encode()), "utf-8"),
    "text.bz2": (bz2.compress(TEXT.encode()), "utf-8"),
    "text.xz": (lzma.compress(TEXT.encode()), "utf-8"),
    "gzip-without-its-suffix": (gzip.compress(TEXT.encode()), "utf-8"),
}


@pytest.mark.parametrize("name", SAVED)
def test_lines_are_the_same_however_they_were_saved(tmp_path, name):
    content, encoding = SAVED[name]
    (tmp_path / name).write_bytes(content)
    assert list(read_lines(tmp_path / name, encoding)) == LINES


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("end", ["", "\r", "\n"])
def test_lines_may_end_in_cr_alone(tmp_path, encoding, end):
    (tmp_path / "mac.txt").write_bytes(f"不\r\rtwo\x0c\rthree{end}".encode(encoding))
    assert list(read_lines(tmp_path / "mac.txt", encoding)) == [(1, "不"), (2, ""), (3, "two\x0c"), (4, "three")]


@pytest.mark.parametrize("line", [1, 2, 1_365, 1_366, 1_367, 50_000])
def test_a_wrong_encoding_names_its_line(tmp_path, line):
    path = tmp_path / "old.txt"
    path.write_bytes(b"plain\n" * (line - 1) + "café au lait\n".encode("cp1252") + b"plain\n" * 10)
    with pytest.raises(InputError, match=rf"old.txt, line {line}: the text is not utf-8.*--encoding"):
        list(read_lines(path, "utf-8"))
    assert (line, "café au lait") in read_lines(path, "cp1252")


@pytest.mark.parametrize("name", ["text.gz", "text.bz2", "text.xz"])
@pytest.mark.parametrize("damage", [lambda b: b[:-12], lambda b: b[:12] + bytes(20) + b[32:]], ids=["cut", "altered"])
def test_damaged_archives_are_refused(tmp_path, name, damage):
    (tmp_path / name).write_bytes(damage(SAVED[name][0]))
    with pytest.raises(InputError, match="damaged or cut short"):
        list(read_lines(tmp_path / name, "latin-1"))


def test_what_cannot_be_read_says_why(tmp_path):
    (tmp_path / "long.txt").write_text("short\n" + "x" * (LONGEST_LINE + 1))
    for name, encoding, cause in [
        ("missing.txt", "utf-8", "missing.txt: No such file"),
        (".", "utf-8", "is a folder"),
        ("long.txt", "utf-8", "line 2: the line is longer than the limit"),
        ("long.txt", "klingon", "'klingon' is not an encoding"),
        ("long.txt", "utf-16", "line 1: the text is not utf-16"),
    ]:
        with pytest.raises(InputError, match=cause):
            list(read_lines(tmp_path / name, encoding))
