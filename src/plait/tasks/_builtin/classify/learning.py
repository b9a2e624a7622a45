"""How `classify` learns: the first epoch fits any linear models, and the others train the networks."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

import plait
from plait import Tensor
from plait._arrays import Arrays
from plait.tasks._builtin.classify.svm import fit_ridge, fit_svm
from plait.tasks._shared.classifier import ClassifierLearner, Prepared
from plait.tasks._shared.perceptron import Hyperplanes, PerceptronLearner
from plait.tasks._shared.probe import fit_probe, spelt_out, vectors_of, with_names
from plait.tasks._shared.targets import Classes, Quantity
from plait.tasks._shared.tuning import TuningDescent

_TINY = 1e-20
_MOST_PROBED = 12_000  # Of more examples, an even sample gives an encoder its first head.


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
    """Chooses and weighs the n-grams. Each has a weight of zero, or the one that it had in the base."""
    sides = [y for _, y, _ in examples] if type(task.targets) is Classes and task.targets.size == 1 else None
    task.weighting.fit([x.bag for x, _, _ in examples], task.targets.size, sides)
    if task.earlier:
        task.weighting.keep(task.earlier[0])
    task.linear = Hyperplanes(len(task.weighting.buckets), task.targets.size)


def _resume_linear(task: Any) -> None:
    if task.earlier:
        task.linear.adopt(task.earlier[1])


class TextPerceptron(PerceptronLearner):
    def start(self, examples: Sequence[Prepared]) -> None:
        _start_linear(self.task, examples)
        _resume_linear(self.task)
        super().start(examples)


class LinearThenNetworks(ClassifierLearner):
    """An encoder's few epochs are spared for itself, unless the first is for a probe, which dev may then prefer."""

    def __init__(self, task: Any) -> None:
        super().__init__(task)
        self.descent = _AdversarialDescent(task, lambda example: len(example.x.words)) if task.has_networks else None
        self.descends = self.descent is not None and not (task.has_probe and task.settings.freeze)
        self.vectors: dict[str, Tensor] = {}
        self.first_weights = task.committee.networks["encoder"].state_dict() if task.has_probe else {}

    def start(self, examples: Sequence[Prepared]) -> None:
        task, settings = self.task, self.task.settings
        if task.is_linear:
            _start_linear(task, examples)
            if settings.encoder and self.descends and (not task.has_probe or settings.epochs == 1):
                self._fit_linear(examples)

    def _fit_linear(self, examples: Sequence[Prepared], with_probe: bool = True) -> float:
        task, (xs, targets, _) = self.task, zip(*examples, strict=True)
        features = list(task.features(xs))
        _resume_linear(task)
        if type(task.targets) is Classes and task.targets.size > 1 and not task.earlier:
            task.bayes.fit(features, targets, *task.linear.weights.shape)  # Of two, it weighs the features instead.
        if isinstance(task.targets, Quantity):
            loss = fit_ridge(task.linear, features, targets, task.settings.cost)
        else:
            loss = fit_svm(task.linear, features, targets, task.settings.cost, task.settings.seed)
        return self._fit_probe(examples) if task.has_probe and with_probe else loss

    def _fit_probe(self, examples: Sequence[Prepared]) -> float:
        task, committee = self.task, self.task.committee.eval()
        probe, some = committee.networks["encoder"], examples[:: 1 + self.descends * len(examples) // _MOST_PROBED]

        def vector(text: str) -> Tensor:
            if text not in self.vectors:
                self.vectors[text] = probe.features(committee.states(text))
            return self.vectors[text]

        xs, ys = vectors_of(vector, [x.spelling for x, _, _ in some]), np.array([y for _, y, _ in some])
        if type(task.targets) is Classes and "pairs" not in task.config:
            xs, ys = with_names(xs, ys, vectors_of(vector, list(map(spelt_out, task.targets.labels))))
        probe.load_state_dict(self.first_weights)
        loss = fit_probe(probe.head, xs, ys, task.targets)
        committee.train()
        return loss * len(examples) / len(xs)

    def _awaits_linear(self) -> bool:
        return self.task.is_linear and not self.task.linear.bias.any()

    def batches(self, examples: Sequence[Prepared], random: np.random.Generator) -> Sequence[Sequence[Prepared]]:
        return [examples] if self.descent and self._awaits_linear() else super().batches(examples, random)

    def learn(self, batch: Sequence[Prepared], progress: float, random: np.random.Generator) -> float:
        if self.descent is None or self._awaits_linear():
            return self._fit_linear(batch)
        return self.descent.learn(batch, progress, random)

    def tune(self, dev: Sequence[Prepared]) -> None:
        if self.task.is_linear and dev:
            xs, targets, _ = zip(*dev, strict=True)
            self.task.bayes.mix_into(self.task.linear, zip(self.task.features(xs), targets, strict=True))
        super().tune(dev)

    def converged(self, loss: float) -> bool:
        return not self.descends

    def conclude(self, history: Sequence[Mapping[str, Any]], everything: Sequence[Prepared] | None) -> str:
        task, lines = self.task, []
        if self.descent:
            self.descent.conclude(history, everything)
        if task.settings.arch == "auto" and task.has_networks and history[0]["dev"]:
            lines.append(self._choice(history))
            if not task.mixture.shares[1:].any():  # The networks would only make the model large and slow.
                del task.committee, task.config["committee"]
                task.has_networks, task.has_probe, task.mixture.shares = False, False, task.mixture.shares[:1]
        if task.is_linear and everything:
            _start_linear(task, everything)
            self._fit_linear(everything, with_probe=not self.descends)
            task.bayes.mix_into(task.linear)
            lines.append("The linear model was fitted again, with the held-out examples too.")
        task.earlier = None
        task.eval()
        return " ".join(lines)

    def _choice(self, history: Sequence[Mapping[str, Any]]) -> str:
        shares = zip(self.task.members, self.task.mixture.shares, strict=True)
        *others, last = [member for member, share in shares if share]
        choice = f"a weighted average of {', '.join(others)} and {last}" if others else f"{last} alone"
        if choice != "linear alone" and not self.task.settings.encoder and "accuracy" in history[0]["dev"]:
            choice += f" to linear alone, which had an accuracy of {history[0]['dev']['accuracy']:.2f}"
        return f"Dev prefers {choice}."

    def state_dict(self) -> Arrays:
        return self.descent.state_dict() if self.descent else {}

    def load_state_dict(self, state: Arrays) -> None:
        if self.descent:
            self.descent.load_state_dict(state)
