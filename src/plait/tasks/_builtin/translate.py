"""The task `translate`: a text for each text."""

import math
import statistics
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

import plait
from plait import Tensor, nn
from plait._errors import InputError
from plait._training.reader import Reader, Source
from plait._training.settings import TRAINING, LabelOption, setting
from plait.formats import WordVectors
from plait.formats._corpus import as_line
from plait.formats._messages import quoted
from plait.formats._parallel import SOURCE_NAMES, Side, checked, heads_pairs, pairs_of, read_aligned, read_pairs
from plait.formats._prose import each_text
from plait.formats._writing import paths_in
from plait.tasks._shared.seq2seq.layers import Tokens, encoder_layer
from plait.tasks._shared.seq2seq.repeats import most_repeats
from plait.tasks._shared.seq2seq.scores import bleu_tokenizer
from plait.tasks._shared.seq2seq.spelling import KINDS, Spelling
from plait.tasks._shared.seq2seq.task import (
    DESCENT,
    MOST_TOKENS_LEARNT,
    Candidate,
    Example,
    Prepared,
    Seq2Seq,
    Seq2SeqSettings,
)

_MOST_TOKENS = 5_000
_SPARE_TOKENS = 10
_SHARED = DESCENT | {"epochs": 15, "batch_size": 64, "lr": 0.003}
_FEW_EXAMPLES, _SMALL = 15_000, {"hidden_size": 128, "batch_size": 32}


@dataclass(frozen=True, kw_only=True)
class TranslateSettings(LabelOption, Seq2SeqSettings):
    architectures: ClassVar = {
        "gru": _SHARED,
        "lstm": _SHARED,
        "transformer": _SHARED | {"lr": 0.0015, "warmup": 0.1},
    }
    inferred: ClassVar = ["tokens"]

    tokens: str | None = setting(
        None,
        "subwords, characters or words; without it, characters for single words, or else subwords",
        choices=KINDS,
        commands=TRAINING,
    )
    target_tokens: str | None = setting(None, "Those of the targets, if they are of another kind", choices=KINDS)

    @classmethod
    def resolve(cls, given: Mapping[str, Any], amount: int | None = None) -> Self:
        """With few examples, a small network that takes many steps learns more than a large one does."""
        return super().resolve({**_SMALL, **given} if amount and amount < _FEW_EXAMPLES else given, amount)


class PairReader(Reader[Example]):
    fewest_held_out = 10

    def read(self, source: Source) -> Iterable[Example]:
        pairs, self.columns = read_pairs(source, self.hints)
        return self._examples(pairs)

    def convert(self, items: Iterable[Any]) -> Iterable[Example]:
        """A tuple of two paths names aligned files."""
        if files := paths_in(items):
            return self._examples(read_aligned(files[0], files[1], self.options.encoding))
        return self._examples(pairs_of(items))

    def read_inputs(self, source: Source) -> Iterable[str]:
        texts = self.open_texts(source, SOURCE_NAMES, heads_pairs)
        return (self._checked((texts.path, *row)) if row else "" for row in each_text(texts))

    def convert_inputs(self, items: Iterable[Any]) -> Iterable[str]:
        return (self._checked(("the data", number, as_line(item))) for number, item in enumerate(items, 1))

    def input_of(self, example: Example) -> str:
        return str(example.source)

    def flaw(self, example: Example) -> str | None:
        return None if example.source and example.texts[0] else "with an empty side"

    def _examples(self, pairs: Iterable[tuple[Side, Side]]) -> Iterable[Example]:
        return (Example(self._checked(source), (self._checked(target),)) for source, target in pairs)

    def _checked(self, side: Side) -> str:
        return checked(
            side,
            _MOST_TOKENS if self.task else MOST_TOKENS_LEARNT,
            getattr(self.options, "tokens", None) == "characters",
        )


class Translate(Seq2Seq):
    """Translate, transliterate or inflect text."""

    name = "translate"
    reader_type = PairReader
    settings_type = TranslateSettings

    def __init__(self, settings: TranslateSettings, config: dict[str, Any]) -> None:
        super().__init__(settings, config)
        self.source_spelling = Spelling(config["source"])
        self.tokens = Tokens(len(self.source_spelling), settings)
        self.encoder = nn.Sequential(*(encoder_layer(settings) for _ in range(settings.layers)))

    @classmethod
    def create(cls, settings: TranslateSettings, examples: Sequence[Example], vectors: WordVectors | None) -> Self:
        sources, targets = [example.source for example in examples], [example.texts[0] for example in examples]
        kind = settings.tokens or suitable_kind(sources, targets)
        source = Spelling.gather(sources, kind, settings.vocabulary_size)
        target = Spelling.gather(targets, settings.target_tokens or kind, settings.vocabulary_size)
        return cls(replace(settings, tokens=kind), cls._config(source, target, sources, targets))

    def grown_config(self, examples: Sequence[Example]) -> dict[str, Any]:
        old, sources, targets = self.config, [own.source for own in examples], [own.texts[0] for own in examples]
        new = self._config(
            Spelling.grown(old["source"], sources), Spelling.grown(old["target"], targets), sources, targets
        )
        return new | {key: max(old[key], new[key]) for key in ("growth", "longest", "repeats")}

    @staticmethod
    def _config(
        source: dict[str, Any], target: dict[str, Any], sources: list[str], targets: list[str]
    ) -> dict[str, Any]:
        pairs = list(zip(map(Spelling(source).ids, sources), map(Spelling(target).ids, targets), strict=True))
        for text, (_, ids) in zip(targets, pairs, strict=True):
            _check_length(text, ids)
        growth = max(1, *((len(y) - _SPARE_TOKENS) / len(x) for x, y in pairs))
        repeats = max([2, *(n for x, y in pairs if (n := most_repeats(y)) > 2 and n > most_repeats(x))])
        longest = max(len(y) for _, y in pairs)
        return {"source": source, "target": target, "growth": growth, "longest": longest, "repeats": repeats}

    def describe(self) -> str:
        return f"from {self.source_spelling.describe()} to {self.spelling.describe()}"

    def size(self, example: str | Example | Prepared) -> int:
        if isinstance(example, Prepared):
            length = len(example.source) + len(example.ids[0])
        else:
            text = example if isinstance(example, str) else example.source
            length = len(text) if self.source_spelling.kind == "characters" else len(text) // 4
        return 2 * length + length**2 // 100

    def numbered(self, source: str) -> list[int]:
        _check_length(source, ids := self.source_spelling.ids(source))
        return ids

    def encode(self, source: list[int], random: np.random.Generator | None = None) -> Tensor:
        return self._encoded(source, self.tokens.positions(0, len(source)))

    @plait.block
    def _encoded(self, ids: list[int], positions: Any) -> Tensor:
        encoded: Tensor = self.encoder(self.tokens(ids, positions))
        return encoded

    def candidates(self, source: str, beam: int, options: Any = None) -> list[Candidate]:
        return super().candidates(source, beam) if source else []

    def bounds(self, source: list[int]) -> tuple[int, int]:
        """What the training targets did, or what the source does, is allowed."""
        seen = self.config
        longest = min(math.ceil(seen["growth"] * len(source)), seen["longest"] + len(source)) + _SPARE_TOKENS
        return longest, max(seen["repeats"], most_repeats(source))


def _check_length(text: str, ids: list[int]) -> None:
    if len(ids) > _MOST_TOKENS + 1:
        raise InputError(f"the text {quoted(text)} has more than the limit of {_MOST_TOKENS:,} tokens; divide it")


def suitable_kind(sources: Sequence[str], targets: Sequence[str]) -> str:
    """Characters to turn single words into others, since each subword of those would be seen too seldom."""
    sides = zip(*set(zip(sources, targets, strict=True)), strict=True)
    single = [texts for texts in sides if _are_single_words(texts)]
    if len(single) == 1 and bleu_tokenizer(single[0]) != "13a":  # Those are sentences, in a script with no spaces.
        return "subwords"
    return "characters" if single else "subwords"


def _are_single_words(texts: Sequence[str]) -> bool:
    """Whether most are a word or two, and a good part of those occur once, unlike the words of stock phrases."""
    counts = Counter(word for text in texts for word in text.split())
    seen_once = sum(count == 1 for count in counts.values())
    return statistics.median(len(text.split()) for text in texts) <= 2 and seen_once > counts.total() / 4
