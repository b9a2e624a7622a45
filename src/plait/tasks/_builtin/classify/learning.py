"""How `classify` learns: the first epoch fits the SVM, if there is one, and the others train the networks."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

import plait
from plait import Tensor
from plait._arrays import Arrays
from plait.tasks._builtin.classify.svm import fit_svm
from plait.tasks._shared.classifier import ClassifierLearner, Prepared
from plait.tasks._shared.perceptron import Hyperplanes, PerceptronLearner
from plait.tasks._shared.tuning import TuningDescent

_TINY = 1e-20


class _AdversarialDescent(TuningDescent):
    """Adversarial training (Miyato et al. 2017), the strongest guard against overfitting a few thousand texts."""

    def losses(self, piece: Sequence[Prepared], random: np.random.Generator) -> Iterator[Tensor]:
        """That of the texts' vectors; then that of the worst ones within a distance, to which its gradient points."""
        ensemble, distance = self.task.committee, self.task.settings.adversary
        if not distance:
            yield from super().losses(piece, random)
            return
        texts = [ensemble.embed(x.words, x.spelling, random) for x, _, _ in piece]  # Each is [words, networks * size].

        def loss(shifts: list[Tensor]) -> Any:
            shifted = [text + shift for text, shift in zip(texts, shifts, strict=True)]
            return self.task.loss_of(plait.stack(list(map(ensemble, shifted))), piece, random) / 2

        probes = [plait.tensor(np.zeros(text.shape, np.float32), requires_grad=True) for text in texts]
        yield loss(probes)
        slopes = [np.asarray(probe.grad).reshape(len(probe), len(ensemble.networks), -1) for probe in probes]
        steps = [distance * slope / (np.sqrt(np.sum(slope**2, axis=(0, 2), keepdims=True)) + _TINY) for slope in slopes]
        yield loss([plait.tensor(step.reshape(len(step), -1)) for step in steps])


def _start_linear(task: Any, examples: Sequence[Prepared]) -> None:
    """Chooses and weighs the n-grams, and gives each a weight of zero."""
    task.weighting.fit([x.bag for x, _, _ in examples], [int(y) for _, y, _ in examples], task.targets.size)
    task.linear = Hyperplanes(len(task.weighting.buckets), task.targets.size)


class TextPerceptron(PerceptronLearner):
    def start(self, examples: Sequence[Prepared]) -> None:
        _start_linear(self.task, examples)
        super().start(examples)


class LinearThenNetworks(ClassifierLearner):
    def __init__(self, task: Any) -> None:
        super().__init__(task)
        self.descent = _AdversarialDescent(task, lambda example: len(example.x.words)) if task.has_networks else None

    def start(self, examples: Sequence[Prepared]) -> None:
        if self.task.is_linear:
            _start_linear(self.task, examples)
            if self.task.settings.encoder:  # Its epochs are few, so none is spent on this.
                self._fit_svm(examples)

    def _fit_svm(self, examples: Sequence[Prepared]) -> float:
        task, (xs, targets, _) = self.task, zip(*examples, strict=True)
        features = list(task.features(xs))
        if task.targets.size > 1:  # With two classes, the features are weighted by naive Bayes instead.
            task.bayes.fit(features, targets, *task.linear.weights.shape)
        return fit_svm(task.linear, features, targets, task.settings.cost, task.settings.seed)

    def _awaits_svm(self) -> bool:
        return self.task.is_linear and not self.task.linear.bias.any()

    def batches(self, examples: Sequence[Prepared], random: np.random.Generator) -> Sequence[Sequence[Prepared]]:
        return [examples] if self.descent and self._awaits_svm() else super().batches(examples, random)

    def learn(self, batch: Sequence[Prepared], progress: float, random: np.random.Generator) -> float:
        if self.descent is None or self._awaits_svm():
            return self._fit_svm(batch)
        return self.descent.learn(batch, progress, random)

    def tune(self, dev: Sequence[Prepared]) -> None:
        if self.task.is_linear:
            xs, targets, _ = zip(*dev, strict=True)
            self.task.bayes.mix_into(self.task.linear, zip(self.task.features(xs), targets, strict=True))
        super().tune(dev)

    def converged(self, loss: float) -> bool:
        return self.descent is None

    def conclude(self, history: Sequence[Mapping[str, Any]], everything: Sequence[Prepared] | None) -> str:
        task, lines = self.task, []
        if task.settings.arch == "auto":
            lines.append(self._choice(history))
            if not task.mixture.shares[1:].any():  # The networks would only make the model large and slow.
                del task.committee, task.config["committee"]
                task.has_networks, task.mixture.shares = False, task.mixture.shares[:1]
        if task.is_linear and everything:
            _start_linear(task, everything)
            self._fit_svm(everything)
            task.bayes.mix_into(task.linear)
            lines.append("The linear model was fitted again, with the held-out examples too.")
        return " ".join(lines)

    def _choice(self, history: Sequence[Mapping[str, Any]]) -> str:
        shares = zip(self.task.members, self.task.mixture.shares, strict=True)
        *others, last = [member for member, share in shares if share]
        choice = f"a weighted average of {', '.join(others)} and {last}" if others else f"{last} alone"
        if choice != "linear alone" and not self.task.settings.encoder:
            choice += f" to linear alone, which had an accuracy of {history[0]['dev']['accuracy']:.2f}"
        return f"Dev prefers {choice}."

    def state_dict(self) -> Arrays:
        return self.descent.state_dict() if self.descent else {}

    def load_state_dict(self, state: Arrays) -> None:
        if self.descent:
            self.descent.load_state_dict(state)
