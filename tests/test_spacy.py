"""A model in spaCy's pipeline gives a Doc the answers that it gives by itself."""

from pathlib import Path

import numpy as np
import pytest
import spacy

import plait
import plait.spacy
from comparing import run_python
from fixtures import encoders, treebank
from fixtures.samples import SMALL_ENCODER

MODELS = Path(__file__).parent / "fixtures" / "models"


def pipeline(model, before=(), **config):
    nlp = spacy.blank("en")
    for name in before:
        nlp.add_pipe(name)
    nlp.add_pipe("plait", config={"model": str(model), **config})
    return nlp


@pytest.mark.parametrize("before", [[], ["sentencizer"]])
def test_a_parser_sets_sentences_tags_and_heads(before):
    texts = ["The cat sees a dog.  The dog\nsleeps.", "", " \n", " A cat sleeps."]
    docs = list(pipeline(path := MODELS / "parse-biaffine-1.plait", before).pipe(texts))
    model = plait.load(path)
    assert [len(list(doc.sents)) for doc in (docs[0], docs[3])] == [2, 1]
    for sentence in (*docs[0].sents, *docs[3].sents):
        tokens = [token for token in sentence if not token.is_space]
        [expected] = model.predict([[token.text for token in tokens]])
        for token, word in zip(tokens, expected, strict=True):
            assert (token.pos_, token.lemma_, str(token.morph) or "_") == (word.upos, word.lemma, word.feats)
            arc = (tokens[word.head - 1], word.deprel) if word.head else (token, "ROOT")
            assert (token.head, token.dep_) == arc


def test_what_an_earlier_component_has_decided_stays():
    nlp = pipeline(MODELS / "parse-biaffine-1.plait")
    doc = nlp.make_doc("The cat sees a dog. The dog sleeps. A cat sleeps.")
    doc[2].is_sent_start, doc[6].is_sent_start = True, False
    assert [sentence.start for sentence in nlp(doc).sents] == [0, 2, 10]
    nlp = pipeline(MODELS / "tag-crf-1.plait")
    text = "Ada sleeps ."
    assert nlp(text).ents
    (doc := nlp.make_doc(text)).set_ents([], blocked=[doc[:1]], default="unmodified")
    assert not nlp(doc).ents


def test_a_tagger_sets_entities_or_tags():
    texts = [" ".join(token for token, _ in sentence) for sentence in treebank.entities(5, 3)]
    docs = pipeline(path := MODELS / "tag-crf-1.plait").pipe(texts)
    expected = [
        [(own["text"], own["label"]) for own in record["spans"]]
        for record in plait.load(path).predict(texts, json=True)
    ]
    assert [[(own.text, own.label_) for own in doc.ents] for doc in docs] == expected and any(expected)


def test_parts_of_speech_are_set_as_such(tmp_path):
    sentences = [[(word.form, word.upos) for word in sentence] for sentence in treebank.sentences(80, 1)]
    plait.train("tag", sentences, epochs=3, output=tmp_path / "model", **SMALL_ENCODER)
    assert [token.pos_ for token in pipeline(tmp_path / "model")("The cat  sleeps")] == ["DET", "NOUN", "", "VERB"]


def test_a_classifier_sets_categories_and_an_embedder_a_vector(tmp_path):
    [(_, expected)] = plait.load(path := MODELS / "classify-linear-1.plait").predict(["rain"], probabilities=True)
    assert pipeline(path)("rain").cats == expected
    encoders.save("bert", tmp_path)
    assert np.array_equal(pipeline(tmp_path)("a cat").vector, plait.load(tmp_path).embed(["a cat"])[0])
    doc = pipeline(tmp_path)("a cat")
    assert np.allclose(spacy.tokens.Doc(doc.vocab).from_bytes(doc.to_bytes()).vector, doc.vector) and doc.has_vector
    assert pipeline(tmp_path, options={"labels": "cat,fog"})("a cat").cats.keys() == {"cat", "fog"}
    with pytest.raises(plait.InputError, match="no place for the answers of a model for lm"):
        pipeline(MODELS / "lm-ngram-1.plait")


def test_pipe_batches():
    nlp, text = pipeline(MODELS / "tag-crf-1.plait"), "Ada flew to Paris ."
    with plait.profile() as one:
        nlp(text)
    with plait.profile() as many:
        list(nlp.pipe([text] * 20))
    assert 0 < many.steps <= 2 * one.steps


def test_a_saved_pipeline_opens_with_no_import_of_plait(tmp_path):
    pipeline(MODELS / "classify-linear-1.plait").to_disk(tmp_path)
    code = f"import spacy; cats = spacy.load({str(tmp_path)!r})('rain').cats; print(max(cats, key=cats.get))"
    assert run_python(code) == "weather"
