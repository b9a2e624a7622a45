"""Skip-gram and CBOW with negative sampling (Mikolov et al. 2013). The updates are in `csrc/learners/word2vec.cpp`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from plait import _core
from plait._arrays import Arrays
from plait._training.learner import Learner
from plait._training.settings import PREDICTING, Settings, TextOptions, option, setting
from plait.optim._optimizer import aligned_zeros
from plait.tasks._builtin.vectors.corpus import STRETCH, Corpus, Stretch
from plait.tasks._builtin.vectors.space import Space

_WIDEST_VECTOR = 16  # The core wants rows of whole vectors, so they are padded with zeros.
_DRAWS_A_WORD, _FEWEST_DRAWS = 16, 100_000  # The length of the list that negative samples are drawn from.


@dataclass(frozen=True, kw_only=True)
class VectorSettings(TextOptions, Settings):
    architectures: ClassVar = {
        "skipgram": {"epochs": 5, "patience": 300},
        "cbow": {"epochs": 5, "patience": 300, "lr": 0.05},
    }
    fewest_steps: ClassVar = 250

    top: int = option(10, "How many of the nearest words to write", PREDICTING, least=1, metavar="K")
    batch_size: int = setting(8, "Stretches of 10,000 words between two changes of lr", least=1, below=1_000)
    embedding_size: int = setting(100, "The dimensions of a vector", least=1, below=10_000)
    window: int = setting(5, "How far a word's context reaches on either side", least=1, below=1_000)
    negatives: int = setting(5, "The negative samples for each true one", least=1, below=64)
    subsample: float = setting(0.001, "Words with a larger share of the text are thinned out; 0 keeps all", below=1)
    min_count: int = setting(5, "A word that occurs less often is left out", least=1)
    lr: float = setting(0.025, "The first learning rate; it falls to zero as the budget is spent")

    def steps_in_epoch(self, amount: int) -> int:
        return super().steps_in_epoch(math.ceil(amount / STRETCH))


class Word2Vec(Learner):
    """It trains the vectors of a `Space` in place, and keeps those that words have as contexts to itself."""

    def __init__(self, task: Any) -> None:
        super().__init__(task)
        self.space: Space = task.space
        self.settings = settings = task.settings
        counts = np.array(task.config["counts"])
        self.weights = aligned_zeros((2, len(counts), -(-settings.embedding_size // _WIDEST_VECTOR) * _WIDEST_VECTOR))
        self._adopt()

        rarity = (settings.subsample or np.inf) * counts.sum() / counts
        self.keep = np.minimum(1, np.sqrt(rarity) + rarity).astype(np.float32)
        shares = np.cumsum(counts**0.75)
        draws = max(_FEWEST_DRAWS, _DRAWS_A_WORD * len(counts))
        self.noise = shares.searchsorted((np.arange(draws) + 0.5) * shares[-1] / draws).astype(np.int32)

    def prepare(self, examples: Any, dev: Sequence[Any]) -> tuple[Corpus, Sequence[Any]]:
        self.corpus: Corpus = examples
        return examples, dev

    def _adopt(self) -> None:
        own = self.weights[0, :, : self.settings.embedding_size]
        own[...] = self.space.vectors
        self.space.load_arrays({"vectors": own})

    def learn(self, batch: Sequence[Stretch], progress: float, random: np.random.Generator) -> float:
        text, settings = np.concatenate(list(map(self.corpus.read, batch))), self.settings
        self.space.forget()
        return _core.learn_vectors(
            text,
            self.weights,
            self.keep,
            self.noise,
            settings.window,
            settings.negatives,
            cbow=settings.arch == "cbow",
            rate=settings.lr * (1 - progress),
            seed=int(random.integers(2**63)),
        )

    def state_dict(self) -> Arrays:
        return {"contexts": self.weights[1]}

    def load_state_dict(self, state: Arrays) -> None:
        self.weights[1] = state["contexts"]
        self._adopt()
