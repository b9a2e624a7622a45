import logging

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import plait
from fixtures import labelled
from plait.tasks._shared.pictures import augmentation

SMALL = {"channels": 4, "hidden_size": 16, "batch_size": 8, "lr": 0.01, "epochs": 5}
NAMES = ["lying", "standing", "leaning"]


def test_folders_of_pictures_of_any_size_and_mode(tmp_path, caplog):
    caplog.set_level(logging.INFO, "plait")
    for i, (picture, label) in enumerate(zip(*labelled.strokes(90, 1), strict=True)):
        (folder := tmp_path / "train" / NAMES[label]).mkdir(parents=True, exist_ok=True)
        image = Image.fromarray(picture).resize([(16, 12), (16, 12), (300, 200)][i % 3])
        image.convert(["L", "RGB", "P", "RGBA"][i % 4]).save(folder / f"{i}.{'jpg' if i % 4 < 2 else 'png'}")
    (folder / "notes.txt").write_text("no picture")
    (folder / "._1.png").write_text("hidden")
    model = plait.train("image", tmp_path / "train", **SMALL)
    assert "pictures of 16 x 12 in grey" in caplog.text
    assert "Skipped 1 of another kind than a picture" in caplog.text

    answers = model.predict(tmp_path / "train")
    assert len(answers) == 90
    assert [name for name, _ in answers] == sorted(name for name, _ in answers)
    assert np.mean([name.startswith(f"{label}/") for name, label in answers]) > 0.9
    name, label = answers[0]
    assert model.predict(path := tmp_path / "train" / name) == model.predict([Image.open(path).copy()]) == [label]
    with pytest.raises(plait.InputError, match="a folder for each class"):
        plait.train("image", folder)


def test_colour_is_kept_when_it_is_there():
    pairs = [
        (np.full((5, 5, 3), colour, np.uint8), name) for colour, name in [((200, 0, 0), "red"), ((0, 102, 0), "green")]
    ]
    assert plait.train("image", pairs * 20, **SMALL).predict([picture for picture, _ in pairs]) == ["red", "green"]


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (3, 70), (64, 64)])
def test_the_cnn_takes_any_shape(shape):
    pairs = [(np.full(shape, shade, np.uint8), str(shade)) for shade in (10, 200)]
    assert plait.train("image", pairs * 10, epochs=20, channels=8).evaluate(pairs)["accuracy"] == 100


def test_sampling_is_bilinear():
    random = np.random.default_rng(0)
    pictures, rows, columns = random.random((2, 5, 7, 1)), *random.uniform(-1, 8, (2, 2, 5, 7))
    rows, columns = rows.clip(0, 4), columns.clip(0, 6)
    expected = [ndimage.map_coordinates(pictures[i, :, :, 0], [rows[i], columns[i]], order=1) for i in range(2)]
    np.testing.assert_allclose(augmentation._sampled(pictures, rows, columns)[..., 0], expected)


def test_no_strength_leaves_a_picture_as_it_is_or_mirrors_it():
    random = np.random.default_rng(0)
    pictures = random.random((20, 5, 7, 3))
    np.testing.assert_allclose(augmentation.distorted(pictures, 0, False, random), pictures, atol=1e-5)
    found = augmentation.distorted(pictures, 0, True, random)
    same, mirrored = (
        np.isclose(found, each, atol=1e-5).all(axis=(1, 2, 3)) for each in (pictures, pictures[:, :, ::-1])
    )
    assert (same != mirrored).all()
    assert 0 < same.sum() < 20
    assert not np.allclose(augmentation.distorted(pictures, 1, False, random), pictures, atol=0.1)
