"""`classify`, `tag` and `parse` over a pretrained encoder."""

import logging
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

import plait
from comparing import python
from fixtures import encoders, labelled
from fixtures.samples import SAMPLES
from plait import plots, pretrained
from plait.tasks._shared import probe

CASES = [("classify", "auto"), ("classify", "mlp"), ("classify", "cnn"), ("tag", "crf"), ("parse", "biaffine")]


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    encoders.save("bert", folder := tmp_path_factory.mktemp("encoder"), spread=0.05)
    return folder


def train(task, folder, encoder, share=1, **options):
    files = SAMPLES[task].write(folder, share)
    options = {"epochs": 5, "encoder": encoder, "encoder_lr": 0.005, "seed": 1, **SAMPLES[task].small, **options}
    return plait.train(task, files["train"], files["dev"], **options), files


def encoder_weights(model):
    return {
        key.partition("pretrained.")[2]: array
        for key, array in model._task.state_dict().items()
        if "pretrained." in key
    }


@pytest.mark.parametrize(("task", "arch"), CASES)
def test_it_learns_and_its_file_needs_nothing_else(task, arch, encoder, tmp_path):
    model, files = train(
        task, tmp_path, shutil.copytree(encoder, tmp_path / "copy"), arch=arch, output=tmp_path / "model"
    )
    shutil.rmtree(tmp_path / "copy")
    assert model.evaluate(files["dev"])[SAMPLES[task].measure] > 80
    assert plait.load(tmp_path / "model").predict(files["inputs"]) == model.predict(files["inputs"])
    plots.report(model, files["dev"], tmp_path / "page.html")


def test_a_snapshot_copies_only_the_weights_that_learn(encoder, tmp_path):
    model, _ = train("tag", tmp_path, encoder, share=0.1, epochs=1)
    first, second = encoder_weights(model), encoder_weights(model)
    assert [key for key in first if np.shares_memory(first[key], second[key])] == ["embeddings.subwords.weight"]
    assert not first["embeddings.subwords.weight"].flags.writeable


@pytest.mark.parametrize("task", ["classify", "tag", "parse"])
def test_only_a_frozen_encoder_stays_as_it_was(task, encoder, tmp_path):
    before, arch = pretrained.load(encoder).state_dict(), "lstm" if task == "classify" else None
    frozen, tuned = (
        train(task, tmp_path, encoder, share=0.25, arch=arch, epochs=2, freeze=freeze)[0] for freeze in (True, False)
    )
    np.testing.assert_equal(encoder_weights(frozen), before)
    assert [key for key, array in encoder_weights(tuned).items() if (array == before[key]).all()] == [
        "embeddings.subwords.weight"
    ]
    assert frozen.history[1]["loss"] < frozen.history[0]["loss"]


@pytest.mark.parametrize("task", ["classify", "tag"])
def test_a_resumed_run_ends_as_the_unbroken_one(task, encoder, tmp_path, caplog):
    def interrupt(record):
        if record.getMessage().startswith("epoch 1 "):
            raise KeyboardInterrupt

    whole, _ = train(task, tmp_path, encoder, share=0.25, epochs=2)
    with (
        caplog.at_level(logging.INFO, "plait"),
        pytest.MonkeyPatch.context() as patch,
        pytest.raises(KeyboardInterrupt),
    ):
        patch.setattr(caplog.handler, "emit", interrupt)
        train(task, tmp_path, encoder, share=0.25, epochs=2, output=tmp_path / "model")
    resumed, _ = train(task, tmp_path, encoder, share=0.25, epochs=2, output=tmp_path / "model", resume=True)
    np.testing.assert_equal(resumed._task.state_dict(), whole._task.state_dict())
    assert resumed.history[1]["loss"] == whole.history[1]["loss"]


def test_a_few_examples_are_all_learnt_from_and_a_frozen_encoder_is_logistic_regression(encoder):
    texts, labels = zip(*(few := labelled.remarks(40, 1)), strict=True)
    model = plait.train("classify", [(text, f"z{len(label)}") for text, label in few], encoder=encoder, freeze=True)
    assert [epoch["dev"] for epoch in model.history] == [{}]
    xs = normalize(plait.load(encoder).embed(texts))
    xs = (xs - xs.mean(axis=0)) / max(np.sqrt(xs.var(axis=0).sum()), np.linalg.norm(xs.mean(axis=0)) / 4)
    found = [list(own.values()) for _, own in model.predict(texts, probabilities=True)]
    fits = (LogisticRegression(C=cost, tol=1e-8, max_iter=9_999).fit(xs, labels) for cost in probe._COSTS)
    assert min(np.abs(fit.predict_proba(xs) - found).max() for fit in fits) < 0.03


@pytest.mark.parametrize(("task", "options"), [("classify", {"arch": "cnn"}), ("tag", {}), ("parse", {})])
def test_a_frozen_encoder_reads_each_text_once(task, options, encoder, tmp_path, monkeypatch):
    read, counts = pretrained.Encoder._read, []
    monkeypatch.setattr(pretrained.Encoder, "_read", lambda *arguments: counts.append(1) or read(*arguments))
    train(task, tmp_path, encoder, 0.2, freeze=True, epochs=1, **options)
    once = len(counts)
    train(task, tmp_path, encoder, 0.2, freeze=True, epochs=3, **options)
    assert len(counts) == 2 * once > 0


def test_prediction_reads_the_middle_of_a_long_text(encoder, tmp_path):
    model, _ = train("classify", tmp_path, encoder, arch="mlp", epochs=1, max_words=10)
    (_, one), (_, other) = model.predict(
        ["the " * 60 + word + " the" * 60 for word in ("cat", "dog")], probabilities=True
    )
    assert one != other


def test_the_example_in_the_docs_runs_on_a_tiny_encoder(encoder):
    page = (Path(__file__).parents[2] / "docs/pretrained.md").read_text(encoding="utf-8")
    [example] = re.findall(r"^```py\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    python("-c", example.replace("sentence-transformers/all-MiniLM-L6-v2", str(encoder)))


def test_nothing_of_the_hub_is_imported_without_the_option():
    program = "import plait, sys; plait.train('tag', [[('a', 'X'), ('b', 'Y')]], epochs=1); print(*sys.modules)"
    assert not {"huggingface_hub", "tokenizers", "torch"} & set(python("-c", program).split())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"arch": "linear"}, "no use for an encoder"),
        ({"vectors": plait.formats.WordVectors(["a"], np.ones((1, 2)))}, "one or the other"),
        ({"encoder": None, "freeze": True}, "name the pretrained encoder"),
    ],
)
def test_options_that_clash_are_refused(options, message, encoder):
    with pytest.raises(plait.InputError, match=message):
        plait.train("classify", [("a", "x"), ("b", "y")], **{"encoder": encoder, **options})
