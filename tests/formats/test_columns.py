import pytest

from plait import InputError
from plait.formats import read_columns

SENTENCES = [
    [("#", "O"), ("Ada", "B-PER"), ("#tag", "O"), ('"', "O"), ("a\u00a0b", "O")],
    [("O", "B-LOC"), ("\u00a0", "O"), ("-", "O"), ("\u2028", "O")],
]
TEXT = "\n".join("".join(f"{token}\t{tag}\n" for token, tag in sentence) for sentence in SENTENCES)


def read(tmp_path, text, **columns):
    (tmp_path / "a.txt").write_bytes(text.encode())
    return list(read_columns(tmp_path / "a.txt", **columns))


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        TEXT.replace("\t", " "),
        TEXT.replace("\t", "   ").replace("\n", " \n"),
        TEXT.replace("\t", "\t\t").replace("\n", "\t\r\n"),
        TEXT.replace("\t", " NN I-NP "),
        TEXT.replace("#tag\t", "#tag "),
        TEXT.replace("\n\n", "\n\t\n \n"),
        "\ufeff\n" + TEXT[:-1],
        "-DOCSTART- -X- -X- O\n\n" + TEXT.replace("\n\n", "\n-DOCSTART-\n"),
        "# newdoc\n# sent_id = 1\n" + TEXT.replace("\n\n", "\n\n# text = O -\n"),
    ],
    ids=range(10),
)
def test_it_is_the_same_however_it_was_saved(tmp_path, text):
    assert read(tmp_path, text) == SENTENCES


def test_between_tabs_a_token_may_hold_spaces_or_be_one(tmp_path):
    assert read(tmp_path, "New York\tB-LOC\n \tO\n") == [[("New York", "B-LOC"), (" ", "O")]]


def test_any_columns(tmp_path):
    text = "1 Ada NNP B-PER\n2 sings VBZ O\n3 . . O\n"
    assert read(tmp_path, text, token_column=2, tag_column=3) == [[("Ada", "NNP"), ("sings", "VBZ"), (".", ".")]]
    with pytest.raises(InputError, match=r"line 1: the first column numbers the tokens.*--token-column 2"):
        read(tmp_path, text)
    with pytest.raises(InputError, match="line 1: columns 2 and 5 cannot be"):
        read(tmp_path, text, token_column=2, tag_column=5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a\tO\nb\n", "line 2: 'b' has no tag"),
        ("a\tO\nb\t\n", "line 2: 'b' has no tag"),
        ("a\nb\n", "line 1: 'a' has no tag"),
        ("a\tO\nNew York\n", "line 2: 'New York' has no tag"),
        ("a DT O\n\nb NN\n", "line 3: found 2 columns, but line 1 has 3"),
        ("# text = a\n1\ta\t_\t_\t_\t_\t0\troot\t_\t_\n", "line 2: this is CoNLL-U"),
        ("-DOCSTART- O\n\n", "it is empty"),
        ("a O\n" * 100_001, "line 1: .* limit of 100,000 words"),
    ],
    ids=range(8),
)
def test_mistakes_are_refused_with_their_line(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_lines_that_end_in_cr_alone_are_refused_but_a_token_may_hold_one(tmp_path):
    with pytest.raises(InputError, match="line 1: the lines end in CR alone"):
        read(tmp_path, "a\tO\rb\tO\r")
    assert read(tmp_path, "a\rb\tO\n") == [[("a\rb", "O")]]
