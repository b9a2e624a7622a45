"""What Whisper hears in one window, with the checks of Radford et al. (2023) against words that nobody said."""

import itertools
import math
import re
import zlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

import plait
from plait._arrays import Array
from plait._errors import InputError
from plait._training.settings import unknown
from plait.formats._words import IDEOGRAPHS
from plait.pretrained._decoder import Cache
from plait.pretrained._whisper import Whisper
from plait.tasks._builtin.lm.sampling import LineSampling
from plait.tasks._pretrained.speech.timing import Word
from plait.tasks._pretrained.speech.windows import FRAME, Window
from plait.tasks._shared.seq2seq.repeats import LoopGuard

_NO_SPEECH, _LEAST_LOG, _MOST_COMPRESSION = 0.6, -1.0, 2.4
_TEMPERATURES = (0.2, 0.4, 0.6)
_GUARD, _SUBWORDS_A_SECOND = LoopGuard(4), 20
_MOST_UNHEARD = 3.0  # Seconds of speech after the last word. Whisper may end a window early.
_UNSPACED = re.compile(f"[\u0e00-\u0eff\u1000-\u109f{IDEOGRAPHS}]")


class _Heard(NamedTuple):
    ids: list[int]
    log: float  # The mean log probability of a subword.


class Listener:
    """It hears one recording. Its `language` is the one that is given, or else the first that it hears."""

    def __init__(self, network: Whisper, options: Any, with_times: bool) -> None:
        self.network, self.options, self.with_times = network, options, with_times
        self.marks = network.target.special_marks()
        self.languages = {mark[2:-2]: i for mark, i in network.usage.get("lang_to_id", {}).items()}
        self.language: str | None = options.language and options.language.lower() if self.languages else "en"
        if options.language and options.language.lower() not in (self.languages or ["en"]):
            raise unknown("language code", options.language, self.languages or ["en"])
        if options.into not in (None, "en"):
            raise InputError(f"Whisper translates only into English, so --into must be en, and not {options.into}")

    def remember(self, window: Window) -> Cache:
        return self.network.writer.remember(self.network(window.samples))

    def first_logs(self, memories: Cache) -> Array:
        """The log probabilities after the mark that starts, which tell the language, and whether anyone speaks."""
        writer = self.network.writer
        states, _ = writer([self.network.generation.decoder_start_token_id], memories)
        return plait.log_softmax(writer.last_logits(states)).numpy()

    def prompt(self) -> list[int]:
        usage, start = self.network.usage, self.network.generation.decoder_start_token_id
        task = usage["task_to_id"]["translate" if self.options.into else "transcribe"] if self.languages else None
        named = [self.languages[self.language or "en"], task] if task is not None else []
        return [start, *named, usage.get("no_timestamps_token_id") or self.marks["<|notimestamps|>"]]

    def __call__(self, window: Window) -> list[Word]:
        logs = self.first_logs(memories := self.remember(window))
        no_speech = math.exp(
            max(
                (logs[self.marks[mark]] for mark in ("<|nospeech|>", "<|nocaptions|>") if mark in self.marks),
                default=-99,
            )
        )
        known, self.language = (
            self.language,
            self.language or max(self.languages, key=lambda name: logs[self.languages[name]]),
        )
        heard, prompt = self._decoded(memories, window), self.prompt()
        if (no_speech > _NO_SPEECH and heard.log < _LEAST_LOG) or not self.network.target.decoded(heard.ids).strip():
            self.language = known
            return []
        confidence = math.exp(heard.log)
        if not self.with_times and window.seconds < 4 * _MOST_UNHEARD:
            return [
                Word(
                    " " + self.network.target.decoded(heard.ids),
                    window.start,
                    window.start + window.seconds,
                    confidence,
                )
            ]
        words = list(self._timed([*prompt, *heard.ids], len(prompt), memories, window, confidence))
        rest = window.after(words[-1].end - window.start)
        is_early = window.seconds >= 4 * _MOST_UNHEARD and window.seconds - rest.seconds > 1
        return (
            words + self(rest)
            if is_early
            and window.activity()[round((rest.start - window.start) / FRAME) :].sum() * FRAME > _MOST_UNHEARD
            else words
        )

    def _decoded(self, memories: Cache, window: Window) -> _Heard:
        """A text that repeats itself is sampled again, ever more freely."""
        prompt, network = self.prompt(), self.network
        longest = len(prompt) + min(network.writer.window // 2, 20 + round(_SUBWORDS_A_SECOND * window.seconds))
        beam = self.options.beam or network.generation.num_beams
        ids, score, _ = network.generation.search(network.writer, memories, prompt, beam, longest, self._forbidden)[0]
        tries = [_Heard(ids, score * (len(prompt) + len(ids)) ** network.generation.length_penalty / (len(ids) + 1))]
        for temperature in _TEMPERATURES:
            if self._compression(tries[-1]) <= _MOST_COMPRESSION:
                break
            tries.append(self._sampled(memories, prompt, longest, temperature))
        return min(tries, key=self._compression)

    def _compression(self, heard: _Heard) -> float:
        return len(text := self.network.target.decoded(heard.ids).encode()) / len(zlib.compress(text))

    def _forbidden(self, written: Sequence[int]) -> Iterator[int]:
        if (again := _GUARD.forbidden("".join(map(chr, reversed(written))))) is not None:
            yield again

    def _sampled(self, memories: Cache, prompt: list[int], longest: int, temperature: float) -> _Heard:
        writer, generation, random = self.network.writer, self.network.generation, np.random.default_rng(0)
        ids, unread, cache, total = list(prompt), prompt, Cache(), 0.0
        while len(ids) < longest:
            states, cache = writer(unread, memories, cache)
            logs = plait.log_softmax(writer.last_logits(states)).numpy()
            logs[[*generation.forbidden(ids, len(ids) - len(prompt)), *self._forbidden(ids)]] = -np.inf
            total += logs[chosen := LineSampling(temperature=temperature).draw(logs, random)]
            if chosen == generation.eos_token_id:
                break
            ids += (unread := [chosen])
        return _Heard(ids[len(prompt) :], float(total) / (len(ids) - len(prompt) + 1))

    def _timed(self, ids: list[int], given: int, memories: Cache, window: Window, confidence: float) -> Iterator[Word]:
        """A subword starts where the best path through some heads' attention reaches it. A word has no silent ends."""
        network, active = self.network, window.activity()
        weights = network.writer.attention(ids, memories, network.alignment_heads).numpy()[:, :, : len(active)]
        weights /= weights.sum(axis=2, keepdims=True) + 1e-20
        weights = (weights - weights.mean(axis=1, keepdims=True)) / (weights.std(axis=1, keepdims=True) + 1e-20)
        starts = _path_starts(-_median_of_three(weights).mean(axis=0)[given - 1 :])
        for text, first, last in self._words(ids[given:]):
            start, end = starts[first], starts[last]
            if len(spoken := np.flatnonzero(active[start:end])):
                start, end = start + spoken[0], start + spoken[-1] + 1
            yield Word(text, window.start + float(start * FRAME), window.start + float(end * FRAME), confidence)

    def _words(self, ids: list[int]) -> Iterator[tuple[str, int, int]]:
        """Each with its first subword and the one after its last. In a script with no spaces, each letter is one."""
        decoded, edges, texts = self.network.target.decoded, [0], list[str]()
        start = 0
        for end in range(1, len(ids) + 1):
            if (piece := decoded(ids[start:end])).endswith("\ufffd") and end < len(ids):
                continue
            if texts and not (piece[:1].isspace() and texts[-1].strip()) and not _UNSPACED.match(piece):
                texts[-1], edges[-1] = texts[-1] + piece, end
            else:
                texts.append(piece)
                edges.append(end)
            start = end
        return ((text, *span) for text, span in zip(texts, itertools.pairwise(edges), strict=True) if text.strip())


def _median_of_three(weights: Array) -> Array:
    padded = np.pad(weights, [(0, 0), (0, 0), (1, 1)], "edge")
    a, b, c = padded[..., :-2], weights, padded[..., 2:]
    return np.asarray(np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c)))


def _path_starts(costs: Array) -> list[int]:
    """By dynamic time warping: the column at which the cheapest path from corner to corner enters each row."""
    columns, entries = np.arange(costs.shape[1]), []
    totals = np.cumsum(costs[0], dtype=float)
    before = [totals]
    for row in costs[1:]:
        sums = np.cumsum(row, dtype=float)
        entering = np.minimum(totals, np.append(np.inf, totals[:-1])) - (sums - row)
        least = np.minimum.accumulate(entering)
        entries.append(np.maximum.accumulate(np.where(entering == least, columns, 0)))
        before.append(totals := sums + least)
    starts, column = [], len(columns) - 1
    for entry, above in zip(reversed(entries), reversed(before[:-1]), strict=True):
        starts.append(column := int(entry[column]))
        column -= bool(column and above[column - 1] <= above[column])
    return [0, *reversed(starts)]
