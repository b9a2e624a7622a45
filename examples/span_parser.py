"""A constituency parser: a BiLSTM scores every span and label, and a CRF over trees puts them together.

python examples/span_parser.py sst/train.txt

It reads bracketed trees, holds out every tenth, and gives the F1 of the brackets that it finds for those.
"""

import argparse
import random
from collections import Counter

import plait
from plait import Tensor, nn, optim
from plait.formats import Tree, read_trees
from plait.structured import CKY

Spans = dict[tuple[int, int], str]  # the label of each (start, stop)


def words_and_spans(tree: Tree) -> tuple[list[str], Spans]:
    """The tree is made binary: extra spans get the label "", and a chain of only children keeps its top label."""
    words, spans = [], {}

    def visit(node: Tree, children: list[tuple[int, int]]) -> tuple[int, int]:
        if node.word:
            words.append(node.word.lower())
        start = children[0][0] if children else len(words) - 1
        spans.update({(start, stop): "" for _, stop in children[1:]})
        spans[start, len(words)] = node.label
        return start, len(words)

    tree.fold(visit)
    return words, spans


class SpanParser(nn.Module):
    def __init__(self, words: list[str], labels: list[str], size: int = 64) -> None:
        self.word_ids = {word: i for i, word in enumerate(words, 2)}  # 0 is unknown, and 1 an end of the sentence
        self.labels = labels
        self.embed = nn.Embedding(len(words) + 2, size)
        self.encode = nn.LSTM(size, size, bidirectional=True)
        self.as_start, self.as_stop = nn.Linear(4 * size, size), nn.Linear(4 * size, size)
        self.label = nn.Linear(size, len(labels))

    def __call__(self, words: list[str]) -> CKY:
        states, _ = self.encode(self.embed([1, *(self.word_ids.get(word, 0) for word in words), 1]))
        return CKY(self.score_spans(states))

    @plait.block
    def score_spans(self, states: Tensor) -> Tensor:
        gaps = plait.concat([states[:-1], states[1:]], axis=1)  # A gap is known by the words on its two sides.
        return self.label(plait.relu(self.as_start(gaps)[:, None] + self.as_stop(gaps)))  # [start, stop, label]

    def loss(self, words: list[str], spans: Spans) -> Tensor:
        return -self(words).log_prob([(*span, self.labels.index(label)) for span, label in spans.items()])

    def parse(self, words: list[str]) -> Spans:
        return {(start, stop): self.labels[label] for start, stop, label in self(words).argmax()}


def brackets(trees: list[Spans]) -> set[tuple[int, int, int]]:
    """Those of two words or more, but for the extra ones."""
    return {(i, a, b) for i, spans in enumerate(trees) for (a, b), label in spans.items() if label and b > a + 1}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("trees")
    parser.add_argument("--epochs", type=int, default=3)
    arguments = parser.parse_args()

    train = list(map(words_and_spans, read_trees(arguments.trees)))
    labels = sorted({label for _, spans in train for label in spans.values()})
    sentences, gold = zip(*train[::10], strict=True)
    del train[::10]
    counts = Counter(word for words, _ in train for word in words)

    random.seed(0)
    plait.seed(0)
    model = SpanParser([word for word in counts if counts[word] > 1], labels)
    optimizer = optim.Adam(model.parameters(), lr=0.005)
    for epoch in range(1, arguments.epochs + 1):
        random.shuffle(train)
        for first in range(0, len(train), 16):
            plait.add_n([model.loss(words, spans) for words, spans in train[first : first + 16]]).backward()
            optimizer.step()
        with plait.no_grad():
            found, right = brackets(plait.map(model.parse, sentences)), brackets(gold)
        print(f"epoch {epoch}: F1 {2 * len(found & right) / (len(found) + len(right)):.3f}")


if __name__ == "__main__":
    main()
