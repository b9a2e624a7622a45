"""The task `tag`, with a pretrained model that has a head for subwords, or that gets one.

A word takes the tag of its first subword.
"""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

import plait
from plait import Tensor
from plait._training.learner import Learner
from plait.formats._columns import Tagged
from plait.formats._spans import SCHEMES, Span, is_span_tag, spans_of, tags_of
from plait.formats._words import first_places
from plait.pretrained._files import Files
from plait.pretrained._heads import SUBWORDS, Labeller, labeller_in, labels_of, with_head
from plait.pretrained._weights import Blueprint
from plait.tasks._builtin.tag.reader import TagOptions, TextTokens, tags_in, tokens_of
from plait.tasks._builtin.tag.tagger import Decoded, Tagger, gather_tags
from plait.tasks._builtin.tag.tokens import Offsets
from plait.tasks._pretrained.base import PretrainedDescent, PretrainedSettings
from plait.tasks._pretrained.embed import ReadingText
from plait.tasks._shared.probe import fit_probe
from plait.tasks._shared.targets import Classes

_MOST_PROBED = 10_000  # Of more tokens, an even sample gives a network its first head.


@dataclass(frozen=True, kw_only=True)
class TagSettings(TagOptions, PretrainedSettings):
    architectures: ClassVar = {"pretrained": PretrainedSettings.architectures["pretrained"] | {"epochs": 5}}
    fewest_steps: ClassVar = 200


class _ProbeThenDescent(PretrainedDescent):
    def prepare(self, examples: Sequence[Tagged], dev: Sequence[Tagged]) -> tuple[Sequence[Tagged], Sequence[Tagged]]:
        task, some = self.task.eval(), examples[:: 1 + sum(map(len, examples)) // _MOST_PROBED]
        head = task.network.head
        if not head.output.weight.numpy().any(axis=1).all():  # Some tag is new.
            with plait.no_grad():
                groups = ([head.hidden(task.states(tokens_of(own))) for own in group] for group in task.groups(some))
                xs = np.concatenate([vectors.numpy() for group in groups for vectors in group])
            fit_probe(head.output, xs, np.concatenate(list(map(task.labels, some))), Classes(task.tags, one_each=True))
        return examples, dev


class Tag(ReadingText, Tagger):
    """Tag each token: named entities, chunks or parts of speech."""

    settings_type = TagSettings
    reads_raw_text: ClassVar = True
    network: Labeller
    settings: TagSettings

    def blueprint(self, files: Files) -> Blueprint[Labeller]:
        return labeller_in(files, SUBWORDS)

    @classmethod
    def config_of(cls, files: Files) -> dict[str, Any]:
        tags = labels_of(files)
        prefixes = {tag[0] for tag in tags if tag != "O"} if all(map(is_span_tag, tags)) else set()
        return {"tags": tags, "scheme": next((name for name, own in SCHEMES.items() if set(own) == prefixes), None)}

    @classmethod
    def config_for(
        cls, files: Files, earlier: Mapping[str, Any], settings: Any, examples: Sequence[Tagged]
    ) -> dict[str, Any]:
        """The base's tags are kept if plait taught them, or the data has one. Others are in IOB2, as pipelines read."""
        own = gather_tags(examples, "BI")
        is_kept = "base" in earlier or len(set(own["tags"]) & set(earlier.get("tags", ())) - {"O"}) > 0
        if not is_kept or bool(earlier["scheme"]) != bool(own["scheme"]):
            return own | {"scheme": own["scheme"] and "IOB2"}
        return gather_tags(examples, "".join(dict.fromkeys(SCHEMES.get(earlier["scheme"], ""))), earlier)

    def adapted(self, files: Files) -> Files:
        return with_head(files, SUBWORDS, self.tags)

    def describe(self) -> str:
        return f"{len(self.labels_known()):,} {'kinds of span' if self.scheme else 'tags'}, {super().describe()}"

    def size(self, example: Sequence[Any]) -> int:
        return (len(example) * 3 // 2 + 2) * (1 if self.training else 10)

    def tokenize(self, text: str) -> Offsets:
        return [own for own in self.network.subwords.located(text).word_offsets().values() if own[0] < own[1]]

    def states(self, tokens: list[str]) -> Tensor:
        """`[tokens, size]`. A text that the model divided itself is read as it stands."""
        subwords = self.network.subwords
        found = subwords.located(tokens.text) if isinstance(tokens, TextTokens) else None
        words = {word: own for word, own in found.word_offsets().items() if own[0] < own[1]} if found else {}
        if found and list(words.values()) == getattr(tokens, "offsets", None):
            places = first_places(found.words)
            ids, firsts = found.ids, [places[word] for word in words]
        else:
            ids, counts = subwords.of_words(tokens)
            firsts = list(itertools.accumulate(counts[:-1], initial=0))
        return self.network.encoder._read(ids)[np.array(firsts) + len(subwords.start)]

    def logits(self, tokens: list[str]) -> Tensor:
        return self.network.of_each(self.states(tokens))

    def labels(self, sentence: Tagged) -> list[int]:
        tags = tags_in(sentence)
        tags = tags_of(spans_of(tags), len(tags), self.scheme) if self.scheme else tags
        return [self.tag_ids[tag if tag in self.tag_ids else f"I{tag[1:]}"] for tag in tags]

    def loss(self, sentence: Tagged, random: np.random.Generator) -> Tensor:
        logits, noise = self.logits(tokens_of(sentence)), self.settings.target_noise
        return plait.cross_entropy(logits, self.labels(sentence), label_smoothing=noise)

    def learner(self) -> Learner:
        return _ProbeThenDescent(self)

    def decode(self, sentences: Sequence[list[str]], with_confidence: bool) -> list[Decoded]:
        each = (own.numpy() for own in [plait.softmax(self.logits(tokens)) for tokens in sentences])
        return [([self.tags[i] for i in own.argmax(axis=1)], own.max(axis=1).tolist()) for own in each]

    def spans_in(self, tags: Sequence[str]) -> list[Span]:
        """Neighbours that have one tag with no prefix are one span."""
        return spans_of([tag if self.scheme or tag == "O" or tag[:2] in ("B-", "I-") else f"I-{tag}" for tag in tags])
