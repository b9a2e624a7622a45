"""The task `handwriting`: pen strokes for each text."""

import json
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

import plait
from plait import Tensor
from plait._errors import InputError
from plait._training.descent import JoiningDescent
from plait._training.learner import Learner
from plait._training.metric import Counts, Metric, Scores
from plait._training.reader import Reader, Source
from plait._training.sampling import GENERATING, Sampling
from plait._training.settings import TextOptions, option
from plait._training.task import Task
from plait.formats import Ink, WordVectors, read_ink
from plait.formats._corpus import as_line
from plait.formats._ink import strokes_of
from plait.formats._messages import quoted
from plait.formats._paths import is_frame
from plait.formats._prose import tidied
from plait.formats._words import extended
from plait.tasks._builtin.handwriting import pen
from plait.tasks._builtin.handwriting.network import START, Hand, HandSettings, inputs_after
from plait.tasks._builtin.handwriting.pen import Path
from plait.tasks._shared.words import Vocabulary

_MOST_CHARACTERS = 2_000  # Each point weighs every character.
_MOST_POINTS = 50 * _MOST_CHARACTERS
_JOINED_UNDER, _JOINING = 12, 0.7  # A text with fewer characters is followed by another, with this chance.


@dataclass(frozen=True, kw_only=True)
class HandwritingSettings(TextOptions, HandSettings):
    architectures: ClassVar = {
        "lstm": {"epochs": 20, "optimizer": "adamw", "lr": 0.005, "warmup": 0.02, "beta2": 0.98}
        | {"weight_decay": 0.02, "max_grad_norm": 100.0, "patience": 300}
    }
    unused: ClassVar = {"lstm": ["target_noise"]}
    fewest_steps: ClassVar = 2_000


@dataclass(frozen=True, kw_only=True)
class HandSampling(Sampling):
    neatness: float = option(1.0, "0 is as varied as the data, and 5 very neat", GENERATING, below=100, metavar="B")


class InkReader(Reader[Ink]):
    fewest_held_out = 10

    def read(self, source: Source) -> Iterable[Ink]:
        if is_frame(source):
            return self.convert(source if isinstance(source, list) else source.to_dict("records"))
        return (Ink(_checked(ink.text), ink.strokes) for ink in read_ink(source, encoding=self.options.encoding))

    def convert(self, items: Iterable[Any]) -> Iterable[Ink]:
        return (Ink(_checked(ink.text), ink.strokes) for ink in map(_as_ink, items))

    def read_inputs(self, source: Source) -> Iterable[str]:
        return (_checked(row[1]) if row else "" for row in self.texts(source))

    def convert_inputs(self, items: Iterable[Any]) -> Iterable[str]:
        return map(_checked, map(as_line, items))

    def input_of(self, example: Ink) -> str:
        return example.text

    def flaw(self, example: Ink) -> str | None:
        return "with no text" if not example.text else None if example.strokes else "with no strokes"


class Likelihood(Metric[Any]):
    """In training its examples are `Path`s, and otherwise `Ink`."""

    def count_group(self, examples: list[Any]) -> Iterable[Counts]:
        paths = examples if self.in_training else list(map(self.task.path, examples))
        logs = plait.stack([self.task.follow(path)[0] for path in paths]).numpy().tolist()
        return ({"log": log, "points": len(path.pen), "examples": 1} for log, path in zip(logs, paths, strict=True))

    def scores(self, counts: Counter[Any]) -> Scores:
        per_example = counts["log"] / counts["examples"]
        return {"log_likelihood": counts["log"] / counts["points"], "log_likelihood_per_example": per_example}

    def basis(self, counts: Counter[Any]) -> str:
        return f"steps of {self.task.spacing:.2g}"


class _PathDescent(JoiningDescent):
    def prepare(self, examples: Sequence[Ink], dev: Sequence[Ink]) -> tuple[Sequence[Path], Sequence[Path]]:
        return list(map(self.task.path, examples)), list(map(self.task.path, dev))


class Handwriting(Task[Ink]):
    """Write text by hand."""

    name = "handwriting"
    reader_type = InkReader
    settings_type = HandwritingSettings
    metric_type = Likelihood
    sampling_type = HandSampling
    settings: HandSettings

    def __init__(self, settings: HandSettings, config: dict[str, Any]) -> None:
        super().__init__(settings, config)
        self.alphabet, self.spacing = Vocabulary(list(config["alphabet"])), config["step"]
        self.hand = Hand(self.alphabet.size, settings)

    @classmethod
    def create(cls, settings: HandSettings, examples: Sequence[Ink], vectors: WordVectors | None) -> Self:
        alphabet = "".join(sorted({" "}.union(*(ink.text for ink in examples))))
        return cls(settings, {"alphabet": alphabet, "step": pen.spacing_of(examples)})

    def grown_config(self, examples: Sequence[Ink]) -> dict[str, Any]:
        letters = sorted(set("".join(ink.text for ink in examples)))
        return dict(self.config) | {"alphabet": "".join(extended(self.config["alphabet"], letters))}

    def adopt(self, base: Self) -> None:
        """The vector for the end of a text stays the last."""
        super().adopt(base)
        rows = self.hand.next.weight.numpy()
        rows[-1] = base.hand.next.weight.numpy()[-1]
        self.hand.next.weight.assign(rows)

    def describe(self) -> str:
        return f"{self.alphabet.size - 1:,} characters, in steps of {self.spacing:.3g}"

    def size(self, example: Any) -> int:
        length = len(example if isinstance(example, str) else example.text)
        return 5 * length + length**2 // 20

    def path(self, ink: Ink) -> Path:
        if pen.points_in(ink, self.spacing) > _MOST_POINTS:
            cause = f"take more than the limit of {_MOST_POINTS:,} steps; are they in other units than the rest?"
            raise InputError(f"the strokes of {quoted(ink.text)} {cause}")
        return pen.path_of(ink, self.spacing)

    # Training.

    def follow(self, path: Path) -> tuple[Tensor, Tensor]:
        """The path's log-likelihood, and where the window stood as each point was predicted."""
        moves = np.diff(path.places, axis=0, prepend=np.zeros((1, 2), np.float32))
        edges = np.maximum.accumulate(path.places[:, 0])
        inputs = np.concatenate([START, inputs_after(moves, path.places, edges, path.pen)[:-1]])
        text = self.hand.read(list(map(self.alphabet, path.text)))
        outputs, kappas, _ = self.hand(inputs, text, self.hand.start(text))
        return self.hand.log_likelihood(outputs, moves, np.eye(3, dtype=np.float32)[path.pen]), kappas

    def loss(self, path: Path, random: np.random.Generator) -> Tensor:
        """The window is also held to the characters that the last point may belong to, so that it learns its way."""
        log_likelihood, kappas = self.follow(path)
        spans = np.concatenate([path.spans[:1], path.spans[:-1]]) + np.array([-0.4, 0.4])
        spans[0, 0], spans[-1, 0] = -0.5, len(path.text) - 1.4
        return _distance_outside(kappas, spans) - log_likelihood

    def learner(self) -> Learner:
        return _PathDescent(self)

    def joined(self, first: Path, second: Path, random: np.random.Generator) -> Path | None:
        if len(first.text) >= _JOINED_UNDER or random.random() >= _JOINING:
            return None
        return pen.followed(first, second, len(second.text) > 1 or random.random() < 0.2, random)

    # Answers.

    def _written(self, text: str, neatness: float, random: np.random.Generator) -> Ink:
        """A character that it never saw leaves a gap."""
        known = tidied("".join(character if self.alphabet(character) else " " for character in text))
        if not known:
            return Ink(text, [])
        places, actions = self.hand.sample(list(map(self.alphabet, known)), neatness, random)
        return Ink(text, pen.strokes_from(places, actions, self.spacing))

    def answer(self, input: str, options: HandSettings) -> Ink:
        """A text seeds its own sample, so it is always written alike."""
        return self._written(input, HandSampling.neatness, np.random.default_rng(zlib.crc32(ascii(input).encode())))

    def records(self, inputs: Sequence[str], options: HandSettings) -> list[dict[str, Any]]:
        return [{"strokes": json.loads(str(ink))["strokes"], "text": ink.text} for ink in self.predict(inputs, options)]

    def generate(self, prompts: Iterable[str], sampling: HandSampling) -> Iterator[Ink]:
        texts = map(self._writable, prompts)
        return sampling.samples(texts, lambda text, random: self._written(text, sampling.neatness, random))

    def _writable(self, prompt: str) -> str:
        if not (text := _checked(as_line(prompt))):
            raise InputError("a model for handwriting needs a text to write; give it with --prompt")
        if unseen := "".join(character for character in dict.fromkeys(text) if not self.alphabet(character)):
            known = quoted(self.config["alphabet"].strip())
            raise InputError(f"the model has never seen {quoted(unseen)} written; it knows {known}")
        return text


@plait.block
def _distance_outside(kappas: Tensor, spans: Any) -> Tensor:
    return plait.sum(plait.relu(spans[:, :1] - kappas) + plait.relu(kappas - spans[:, 1:]))


def _as_ink(item: Any) -> Ink:
    text, strokes = (item.get("text"), item.get("strokes")) if isinstance(item, Mapping) else (None, None)
    if isinstance(item, tuple | list) and len(item) == 2:
        text, strokes = item
    if not isinstance(text, str):
        raise InputError(f"an example is a pair of a text and its strokes, not {item!r:.60}")
    return Ink(text, strokes_of(strokes))


def _checked(text: str) -> str:
    if len(text := tidied(text)) > _MOST_CHARACTERS:
        raise InputError(f"the text {quoted(text)} has more than the limit of {_MOST_CHARACTERS:,} characters")
    return text
