"""The task `classify`: a label for each text, from a linear model over n-grams, from networks, or from both."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

import plait
from plait import Tensor, pretrained
from plait._arrays import Array
from plait._errors import InputError
from plait._training import DESCENT_KEYS, LabelOption, Learner, Settings, TextOptions, setting
from plait.formats import WordVectors
from plait.tasks._builtin.classify import inputs
from plait.tasks._builtin.classify.bayes import BayesShare
from plait.tasks._builtin.classify.learning import LinearThenNetworks
from plait.tasks._builtin.classify.networks import NETWORKS, Ensemble, NetworkSettings, TunedEnsemble
from plait.tasks._builtin.classify.ngrams import Weighting, bags_of
from plait.tasks._builtin.classify.svm import fit_svm
from plait.tasks._builtin.classify.words import words_of
from plait.tasks._shared.classifier import Case, Classifier, ClassifierMetric, Prepared
from plait.tasks._shared.mixture import Mixture
from plait.tasks._shared.perceptron import Features, Hyperplanes, PerceptronLearner
from plait.tasks._shared.targets import Classes
from plait.tasks._shared.tuning import TUNING, starting_point

_AUTO = ("cnn", "lstm")
_NETWORK = {"epochs": 10, "lr": 0.003, "dropout": 0.5, "hidden_size": 100, "patience": 12, "max_grad_norm": 5.0}
_NGRAM_KEYS = {"word_ngrams", "character_ngrams", "cost", "averaged"}
_NETWORK_KEYS = DESCENT_KEYS | NetworkSettings.names() - Settings.names()


@dataclass(frozen=True, kw_only=True)
class ClassifySettings(TextOptions, LabelOption, NetworkSettings):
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
    with_encoder: ClassVar = TUNING | {"epochs": 3, "lr": 0.001, "encoder_lr": 0.0001, "batch_size": 16}
    with_encoder |= {"dropout": 0.1, "input_dropout": 0.0, "adversary": 0.0, "max_words": 500}
    fewest_steps: ClassVar = 500

    word_ngrams: int = setting(2, "The longest n-grams of words, for the linear models", below=10)
    character_ngrams: int = setting(5, "The longest n-grams of characters; 0 has none", below=10)
    cost: float = setting(0.5, "The SVM's C: a lower one is a stronger L2 penalty", least=1e-6, below=1e6)
    averaged: bool = setting(False, "Whether the perceptron keeps the mean of all its weights, and not the last")


class Text(NamedTuple):
    """As the networks read it, and as the linear model does. A model may lack either."""

    words: Any
    spelling: Any
    """The ids of its words' affixes; for a pretrained encoder, the text itself."""
    bag: Any


class _ByLogLoss(ClassifierMetric):
    def quality(self, scores: Mapping[str, float]) -> float:
        """Accuracy on a small dev set is too noisy to tell networks' epochs apart."""
        return -scores["log_loss"]


class Classify(Classifier):
    """Label texts."""

    name = "classify"
    reader_type = inputs.TextReader
    settings_type = ClassifySettings
    settings: ClassifySettings
    targets: Classes

    def __init__(self, settings: ClassifySettings, config: dict[str, Any]) -> None:
        super().__init__(settings, config)
        kinds = _networks_of(settings) if "committee" in config else ()
        self.is_linear, self.has_networks = settings.arch not in NETWORKS, bool(kinds)
        self.metric_type = _ByLogLoss if _networks_of(settings) else ClassifierMetric
        self.members = ["linear"] * self.is_linear + list(kinds)
        self.mixture, self.calibrates = Mixture(len(self.members)), True
        if self.is_linear:
            self.weighting, self.linear, self.bayes = Weighting(), Hyperplanes(0, self.targets.size), BayesShare()
        if kinds:
            committee = TunedEnsemble if settings.encoder else Ensemble
            self.committee = committee(kinds, self.targets.size, settings, config["committee"])

    @classmethod
    def create(cls, settings: ClassifySettings, examples: Sequence[Case], vectors: WordVectors | None) -> Self:
        config = {"targets": Classes.gather(case.label for case in examples)}
        if not _networks_of(settings):
            if vectors is not None or settings.encoder:
                given = "an encoder" if settings.encoder else "word vectors"
                raise InputError(f"the architecture {settings.arch} has no use for {given}")
            return cls(settings, config)
        if isinstance(start := starting_point(settings, vectors), pretrained.Encoder):
            task = cls(settings, config | {"committee": {"pretrained": start._description()}})
            assert isinstance(task.committee, TunedEnsemble)
            task.committee.pretrained.load_state_dict(start._views())
        else:
            words = [word for case in examples for word in words_of(case.input)]
            task = cls(settings, config | {"committee": Ensemble.gather(words, vectors)})
            assert isinstance(task.committee, Ensemble)
            task.committee.words.fill(vectors)
        return task

    def word_vectors(self) -> WordVectors | None:
        return self.committee.words.vectors() if self.has_networks and isinstance(self.committee, Ensemble) else None

    def describe(self) -> str:
        parts = [self.targets.describe()]
        parts += [f"{len(self.weighting.buckets):,} n-grams"] if self.is_linear else []
        return ", ".join(parts + ([self.committee.describe()] if self.has_networks else []))

    def size(self, example: Case | Prepared) -> int:
        return len(example.input) // 10 if isinstance(example, Case) else len(example.x.words or ()) // 2

    # From texts to outputs.

    def encode(self, inputs: Sequence[str]) -> Iterable[Text]:
        texts, absent = list(map(words_of, inputs)), [None] * len(inputs)
        orders = self.settings.word_ngrams, self.settings.character_ngrams
        bags = bags_of(texts, *orders) if self.is_linear else absent
        if not self.has_networks:
            return map(Text, absent, absent, bags)
        texts = [_ends(words, self.settings.max_words) or [""] for words in texts]
        return map(Text, texts, self.committee.spell(texts) if isinstance(self.committee, Ensemble) else inputs, bags)

    def features(self, xs: Sequence[Text]) -> Iterable[Features]:
        return self.weighting([x.bag for x in xs])

    def outputs(self, xs: Sequence[Text], random: np.random.Generator | None = None) -> Tensor:
        return plait.stack([self.committee(self.committee.embed(x.words, x.spelling, random)) for x in xs])

    def member_outputs(self, xs: Sequence[Text]) -> Array:
        member_outputs = [np.array(list(map(self.linear, self.features(xs))))] if self.is_linear else []
        return np.array([*member_outputs, *(self.outputs(xs).numpy().swapaxes(0, 1) if self.has_networks else [])])

    # Training.

    def prepared(self, cases: Sequence[Case], for_training: bool = False) -> list[Prepared]:
        prepared = super().prepared(cases)
        if for_training and self.is_linear:
            self.start_linear(prepared)
            if self.settings.encoder:  # Its epochs are few, so none is spent on this.
                self.fit_linear(prepared)
        return prepared

    def start_linear(self, prepared: Sequence[Prepared]) -> None:
        self.weighting.fit([x.bag for x, _, _ in prepared], [int(y) for _, y, _ in prepared], self.targets.size)
        self.linear = Hyperplanes(len(self.weighting.buckets), self.targets.size)

    def fit_linear(self, prepared: Sequence[Prepared]) -> float:
        xs, targets, _ = zip(*prepared, strict=True)
        features = list(self.features(xs))
        if self.targets.size > 1:  # With two classes, the features are weighted by naive Bayes instead.
            self.bayes.fit(features, targets, *self.linear.weights.shape)
        return fit_svm(self.linear, features, targets, self.settings.cost, self.settings.seed)

    def calibrate(self, dev: Sequence[Prepared]) -> None:
        if self.is_linear:
            xs, targets, _ = zip(*dev, strict=True)
            self.bayes.mix_into(self.linear, zip(self.features(xs), targets, strict=True))
        super().calibrate(dev)

    def learner(self) -> Learner:
        return PerceptronLearner(self) if self.settings.arch == "perceptron" else LinearThenNetworks(self)


def _networks_of(settings: ClassifySettings) -> tuple[str, ...]:
    if settings.arch == "auto":
        return ("encoder",) if settings.encoder else _AUTO
    return (settings.arch,) if settings.arch in NETWORKS else ()


def _ends(words: list[str], most: int) -> list[str]:
    return words[: most - most // 2] + words[-(most // 2) :] if len(words) > most else words
