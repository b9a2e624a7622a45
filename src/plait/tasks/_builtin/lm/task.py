"""The task `lm`: the probability of each next token, from n-grams, from a recurrent network, or from both."""

import itertools
import math
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np

import plait
from plait._arrays import Array
from plait._errors import InputError
from plait._training.learner import Learner
from plait._training.metric import Counts, Scores
from plait.formats import WordVectors
from plait.formats._arpa import END, MARKS, UNKNOWN, Arpa
from plait.formats._corpus import LINE_END, Passage, as_line, tokens_of
from plait.formats._words import composed, extended
from plait.tasks._builtin.lm.answers import LineAnswers, Surprisal
from plait.tasks._builtin.lm.carrying import Carrying
from plait.tasks._builtin.lm.interpolation import Interpolation, Predictor, pieces_of
from plait.tasks._builtin.lm.kneser_ney import estimate
from plait.tasks._builtin.lm.lexicon import Lexicon
from plait.tasks._builtin.lm.network import RECURRENT, Network
from plait.tasks._builtin.lm.ngrams import NgramModel
from plait.tasks._builtin.lm.pairs import TextOrPairs
from plait.tasks._builtin.lm.reader import PassageReader
from plait.tasks._builtin.lm.sampling import LineSampling
from plait.tasks._builtin.lm.settings import LanguageSettings
from plait.tasks._builtin.lm.spellings import Spellings


class Perplexity(TextOrPairs):
    def count_text(self, examples: Iterable[Passage]) -> Iterator[Counts]:
        """A network's state may go on from each passage to the next."""
        blend: Interpolation = self.task.blend
        for ids, logs in self.task.scored(examples, self.options.carry):
            own = dict(zip(blend.members, logs.sum(axis=1).tolist(), strict=True))
            words, unknown = int(np.count_nonzero(ids != END)), int(np.count_nonzero(ids == UNKNOWN))
            yield own | {"log": float(blend(logs).sum()), "tokens": len(ids), "words": words, "unknown": unknown}

    def text_scores(self, counts: Counter[Any]) -> Scores:
        def perplexity(key: str) -> float:
            return math.exp(min(-counts[key] / counts["tokens"], math.log(sys.float_info.max) - 1))

        members = self.task.blend.members
        scores = {"perplexity": perplexity("log")}
        scores |= {f"{name}_perplexity": perplexity(name) for name in members if len(members) > 1}
        if self.in_training:
            return scores
        return scores | {
            "bits_per_token": math.log2(scores["perplexity"]),
            "unknown": 100 * counts["unknown"] / (counts["words"] or 1),
            "tokens": counts["tokens"],
            "state_carried": self.options.carry and self.task.network is not None,
        }

    def text_basis(self, counts: Counter[Any]) -> str:
        return f"{counts['unknown']:,} unknown of {counts['tokens']:,} tokens"


class LanguageModel(LineAnswers):
    """Score and generate text."""

    name = "lm"
    reader_type = PassageReader
    metric_type = Perplexity
    sampling_type = LineSampling
    settings_type = LanguageSettings
    group_length = 256
    settings: LanguageSettings

    def __init__(self, settings: LanguageSettings, config: dict[str, Any]) -> None:
        super().__init__(settings, config)
        self.lexicon = Lexicon(config["words"])
        self.spellings = Spellings(self.lexicon, settings.by_characters)
        self.network = Network(len(self.lexicon), settings) if settings.arch in RECURRENT else None
        self.ngrams = NgramModel(settings.order) if settings.mix or not self.network else None
        members: dict[str, Predictor | None] = {"network": self.network, "ngram": self.ngrams}
        self.blend = Interpolation({name: member for name, member in members.items() if member})

    @classmethod
    def from_arpa(cls, arpa: Arpa) -> Self:
        tokens = "characters" if arpa.by_characters else "words"
        settings = LanguageSettings(arch="ngram", order=len(arpa.tables), tokens=tokens, carry=False)
        task = cls(settings, {"words": arpa.words})
        assert task.ngrams
        task.ngrams.adopt(arpa.tables)
        return task

    @classmethod
    def create(cls, settings: LanguageSettings, examples: Sequence[Passage], vectors: WordVectors | None) -> Self:
        task = cls(settings, {"words": Lexicon.gather(examples, settings.min_count)})
        if task.network:
            task.network.words.start_from(np.bincount(task.ids(examples), minlength=len(task.lexicon)))
            if task.ngrams:
                task.count(examples)
        return task

    def grown_config(self, examples: Sequence[Passage]) -> dict[str, Any]:
        if self.ngrams:
            cause = "the base has n-grams, whose counts a model does not keep"
            raise InputError(f"{cause}; train a new one on the old text and the new, as two files")
        return dict(self.config) | {
            "words": extended(self.lexicon.words, Lexicon.gather(examples, self.settings.min_count))
        }

    def adopt(self, base: Self) -> None:
        super().adopt(base)
        assert self.network and base.network
        self.network.words.adopt(base.network.words)

    def ids(self, passages: Iterable[Passage]) -> Array:
        return self.lexicon(itertools.chain.from_iterable(passages))

    def describe(self) -> str:
        words = f"{len(self.lexicon) - len(MARKS):,} different {self.settings.tokens}"
        count = sum(len(table.keys) for table in self.ngrams.tables) if self.ngrams else 0
        return f"{words}, {count:,} n-grams up to order {self.settings.order}" if count else words

    def size(self, example: Any) -> int:
        return len(example) // 4 if isinstance(example, str) else len(example)

    # Training.

    def count(self, passages: Sequence[Passage]) -> float:
        assert self.ngrams
        tables, loss = estimate(self.ids(passages), len(self.lexicon), self.settings.order)
        self.ngrams.adopt(tables)
        return loss

    def learner(self) -> Learner:
        return Carrying(self) if self.network else _Counting(self)

    def scored(self, passages: Iterable[Passage], carry: bool) -> Iterator[tuple[Array, Array]]:
        """Each passage's ids, and each member's log probabilities of them."""
        ids, again = itertools.tee(map(self.lexicon, passages))
        return zip(ids, self.blend.score(self.groups(again), carry), strict=True)

    # Answers.

    def predict(self, inputs: Sequence[str], options: LanguageSettings) -> list[Any]:
        lines = [tokens_of(line, options.by_characters, ends=not options.next) for line in inputs]
        if count := options.next:
            return plait.map(lambda tokens: self._likeliest(tokens, count), lines)
        passages = [[*map(composed, tokens), LINE_END] for tokens in lines]
        ids = list(map(self.lexicon, passages))
        scored = self.blend.score(self.groups(piece for line in ids for piece in pieces_of(line)), carry=False)
        joined = self.blend(np.concatenate(list(scored), axis=1))
        if not options.kenlm:
            joined += self.spellings(list(itertools.chain.from_iterable(passages)))
        logs = np.split(joined, np.cumsum(list(map(len, ids)))[:-1])
        if not options.words:
            return [float(line.sum() / math.log(10)) for line in logs]
        return [
            list(map(Surprisal, [*tokens, MARKS[END]], (line / -math.log(2)).tolist(), (own == UNKNOWN).tolist()))
            for tokens, own, line in zip(lines, ids, logs, strict=True)
        ]

    def _likeliest(self, tokens: list[str], count: int) -> dict[str, float]:
        logs, _ = self.blend.after(self.lexicon(map(composed, tokens)))
        return {self.lexicon.words[i]: math.exp(logs[i]) for i in np.argsort(-logs, kind="stable")[:count].tolist()}

    def generate(self, prompts: Iterable[str], sampling: LineSampling) -> Iterator[str]:
        if sampling.chat:
            raise InputError("this model has no template for a chat; leave out --chat, or name an instruct model")

        def line(prompt: str, random: np.random.Generator) -> str:
            start = tokens_of(as_line(prompt), self.settings.by_characters, ends=False)
            ids = self.lexicon(map(composed, start))
            drawn = self.blend.sample(ids, sampling.max_length, lambda logs: sampling.draw(logs, random))
            return ("" if self.settings.by_characters else " ").join([*start, *(self.lexicon.words[i] for i in drawn)])

        return sampling.samples(prompts, line)

    def word_vectors(self) -> WordVectors | None:
        if not self.network:
            return None
        with plait.no_grad():
            return WordVectors(list(self.lexicon.words), self.network.words.embed(np.arange(len(self.lexicon))).numpy())

    def arpa(self) -> Arpa | None:
        return Arpa(self.lexicon.words, self.ngrams.tables, self.settings.by_characters) if self.ngrams else None


class _Counting(Learner):
    def batches(self, examples: Sequence[Passage], random: np.random.Generator) -> Sequence[Sequence[Passage]]:
        return [examples]

    def learn(self, batch: Sequence[Passage], progress: float, random: np.random.Generator) -> float:
        return float(self.task.count(batch))

    def converged(self, loss: float) -> bool:
        return True
