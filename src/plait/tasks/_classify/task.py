"""The task `classify`: a label for each text, from a linear model over n-grams, from networks, or from both."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

import plait
from plait import Tensor, pretrained
from plait._arrays import Array, Arrays
from plait._errors import InputError
from plait._training.descent import DESCENT_KEYS
from plait._training.settings import Settings, setting
from plait._training.task import Learner, Scores
from plait.formats import WordVectors
from plait.tasks._classifier import Case, Classifier, Lesson
from plait.tasks._classify import inputs
from plait.tasks._classify.adversary import adversarial_losses
from plait.tasks._classify.bayes import BayesShare
from plait.tasks._classify.inputs import ClassifyOptions
from plait.tasks._classify.networks import NETWORKS, Committee, NetworkSettings, TunedCommittee
from plait.tasks._classify.ngrams import Weighting, bags_of
from plait.tasks._classify.svm import fit_svm
from plait.tasks._classify.words import words_of
from plait.tasks._mixture import Mixture
from plait.tasks._perceptron import Features, Hyperplanes, PerceptronLearner, verdict
from plait.tasks._targets import Classes
from plait.tasks._tuning import TUNING, descent, starting_point

_AUTO = ("cnn", "lstm")
_NETWORK = {"epochs": 10, "lr": 0.003, "dropout": 0.5, "hidden_size": 100, "patience": 12, "max_grad_norm": 5.0}
_NGRAM_KEYS = {"word_ngrams", "character_ngrams", "cost", "averaged"}
_NETWORK_KEYS = DESCENT_KEYS | NetworkSettings.names() - Settings.names()


@dataclass(frozen=True, kw_only=True)
class ClassifySettings(inputs.Columns, NetworkSettings):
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


class Classify(Classifier):
    """Label texts."""

    name = "classify"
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
    reader = inputs.TextReader
    settings_type = ClassifySettings
    options_type = ClassifyOptions
    takes_vectors = True
    with_encoder: ClassVar = TUNING | {"epochs": 3, "lr": 0.001, "encoder_lr": 0.0001, "batch_size": 16}
    with_encoder |= {"dropout": 0.1, "input_dropout": 0.0, "adversary": 0.0, "max_words": 500}
    fewest_steps = 500
    settings: ClassifySettings
    targets: Classes

    def __init__(self, settings: ClassifySettings, vocabularies: dict[str, Any]) -> None:
        super().__init__(settings, vocabularies)
        kinds = _networks_of(settings) if "committee" in vocabularies else ()
        self.is_linear, self.has_networks = settings.arch not in NETWORKS, bool(kinds)
        self.members = ["linear"] * self.is_linear + list(kinds)
        self.mixture, self.calibrates = Mixture(len(self.members)), True
        if self.is_linear:
            self.weighting, self.linear, self.bayes = Weighting(), Hyperplanes(0, self.targets.size), BayesShare()
        if kinds:
            committee = TunedCommittee if settings.encoder else Committee
            self.committee = committee(kinds, self.targets.size, settings, vocabularies["committee"])

    @classmethod
    def create(cls, settings: ClassifySettings, examples: Sequence[Case], vectors: WordVectors | None) -> Self:
        vocabularies = {"targets": Classes.gather(case.label for case in examples)}
        if not _networks_of(settings):
            if vectors is not None or settings.encoder:
                given = "an encoder" if settings.encoder else "word vectors"
                raise InputError(f"the architecture {settings.arch} has no use for {given}")
            return cls(settings, vocabularies)
        if isinstance(start := starting_point(settings, vectors), pretrained.Encoder):
            task = cls(settings, vocabularies | {"committee": {"pretrained": start._description()}})
            assert isinstance(task.committee, TunedCommittee)
            task.committee.pretrained.load_state_dict(start._views())
        else:
            words = [word for case in examples for word in words_of(case.input)]
            task = cls(settings, vocabularies | {"committee": Committee.gather(words, vectors)})
            assert isinstance(task.committee, Committee)
            task.committee.words.fill(vectors)
        return task

    def word_vectors(self) -> WordVectors | None:
        return self.committee.words.vectors() if self.has_networks and isinstance(self.committee, Committee) else None

    def describe(self) -> str:
        parts = [self.targets.describe()]
        parts += [f"{len(self.weighting.buckets):,} n-grams"] if self.is_linear else []
        return ", ".join(parts + ([self.committee.describe()] if self.has_networks else []))

    def size(self, example: Case | Lesson) -> int:
        return len(example.input) // 10 if isinstance(example, Case) else len(example.x.words or ()) // 2

    # From texts to outputs.

    def encode(self, inputs: Sequence[str]) -> Iterable[Text]:
        texts, absent = list(map(words_of, inputs)), [None] * len(inputs)
        orders = self.settings.word_ngrams, self.settings.character_ngrams
        bags = bags_of(texts, *orders) if self.is_linear else absent
        if not self.has_networks:
            return map(Text, absent, absent, bags)
        texts = [_ends(words, self.settings.max_words) or [""] for words in texts]
        return map(Text, texts, self.committee.spell(texts) if isinstance(self.committee, Committee) else inputs, bags)

    def features(self, xs: Sequence[Text]) -> Iterable[Features]:
        return self.weighting([x.bag for x in xs])

    def outputs(self, xs: Sequence[Text], random: np.random.Generator | None = None) -> Tensor:
        return plait.stack([self.committee(self.committee.embed(x.words, x.spelling, random)) for x in xs])

    def opinions(self, xs: Sequence[Text]) -> Array:
        opinions = [np.array(list(map(self.linear, self.features(xs))))] if self.is_linear else []
        return np.array([*opinions, *(self.outputs(xs).numpy().swapaxes(0, 1) if self.has_networks else [])])

    # Training.

    def prepare(self, examples: Sequence[Case], dev: Sequence[Case]) -> tuple[list[Lesson], list[Lesson]]:
        lessons, dev_lessons = super().prepare(examples, dev)
        if self.is_linear:
            self._start_linear(lessons)
            if self.settings.encoder:  # Its epochs are few, so none is spent on this.
                self.fit_linear(lessons)
        return lessons, dev_lessons

    def _start_linear(self, lessons: Sequence[Lesson]) -> None:
        self.weighting.fit([x.bag for x, _, _ in lessons], [int(y) for _, y, _ in lessons], self.targets.size)
        self.linear = Hyperplanes(len(self.weighting.buckets), self.targets.size)

    def fit_linear(self, lessons: Sequence[Lesson]) -> float:
        xs, targets, _ = zip(*lessons, strict=True)
        features = list(self.features(xs))
        if self.targets.size > 1:  # With two classes, the features are weighted by naive Bayes instead.
            self.bayes.fit(features, targets, *self.linear.weights.shape)
        return fit_svm(self.linear, features, targets, self.settings.cost, self.settings.seed)

    def tune(self, dev: Sequence[Lesson]) -> None:
        if self.is_linear:
            xs, targets, _ = zip(*dev, strict=True)
            self.bayes.blend_into(self.linear, zip(self.features(xs), targets, strict=True))
        super().tune(dev)

    def awaits_svm(self) -> bool:
        """Whether `auto` has its first epoch still to do."""
        return self.is_linear and not self.linear.bias.any()

    def batches(self, examples: Sequence[Lesson], random: np.random.Generator) -> Sequence[Sequence[Lesson]]:
        return [examples] if self.has_networks and self.awaits_svm() else super().batches(examples, random)

    def learner(self) -> Learner[Lesson]:
        if self.settings.arch == "perceptron":
            return PerceptronLearner(self.linear, self.settings.averaged, self.features)
        return _CheapFirst(self)

    def losses(self, batch: Sequence[Lesson], random: np.random.Generator) -> Tensor | Iterator[Tensor]:
        if not self.settings.adversary:
            return self.loss(batch, random)

        def loss(texts: Sequence[Tensor]) -> Tensor:
            return self.loss_of(plait.stack(list(map(self.committee, texts))), batch, random) / 2

        texts = [self.committee.embed(x.words, x.spelling, random) for x, _, _ in batch]
        return adversarial_losses(texts, loss, self.settings.adversary, len(self.committee.networks))

    def merit(self, scores: Scores) -> float:
        """Accuracy on a small dev set is too noisy to tell networks' epochs apart."""
        return -scores["log_loss"] if _networks_of(self.settings) else scores["accuracy"]

    def converged(self, loss: float) -> bool:
        return self.settings.arch == "linear" or (self.settings.arch == "perceptron" and not loss)

    def conclude(self, history: Sequence[Mapping[str, Any]], everything: Sequence[Lesson] | None) -> str | None:
        if self.settings.arch == "perceptron":
            return verdict(len(history), history[-1]["loss"])
        lines = []
        if self.settings.arch == "auto":
            lines.append(self._choice(history))
            if not self.mixture.shares[1:].any():  # The networks would only make the model large and slow.
                del self.committee, self.vocabularies["committee"]
                self.has_networks, self.mixture.shares = False, self.mixture.shares[:1]
        if self.is_linear and everything:
            self._start_linear(everything)
            self.fit_linear(everything)
            self.bayes.blend_into(self.linear)
            lines.append("The linear model was fitted again, with the held-out examples too.")
        return " ".join(lines)

    def _choice(self, history: Sequence[Mapping[str, Any]]) -> str:
        *others, last = [member for member, share in zip(self.members, self.mixture.shares, strict=True) if share]
        choice = f"a weighted average of {', '.join(others)} and {last}" if others else f"{last} alone"
        if choice != "linear alone" and not self.settings.encoder:
            choice += f" to linear alone, which had an accuracy of {history[0]['dev']['accuracy']:.2f}"
        return f"Dev prefers {choice}."


class _CheapFirst:
    """The first epoch fits the SVM, if there is one. The others train the networks."""

    def __init__(self, task: Classify) -> None:
        self.task, self.descent = task, None
        if task.has_networks:
            self.descent = descent(task, task.losses, task.settings, lambda lesson: len(lesson.x.words))

    def learn(self, batch: Sequence[Lesson], progress: float, random: np.random.Generator) -> float:
        if self.descent is None or self.task.awaits_svm():
            return self.task.fit_linear(batch)
        return self.descent.learn(batch, progress, random)

    def state_dict(self) -> Arrays:
        return self.descent.state_dict() if self.descent else {}

    def load_state_dict(self, state: Arrays) -> None:
        if self.descent:
            self.descent.load_state_dict(state)


def _networks_of(settings: ClassifySettings) -> tuple[str, ...]:
    if settings.arch == "auto":
        return ("encoder",) if settings.encoder else _AUTO
    return (settings.arch,) if settings.arch in NETWORKS else ()


def _ends(words: list[str], most: int) -> list[str]:
    return words[: most - most // 2] + words[-(most // 2) :] if len(words) > most else words
