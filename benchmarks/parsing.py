"""Prediction speed on one core: a `parse` model beside spaCy's CPU pipeline with the same components.

    python benchmarks/parsing.py MODEL TRAIN.conllu TEST.conllu

spaCy's pipeline is its default for efficiency: a tagger, morphologizer, trainable lemmatizer and parser. It is trained
on TRAIN for only a few hundred steps, since its speed depends on its sizes and labels and not on its weights.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

os.environ |= dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "BLIS_NUM_THREADS"], "1")

import spacy
from spacy.tokens import Doc

import plait
from plait.formats import read_conllu
from plait.tasks._builtin.parse.text import paragraphs_of, text_of


def train_spacy(treebank: Path, language: str, folder: Path) -> None:
    def run(command: str) -> None:
        subprocess.run([sys.executable, "-m", "spacy", *command.split()], cwd=folder, check=True, stdout=sys.stderr)

    folder.mkdir(parents=True, exist_ok=True)
    sentences = list(map(str, read_conllu(treebank)))
    for name, part in ("train", sentences), ("dev", sentences[:100]):
        (folder / f"{name}.conllu").write_text("".join(part), encoding="utf-8")
        run(f"convert {name}.conllu . --n-sents 10")
    run(f"init config spacy.cfg --force -l {language} -p tagger,morphologizer,trainable_lemmatizer,parser")
    run("train spacy.cfg -o . --paths.train train.spacy --paths.dev dev.spacy --training.max_steps 400")


def seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in "model", "train", "test":
        parser.add_argument(name, type=Path)
    parser.add_argument("--language", default="en", help="spaCy's code for it, which chooses its tokenizer")
    parser.add_argument("--spacy", type=Path, help="a folder in which to keep spaCy's pipeline between runs")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.spacy or Path(scratch)
        if not (folder / "model-last").exists():
            train_spacy(arguments.train, arguments.language, folder)
        theirs = spacy.load(folder / "model-last")
    plait.set_threads(1)
    ours = plait.load(arguments.model)

    gold = list(read_conllu(arguments.test))
    texts = list(map(text_of, paragraphs_of(gold)))
    forms = [[word.form for word in sentence] for sentence in gold]
    jobs = {
        "raw text": (lambda: ours.predict(texts), lambda: list(theirs.pipe(texts))),
        "gold words": (lambda: ours.predict(forms), lambda: list(theirs.pipe(Doc(theirs.vocab, f) for f in forms))),
    }
    print(f"{'words a second':<16}{'plait':>8}{'spaCy':>8}{'ratio':>8}")
    for name, pair in jobs.items():
        rounds = [list(map(seconds, pair)) for _ in range(arguments.rounds)]  # They take turns, so both meet any noise.
        plaits, spacys = (sum(map(len, forms)) / statistics.median(times) for times in zip(*rounds, strict=True))
        print(f"{name:<16}{plaits:>8,.0f}{spacys:>8,.0f}{plaits / spacys:>8.2f}")


if __name__ == "__main__":
    main()
