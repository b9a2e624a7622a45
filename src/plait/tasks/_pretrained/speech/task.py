"""Transcribing recordings of any length, timing a known transcript, and training on from either kind of model."""

import itertools
import logging
import statistics
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

import plait
from plait import Tensor
from plait._arrays import Array
from plait._errors import InputError
from plait._training.learner import Learner
from plait._training.metric import Counts, Scores
from plait._training.settings import READING, SEARCHING, TextOptions, option, setting
from plait.formats import _sound
from plait.formats._media import Medium
from plait.formats._messages import quoted
from plait.formats._paths import is_path
from plait.formats._words import straightened
from plait.pretrained._files import Files
from plait.pretrained._wav2vec2 import Wav2Vec2, letters_of, wav2vec2_in, with_letters
from plait.pretrained._weights import Blueprint
from plait.pretrained._whisper import RATE, Whisper, whisper_in
from plait.tasks._builtin.transcribe.task import ErrorRates, transcript_lines
from plait.tasks._pretrained.base import PretrainedDescent, PretrainedSettings, PretrainedTask
from plait.tasks._pretrained.speech import ctc
from plait.tasks._pretrained.speech.timing import Word, segments_of, text_of
from plait.tasks._pretrained.speech.whisper import Listener
from plait.tasks._pretrained.speech.windows import Window, windows_of
from plait.tasks._shared.media import MediaReader

_SECONDS_OF_CTC, _WINDOWS_AT_ONCE = 20, 4
_MOST_VALIDATED = 40  # Of more dev examples, each epoch is scored on an even sample.


@dataclass(frozen=True, kw_only=True)
class SpeechSettings(TextOptions, PretrainedSettings):
    architectures: ClassVar = {
        "pretrained": PretrainedSettings.architectures["pretrained"] | {"batch_size": 8, "epochs": 2}
    }
    inferred: ClassVar = [*PretrainedSettings.inferred, "language"]
    fewest_steps: ClassVar = 30

    language: str | None = setting(
        None, "Whisper: the code of the language that is spoken", commands=READING, metavar="L"
    )
    into: str | None = setting(None, "Whisper: en translates", commands=READING, metavar="L")
    beam: int | None = option(
        None, "How many hypotheses to keep; 1 is greedy", SEARCHING, least=1, below=1_001, metavar="K"
    )
    tune_encoder: bool = setting(False, "Whether Whisper's encoder learns too, which takes three times as long")


class Speech(NamedTuple):
    sound: Any
    """A path, or samples with their rate."""
    text: str = ""
    name: str = ""


class SpeechReader(MediaReader[Speech]):
    def medium(self) -> Medium[Speech]:
        return Medium("sound file", _sound.SUFFIXES, self._opened)

    def _opened(self, item: Any) -> Speech:
        """A file is read only as it is heard. Here it need only be sound."""
        if isinstance(item, Speech):
            return item
        next(_sound.sound_in_parts(item))
        return Speech(Path(item) if is_path(item) else item)

    def described(self, content: Speech, texts: list[str]) -> Iterable[Speech]:
        return [content._replace(text=text) for text in texts]

    def named(self, content: Speech, name: str) -> Speech:
        return content._replace(name=name or content.name)

    def flaw(self, example: Speech) -> str | None:
        return None if normalised(example.text) else "with no transcript"


def normalised(text: str) -> str:
    """In lower case, and with no punctuation but the apostrophes within words."""
    spaced = "".join(" " if unicodedata.category(own)[0] in "PS" and own != "'" else own for own in straightened(text))
    return " ".join(filter(None, (word.strip("'") for word in spaced.casefold().split())))


class NormalisedErrorRates(ErrorRates):
    def counts(self, example: Any, answer: str) -> Counts:
        return super().counts(example._replace(text=normalised(example.text)), normalised(answer))

    def count_each(self, examples: Iterable[Any]) -> Iterator[Counts]:
        if not self.in_training:
            logging.getLogger("plait").warning("Both texts are normalised: case and punctuation are not scored.")
        return super().count_each(examples)

    def scores(self, counts: Counter[Any]) -> Scores:
        return super().scores(counts) | ({} if self.in_training else {"normalised": True})


class _SpeechDescent(PretrainedDescent):
    def prepare(self, examples: Sequence[Speech], dev: Sequence[Speech]) -> tuple[Sequence[Speech], Sequence[Speech]]:
        self.task.settle_language(examples[:: 1 + len(examples) // 5])
        return examples, dev[:: 1 + len(dev) // _MOST_VALIDATED]


class Transcribe(PretrainedTask[Speech]):
    """Spell out speech."""

    name = "transcribe"
    reader_type = SpeechReader
    metric_type = NormalisedErrorRates
    settings_type = SpeechSettings
    group_length = 8
    full_rate: ClassVar = 5e-5
    network: Whisper | Wav2Vec2
    settings: SpeechSettings

    def blueprint(self, files: Files) -> Blueprint[Whisper | Wav2Vec2]:
        is_whisper = files.config["model_type"] == "whisper"
        return whisper_in(files, self.settings.tune_encoder) if is_whisper else wav2vec2_in(files)

    def windows(self, speech: Speech) -> Iterator[Window]:
        network = self.network
        rate, longest = (
            (RATE, network.samples) if isinstance(network, Whisper) else (network.rate, _SECONDS_OF_CTC * network.rate)
        )
        return windows_of(_sound.resampled(speech.sound, rate), rate, longest)

    # Training.

    @classmethod
    def config_for(
        cls, files: Files, earlier: Mapping[str, Any], settings: Any, examples: Sequence[Speech]
    ) -> dict[str, Any]:
        if files.config["model_type"] == "whisper":
            return {}
        letters = letters_of(files) if files.read("vocab.json") else []
        return {
            "letters": "".join(
                sorted({own for each in examples for own in ctc.in_its_case(normalised(each.text), letters)})
            )
        }

    def adapted(self, files: Files) -> Files:
        return with_letters(files, [self.config["letters"]]) if "letters" in self.config else files

    def learner(self) -> Learner:
        return _SpeechDescent(self)

    def settle_language(self, examples: Sequence[Speech]) -> None:
        """If none was named, Whisper learns in the one that some examples together are likeliest to be in."""
        if (
            isinstance(self.network, Whisper)
            and not (listener := Listener(self.network, self.settings, False)).language
        ):
            with plait.no_grad():
                logs = np.sum([listener.first_logs(listener.remember(self._whole(own))) for own in examples], axis=0)
            self.settings = replace(
                self.settings, language=max(listener.languages, key=lambda name: logs[listener.languages[name]])
            )

    def size(self, example: Speech) -> int:
        return 300 if self.training else 1

    def _whole(self, speech: Speech) -> Window:
        rate = RATE if isinstance(self.network, Whisper) else self.network.rate
        samples = np.concatenate(list(_sound.resampled(speech.sound, rate)))
        if len(samples) > (longest := getattr(self.network, "samples", 30 * rate)):
            raise InputError(f"the recording of {quoted(speech.text)} lasts over {longest / rate:g} seconds; divide it")
        return Window(0, np.pad(samples, (0, 0 if len(samples) else 1)), rate)

    def loss(self, speech: Speech, random: np.random.Generator) -> Tensor:
        network, window = self.network, self._whole(speech)
        if isinstance(network, Wav2Vec2):
            numbers = {letter: i for i, letter in enumerate(network.letters)}
            labels = [numbers[own] for own in ctc.in_its_case(normalised(speech.text), network.letters)]
            needed = network.shortest + 2 * len(labels) * network.step
            return plait.ctc_loss(
                network(np.pad(window.samples, (0, max(0, needed - len(window.samples))))), labels, blank=network.blank
            )
        listener = Listener(network, self.settings, False)
        ids = [
            *(prompt := listener.prompt()),
            *network.target.of_text(f" {speech.text}"),
            network.generation.eos_token_id,
        ]
        return network.writer.loss(
            ids[: network.writer.window], listener.remember(window), len(prompt), self.settings.target_noise
        )

    # Answers.

    def _logs(self, window: Window) -> tuple[Array, Array]:
        """Each frame's log probabilities, and its start."""
        assert isinstance(self.network, Wav2Vec2)
        logs = plait.log_softmax(self.network(window.samples)).numpy()
        return logs, window.start + np.arange(len(logs)) * self.network.step / self.network.rate

    def _record(self, speech: Speech, options: SpeechSettings, with_times: bool) -> dict[str, Any]:
        network, words, duration = self.network, list[Word](), 0.0
        listener = Listener(network, options, with_times) if isinstance(network, Whisper) else None
        if not listener and (options.language or options.into or options.beam):
            raise InputError(
                f"{self.files.name} spells one language greedily; --language, --into and --beam are Whisper's"
            )

        def heard(window: Window) -> list[Word]:
            if not window.has_speech():
                return []
            return listener(window) if listener else list(ctc.spelt_words(network, *self._logs(window)))  # type: ignore[arg-type]

        windows = self.windows(speech)
        while some := list(itertools.islice(windows, _WINDOWS_AT_ONCE if listener and listener.language else 1)):
            words += itertools.chain(*plait.map(heard, some))
            duration = some[-1].start + some[-1].seconds
        return _as_record(words, duration) | ({"language": listener.language} if listener else {})

    def records(self, inputs: Sequence[Speech], options: SpeechSettings) -> list[dict[str, Any]]:
        return plait.map(lambda speech: self._record(speech, options, True), inputs)

    def answer(self, input: Speech, options: SpeechSettings) -> str:
        return str(self._record(input, options, False)["text"])

    def printed(self, answered: Iterable[tuple[Speech, str]], options: SpeechSettings) -> Iterator[str]:
        return transcript_lines(answered)

    def aligned(self, sound: Any, text: str) -> dict[str, Any]:
        if not isinstance(self.network, Wav2Vec2):
            return super().aligned(sound, text)
        frames, duration = [(np.zeros((0, len(self.network.letters)), np.float32), np.zeros(0))], 0.0
        for window in self.windows(SpeechReader(self.settings, self).medium().load(sound)):
            frames.append(self._logs(window))
            duration = window.start + window.seconds
        logs, times = map(np.concatenate, zip(*frames, strict=True))
        return _as_record(list(ctc.aligned_words(self.network, logs, times, text.split())), duration)


def _as_record(words: Sequence[Word], duration: float) -> dict[str, Any]:
    confidence = statistics.fmean(word.confidence for word in words) if words else None
    return {
        "text": text_of(words),
        "confidence": confidence,
        "duration": round(duration, 3),
        "segments": segments_of(words),
    }
