"""The tasks `translate` and `caption`, with a pretrained model that writes a text for a text or for a picture."""

import logging
import re
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

import plait
from plait import Tensor
from plait._errors import InputError
from plait._training.learner import Learner
from plait._training.settings import PREDICTING, READING, SEARCHING, LabelOption, TextOptions, option, setting
from plait.formats._images import picture_of
from plait.formats._messages import quoted
from plait.pretrained._captioner import CAPTIONER, Captioner, captioner_in, learn_subwords, with_new_writer
from plait.pretrained._decoder import Cache
from plait.pretrained._files import Files
from plait.pretrained._loading import TRANSLATORS
from plait.pretrained._translator import Translator, translator_in
from plait.pretrained._weights import Blueprint
from plait.tasks._builtin.caption import CaptionReader
from plait.tasks._builtin.translate import PairReader
from plait.tasks._pretrained.base import PretrainedDescent, PretrainedSettings, PretrainedTask
from plait.tasks._pretrained.image import unread
from plait.tasks._shared.seq2seq.scores import scorer
from plait.tasks._shared.seq2seq.task import Candidate, Example, Writing
from plait.tasks._shared.tuning import Remembered

_MOST_VALIDATED = 200  # Of more dev examples, each epoch is scored on an even sample.
_USUAL_LENGTH = 128  # Subwords. A translation may have twice those of its source besides.
_BREAKS = r"(?<=[.!?\u3002\uff01\uff1f])\s+|(?<=[\u3002\uff01\uff1f])", r"\s+", r"(?<=.)(?=.)"
_NEW_WRITER = {"epochs": 25, "lr": 1e-3, "lora": 0, "target_noise": 0.1, "weight_decay": 0.1}


@dataclass(frozen=True, kw_only=True)
class WritingSettings(TextOptions, PretrainedSettings):
    fewest_steps: ClassVar = 100

    beam: int | None = option(
        None, "How many hypotheses to keep; 1 is greedy", SEARCHING, least=1, below=1_001, metavar="K"
    )
    nbest: int | None = option(
        None, "Write the K best texts, with scores", PREDICTING, least=1, below=1_001, metavar="K"
    )
    max_length: int | None = option(
        None, "The most subwords of an answer; without it, the model's own", SEARCHING, least=1
    )
    early_stopping: bool | None = option(
        None, "Whether a search ends once K texts have; without it, as the model says", SEARCHING
    )


class WritingDescent(PretrainedDescent):
    def prepare(self, examples: Sequence[Any], dev: Sequence[Any]) -> tuple[Sequence[Any], Sequence[Any]]:
        scorer()  # If it is missing, that is better said now than after an epoch.
        return examples, dev[:: 1 + len(dev) // _MOST_VALIDATED]


class _Writing(PretrainedTask[Example], Writing):
    """Its `network` has a `writer`, its settings for `generation`, and the subwords of its `target`."""

    group_length = 32

    def usual_beam(self) -> int:
        return int(self.network.generation.num_beams)

    def learner(self) -> Learner:
        return WritingDescent(self)

    def search(self, memories: Cache, prompt: list[int], beam: int, options: Any, usual: int) -> list[Candidate]:
        generation, scores = self.network.generation, dict[str, float]()
        longest = len(prompt) + options.max_length if options.max_length else generation.max_length or usual
        found = generation.search(
            self.network.writer, memories, prompt, beam, longest, early_stopping=options.early_stopping
        )
        for tokens, score, _ in found:
            length = len(prompt) + len(tokens)
            scores.setdefault(
                self.network.target.decoded(tokens).strip(), score * length ** (generation.length_penalty - 1)
            )
        if found and not found[0].ended and not options.max_length and self.is_finished:
            cause = f"The answer {quoted(next(iter(scores)))} was stopped after {len(found[0].tokens):,} subwords"
            logging.getLogger("plait").warning(f"{cause}; --max-length allows more.")
        return [Candidate(*item) for item in scores.items()]


@dataclass(frozen=True, kw_only=True)
class TranslateSettings(LabelOption, WritingSettings):
    prompt: str | None = setting(None, "What to put before each text", commands=READING, metavar="TEXT")
    language: str | None = setting(None, "That of the input, for a model of many", commands=READING, metavar="L")
    into: str | None = setting(
        None, "The language to translate into, for a model of many", commands=READING, metavar="L"
    )


class Translate(_Writing):
    """Translate, summarise or rewrite text."""

    name = "translate"
    reader_type = PairReader
    settings_type = TranslateSettings
    full_rate: ClassVar = 2e-4
    network: Translator
    settings: TranslateSettings

    def blueprint(self, files: Files) -> Blueprint[Translator]:
        return translator_in(files, TRANSLATORS[files.config["model_type"]])

    def size(self, example: str | Example) -> int:
        length = len(example) if isinstance(example, str) else len(example.source) + len(example.texts[0])
        return length // 4 * (1 if self.training else 8)

    def _ids(self, text: str, options: TranslateSettings) -> list[int]:
        network = self.network
        lacks_into = not options.into and network.generation.forced_bos_token_id is None and not text.startswith(">>")
        if (network.languages and lacks_into) or (network.names_both and not options.language):
            flags = "--language and --into" if network.names_both else "--into"
            raise InputError(
                f"{self.files.name} knows many languages, such as {next(iter(network.languages))}; say {flags}"
            )
        return network.source_ids((options.prompt or "") + text, options.language, options.into)

    def loss(self, example: Example, random: np.random.Generator) -> Tensor:
        network, into = self.network, self.settings.into
        source, target = self._ids(example.source, self.settings), network.target_ids(example.texts[0], into)
        if len(source) > network.window or len(target) > network.writer.window:
            raise InputError(
                f"the pair {quoted(example.source)} has more than this model's {network.window:,} subwords; divide it"
            )
        return network.writer.loss(
            target, network.remember(source), len(network.prompt(into)), self.settings.target_noise
        )

    def candidates(self, source: str, beam: int, options: TranslateSettings) -> list[Candidate]:
        """A text past the window is answered in pieces."""
        if not source:
            return []
        if len(ids := self._ids(source, options)) <= self.network.window:
            return self.search(
                self.network.remember(ids),
                self.network.prompt(options.into),
                beam,
                options,
                _USUAL_LENGTH + 2 * len(ids),
            )
        pieces = list(self._pieces(source, options))
        cause = f"The text {quoted(source)} has more than this model's {self.network.window:,} subwords"
        logging.getLogger("plait").warning(f"{cause}, so it is answered in {len(pieces):,} pieces.")
        best = [found[0] for found in plait.map(lambda piece: self.candidates(piece, beam, options), pieces) if found]
        return [Candidate(" ".join(text for text, _ in best), statistics.fmean(score for _, score in best))]

    def _pieces(self, text: str, options: TranslateSettings) -> Iterator[str]:
        """It is halved until each piece fits: between sentences, or else between words or letters."""
        if len(self._ids(text, options)) <= self.network.window:
            yield text
            return
        if not (breaks := next(filter(None, (list(re.finditer(own, text[:-1])) for own in _BREAKS)), None)):
            raise InputError(f"the prompt leaves no room for a text in this model's {self.network.window:,} subwords")
        middle = min(breaks, key=lambda match: abs(match.start() - len(text) / 2))
        for half in text[: middle.start()], text[middle.end() :]:
            yield from self._pieces(half, options)


@dataclass(frozen=True, kw_only=True)
class CaptionSettings(WritingSettings):
    tune_encoder: bool = setting(False, "Whether the encoder of pictures learns too, which takes far longer")
    hidden_size: int = setting(192, "The width of a new decoder, over a base that has none", least=1, below=10_000)
    layers: int = setting(2, "Its layers", least=1, below=100)


class _PhotographReader(CaptionReader):
    def _pixels(self, item: Any) -> Any:
        return unread(item.source if isinstance(item, Example) else item)


class _CaptionDescent(WritingDescent):
    def prepare(self, examples: Sequence[Any], dev: Sequence[Any]) -> tuple[Sequence[Any], Sequence[Any]]:
        self.task.remembered.switch(not self.task.settings.tune_encoder)
        return super().prepare(examples, dev)


class Caption(_Writing):
    """Describe pictures, or read the line of text in each."""

    name = "caption"
    reader_type = _PhotographReader
    settings_type = CaptionSettings
    group_length = 8
    network: Captioner
    settings: CaptionSettings

    def __init__(self, settings: CaptionSettings, config: dict[str, Any]) -> None:
        super().__init__(settings, config)
        self.remembered = Remembered()

    def blueprint(self, files: Files) -> Blueprint[Captioner]:
        return captioner_in(files, self.settings.tune_encoder)

    @classmethod
    def defaults_for(cls, files: Files) -> Mapping[str, Any]:
        return {} if files.config["model_type"] == CAPTIONER else _NEW_WRITER

    @classmethod
    def config_for(
        cls, files: Files, earlier: Mapping[str, Any], settings: Any, examples: Sequence[Example]
    ) -> dict[str, Any]:
        if files.config["model_type"] == CAPTIONER:
            return {}
        texts = [text for example in examples for text in example.texts]
        return {"tokenizer": learn_subwords(texts, 4_000), "longest": max(len(text.encode()) for text in texts) + 10}

    def adapted(self, files: Files) -> Files:
        if "tokenizer" not in self.config:
            return files
        sizes = self.settings.hidden_size, self.settings.layers, self.config["longest"]
        return with_new_writer(files, self.config["tokenizer"], *sizes)

    def learner(self) -> Learner:
        return _CaptionDescent(self)

    def finish(self, precision: str | None) -> Self:
        self.remembered.switch(False)
        return super().finish(precision)

    def size(self, example: Example) -> int:
        return 200 if self.settings.tune_encoder or not self.training else 30

    def _memories(self, picture: Any) -> Cache:
        viewer, key = self.network.viewer, id(picture) if isinstance(picture, np.ndarray) else picture
        return self.network.remember(
            self.remembered(viewer, key, lambda: viewer(viewer.preparation.fitted(picture_of(picture))))
        )

    def loss(self, example: Example, random: np.random.Generator) -> Tensor:
        network, memories, losses = self.network, self._memories(example.source), []
        for text in example.texts:
            ids = [
                network.generation.decoder_start_token_id,
                *network.target.start,
                *network.target.of_text(text),
                network.generation.eos_token_id,
            ]
            if len(ids) > network.writer.window:
                raise InputError(
                    f"the caption {quoted(text)} has more than this model's {network.writer.window:,} subwords"
                )
            losses.append(network.writer.loss(ids, memories, 1, self.settings.target_noise))
        return plait.add_n(losses)

    def candidates(self, source: Any, beam: int, options: CaptionSettings) -> list[Candidate]:
        return self.search(
            self._memories(source), [self.network.generation.decoder_start_token_id], beam, options, _USUAL_LENGTH
        )
