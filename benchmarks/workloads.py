"""The data of each workload, as integer ids: read from the user's files, or generated with the same shapes."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from xopen import xopen

from plait import formats

SHIFT, LEFT, RIGHT = range(3)
TAGS, LETTERS, GRADES = 17, 128, 5


class Tree(NamedTuple):
    label: int
    word: int | None
    children: tuple["Tree", ...]


class Sentence(NamedTuple):
    words: list[int]
    spellings: list[list[int]]
    tags: list[int]
    actions: list[int] | None  # of the arc-standard system, if it can build the tree


@dataclass(frozen=True)
class Network:
    """What a toolkit needs to build a workload's network."""

    words: int
    scale: float

    def sizes(self, *usual: int) -> list[int]:
        return [max(1, round(size * self.scale)) for size in usual]


Step = Callable[[Any], float]  # trains on a batch, and gives its summed loss
Examples = tuple[list[Any], int]  # with the size of the vocabulary


def numbering() -> dict[str, int]:
    return defaultdict(count().__next__)


def random_words(random: np.random.Generator, length: int, vocabulary: int) -> list[int]:
    """By Zipf's law."""
    return (vocabulary ** random.random(length) - 1).astype(int).tolist()


def trees(path: Path | None, wanted: int) -> Examples:
    if path:
        ids = numbering()

        def convert(node: formats.Tree, children: list[Tree]) -> Tree:
            return Tree(int(node.label), None if children else ids[str(node.word)], tuple(children))

        return [tree.fold(convert) for tree in formats.read_trees(path)], len(ids)
    random, vocabulary = np.random.default_rng(0), 18_000

    def grow(length: int) -> Tree:
        label = int(random.integers(GRADES))
        if length == 1:
            return Tree(label, *random_words(random, 1, vocabulary), ())
        left = 1 + int((length - 1) * random.beta(0.5, 0.9))  # trees of English lean to the right
        return Tree(label, None, (grow(left), grow(length - left)))

    return [grow(2 + int(random.gamma(4, 4.4))) for _ in range(wanted)], vocabulary


def labelled_sentences(path: Path | None, wanted: int) -> Examples:
    def words(tree: Tree) -> list[int]:
        return [tree.word] if tree.word is not None else [word for child in tree.children for word in words(child)]

    examples, vocabulary = trees(path, wanted)
    return [(words(tree), tree.label) for tree in examples], vocabulary


def oracle(heads: list[int]) -> list[int] | None:
    """`heads` are positions from 0, and -1 for the root."""
    stack: list[int] = []
    actions = []
    for word in range(len(heads)):
        stack.append(word)
        actions.append(SHIFT)
        while len(stack) > 1:
            below, top = stack[-2:]
            if heads[below] != top and (heads[top] != below or top in heads[word + 1 :]):
                break
            actions.append(LEFT if heads[below] == top else RIGHT)
            del stack[-2 if heads[below] == top else -1]
    return actions if len(stack) == 1 else None


def conllu_sentences(path: Path) -> Iterator[list[list[str]]]:
    with xopen(path, encoding="utf-8-sig") as file:
        for block in file.read().split("\n\n"):
            if rows := [row for line in block.split("\n") if (row := line.split("\t"))[0].isdigit()]:
                yield rows


def sentences(path: Path | None, wanted: int) -> Examples:
    if path:
        words, tags = numbering(), numbering()
        return [
            Sentence(
                [words[row[1]] for row in rows],
                [[ord(letter) % LETTERS for letter in row[1][:20]] for row in rows],
                [tags[row[3]] % TAGS for row in rows],
                oracle([int(row[6]) - 1 for row in rows]),
            )
            for rows in conllu_sentences(path)
        ], len(words)
    random, vocabulary = np.random.default_rng(0), 20_000

    def invent(length: int) -> Sentence:
        actions, depth = [], 0
        for left in reversed(range(length)):
            reductions = min(depth, random.geometric(0.5) - 1) if left else depth
            actions += [SHIFT, *random.choice([LEFT, RIGHT], reductions).tolist()]
            depth += 1 - reductions
        spellings = [random_words(random, 1 + min(int(random.gamma(2, 1.8)), 19), LETTERS) for _ in range(length)]
        tags = random.integers(TAGS, size=length).tolist()
        return Sentence(random_words(random, length, vocabulary), spellings, tags, actions)

    return [invent(1 + int(random.gamma(1.8, 8.8))) for _ in range(wanted)], vocabulary


def parses(path: Path | None, wanted: int) -> Examples:
    examples, vocabulary = sentences(path, wanted)
    return [sentence for sentence in examples if sentence.actions], vocabulary


def passages(path: Path | None, wanted: int) -> Examples:
    """Each has 35 words and the next one."""
    if path:
        words = numbering()
        with xopen(path, encoding="utf-8-sig") as file:
            ids, vocabulary = [words[word] for line in file for word in [*line.split(), "\n"]], len(words)
    else:
        ids, vocabulary = random_words(np.random.default_rng(0), 35 * wanted + 1, 10_000), 10_000
    return [np.array(ids[start : start + 36]) for start in range(0, len(ids) - 35, 35)], vocabulary


def digits(folder: Path | None, wanted: int) -> Examples:
    """Images of 28 x 28 from 0 to 1, with their labels."""
    if folder:
        with xopen(folder / "train-images-idx3-ubyte.gz", "rb") as file:
            pixels = np.frombuffer(file.read(16 + 784 * wanted), np.uint8, offset=16)
        with xopen(folder / "train-labels-idx1-ubyte.gz", "rb") as file:
            labels = np.frombuffer(file.read(8 + wanted), np.uint8, offset=8)
    else:
        random = np.random.default_rng(0)
        pixels, labels = random.integers(-1000, 256, 784 * wanted).clip(0), random.integers(10, size=wanted)
    return list(zip((pixels / 255).astype(np.float32).reshape(-1, 28, 28), labels.tolist(), strict=True)), 0


class Workload(NamedTuple):
    examples: Callable[[Path | None, int], Examples]
    source: str  # the option that names its data
    batch_size: int

    def batches(self, path: Path | None, batch_size: int) -> tuple[list[Any], int]:
        """The same for every toolkit."""
        wanted = batch_size * max(24, 256 // batch_size)
        examples, vocabulary = self.examples(path, wanted)
        shuffled = (examples[i] for i in np.random.default_rng(0).permutation(len(examples)))
        batches: list[Any] = [
            list(islice(shuffled, batch_size)) for _ in range(min(wanted, len(examples)) // batch_size)
        ]
        if self.examples is digits:
            batches = [tuple(map(np.array, zip(*batch, strict=True))) for batch in batches]
        return batches, vocabulary


WORKLOADS = {
    "treelstm": Workload(trees, "trees", 32),
    "treelstm-online": Workload(trees, "trees", 1),
    "tagger": Workload(sentences, "treebank", 32),
    "cell": Workload(sentences, "treebank", 32),
    "cell-plain": Workload(sentences, "treebank", 32),
    "stacklstm": Workload(parses, "treebank", 32),
    "lm": Workload(passages, "text", 20),
    "textcnn": Workload(labelled_sentences, "trees", 50),
    "mlp": Workload(digits, "mnist", 64),
    "cnn": Workload(digits, "mnist", 64),
}
