"""Pictures as bytes of shape `[height, width, channels]`, from IDX files, image files and arrays."""

import io
import math
import os
import re
import struct
import warnings
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plait._arrays import Array
from plait._errors import InputError, needs
from plait.formats._arrivals import Arriving
from plait.formats._lines import open_bytes
from plait.formats._messages import refusal
from plait.formats._paths import FilePath, is_path, suffix_of

Pixels = NDArray[np.uint8]  # With one channel for grey, or three for red, green and blue.

MOST_PIXELS = 2**27

# Pillow reads the first kind. The second are pictures too, so one in a folder is refused, and not passed over.
_READ = """apng avif avifs blp bmp bw cur dcx dds dib fit fits flc fli ftc ftu gbr gif icb icns ico im j2c j2k jfi jfif
    jif jp2 jpc jpe jpeg jpf jpg jpx mpo msp pbm pcd pcx pfm pgm pjp pjpeg png pnm ppm psd pxr qoi ras rgb rgba sgi tga
    tif tiff vda vst webp xbm xpm"""
_UNREAD = "arw cr2 cr3 dng emf eps exr heic heif hif jxl jxr nef orf raf rw2 svg wmf xcf"
SUFFIXES = {f".{suffix}" for suffix in f"{_READ} {_UNREAD}".split()}

_SAMPLE_FORMAT, _UNSIGNED = 339, (1,)  # A tag of TIFF, and its default.
_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_BYTES_AT_ONCE = 2**20


def is_picture(path: FilePath) -> bool:
    return Path(path).suffix.lower() in SUFFIXES


def read_picture(path: FilePath) -> Pixels:
    """Upright, as a viewer shows it."""
    pillow = _pillow()
    with open_bytes(path) as stream, warnings.catch_warnings(action="ignore"):
        try:
            image = pillow.Image.open(stream)
            if image.width * image.height > MOST_PIXELS:
                raise InputError(f"the picture has more than the limit of {MOST_PIXELS:,} pixels")
            return pixels_of(image)
        except InputError as error:
            raise refusal(path, str(error)) from None
        except OSError as error:
            if (kind := suffix_of(path)[1:]) in _UNREAD.split():
                raise refusal(path, f"{kind.upper()} pictures cannot be read; save it as JPEG or PNG") from None
            if isinstance(error, pillow.UnidentifiedImageError):
                raise refusal(path, "this is not a picture, or it is damaged") from None
            raise


def pixels_of(picture: Any) -> Pixels:
    """From a Pillow image, or an array of 0 to 255, of 16 bits or of fractions. Transparency is laid over white."""
    array = _upright_array(picture) if hasattr(picture, "getbands") else np.asarray(picture)
    if array.ndim == 2:
        array = array[:, :, None]
    if array.ndim != 3 or not array.size or array.shape[2] > 4 or array.dtype.kind not in "biuf":
        raise InputError(
            f"a picture is numbers of shape [height, width] or [height, width, channels], not {array.shape}"
        )
    if array.dtype.name == "uint16":
        array = _as_bytes(array)
    if array.dtype != np.uint8:
        if not 0 <= array.min() <= array.max() <= 255:
            raise InputError(f"pixels run from 0 to 255, or to 1, but these run from {array.min()} to {array.max()}")
        fractions = array.dtype.kind in "bf" and array.max() <= 1
        array = np.rint(array * (255.0 if fractions else 1.0)).astype(np.uint8)
    if array.shape[2] in (2, 4):
        opacity = array[:, :, -1:] / np.float32(255)
        array = np.rint(array[:, :, :-1] * opacity + 255 * (1 - opacity)).astype(np.uint8)
    return array[:, :, :1].copy() if array.shape[2] == 3 and (array == array[:, :, :1]).all() else array


def _upright_array(image: Any) -> Array:
    is_unsigned = image.format == "TIFF" and image.tag_v2.get(_SAMPLE_FORMAT, _UNSIGNED) == _UNSIGNED
    image = _pillow().ImageOps.exif_transpose(image)
    if not image.mode.startswith("I"):
        is_plain = image.mode in ("L", "RGB", "F") and not image.has_transparency_data
        return np.asarray(image if is_plain else image.convert("RGBA"))
    grey = np.asarray(image)  # Of 16 or 32 bits, which Pillow's conversion would clip. It takes 32 to be signed.
    return np.where(grey == image.info.get("transparency"), 255, _as_bytes(grey.astype("u4") if is_unsigned else grey))


def _as_bytes(deep: Array) -> Array:
    """Wide integers often hold narrower values. So white is the top of the narrowest type that has room for them."""
    white = next(top for top in (255, 65_535, np.iinfo(deep.dtype).max) if deep.max() <= top)
    return np.rint(deep * (255 / white)).astype(np.uint8) if deep.min() >= 0 else deep


def picture_of(item: Any) -> Pixels:
    """From a path, a Pillow image or an array."""
    return read_picture(item) if is_path(item) else pixels_of(item)


def shrunk(picture: Any, longest: int) -> Pixels:
    """That, with no side over `longest`."""
    pixels = picture_of(picture)
    height, width, channels = pixels.shape
    if (factor := longest / max(height, width)) >= 1:
        return pixels
    return reshaped(pixels, max(1, round(height * factor)), max(1, round(width * factor)), channels)


def reshaped(pixels: Pixels, height: int, width: int, channels: int, resampling: int = 2) -> Pixels:
    """The kind of `resampling` has Pillow's number, where 2 is bilinear."""
    if pixels.shape[2] > channels:
        pixels = np.rint(pixels @ [[0.299], [0.587], [0.114]]).astype(np.uint8)
    if pixels.shape[:2] != (height, width):
        image = _pillow().Image.fromarray(pixels[:, :, 0] if pixels.shape[2] == 1 else pixels)
        pixels = np.asarray(image.resize((width, height), resampling)).reshape(height, width, -1)
    return pixels if pixels.shape[2] == channels else pixels.repeat(channels, axis=2)


def _pillow() -> ModuleType:
    with needs("pillow", "media", "reading or resizing a picture"):
        import PIL.Image
        import PIL.ImageOps
    return PIL


def read_idx_images(path: FilePath) -> Iterator[Pixels]:
    return map(pixels_of, _read_idx(path, (3, 4), "images"))


def read_labelled_idx(path: FilePath) -> Iterator[tuple[Pixels, str]]:
    """The labels of `train-images-idx3-ubyte` are in `train-labels-idx1-ubyte`, compressed or not."""
    images = list(read_idx_images(path))
    stem = re.sub(r"\.(gz|bz2|xz)$", "", Path(path).name)
    wanted = Path(path).with_name(re.sub(r"idx[34]", "idx1", stem.replace("images", "labels")))
    beside = [name for suffix in ("", ".gz", ".bz2", ".xz") if os.path.isfile(name := f"{wanted}{suffix}")]
    if not beside or wanted.name == stem:
        example = "train-labels-idx1-ubyte for train-images-idx3-ubyte" if wanted.name == stem else wanted.name
        raise refusal(path, f"there is no file of labels beside it, such as {example}")
    labels = [str(label) for label in _read_idx(beside[0], (1,), "labels")]
    if len(labels) != len(images):
        raise refusal(path, f"it has {len(images):,} images, but {beside[0]} has {len(labels):,} labels")
    return zip(images, labels, strict=True)


def _read_idx(path: FilePath, ranks: tuple[int, ...], content: str) -> Iterator[Array]:
    """Yields the array's items. Its header is two zero bytes, a type, a rank, and each size in four bytes."""
    with open_bytes(path) as file:
        stream = io.BufferedReader(Arriving(file))
        magic = stream.read(4)
        if len(magic) < 4 or magic[:2] != b"\0\0" or magic[2] not in _IDX_TYPES or magic[3] not in ranks:
            found = "it is empty" if not magic else f"this is not an IDX file of {content}"
            raise refusal(path, f"{found}; name the file of images, or a folder")
        count, *shape = struct.unpack(f">{magic[3]}I", stream.read(4 * magic[3]))
        if math.prod(shape) > MOST_PIXELS:
            raise refusal(path, f"pictures of shape {shape} pass the limit of {MOST_PIXELS:,} pixels")
        if not count or not math.prod(shape):
            raise refusal(path, f"its header gives {count:,} {content} of shape {shape}")
        dtype = np.dtype(_IDX_TYPES[magic[2]])
        size = dtype.itemsize * math.prod(shape)
        for start in range(0, count, step := max(1, _BYTES_AT_ONCE // size)):
            wanted = size * min(step, count - start)
            if len(block := stream.read(wanted)) < wanted:
                found = f"{start + len(block) // size:,} of its {count:,} {content}"
                raise refusal(path, f"the file is cut short, after {found}")
            yield from np.frombuffer(block, dtype).reshape(-1, *shape)
        if stream.read(1):
            raise refusal(path, f"the file holds more than the {count:,} {content} that its header gives")
