"""The task `lm`: the probability of each next token, from n-grams, from a recurrent network, or from both."""

import itertools
import math
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

import plait
from plait._arrays import Array, Arrays
from plait._training.descent import DESCENT_KEYS
from plait._training.settings import Settings, setting
from plait._training.task import Evidence, Learner, Scores, Task
from plait.formats import WordVectors
from plait.formats._arpa import END, HIGHEST_ORDER, MARKS, UNKNOWN, Arpa
from plait.formats._corpus import LINE_END, Passage, as_line, tokens_of
from plait.formats._text import composed
from plait.tasks._lm import answers
from plait.tasks._lm.answers import LanguageOptions, LineSampling, Surprisal
from plait.tasks._lm.blend import Blend, Predictor, pieces_of
from plait.tasks._lm.carrying import Carrying
from plait.tasks._lm.kneser_ney import estimate
from plait.tasks._lm.lexicon import Lexicon
from plait.tasks._lm.network import RECURRENT, Network, NetworkSettings
from plait.tasks._lm.ngrams import NgramModel
from plait.tasks._lm.reader import LineReader
from plait.tasks._lm.spellings import Spellings
from plait.tasks._lm.windows import batches_of

_NETWORK = {"epochs": 10, "optimizer": "adamw", "lr": 0.008, "weight_decay": 0.1, "warmup": 0.01, "max_grad_norm": 10.0}
_NETWORK_KEYS = DESCENT_KEYS | NetworkSettings.names() - Settings.names()


@dataclass(frozen=True, kw_only=True)
class LanguageSettings(answers.Reading, NetworkSettings):
    order: int = setting(5, "The longest n-grams", least=1, below=HIGHEST_ORDER + 1)
    mix: bool = setting(False, "Whether the n-gram model is mixed in, with its share fitted on dev")
    min_count: int = setting(1, "A word that occurs less often is the unknown word", least=1)


class LanguageModel(Task[Passage, Any]):
    """Score and generate text."""

    name = "lm"
    architectures: ClassVar = {
        "lstm": _NETWORK,
        "gru": _NETWORK | {"lr": 0.006},
        "rnn": _NETWORK | {"lr": 0.003},
        "ngram": {"epochs": 1, "carry": False},
    }
    unused: ClassVar = {
        "ngram": {"epochs", "patience", "carry", "mix", *_NETWORK_KEYS},
        **{arch: ["target_noise"] for arch in RECURRENT},
    }
    reader = LineReader
    settings_type = LanguageSettings
    options_type = LanguageOptions
    fewest_steps = 500
    held_together = 100
    group_length = 256
    settings: LanguageSettings

    def __init__(self, settings: LanguageSettings, vocabularies: dict[str, Any]) -> None:
        super().__init__(settings, vocabularies)
        self.lexicon = Lexicon(vocabularies["words"])
        self.spellings = Spellings(self.lexicon, settings.tokens == "characters")
        self.network = Network(len(self.lexicon), settings) if settings.arch in RECURRENT else None
        self.ngrams = NgramModel(settings.order) if settings.mix or not self.network else None
        members: dict[str, Predictor | None] = {"network": self.network, "ngram": self.ngrams}
        self.blend = Blend({name: member for name, member in members.items() if member})

    @classmethod
    def from_arpa(cls, arpa: Arpa) -> Self:
        tokens = "characters" if arpa.by_characters else "words"
        settings = LanguageSettings(arch="ngram", order=len(arpa.tables), tokens=tokens, carry=False)
        task = cls(settings, {"words": arpa.words})
        assert task.ngrams
        task.ngrams.adopt(arpa.tables)
        return task

    @classmethod
    def needs_dev(cls, settings: LanguageSettings) -> bool:
        return settings.arch in RECURRENT

    @classmethod
    def create(cls, settings: LanguageSettings, examples: Sequence[Passage], vectors: WordVectors | None) -> Self:
        task = cls(settings, {"words": Lexicon.gather(examples, settings.min_count)})
        if task.network:
            task.network.words.start_from(np.bincount(task._ids(examples), minlength=len(task.lexicon)))
            if task.ngrams:
                task.count(examples)
        return task

    def _ids(self, passages: Iterable[Passage]) -> Array:
        return self.lexicon(itertools.chain.from_iterable(passages))

    @classmethod
    def amount(cls, examples: Sequence[Any]) -> int:
        return sum(map(len, examples))

    def tally(self, examples: Sequence[Passage]) -> str:
        lines = sum(passage[-1] == LINE_END for passage in examples)
        return f"{self.amount(examples):,} tokens" + (f" in {lines:,} lines" if lines > 1 else "")

    def describe(self) -> str:
        words = f"{len(self.lexicon) - len(MARKS):,} different {self.settings.tokens}"
        count = sum(len(table.keys) for table in self.ngrams.tables) if self.ngrams else 0
        return f"{words}, {count:,} n-grams up to order {self.settings.order}" if count else words

    def size(self, example: Any) -> int:
        return len(example) // 4 if isinstance(example, str) else len(example)

    # Training.

    def count(self, passages: Sequence[Passage]) -> float:
        assert self.ngrams
        tables, loss = estimate(self._ids(passages), len(self.lexicon), self.settings.order)
        self.ngrams.adopt(tables)
        return loss

    def batches(self, examples: Sequence[Passage], random: np.random.Generator) -> Sequence[Sequence[Any]]:
        if not self.network:
            return [examples]
        ids = self._ids(examples)
        return batches_of(ids, self.settings.batch_length(len(ids)), self.settings.window, self.settings.carry, random)

    def learner(self) -> Learner[Any]:
        return Carrying(self.network, self.settings) if self.network else _Counting(self)

    def validate(self, examples: Sequence[Passage], options: LanguageOptions) -> Scores:
        """It fits a mixture's shares too, which spares reading dev twice."""
        scored = list(self._scored(examples, self.settings.carry))
        if len(self.blend.members) > 1:
            self.blend.fit(np.concatenate([logs for _, logs in scored], axis=1))
        return {name: score for name, score in self._scores(scored).items() if name.endswith("perplexity")}

    def merit(self, scores: Scores) -> float:
        return -scores["perplexity"]

    def converged(self, loss: float) -> bool:
        return not self.network

    def conclude(self, history: Sequence[Mapping[str, Any]], everything: Sequence[Any] | None) -> str | None:
        return f"The n-gram model has a share of {self.blend.shares[1]:.0%}." if self.network and self.ngrams else None

    # Scores.

    def _scored(self, passages: Iterable[Passage], carry: bool) -> Iterator[tuple[Array, Array]]:
        """Each passage's ids, and each member's log probabilities of them."""
        ids, again = itertools.tee(map(self.lexicon, passages))
        return zip(ids, self.blend.score(self.groups(again), carry), strict=True)

    def _scores(self, scored: Iterable[tuple[Array, Array]]) -> Scores:
        sums, tokens, words, unknown = np.zeros(1 + len(self.blend.members)), 0, 0, 0
        for ids, logs in scored:
            sums += [self.blend(logs).sum(), *logs.sum(axis=1)]
            tokens += len(ids)
            words += int(np.count_nonzero(ids != END))
            unknown += int(np.count_nonzero(ids == UNKNOWN))
        perplexity, *each = np.exp(np.minimum(-sums / tokens, math.log(sys.float_info.max) - 1)).tolist()
        members = {
            f"{name}_perplexity": own for name, own in zip(self.blend.members, each, strict=True) if len(each) > 1
        }
        facts = {"bits_per_token": math.log2(perplexity), "unknown": 100 * unknown / words, "tokens": tokens}
        return {"perplexity": perplexity} | members | facts

    def score(self, examples: Iterable[Passage], options: LanguageOptions) -> Scores:
        carried = options.carry and self.network is not None
        return self._scores(self._scored(examples, carried)) | {"state_carried": carried}

    def evidence(self, examples: Iterable[Passage], options: LanguageOptions) -> Evidence:
        scored = self._scored(examples, options.carry)
        counts = [(self.blend(logs).sum(), len(ids), int(np.sum(ids == UNKNOWN))) for ids, logs in scored]
        _, tokens, unknown = np.sum(counts, axis=0)
        basis = f"{unknown:,.0f} unknown of {tokens:,.0f} tokens"
        return Evidence("perplexity", counts, lambda sums: np.exp(-sums[:, 0] / sums[:, 1]), basis)

    # Answers.

    def predict(self, inputs: Sequence[str], options: LanguageOptions) -> list[Any]:
        lines = [tokens_of(line, options.tokens == "characters", ends=not options.next) for line in inputs]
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

    def printed(self, answered: Iterable[tuple[str, Any]], options: LanguageOptions) -> Iterator[str]:
        return answers.printed(answered, options)

    def generate(self, prompt: str, options: Mapping[str, Any]) -> Iterator[str]:
        sampling, by_characters = LineSampling.parse(options), self.settings.tokens == "characters"
        start = tokens_of(as_line(prompt), by_characters, ends=False)
        ids = self.lexicon(map(composed, start))

        def line(random: np.random.Generator) -> str:
            drawn = self.blend.sample(ids, sampling.temperature, sampling.max_length, random)
            return ("" if by_characters else " ").join([*start, *(self.lexicon.words[i] for i in drawn)])

        return sampling.samples(line)

    def word_vectors(self) -> WordVectors | None:
        if not self.network:
            return None
        with plait.no_grad():
            return WordVectors(list(self.lexicon.words), self.network.words.embed(np.arange(len(self.lexicon))).numpy())

    def arpa(self) -> Arpa | None:
        by_characters = self.settings.tokens == "characters"
        return Arpa(self.lexicon.words, self.ngrams.tables, by_characters) if self.ngrams else None


class _Counting:
    def __init__(self, task: LanguageModel) -> None:
        self.task = task

    def learn(self, batch: Sequence[Passage], progress: float, random: np.random.Generator) -> float:
        return self.task.count(batch)

    def state_dict(self) -> Arrays:
        return {}

    def load_state_dict(self, state: Arrays) -> None:
        """The tables are the task's own, so there is nothing more."""
