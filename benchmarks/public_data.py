"""Turns the public data sets that no task reads as they are published into tables, under `made/`."""

import csv
import gzip
import random
import shutil
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

from plait.formats import Tree, read_trees

EXAMPLES = Path(__file__).parents[1] / "examples"


def example(script: str, *arguments: Path) -> None:
    subprocess.run([sys.executable, EXAMPLES / script, *arguments], check=True)


def write_texts(path: Path, rows: Iterable[tuple[str, str]]) -> None:
    path.write_text("".join(f"{label}\t{text}\n" for label, text in [("label", "text"), *rows]), encoding="utf-8")


def sentence(tree: Tree) -> str:
    return " ".join(node.word for node in tree.nodes() if node.word)


def sst(data: Path, folder: Path) -> None:
    """Whole sentences. With two classes, the neutral ones are left out."""
    for split in "train", "dev", "test":
        rows = [(tree.label, sentence(tree)) for tree in read_trees(data / "sst" / f"{split}.txt")]
        write_texts(folder / f"5-{split}.tsv", rows)
        polar = [("positive" if label > "2" else "negative", text) for label, text in rows if label != "2"]
        write_texts(folder / f"2-{split}.tsv", polar)


def trec(data: Path, folder: Path) -> None:
    """The six coarse classes."""
    for split, name in ("train", "train_5500.label"), ("test", "TREC_10.label"):
        lines = (data / "trec" / name).read_text(encoding="latin-1").strip().split("\n")
        write_texts(folder / f"{split}.tsv", [(line.partition(":")[0], line.partition(" ")[2]) for line in lines])


def abalone(data: Path, folder: Path) -> None:
    lines = (data / "tabular" / "abalone.csv").read_text().splitlines(keepends=True)
    (folder / "first.csv").write_text("".join(lines[:3_133]))
    (folder / "last.csv").write_text("".join(lines[3_133:]))


def inflection(data: Path, folder: Path) -> None:
    for language in "german", "finnish", "turkish":
        for split, name in ("train", "train-high"), ("dev", "dev"), ("test", "uncovered-test"):
            example("inflection.py", data / "inflection" / f"{language}-{name}", folder / f"{language}-{split}.tsv")


def banking(data: Path, folder: Path) -> None:
    """Five examples of each class, drawn at random."""
    with gzip.open(data / "banking" / "train.csv.gz", "rt", encoding="utf-8", newline="") as file:
        _, *rows = csv.reader(file)
    random.Random(0).shuffle(rows)
    texts = defaultdict(list)
    for text, label in rows:
        texts[label].append(text)
    with open(folder / "five.csv", "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("text", "category"), *((text, own) for own in texts for text in texts[own][:5])])


MAKERS: dict[str, Callable[[Path, Path], None]] = {
    "sst": sst,
    "trec": trec,
    "abalone": abalone,
    "inflection": inflection,
    "banking": banking,
    "insects": lambda data, folder: shutil.unpack_archive(data / "insects" / "images.tar.gz", folder, filter="data"),
    "digits": lambda data, folder: example("spoken_digits.py", data / "fsdd" / "recordings.tar.gz", folder),
    "emoji": lambda data, folder: example("emoji.py", data / "captions", folder),
}


def prepare(data: Path, folder: Path, command: str) -> None:
    """Gives `folder` a link to each data set, and makes the tables that `command` names."""
    folder.mkdir(parents=True, exist_ok=True)
    for source in data.iterdir():
        if not (link := folder / source.name).exists():
            link.symlink_to(source.resolve())
    for name, make in MAKERS.items():
        if f"made/{name}/" in command and not (made := folder / "made" / name).exists():
            made.mkdir(parents=True)
            make(data, made)
