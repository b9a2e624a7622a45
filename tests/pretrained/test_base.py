"""Training on from a pretrained model, whole or by LoRA, and giving the result back to `transformers`."""

import json
import logging
import pickle
import shutil

import numpy as np
import pytest
import torch
import transformers
from safetensors.numpy import load_file

import plait
from fixtures import decoders, encoders, labelled, treebank
from plait import nn
from plait.testing import _after_each_epoch
from running import run

TRAIN, DEV = labelled.remarks(150, 1), labelled.remarks(30, 2)
TEXTS = [text for text, _ in DEV[:5]]
QUICK = {"epochs": 6, "lr": 0.005, "batch_size": 8}


def save(family, folder, *kind, **config):
    still = dict.fromkeys(["dropout", "attention_dropout", "hidden_dropout_prob", "attention_probs_dropout_prob"], 0.0)
    encoders.save(family, folder, *kind, spread=0.15, config={"max_position_embeddings": 66, **still, **config})
    return folder


def exported(model, folder, kind):
    """Nothing of it may be left to chance."""
    model.export(folder, "transformers")
    theirs, report = kind.from_pretrained(folder, output_loading_info=True)
    assert not report["missing_keys"]
    return theirs


@pytest.mark.parametrize(
    ("family", "lora"), [(family, 0) for family in encoders.FAMILIES] + [("bert", 4), ("modernbert", 4)]
)
def test_a_classifier_learns_and_transformers_gives_its_probabilities(family, lora, tmp_path):
    base = save(family, tmp_path / "base")
    plait.train("classify", TRAIN, DEV, base=base, lora=lora, output=tmp_path / "model", **QUICK)
    shutil.rmtree(base)
    model = plait.load(tmp_path / "model")
    assert model.evaluate(DEV)["accuracy"] > 50 and model.labels == ["food", "sport", "weather"]
    theirs = exported(model, tmp_path / "out", transformers.AutoModelForSequenceClassification)
    pipeline = transformers.pipeline(
        "text-classification", theirs, tokenizer=encoders.as_transformers_reads(tmp_path / "out")
    )
    expected = [{"label": own["label"], "confidence": pytest.approx(own["score"], abs=1e-4)} for own in pipeline(TEXTS)]
    assert model.predict(TEXTS, json=True) == expected == plait.load(tmp_path / "out").predict(TEXTS, json=True)
    assert pickle.loads(pickle.dumps(model)).predict(TEXTS, json=True) == model.predict(TEXTS, json=True)


@pytest.mark.parametrize("lora", [0, 4])
def test_a_tuned_model_is_a_base_in_its_turn_and_keeps_its_labels(lora, tmp_path):
    first = [pair for pair in TRAIN if pair[1] != "food"]
    plait.train("classify", first, base=save("bert", tmp_path / "base"), lora=lora, output=tmp_path / "first", **QUICK)
    same = plait.train("classify", first, base=tmp_path / "first", epochs=1, lr=1e-9, lora=2)
    assert same.predict(TEXTS) == plait.load(tmp_path / "first").predict(TEXTS)
    grown = plait.train("classify", TRAIN, base=tmp_path / "first", **QUICK)
    assert grown.labels == ["sport", "weather", "food"] and grown.evaluate(DEV)["accuracy"] > 80


def test_numbers_of_pairs_and_several_labels(tmp_path):
    base = save("bert", tmp_path / "base")
    pairs = [
        ((text, "so"), list(labelled.TOPICS).index(topic) * 100.5 + i / 100) for i, (text, topic) in enumerate(TRAIN)
    ]
    assert plait.train("classify", pairs, base=base, **QUICK).evaluate(pairs)["pearson"] > 0.8
    lists = [(text, [topic, *["asked"] * text.endswith("?")]) for text, topic in TRAIN]
    assert plait.train("classify", lists, base=base, **QUICK).evaluate(lists)["micro_f1"] > 80


def test_a_checkpoint_holds_only_what_is_trained_and_resumes_exactly(tmp_path):
    def stop(epoch):
        raise KeyboardInterrupt

    base, options = save("bert", tmp_path / "base"), QUICK | {"lora": 2, "resume": True}
    whole = plait.train("classify", TRAIN, DEV, base=base, output=tmp_path / "whole", **options)
    with _after_each_epoch(stop), pytest.raises(KeyboardInterrupt):
        plait.train("classify", TRAIN, DEV, base=base, output=tmp_path / "model", **options)
    checkpoint = tmp_path / "model.checkpoint"
    keys = [key for key in load_file(checkpoint) if key.startswith("network.")]
    assert keys and all(key.endswith((".a", ".b")) or key.startswith("network.head.") for key in keys)
    assert plait.load(checkpoint).evaluate(DEV)["accuracy"] == whole.history[0]["dev"]["accuracy"]
    shutil.copy(checkpoint, tmp_path / "kept")
    plait.train("classify", TRAIN, DEV, base=base, output=tmp_path / "model", **options)
    np.testing.assert_equal(load_file(tmp_path / "model"), load_file(tmp_path / "whole"))
    encoders.save("bert", base, config={"max_position_embeddings": 66})
    with pytest.raises(plait.InputError, match="has changed since"):
        plait.load(tmp_path / "kept")


def test_a_tagger_learns_new_kinds_of_span_and_the_pipeline_finds_the_same(tmp_path):
    tags = {"id2label": dict(enumerate(["O", "B-OLD", "I-OLD", "B-PER", "I-PER"]))}
    base = save("bert", tmp_path / "base", transformers.AutoModelForTokenClassification, **tags)
    dev = treebank.entities(20, 2)
    model = plait.train("tag", treebank.entities(400, 1), dev, base=base, **QUICK | {"epochs": 8, "lr": 0.01})
    assert model.evaluate(dev)["f1"] > 80 and "OLD" in model.labels
    theirs = exported(model, tmp_path / "out", transformers.AutoModelForTokenClassification)
    pipeline = transformers.pipeline("ner", theirs, tokenizer=encoders.as_transformers_reads(tmp_path / "out"))
    texts = [" ".join(token for token, _ in sentence) for sentence in dev]
    expected = [
        [(own["start"], own["entity_group"]) for own in spans]
        for spans in pipeline(texts, aggregation_strategy="first")
    ]
    assert [
        [(own["start"], own["label"]) for own in record["spans"]] for record in model.predict(texts, json=True)
    ] == expected


def test_a_model_learns_to_answer(tmp_path):
    words = labelled.TOPICS["weather"]
    rows = [
        {"question": "what", "context": f"{text} {words[i % 6]} and so", "answer": words[i % 6]}
        for i, (text, topic) in enumerate(TRAIN)
        if topic != "weather"
    ]
    model = plait.train("answer", rows, base=save("bert", tmp_path / "base"), **QUICK)
    assert model.evaluate(rows)["exact_match"] > 90
    with pytest.raises(plait.InputError, match="name one with --base"):
        plait.train("answer", rows)


@pytest.mark.parametrize(
    ("variant", "lora", "dtype"), [("gpt2", 0, torch.float32), ("gpt2", 4, torch.float32), ("llama", 4, torch.bfloat16)]
)
def test_a_language_model_learns_text_and_transformers_gives_its_scores(variant, lora, dtype, tmp_path):
    decoders.save(variant, base := tmp_path / "base", dtype)
    model = plait.train("lm", [text for text, _ in TRAIN], base=base, lora=lora, output=tmp_path / "model", **QUICK)
    assert model.evaluate(TEXTS)["perplexity"] < plait.load(base).evaluate(TEXTS)["perplexity"] / 3
    theirs = exported(plait.load(tmp_path / "model"), tmp_path / "out", transformers.AutoModelForCausalLM)
    ids = [0, *transformers.AutoTokenizer.from_pretrained(tmp_path / "out").encode(TEXTS[0])]
    expected = decoders.logs_of(theirs, ids)[range(len(ids) - 1), ids[1:]].sum() / np.log(10)
    assert model.predict(TEXTS[:1]) == [pytest.approx(expected, abs=1e-3)]


def test_a_masked_model_learns_text(tmp_path):
    base = save("bert", tmp_path / "base", transformers.AutoModelForMaskedLM)
    model = plait.train("lm", [text for text, _ in TRAIN], base=base, **QUICK)
    assert model.evaluate(TEXTS)["perplexity"] < plait.load(base).evaluate(TEXTS)["perplexity"] / 1.5


@pytest.mark.parametrize("has_template", [True, False])
def test_a_chat_is_learnt_from_its_replies_alone(has_template, tmp_path):
    _, tokenizer = decoders.save("llama", tmp_path / "base")
    if not has_template:
        (tmp_path / "base" / "chat_template.jinja").unlink()
    replies = {"rain": "fog", "soup": "oven"}
    chats = [[{"role": "user", "content": a}, {"role": "assistant", "content": b}] for a, b in replies.items()]
    (tmp_path / "chats.jsonl").write_text("".join(json.dumps({"messages": chat}) + "\n" for chat in chats * 20))
    assert run(tmp_path, "train lm chats.jsonl --base base -o model --epochs 20 --set lr=0.01")[0] == 0
    model = plait.load(tmp_path / "model")
    assert model.generate(prompts=list(replies), chat=True, temperature=0) == list(replies.values())
    tokens = sum(len(tokenizer.encode(reply)) + 1 for reply in replies.values())
    assert model.evaluate([{"prompt": a, "completion": b} for a, b in replies.items()])["tokens"] == tokens
    assert model.evaluate([chats[0] + chats[1]])["tokens"] == tokens


def test_lora_is_chosen_where_memory_is_short(tmp_path, monkeypatch, caplog):
    base = save("bert", tmp_path / "base")
    assert plait.train("classify", TRAIN, base=base, epochs=1).options["lora"] == 0
    monkeypatch.setattr("plait.pretrained._tuning.memory_limit", lambda: 100_000)
    with caplog.at_level(logging.INFO):
        assert plait.train("classify", TRAIN, base=base, epochs=1, precision="int8").options["lora"] == 16
    assert "by LoRA of rank 16" in caplog.text


def test_an_adapter_has_the_gradients_of_its_formula():
    layer, x = (
        nn.LoRA(nn.Linear(5, 3), rank=2, alpha=3),
        np.random.default_rng(0).normal(size=(4, 5)).astype(np.float32),
    )
    np.testing.assert_array_equal(layer(x).numpy(), layer.layer(x).numpy())
    layer.b.assign(np.arange(6).reshape(3, 2))
    a, b, weight, bias = (
        torch.tensor(own.numpy(), requires_grad=True) for own in (layer.a, layer.b, *layer.layer.parameters())
    )
    (torch.tensor(x) @ (weight + 1.5 * b @ a).T + bias).tanh().sum().backward()
    plait.sum(plait.tanh(layer(x))).backward()
    np.testing.assert_allclose(layer.a.grad, a.grad, atol=1e-4)
    np.testing.assert_allclose(layer.b.grad, b.grad, atol=1e-4)
    assert layer.layer.weight.grad is None


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train trees train.tsv --base base -o new", "cannot be the base of the task trees"),
        ("train classify train.tsv --base base --encoder base -o new", "one or the other"),
        ("train classify train.tsv --base bsae -o new", "bsae: No such file"),
        ("train tag train.tsv --base own -o new", "a model for classify"),
        ("export own -o out --format transformers", "only a model from the hub"),
        ("export base -o base --format transformers --overwrite", "is being read"),
        ("export base -o . --format transformers", "could be destroyed"),
    ],
)
def test_what_cannot_be_done_is_refused(command, message, tmp_path):
    save("bert", tmp_path / "base")
    (tmp_path / "train.tsv").write_text(labelled.tsv(TRAIN), encoding="utf-8")
    plait.train("classify", TRAIN, arch="linear", output=tmp_path / "own")
    status, _, errors = run(tmp_path, command)
    assert status == 2 and message in errors


def test_a_regression_stays_one_and_an_export_keeps_its_thresholds(tmp_path):
    options = {"base": save("bert", tmp_path / "base"), "epochs": 1}
    measured = plait.train("classify", [(text, len(text) / 7) for text, _ in TRAIN], **options)
    assert plait.train("classify", [("a", 2.0), ("b", 2.5), ("c", 3.5)], base=measured, epochs=1).labels == []
    lists = [(text, [topic, *["long"] * (len(text) > 30)]) for text, topic in TRAIN]
    model = plait.train("classify", lists, **options)
    model._task.targets.thresholds[:] = 0.2, 0.3, 0.4, 0.01
    model.export(tmp_path / "out", "transformers")
    assert plait.load(tmp_path / "out").predict(list(dict(lists))) == model.predict(list(dict(lists)))
    assert plait.load(tmp_path / "out")._task.targets.thresholds.tolist() == [0.2, 0.3, 0.4, 0.01]
