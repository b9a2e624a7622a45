"""A task that writes a text for each input. A subclass reads the inputs and encodes them."""

import dataclasses
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import plait
from plait import Tensor
from plait._training.descent import Descent
from plait._training.settings import SheetOptions, setting
from plait._training.task import Evidence, Learner, Scores, Task
from plait.formats._tables.cells import guarded
from plait.tasks._seq2seq.decoder import Decoder
from plait.tasks._seq2seq.layers import NetworkSettings
from plait.tasks._seq2seq.scores import Answered, scorer, text_evidence, text_scores
from plait.tasks._seq2seq.spelling import Spelling

DESCENT = {"optimizer": "adamw", "beta2": 0.98, "warmup": 0.05, "weight_decay": 0.1, "target_noise": 0.1}
DESCENT |= {"max_grad_norm": 10.0, "patience": 300}

MOST_TOKENS_LEARNT = 2_000  # Attention compares every pair of tokens.

_MOST_VALIDATED = 1_500  # Of more dev examples, each epoch is scored on an even sample.


@dataclass(frozen=True, kw_only=True)
class WriterSettings(NetworkSettings):
    vocabulary_size: int = setting(8_000, "The most different tokens of a language", least=1, below=1_000_000)


@dataclass(frozen=True, kw_only=True)
class WriterOptions(SheetOptions):
    beam: int = setting(5, "How many hypotheses the search keeps; 1 is greedy", least=1, below=1_001)
    nbest: int | None = setting(None, "How many texts to give, with their scores", least=1, below=1_001)


class Example(NamedTuple):
    source: Any
    texts: tuple[str, ...] = ()
    """The right answers."""
    name: str = ""


class Lesson(NamedTuple):
    source: Any
    ids: list[list[int]]


class Candidate(NamedTuple):
    text: str
    score: float


class Writer(Task[Example, Any]):
    fewest_steps = 1_000
    fewest_held_out = 10
    group_length = 128
    settings: WriterSettings

    def __init__(self, settings: WriterSettings, vocabularies: dict[str, Any]) -> None:
        super().__init__(settings, vocabularies)
        self.spelling = Spelling(vocabularies["target"])
        self.decoder = Decoder(len(self.spelling), settings)

    @abstractmethod
    def numbered(self, source: Any) -> Any:
        """An input as `encode` takes it."""

    @abstractmethod
    def encode(self, source: Any, random: np.random.Generator | None = None) -> Tensor:
        """What the decoder looks at, `[length, hidden_size]`. Training passes `random`."""

    @abstractmethod
    def bounds(self, source: Any) -> tuple[int, int]:
        """The most tokens that are written for it, and the most times that a phrase may come in a row."""

    # Training.

    def prepare(
        self, examples: Sequence[Example], dev: Sequence[Example]
    ) -> tuple[Sequence[Lesson], Sequence[Example]]:
        scorer()  # If it is missing, that is better said now than after an epoch.
        lessons = [Lesson(self.numbered(source), list(map(self.spelling.ids, texts))) for source, texts, _ in examples]
        return lessons, dev[:: 1 + len(dev) // _MOST_VALIDATED]

    def loss(self, lesson: Lesson, random: np.random.Generator) -> Tensor:
        memories = self.decoder.remember(self.encode(lesson.source, random))
        return plait.add_n([self.decoder.loss(memories, ids) for ids in lesson.ids])

    def learner(self) -> Learner[Lesson]:
        return Descent(self, self.in_groups(self.loss), self.settings)

    def validate(self, examples: Sequence[Example], options: WriterOptions) -> Scores:
        scores = self.score(examples, dataclasses.replace(options, beam=1))
        return {f"greedy_{name}": score for name, score in scores.items()}

    def merit(self, scores: Scores) -> float:
        """BLEU is left out, since for texts of a word or two it is noise."""
        return scores["greedy_chrf"] + scores["greedy_exact_match"]

    # Answers.

    def candidates(self, source: Any, beam: int) -> list[Candidate]:
        """Best first. Two ways to spell one text in subwords count once."""
        source, scores = self.numbered(source), dict[str, float]()
        for hypothesis in self.decoder.search(self.encode(source), beam, *self.bounds(source)):
            scores.setdefault(self.spelling.text(hypothesis.tokens), hypothesis.score)
        return [Candidate(*item) for item in scores.items()]

    def predict(self, inputs: Sequence[Any], options: WriterOptions) -> list[Any]:
        sources = [item.source if isinstance(item, Example) else item for item in inputs]
        beam = max(options.beam, options.nbest or 1)
        at_once = max(1, self.group_length * 5 // beam)
        found: list[list[Candidate]] = []
        for start in range(0, len(inputs), at_once):
            found += plait.map(lambda source: self.candidates(source, beam), sources[start : start + at_once])
        if options.nbest:
            return [candidates[: options.nbest] for candidates in found]
        return [candidates[0].text if candidates else "" for candidates in found]

    def printed(self, answered: Iterable[tuple[Any, Any]], options: WriterOptions) -> Iterator[str]:
        for item, answer in answered:
            name = [guarded(item.name)] if isinstance(item, Example) and item.name else []
            if options.nbest:
                yield "\t".join([*name, *(f"{guarded(text)}\t{score:.4f}" for text, score in answer or ())])
            else:
                yield "\t".join([*name, guarded(answer)]) if name else answer or ""

    def _answered(self, examples: Iterable[Example], options: WriterOptions) -> Answered:
        options = dataclasses.replace(options, nbest=None)

        def answered(group: list[Example]) -> Answered:
            return list(zip(self.predict(group, options), (example.texts for example in group), strict=True))

        return list(self.over_groups(answered, examples))

    def score(self, examples: Iterable[Example], options: WriterOptions) -> Scores:
        scorer()
        return text_scores(self._answered(examples, options))

    def evidence(self, examples: Iterable[Example], options: WriterOptions) -> Evidence:
        return text_evidence(self._answered(examples, options))
