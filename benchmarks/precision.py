"""Trains a model in float32 and in bfloat16, and scores both on the dev data in float32.

The two runs share one core at the same time, with one thread each, so that they meet the same conditions. Their clock
is the CPU time that each has had, so with `--minutes` both get that much of it, whatever else the machine is doing.
"""

import argparse
import os
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat
from typing import Any

import plait

PRECISIONS = ["float32", "bfloat16"]


def run(precision: str, arguments: argparse.Namespace) -> str:
    time.monotonic = time.process_time
    train, dev = (files[0] if len(files) == 1 else tuple(files) for files in (arguments.train, arguments.dev))
    options: dict[str, Any] = dict(setting.split("=") for setting in arguments.set)
    options |= {"epochs": arguments.epochs, "minutes": arguments.minutes, "seed": arguments.seed}
    model = plait.train(arguments.task, train, dev, precision=precision, threads=1, **options)
    steps, seconds = sum(epoch["steps"] for epoch in model.history), model.history[-1]["seconds"]
    scores = ", ".join(f"{name} {score:.2f}" for name, score in model.evaluate(dev).items() if ":" not in name)
    return f"{precision}: {steps:,} steps in {seconds:.0f} s of CPU time; {scores}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task")
    parser.add_argument("train", nargs="+", help="a file; for translate, perhaps two")
    parser.add_argument("--dev", nargs="+", required=True)
    parser.add_argument("--epochs", type=int, help="for equal steps")
    parser.add_argument("--minutes", type=float, help="for equal time")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    with ProcessPoolExecutor(len(PRECISIONS)) as pool:
        print(*pool.map(run, PRECISIONS, repeat(arguments)), sep="\n")


if __name__ == "__main__":
    main()
