"""Where the time of data-parallel training goes, on ranks of one thread each.

    python benchmarks/ranks.py parse TRAIN DEV epochs=10
    mpiexec -n 2 python benchmarks/ranks.py parse TRAIN DEV epochs=10

It trains as `plait train` does, checkpoints included, and prints the first rank's figures.
"""

import argparse
import math
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import plait
from plait import optim
from plait._ranks import world
from plait._training import descent

seconds: Counter[str] = Counter()
sent: Counter[str] = Counter()


def timed(part: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def run(*arguments: Any) -> Any:
        start = time.perf_counter()
        result = function(*arguments)
        seconds[part] += time.perf_counter() - start
        return result

    return run


def watch() -> None:
    ranks, add_up_gradients = world(), descent.add_up_gradients
    gather = ranks.gather

    def wait_and_add_up(parameters: list[plait.Parameter], *rest: Any) -> None:
        for parameter in parameters:
            if (form := plait._core.gradient_form(parameter)) == 1:
                sent["sparse rows"] += 4 * len(plait._core.gradient_rows(parameter)) * parameter.shape[-1]
            elif form:
                sent["dense gradients"] += 4 * math.prod(parameter.shape)
        timed("waiting for the slowest rank", gather)(None)
        timed("exchanging gradients", add_up_gradients)(parameters, *rest)

    descent.add_up_gradients = wait_and_add_up
    descent.Descent.learn = timed("the whole step", descent.Descent.learn)
    optim.Optimizer.step = timed("updating weights", optim.Optimizer.step)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in "task", "train", "dev":
        parser.add_argument(name)
    parser.add_argument("settings", nargs="*", metavar="KEY=VALUE")
    arguments = parser.parse_args()
    settings = dict(setting.split("=", 1) for setting in arguments.settings)

    watch()
    with tempfile.TemporaryDirectory() as folder:
        start, output = time.perf_counter(), Path(folder) / "model"
        model = plait.train(arguments.task, arguments.train, arguments.dev, output=output, threads=1, **settings)
        total = time.perf_counter() - start
    if world().is_first:
        steps = sum(epoch["steps"] for epoch in model.history)
        scores = ", ".join(f"{name} {score:.2f}" for name, score in model.history[-1]["dev"].items())
        print(f"ranks: {world().count}; {total:.1f} s in all; {steps:,} steps; on dev {scores}")
        for part, spent in seconds.most_common():
            print(f"  {1000 * spent / steps:6.2f} ms a step: {part}")
        for kind, size in sent.most_common():
            print(f"  {size / steps / 1e6:6.2f} MB a step: {kind}")


if __name__ == "__main__":
    main()
