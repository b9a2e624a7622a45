"""Language models and word vectors: beside gensim and KenLM, on shuffled words, and on a large generated corpus.

python benchmarks/language.py gensim TEXT PAIRS... [--arch A] [--threads N] [--epochs N]   # speed and similarity
python benchmarks/language.py kenlm MODEL TEXT      # the largest difference between two scores of a line
python benchmarks/language.py shuffles MODEL TEXT   # the share of lines that score above their own shuffled words
python benchmarks/language.py corpus WORDS > big.txt
"""

import argparse
import random
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

import plait
from plait.formats._lines import read_lines

SEEDS = 5


def beside_gensim(text: str, pairs: list[str], arch: str, threads: int, epochs: int) -> None:
    """From an uncompressed file to vectors. gensim runs from `corpus_file`, its faster way, and scores both."""
    from gensim.models import KeyedVectors, Word2Vec

    rate = 0.025 if arch == "skipgram" else 0.05

    def ours(seed: int) -> KeyedVectors:
        words, vectors = plait.train(
            "vectors", text, arch=arch, epochs=epochs, threads=threads, seed=seed
        ).word_vectors()
        keyed = KeyedVectors(vectors.shape[1])
        keyed.add_vectors(words, vectors)
        return keyed

    def theirs(seed: int) -> KeyedVectors:
        return Word2Vec(
            corpus_file=text, sg=arch == "skipgram", alpha=rate, epochs=epochs, workers=threads, seed=seed
        ).wv

    words = epochs * sum(len(line.split()) for _, line in read_lines(text, "utf-8"))
    results: dict[str, list[list[float]]] = {"plait": [], "gensim": []}
    for seed in range(SEEDS):
        for rows, train in zip(results.values(), (ours, theirs), strict=True):
            start = time.perf_counter()
            vectors = train(seed)
            speed = words / (time.perf_counter() - start) / 1e6
            rows.append([speed, *(vectors.evaluate_word_pairs(path)[1][0] for path in pairs)])
    print(f"{'':<8}{'million words/s':>20}" + "".join(f"{Path(path).stem:>20}" for path in pairs))
    for name, rows in results.items():
        figures = (
            f"{statistics.mean(column):.3f} ± {statistics.stdev(column):.3f}" for column in zip(*rows, strict=True)
        )
        print(f"{name:<8}" + "".join(f"{figure:>20}" for figure in figures))


def beside_kenlm(model: str, text: str) -> None:
    import kenlm

    ours, lines = plait.load(model), [line for _, line in read_lines(text, "utf-8")]
    with tempfile.TemporaryDirectory() as folder:
        ours.export(f"{folder}/lm.arpa")
        theirs = list(map(kenlm.Model(f"{folder}/lm.arpa").score, lines))
    difference = np.abs(np.subtract(ours.predict(lines, kenlm=True), theirs)).max()
    print(f"{len(lines):,} lines; log10 probabilities differ by at most {difference:.1e}")


def shuffles(model: str, text: str) -> None:
    lines = [words for _, line in read_lines(text, "utf-8") if len(set(words := line.split())) > 1]
    shuffled, draw, scorer = [list(words) for words in lines], random.Random(0), plait.load(model)
    for words, original in zip(shuffled, lines, strict=True):
        while words == original:
            draw.shuffle(words)
    print(f"{np.greater(scorer.predict(lines), scorer.predict(shuffled)).mean():.1%} of {len(lines):,} lines")


def corpus(words: int) -> None:
    """Lines of about 20 words, each drawn alone from 200,000 by Zipf's law. So few n-grams repeat: the worst case."""
    draw, shares = np.random.default_rng(0), np.cumsum(1 / np.arange(1, 200_001))
    while words > 0:
        length = min(words, int(draw.integers(1, 40)))
        print(" ".join(f"w{rank}" for rank in shares.searchsorted(draw.random(length) * shares[-1]).tolist()))
        words -= length


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    command = commands.add_parser("gensim")
    command.add_argument("text")
    command.add_argument("pairs", nargs="+")
    command.add_argument("--arch", choices=["skipgram", "cbow"], default="skipgram")
    command.add_argument("--threads", type=int, default=2)
    command.add_argument("--epochs", type=int, default=5)
    command.set_defaults(run=beside_gensim)
    for name, benchmark in ("kenlm", beside_kenlm), ("shuffles", shuffles):
        command = commands.add_parser(name)
        command.add_argument("model")
        command.add_argument("text")
        command.set_defaults(run=benchmark)
    command = commands.add_parser("corpus")
    command.add_argument("words", type=int)
    command.set_defaults(run=corpus)
    chosen = vars(parser.parse_args())
    chosen.pop("run")(**chosen)


if __name__ == "__main__":
    main()
