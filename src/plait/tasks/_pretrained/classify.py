"""The task `classify`, with a pretrained model that has a head for texts or for pairs, or that gets one."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

import plait
from plait import Tensor
from plait._errors import InputError
from plait._training.learner import Learner
from plait._training.task import Task
from plait.formats._tables.numbers import is_number
from plait.formats._texts import parts_of
from plait.pretrained._files import Files
from plait.pretrained._heads import TEXTS, labeller_in, labels_of, with_head
from plait.pretrained._tuning import export
from plait.pretrained._weights import Blueprint
from plait.tasks._builtin.classify.explaining import TextClassifier
from plait.tasks._builtin.classify.inputs import ClassifyOptions, TextReader, gather_targets
from plait.tasks._pretrained import zero_shot
from plait.tasks._pretrained.base import PretrainedDescent, PretrainedSettings, PretrainedTask, ZeroShotOptions
from plait.tasks._pretrained.embed import ReadingText
from plait.tasks._shared.classifier import AnswerOptions, Case, Classifier, ClassifierLearner, Prepared, targets_of
from plait.tasks._shared.multilabel import Labels
from plait.tasks._shared.probe import fit_probe, spelt_out, vectors_of, with_names
from plait.tasks._shared.targets import Classes, Quantity

_THRESHOLDS = "label_thresholds"  # plait's own key of a `config.json`.
_MOST_PROBED = 4_000  # Of more examples, an even sample gives a network its first head.


class Headed(PretrainedTask[Case], Classifier):
    """Its `network` gives an input's `features`, and has a `head` whose `output` reads those."""

    @classmethod
    def config_of(cls, files: Files) -> dict[str, Any]:
        """A lone output is a logit, unless it is said to be a number."""
        labels, problem = labels_of(files), files.config.get("problem_type")
        if problem == "multi_label_classification":
            thresholds = [files.config.get(_THRESHOLDS, {}).get(label, 0.5) for label in labels]
            return {"targets": {"labels": labels, "separator": "", "thresholds": thresholds}}
        if len(labels) == 1:
            return {"targets": {"mean": 0, "scale": 1, "is_logit": problem != "regression"}}
        if problem == "regression":
            raise InputError(f"it predicts {len(labels)} numbers at once, and plait only one")
        return {"targets": {"labels": labels, "one_each": True}}

    @classmethod
    def config_with(cls, new: dict[str, Any], earlier: Mapping[str, Any], labels: Sequence[str]) -> dict[str, Any]:
        """From the targets of the examples alone. The base's own are kept if plait taught them, or the data has one."""
        if "labels" not in new:
            return {"targets": {"mean": 0, "scale": 1}, "is_new": True}
        old = targets_of(earlier["targets"]) if earlier else None
        is_alike = isinstance(old, Labels) or "separator" not in new
        if isinstance(old, Classes) and is_alike and ("base" in earlier or max(map(old.target, new["labels"])) >= 0):
            new = old.grown(labels)
        is_new = not isinstance(old, Classes) or new["labels"] != old.labels
        return {"targets": new | ({} if "separator" in new else {"one_each": True}), "is_new": is_new}

    def head_changes(self) -> tuple[list[str], dict[str, str]]:
        """Its labels and its kind of problem, as a `config.json` has them."""
        if isinstance(self.targets, Quantity):
            return ["LABEL_0"], {"problem_type": "regression"}
        kind = "multi" if isinstance(self.targets, Labels) else "single"
        return self.targets.labels, {"problem_type": f"{kind}_label_classification"}

    def describe(self) -> str:
        return f"{self.targets.describe()}, {super().describe()}"

    def export_folder(self, folder: Path) -> None:
        files = self.files
        if isinstance(self.targets, Labels):
            thresholds = dict(zip(self.targets.labels, self.targets.thresholds.tolist(), strict=True))
            files = files.changed(files.weights().arrays, files.adapters, **{_THRESHOLDS: thresholds})
        export(self.blueprint(files), folder)

    @abstractmethod
    def features(self, x: Any) -> Tensor: ...

    def learner(self) -> Learner:
        return _ProbeThenDescent(self)

    def finish(self, precision: str | None) -> Self:
        """The output layer takes in the calibration, so that `transformers` gives the same probabilities."""
        for weights in self.network.head.output.parameters():
            weights.assign(weights.numpy() * self.mixture.shares[0])
        self.mixture.shares = np.ones(1)
        return super().finish(precision)


def probe(task: Any, examples: Sequence[Prepared]) -> float:
    """Fits the output layer alone."""
    xs, ys = vectors_of(task.eval().features, [x for x, _, _ in examples]), np.array([y for _, y, _ in examples])
    if type(task.targets) is Classes and type(examples[0].x) is str:
        xs, ys = with_names(xs, ys, vectors_of(task.features, list(map(spelt_out, task.targets.labels))))
    return fit_probe(task.network.head.output, xs, ys, task.targets)


class _ProbeThenDescent(ClassifierLearner, PretrainedDescent):
    def start(self, examples: Sequence[Prepared]) -> None:
        if self.task.config["is_new"]:
            probe(self.task, examples[:: 1 + len(examples) // _MOST_PROBED])


@dataclass(frozen=True, kw_only=True)
class ClassifySettings(ZeroShotOptions, ClassifyOptions, AnswerOptions, PretrainedSettings):
    fewest_steps: ClassVar = 150


class Classify(Headed, ReadingText, TextClassifier):
    """Label texts or pairs of them, or give them numbers."""

    name = "classify"
    reader_type = TextReader
    settings_type = ClassifySettings

    def blueprint(self, files: Files) -> Blueprint[Any]:
        return labeller_in(files, TEXTS)

    @classmethod
    def config_for(
        cls, files: Files, earlier: Mapping[str, Any], settings: Any, examples: Sequence[Case]
    ) -> dict[str, Any]:
        labels = [case.label for case in examples]
        old = targets_of(earlier["targets"]) if earlier else None
        is_regression = isinstance(old, Quantity) and not old.is_logit and settings.objective != "classification"
        if is_regression and all(map(is_number, set(labels))):  # However few, they are more of the base's numbers.
            return {"targets": earlier["targets"], "is_new": False}
        is_one_more = len(set(labels)) == 1 and "base" in earlier
        return cls.config_with(
            {"labels": labels[:1]} if is_one_more else gather_targets(examples, settings), earlier, labels
        )

    def adapted(self, files: Files) -> Files:
        labels, changes = self.head_changes()
        return with_head(files, TEXTS, labels, **changes)

    def size(self, example: Case | Prepared) -> int:
        return (
            3 * len(example.input)
            if isinstance(example, Case)
            else (len(example.x) // 4 + 3) * (1 if self.training else 12)
        )

    def encoded(self, cases: Sequence[Case]) -> list[str]:
        return [case.input for case in cases]

    def features(self, x: str) -> Tensor:
        features: Tensor = self.network.features(parts_of(x))
        return features

    def outputs(self, xs: Sequence[str], random: np.random.Generator | None = None) -> Tensor:
        return plait.stack([self.network(parts_of(x)) for x in xs])

    def labeller(self, labels: list[str], prompt: str | None) -> Task[Any]:
        own = [label.lower() for label in labels_of(self.files)]
        if len(own) == 1:  # It says how well a passage answers a query.
            return zero_shot.by_entailment(lambda text, query: self.network((query, text))[0], labels, prompt or "{}")
        if not (found := [i for i, label in enumerate(own) if label.startswith("entail")]):
            raise InputError(
                f"--labels needs a model for entailment, but {self.files.name} has {self.targets.describe()}"
            )
        return zero_shot.by_entailment(lambda *pair: self.network(pair)[found[0]], labels, prompt)
