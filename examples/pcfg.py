"""A neural PCFG (Kim, Dyer and Rush, 2019): a grammar that is learnt from plain text, by the inside algorithm.

python examples/pcfg.py ptb/train.txt.gz

It reads a sentence a line, keeps the short ones and holds out every tenth. It gives their perplexity and a few trees.
"""

import argparse
import math
import random
from collections import Counter

import numpy as np
from xopen import xopen

import plait
from plait import Tensor, nn, optim
from plait.structured import CKY

PHRASES, TAGS = 10, 20  # The symbols are the phrases and then the tags.
LONGEST = 15  # words


@plait.block
def widen(starting: Tensor, ending: Tensor, rules: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """From the spans of one width to those of the next. The chart is two stacks of `[splits, spans, symbols]`: under
    each span, the inside probabilities of those that start where it does, and of those that end where it does."""
    left, right = starting[:, :-1], ending[:, 1:]
    children = plait.einsum("ksb,ksc->sbc", left, right).reshape(-1, rules.shape[1])
    phrases = children @ rules.T * weights[:, None]
    inside = plait.concat([phrases, plait.zeros(phrases.shape[0], TAGS)], axis=1)[None]
    return plait.concat([left, inside]), plait.concat([inside, right])


class Grammar(nn.Module):
    def __init__(self, words: int, size: int = 64) -> None:
        self.root, self.phrases, self.tags = (nn.Embedding(count, size).weight for count in (1, PHRASES, TAGS))
        self.to_phrase, self.to_word = nn.MLP([size, size, PHRASES]), nn.MLP([size, size, words])
        self.to_children = nn.Linear(size, (PHRASES + TAGS) ** 2)

    def log_prob(self, sentence: list[int], weights: list[Tensor] | None = None) -> Tensor:
        """What depends on parameters alone, as the rules do, is computed once for the batch."""
        roots = plait.softmax(self.to_phrase(self.root))
        rules = plait.softmax(self.to_children(self.phrases))
        tags = plait.softmax(self.to_word(self.tags)).T[sentence]
        scales = tags.mean(axis=1, keepdims=True)  # Taken out of each word, so that nothing underflows.
        starting = ending = plait.concat([plait.zeros(len(sentence), PHRASES), tags / scales], axis=1)[None]
        for weight in weights or [np.ones(spans) for spans in range(len(sentence) - 1, 0, -1)]:
            starting, ending = widen(starting, ending, rules, weight)
        return plait.log((roots * ending[0, :, :PHRASES]).sum()) + plait.log(scales).sum()

    def parse(self, sentence: list[int]) -> list[tuple[int, int]]:
        """The tree with the most expected brackets. A span's probability is the gradient of a weight on it."""
        weights = [plait.tensor(np.ones(spans), requires_grad=True) for spans in range(len(sentence) - 1, 0, -1)]
        marginals = plait.grad(self.log_prob(sentence, weights), weights)
        return CKY(sum(np.diag(spans.numpy(), width) for width, spans in enumerate(marginals, 2))).argmax()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("text")
    parser.add_argument("--epochs", type=int, default=5)
    arguments = parser.parse_args()

    with xopen(arguments.text, encoding="utf-8") as lines:
        sentences = [words for words in map(str.split, lines) if 2 <= len(words) <= LONGEST]
    counts = Counter(word for words in sentences for word in words)
    ids = {word: i for i, (word, _) in enumerate(counts.most_common(3000), 1)}  # 0 is any other word
    train = [[ids.get(word, 0) for word in words] for words in sentences]
    held_out = train[::10]
    del train[::10]

    random.seed(0)
    plait.seed(0)
    grammar = Grammar(len(ids) + 1)
    optimizer = optim.Adam(grammar.parameters(), lr=0.003)
    for epoch in range(1, arguments.epochs + 1):
        random.shuffle(train)
        for first in range(0, len(train), 16):
            (-plait.add_n(map(grammar.log_prob, train[first : first + 16]))).backward()
            optimizer.step()
        with plait.no_grad():
            log_prob = plait.add_n(map(grammar.log_prob, held_out)).item()
        print(f"epoch {epoch}: perplexity {math.exp(-log_prob / sum(map(len, held_out))):.1f}")

    for words, sentence in zip(sentences[::10], held_out[:5], strict=False):
        for start, stop in grammar.parse(sentence):
            if stop > start + 1:
                words[start] = "(" + words[start]
                words[stop - 1] += ")"
        print(*words)


if __name__ == "__main__":
    main()
