"""A graph network over dependency trees: each word hears from its head and its dependents, and names its relation.

python examples/graph_network.py ud-english-ewt/train.conllu.gz

It reads CoNLL-U, holds out every tenth sentence, and gives the accuracy on those. With --layers 0 a word hears
nothing, which shows what the tree is worth.
"""

import argparse
import random
from collections import Counter

import plait
from plait import Tensor, nn, optim
from plait.formats import Sentence, read_conllu


class GraphLayer(nn.Module):
    """One round of messages along the arcs, with weights for each direction (Marcheggiani and Titov, 2017)."""

    def __init__(self, size: int) -> None:
        self.downward, self.upward, self.own = (nn.Linear(size, size) for _ in range(3))
        self.norm = nn.LayerNorm(size)

    @plait.block
    def __call__(self, nodes: Tensor, heads: list[int]) -> Tensor:
        from_head = self.downward(nodes[heads])
        from_dependents = plait.scatter_add(plait.zeros(nodes.shape), 0, heads, self.upward(nodes))
        return self.norm(nodes + plait.relu(self.own(nodes) + from_head + from_dependents))


class RelationLabeller(nn.Module):
    def __init__(self, words: list[str], relations: list[str], layers: int, size: int = 64) -> None:
        self.word_ids = {word: i for i, word in enumerate(words, 2)}  # 0 is unknown, and 1 the root
        self.relations = relations
        self.embed_word, self.embed_side = nn.Embedding(len(words) + 2, size), nn.Embedding(2, size)
        self.layers = [GraphLayer(size) for _ in range(layers)]
        self.label = nn.Linear(size, len(relations))

    def __call__(self, sentence: Sentence) -> Tensor:
        """`[words, relations]`. Node 0 is the root, and is its own head."""
        words = [1, *(self.word_ids.get(word.form.lower(), 0) for word in sentence)]
        heads = [0, *(word.head for word in sentence)]
        follows_head = [int(node > head) for node, head in enumerate(heads)]
        nodes = self.embed_word(words) + self.embed_side(follows_head)
        for layer in self.layers:
            nodes = layer(nodes, heads)
        return self.label(nodes[1:])

    def gold(self, sentence: Sentence) -> list[int]:
        return [self.relations.index(word.deprel) for word in sentence]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("treebank")
    parser.add_argument("--layers", type=int, default=2)
    parser.add_argument("--epochs", type=int, default=3)
    arguments = parser.parse_args()

    train = list(read_conllu(arguments.treebank))
    relations = sorted({word.deprel for sentence in train for word in sentence})
    held_out = train[::10]
    del train[::10]
    counts = Counter(word.form.lower() for sentence in train for word in sentence)

    random.seed(0)
    plait.seed(0)
    model = RelationLabeller([word for word in counts if counts[word] > 1], relations, arguments.layers)
    optimizer = optim.Adam(model.parameters(), lr=0.005)
    for epoch in range(1, arguments.epochs + 1):
        random.shuffle(train)
        for first in range(0, len(train), 32):
            batch = train[first : first + 32]
            plait.add_n([plait.cross_entropy(model(sentence), model.gold(sentence)) for sentence in batch]).backward()
            optimizer.step()
        with plait.no_grad():
            right = plait.concat([model(sentence).argmax(axis=1) == model.gold(sentence) for sentence in held_out])
        print(f"epoch {epoch}: accuracy {right.mean():.3f}")


if __name__ == "__main__":
    main()
