"""Cuts a recording of any length into windows that end in pauses, and tells where in them someone may be speaking."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from plait._arrays import Array

FRAME = 0.02  # Seconds.

_BANDS = 100, 300, 600, 1_200, 2_400, 4_000  # Their edges, in Hz.
_SILENCE = -80.0  # In dB below full scale.
_RISE = 5.0  # In dB over the background. Steady noise of any colour rises less.
_SMOOTHED, _PAUSE = 5, 15  # Frames.
_SHORTEST_SPEECH = 3


class Window(NamedTuple):
    start: float  # In seconds.
    samples: Array
    rate: int

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.rate

    def after(self, seconds: float) -> "Window":
        return Window(self.start + seconds, self.samples[round(seconds * self.rate) :], self.rate)

    def energies(self) -> Array:
        """`[frames, bands]`."""
        width = round(FRAME * self.rate)
        padded = np.pad(self.samples, (0, max(0, 2 * width - len(self.samples))))
        starts = np.clip(np.arange(0, len(self.samples), width) - width // 2, 0, len(padded) - 2 * width)
        frames = np.lib.stride_tricks.sliding_window_view(padded, 2 * width)[starts]
        powers = np.abs(np.fft.rfft(frames * np.hanning(2 * width)) / width) ** 2
        return np.add.reduceat(powers, np.fft.rfftfreq(2 * width, 1 / self.rate).searchsorted(_BANDS), axis=1)[:, :-1]

    def activity(self) -> Array:
        """For each frame, whether some band stands out from the background. Speech does, and hiss and hum do not."""
        steady = np.median(_around(self.energies(), _SMOOTHED, "minimum"), axis=2)  # A click is too short to count.
        levels = np.maximum(10 * np.log10(_around(steady, _SMOOTHED).mean(axis=2) + 1e-20), _SILENCE)
        heard = levels[_around(levels, 2 * _SMOOTHED + 1).max(axis=1).min(axis=1) > _SILENCE]
        is_brief = len(heard) < min(_PAUSE, len(levels) / 2)  # Then the silence around it is its background.
        usual, low = (_SILENCE, _SILENCE) if is_brief else np.percentile(heard, [50, 5], axis=0)
        rises = np.maximum(levels - usual - _RISE, levels - low - 1.5 * _RISE)
        return np.asarray(rises.max(axis=1) > 0)

    def has_speech(self) -> bool:
        return int(self.activity().sum()) >= _SHORTEST_SPEECH


def _around(energies: Array, frames: int, beyond: Any = "symmetric") -> Array:
    """For each frame and band, the values in so many frames of which it is the middle."""
    padded = np.pad(energies, [(frames // 2, frames // 2), (0, 0)], beyond)
    return np.asarray(np.lib.stride_tricks.sliding_window_view(padded, frames, axis=0))


def windows_of(parts: Iterable[Array], rate: int, longest: int) -> Iterator[Window]:
    """Each has up to so many samples. All but the last end at the quietest place in the last third of those."""
    held, start = np.zeros(0, np.float32), 0
    for part in parts:
        held = np.concatenate([held, part]) if len(held) else part
        while len(held) > longest:
            loudness = _around(Window(0, held[:longest], rate).energies(), _PAUSE).sum(axis=(1, 2))
            cut = round((len(loudness) - 1 - loudness[: len(loudness) * 2 // 3 : -1].argmin()) * FRAME * rate)
            yield Window(start / rate, held[:cut], rate)
            held, start = held[cut:], start + cut
    if len(held):
        yield Window(start / rate, held, rate)
