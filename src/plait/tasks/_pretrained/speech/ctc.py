"""The words that a model of CTC spells, and the times of the words of a known transcript."""

import itertools
import unicodedata
from collections.abc import Iterator, Sequence

import numpy as np

from plait._arrays import Array
from plait._errors import InputError
from plait.pretrained._wav2vec2 import Wav2Vec2
from plait.tasks._pretrained.speech.timing import Word

_BAND = 1_000  # States. A path that falls farther than half of these behind the best, or runs ahead, is dropped.


def in_its_case(text: str, letters: Sequence[str]) -> str:
    alphabet = "".join(letters)
    return text.upper() if alphabet.isupper() else text.lower() if alphabet.islower() else text


def spelt_words(network: Wav2Vec2, logs: Array, times: Array) -> Iterator[Word]:
    """By the likeliest class of each frame. `times` has the start of each."""
    best, step = logs.argmax(axis=1), network.step / network.rate
    frames = [frame for frame, i in enumerate(best.tolist()) if i != network.blank and network.letters[i]]
    for is_space, group in itertools.groupby(frames, lambda frame: network.letters[best[frame]] == " "):
        if not is_space and (own := list(group)):
            text = "".join(network.letters[best[frame]] for frame in own if not frame or best[frame] != best[frame - 1])
            yield Word(
                f" {text}",
                float(times[own[0]]),
                float(times[own[-1]]) + step,
                float(np.exp(logs[own].max(axis=1)).mean()),
            )


def aligned_words(network: Wav2Vec2, logs: Array, times: Array, words: Sequence[str]) -> Iterator[Word]:
    """A word that it cannot spell, such as a number, may sound like anything."""
    ids, anything = {letter: i for i, letter in enumerate(network.letters) if letter}, int(logs.shape[1])
    logs = np.column_stack([logs, np.delete(logs, network.blank, axis=1).max(axis=1) - 1]).astype(np.float32)
    labels, owners = list[int](), list[int]()
    for number, word in enumerate(words):
        letters = (
            own if own in ids else unicodedata.normalize("NFD", own)[0] for own in in_its_case(word, network.letters)
        )
        spelt = [ids.get(own, anything) for own in letters if own in ids or own.isalnum()]
        gap = [ids[" "]] if labels and spelt and " " in ids else []
        labels += gap + spelt
        owners += [-1] * len(gap) + [number] * len(spelt)
    states = _best_path(logs, classes := np.array(labels, int), network.blank)
    heard = np.where(states % 2, np.append(owners, -1)[states // 2], -1)  # The word of each frame.
    spoken, end = np.flatnonzero(heard >= 0), 0.0
    frames = np.split(spoken, np.searchsorted(heard[spoken], range(1, len(words))))
    for word, own in zip(words, frames, strict=True):
        start, end = (
            (float(times[own[0]]), float(times[own[-1]]) + network.step / network.rate) if len(own) else (end, end)
        )
        confidence = np.exp(logs[own, classes[states[own] // 2]]).mean() if len(own) else 0
        yield Word(f" {word}", start, end, float(confidence))


def _best_path(logs: Array, labels: Array, blank: int) -> Array:
    """Each frame's state, by Viterbi's algorithm. The states are the labels, with blanks before, between and after."""
    classes = np.append(np.column_stack([np.full(len(labels), blank), labels]), blank)
    may_skip = np.append([False, False], classes[2:] != classes[:-2])[: len(classes)]
    width, first, firsts = min(_BAND, len(classes)), 0, []
    scores, moves = np.where(np.arange(width) == 0, 0.0, -np.inf), np.zeros((len(logs), width), np.int8)
    for frame, row in enumerate(logs):
        shift = min(2, max(0, int(scores.argmax()) - width // 2), len(classes) - width - first)
        padded, band = (
            np.concatenate([[-np.inf] * 2, scores, [-np.inf] * 2])[shift:],
            slice(first + shift, first + shift + width),
        )
        ways = np.array(
            [padded[2 : width + 2], padded[1 : width + 1], np.where(may_skip[band], padded[:width], -np.inf)]
        )
        moves[frame], scores = ways.argmax(axis=0), ways.max(axis=0) + row[classes[band]]
        firsts.append(first := first + shift)
    if not len(labels) or first + width < len(classes) or not np.isfinite(scores[-2:]).any():
        raise InputError(
            "the transcript does not fit the recording; check that it is this one's, and has all its words"
        )
    path = [len(classes) - 2 + int(scores[-2:].argmax())]
    for frame in range(len(logs) - 1, 0, -1):
        path.append(path[-1] - int(moves[frame, path[-1] - firsts[frame]]))
    return np.array(path[::-1])
