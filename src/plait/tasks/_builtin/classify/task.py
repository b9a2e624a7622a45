"""The task `classify`: a label for each text, from a linear model over n-grams, from networks, or from both."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

import plait
from plait import Tensor, pretrained
from plait._arrays import Array
from plait._errors import InputError
from plait._training.descent import DESCENT_KEYS
from plait._training.learner import Learner
from plait._training.settings import Settings, setting
from plait.formats import WordVectors
from plait.formats._messages import quoted
from plait.formats._texts import TextPair
from plait.formats._words import words_of
from plait.tasks._builtin.classify.bayes import BayesShare
from plait.tasks._builtin.classify.explaining import TextClassifier
from plait.tasks._builtin.classify.inputs import ClassifyOptions, TextReader, gather_targets
from plait.tasks._builtin.classify.learning import LinearThenNetworks, TextPerceptron
from plait.tasks._builtin.classify.networks import NETWORKS, Ensemble, NetworkSettings, TunedEnsemble
from plait.tasks._builtin.classify.ngrams import Weighting, bags_of
from plait.tasks._builtin.classify.pairs import marked_words, pair_bags
from plait.tasks._shared.classifier import Case, ClassifierMetric, Prepared, targets_of
from plait.tasks._shared.mixture import Mixture
from plait.tasks._shared.perceptron import Features, Hyperplanes
from plait.tasks._shared.targets import Classes
from plait.tasks._shared.tuning import TUNING, starting_point
from plait.tasks._shared.words import WordTask

_AUTO = ("cnn", "lstm")
_NETWORK = {"epochs": 10, "lr": 0.003, "dropout": 0.5, "hidden_size": 100, "patience": 12, "max_grad_norm": 5.0}
_NGRAM_KEYS = {"word_ngrams", "character_ngrams", "cost", "averaged"}
_NETWORK_KEYS = DESCENT_KEYS | NetworkSettings.names() - Settings.names()


@dataclass(frozen=True, kw_only=True)
class ClassifySettings(ClassifyOptions, NetworkSettings):
    architectures: ClassVar = {
        "auto": _NETWORK | {"epochs": 11},
        "perceptron": {"epochs": 30, "patience": 30},
        "linear": {"epochs": 1},
        **dict.fromkeys(NETWORKS, _NETWORK),
    }
    unused: ClassVar = {
        "auto": ["averaged"],
        "perceptron": {"cost", *_NETWORK_KEYS},
        "linear": {"epochs", "patience", "averaged", *_NETWORK_KEYS},
        **dict.fromkeys(["mlp", "cnn"], _NGRAM_KEYS),
        **{arch: {"activation", *_NGRAM_KEYS} for arch in ("lstm", "gru")},
    }
    with_encoder: ClassVar = TUNING | {"epochs": 4, "lr": 0.001, "encoder_lr": 0.0001, "batch_size": 16}
    with_encoder |= {"dropout": 0.1, "input_dropout": 0.0, "adversary": 0.0, "max_words": 500, "probe": True}
    inferred: ClassVar = ["probe"]
    fewest_steps: ClassVar = 500

    word_ngrams: int = setting(2, "The longest n-grams of words, for the linear models", below=10)
    character_ngrams: int = setting(5, "The longest n-grams of characters; 0 has none", below=10)
    cost: float = setting(0.5, "The SVM's C: a lower one is a stronger L2 penalty", least=1e-6, below=1e6)
    averaged: bool = setting(False, "Whether the perceptron keeps the mean of all its weights, and not the last")

    @classmethod
    def resolve(cls, given: Mapping[str, Any], amount: int | None = None) -> Self:
        """A probe learns from a few examples at once, so they need no more epochs."""
        settings = super().resolve(given)
        return settings if settings.probe and settings.arch == "auto" else super().resolve(given, amount)


class Text(NamedTuple):
    """As the networks read it, and as the linear model does. A model may lack either."""

    words: Any
    spelling: Any
    """The ids of its words' affixes; for a pretrained encoder, the text itself."""
    bag: Any


class _ByLogLoss(ClassifierMetric):
    def quality(self, scores: Mapping[str, float]) -> float:
        """Accuracy on a small dev set is too noisy to tell networks' epochs apart."""
        return -scores["log_loss"] if "log_loss" in scores else super().quality(scores)


class Classify(TextClassifier, WordTask[Case]):
    """Label texts or pairs of them, or give them numbers."""

    name = "classify"
    reader_type = TextReader
    settings_type = ClassifySettings
    settings: ClassifySettings

    def __init__(self, settings: ClassifySettings, config: dict[str, Any]) -> None:
        super().__init__(settings, config)
        kinds = _networks_of(settings) if "committee" in config else ()
        self.is_linear, self.has_networks = settings.arch not in NETWORKS, bool(kinds)
        self.has_probe = settings.probe and "encoder" in kinds
        self.metric_type = _ByLogLoss if _networks_of(settings) and not self.has_probe else ClassifierMetric
        self.members = ["linear"] * self.is_linear + list(kinds)
        self.mixture = Mixture(len(self.members), leader=int(self.has_probe))
        self.earlier: tuple[Weighting, Hyperplanes] | None = None  # The linear model that training goes on from.
        if self.is_linear:
            self.weighting, self.linear, self.bayes = Weighting(), Hyperplanes(0, self.targets.size), BayesShare()
        if kinds:
            committee = TunedEnsemble if settings.encoder else Ensemble
            self.committee = committee(kinds, self.targets.size, settings, config["committee"])

    @classmethod
    def create(cls, settings: ClassifySettings, examples: Sequence[Case], vectors: WordVectors | None) -> Self:
        config: dict[str, Any] = {"targets": gather_targets(examples, settings)}
        config |= {"pairs": True} if isinstance(examples[0].input, TextPair) else {}
        if settings.arch == "perceptron" and type(targets_of(config["targets"])) is not Classes:
            raise InputError("the perceptron learns one class for each text; use --arch linear")
        if not _networks_of(settings):
            if vectors is not None or settings.encoder:
                given = "an encoder" if settings.encoder else "word vectors"
                raise InputError(f"the architecture {settings.arch} has no use for {given}")
            return cls(settings, config)
        if isinstance(start := starting_point(settings, vectors, "pairs" in config), pretrained.Encoder):
            config["committee"] = {"pretrained": start._description()}
        else:
            config["committee"] = Ensemble.gather([word for case in examples for word in _words(case.input)], start)
        return cls(settings, config).starting_from(start)

    def grown_config(self, examples: Sequence[Case]) -> dict[str, Any]:
        config = super().grown_config(examples)
        if self.has_networks and isinstance(self.committee, Ensemble):
            words = [word for case in examples for word in _words(case.input)]
            config["committee"] = Ensemble.grown(config["committee"], words)
        return config

    def adopt(self, base: Self) -> None:
        super().adopt(base)
        self.earlier = (base.weighting, base.linear) if self.is_linear else None

    def describe(self) -> str:
        parts = [self.targets.describe() + " for pairs of texts" * ("pairs" in self.config)]
        parts += [f"{len(self.weighting.buckets):,} n-grams"] if self.is_linear else []
        return ", ".join(parts + ([self.committee.describe()] if self.has_networks else []))

    def size(self, example: Case | Prepared) -> int:
        return len(example.input) // 10 if isinstance(example, Case) else len(example.x.words or ()) // 2

    def encoded(self, cases: Sequence[Case]) -> list[Text]:
        inputs, absent = [case.input for case in cases], [None] * len(cases)
        if odd := [text for text in inputs if isinstance(text, TextPair) != ("pairs" in self.config)]:
            kind = "pairs of texts" if "pairs" in self.config else "single texts"
            raise InputError(f"this model takes {kind}, but one input is {quoted(odd[0])}")
        texts = list(map(_words, inputs))
        bags = self._bags(inputs, texts) if self.is_linear else absent
        if not self.has_networks:
            return list(map(Text, absent, absent, bags))
        texts = [_ends(words, self.settings.max_words) or [""] for words in texts]
        spellings = self.committee.spell(texts) if isinstance(self.committee, Ensemble) else inputs
        return list(map(Text, texts, spellings, bags))

    def _bags(self, inputs: Sequence[Any], words: Sequence[list[str]]) -> list[Any]:
        if "pairs" in self.config:
            return pair_bags([list(map(words_of, pair.parts)) for pair in inputs])
        return bags_of(words, self.settings.word_ngrams, self.settings.character_ngrams)

    def features(self, xs: Sequence[Text]) -> Iterable[Features]:
        return self.weighting([x.bag for x in xs])

    def outputs(self, xs: Sequence[Text], random: np.random.Generator | None = None) -> Tensor:
        return plait.stack([self.committee(self.committee.embed(x.words, x.spelling, random)) for x in xs])

    def member_outputs(self, xs: Sequence[Text]) -> Array:
        member_outputs = [np.array(list(map(self.linear, self.features(xs))))] if self.is_linear else []
        return np.array([*member_outputs, *(self.outputs(xs).numpy().swapaxes(0, 1) if self.has_networks else [])])

    def learner(self) -> Learner:
        return TextPerceptron(self) if self.settings.arch == "perceptron" else LinearThenNetworks(self)


def _networks_of(settings: ClassifySettings) -> tuple[str, ...]:
    if settings.arch == "auto":
        return ("encoder",) if settings.encoder else _AUTO
    return (settings.arch,) if settings.arch in NETWORKS else ()


def _words(text: str) -> list[str]:
    return marked_words(list(map(words_of, text.parts))) if isinstance(text, TextPair) else words_of(text)


def _ends(words: list[str], most: int) -> list[str]:
    return words[: most - most // 2] + words[-(most // 2) :] if len(words) > most else words
