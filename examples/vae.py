"""A variational autoencoder of sentences (Bowman and others, 2016).

python examples/vae.py ptb/train.txt.gz

It reads a sentence a line, keeps the short ones, and holds out every tenth. For those it gives a bound on the
perplexity, and the nats that a sentence's code carries. Then it walks from one sentence's code to another's.
"""

import argparse
import math
import random
from collections import Counter

from xopen import xopen

import plait
from plait import Tensor, nn, optim

END, UNKNOWN = 0, 1
LONGEST = 12  # words
FREE_NATS = 8.0  # The code may carry this much at no cost, or the decoder would learn to ignore it.


class SentenceVAE(nn.Module):
    def __init__(self, words: int, size: int = 128, code_size: int = 16) -> None:
        self.embed = nn.Embedding(words, size)
        self.encoder, self.decoder = nn.GRU(size, size), nn.GRU(size, size)
        self.to_posterior, self.from_code = nn.Linear(size, 2 * code_size), nn.Linear(code_size, size)
        self.to_word = nn.Linear(size, words)

    def posterior(self, sentence: list[int]) -> tuple[Tensor, ...]:
        """The mean and the log variance of the sentence's code."""
        states, _ = self.encoder(self.embed(sentence))
        return plait.chunk(self.to_posterior(states.mean(axis=0)), 2)

    def next_words(self, code: Tensor, prefix: list[int]) -> Tensor:
        """The logits of the first word, and of that after each word of the prefix."""
        states, _ = self.decoder(self.embed([END, *prefix]) + self.from_code(code))
        return self.to_word(states)

    def costs(self, sentence: list[int]) -> tuple[Tensor, Tensor]:
        """The nats to spell the sentence from a code that is drawn for it, and the code's divergence from the prior."""
        mean, log_variance = self.posterior(sentence)
        code = mean + plait.exp(log_variance / 2) * plait.randn(mean.shape)
        divergence = (mean**2 + plait.exp(log_variance) - log_variance - 1).sum() / 2
        return plait.cross_entropy(self.next_words(code, sentence), [*sentence, END]), divergence

    def decode(self, code: Tensor) -> list[int]:
        sentence: list[int] = []
        while len(sentence) < LONGEST and (word := self.next_words(code, sentence)[-1].argmax().item()) != END:
            sentence.append(word)
        return sentence


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("text")
    parser.add_argument("--epochs", type=int, default=5)
    arguments = parser.parse_args()

    with xopen(arguments.text, encoding="utf-8") as lines:
        sentences = [words for words in map(str.split, lines) if 0 < len(words) <= LONGEST]
    counts = Counter(word for words in sentences for word in words)
    vocabulary = ["</s>", "?", *(word for word, _ in counts.most_common(3000))]
    ids = {word: i for i, word in enumerate(vocabulary)}
    train = [[ids.get(word, UNKNOWN) for word in words] for words in sentences]
    held_out = train[::10]
    del train[::10]

    random.seed(0)
    plait.seed(0)
    model = SentenceVAE(len(vocabulary))
    optimizer = optim.Adam(model.parameters(), lr=0.003)
    for epoch in range(1, arguments.epochs + 1):
        random.shuffle(train)
        for first in range(0, len(train), 32):
            costs = map(model.costs, train[first : first + 32])
            plait.add_n([words + plait.maximum(code, FREE_NATS) for words, code in costs]).backward()
            optimizer.step()
        with plait.no_grad():
            words, code = map(plait.add_n, zip(*map(model.costs, held_out), strict=True))
        perplexity = math.exp((words + code).item() / sum(len(sentence) + 1 for sentence in held_out))
        print(f"epoch {epoch}: perplexity {perplexity:.1f}, with {code / len(held_out):.1f} nats in a code")

    with plait.no_grad():
        (start, _), (stop, _) = model.posterior(held_out[0]), model.posterior(held_out[-1])
        for sentence in plait.map(model.decode, [start + (stop - start) * step / 4 for step in range(5)]):
            print(*(vocabulary[word] for word in sentence))


if __name__ == "__main__":
    main()
