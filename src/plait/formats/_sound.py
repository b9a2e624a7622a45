"""Sound as one channel of samples with their rate, from files and arrays."""

import os
import re
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from plait._arrays import Array
from plait._errors import InputError, needs
from plait.formats._text import FilePath, is_path, name_of, open_bytes, refusal

SUFFIXES = {".wav", ".wave", ".flac", ".ogg", ".opus", ".mp3", ".aif", ".aiff"}
LOWEST_RATE, HIGHEST_RATE = 1_000, 768_000

# libsndfile reads what there is of a file that is shorter than its header says, and only notes it in its log.
_SHORTFALL = re.compile(r"(?:data|SSND) *: (\d+) \(should be (\d+)\)")
_LENGTH_UNKNOWN = 0x7F00_0000  # A program that writes to a pipe puts about 2**31 or 2**32 in the header.


class Sound(NamedTuple):
    samples: NDArray[np.float32]
    rate: int


def sound_of(item: Any, most_minutes: int) -> Sound:
    """From a path, or a pair of samples, `[length]` or `[length, channels]`, and their rate."""
    if is_path(item):
        source, (samples, rate) = name_of(item), _read(item, most_minutes)
    else:
        source, is_pair = "a sound", isinstance(item, tuple | list) and len(item) == 2 and np.ndim(item[1]) == 0
        samples, rate = (np.asarray(item[0]), item[1]) if is_pair else (np.zeros(()), 0)
        if samples.ndim not in (1, 2) or samples.dtype.kind not in "iuf" or samples[:1].size > 64:
            raise InputError("a sound is a path, or a pair of samples, [length] or [length, channels], and their rate")
        _check_size(source, len(samples), rate, most_minutes)
    if not np.isfinite(samples).all():
        raise InputError(f"{source}: some samples are not finite numbers")
    mono = samples.mean(axis=1, dtype=np.float32) if samples.ndim == 2 else samples.astype(np.float32)
    return Sound(mono, round(rate))


def _read(path: FilePath, most_minutes: int) -> tuple[Array, int]:
    with needs("soundfile", "media", "reading a sound file"):
        import soundfile
    with open_bytes(path):  # It says why a file cannot be opened, which libsndfile does not.
        pass
    try:
        with soundfile.SoundFile(os.fsencode(path)) as file:
            _check_size(name_of(path), file.frames, file.samplerate, most_minutes)
            samples, sizes = file.read(dtype="float32"), _SHORTFALL.findall(file.extra_info)
            lacks_bytes = any(int(found) < int(stated) < _LENGTH_UNKNOWN for stated, found in sizes)
            if lacks_bytes or len(samples) < file.frames:
                raise refusal(path, "the file is cut short")
            return samples, file.samplerate
    except soundfile.SoundFileError:
        raise refusal(path, "this is not a sound file, or it is damaged or cut short") from None


def _check_size(source: str, length: int, rate: Any, most_minutes: int) -> None:
    if isinstance(rate, str) or not LOWEST_RATE <= rate <= HIGHEST_RATE:
        raise InputError(f"{source}: its rate is {rate!r}, and must be from {LOWEST_RATE:,} to {HIGHEST_RATE:,} Hz")
    if length > 60 * most_minutes * rate:
        raise InputError(f"{source}: it is longer than the limit of {most_minutes} minutes; divide it")
