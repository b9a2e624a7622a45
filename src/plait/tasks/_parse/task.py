"""The task `parse`: a tokenizer, and an encoder under a tagger and a parser, all trained in one run."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

import plait
from plait import Tensor
from plait._training.descent import Descent
from plait._training.settings import setting
from plait._training.task import Evidence, Scores, Task
from plait.formats import Sentence, Token, Word, WordVectors
from plait.tasks._encoder import TRAINING, Encoded, EncoderSettings, encoder_of, gather_words
from plait.tasks._parse import inputs, text
from plait.tasks._parse.biaffine import BiaffineParser
from plait.tasks._parse.inputs import ParseOptions
from plait.tasks._parse.morphology import Labels, Morphology
from plait.tasks._parse.relations import Arcs, Relations
from plait.tasks._parse.scores import MEASURES, Tally
from plait.tasks._parse.stacklstm import StackParser
from plait.tasks._parse.tokenizer import Passage, Tokenizer, cut_passages
from plait.tasks._tuning import TUNING, descent, starting_point

_SEGMENTATION = ("tokens", "sentences", "words")
_MAIN_MEASURES = ("las", "uas", "upos", "xpos", "ufeats", "lemmas", "words")
_DEFAULTS = {**TRAINING, "epochs": 30, "optimizer": "adamw", "lr": 0.005, "weight_decay": 0.05, "target_noise": 0.03}


@dataclass(frozen=True, kw_only=True)
class ParseSettings(EncoderSettings):
    tokenizer_size: int = setting(32, "The units of the tokenizer's BiLSTM, each way", least=1, below=10_000)


class Lesson(NamedTuple):
    """A training sentence with its annotation as numbers, and a share of the running text for the tokenizer."""

    forms: list[str]
    labels: Labels
    arcs: Arcs
    passages: Sequence[Passage] = ()


class Parse(Task[Sentence, Sentence]):
    """Tokenise, tag, lemmatise and parse, as a CoNLL-U treebank does."""

    name = "parse"
    architectures: ClassVar = {"biaffine": _DEFAULTS, "stacklstm": _DEFAULTS}
    reader = inputs.SentenceReader
    settings_type = ParseSettings
    options_type = ParseOptions
    takes_vectors = True
    with_encoder: ClassVar = TUNING | {
        "epochs": 10,
        "lr": 0.006,
        "encoder_lr": 0.0003,
        "dropout": 0.15,
        "hidden_size": 256,
    }
    on_ranks: ClassVar = {"biaffine": {"batch_size": 24, "lr": 0.008, "warmup": 0.05}}  # So that exchanges are fewer.
    group_length = 256
    settings: ParseSettings

    def __init__(self, settings: ParseSettings, vocabularies: dict[str, Any]) -> None:
        super().__init__(settings, vocabularies)
        size, dropout = settings.hidden_size, settings.dropout
        self.tokenizer = Tokenizer(settings.tokenizer_size, vocabularies["tokenizer"])
        self.encoder = encoder_of(settings, vocabularies["encoder"])
        self.morphology = Morphology(
            self.encoder.word_size + self.encoder.size, size, dropout, vocabularies["morphology"]
        )
        self.relations = Relations(vocabularies["relations"])
        self.parser: BiaffineParser | StackParser | None = None
        self.columns = set(self.morphology.classifiers)  # Those that it fills in.
        if self.relations.names:
            parser = BiaffineParser if settings.arch == "biaffine" else StackParser
            self.parser = parser(self.encoder.size, size, dropout, self.relations)
            self.columns |= {"head"} if self.relations.names == ["_"] else {"head", "deprel"}
        self._course: _Course | None = None

    @classmethod
    def create(cls, settings: ParseSettings, examples: Sequence[Sentence], vectors: WordVectors | None) -> Self:
        relations, start = Relations.gather(examples), starting_point(settings, vectors)
        tags = ["upos", "xpos", "feats"] + ([] if any(relations.values()) else ["deprel"])
        vocabularies = {
            "tokenizer": Tokenizer.gather(examples),
            "encoder": gather_words((word.form for sentence in examples for word in sentence), start),
            "morphology": Morphology.gather(examples, tags),
            "relations": relations,
        }
        task = cls(settings, vocabularies)
        task.encoder.fill(start)
        return task

    def word_vectors(self) -> WordVectors | None:
        return self.encoder.vectors()

    def describe(self) -> str:
        counts = {column: len(tags) for column, tags in self.morphology.tags.items()}
        if self.parser and "deprel" in self.columns:
            counts["deprel"] = len(self.relations.names)
        learnt = [
            f"{column.upper()} ({counts[column]:,})" if column in counts else column.upper()
            for column in Word._fields
            if column in self.columns
        ]
        return f"{self.encoder.describe()}; it learns {', '.join(['tokens', 'sentences', *learnt])}"

    def size(self, example: Sentence) -> int:
        return len(example) + len(example) ** 2 // 200  # An arc's score takes less memory than a word's vectors.

    # Training.

    def learner(self) -> Descent[Any]:
        return descent(self, self.loss, self.settings, lambda lesson: len(lesson.forms))

    def batches(self, examples: Sequence[Sentence], random: np.random.Generator) -> Sequence[Sequence[Any]]:
        """Each sentence comes with a share of the running text, of which the tokenizer reads half in an epoch."""
        if self._course is None:
            ready = self.over_groups(lambda group: map(self._lesson, group), examples)
            self._course = _Course(list(ready), self.tokenizer.training_text(examples))
        passages, count = cut_passages(self._course.paragraphs, random)[::2], len(examples)
        lessons: list[Any] = [
            lesson._replace(passages=passages[share::count])
            for lesson, share in zip(self._course.lessons, random.permutation(count), strict=True)
        ]
        return super().batches(lessons, random)

    def _lesson(self, sentence: Sentence) -> Lesson:
        return Lesson([word.form for word in sentence], self.morphology.labels(sentence), self.relations.arcs(sentence))

    def loss(self, batch: Sequence[Lesson], random: np.random.Generator) -> Tensor:
        losses = [self.tokenizer.loss(passage, random) for lesson in batch for passage in lesson.passages]
        for lesson, encoded in zip(batch, self.encoder([lesson.forms for lesson in batch], random), strict=True):
            losses.append(self.morphology.loss(encoded, lesson.labels, self.settings.target_noise))
            if self.parser:
                losses.append(self.parser.loss(encoded.upper, lesson.arcs, self.settings.target_noise))
        return plait.add_n(losses)

    # Prediction.

    def predict(self, inputs: Sequence[Sentence], options: ParseOptions) -> list[Sentence]:
        sentences = [sentence for sentence in inputs if sentence.words]
        encoded = self.encoder([[word.form for word in sentence] for sentence in sentences])
        annotated = iter(plait.map(lambda pair: self._annotate(*pair), zip(sentences, encoded, strict=True)))
        return [next(annotated) if sentence.words else sentence for sentence in inputs]

    def _annotate(self, sentence: Sentence, encoded: Encoded) -> Sentence:
        columns: dict[str, Sequence[Any]] = dict(zip(Word._fields, zip(*sentence.words, strict=True), strict=True))
        columns |= self.morphology.tag(encoded, columns["form"])
        if self.parser:
            columns["head"], relations = self.parser.parse(encoded.upper)
            columns["deps"] = ["_"] * len(sentence)  # The enhanced graph was that of the old heads.
            if "deprel" in self.columns:
                columns["deprel"] = [self.relations.names[i] for i in relations]
        return Sentence(
            list(map(Word._make, zip(*columns.values(), strict=True))), sentence.comments, sentence.other_lines
        )

    def write(self, answer: Sentence, options: ParseOptions) -> str:
        return str(answer)[:-1]

    # Scores.

    def score(self, examples: Iterable[Sentence], options: ParseOptions) -> Scores:
        def on_gold_words(group: list[Sentence]) -> list[Tally]:
            return [Tally().add(group, self.predict(list(map(_bare, group)), options))]

        if options.raw:
            gold = list(examples)
            groups = self.groups(self._tokenised(text.paragraphs_of(gold)))
            tally = Tally().add(gold, (sentence for group in groups for sentence in self.predict(group, options)))
        else:
            tally = Tally.total(self.over_groups(on_gold_words, examples))
        names = [name for name, columns in MEASURES.items() if columns <= self.columns]
        return tally.scores(name for name in names if options.raw or name not in _SEGMENTATION)

    def evidence(self, examples: Iterable[Sentence], options: ParseOptions) -> Evidence:
        measure = next(name for name in _MAIN_MEASURES if MEASURES[name] <= self.columns)
        counts = []
        for group in self.groups(examples):
            for gold, found in zip(group, self.predict(list(map(_bare, group)), options), strict=True):
                counts.append((Tally().add([gold], [found]).right[measure], len(gold)))
        return Evidence(measure, counts)

    def validate(self, examples: Sequence[Sentence], options: ParseOptions) -> Scores:
        """The tokenizer is scored on the text, and the rest on the gold words."""

        def on_text(group: list[Sentence]) -> list[Tally]:
            return [Tally().add(group, self._tokenised(text.paragraphs_to_learn_from(group)))]

        tally = Tally.total(self.over_groups(on_text, examples))
        scores = tally.scores(["sentences", "words"]) | self.score(examples, ParseOptions())
        shown = ["sentences", "words", "upos" if "upos" in scores else "xpos", "ufeats", "lemmas"]
        return {name: scores[name] for name in [*shown, "las" if "las" in scores else "uas"] if name in scores}

    def merit(self, scores: Scores) -> float:
        weights = {"sentences": 0.1, "las": 2, "uas": 2}  # Sentences are few, so their score is noisy.
        return sum(weights.get(name, 1) * score for name, score in scores.items())

    def _tokenised(self, paragraphs: list[list[list[Token]]]) -> Iterator[Sentence]:
        return self.tokenizer.sentences([text.text_of(paragraph)] for paragraph in paragraphs)


@dataclass
class _Course:
    """The training data, made ready once."""

    lessons: list[Lesson]
    paragraphs: list[Passage]


def _bare(sentence: Sentence) -> Sentence:
    return Sentence([Word(word.id, word.form) for word in sentence], (), sentence.other_lines)
