"""Between a treebank and its running text."""

import unicodedata

import pytest

from plait.formats import Sentence, Word
from plait.tasks._builtin.parse import text
from plait.tasks._builtin.parse.text import Boundary


def sentence(forms, *comments):
    return Sentence([Word(id, form) for id, form in enumerate(forms.split(), 1)], comments)


def texts(*sentences, paragraphs_of=text.paragraphs_of):
    return [text.text_of(paragraph).strip() for paragraph in paragraphs_of(sentences)]


def test_the_text_has_the_treebanks_spaces_and_paragraphs():
    first, second = sentence("Hi , you .", "# text = Hi,  you ."), sentence("Go !", "# text = not its tokens")
    assert texts(first, second, sentence("Yes", "# newpar id = 2")) == ["Hi, you . Go !", "Yes"]


def test_training_gives_tokenised_text_the_usual_spaces_and_joins_lone_sentences():
    sentences = sentence('He ( 3 ) said " no " , & left ...'), sentence("Go !", "# newpar")
    assert texts(*sentences, paragraphs_of=text.paragraphs_to_learn_from) == ['He (3) said "no", & left... Go!']


@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_a_letter_keeps_its_accents(form):
    letters = text.letters_of(unicodedata.normalize(form, " é한\u00a0\t👩‍🔬ệ"))
    assert [unicodedata.normalize("NFC", letter) for letter in letters] == ["é", "한 ", "👩‍🔬", "ệ "]


@pytest.mark.parametrize(
    ("token", "words", "expected"),
    [("don't", ["do", "n't"], "01005"), ("del", ["de", "el"], "105"), ("à", ["a", "a"], "5")],
)
def test_the_boundaries_in_a_multiword_token(token, words, expected):
    [paragraph] = text.paragraphs_of([text.sentence_of([(token, words)], [])])
    assert "".join(str(int(boundary)) for boundary in text.boundaries_of(paragraph)[1]) == expected


@pytest.mark.parametrize(
    ("token", "words"),
    [
        ("Del", ["De", "el"]),
        ("DEL", ["DE", "EL"]),
        ("dON'T", ["dO", "N'T"]),
        ("cats's", ["cats", "'s"]),
        ("a b c d", ["a b c d"]),
    ],
)
def test_a_multiword_token_is_looked_up_or_else_cut(token, words):
    letters = list(text.letters_of(token))
    boundaries = [Boundary.WORD if i == 3 else Boundary.NONE for i in range(len(letters))]
    assert text.split_token(letters, boundaries, {"del": ["de", "el"], "don't": ["do", "n't"]}) == words
