"""The columns that are chosen for each word by itself: parts of speech, features and the lemma."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import plait
from plait import Tensor, nn
from plait.formats import Sentence
from plait.formats._words import composed, extended
from plait.tasks._builtin.parse.lemmas import Lemmatizer
from plait.tasks._builtin.parse.losses import known_cross_entropy
from plait.tasks._shared.encoder import Encoded
from plait.tasks._shared.targets import log_probabilities

Labels = dict[str, list[int]]  # For each column, each word's class, or -1 where it is not known.


class Features(nn.Module):
    """Scores a set such as `Case=Nom|Number=Sing` by the sum of its members, so that rare sets learn from the rest."""

    def __init__(self, input_size: int, sets: list[str]) -> None:
        members = [[*features.split("|"), f"{features.count('|')} bars"] for features in sets]
        self.ids = ids = {member: i for i, member in enumerate(sorted({member for each in members for member in each}))}
        self._holds = holds = np.zeros((len(ids), len(sets)), np.float32)
        for column, each in enumerate(members):
            holds[[ids[member] for member in each], column] = 1
        self.members = nn.Linear(input_size, len(ids))
        self.holds = plait.Parameter(holds, requires_grad=False)
        self.bias = plait.Parameter(np.zeros(len(sets)))

    def adopt(self, base: "Features") -> None:
        """New members fall between the old."""
        self.holds.assign(self._holds)
        for own, old in zip(self.members.parameters(), base.members.parameters(), strict=True):
            rows = np.zeros(own.shape)
            rows[[self.ids[member] for member in base.ids]] = old.numpy()
            own.assign(rows)

    def __call__(self, x: Tensor) -> Tensor:
        return self.members(x) @ self.holds + self.bias


class Morphology(nn.Module):
    """A classifier for each column, over one hidden layer that sees a word both alone and in its context."""

    def __init__(self, input_size: int, size: int, dropout: float, config: dict[str, Any]) -> None:
        self.tags: dict[str, list[str]] = config["tags"]
        self.ids = {column: {tag: i for i, tag in enumerate(tags)} for column, tags in self.tags.items()}
        self.lemmatizer = Lemmatizer(config["lemmas"])
        self.hidden = nn.Linear(input_size, size)
        self.dropout = nn.Dropout(dropout / 2)
        self.classifiers: dict[str, nn.Module] = {
            column: Features(size, tags) if column == "feats" else nn.Linear(size, len(tags))
            for column, tags in self.tags.items()
        }
        if self.lemmatizer.lexicon:
            self.classifiers["lemma"] = nn.Linear(size, len(self.lemmatizer.scripts))

    @staticmethod
    def gather(sentences: Sequence[Sentence], columns: Sequence[str]) -> dict[str, Any]:
        """The `config`, for the lemma and for those of the columns that are not `_` throughout."""
        words = [word for sentence in sentences for word in sentence]
        tags = {}
        for column in columns:
            seen = set(map(composed, {getattr(word, column) for word in words}))
            if seen != {"_"}:  # A word may have no features and no XPOS, but any other `_` is a gap in the annotation.
                tags[column] = sorted(seen if column in ("xpos", "feats") else seen - {"_"})
        return {"tags": tags, "lemmas": Lemmatizer.gather(words)}

    @staticmethod
    def grown(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
        """An earlier `config`, with all that a new one has."""
        tags = old["tags"] | {column: extended(old["tags"].get(column, ()), own) for column, own in new["tags"].items()}
        earlier, later = old["lemmas"], new["lemmas"]
        scripts = list(dict.fromkeys(map(tuple, [*earlier["scripts"], *later["scripts"]])))
        parts_of_speech = earlier["lexicon"] | later["lexicon"]
        lexicon = {upos: earlier["lexicon"].get(upos, {}) | later["lexicon"].get(upos, {}) for upos in parts_of_speech}
        return {"tags": tags, "lemmas": {"scripts": scripts, "lexicon": lexicon}}

    def labels(self, sentence: Sentence) -> Labels:
        labels = {
            column: [ids.get(composed(getattr(word, column)), -1) for word in sentence]
            for column, ids in self.ids.items()
        }
        if "lemma" in self.classifiers:
            labels["lemma"] = list(map(self.lemmatizer.label, sentence))
        return labels

    @plait.block
    def __call__(self, words: Tensor, states: Tensor) -> dict[str, Tensor]:
        """Each column's logits."""
        hidden = self.dropout(plait.relu(self.hidden(plait.concat([words, states], axis=1))))
        return {column: classify(hidden) for column, classify in self.classifiers.items()}

    def loss(self, sentence: Encoded, gold: Labels, smoothing: float) -> Tensor:
        if not gold:
            return plait.zeros(())
        logits = self(sentence.words, sentence.lower)
        return plait.add_n([known_cross_entropy(logits[column], labels, smoothing) for column, labels in gold.items()])

    def tag(self, sentence: Encoded, forms: Sequence[str], with_confidence: bool = False) -> dict[str, list[Any]]:
        """Each column's text for each word. It asks for values, so tag many sentences under `plait.map`."""
        if not self.classifiers:
            return {}
        logits = {column: tensor.numpy() for column, tensor in self(sentence.words, sentence.lower).items()}
        best = {column: logits[column].argmax(axis=1).tolist() for column in self.tags}
        columns = {column: [self.tags[column][i] for i in ids] for column, ids in best.items()}
        if with_confidence and "upos" in logits:
            columns["upos_confidence"] = np.exp(log_probabilities(logits["upos"]).max(axis=1)).tolist()
        if "lemma" in logits:
            columns["lemma"] = list(map(self.lemmatizer, forms, columns.get("upos", "_" * len(forms)), logits["lemma"]))
        return columns
