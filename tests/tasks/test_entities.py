"""Entities in raw text: learnt from annotation tools' exports, and found with their offsets."""

import json
import re
from pathlib import Path

import datasets
import numpy as np
import pytest

import plait
from fixtures.samples import SMALL_ENCODER
from running import printed, run

PARSER = Path(__file__).parents[1] / "fixtures" / "models" / "parse-biaffine-1.plait"
NAMES = {"PER": ["Anna", "Jo Smith", "Zoë"], "LOC": ["Paris", "New York", "Rome"]}
FRAMES = ["{PER} left {LOC}, at last.", "In {LOC} (a city), we met {PER}!", "🙂 {PER} likes {LOC}."]
TEXT = "Zoë left  New York, at last."
SPANS = [(0, 3, "PER", "Zoë"), (10, 18, "LOC", "New York")]


def marked(count):
    random = np.random.default_rng(1)
    for _ in range(count):
        names = {label: str(random.choice(own)) for label, own in NAMES.items()}
        text = str(random.choice(FRAMES)).format(**names)
        yield text, sorted((text.index(name), text.index(name) + len(name), label) for label, name in names.items())


def of_label_studio(text, spans):
    """Its offsets are a browser's."""
    shift = text.startswith("🙂")
    values = [{"start": a + shift, "end": b + shift, "text": text[a:b], "labels": [label]} for a, b, label in spans]
    return {"data": {"text": text}, "annotations": [{"result": [{"value": value} for value in values]}]}


def of_tokens(text, spans):
    tokens = list(re.finditer(r"\w+|\S", text))
    tags = [
        next((f"{'BI'[t.start() > a]}-{label}" for a, b, label in spans if a <= t.start() < b), "O") for t in tokens
    ]
    return {"tokens": [token[0] for token in tokens], "ner_tags": tags}


EXPORTS = {
    "prodigy": lambda text, spans: {
        "text": text,
        "spans": [{"start": a, "end": b, "label": label} for a, b, label in spans],
        "answer": "accept",
    },
    "doccano": lambda text, spans: {"id": 1, "text": text, "label": spans},
    "named_control": lambda text, spans: {
        "text": text,
        "ner": [{"start": a, "end": b, "labels": [label]} for a, b, label in spans],
    },
    "label_studio": of_label_studio,
    "tokens": of_tokens,
}


def trained(data, **options):
    return plait.train("tag", data, epochs=3, **SMALL_ENCODER, **options)


def spans_in(record):
    return [(span["start"], span["end"], span["label"], span["text"]) for span in record["spans"]]


def saved(folder, tool):
    items = [EXPORTS[tool](*own) for own in marked(80)]
    text = json.dumps(items, indent=1) if tool == "label_studio" else "\n".join(map(json.dumps, items))
    (path := folder / f"{tool}.json{'' if tool == 'label_studio' else 'l'}").write_text(text)
    return path


@pytest.fixture(scope="module")
def tagger(tmp_path_factory):
    folder = tmp_path_factory.mktemp("entities")
    trained(saved(folder, "doccano"), output=folder / "model")
    return folder / "model"


@pytest.mark.parametrize("tool", EXPORTS)
def test_each_export_teaches_the_same_spans(tool, tagger, tmp_path):
    [record] = trained(saved(tmp_path, tool)).predict([TEXT], json=True)
    assert spans_in(record) == SPANS and record == plait.load(tagger).predict([TEXT], json=True)[0]


@pytest.mark.parametrize("tool", EXPORTS)
def test_each_export_can_be_tagged_as_it_is(tool, tagger, tmp_path):
    model, path = plait.load(tagger), saved(tmp_path, tool)
    expected = [
        [span[2:] for span in spans_in(own)] for own in model.predict([own[0] for own in marked(80)], json=True)
    ]
    assert [[span[2:] for span in spans_in(own)] for own in model.predict(path, json=True)] == expected
    printed("predict", tagger, path, "-o", tmp_path / "out.csv")
    assert len((tmp_path / "out.csv").read_text(encoding="utf-8").splitlines()) == 81


def test_a_data_set_s_numbered_tags_get_their_names():
    names = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]
    data = datasets.Dataset.from_list([of_tokens(*own) for own in marked(80)])
    data = data.cast_column("ner_tags", datasets.List(datasets.ClassLabel(names=names)))
    assert spans_in(trained(data).predict([TEXT], json=True)[0]) == SPANS


def test_lines_and_running_text_are_tokenised(tagger, tmp_path):
    output = run(tmp_path, f"predict {tagger} --input lines --json", f"{TEXT}\n\n{TEXT}\n".encode())[1]
    records = list(map(json.loads, output.splitlines()))
    assert list(map(spans_in, records)) == [SPANS, [], SPANS]
    assert all(0.5 < span["confidence"] <= 1 for span in records[0]["spans"])
    output = run(tmp_path, f"predict {tagger} --input text --json", TEXT.replace("  ", " \n").encode())[1]
    assert spans_in(json.loads(output)) == SPANS


def test_a_parser_pipes_into_a_tagger(tagger, tmp_path):
    parsed = run(tmp_path, f"predict {PARSER} --input tokens", b"Anna left Rome , at last .\n")[1]
    tagged = run(tmp_path, f"predict {tagger}", parsed.encode())[1]
    before, after = ([line.split("\t") for line in own.splitlines() if "\t" in line] for own in (parsed, tagged))
    assert [row[:9] for row in before] == [row[:9] for row in after]
    assert [(row[1], row[9]) for row in after if "NE=B" in row[9]] == [("Anna", "NE=B-PER"), ("Rome", "NE=B-LOC")]


@pytest.mark.parametrize(
    "span, cause",
    [([3, 99, "PER"], "a span runs from 3 to 99"), ({"start": 0, "end": 2, "text": "Jo", "label": "X"}, "not at its")],
)
def test_a_span_that_does_not_fit_its_text_is_refused(span, cause, tmp_path):
    (tmp_path / "bad.jsonl").write_text(
        f'{{"text": "a", "spans": []}}\n{json.dumps({"text": "Anna", "spans": [span]})}'
    )
    with pytest.raises(plait.InputError, match=f"bad.jsonl.*2.*{cause}"):
        plait.train("tag", tmp_path / "bad.jsonl")


def test_texts_with_no_span_at_all_are_refused():
    with pytest.raises(plait.InputError, match="none of the texts has a span"):
        plait.train("tag", [{"text": "Anna", "found": "PER"}])


def test_a_threshold_leaves_out_the_less_certain_span(tagger):
    model = plait.load(tagger)
    worse, better = sorted(model.predict([TEXT], json=True)[0]["spans"], key=lambda span: span["confidence"])
    options = {"threshold": (worse["confidence"] + better["confidence"]) / 2, "input": "lines"}
    assert model.predict([TEXT], json=True, **options)[0]["spans"] == [better]
    assert {tag[2:] for _, tag in model.predict([TEXT], **options)[0]} == {"", better["label"]}
