"""The task `transcribe`: the text of each recording, spelt out by connectionist temporal classification (CTC)."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

import plait
from plait import Tensor, nn
from plait._errors import InputError
from plait._training.descent import DescentSettings, JoiningDescent
from plait._training.learner import Learner
from plait._training.metric import Counts, Metric, Scores
from plait._training.model import Model
from plait._training.settings import SEARCHING, TextOptions, option, setting
from plait._training.task import Task
from plait.formats import WordVectors, _sound
from plait.formats._media import Medium
from plait.formats._paths import is_path
from plait.formats._prose import tidied
from plait.formats._tables.cells import guarded
from plait.formats._words import extended
from plait.tasks._builtin.lm.prefixes import Language
from plait.tasks._builtin.lm.task import LanguageModel
from plait.tasks._builtin.transcribe import features
from plait.tasks._builtin.transcribe.features import Frames
from plait.tasks._builtin.transcribe.search import best_path, best_text
from plait.tasks._shared.measures import edit_distance
from plait.tasks._shared.media import MediaReader

_STRIDE = 2  # The network spells a class for every two frames, and so fifty a second.
_MOST_MINUTES, _MOST_MINUTES_LEARNT = 30, 2  # The loss needs memory for each pair of a frame and a character.
_JOINED_UNDER = 300  # Frames. Longer recordings have words in a row already.
_BEAM_WITH_LM = 16


@dataclass(frozen=True, kw_only=True)
class TranscribeSettings(TextOptions, DescentSettings):
    architectures: ClassVar = {
        "lstm": {"epochs": 30, "optimizer": "adamw", "lr": 0.003, "batch_size": 16, "warmup": 0.05, "beta2": 0.98}
        | {"weight_decay": 0.1, "max_grad_norm": 20.0, "patience": 300}
    }
    unused: ClassVar = {"lstm": ["target_noise"]}
    fewest_steps: ClassVar = 2_000

    hidden_size: int = setting(128, "The units of a recurrent layer, in each direction", least=1, below=10_000)
    layers: int = setting(2, "Recurrent layers", least=1, below=20)
    channels: int = setting(192, "The filters of each convolution", least=1, below=10_000)
    dropout: float = setting(0.15, "Dropout after each layer", below=1)
    augment: float = setting(1.0, "How strongly training recordings are stretched, masked and joined", below=3)
    beam: int | None = option(
        None, "How many hypotheses to keep; 1 is greedy", SEARCHING, least=1, below=1_001, metavar="K"
    )
    lm: Any = option(None, "A language model to guide the search", SEARCHING, metavar="MODEL")  # noqa: RUF009
    lm_weight: float = option(0.5, "The weight of that model", SEARCHING, metavar="W")

    def for_call(self, given: Mapping[str, Any]) -> Self:
        """`lm` is given as a model or its path, and becomes a `Language`."""
        options = super().for_call(given)
        if options.lm is None:
            return options
        model = plait.load(options.lm) if is_path(options.lm) else options.lm
        if not isinstance(model, Model) or not isinstance(task := model._task, LanguageModel):
            raise InputError(f"lm must be a model for the task lm, or an ARPA file, and not {model!r:.60}")
        return replace(options, lm=Language(task.blend, task.lexicon, task.settings.by_characters))


class Recording(NamedTuple):
    frames: Frames
    rate: int
    text: str = ""
    name: str = ""


class RecordingReader(MediaReader[Recording]):
    def medium(self) -> Medium[Recording]:
        return Medium("sound file", _sound.SUFFIXES, self._heard)

    def _heard(self, item: Any) -> Recording:
        if isinstance(item, Recording):
            return item
        sound = _sound.sound_of(item, _MOST_MINUTES if self.task else _MOST_MINUTES_LEARNT)
        return Recording(features.log_mel(sound), sound.rate)

    def described(self, content: Recording, texts: list[str]) -> Iterable[Recording]:
        return [content._replace(text=text) for text in texts]

    def named(self, content: Recording, name: str) -> Recording:
        return content._replace(name=name or content.name)

    def flaw(self, example: Recording) -> str | None:
        if not self.task and features.length_levelled(example.frames) < _frames_for(example.text):
            return "too short for their transcripts"
        return None if example.text else "with no transcript"


class ErrorRates(Metric[Recording]):
    lower_is_better = True

    def counts(self, example: Recording, answer: str) -> Counts:
        words = example.text.split(" ")
        errors = {"wer": edit_distance(words, answer.split()), "cer": edit_distance(example.text, answer)}
        return errors | {"words": len(words), "characters": len(example.text)}

    def scores(self, counts: Counter[Any]) -> Scores:
        return {"wer": 100 * counts["wer"] / counts["words"], "cer": 100 * counts["cer"] / counts["characters"]}

    def quality(self, scores: Mapping[str, float]) -> float:
        return -scores["wer"] - scores["cer"]


class Transcribe(Task[Recording]):
    """Spell out speech."""

    name = "transcribe"
    reader_type = RecordingReader
    metric_type = ErrorRates
    settings_type = TranscribeSettings
    settings: TranscribeSettings

    def __init__(self, settings: TranscribeSettings, config: dict[str, Any]) -> None:
        super().__init__(settings, config)
        self.alphabet: str = config["alphabet"]
        self.labels = {character: label for label, character in enumerate(self.alphabet, 1)}
        self.bands, channels = features.bands_heard(config["rate"]), settings.channels
        self.dropout = nn.Dropout(settings.dropout)
        self.convolutions = nn.Sequential(
            *(nn.Conv1d(self.bands, channels, 5, _STRIDE, padding=2), nn.LayerNorm(channels), plait.gelu),
            *(nn.Conv1d(channels, channels, 3, padding=1), nn.LayerNorm(channels), plait.gelu),
        )
        size = settings.hidden_size
        self.lstm = nn.LSTM(channels, size, settings.layers, dropout=settings.dropout, bidirectional=True)
        self.out = nn.Linear(channels + 2 * size, 1 + len(self.alphabet))

    @plait.block
    def __call__(self, levels: Any) -> Tensor:
        """The logits of the blank and of each character, for each pair of frames.

        The last layer sees the convolutions too. They learn sooner than the LSTM, which alone would long say blanks.
        """
        sounds = self.dropout(self.convolutions(4 * levels - 1))
        states, _ = self.lstm(sounds)
        return self.out(plait.concat([sounds, self.dropout(states)], axis=1))

    @classmethod
    def create(cls, settings: TranscribeSettings, examples: Sequence[Recording], vectors: WordVectors | None) -> Self:
        """It listens to the bands that nine in ten of the recordings have."""
        alphabet = "".join(sorted({" ", *itertools.chain.from_iterable(example.text for example in examples)}))
        return cls(settings, {"alphabet": alphabet, "rate": sorted(e.rate for e in examples)[len(examples) // 10]})

    def grown_config(self, examples: Sequence[Recording]) -> dict[str, Any]:
        letters = sorted(set("".join(example.text for example in examples)))
        return dict(self.config) | {"alphabet": "".join(extended(self.alphabet, letters))}

    def describe(self) -> str:
        return f"{len(self.alphabet):,} characters, {self.bands} mel bands"

    def size(self, example: Recording) -> int:
        return len(example.frames) // 2 + len(example.frames) * len(example.text) // 1_000

    # Training.

    def loss(self, recording: Recording, random: np.random.Generator) -> Tensor:
        levels = features.levelled(recording.frames, self.bands)
        levels = features.distorted(levels, _frames_for(recording.text), self.settings.augment, random)
        return plait.ctc_loss(self(levels), [self.labels[character] for character in recording.text])

    def learner(self) -> Learner:
        return JoiningDescent(self)

    def joined(self, first: Recording, second: Recording, random: np.random.Generator) -> Recording | None:
        """With a pause, or none. Half the time the second is made about as loud as the first."""
        is_short = len(first.frames) + len(second.frames) < _JOINED_UNDER
        if not is_short or random.random() >= 0.4 * min(1, self.settings.augment):
            return None
        pause = np.full((max(0, int(random.integers(-10, 25))), first.frames.shape[1]), -60, np.float16)
        gain = (first.frames.max() - second.frames.max()) * random.integers(2) + random.normal()
        frames = np.concatenate([first.frames, pause, second.frames + np.float16(gain)])
        return Recording(frames, first.rate, f"{first.text} {second.text}")

    # Answers.

    def answer(self, input: Recording, options: TranscribeSettings) -> str:
        width = options.beam or (_BEAM_WITH_LM if options.lm else 1)
        logs = plait.log_softmax(self(features.levelled(input.frames, self.bands))).numpy()
        if width == 1 and not options.lm:
            return tidied(best_path(logs, self.alphabet))
        return tidied(best_text(logs, self.alphabet, width, options.lm and options.lm.start(), options.lm_weight))

    def records(self, inputs: Sequence[Recording], options: TranscribeSettings) -> list[dict[str, Any]]:
        return [{"text": text} for text in self.predict(inputs, options)]

    def printed(self, answered: Iterable[tuple[Recording, str]], options: TranscribeSettings) -> Iterator[str]:
        return transcript_lines(answered)


def transcript_lines(answered: Iterable[tuple[Any, str]]) -> Iterator[str]:
    for recording, text in answered:
        yield f"{guarded(recording.name)}\t{guarded(text)}" if recording and recording.name else text or ""


def _frames_for(text: str) -> int:
    """The fewest that can spell it, since a doubled letter needs a blank between."""
    return _STRIDE * (len(text) + sum(a == b for a, b in itertools.pairwise(text)))
