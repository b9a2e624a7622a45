"""Log-mel features, and their random distortion.

Windows are measured in seconds and bands in hertz. So a sound has the same features at any rate, with no resampling.
"""

import functools

import numpy as np

from plait._arrays import Array
from plait.formats._sound import Sound

Frames = Array  # [frames, bands]

_HOP, _WINDOW, _TRANSFORM = 0.010, 0.025, 0.040  # In seconds.
_EDGES = 700 * (np.geomspace(1 + 40 / 700, 1 + 7_600 / 700, 56 + 2) - 1)  # In Hz, evenly spaced in mels.
_RANGE = 16.0  # What is this many nats (70 dB) below the loudest band is silence.
_MARGIN = 4  # The frames of silence at each end, so that the shortest word has room for its letters.
_FRAMES_AT_ONCE = 1_000


def bands_heard(rate: float) -> int:
    """How many bands a recording at this rate holds. Its filter has dulled the top twentieth."""
    return int(np.sum(_EDGES[2:] <= 0.951 * rate / 2))


def log_mel(sound: Sound) -> Frames:
    samples, rate = sound
    width, size = round(_WINDOW * rate), round(_TRANSFORM * rate)
    starts = np.rint(np.arange(1 + round(len(samples) / rate / _HOP)) * _HOP * rate).astype(int)
    padded = np.pad(samples - samples.sum() / max(1, len(samples)), (width // 2, width + 1))
    windows, taper = np.lib.stride_tricks.sliding_window_view(padded, width), np.hanning(width) / width
    energies = [
        np.abs(np.fft.rfft(windows[some] * taper, size)) ** 2 @ _filters(rate, size)
        for some in np.split(starts, range(_FRAMES_AT_ONCE, len(starts), _FRAMES_AT_ONCE))
    ]
    return np.asarray(np.log(np.concatenate(energies) + 1e-30), np.float16)


@functools.lru_cache(8)
def _filters(rate: int, size: int) -> Array:
    """`[frequencies, bands]`: a triangle for each band."""
    frequencies = np.fft.rfftfreq(size, 1 / rate)
    return np.array([np.interp(frequencies, _EDGES[i : i + 3], [0, 1, 0]) for i in range(len(_EDGES) - 2)]).T


def levelled(frames: Frames, bands: int) -> Frames:
    """From 0 for silence to 1 for the loudest, whatever the gain, with a margin at each end."""
    logs = frames[:, :bands].astype(np.float32)
    levels = np.zeros((len(logs) + 2 * _MARGIN, bands), np.float32)
    levels[_MARGIN:-_MARGIN] = np.maximum(0, 1 + (logs - max(logs.max(), -40)) / _RANGE)
    return levels


def length_levelled(frames: Frames) -> int:
    return len(frames) + 2 * _MARGIN


def distorted(levels: Frames, fewest: int, strength: float, random: np.random.Generator) -> Frames:
    """Another tempo, voice and microphone, with stretches of time and of bands hidden (Park et al. 2019)."""
    tempo, pitch, gain, tilt = strength * random.uniform(-1, 1, 4)
    bands = levels.shape[1]
    length = max(fewest, round(len(levels) * np.exp(0.2 * tempo)))
    times = np.linspace(0, len(levels) - 1, length)
    levels = _between(_between(levels, times).T, np.minimum(np.arange(bands) * np.exp(0.04 * pitch), bands - 1)).T
    levels = np.maximum(0, levels + (levels > 0) * 0.07 * (gain + tilt * np.linspace(-1, 1, bands, dtype=np.float32)))
    middle = levels.mean()
    for start, width in zip(*random.random((2, 2)) * [[bands], [strength * bands / 7]], strict=True):
        levels[:, int(start) : int(start + width)] = middle
    for start, width in zip(*random.random((2, 1 + length // 50)) * [[length], [strength * 6]], strict=True):
        levels[int(start) : int(start + width)] = middle
    return np.asarray(levels, np.float32)


def _between(rows: Frames, places: Array) -> Frames:
    below = places.astype(int)
    share = (places - below).astype(np.float32)[:, None]
    return np.asarray((1 - share) * rows[below] + share * rows[np.minimum(below + 1, len(rows) - 1)])
