"""What the two parsers share: the relations, and the form of their answer."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from plait._arrays import Array
from plait.formats import Sentence
from plait.formats._words import composed, extended


class Arcs(NamedTuple):
    """Each word's head and the id of its relation. In a treebank, either is -1 where it is not known."""

    heads: Sequence[int]
    relations: Sequence[int]


class Parsed(NamedTuple):
    heads: Sequence[int]
    relations: Sequence[int]
    confidences: Sequence[float]
    """Of each word's head and relation, if they were asked for."""


class Relations:
    """A treebank's relations. The root's word gets one that a root had in training, and so do the others."""

    def __init__(self, config: dict[str, list[str]]) -> None:
        self.names = extended(config.get("first", ()), sorted({*config["root"], *config["other"]}))
        self.ids = {name: i for i, name in enumerate(self.names)}
        is_allowed = [np.isin(self.names, config[kind] or self.names) for kind in ("other", "root")]
        self._penalties = np.where(is_allowed, 0, -np.inf)

    @staticmethod
    def gather(sentences: Sequence[Sentence]) -> dict[str, list[str]]:
        """The `config`. If the treebank has heads alone, its one relation is `_`."""
        seen = {(word.head == 0, word.deprel) for words in sentences for word in words if word.head is not None}
        seen = {(is_root, composed(name)) for is_root, name in seen if name != "_"} or seen
        of_roots = sorted(name for is_root, name in seen if is_root)
        return {"root": of_roots, "other": sorted(name for is_root, name in seen if not is_root)}

    def grown(self, config: dict[str, list[str]], sentences: Sequence[Sentence]) -> dict[str, list[str]]:
        """Its own `config`, with these sentences' relations too."""
        return {kind: extended(config[kind], new) for kind, new in self.gather(sentences).items()} | {
            "first": self.names
        }

    def arcs(self, sentence: Sentence) -> Arcs:
        heads = [-1 if word.head is None else word.head for word in sentence]
        return Arcs(heads, [-1 if word.head is None else self.ids.get(composed(word.deprel), -1) for word in sentence])

    def best(self, logits: Array, is_root: Any) -> Any:
        """The id of the likeliest relation that is allowed, for one word or for each."""
        return (logits + self._penalties[np.asarray(is_root, int)]).argmax(axis=-1).tolist()
