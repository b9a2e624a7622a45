"""Trains and scores the models behind the docs' tables of accuracy.

python benchmarks/accuracy.py DATA parse           # every row for that task
python benchmarks/accuracy.py DATA parse/gdt tag   # one row for that task, and all for another

DATA has a folder for each public data set, as docs/measurements.md lists them.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from peak import peak_megabytes
from public_data import prepare

ENGLISH = "--encoder sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "--encoder sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
GLOVE = "--vectors glove/glove.6B.50d.top100k.txt.gz"


class Row(NamedTuple):
    """The arguments of `plait train`, and of each `plait evaluate`."""

    train: str
    tests: Sequence[str]


def treebank(name: str, options: str) -> Row:
    test = f"{name}/test.conllu.gz"
    return Row(f"parse {name}/train.conllu.gz --dev {name}/dev.conllu.gz {options}", [test, f"{test} --raw"])


def tables(task: str, stem: str, options: str = "") -> Row:
    return Row(f"{task} {stem}train.tsv --dev {stem}dev.tsv {options}", [f"{stem}test.tsv"])


def entities(options: str) -> Row:
    return Row(f"tag ner/wnut17train.conll --dev ner/emerging.dev.conll {options}", ["ner/emerging.test.annotated"])


def emotions(options: str) -> Row:
    return Row(f"classify emotions/train.tsv.gz --dev emotions/dev.tsv.gz {options}", ["emotions/test.tsv.gz"])


def sick(options: str) -> Row:
    pairs = "sick/SICK_train.txt.gz --dev sick/SICK_trial.txt.gz --text sentence_A --text sentence_B"
    return Row(f"classify {pairs} {options}", ["sick/SICK_test_annotated.txt.gz"])


def mnist(options: str) -> Row:
    return Row(f"image mnist/train-images-idx3-ubyte.gz {options}", ["mnist/t10k-images-idx3-ubyte.gz"])


def multi30k(split: str, flag: str) -> str:
    return f"multi30k/tok/{split}.lc.norm.tok.de.gz {flag} multi30k/tok/{split}.lc.norm.tok.en.gz"


ROWS = {
    "parse/ewt": treebank("ud-english-ewt", "--minutes 20"),
    "parse/ewt-stacklstm": treebank("ud-english-ewt", "--minutes 20 --arch stacklstm"),
    "parse/gdt": treebank("ud-greek-gdt", "--minutes 8.8"),
    "parse/imst": treebank("ud-turkish-imst", "--minutes 8.8"),
    "tag/wnut": entities(f"--minutes 3 {GLOVE}"),
    **{
        f"trees/{name}-{seed}": Row(
            f"trees sst/train.txt --dev sst/dev.txt --minutes 2 --seed {seed} {vectors}", ["sst/test.txt"]
        )
        for name, vectors in (("random", ""), ("glove", GLOVE))
        for seed in (1, 2, 3)
    },
    "classify/languages": Row("classify langid/train.tsv", ["langid/test.tsv --positive de"]),
    "classify/trec": Row("classify made/trec/train.tsv", ["made/trec/test.tsv"]),
    "classify/trec-cnn": Row("classify made/trec/train.tsv --arch cnn", ["made/trec/test.tsv"]),
    "classify/sst5": tables("classify", "made/sst/5-"),
    "classify/sst2": tables("classify", "made/sst/2-"),
    "classify/emotions": emotions("--minutes 3 --threads 1"),
    "classify/entailment": sick("--label entailment_judgment"),
    "table/abalone": Row("table made/abalone/first.csv", ["made/abalone/last.csv"]),
    "image/mlp": mnist("--arch mlp"),
    "image/cnn": mnist("--minutes 14.5"),
    "image/three": mnist("--minutes 35 --set networks=3"),
    "lm/ngram": Row("lm ptb/train.txt.gz --arch ngram", ["ptb/test.txt.gz"]),
    "lm/mixed": Row(
        "lm ptb/train.txt.gz --dev ptb/valid.txt.gz --minutes 30 --set mix=true",
        ["ptb/test.txt.gz", "ptb/test.txt.gz --no-carry"],
    ),
    "translate/multi30k": Row(
        f"translate {multi30k('train', '--target')} --dev {multi30k('val', '--dev-target')} "
        "--tokens words --minutes 12",
        [multi30k("test_2016_flickr", "--target")],
    ),
    **{
        f"translate/{language}": tables("translate", f"made/inflection/{language}-", "--tokens characters --minutes 3")
        for language in ("german", "finnish", "turkish")
    },
    "transcribe/digits": Row("transcribe made/digits/train.tsv --minutes 4", ["made/digits/test.tsv"]),
    "transcribe/joined": Row("transcribe made/digits/joined-train.tsv --minutes 6", ["made/digits/joined-test.tsv"]),
    "caption/emoji": Row(
        "caption made/emoji/train.tsv --dev made/emoji/dev.tsv --minutes 4",
        ["made/emoji/test.tsv", "made/emoji/shuffled-test.tsv"],
    ),
    "handwriting/digits": Row(
        "handwriting strokes/pendigits-orig.tra.gz --minutes 3", ["strokes/pendigits-orig.tes.gz"]
    ),
    "pretrained/sst2": tables("classify", "made/sst/2-", f"--minutes 6 {ENGLISH}"),
    "pretrained/sst5": tables("classify", "made/sst/5-", f"--minutes 6 {ENGLISH}"),
    "pretrained/wnut": entities(f"--minutes 3 {ENGLISH}"),
    "pretrained/ewt": treebank("ud-english-ewt", f"--minutes 40 --threads 1 {ENGLISH}"),
    "pretrained/gdt": treebank("ud-greek-gdt", f"--minutes 4 --threads 1 {MULTILINGUAL}"),
    "pretrained/gdt-scratch": treebank("ud-greek-gdt", "--minutes 4 --threads 1"),
    "pretrained/imst": treebank("ud-turkish-imst", f"--minutes 20 --threads 1 {MULTILINGUAL}"),
    "pretrained/imst-scratch": treebank("ud-turkish-imst", "--minutes 20 --threads 1"),
    "pretrained/banking": Row(f"classify banking/train.csv.gz {ENGLISH}", ["banking/test.csv.gz"]),
    "pretrained/banking-five": Row(f"classify made/banking/five.csv {ENGLISH}", ["banking/test.csv.gz"]),
    "pretrained/emotions": emotions(f"--minutes 15 --threads 1 {ENGLISH}"),
    "pretrained/entailment": sick(f"--label entailment_judgment {ENGLISH}"),
    "pretrained/relatedness": sick(f"--label relatedness_score {ENGLISH}"),
    "pretrained/insects": Row("image made/insects/train --base facebook/dinov2-small", ["made/insects/test"]),
    "pretrained/digits": Row(
        "transcribe made/digits/train.tsv --base openai/whisper-tiny --minutes 4 --threads 1", ["made/digits/test.tsv"]
    ),
}


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def measured(command: Sequence[str], folder: Path) -> Cost:
    start = time.perf_counter()
    with subprocess.Popen(command, cwd=folder) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{shlex.join(command)} failed")
    return Cost(time.perf_counter() - start, peak_megabytes(usage))


def plait(arguments: str) -> list[str]:
    return [sys.executable, "-m", "plait", *shlex.split(arguments)]


def rerun(name: str, folder: Path, dev_only: bool) -> None:
    row, model = ROWS[name], name.replace("/", "-") + ".plait"
    cost = measured(plait(f"train {row.train} -o {model}"), folder)
    size = (folder / model).stat().st_size / 2**20
    print(f"{name}: {cost.seconds:.0f} s, a peak of {cost.megabytes:.0f} MB, a model of {size:.0f} MB", flush=True)
    for test in [] if dev_only else row.tests:
        scores = json.loads(subprocess.check_output(plait(f"evaluate {model} {test} --json"), cwd=folder))
        main_scores = (f"{measure} {score:.2f}" for measure, score in scores.items() if ":" not in measure)
        print(f"  {test}: {', '.join(main_scores)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("rows", nargs="+", metavar="ROW", help="a task, pretrained, or any of\n" + "\n".join(ROWS))
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="where to leave the models and the prepared data")
    parser.add_argument("--dev-only", action="store_true", help="leave the test sets alone, to compare settings")
    arguments = parser.parse_args()

    chosen = {given: [name for name in ROWS if given in (name, name.partition("/")[0])] for given in arguments.rows}
    if unknown := [given for given, names in chosen.items() if not names]:
        parser.error(f"there is no row {unknown[0]}")
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        for name in (name for names in chosen.values() for name in names):
            prepare(arguments.data, folder, ROWS[name].train)
            rerun(name, folder, arguments.dev_only)


if __name__ == "__main__":
    main()
