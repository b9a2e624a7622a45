"""A task that writes a text for each input. A subclass reads the inputs and encodes them."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

import plait
from plait import Tensor
from plait._training.descent import GroupedDescent
from plait._training.learner import Learner
from plait._training.metric import Metric
from plait._training.settings import PREDICTING, SEARCHING, TextOptions, option, setting
from plait._training.task import Task
from plait.formats._tables.cells import guarded
from plait.tasks._shared.seq2seq.decoder import Decoder
from plait.tasks._shared.seq2seq.layers import NetworkSettings
from plait.tasks._shared.seq2seq.scores import TextMetric, scorer
from plait.tasks._shared.seq2seq.spelling import Spelling

DESCENT = {"optimizer": "adamw", "beta2": 0.98, "warmup": 0.05, "weight_decay": 0.1, "target_noise": 0.1}
DESCENT |= {"max_grad_norm": 10.0, "patience": 300}

MOST_TOKENS_LEARNT = 2_000  # Attention compares every pair of tokens.

_MOST_VALIDATED = 1_500  # Of more dev examples, each epoch is scored on an even sample.


@dataclass(frozen=True, kw_only=True)
class Seq2SeqSettings(TextOptions, NetworkSettings):
    fewest_steps: ClassVar = 1_000

    vocabulary_size: int = setting(8_000, "The most different tokens of a language", least=1, below=1_000_000)
    beam: int = option(5, "How many hypotheses to keep; 1 is greedy", SEARCHING, least=1, below=1_001, metavar="K")
    nbest: int | None = option(
        None, "Write the K best texts, with scores", PREDICTING, least=1, below=1_001, metavar="K"
    )


class Example(NamedTuple):
    source: Any
    texts: tuple[str, ...] = ()
    """The right answers."""
    name: str = ""


class Prepared(NamedTuple):
    source: Any
    ids: list[list[int]]


class Candidate(NamedTuple):
    text: str
    score: float


class _Seq2SeqDescent(GroupedDescent):
    def prepare(self, examples: Sequence[Example], dev: Sequence[Example]) -> tuple[list[Prepared], Sequence[Example]]:
        scorer()  # If it is missing, that is better said now than after an epoch.
        numbered, ids = self.task.numbered, self.task.spelling.ids
        prepared = [Prepared(numbered(source), list(map(ids, texts))) for source, texts, _ in examples]
        return prepared, dev[:: 1 + len(dev) // _MOST_VALIDATED]


class Writing(Task[Example]):
    """The forms of its answers."""

    metric_type: type[Metric[Any]] = TextMetric
    group_length = 128

    @abstractmethod
    def candidates(self, source: Any, beam: int, options: Any) -> list[Candidate]:
        """Best first. A score is a mean log probability."""

    def usual_beam(self) -> int:
        return 1

    def predict(self, inputs: Sequence[Any], options: Any) -> list[Any]:
        sources = [item.source if isinstance(item, Example) else item for item in inputs]
        beam = max(options.beam or self.usual_beam(), options.nbest or 1)
        at_once = max(1, self.group_length * 5 // beam)
        found: list[list[Candidate]] = []
        for start in range(0, len(inputs), at_once):
            found += plait.map(lambda source: self.candidates(source, beam, options), sources[start : start + at_once])
        if options.nbest:
            return [candidates[: options.nbest] for candidates in found]
        return [candidates[0].text if candidates else "" for candidates in found]

    def records(self, inputs: Sequence[Any], options: Any) -> list[dict[str, Any]]:
        """The `confidence` is the geometric mean of the tokens' probabilities."""
        records = []
        for found in self.predict(inputs, replace(options, nbest=options.nbest or 1)):
            text, score = found[0] if found else ("", -math.inf)
            others = {"candidates": [own._asdict() for own in found]} if options.nbest else {}
            records.append({"text": text, "confidence": math.exp(min(0, score))} | others)
        return records

    def table_rows(self, record: dict[str, Any] | None, options: Any) -> list[dict[str, Any]]:
        [row] = super().table_rows(record, options)
        return [row | {"candidates": record and record["candidates"]} if options.nbest else row]

    def printed(self, answered: Iterable[tuple[Any, Any]], options: Any) -> Iterator[str]:
        for item, answer in answered:
            name = [guarded(item.name)] if isinstance(item, Example) and item.name else []
            if options.nbest:
                yield "\t".join([*name, *(f"{guarded(text)}\t{score:.4f}" for text, score in answer or ())])
            else:
                yield "\t".join([*name, guarded(answer)]) if name else answer or ""


class Seq2Seq(Writing):
    settings: Seq2SeqSettings

    def __init__(self, settings: Seq2SeqSettings, config: dict[str, Any]) -> None:
        super().__init__(settings, config)
        self.spelling = Spelling(config["target"])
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

    def loss(self, example: Prepared, random: np.random.Generator) -> Tensor:
        memories = self.decoder.remember(self.encode(example.source, random))
        return plait.add_n([self.decoder.loss(memories, ids) for ids in example.ids])

    def learner(self) -> Learner:
        return _Seq2SeqDescent(self)

    # Answers.

    def candidates(self, source: Any, beam: int, options: Any = None) -> list[Candidate]:
        """Two ways to spell one text in subwords count once."""
        source, scores = self.numbered(source), dict[str, float]()
        for hypothesis in self.decoder.search(self.encode(source), beam, *self.bounds(source)):
            scores.setdefault(self.spelling.text(hypothesis.tokens), hypothesis.score)
        return [Candidate(*item) for item in scores.items()]
