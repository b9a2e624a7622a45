"""Whisper (Radford et al., 2023): BART's decoder over an encoder of thirty seconds of log-mel features."""

import functools
import math
from typing import Any

import numpy as np

import plait
from plait import Tensor, nn
from plait._arrays import Array
from plait.pretrained import _bart
from plait.pretrained._config import Config
from plait.pretrained._files import Files
from plait.pretrained._generation import Generation
from plait.pretrained._subwords import read_subwords
from plait.pretrained._weights import Blueprint

RATE, _HOP, _WINDOW = 16_000, 160, 400


class Whisper(nn.Module):
    """It hears up to so many `samples`, and has a state for each `step` of them. `usage` names its marks."""

    step = 2 * _HOP

    def __init__(self, config: Config, files: Files) -> None:
        Config(files.json("preprocessor_config.json")).require(
            sampling_rate=RATE, hop_length=_HOP, n_fft=_WINDOW, dither=0
        )
        self.size, self.bands, states = config["d_model"], config["num_mel_bins"], config["max_source_positions"]
        self.conv1, self.conv2 = (
            nn.Conv1d(self.bands, self.size, 3, padding=1),
            nn.Conv1d(self.size, self.size, 3, 2, padding=1),
        )
        self.encoder = _bart.stack_of(Config(config | {"max_position_embeddings": states}), "encoder")
        self.writer = _bart.writer_of(
            Config(config | {"max_position_embeddings": config["max_target_positions"]}), self.size
        )
        self.samples, self.usage = states * self.step, files.json("generation_config.json")
        self.generation, self.target = Generation.of(files), read_subwords(files, config["vocab_size"])
        upper = range(config["decoder_layers"] // 2, config["decoder_layers"])
        every = [(layer, head) for layer in upper for head in range(config["decoder_attention_heads"])]
        self.alignment_heads = self.usage.get("alignment_heads") or every

    def __call__(self, samples: Array) -> Tensor:
        """The silence after the sound has one state, but for the last. So only the start of it is convolved."""
        states = self.samples // self.step
        own = min(states, (len(samples) + _WINDOW) // self.step + 4)
        rows = np.append(np.minimum(np.arange(states - 1), own - 2), own - 1)
        return self.encoder(self._convolved(self.features(samples)[: 2 * own])[rows])

    @plait.block
    def _convolved(self, features: Any) -> Tensor:
        return plait.gelu(self.conv2(plait.gelu(self.conv1(features))))

    def features(self, samples: Array) -> Array:
        """`[frames, bands]`, with silence after the sound. What is 80 dB below the loudest is raised to that."""
        frames, energies = self.samples // _HOP, np.zeros((self.samples // _HOP, self.bands))
        padded = np.pad(np.pad(samples, (0, self.samples - len(samples))), _WINDOW // 2, "reflect")
        heard = min(frames, (len(samples) + _WINDOW) // _HOP)
        windows = np.lib.stride_tricks.sliding_window_view(padded, _WINDOW)[::_HOP][:heard]
        powers = np.abs(np.fft.rfft(windows * np.hanning(_WINDOW + 1)[:-1])) ** 2
        energies[:heard] = np.einsum("tf,fb->tb", powers, _mel_filters(self.bands), optimize=True)
        logs = np.log10(np.maximum(energies, 1e-10))
        return np.asarray((np.maximum(logs, logs.max() - 8) + 4) / 4, np.float32)


@functools.cache
def _mel_filters(bands: int) -> Array:
    """Triangles of equal area on Slaney's scale, which is linear up to 1,000 Hz, or 15 mels."""
    step = math.log(6.4) / 27
    mels = np.linspace(0, 15 + math.log(RATE / 2 / 1_000) / step, bands + 2)
    edges, frequencies = (
        np.where(mels < 15, mels * 200 / 3, 1_000 * np.exp((mels - 15) * step)),
        np.fft.rfftfreq(_WINDOW, 1 / RATE),
    )
    return np.array(
        [np.interp(frequencies, edges[i : i + 3], [0, 2 / (edges[i + 2] - edges[i]), 0]) for i in range(bands)]
    ).T


_DEFAULTS = _bart.DEFAULTS | {
    "positions": "learnt", "norm_first": True, "layernorm_embedding": False, "has_final_bias": False, "biases": "qvof",
    "dropout": 0.0,
}  # fmt: skip


def whisper_in(files: Files, tunes_encoder: bool = False) -> Blueprint[Whisper]:
    config = Config(_DEFAULTS | files.config | {"scale_embedding": False})
    fixed = r"subwords\.|^writer\.output|^conv|" + (r"^encoder\.positions" if tunes_encoder else "^encoder")
    return Blueprint(
        files,
        lambda: Whisper(config, files),
        lambda theirs: {key.replace("encoder.conv", "conv"): own for key, own in _bart.renamed(theirs, config).items()},
        fixed,
    )
