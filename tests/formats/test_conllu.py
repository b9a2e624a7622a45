import gzip
import pickle

import pytest

from plait import InputError
from plait.formats import Sentence, Word, read_conllu

FIRST = """\
# newdoc id = a
# text = Vámonos al mar, #1 New York!
1-2	Vámonos	_	_	_	_	_	_	_	_
1	Vamos	ir	VERB	_	Mood=Imp	0	root	0:root	_
2	nos	yo	PRON	_	_	1	obj	1:obj	_
3-4	al	_	_	_	Typo=Yes	_	_	_	Note=x
3	a	a	ADP	_	_	5	case	5:case	_
4	el	el	DET	_	_	5	det	5:det	_
5	mar	mar	NOUN	_	_	1	obl	1:obl	Gloss=sea|SpaceAfter=No
5.1	ir	ir	VERB	_	_	_	_	1:conj	_
6	,	,	PUNCT	_	_	2	punct	_	_
7	#1	#1	NUM	_	_	8	nummod	_	_
8	New York	New\u00a0York	PROPN	_	_	5	appos	_	SpaceAfter=No
9	!	!	PUNCT	_	_	1	punct	_	_

"""
SECOND = "1\t_\t_\t_\t_\t_\t_\t_\t_\t_\n\n"
TEXT = FIRST + SECOND


def read(tmp_path, content):
    (tmp_path / "a.conllu").write_bytes(content.encode() if isinstance(content, str) else content)
    return list(read_conllu(tmp_path / "a.conllu"))


def test_every_line_comes_back_as_it_was(tmp_path):
    assert list(map(str, read(tmp_path, TEXT))) == [FIRST, SECOND]


def test_words_and_tokens(tmp_path):
    first, second = read(tmp_path, TEXT)
    assert first[0] == Word(1, "Vamos", "ir", "VERB", "_", "Mood=Imp", 0, "root", "0:root", "_")
    assert [word.head for word in first] == [0, 1, 5, 5, 1, 2, 8, 5, 1]
    assert [(token.form, len(token.words)) for token in first.tokens[:3]] == [("Vámonos", 2), ("al", 2), ("mar", 1)]
    assert first.text == Sentence(first.words, (), first.other_lines).text == "Vámonos al mar, #1 New York!"
    assert second == Sentence([Word(1, "_")]) and second[0].head is None
    assert pickle.loads(pickle.dumps(first)) == first == Sentence.parse(FIRST)


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.replace("\n", "\r\n"),
        TEXT.rstrip("\n"),
        f"\n\n{FIRST}\n\n{SECOND}\n",
        TEXT.replace("\n\n", "\n\t\t\t\n"),
        TEXT.replace("=No\n", "=No \n"),
        TEXT.replace("id = a\n", "id = a\n\n"),
        gzip.compress(TEXT.encode()),
    ],
    ids=["bom", "crlf", "no end", "blank lines", "tabs in a break", "trailing space", "lone comment", "gzip"],
)
def test_it_is_the_same_however_it_was_saved(tmp_path, content):
    assert read(tmp_path, content) == read(tmp_path, TEXT)


def test_conll_x(tmp_path):
    text = "1\tJa\t_\tTSW\ttsw\t_\t0\tROOT\t0\tROOT\n2\thoor\t_\tN\tn\tsoort|ev\t0\tROOT\t1\tmod\n\n"
    assert list(map(str, read(tmp_path, text))) == [text]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\t1:obj\t_", "\t1:obj", "line 5: expected the 10 columns.* found 9"),
        ("\t1:obj\t_", "\t1:obj\t_\t_", "line 5: expected the 10 columns.* found 11"),
        ("\t", "  ", "line 3: expected the 10 columns of CoNLL-U, divided by tabs"),
        ("\t1\tobj", "\t10\tobj", "line 5: the head 10 is out of range"),
        ("\t1\tobj", "\t-1\tobj", "line 5: the head is '-1'"),
        ("\t1\tobj", "\t²\tobj", "line 5: the head is '²'"),
        ("\t1\tobj", "\t2\tobj", "line 5: the heads form a cycle: 2 -> 2"),
        ("\t1\tobl", "\t7\tobl", "line 9: the heads form a cycle: 5 -> 7 -> 8 -> 5"),
        ("\t0\troot", "\t9\troot", "line 4: the heads form a cycle: 1 -> 9 -> 1"),
        ("\n\n1\t_", "\n1\t_", "line 15: expected the ID 10.*blank line"),
        ("\tnos\t", "\t\t", "line 5: the word's form"),
        ("3-4", "3-10", "line 6: the range ends at 10"),
        ("3-4", "2-4", "line 6: the range 2-4 must start"),
        (SECOND, "# text = cut\n", "line 16: the last sentence has no words"),
        (TEXT, "\n \n", "it is empty"),
        (TEXT, "(3 (2 a) (4 gem))\n", "line 1: expected the 10 columns"),
    ],
    ids=range(16),
)
def test_mistakes_are_refused_with_their_line(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, TEXT.replace(old, new))


def test_a_deep_tree_is_read_and_one_past_the_limit_refused(tmp_path):
    lines = [f"{i}\ta\t_\t_\t_\t_\t{i - 1}\t_\t_\t_\n" for i in range(1, 100_002)]
    assert len(read(tmp_path, "".join(lines[:-1]))[0]) == 100_000
    with pytest.raises(InputError, match=r"line 1: .* limit of 100,000 words"):
        read(tmp_path, "".join(lines))
