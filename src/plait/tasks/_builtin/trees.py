"""The task `trees`: a label for every node of a given tree, such as the sentiment of each phrase."""

import functools
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

import plait
from plait import Tensor, nn
from plait._arrays import Array
from plait._errors import InputError
from plait._training.descent import DescentSettings
from plait._training.metric import Counts, Metric, Scores
from plait._training.reader import Reader, Source
from plait._training.settings import setting
from plait.formats import Tree, WordVectors, read_trees
from plait.formats._words import composed, extended
from plait.tasks._shared.words import WordEmbedding, WordTask

State = tuple[Tensor, ...]  # A node's vector, then whatever else its parent needs.

_POLARITY = {"0": -1, "1": -1, "2": 0, "3": 1, "4": 1}  # Five grades of sentiment.


@dataclass(frozen=True, kw_only=True)
class TreeSettings(DescentSettings):
    architectures: ClassVar = {
        "treelstm": {"epochs": 10, "optimizer": "adagrad", "lr": 0.05},
        "recursive": {"epochs": 10, "optimizer": "adagrad", "lr": 0.02},
    }
    takes_vectors: ClassVar = True

    embedding_size: int = setting(300, "The size of a learnt word vector", least=1, below=10_000)
    hidden_size: int = setting(150, "The size of a node's vector", least=1, below=10_000)
    dropout: float = setting(0.5, "Dropout on word vectors and before the classifier", below=1)
    word_dropout: float = setting(0.25, "A word seen n times is read as unknown with chance x / (x + n)")


class TreeLSTM(nn.Module):
    """The Tree-LSTM of Tai et al. (2015): binary where a node has two children, and child-sum elsewhere."""

    def __init__(self, input_size: int, hidden_size: int, only_binary: bool) -> None:
        self.binary = nn.BinaryTreeLSTMCell(input_size, hidden_size)
        self.child_sum = None if only_binary else nn.ChildSumTreeLSTMCell(input_size, hidden_size)

    def leaf(self, x: Tensor) -> State:
        return self.binary.leaf(x)

    def branch(self, children: list[Any]) -> State:
        if len(children) != 2 and self.child_sum is not None:
            return self.child_sum(None, children)
        # If training saw only binary trees, it left no child-sum cell to trust: join any others two at a time.
        state: State = functools.reduce(self.binary.branch, children)
        return state


class Recursive(nn.Module):
    """The recursive network of Socher et al. (2011). It joins a node's children two at a time, from the left."""

    def __init__(self, input_size: int, hidden_size: int, only_binary: bool) -> None:
        self.word = nn.Linear(input_size, hidden_size)
        self.pair = nn.RecursiveCell(hidden_size)
        self.only_child = None if only_binary else nn.Linear(hidden_size, hidden_size)

    def leaf(self, x: Tensor) -> State:
        return (plait.tanh(self.word(x)),)

    def branch(self, children: list[State]) -> State:
        vectors = [h for (h,) in children]
        if len(vectors) == 1 and self.only_child is not None:
            return (plait.tanh(self.only_child(vectors[0])),)
        return (functools.reduce(self.pair, vectors),)


class TreeReader(Reader[Tree]):
    def read(self, source: Source) -> Iterable[Tree]:
        return read_trees(source, encoding=self.options.encoding)

    def convert(self, items: Iterable[Any]) -> Iterable[Tree]:
        return map(_as_tree, items)

    def labels(self, example: Tree) -> Iterable[tuple[str, bool]]:
        return ((node.label, composed(node.label) in self.task.label_ids) for node in example.nodes())


class TreeMetric(Metric[Tree]):
    def count_group(self, examples: list[Tree]) -> Iterable[Counts]:
        return map(self.counts, examples, self.task.run(examples))

    def counts(self, example: Tree, answer: Array) -> Counts:
        """`answer` is the logits of each node."""
        found = zip(example.nodes(), self.task.likeliest(answer), strict=True)
        hits = [composed(node.label) == label for node, label in found]
        counts = {"roots": 1, "right roots": hits[-1], "nodes": len(hits), "right nodes": sum(hits)}
        sides = [_POLARITY.get(label) for label in self.task.labels]
        if None not in sides and {-1, 1} <= set(sides) and (side := _POLARITY.get(example.label)):
            leaning = np.exp(answer[-1] - answer[-1].max()) @ np.array(sides)  # P(3) + P(4) - P(0) - P(1), scaled.
            counts |= {"sides": 1, "right sides": bool(leaning > 0) == (side > 0)}
        return counts

    def scores(self, counts: Counter[Any]) -> Scores:
        counted = {"root_accuracy": "roots", "node_accuracy": "nodes", "binary_accuracy": "sides"}
        return {name: 100 * counts[f"right {key}"] / counts[key] for name, key in counted.items() if counts[key]}

    def quality(self, scores: Mapping[str, float]) -> float:
        return scores["root_accuracy"] + scores["node_accuracy"]


class Trees(WordTask[Tree]):
    """Label every node of a bracketed tree."""

    name = "trees"
    reader_type = TreeReader
    metric_type = TreeMetric
    settings_type = TreeSettings
    settings: TreeSettings

    def __init__(self, settings: TreeSettings, config: dict[str, Any]) -> None:
        super().__init__(settings, config)
        self.labels: list[str] = config["labels"]
        self.label_ids = {label: i for i, label in enumerate(self.labels)}
        encoder = TreeLSTM if settings.arch == "treelstm" else Recursive

        self.words = WordEmbedding(config["words"], settings.embedding_size, settings.word_dropout)
        self.encoder = encoder(self.words.size, settings.hidden_size, config["only_binary"])
        self.dropout = nn.Dropout(settings.dropout)
        self.classifier = nn.Linear(settings.hidden_size, len(self.labels))

    @classmethod
    def create(cls, settings: TreeSettings, examples: Sequence[Tree], vectors: WordVectors | None) -> Self:
        nodes = [node for tree in examples for node in tree.nodes()]
        config = {
            "labels": sorted({composed(node.label) for node in nodes}),
            "words": WordEmbedding.gather((node.word for node in nodes if node.word), vectors),
            "only_binary": all(len(node.children) in (0, 2) for node in nodes),
        }
        return cls(settings, config).starting_from(vectors)

    def grown_config(self, examples: Sequence[Tree]) -> dict[str, Any]:
        nodes = [node for tree in examples for node in tree.nodes()]
        return dict(self.config) | {
            "labels": extended(self.labels, sorted({composed(node.label) for node in nodes})),
            "words": WordEmbedding.grown(self.config["words"], (node.word for node in nodes if node.word)),
            "only_binary": self.config["only_binary"] and all(len(node.children) in (0, 2) for node in nodes),
        }

    def labels_known(self) -> list[Any]:
        return list(self.labels)

    def describe(self) -> str:
        return f"{len(self.labels):,} labels, {self.words.describe()}"

    def size(self, example: Tree) -> int:
        return len(example.nodes())

    def logits(self, tree: Tree, random: np.random.Generator | None = None) -> Tensor:
        """`[nodes, labels]`, in the order of `tree.nodes()`."""
        vectors = []

        def encode(node: Tree, children: list[State]) -> State:
            if node.word is None:
                state = self.encoder.branch(children)
            else:
                state = self.encoder.leaf(self.dropout(self.words(node.word, random)))
            vectors.append(state[0])
            return state

        tree.fold(encode)
        return self.classifier(self.dropout(plait.stack(vectors)))

    def loss(self, tree: Tree, random: np.random.Generator) -> Tensor:
        labels = [self.label_ids[composed(node.label)] for node in tree.nodes()]
        return plait.cross_entropy(self.logits(tree, random), labels, label_smoothing=self.settings.target_noise)

    def predict(self, inputs: Sequence[Tree], options: TreeSettings) -> list[Tree]:
        return list(map(_relabelled, inputs, map(self.likeliest, self.run(inputs))))

    def records(self, inputs: Sequence[Tree], options: TreeSettings) -> list[dict[str, Any]]:
        """The `label` and the `confidence` are the root's."""
        records = []
        for tree, logits in zip(inputs, self.run(inputs), strict=True):
            labels, confidence = self.likeliest(logits), 1 / float(np.exp(logits[-1] - logits[-1].max()).sum())
            records.append({"label": labels[-1], "confidence": confidence, "tree": str(_relabelled(tree, labels))})
        return records

    def run(self, trees: Sequence[Tree]) -> list[Array]:
        logits = [self.logits(tree) for tree in trees]  # All are written before any is asked for, so they batch.
        return [tensor.numpy() for tensor in logits]

    def likeliest(self, logits: Array) -> list[str]:
        return [self.labels[i] for i in logits.argmax(axis=1)]


def _as_tree(item: object) -> Tree:
    if isinstance(item, Tree):
        return item
    if isinstance(item, str):
        return Tree.parse(item)
    raise InputError(f"expected a plait.formats.Tree or its brackets as text, but found a {type(item).__name__}")


def _relabelled(tree: Tree, labels: Iterable[str]) -> Tree:
    """The tree with these labels, in the order of `tree.nodes()`."""
    remaining = iter(labels)
    return tree.fold(lambda node, children: Tree(next(remaining), tuple(children), node.word))
