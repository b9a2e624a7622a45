"""The task `parse`: a tokenizer, and an encoder under a tagger and a parser, all trained in one run."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

import plait
from plait import Tensor
from plait._training.learner import Learner
from plait._training.settings import PREDICTING, TextOptions, option, setting, threshold_option
from plait.formats import Sentence, Word, WordVectors
from plait.formats._conllu import as_documents
from plait.tasks._builtin.parse import inputs
from plait.tasks._builtin.parse.biaffine import BiaffineParser
from plait.tasks._builtin.parse.confidence import CLAIMS, Columns, bare, filled_in, verdicts, without_doubtful
from plait.tasks._builtin.parse.metric import ParseMetric
from plait.tasks._builtin.parse.morphology import Features, Labels, Morphology
from plait.tasks._builtin.parse.relations import Arcs, Relations
from plait.tasks._builtin.parse.stacklstm import StackParser
from plait.tasks._builtin.parse.tokenizer import Passage, Tokenizer, cut_passages
from plait.tasks._shared.calibration import calibrated, fit_calibration, some_of
from plait.tasks._shared.encoder import DEFAULTS, Encoded, EncoderSettings, encoder_of, gather_words, grown_words
from plait.tasks._shared.tuning import TuningDescent, starting_point
from plait.tasks._shared.words import WordTask

_DEFAULTS = {**DEFAULTS, "epochs": 30, "optimizer": "adamw", "lr": 0.005, "weight_decay": 0.05, "target_noise": 0.03}


@dataclass(frozen=True, kw_only=True)
class ParseSettings(TextOptions, EncoderSettings):
    architectures: ClassVar = {"biaffine": _DEFAULTS, "stacklstm": _DEFAULTS}
    with_encoder: ClassVar = {"epochs": 15, "beside": True, "encoder_lr": 0.0003, "thaw": 0.3}
    inferred: ClassVar = ["beside", "thaw"]
    on_ranks: ClassVar = {"biaffine": {"batch_size": 24, "lr": 0.008, "warmup": 0.05}}  # So that exchanges are fewer.

    input: str | None = option(
        None,
        "conllu, text (running prose), lines (a sentence a line), tokens (a tokenised sentence a line) or table",
        PREDICTING,
        choices=inputs.KINDS,
    )
    threshold: float | None = threshold_option("arc or UPOS whose confidence")
    raw: bool = option(False, "Start from the text, and not from the gold words", ("evaluate", "report"))
    tokenizer_size: int = setting(32, "The units of the tokenizer's BiLSTM, each way", least=1, below=10_000)


class Prepared(NamedTuple):
    """A training sentence with its annotation as numbers, and a share of the running text for the tokenizer."""

    forms: list[str]
    labels: Labels
    arcs: Arcs
    passages: Sequence[Passage] = ()


class _ParseDescent(TuningDescent):
    """Each sentence comes with a share of the running text, of which the tokenizer reads half in an epoch."""

    def prepare(self, examples: Sequence[Sentence], dev: Sequence[Any]) -> tuple[list[Prepared], Sequence[Any]]:
        self.paragraphs = self.task.tokenizer.training_text(examples)
        return list(self.task.over_groups(lambda group: map(self._prepared, group), examples)), dev

    def _prepared(self, sentence: Sentence) -> Prepared:
        forms = [word.form for word in sentence]
        return Prepared(forms, self.task.morphology.labels(sentence), self.task.relations.arcs(sentence))

    def batches(self, examples: Sequence[Prepared], random: np.random.Generator) -> Sequence[Sequence[Prepared]]:
        passages, count = cut_passages(self.paragraphs, random)[::2], len(examples)
        shares = zip(examples, random.permutation(count), strict=True)
        return super().batches([example._replace(passages=passages[share::count]) for example, share in shares], random)


def _tag_columns(relations: dict[str, list[str]]) -> list[str]:
    """In a treebank with no heads, a relation is one more tag."""
    return ["upos", "xpos", "feats"] + ([] if any(relations.values()) else ["deprel"])


class Parse(WordTask[Sentence]):
    """Tokenise, tag, lemmatise and parse, as a CoNLL-U treebank does."""

    name = "parse"
    reader_type = inputs.SentenceReader
    metric_type = ParseMetric
    settings_type = ParseSettings
    group_length = 256
    settings: ParseSettings

    def __init__(self, settings: ParseSettings, config: dict[str, Any]) -> None:
        super().__init__(settings, config)
        size, dropout = settings.hidden_size, settings.dropout
        self.tokenizer = Tokenizer(settings.tokenizer_size, config["tokenizer"])
        self.encoder = encoder_of(settings, config["encoder"])
        self.morphology = Morphology(self.encoder.word_size + self.encoder.size, size, dropout, config["morphology"])
        self.relations = Relations(config["relations"])
        self.parser: BiaffineParser | StackParser | None = None
        self.columns = set(self.morphology.classifiers)  # Those that it fills in.
        if self.relations.names:
            parser = BiaffineParser if settings.arch == "biaffine" else StackParser
            self.parser = parser(self.encoder.size, size, dropout, self.relations)
            self.columns |= {"head"} if self.relations.names == ["_"] else {"head", "deprel"}

    @classmethod
    def create(cls, settings: ParseSettings, examples: Sequence[Sentence], vectors: WordVectors | None) -> Self:
        relations, start = Relations.gather(examples), starting_point(settings, vectors)
        config = {
            "tokenizer": Tokenizer.gather(examples),
            "encoder": gather_words((word.form for sentence in examples for word in sentence), start, settings),
            "morphology": Morphology.gather(examples, _tag_columns(relations)),
            "relations": relations,
        }
        return cls(settings, config).starting_from(start)

    def grown_config(self, examples: Sequence[Sentence]) -> dict[str, Any]:
        old, relations = dict(self.config), self.relations.grown(self.config["relations"], examples)
        multiwords = old["tokenizer"]["multiwords"] | Tokenizer.gather(examples)["multiwords"]
        return old | {
            "tokenizer": old["tokenizer"] | {"multiwords": multiwords},
            "encoder": grown_words(old["encoder"], (word.form for sentence in examples for word in sentence)),
            "morphology": Morphology.grown(old["morphology"], Morphology.gather(examples, _tag_columns(relations))),
            "relations": relations,
        }

    def adopt(self, base: Self) -> None:
        super().adopt(base)
        modules = dict(self._modules())
        for prefix, old in base._modules():
            if isinstance(old, Features | StackParser):
                modules[prefix].adopt(old)  # type: ignore[attr-defined]

    def labels_known(self) -> list[Any]:
        return list(self.relations.names)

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

    def size(self, example: Sentence | inputs.Document) -> int:
        if isinstance(example, inputs.Document):
            return sum(map(self.size, example.sentences))
        return len(example) + len(example) ** 2 // 200  # An arc's score takes less memory than a word's vectors.

    # Training.

    def learner(self) -> Learner:
        return _ParseDescent(self, lambda example: len(example.forms))

    def batch_loss(self, batch: Sequence[Prepared], random: np.random.Generator) -> Tensor:
        losses = [self.tokenizer.loss(passage, random) for example in batch for passage in example.passages]
        for example, encoded in zip(batch, self.encoder([example.forms for example in batch], random), strict=True):
            losses.append(self.morphology.loss(encoded, example.labels, self.settings.target_noise))
            if self.parser:
                losses.append(self.parser.loss(encoded.upper, example.arcs, self.settings.target_noise))
        return plait.add_n(losses)

    # Prediction.

    def predict(self, inputs: Sequence[Sentence], options: ParseSettings) -> list[Sentence]:
        return list(map(filled_in, inputs, self.annotate(inputs, False, options.threshold)))

    def calibrate(self, dev: Sequence[Sentence]) -> None:
        self.config["calibration"], some = {}, some_of(dev)
        found = list(self.over_groups(lambda group: self.annotate(list(map(bare, group)), True), some))
        for kind, claim in CLAIMS.items():
            judged = [own for pair in zip(some, found, strict=True) for own in verdicts(*pair, claim)]
            self.config["calibration"][kind] = fit_calibration(judged)

    def annotate(
        self, sentences: Sequence[Sentence], with_confidence: bool, threshold: float | None = None
    ) -> list[Columns]:
        if threshold:
            return [without_doubtful(columns, threshold) for columns in self.annotate(sentences, True)]
        filled = [sentence for sentence in sentences if sentence.words]
        encoded = self.encoder([[word.form for word in sentence] for sentence in filled])
        found = iter(plait.map(lambda pair: self._annotate(*pair, with_confidence), zip(filled, encoded, strict=True)))
        return [next(found) if sentence.words else {} for sentence in sentences]

    def _annotate(self, sentence: Sentence, encoded: Encoded, with_confidence: bool) -> Columns:
        columns: Columns = dict(zip(Word._fields, zip(*sentence.words, strict=True), strict=True))
        columns |= self.morphology.tag(encoded, columns["form"], with_confidence)
        if self.parser:
            columns["head"], relations, confidences = self.parser.parse(encoded.upper, with_confidence)
            columns |= {"confidence": confidences} if with_confidence else {}
            columns["deps"] = ["_"] * len(sentence)  # The enhanced graph was that of the old heads.
            if "deprel" in self.columns:
                columns["deprel"] = [self.relations.names[i] for i in relations]
        for kind, claim in CLAIMS.items():
            if claim.confidence in columns:
                columns[claim.confidence] = calibrated(columns[claim.confidence], self.config, kind)
        return columns

    def records(self, given: Sequence[Sentence | inputs.Document], options: ParseSettings) -> list[dict[str, Any]]:
        """A word's offsets are in the record's `text`. Its `confidence` is that of the least certain arc."""
        documents = [own if isinstance(own, inputs.Document) else inputs.Document(own.text, [own]) for own in given]
        every = [own for document in documents for own in document.sentences]
        found, records = iter(self.annotate(every, True, options.threshold)), []
        for document in documents:
            sentences: list[dict[str, Any]] = []
            for sentence, offsets in zip(document.sentences, document.offsets(), strict=True):
                columns = next(found) | dict(zip(("start", "end"), zip(*offsets, strict=True), strict=False))
                words = [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
                sentences += [{"text": sentence.text, "words": words}] if words else []
            confidences = [word["confidence"] for own in sentences for word in own["words"] if "confidence" in word]
            records.append(
                {"sentences": sentences, "text": document.text, "confidence": min(confidences, default=None)}
            )
        return records

    def cell(self, record: dict[str, Any]) -> str:
        """CoNLL-U."""
        each = (
            [Word._make(word[name] for name in Word._fields) for word in own["words"]] for own in record["sentences"]
        )
        return "".join(map(str, map(Sentence, each))).rstrip()

    def printed(self, answered: Iterable[tuple[Sentence, Sentence]], options: ParseSettings) -> Iterator[str]:
        return (str(answer).removesuffix("\n") for _, answer in answered)

    def traced(self, files: Iterable[tuple[str, Iterator[str]]], options: ParseSettings) -> Iterator[str]:
        return as_documents(files)
