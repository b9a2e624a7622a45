"""How `classify` learns: the first epoch fits the SVM, if there is one, and the others train the networks."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

import plait
from plait import Tensor
from plait._arrays import Arrays
from plait.tasks._builtin.classify.adversary import adversarial_losses
from plait.tasks._shared.classifier import ClassifierLearner, Prepared
from plait.tasks._shared.tuning import TuningDescent


class _AdversarialDescent(TuningDescent):
    def losses(self, piece: Sequence[Prepared], random: np.random.Generator) -> Iterator[Tensor]:
        task, committee = self.task, self.task.committee
        if not task.settings.adversary:
            return super().losses(piece, random)

        def loss(texts: Sequence[Tensor]) -> Tensor:
            whole: Tensor = task.loss_of(plait.stack(list(map(committee, texts))), piece, random)
            return whole / 2

        texts = [committee.embed(x.words, x.spelling, random) for x, _, _ in piece]
        return adversarial_losses(texts, loss, task.settings.adversary, len(committee.networks))


class LinearThenNetworks(ClassifierLearner):
    def __init__(self, task: Any) -> None:
        super().__init__(task)
        self.descent = _AdversarialDescent(task, lambda example: len(example.x.words)) if task.has_networks else None

    def _awaits_svm(self) -> bool:
        return self.task.is_linear and not self.task.linear.bias.any()

    def batches(self, examples: Sequence[Prepared], random: np.random.Generator) -> Sequence[Sequence[Prepared]]:
        return [examples] if self.descent and self._awaits_svm() else super().batches(examples, random)

    def learn(self, batch: Sequence[Prepared], progress: float, random: np.random.Generator) -> float:
        if self.descent is None or self._awaits_svm():
            return float(self.task.fit_linear(batch))
        return self.descent.learn(batch, progress, random)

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
            task.start_linear(everything)
            task.fit_linear(everything)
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
