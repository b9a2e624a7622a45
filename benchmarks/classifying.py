"""The classifiers beside scikit-learn's, and cross-validation for data that has no test set.

python benchmarks/classifying.py linear TRAIN.tsv TEST.tsv      # beside TF-IDF and a linear SVM
python benchmarks/classifying.py mlp TRAIN_IMAGES TEST_IMAGES   # beside a default MLPClassifier
python benchmarks/classifying.py folds TASK DATA [KEY=VALUE]... # ten-fold cross-validation
python benchmarks/classifying.py wrong TEXTS.tsv                # how well crossvalidate finds wrong labels
"""

import argparse
import csv
import itertools
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import StratifiedKFold
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

import plait
from plait.tasks._registry import BUILT_IN

Fit = Callable[[], Callable[[], Any]]  # Trains, and returns what predicts for the test set.


def read(task: str, path: str) -> tuple[list[Any], list[str]]:
    cases = list(BUILT_IN[task].reader_type(BUILT_IN[task].settings_type()).read(path))
    inputs = [[*case.input.numbers, *case.input.categories] if task == "table" else case.input for case in cases]
    return inputs, [case.label for case in cases]


def side_by_side(fits: dict[str, Fit], labels: list[str], rounds: int) -> None:
    """They take turns, so both meet any noise."""
    results: dict[str, list[tuple[float, float, float]]] = {name: [] for name in fits}
    for _ in range(rounds):
        for name, fit in fits.items():
            start = time.perf_counter()
            predict = fit()
            trained = time.perf_counter()
            accuracy = 100 * np.mean(np.array(predict()) == labels)
            results[name].append((trained - start, time.perf_counter() - trained, accuracy))
    print(f"{'':<14}{'train, s':>12}{'predict, s':>12}{'accuracy':>12}")
    for name, rows in results.items():
        print(f"{name:<14}" + "".join(f"{statistics.median(column):>12.2f}" for column in zip(*rows, strict=True)))


def linear(train: str, test: str) -> None:
    (texts, labels), (inputs, wanted) = read("classify", train), read("classify", test)

    def ours() -> Callable[[], Any]:
        model = plait.train("classify", list(zip(texts, labels, strict=True)), arch="linear")
        return lambda: model.predict(inputs)

    def theirs() -> Callable[[], Any]:
        words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
        characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
        model = make_pipeline(make_union(words, characters), LinearSVC()).fit(texts, labels)
        return lambda: model.predict(inputs)

    side_by_side({"plait": ours, "scikit-learn": theirs}, wanted, rounds=3)


def mlp(train: str, test: str) -> None:
    (pictures, labels), (inputs, wanted) = read("image", train), read("image", test)

    def ours() -> Callable[[], Any]:
        model = plait.train("image", list(zip(pictures, labels, strict=True)), arch="mlp")
        return lambda: model.predict(inputs)

    def theirs() -> Callable[[], Any]:
        model = MLPClassifier(random_state=0).fit(np.reshape(pictures, (len(pictures), -1)) / 255, labels)
        return lambda: model.predict(np.reshape(inputs, (len(inputs), -1)) / 255)

    side_by_side({"plait": ours, "scikit-learn": theirs}, wanted, rounds=1)


def folds(task: str, data: str, *settings: str) -> None:
    inputs, labels = read(task, data)
    examples, right = list(zip(inputs, labels, strict=True)), 0
    for train, test in StratifiedKFold(10, shuffle=True, random_state=0).split(labels, labels):
        start = time.perf_counter()
        model = plait.train(task, [examples[i] for i in train], **dict(each.split("=") for each in settings))
        accuracy = model.evaluate([examples[i] for i in test])["accuracy"]
        right += round(accuracy * len(test) / 100)
        print(f"{accuracy:.2f} in {time.perf_counter() - start:.0f} s", flush=True)
    print(f"accuracy {100 * right / len(labels):.2f}")


def wrong(data: str) -> None:
    """Changes one label in twenty at random, and counts those among the first twentieth of `crossvalidate`'s rows."""
    (texts, labels), random = read("classify", data), np.random.default_rng(0)
    classes, changed = set(labels), set(random.choice(len(labels), len(labels) // 20, replace=False).tolist())
    for i in sorted(changed):
        labels[i] = random.choice(sorted(classes - {labels[i]}))
    with tempfile.TemporaryDirectory() as folder:
        noisy, ranked = Path(folder, "noisy.csv"), Path(folder, "ranked.csv")
        with noisy.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([("id", "label", "text"), *zip(itertools.count(), labels, texts, strict=False)])
        plait.crossvalidate("classify", noisy, arch="linear", output=ranked)
        with ranked.open(encoding="utf-8-sig", newline="") as file:
            found = sum(int(row["id"]) in changed for row in itertools.islice(csv.DictReader(file), len(changed)))
    print(f"{found / len(changed):.0%} of the first {len(changed):,} rows have a changed label")


def main() -> None:
    benchmarks = {benchmark.__name__: benchmark for benchmark in (linear, mlp, folds, wrong)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("arguments", nargs="+")
    chosen = parser.parse_args()
    benchmarks[chosen.benchmark](*chosen.arguments)


if __name__ == "__main__":
    main()
