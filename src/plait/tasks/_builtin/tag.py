"""The task `tag`: a tag for each token, such as its part of speech or its place in a named entity."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

import plait
from plait import Tensor, nn
from plait._arrays import Array
from plait._errors import InputError
from plait._training.learner import Learner
from plait._training.metric import Counts, Metric, Scores
from plait._training.reader import Reader, Source
from plait._training.settings import PREDICTING, READING, SCORING, TRAINING, TextOptions, option, setting
from plait.formats import WordVectors
from plait.formats._columns import Tagged, TokenLines, read_tagged, read_token_lines
from plait.formats._lines import TextFile
from plait.formats._messages import quoted, too_many_words
from plait.formats._paths import is_path, suffix_of
from plait.formats._prose import each_text, split_tokens
from plait.formats._spans import find_scheme, is_span_tag, spans_of, tags_of
from plait.formats._tables.cells import missing_as_empty
from plait.formats._tables.opening import is_named_as_table
from plait.formats._texts import TEXT_NAMES
from plait.formats._words import MOST_WORDS, composed
from plait.tasks._shared.encoder import DEFAULTS, Encoded, EncoderSettings, encoder_of, gather_words
from plait.tasks._shared.measures import span_counts, span_scores
from plait.tasks._shared.tuning import TUNING, TuningDescent, starting_point
from plait.tasks._shared.words import WordTask

_MOST_CRF_TAGS = 200  # A CRF scores every pair of tags at every token.
_KINDS = ("columns", "tokens", "lines", "table")
_FORBIDDEN = -10_000.0
_DEFAULTS = {**DEFAULTS, "epochs": 15, "lr": 0.003, "layers": 1, "hidden_size": 128}
_DEFAULTS |= {"dropout": 0.45, "vector_dropout": 0.5}


@dataclass(frozen=True, kw_only=True)
class TagSettings(TextOptions, EncoderSettings):
    architectures: ClassVar = {"crf": _DEFAULTS, "softmax": _DEFAULTS}
    with_encoder: ClassVar = TUNING | {"epochs": 5, "lr": 0.002, "encoder_lr": 0.0001, "dropout": 0.1}
    with_encoder |= {"vector_dropout": 0.0}
    unused: ClassVar = {"crf": ["target_noise"]}

    token_column: int | None = setting(None, "The column of the tokens, from 1", least=1, commands=READING)
    tag_column: int | None = setting(None, "The column of the tags, from 1", least=1, commands=(*TRAINING, *SCORING))
    input: str | None = option(
        None, "columns, tokens (a tokenised sentence a line) or table", PREDICTING, choices=_KINDS
    )
    miss_cost: float = setting(3.0, "How much worse it is to miss a span's token than to mistake another; 0 is even")


class TagReader(Reader[Tagged]):
    options: TagSettings

    def read(self, source: Source) -> Iterable[Tagged]:
        given = self.options.token_column, self.options.tag_column
        seeks_spans = self.task is None or self.task.scheme is not None
        sentences, self.columns = read_tagged(source, *given, self.options.encoding, self.columns, seeks_spans)
        return sentences

    def convert(self, items: Iterable[Any]) -> Iterable[Tagged]:
        return map(_as_tagged, items)

    def read_inputs(self, source: Source) -> Iterator[list[str] | None]:
        options = self.options
        if options.input == "columns" or not (options.input or options.text or _is_table(source, options.encoding)):
            is_tag = None if options.input else self._is_tag
            yield from read_token_lines(source, options.token_column, options.encoding, self.columns, is_tag)
            return
        for row in each_text(texts := self.open_texts(source), "the task parse reads that"):
            tokens = row and split_tokens(row[1], keep_blanks=True)
            if row and tokens and len(tokens) > MOST_WORDS:
                raise too_many_words(texts.path, row[0], MOST_WORDS)
            yield tokens

    def convert_inputs(self, items: Iterable[Any]) -> Iterable[list[str]]:
        return map(_as_tokens, map(missing_as_empty, items))

    def labels(self, example: Tagged) -> Iterable[tuple[str, bool]]:
        """Of spans, any scheme will do, and `O` says nothing of whether the data suits the model."""
        if not self.task.scheme:
            return ((tag, tag in self.task.tag_ids) for tag in _tags(example))
        return ((tag, f"B{tag[1:]}" in self.task.tag_ids) for tag in _tags(example) if tag != "O" and is_span_tag(tag))

    def _is_tag(self, text: str) -> bool:
        return text in ("_", "O") or composed(text) in self.task.tag_ids or (is_span_tag(text) and len(text) > 2)


def _is_table(source: Source, encoding: str) -> bool:
    """Columns of tokens and tags are often named .tsv, so such a file must name its column of texts."""
    if is_path(source) and suffix_of(source) == ".tsv":
        return not set(TextFile(source, encoding).first()[1].lower().split("\t")).isdisjoint(TEXT_NAMES)
    return is_named_as_table(source)


class TagMetric(Metric[Tagged]):
    def count_group(self, examples: list[Tagged]) -> Iterable[Counts]:
        return map(self.counts, examples, self.task.predict(list(map(_tokens, examples)), self.options))

    def counts(self, example: Tagged, answer: Tagged) -> Counts:
        gold, found = _tags(example), _tags(answer)
        counts = {"tokens": len(gold), "right": sum(map(str.__eq__, gold, found))}
        if not self.task.scheme:
            return counts
        if others := [tag for tag in gold if not is_span_tag(tag)]:
            raise InputError(f"the model finds spans, but the tag {quoted(others[0])} is not O, B-kind or I-kind")
        return {**counts, **span_counts(gold, found)}

    def scores(self, counts: Counter[Any]) -> Scores:
        scores = {"accuracy": 100 * counts["right"] / counts["tokens"]}
        return scores | span_scores(counts) if self.task.scheme else scores

    def main(self, counts: Counter[Any]) -> str:
        return "f1" if self.task.scheme else "accuracy"

    def quality(self, scores: Mapping[str, float]) -> float:
        return scores.get("f1", scores["accuracy"])


class Tag(WordTask[Tagged]):
    """Tag each token: named entities, chunks or parts of speech."""

    name = "tag"
    reader_type = TagReader
    metric_type = TagMetric
    settings_type = TagSettings
    settings: TagSettings

    def __init__(self, settings: TagSettings, config: dict[str, Any]) -> None:
        """Spans are learnt as BIOES, whatever the user's `scheme`, and written back in that."""
        super().__init__(settings, config)
        self.tags: list[str] = config["tags"]
        self.scheme: str | None = config["scheme"]
        self.tag_ids = {tag: i for i, tag in enumerate(self.tags)}
        self.encoder = encoder_of(settings, config["encoder"])
        self.classifier = nn.Linear(self.encoder.word_size + self.encoder.size, len(self.tags))

        # A softmax over spans has a CRF too, which learns nothing and only keeps decoding to valid sequences.
        self.learns_transitions = settings.arch == "crf" and len(self.tags) <= _MOST_CRF_TAGS
        self.crf = nn.CRF(len(self.tags)) if self.learns_transitions or self.scheme else None
        if self.crf and self.scheme:
            transitions = self.crf.start_transitions, self.crf.transitions, self.crf.end_transitions
            for scores, valid in zip(transitions, valid_transitions(self.tags), strict=True):
                scores.assign(np.where(valid, 0, _FORBIDDEN))

    @classmethod
    def create(cls, settings: TagSettings, examples: Sequence[Tagged], vectors: WordVectors | None) -> Self:
        sequences = list(map(_tags, examples))
        tags = sorted({tag for sequence in sequences for tag in sequence})
        if scheme := find_scheme(sequences):
            kinds = sorted({tag[1:] for tag in tags if tag != "O"})
            tags = ["O", *(prefix + kind for kind in kinds for prefix in "BIES")]
        start = starting_point(settings, vectors)
        encoder = gather_words((token for sentence in examples for token, _ in sentence), start)
        return cls(settings, {"tags": tags, "scheme": scheme, "encoder": encoder}).starting_from(start)

    def describe(self) -> str:
        tags = f"{len(self.tags) // 4:,} kinds of span in {self.scheme}" if self.scheme else f"{len(self.tags):,} tags"
        others = [tag for tag in self.tags if not is_span_tag(tag)]
        if others and any(tag.startswith(("B-", "I-")) for tag in self.tags):
            tags += f" (not spans, since {quoted(others[0])} is not O, B-kind or I-kind)"
        if self.settings.arch == "crf" and not self.learns_transitions:
            tags += " (too many for a CRF, so by a softmax)"
        return f"{tags}, {self.encoder.describe()}"

    def size(self, example: Sequence[Any]) -> int:
        return len(example)

    def emissions(self, sentence: Encoded) -> Tensor:
        """`[tokens, tags]`."""
        return self.classifier(plait.concat([sentence.words, sentence.upper], axis=1))

    def labels(self, sentence: Tagged) -> list[int]:
        tags = _tags(sentence)
        return [self.tag_ids[tag] for tag in (tags_of(spans_of(tags), len(tags), "BIOES") if self.scheme else tags)]

    def batch_loss(self, batch: Sequence[Tagged], random: np.random.Generator) -> Tensor:
        losses = []
        for sentence, encoded in zip(batch, self.encoder(list(map(_tokens, batch)), random), strict=True):
            labels, emissions = self.labels(sentence), self.emissions(encoded)
            if self.scheme:
                # Most tokens are outside any span, which makes a tagger shy. So inside a span, O gets a head start
                # that the right tag must learn to beat: the softmax-margin of Gimpel and Smith (2010).
                margins = np.zeros(emissions.shape, np.float32)
                margins[[self.tags[label] != "O" for label in labels], self.tag_ids["O"]] = self.settings.miss_cost
                emissions += plait.tensor(margins)
            if self.crf and self.learns_transitions:
                losses.append(self.crf(emissions, labels))
            else:
                losses.append(plait.cross_entropy(emissions, labels, label_smoothing=self.settings.target_noise))
        return plait.add_n(losses)

    def learner(self) -> Learner:
        return TuningDescent(self, len)

    def predict(self, inputs: Sequence[list[str]], options: TagSettings) -> list[Tagged]:
        tags = iter(plait.map(self._decode, self.encoder([tokens for tokens in inputs if tokens])))
        return [list(zip(tokens, next(tags), strict=True)) if tokens else [] for tokens in inputs]

    def _decode(self, sentence: Encoded) -> list[str]:
        emissions = self.emissions(sentence)
        tags = [self.tags[i] for i in (self.crf.decode(emissions) if self.crf else emissions.numpy().argmax(axis=1))]
        return tags_of(spans_of(tags), len(tags), self.scheme) if self.scheme else tags

    def printed(self, answered: Iterable[tuple[Any, Tagged]], options: TagSettings) -> Iterator[str]:
        """Each line of the input, with the tag after it."""
        lines = TokenLines([])
        for tokens, answer in answered:
            lines = tokens if isinstance(tokens, TokenLines) else TokenLines(tokens or ())
            yield "".join(f"{line}\n" for line in lines.with_tags(tag for _, tag in answer or ()))
        yield from lines.after


def valid_transitions(tags: Sequence[str]) -> tuple[Array, Array, Array]:
    """Of these BIOES tags: which may come first, which may follow which, and which may come last."""
    opens, closes = (np.array([tag[0] in prefixes for tag in tags]) for prefixes in ("OBS", "OES"))
    kinds = np.array([tag[1:] for tag in tags])
    return opens, np.where(closes[:, None], opens, ~opens & (kinds[:, None] == kinds)), closes


def _tokens(sentence: Tagged) -> list[str]:
    return [token for token, _ in sentence]


def _tags(sentence: Tagged) -> list[str]:
    return [composed(tag) for _, tag in sentence]


def _is_field(text: object) -> bool:
    return isinstance(text, str) and bool(re.fullmatch(r"[^\t\n]+", text))


def _is_pair(item: object) -> bool:
    return isinstance(item, tuple | list) and len(item) == 2 and all(map(_is_field, item))


def _as_tagged(sentence: Any) -> Tagged:
    pairs = list(sentence) if isinstance(sentence, Iterable) else []
    if not 0 < len(pairs) <= MOST_WORDS or not all(map(_is_pair, pairs)):
        raise InputError(f"a sentence is a list of 1 to {MOST_WORDS:,} (token, tag) pairs, not {sentence!r:.60}")
    return [(token, tag) for token, tag in pairs]


def _as_tokens(sentence: Any) -> list[str]:
    items = split_tokens(sentence, keep_blanks=True) if isinstance(sentence, str) else sentence
    tokens = [item[0] if _is_pair(item) else item for item in (items if isinstance(items, Iterable) else [items])]
    if len(tokens) > MOST_WORDS or not all(map(_is_field, tokens)):
        raise InputError(f"a sentence is a text or a list of up to {MOST_WORDS:,} tokens, not {sentence!r:.60}")
    return tokens
