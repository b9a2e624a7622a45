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
        TEXT.replace("\n", "\r"),
        TEXT.replace("\t", "   ").replace("\n", " \n"),
        TEXT.replace("\t", "\t\t").replace("\n", "\t\r\n"),
        TEXT.replace("\t", " NN I-NP "),
        TEXT.replace("#tag\t", "#tag "),
        TEXT.replace("\n\n", "\n\t\n \n"),
        "\ufeff\n" + TEXT[:-1],
        "-DOCSTART- -X- -X- O\n\n" + TEXT.replace("\n\n", "\n-DOCSTART-\n"),
        "# newdoc\n# sent_id = 1\n" + TEXT.replace("\n\n", "\n\n# text = O -\n"),
    ],
    ids=range(11),
)
def test_it_is_the_same_however_it_was_saved(tmp_path, text):
    assert read(tmp_path, text) == SENTENCES


def test_between_tabs_a_token_may_hold_spaces_or_be_one(tmp_path):
    assert read(tmp_path, "New York\tB-LOC\n \tO\n") == [[("New York", "B-LOC"), (" ", "O")]]


def test_any_columns(tmp_path):
    text = "1 Ada NNP B-PER\n2 sings VBZ O\n3 . . O\n"
    assert read(tmp_path, text, token_column=2, tag_column=3) == [[("Ada", "NNP"), ("sings", "VBZ"), (".", ".")]]
    assert read(tmp_path, text) == [[("Ada", "B-PER"), ("sings", "O"), (".", "O")]]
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


def test_a_token_may_hold_a_cr(tmp_path):
    assert read(tmp_path, "a\rb\tO\n") == [[("a\rb", "O")]]


ADA = [[("Ada", "B-PER"), ("Byron", "I-PER"), ("sings", "O")], [("Hi", "O")]]


@pytest.mark.parametrize(
    "text",
    [
        "#\thttp://a.b\t[2009-10-17]\n1\tAda\tB-PER\n2\tByron\tI-PER\n3\tsings\tO\n\n#\tx\t[2010-01-01]\n1\tHi\tO\n",
        "#\tx\t[2009]\n1\tAda\tB-PER\tO\n2\tByron\tI-PER\tB-PER\n3\tsings\tO\tO\n\n#\tx\t[2010]\n1\tHi\tO\tO\n",
        "Ada NNP B-PER Xxx 0\nByron NNP I-PER Xxxxx 4\nsings VBZ O xxxxx 10\n\nHi UH O Xx 0\n",
        "Ada B-NP B-PER\nByron I-NP I-PER\nsings B-VP O\n\nHi B-INTJ O\n",
        "token pos tag\n# id 12\nAda N B-PER\nByron N I-PER\nsings V O\n\n# id abc\tdomain=en\nHi X O\n",
        '"Ada" "B-PER"\n"Byron" "I-PER"\n"sings" "O"\n\n"Hi" "O"\n',
    ],
    ids=[
        "comments before numbers",
        "nested spans last",
        "spans in the third of five",
        "chunks before entities",
        "names and ids",
        "quoted",
    ],
)
def test_the_columns_are_found(tmp_path, text):
    assert read(tmp_path, text) == ADA


def test_two_columns_of_spans_and_neither_last_are_refused(tmp_path):
    with pytest.raises(InputError, match="columns 2 and 3 hold the tags of spans; name one with --tag-column"):
        read(tmp_path, "Ada B-NP B-PER 0\n")
