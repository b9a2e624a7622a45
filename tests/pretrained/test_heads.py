"""A finished model answers as the pipelines of `transformers` do."""

import json
import unicodedata

import numpy as np
import pytest
import torch
import transformers
from transformers import (
    AutoModelForQuestionAnswering,
    AutoModelForSequenceClassification,
    AutoModelForTokenClassification,
)

import plait
from fixtures import decoders, encoders
from running import run

TEXTS = ["The cat sees a dog.", "Good café", "rain, then fog"]
TAGS = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]


def pipeline(task, family, folder, kind, labels, **config):
    model = encoders.save(family, folder, kind, config={"id2label": dict(enumerate(labels)), **config})
    return transformers.pipeline(task, model, tokenizer=encoders.as_transformers_reads(folder), device="cpu")


@pytest.mark.parametrize("family", encoders.FAMILIES)
def test_texts_and_pairs_get_the_probabilities_of_the_pipeline(family, tmp_path):
    theirs = pipeline("text-classification", family, tmp_path, AutoModelForSequenceClassification, ["no", "yes"])
    inputs = [*TEXTS, ("a dog", "fog")]
    expected = theirs([*TEXTS, {"text": "a dog", "text_pair": "fog"}], top_k=None)
    for record, scores in zip(
        plait.load(tmp_path).predict(inputs, json=True, probabilities=True), expected, strict=True
    ):
        assert (record["label"], record["confidence"]) == (
            scores[0]["label"],
            pytest.approx(scores[0]["score"], abs=1e-4),
        )
        assert record["probabilities"] == pytest.approx({own["label"]: own["score"] for own in scores}, abs=1e-4)


@pytest.mark.parametrize("problem", [None, "regression", "multi_label_classification"])
def test_numbers_and_several_labels(problem, tmp_path):
    labels = list("abc") if problem == "multi_label_classification" else ["score"]
    theirs = pipeline(
        "text-classification", "bert", tmp_path, AutoModelForSequenceClassification, labels, problem_type=problem
    )
    for answer, scores in zip(plait.load(tmp_path).predict(TEXTS), theirs(TEXTS, top_k=None), strict=True):
        given = [own["label"] for own in scores if own["score"] >= 0.5]
        assert answer == (given if len(labels) > 1 else pytest.approx(scores[0]["score"], abs=1e-4))


def test_a_pair_comes_from_two_columns_and_all_of_a_long_one_is_read(tmp_path):
    encoders.save("bert", tmp_path / "m", AutoModelForSequenceClassification, config={"num_labels": 1})
    long = "the cat sees a dog " * 20
    pairs = [("fog", "a dog"), ("fog", long + "rain"), ("fog", long + "soup"), (long, long)]
    (tmp_path / "in.csv").write_text("b,a\n" + "".join(f"{b},{a}\n" for a, b in pairs))
    status, output, _ = run(tmp_path, "predict m in.csv --text a --text b")
    scores = list(map(float, output.split()))
    assert status == 0 and scores == pytest.approx(plait.load(tmp_path / "m").predict(pairs)) and len(set(scores)) == 4


@pytest.mark.parametrize("family", ["bert", "distilbert", "mpnet", "electra", "deberta-v2 as v3", "modernbert"])
def test_spans_are_those_of_the_pipeline(family, tmp_path):
    theirs = pipeline("token-classification", family, tmp_path, AutoModelForTokenClassification, TAGS)
    texts = [*TEXTS, "Thecats  (zq)"]
    records = plait.load(tmp_path).predict(texts, json=True)
    for text, record, spans in zip(texts, records, theirs(texts, aggregation_strategy="first"), strict=True):
        assert record["spans"] == [
            {"start": own["start"], "end": own["end"], "label": own["entity_group"]}
            | {"text": text[own["start"] : own["end"]], "confidence": pytest.approx(own["score"], abs=1e-4)}
            for own in spans
        ]
    assert any(record["spans"] for record in records)


@pytest.mark.parametrize("family", ["bert", "roberta", "xlm-roberta"])
def test_words_end_at_punctuation_and_offsets_count_the_text_as_it_came(family, tmp_path):
    encoders.save(family, tmp_path, AutoModelForTokenClassification, config={"id2label": {0: "B-X", 1: "B-Y"}})
    text = unicodedata.normalize("NFD", "  café, zq  café.") + " fog" * 30
    [record] = plait.load(tmp_path).predict([text], json=True)
    words = unicodedata.normalize("NFD", "café , zq café .").split() + ["fog"] * 30
    assert record["tokens"] == [text[span["start"] : span["end"]] for span in record["spans"]] == words


@pytest.mark.parametrize("family", ["bert", "modernbert"])
def test_an_answer_is_the_likeliest_span_of_the_context(family, tmp_path):
    model = encoders.save(family, folder := tmp_path / "m", AutoModelForQuestionAnswering)
    question, context = "what", "the soup was there and so was the rain"
    encoded = encoders.as_transformers_reads(folder)(question, context, return_tensors="pt")
    places = [0, *(i for i, side in enumerate(encoded.sequence_ids()) if side == 1)]
    with torch.no_grad():
        starts, ends = (logits[0, places].softmax(0)[1:].numpy() for logits in model(**encoded).to_tuple())
    words, spans = context.split(), {}
    assert len(words) == len(starts)
    for probability, text in sorted(
        (starts[i] * ends[j], " ".join(words[i : j + 1])) for j in range(9) for i in range(j + 1)
    )[-12:]:
        spans[text] = spans.get(text, 0) + probability
    rows = [{"context": own, "question": question} for own in (context, context * 9, "")]
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, rows)))
    first, long, empty = map(json.loads, run(tmp_path, "predict m in.jsonl --json")[1].splitlines())
    assert first["answer"] == context[first["start"] : first["end"]] == max(spans, key=spans.get)
    assert first["confidence"] == pytest.approx(max(spans.values()), abs=1e-4)
    assert long["answer"] == (context * 9)[long["start"] : long["end"]] != "" == empty["answer"]
    answers = [first["answer"], "zebra"]
    scores = plait.load(folder).evaluate([(question, context, answers), (question, context, "zebra")])
    assert scores == {"f1": 50, "exact_match": 50}


def test_labels_by_entailment_are_those_of_the_pipeline(tmp_path):
    labels = ["contradiction", "neutral", "entailment"]
    ids = {"label2id": {label: i for i, label in enumerate(labels)}}
    theirs = pipeline("zero-shot-classification", "bert", tmp_path, AutoModelForSequenceClassification, labels, **ids)
    ours = plait.load(tmp_path).predict(TEXTS, labels="rain,soup, fog", prompt="so {}", probabilities=True)
    for (label, found), own in zip(
        ours, theirs(TEXTS, ["rain", "soup", "fog"], hypothesis_template="so {}"), strict=True
    ):
        assert label == own["labels"][0] and found == pytest.approx(
            dict(zip(own["labels"], own["scores"], strict=True)), abs=1e-4
        )


def test_labels_by_likelihood_discount_what_is_likely_anyway(tmp_path):
    model, tokenizer = decoders.save("gpt2", tmp_path)

    def log_probability(before, ending):
        ids, known = [0, *tokenizer.encode(before), *tokenizer.encode(ending)], len(tokenizer.encode(before))
        return sum(decoders.logs_of(model, ids)[i, ids[i + 1]] for i in range(known, len(ids) - 1))

    gains = np.exp([log_probability("a dog so", own) - log_probability("so", own) for own in (" rain.", " the soup.")])
    [(_, found)] = plait.load(tmp_path).predict(
        ["a dog"], labels=["rain", "the_soup"], prompt="so {}.", probabilities=True
    )
    assert list(found.values()) == pytest.approx(gains / gains.sum(), abs=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": "a,b"}, "needs a model for entailment"),
        ({"labels": "a"}, "two or more different labels"),
        ({"prompt": "so {}"}, "goes with --labels"),
    ],
)
def test_labels_that_cannot_be_had_are_refused(options, message, tmp_path):
    encoders.save("bert", tmp_path, AutoModelForSequenceClassification)
    with pytest.raises(plait.InputError, match=message):
        plait.load(tmp_path).predict(TEXTS, **options)
