"""Classifying among labels that a model was never trained on: by entailment, by nearness, or by likelihood."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

import plait
from plait import Tensor
from plait._errors import InputError
from plait._training.settings import Settings
from plait.formats._messages import quoted
from plait.formats._prose import tidied
from plait.pretrained._embedder import Embedder, normalised
from plait.tasks._builtin.classify.explaining import TextClassifier
from plait.tasks._builtin.classify.inputs import ClassifyOptions, TextReader
from plait.tasks._shared.classifier import AnswerOptions, Case
from plait.tasks._shared.probe import spelt_out

_COSINE_SCALE = 20  # That with which most embedders were trained.
_LIKELY_PROMPTS = "This text is about {}.", "It is {}."  # One suits topics, and the other qualities.


@dataclass(frozen=True, kw_only=True)
class _Options(ClassifyOptions, AnswerOptions, Settings):
    pass


class ZeroShot(TextClassifier):
    name = "classify"
    reader_type = TextReader
    settings_type = _Options

    def __init__(self, labels: list[str], logits: Callable[[str], Tensor], passes: int) -> None:
        """A text's `logits` take so many `passes` of a network."""
        super().__init__(_Options(arch="zero-shot"), {"targets": {"labels": labels, "one_each": True}})
        self.logits, self.passes = logits, passes

    @classmethod
    def create(cls, settings: Any, examples: Sequence[Case], vectors: Any) -> NoReturn:
        raise TypeError("it is not trained")

    def describe(self) -> str:
        return self.targets.describe()

    def size(self, example: Case) -> int:
        return 2 * (len(example.input) + 40) * self.passes

    def encoded(self, cases: Sequence[Case]) -> list[str]:
        return [case.input for case in cases]

    def outputs(self, xs: Sequence[str], random: np.random.Generator | None = None) -> Tensor:
        return plait.stack(list(map(self.logits, xs)))


def _sentences(labels: list[str], prompt: str) -> list[str]:
    if prompt.count("{}") != 1:
        raise InputError(
            f"the prompt needs one {{}} for the label, as in 'It is about {{}}.', but it is {quoted(prompt)}"
        )
    return [prompt.replace("{}", spelt_out(label)) for label in labels]


def by_entailment(logit: Callable[[str, str], Tensor], labels: list[str], prompt: str | None) -> ZeroShot:
    """How surely the text entails a sentence about each label (Yin et al. 2019)."""
    sentences = _sentences(labels, prompt or "This example is {}.")
    return ZeroShot(labels, lambda text: plait.stack([logit(text, own) for own in sentences]), len(labels))


def by_embedding(embedder: Embedder, labels: list[str], prompt: str | None) -> ZeroShot:
    def direction(text: str) -> Tensor:
        return normalised(embedder(text, embedder.default_prompt)[0])

    with plait.no_grad():
        directions = plait.stack(list(map(direction, _sentences(labels, prompt or "{}")))) * _COSINE_SCALE
    return ZeroShot(labels, lambda text: directions @ direction(text), 1)


def by_likelihood(model: Any, labels: list[str], prompt: str | None) -> ZeroShot:
    """How much likelier each label is after the text than after the prompt alone (Holtzman et al. 2021)."""
    gains = [_gains(model, labels, own) for own in ([prompt] if prompt else _LIKELY_PROMPTS)]
    return ZeroShot(
        labels, lambda text: plait.add_n([own(text) for own in gains]) / len(gains), len(labels) + len(gains)
    )


def _gains(model: Any, labels: list[str], prompt: str) -> Callable[[str], Tensor]:
    lead = prompt.partition("{}")[0].rstrip(" ")
    endings = [sentence[len(lead) :] if lead else f" {sentence}" for sentence in _sentences(labels, prompt)]
    with plait.no_grad():
        alone = model.scores_after(lead, endings)
    return lambda text: model.scores_after(f"{tidied(text)} {lead}".strip(), endings) - alone
