"""The task `tag`: a tag for each token, such as its part of speech or its place in a named entity."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

import plait
from plait import Tensor, nn
from plait._arrays import Array
from plait._training.learner import Learner
from plait._training.settings import setting
from plait.formats import WordVectors
from plait.formats._columns import Tagged
from plait.formats._messages import quoted
from plait.formats._spans import is_span_tag, spans_of, tags_of
from plait.tasks._builtin.tag.reader import TagOptions, tags_in, tokens_of
from plait.tasks._builtin.tag.tagger import Decoded, Tagger, gather_tags
from plait.tasks._builtin.tag.tokens import Offsets, Tokenizer
from plait.tasks._shared.encoder import DEFAULTS, Encoded, EncoderSettings, encoder_of, gather_words, grown_words
from plait.tasks._shared.tuning import TUNING, TuningDescent, starting_point
from plait.tasks._shared.words import WordTask

_MOST_CRF_TAGS = 200  # A CRF scores every pair of tags at every token.
_FORBIDDEN = -10_000.0
_DEFAULTS = {**DEFAULTS, "epochs": 15, "lr": 0.003, "layers": 1, "hidden_size": 128}
_DEFAULTS |= {"dropout": 0.45, "vector_dropout": 0.5}


@dataclass(frozen=True, kw_only=True)
class TagSettings(TagOptions, EncoderSettings):
    architectures: ClassVar = {"crf": _DEFAULTS, "softmax": _DEFAULTS}
    with_encoder: ClassVar = TUNING | {"epochs": 5, "lr": 0.002, "encoder_lr": 0.0001, "dropout": 0.1}
    with_encoder |= {"vector_dropout": 0.0}
    unused: ClassVar = {"crf": ["target_noise"]}

    miss_cost: float = setting(3.0, "How much worse it is to miss a span's token than to mistake another; 0 is even")


class Tag(Tagger, WordTask[Tagged]):
    """Tag each token: named entities, chunks or parts of speech."""

    settings_type = TagSettings
    settings: TagSettings

    def __init__(self, settings: TagSettings, config: dict[str, Any]) -> None:
        """Spans are learnt as BIOES, whatever the user's `scheme`, and written back in that."""
        super().__init__(settings, config)
        self.tokenizer = Tokenizer(config.get("tokens"))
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
        start, sentences = starting_point(settings, vectors), list(map(tokens_of, examples))
        encoder = gather_words(itertools.chain(*sentences), start, settings)
        config = gather_tags(examples, "BIES") | {"encoder": encoder, "tokens": Tokenizer.gather(sentences)}
        return cls(settings, config).starting_from(start)

    def grown_config(self, examples: Sequence[Tagged]) -> dict[str, Any]:
        encoder = grown_words(self.config["encoder"], (token for sentence in examples for token, _ in sentence))
        return dict(self.config) | gather_tags(examples, "BIES", self.config) | {"encoder": encoder}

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
        tags = tags_in(sentence)
        return [self.tag_ids[tag] for tag in (tags_of(spans_of(tags), len(tags), "BIOES") if self.scheme else tags)]

    def batch_loss(self, batch: Sequence[Tagged], random: np.random.Generator) -> Tensor:
        losses = []
        for sentence, encoded in zip(batch, self.encoder(list(map(tokens_of, batch)), random), strict=True):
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

    def tokenize(self, text: str) -> Offsets:
        return self.tokenizer(text)

    def decode(self, sentences: Sequence[list[str]], with_confidence: bool) -> list[Decoded]:
        return plait.map(lambda sentence: self._decode(sentence, with_confidence), self.encoder(sentences))

    def _decode(self, sentence: Encoded, with_confidence: bool) -> Decoded:
        emissions, confidences = self.emissions(sentence), []
        ids = self.crf.decode(emissions) if self.crf else emissions.numpy().argmax(axis=1).tolist()
        if with_confidence:
            marginals = self.crf.distribution(emissions).marginals() if self.crf else plait.softmax(emissions)
            confidences = marginals.numpy()[range(len(ids)), ids].clip(0, 1).tolist()
        tags = [self.tags[i] for i in ids]
        return tags_of(spans_of(tags), len(tags), self.scheme) if self.scheme else tags, confidences


def valid_transitions(tags: Sequence[str]) -> tuple[Array, Array, Array]:
    """Of these BIOES tags: which may come first, which may follow which, and which may come last."""
    opens, closes = (np.array([tag[0] in prefixes for tag in tags]) for prefixes in ("OBS", "OES"))
    kinds = np.array([tag[1:] for tag in tags])
    return opens, np.where(closes[:, None], opens, ~opens & (kinds[:, None] == kinds)), closes
