"""The task `handwriting`: pen strokes for each text."""

import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

import plait
from plait import Tensor
from plait._errors import InputError
from plait._training.descent import Descent
from plait._training.reader import Reader, Source
from plait._training.sampling import Sampling
from plait._training.settings import Options, TextOptions, setting
from plait._training.task import Evidence, Learner, Scores, Task
from plait.formats import Ink, WordVectors, read_ink
from plait.formats._corpus import as_line
from plait.formats._ink import strokes_of
from plait.formats._prose import tidied
from plait.formats._text import is_frame, quoted
from plait.tasks._handwriting import pen
from plait.tasks._handwriting.network import START, Hand, HandSettings, inputs_after
from plait.tasks._handwriting.pen import Path
from plait.tasks._words import Vocabulary

_MOST_CHARACTERS = 2_000  # Each step of the pen weighs every character.
_MOST_STEPS = 50 * _MOST_CHARACTERS
_JOINED_UNDER, _JOINING = 12, 0.7  # A text with fewer characters is followed by another, with this chance.


@dataclass(frozen=True, kw_only=True)
class HandSampling(Sampling):
    neatness: float = setting(1.0, "0 is as varied as the training data, and 5 very neat", below=100)


class InkReader(Reader[Ink]):
    def read(self, source: Source) -> Iterable[Ink]:
        if is_frame(source):
            return self.convert(source.to_dict("records"))
        return (Ink(_checked(ink.text), ink.strokes) for ink in read_ink(source, encoding=self.options.encoding))

    def convert(self, items: Iterable[Any]) -> Iterable[Ink]:
        return (Ink(_checked(ink.text), ink.strokes) for ink in map(_as_ink, items))

    def read_inputs(self, source: Source) -> Iterable[str]:
        return (_checked(row[1]) if row else "" for row in self.texts(source))

    def convert_inputs(self, items: Iterable[Any]) -> Iterable[str]:
        return map(_checked, map(as_line, items))

    def flaw(self, example: Ink) -> str | None:
        return "with no text" if not example.text else None if example.strokes else "with no strokes"


class Handwriting(Task[Ink, Ink]):
    """Write text by hand."""

    name = "handwriting"
    architectures: ClassVar = {
        "lstm": {"epochs": 20, "optimizer": "adamw", "lr": 0.005, "warmup": 0.02, "beta2": 0.98}
        | {"weight_decay": 0.02, "max_grad_norm": 100.0, "patience": 300}
    }
    unused: ClassVar = {"lstm": ["target_noise"]}
    reader = InkReader
    settings_type = HandSettings
    options_type = TextOptions
    fewest_steps = 2_000
    fewest_held_out = 10
    settings: HandSettings

    def __init__(self, settings: HandSettings, vocabularies: dict[str, Any]) -> None:
        super().__init__(settings, vocabularies)
        self.alphabet, self.step = Vocabulary(list(vocabularies["alphabet"])), vocabularies["step"]
        self.hand = Hand(self.alphabet.size, settings)

    @classmethod
    def create(cls, settings: HandSettings, examples: Sequence[Ink], vectors: WordVectors | None) -> Self:
        alphabet = "".join(sorted({" "}.union(*(ink.text for ink in examples))))
        return cls(settings, {"alphabet": alphabet, "step": pen.step_of(examples)})

    def describe(self) -> str:
        return f"{self.alphabet.size - 1:,} characters, in steps of {self.step:.3g}"

    def size(self, example: Any) -> int:
        length = len(example if isinstance(example, str) else example.text)
        return 5 * length + length**2 // 20

    def path(self, ink: Ink) -> Path:
        if pen.steps_in(ink, self.step) > _MOST_STEPS:
            cause = f"take more than the limit of {_MOST_STEPS:,} steps; are they in other units than the rest?"
            raise InputError(f"the strokes of {quoted(ink.text)} {cause}")
        return pen.path_of(ink, self.step)

    # Training.

    def prepare(self, examples: Sequence[Ink], dev: Sequence[Ink]) -> tuple[Sequence[Path], Sequence[Path]]:
        return list(map(self.path, examples)), list(map(self.path, dev))

    def batches(self, examples: Sequence[Path], random: np.random.Generator) -> Sequence[Sequence[Path]]:
        """Short examples are set side by side, so that a model of single characters learns to write lines."""
        batches = []
        for batch in super().batches(examples, random):
            batches.append(lines := [batch[0]])
            for path in batch[1:]:
                if len(lines[-1].text) < _JOINED_UNDER and random.random() < _JOINING:
                    lines[-1] = pen.followed(lines[-1], path, len(path.text) > 1 or random.random() < 0.2, random)
                else:
                    lines.append(path)
        return batches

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
        return _strayed(kappas, spans) - log_likelihood

    def learner(self) -> Learner[Path]:
        return Descent(self, self.in_groups(self.loss), self.settings)

    def merit(self, scores: Scores) -> float:
        return scores["log_likelihood"]

    # Scores.

    def likelihoods(self, examples: Iterable[Ink | Path]) -> list[tuple[float, int]]:
        """Each example's, with its number of points."""

        def of_group(group: list[Path]) -> Iterable[tuple[float, int]]:
            totals = plait.stack([self.follow(path)[0] for path in group]).numpy().tolist()
            return zip(totals, (len(path.pen) for path in group), strict=True)

        paths = (item if isinstance(item, Path) else self.path(item) for item in examples)
        return list(self.over_groups(of_group, paths))

    def score(self, examples: Iterable[Ink], options: Options) -> Scores:
        totals, points = zip(*self.likelihoods(examples), strict=True)
        return {"log_likelihood": sum(totals) / sum(points), "log_likelihood_per_example": sum(totals) / len(totals)}

    def evidence(self, examples: Iterable[Ink], options: Options) -> Evidence:
        counts = self.likelihoods(examples)
        return Evidence("log_likelihood", counts, lambda sums: sums[:, 0] / sums[:, 1], f"steps of {self.step:.2g}")

    # Answers.

    def _written(self, text: str, neatness: float, random: np.random.Generator) -> Ink:
        """A character that it never saw leaves a gap."""
        known = tidied("".join(character if self.alphabet(character) else " " for character in text))
        if not known:
            return Ink(text, [])
        places, actions = self.hand.sample(list(map(self.alphabet, known)), neatness, random)
        return Ink(text, pen.strokes_from(places, actions, self.step))

    def predict(self, inputs: Sequence[str], options: Options) -> list[Ink]:
        """A text seeds its own sample, so it is always written alike."""

        def written(text: str) -> Ink:
            return self._written(text, HandSampling.neatness, np.random.default_rng(zlib.crc32(ascii(text).encode())))

        return plait.map(written, inputs)

    def generate(self, prompt: str, options: Mapping[str, Any]) -> Iterator[Ink]:
        sampling = HandSampling.parse(options)
        if not (text := _checked(as_line(prompt))):
            raise InputError("a model for handwriting needs a text to write; give it with --prompt")
        if unseen := "".join(character for character in dict.fromkeys(text) if not self.alphabet(character)):
            known = quoted(self.vocabularies["alphabet"].strip())
            raise InputError(f"the model has never seen {quoted(unseen)} written; it knows {known}")
        return sampling.samples(lambda random: self._written(text, sampling.neatness, random))


@plait.block
def _strayed(kappas: Tensor, spans: Any) -> Tensor:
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
