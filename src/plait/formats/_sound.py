"""Sound as one channel of samples with their rate, from files and arrays."""

import functools
import io
import itertools
import math
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from plait._arrays import Array
from plait._errors import InputError, needs
from plait.formats._lines import open_bytes
from plait.formats._messages import refusal
from plait.formats._paths import FilePath, is_path, name_of, suffix_of
from plait.formats._sound_lengths import counted_mp3, ogg_streams, sized_wav

# libsndfile reads the first kind. The second are sound too, so one in a folder is refused, and not passed over.
_READ = "aif aifc aiff au caf flac mp2 mp3 nist oga ogg opus rf64 snd sph voc w64 wav wave"
_UNREAD = "3gp aac ac3 amr ape m4a m4b mka mp4 spx weba webm wma wv"
SUFFIXES = {f".{suffix}" for suffix in f"{_READ} {_UNREAD}".split()}
LOWEST_RATE, HIGHEST_RATE = 1_000, 768_000

# libsndfile reads what there is of a file that is shorter than its header says, and only notes it in its log.
_SHORTFALL = re.compile(r"(?:data|SSND|Data Size|riff|Riff size) *: (\d+) \(should be (\d+)\)")
_LENGTH_UNKNOWN = 0x7F00_0000  # A program that writes to a pipe puts about 2**31 or 2**32 in the header.
_NOT_SOUND = "this is not a sound file, or it is damaged or cut short"
_FRAMES_UNKNOWN = 2**63 - 1
_SAMPLES_AT_ONCE = 2**18


class Sound(NamedTuple):
    samples: NDArray[np.float32]
    rate: int


def sound_of(item: Any, most_minutes: float) -> Sound:
    """From a path, or a pair of samples, `[length]` or `[length, channels]`, and their rate."""
    parts = list(sound_in_parts(item, most_minutes))
    return Sound(np.concatenate([part.samples for part in parts]), parts[0].rate)


def sound_in_parts(item: Any, most_minutes: float = math.inf) -> Iterator[Sound]:
    """The same, as it is read. The first part may be empty."""
    source = name_of(item) if is_path(item) else "a sound"
    for samples, rate in _read(item, most_minutes) if is_path(item) else [_given(item, most_minutes)]:
        if not np.isfinite(samples).all():
            raise InputError(f"{source}: some samples are not finite numbers")
        yield Sound(
            samples.mean(axis=1, dtype=np.float32) if samples.ndim == 2 else samples.astype(np.float32), round(rate)
        )


def resampled(item: Any, rate: int) -> Iterator[Array]:
    """Its samples at this rate, as they are read. Whole numbers become fractions of their range."""
    with needs("soxr", "media", "a pretrained model for speech"):
        import soxr
    first = next(parts := sound_in_parts(item))
    kind = np.dtype(float) if is_path(item) else np.asarray(item[0]).dtype
    scale = np.float32(1 if kind.kind == "f" else 2.0 ** -(15 if kind.itemsize > 4 else 8 * kind.itemsize - 1))
    stream = soxr.ResampleStream(first.rate, rate, 1) if first.rate != rate else None
    for samples, _ in itertools.chain([first], parts):
        yield stream.resample_chunk(samples * scale) if stream else samples * scale
    yield from [stream.resample_chunk(np.zeros(0, np.float32), last=True)] if stream else ()


def _given(item: Any, most_minutes: float) -> tuple[Array, Any]:
    is_pair = isinstance(item, tuple | list) and len(item) == 2 and np.ndim(item[1]) == 0
    samples, rate = (np.asarray(item[0]), item[1]) if is_pair else (np.zeros(()), 0)
    if samples.ndim not in (1, 2) or samples.dtype.kind not in "iuf" or samples[:1].size > 64:
        raise InputError("a sound is a path, or a pair of samples, [length] or [length, channels], and their rate")
    _check_size("a sound", len(samples), rate, most_minutes)
    return samples, rate


def _read(path: FilePath, most_minutes: float) -> Iterator[tuple[Array, int]]:
    with needs("soundfile", "media", "reading a sound file"):
        import soundfile
    with open_bytes(path):  # It says why a file cannot be opened, which libsndfile does not.
        pass
    length, rates = 0, set()
    try:
        for part in _parts(path):
            rates.add(rate := part.samplerate)
            if len(rates) > 1:
                raise refusal(path, f"it joins sounds at {min(rates):,} and {max(rates):,} Hz; save it at one rate")
            _check_size(name_of(path), _stated_length(part), rate, most_minutes)
            yield np.zeros(0, np.float32), rate
            for block in _blocks(part):
                length += len(block)
                _check_size(name_of(path), length, rate, most_minutes)
                yield block, rate
    except EOFError:
        raise refusal(path, "the file is cut short") from None
    except soundfile.SoundFileError:
        if (kind := suffix_of(path)[1:]) in _UNREAD.split():
            raise refusal(path, f"{kind.upper()} sound cannot be read; save it as WAV, FLAC or MP3") from None
        raise refusal(path, _NOT_SOUND) from None


@functools.cache
def _stream_type() -> Any:
    import soundfile

    class Stream(soundfile.SoundFile):  # type: ignore[misc]
        def seekable(self) -> bool:
            """Or else soundfile seeks after each block, which fails at an unknown end, and leaves clicks in MP3."""
            return False

    return Stream


def _parts(path: FilePath) -> Iterator[Any]:
    """The open files that hold its sound. For most, that is the file itself."""
    with _stream_type()(os.fspath(path) if os.name == "nt" else os.fsencode(path)) as file:
        if file.format == "RAW":  # libsndfile takes any bytes for sound, if their name ends in .au or the like.
            raise refusal(path, _NOT_SOUND)
        if not (rewritten := _rewriter(file)):
            yield file
            return
    for content in rewritten(Path(path).read_bytes()):
        with _stream_type()(io.BytesIO(content)) as part:
            yield part


def _rewriter(file: Any) -> Callable[[bytes], list[bytes]] | None:
    if file.subtype == "MPEG_LAYER_III":
        return counted_mp3
    if file.format == "OGG":
        return ogg_streams
    return sized_wav if file.format in ("WAV", "WAVEX", "RF64") and not file.frames else None


def _stated_length(file: Any) -> int:
    """Or 0, if libsndfile does not know it or only guesses."""
    is_guess = file.subtype in ("MPEG_LAYER_I", "MPEG_LAYER_II")
    return 0 if is_guess or file.frames == _FRAMES_UNKNOWN else int(file.frames)


def _blocks(file: Any) -> Iterator[Array]:
    """Yields `[length, channels]` until the sound ends. Raises `EOFError` if that is too soon."""
    length = 0
    while len(block := file.read(_SAMPLES_AT_ONCE // file.channels, "float32", always_2d=True)):
        length += len(block)
        yield block
    sizes = _SHORTFALL.findall(file.extra_info)
    if length < _stated_length(file) or any(int(found) < int(stated) < _LENGTH_UNKNOWN for stated, found in sizes):
        raise EOFError


def _check_size(source: str, length: int, rate: Any, most_minutes: float) -> None:
    if isinstance(rate, str) or not LOWEST_RATE <= rate <= HIGHEST_RATE:
        raise InputError(f"{source}: its rate is {rate!r}, and must be from {LOWEST_RATE:,} to {HIGHEST_RATE:,} Hz")
    if length > 60 * most_minutes * rate:
        raise InputError(f"{source}: it is longer than the limit of {most_minutes} minutes; divide it")
