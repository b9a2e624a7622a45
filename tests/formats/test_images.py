import gzip
import struct

import numpy as np
import pytest
from PIL import Image, ImageOps

import plait
from fixtures import labelled
from plait.formats import _images

GREY = np.repeat(np.arange(0, 240, 40, dtype=np.uint8), 8).reshape(6, 8)


@pytest.mark.parametrize("mode", ["L", "P", "RGB", "RGBA", "LA", "I;16"])
def test_a_grey_picture_is_the_same_in_any_mode(tmp_path, mode):
    deep = Image.fromarray(GREY.astype(np.uint16) * 257)
    (deep if mode == "I;16" else Image.fromarray(GREY).convert(mode)).save(tmp_path / "a.PNG")
    np.testing.assert_equal(_images.read_picture(tmp_path / "a.PNG"), GREY[:, :, None])


def test_what_is_transparent_is_white(tmp_path):
    Image.fromarray(np.array([[[255, 0, 0, 255], [0, 0, 0, 0], [0, 0, 0, 51]]], np.uint8)).save(tmp_path / "a.png")
    assert _images.read_picture(tmp_path / "a.png").tolist() == [[[255, 0, 0], [255, 255, 255], [204, 204, 204]]]
    Image.fromarray(GREY).convert("P").save(tmp_path / "b.png", transparency=0)
    assert _images.read_picture(tmp_path / "b.png")[:2, 0, 0].tolist() == [255, 40]
    Image.fromarray(GREY * np.uint16(257)).save(tmp_path / "c.png", transparency=0)
    assert _images.read_picture(tmp_path / "c.png")[:2, 0, 0].tolist() == [255, 40]


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
def test_a_photograph_is_turned_upright(tmp_path, mode):
    (exif := Image.Exif())[0x0112] = 6
    Image.fromarray(np.rot90(GREY)).convert(mode).save(tmp_path / "a.jpg", exif=exif, quality=100)
    np.testing.assert_allclose(_images.read_picture(tmp_path / "a.jpg")[:, :, 0].astype(int), GREY, atol=3)


@pytest.mark.parametrize(
    ("name", "options"), [("a.jpg", {"quality": 100}), ("a.png", {}), ("a.tif", {"compression": "tiff_lzw"})]
)
def test_an_opened_photograph_is_turned_as_its_file_is(tmp_path, name, options):
    (exif := Image.Exif())[0x0112] = 6
    Image.fromarray(np.rot90(GREY)).save(tmp_path / name, exif=exif, **options)
    with Image.open(tmp_path / name) as image:
        for given in image, image, ImageOps.exif_transpose(image), image.convert("RGB"), tmp_path / name:
            np.testing.assert_allclose(_images.shrunk(given, 8)[:, :, 0].astype(int), GREY, atol=3)


@pytest.mark.parametrize(
    ("dtype", "white", "name"),
    [
        *[("i4", white, "a.tif") for white in (255, 2**16 - 1, 2**31 - 1)],
        *[("u2", white, name) for white in (255, 2**16 - 1) for name in ("a.png", "a.tif", "a.pgm")],
        (">u2", 2**16 - 1, "a.tif"),
        ("f4", 1, "a.tif"),
        ("f4", 255, "a.tif"),
    ],
)
def test_a_deep_picture_keeps_its_greys(tmp_path, dtype, white, name):
    image = Image.fromarray((GREY * (white / 255)).astype(dtype))
    image.save(tmp_path / name)
    for given in image, tmp_path / name:
        np.testing.assert_equal(_images.shrunk(given, 8), GREY[:, :, None])


def test_32_bits_may_have_no_sign_but_no_pixel_is_below_zero(tmp_path):
    Image.fromarray((GREY * np.uint32(0x01010101)).view("i4")).save(path := tmp_path / "a.tif")
    with pytest.raises(plait.InputError, match=r"a\.tif: pixels run from 0 to 255"):
        _images.read_picture(path)
    signed, unsigned = (struct.pack("<HHIH", 339, 3, 1, sample_format) for sample_format in (2, 1))
    path.write_bytes(path.read_bytes().replace(signed, unsigned))
    np.testing.assert_equal(_images.read_picture(path), GREY[:, :, None])


def test_whatever_pillow_opens_is_a_picture():
    opened = {suffix for suffix, kind in Image.registered_extensions().items() if kind in Image.OPEN}
    assert opened - _images.SUFFIXES <= {".bufr", ".grib", ".h5", ".hdf", ".iim", ".mpeg", ".mpg", ".ps"}


def test_every_picture_in_a_folder_is_answered_or_refused(tmp_path):
    model = plait.train("image", [(GREY, "a"), (GREY[::-1], "b")], arch="mlp", epochs=1)
    names = ["a.avif", "b.JFIF", "c.jp2", "d.png", "e.tga"]
    for name in names:
        Image.fromarray(GREY).save(tmp_path / name)
    assert model.predict(tmp_path) == [(name, *model.predict([GREY])) for name in names]
    (tmp_path / "f.heic").write_bytes(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(99))
    with pytest.raises(plait.InputError, match=r"f\.heic: HEIC pictures cannot be read; save it as JPEG or PNG"):
        model.predict(tmp_path)


def test_an_array_is_bytes_or_fractions():
    for array in GREY / 255, GREY * np.uint16(257), GREY.astype(float), GREY.tolist():
        np.testing.assert_equal(_images.pixels_of(array), GREY[:, :, None])
    for array in -GREY.astype(int), GREY * np.nan, GREY.ravel(), "text":
        with pytest.raises(plait.InputError):
            _images.pixels_of(array)


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_a_picture_that_is_cut_short_is_refused(tmp_path, name):
    Image.fromarray(labelled.strokes(1, 0, side=64)[0][0]).save(path := tmp_path / name)
    whole = path.read_bytes()
    for length in 0, 20, len(whole) // 2:
        path.write_bytes(whole[:length])
        with pytest.raises(plait.InputError, match=f"{name}: .*damaged"):
            _images.read_picture(path)


def test_idx_finds_its_labels(tmp_path):
    pictures, labels = labelled.strokes(9_000, 0)
    found, names = zip(*_images.read_labelled_idx(labelled.write_idx(tmp_path, "a", pictures, labels)), strict=True)
    np.testing.assert_equal(np.array(found), pictures[..., None])
    assert list(names) == list(map(str, labels))


def test_faulty_idx_files_are_refused(tmp_path):
    pictures, labels = labelled.strokes(5, 0)
    path, whole = labelled.write_idx(tmp_path, "a", pictures, labels), labelled.idx(pictures)
    path = path.with_suffix("")
    for content, message in [
        (whole[:-1], "cut short, after 4 of its 5 images"),
        (whole[:9], "cut short"),
        (gzip.compress(whole)[:-20], "cut short"),
        (whole + b"\0", "more than the 5 images"),
        (whole[:8] + b"\xff" * 8, "pass the limit"),
        (whole[:8] + bytes(8), "its header gives"),
        (labelled.idx(labels), "not an IDX file of images"),
        (labelled.idx(pictures[:3]), "it has 3 images, but .* has 5 labels"),
        (b"", "it is empty"),
    ]:
        path.write_bytes(content)
        with pytest.raises(plait.InputError, match=message):
            _images.read_labelled_idx(path)
    path.write_bytes(whole)
    (tmp_path / "a-labels-idx1-ubyte").unlink()
    with pytest.raises(plait.InputError, match="no file of labels beside it, such as a-labels-idx1-ubyte"):
        _images.read_labelled_idx(path)
