"""How each task's time and memory grow when its data is there ten times over.

    python benchmarks/growth.py DATA [TASK]...

A run has a process of its own, and is stopped after a few seconds of steps. Copies bring no new words, so vocabularies
stay as they are. DATA is as for accuracy.py.
"""

import argparse
import contextlib
import multiprocessing
import struct
import tempfile
import time
from pathlib import Path
from typing import Any

from xopen import xopen

from peak import peak_megabytes
from plait._training.reporter import Reporter
from plait._training.start import afresh
from plait._training.train import train_model
from plait.tasks._registry import find_task
from public_data import prepare

TIMES, SECONDS_OF_STEPS = 10, 3
USUAL: dict[str, tuple[str, dict[str, Any]]] = {
    "parse": ("ud-greek-gdt/train.conllu.gz", {}),
    "tag": ("ner/wnut17train.conll", {}),
    "trees": ("sst/train.txt", {}),
    "classify": ("made/trec/train.tsv", {"arch": "linear"}),
    "table": ("made/abalone/first.csv", {}),
    "image": ("mnist/train-images-idx3-ubyte.gz", {}),
    "lm": ("ptb/train.txt.gz", {}),
    "vectors": ("ptb/train.txt.gz", {}),
    "translate": ("made/inflection/german-train.tsv", {"tokens": "characters"}),
    "transcribe": ("made/digits/train.tsv", {}),
    "caption": ("made/emoji/train.tsv", {}),
    "handwriting": ("strokes/pendigits-orig.tra.gz", {}),
}


def multiplied(path: Path, folder: Path) -> Path:
    """A table's copy lies beside it, since it may name files."""
    with xopen(path, "rb") as file:
        content = file.read()
    copy = (path.parent if path.suffix == ".tsv" else folder) / f"many-{path.name.removesuffix('.gz')}"
    if path.suffix == ".tsv":
        content += content.partition(b"\n")[2] * (TIMES - 1)
    elif "-idx" in path.name:
        start, [count] = 4 + 4 * content[3], struct.unpack(">I", content[4:8])
        content = content[:4] + struct.pack(">I", count * TIMES) + content[8:start] + content[start:] * TIMES
        if "images" in path.name:
            multiplied(path.with_name(path.name.replace("images-idx3", "labels-idx1")), folder)
    elif path.parent.name == "strokes":
        copy.mkdir()
        for number in range(TIMES):
            (copy / f"{number}.unipen").write_bytes(content)
        return copy
    else:
        content = (content + b"\n") * TIMES
    copy.write_bytes(content)
    return copy


class Stopwatch(Reporter):
    def __init__(self) -> None:
        self.times, self.speed = [time.perf_counter()], 0.0

    def advance(self, epoch: int, spent: float, speed: float, seconds_left: float) -> None:
        self.times.append(time.perf_counter())
        self.speed = speed
        if self.times[-1] > self.times[1] + SECONDS_OF_STEPS:
            raise TimeoutError


def figures(task: str, path: Path) -> tuple[str, str, str]:
    watch, choices = Stopwatch(), USUAL[task][1]
    with contextlib.suppress(TimeoutError):
        train_model(afresh(find_task(task)), path, None, choices=choices, reporter=watch)
    return f"{watch.times[1] - watch.times[0]:.1f}", f"{watch.speed:,.0f}", f"{peak_megabytes():,.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("tasks", nargs="*", metavar="TASK", default=list(USUAL))
    arguments = parser.parse_args()

    print("| Task | Seconds to the first step's end | Examples a second | Peak MB |\n|---|---|---|---|")
    pool = multiprocessing.get_context("forkserver").Pool(1, maxtasksperchild=1)
    with tempfile.TemporaryDirectory() as scratch, pool:
        for task in arguments.tasks:
            prepare(arguments.data, folder := Path(scratch) / task, USUAL[task][0])
            usual = folder / USUAL[task][0]
            runs = [pool.apply(figures, (task, path)) for path in (usual, multiplied(usual, folder))]
            print(f"| `{task}` | {' | '.join(map(' → '.join, zip(*runs, strict=True)))} |", flush=True)


if __name__ == "__main__":
    main()
