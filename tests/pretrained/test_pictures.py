"""Models of pictures agree with `transformers`, from the picture itself, and learn on."""

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

import plait
from fixtures import labelled, sequences, transducers
from plait import plots
from running import run

RANDOM = np.random.default_rng(0)
PICTURES = [
    Image.fromarray(RANDOM.integers(256, size=shape, dtype=np.uint8)) for shape in [(30, 41, 3), (25, 9, 3), (20, 20)]
]


def inputs(processor):
    return processor([picture.convert("RGB") for picture in PICTURES], return_tensors="pt")


@pytest.mark.parametrize("variant", transducers.VIEWERS)
def test_probabilities_and_vectors_are_those_of_transformers(variant, tmp_path):
    theirs, processor = transducers.viewer(variant, tmp_path)
    with torch.no_grad():
        expected, body = theirs(**inputs(processor)).logits.softmax(1), theirs.base_model(**inputs(processor))
    model = plait.load(tmp_path)
    np.testing.assert_allclose(
        [list(own.values()) for _, own in model.predict(PICTURES, probabilities=True)], expected, atol=1e-4
    )
    vectors = body.last_hidden_state[:, 0] if variant == "vit" else body.pooler_output.reshape(len(PICTURES), -1)
    np.testing.assert_allclose(model.embed(PICTURES), vectors, atol=1e-4, rtol=1e-4)
    np.testing.assert_allclose(model.embed(PICTURES, precision="int8"), vectors, atol=0.05 * vectors.abs().max())


def test_a_folder_gives_each_file_its_label_and_its_vector(tmp_path):
    transducers.viewer("vit", tmp_path / "m")
    (tmp_path / "photos").mkdir()
    for name, picture in zip("abc", PICTURES, strict=True):
        picture.save(tmp_path / "photos" / f"{name}.png")
    model = plait.load(tmp_path / "m")
    expected = [f"{name}.png\t{label}" for name, label in zip("abc", model.predict(PICTURES), strict=True)]
    assert run(tmp_path, "predict m photos")[1].splitlines() == expected
    assert run(tmp_path, "embed m photos -o x.npy")[0] == 0
    np.testing.assert_array_equal(np.load(tmp_path / "x.npy"), model.embed(PICTURES))
    assert model.search(tmp_path / "photos", PICTURES[1:2], top=1)[0]["hits"][0]["text"] == "b.png"


@pytest.mark.parametrize(
    ("variant", "options"), [("resnet", {}), ("dinov2", {"epochs": 4, "lr": 0.003}), ("resnet", {"epochs": 2})]
)
def test_an_encoder_gets_a_head_that_transformers_reads(variant, options, tmp_path):
    _, processor = transducers.viewer(variant, tmp_path / "base", transformers.AutoModel)
    train, dev = (list(zip(*labelled.strokes(count, seed), strict=True)) for count, seed in [(150, 1), (30, 2)])
    model = plait.train("image", train, base=tmp_path / "base", **options)
    assert model.evaluate(dev)["accuracy"] > 70
    model.export(tmp_path / "out", "transformers")
    expected = transformers.AutoModelForImageClassification.from_pretrained(tmp_path / "out")(
        **inputs(processor)
    ).logits
    found = [list(own.values()) for _, own in model.predict(PICTURES, probabilities=True)]
    np.testing.assert_allclose(found, expected.softmax(1).detach(), atol=1e-3)
    plots.report(model, dev, tmp_path / "report.html")
    assert "What the last layer tells apart" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("decoder", ["trocr", "gpt2"])
def test_captions_are_those_of_transformers(decoder, tmp_path):
    theirs, processor, tokenizer = transducers.captioner(decoder, tmp_path)
    expected = tokenizer.batch_decode(theirs.generate(**inputs(processor), max_length=9), skip_special_tokens=True)
    assert plait.load(tmp_path).predict(PICTURES, max_length=8) == [" ".join(text.split()) for text in expected]


def test_captions_are_learnt_over_an_encoder(tmp_path):
    _, processor = transducers.viewer("vit", tmp_path / "base", transformers.AutoModel)
    train, dev = sequences.write_bars(tmp_path, "train", 120, 1), sequences.write_bars(tmp_path, "dev", 20, 2)
    options = {"hidden_size": 32, "layers": 1, "lr": 0.01, "epochs": 15, "batch_size": 8, "patience": 99}
    plait.train("caption", train, dev, base=tmp_path / "base", output=tmp_path / "model", **options)
    model = plait.load(tmp_path / "model")
    assert model.evaluate(dev)["exact_match"] > 50
    model.export(tmp_path / "out", "transformers")
    ids = transformers.VisionEncoderDecoderModel.from_pretrained(tmp_path / "out").generate(**inputs(processor))
    texts = transformers.AutoTokenizer.from_pretrained(tmp_path / "out").batch_decode(ids, skip_special_tokens=True)
    assert model.predict(PICTURES) == texts
