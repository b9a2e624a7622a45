"""Time a training step in plait and in whichever of PyTorch, JAX and DyNet are installed.

A step builds the batch, runs it forward and backward, and applies Adam. Each run is a process of its own. The toolkits
take turns, and a ratio is the median of those of the rounds. A workload whose data is not named gets generated data.
"""

import argparse
import gc
import importlib
import importlib.util
import json
import math
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from peak import peak_megabytes
from workloads import WORKLOADS, Network

TOOLKITS = {"plait": "plait", "torch": "PyTorch", "jax": "JAX", "dynet": "DyNet"}
WITH_BFLOAT16 = ["plait", "torch"]
# The peers run faster if glibc keeps freed memory. plait is timed without that help.
FOR_PEERS = {"MALLOC_ARENA_MAX": "1", "MALLOC_MMAP_THRESHOLD_": str(2**31 - 1), "MALLOC_TRIM_THRESHOLD_": str(2**32)}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=f"any of {', '.join(WORKLOADS)}")
    parser.add_argument("--toolkits", nargs="+", choices=TOOLKITS, help="the default is all that are installed")
    parser.add_argument("--trees", type=Path, help="binary trees with labels from 0 to 4, such as SST's train.txt")
    parser.add_argument("--treebank", type=Path, help="a CoNLL-U file")
    parser.add_argument("--text", type=Path, help="tokenised text, such as PTB's")
    parser.add_argument("--mnist", type=Path, help="the folder of MNIST's gzipped training files")
    parser.add_argument(
        "--precision", choices=["float32", "bfloat16"], default="float32", help="in PyTorch, bfloat16 is autocast"
    )
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--batch-size", type=int, help="in place of each workload's own")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the size of every layer")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=2, help="the least time for one run")
    parser.add_argument("--alone", nargs=2, metavar=("TOOLKIT", "WORKLOAD"), help="one run in this process, to profile")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"there is no workload {min(unknown)!r}; choose from {', '.join(WORKLOADS)}")
    if options.precision == "bfloat16" and (lacking := set(options.toolkits or ()) - set(WITH_BFLOAT16)):
        parser.error(f"the workloads are not written in bfloat16 for {min(lacking)}")
    return options


def measure(toolkit: str, name: str, options: argparse.Namespace) -> dict[str, float]:
    """Nothing, if the workload is not written for that toolkit."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-options.threads :])
    module, workload = importlib.import_module(f"in_{toolkit}"), WORKLOADS[name]
    if name not in module.NETWORKS:
        return {}
    module.set_threads(options.threads)
    if options.precision == "bfloat16":
        module.use_bfloat16()
    batch_size = options.batch_size or workload.batch_size
    batches, words = workload.batches(getattr(options, workload.source), batch_size)
    if not batches:
        sys.exit(f"{name} needs at least {batch_size} examples")
    step = module.NETWORKS[name](Network(words, options.scale))
    first_loss = sum(map(step, batches))  # whatever is to be traced or compiled is so now
    gc.freeze()
    start, losses = time.perf_counter(), []
    while not losses or time.perf_counter() - start < options.seconds:
        losses.append(sum(map(step, batches)))
    rate = len(losses) * len(batches) * batch_size / (time.perf_counter() - start)
    if not (math.isfinite(first_loss) and losses[-1] < first_loss):
        sys.exit(f"{name} did not learn in {toolkit}: its loss went from {first_loss} to {losses[-1]}")
    peak = peak_megabytes()
    return {"rate": rate, "megabytes": peak}


def measure_apart(toolkit: str, name: str) -> dict[str, float]:
    command = [sys.executable, sys.argv[0], "--alone", toolkit, name, *sys.argv[1:]]
    environment = os.environ | ({} if toolkit == "plait" else FOR_PEERS)
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout.splitlines()[-1])


def main() -> None:
    options = parse()
    if options.alone:
        return print(json.dumps(measure(*options.alone, options)))
    candidates = WITH_BFLOAT16 if options.precision == "bfloat16" else TOOLKITS
    toolkits = options.toolkits or list(filter(importlib.util.find_spec, candidates))
    print("Examples a second, with peak memory in MB:\n")
    print(f"| Workload | {' | '.join(TOOLKITS[toolkit] for toolkit in toolkits)} | plait over the fastest peer |")
    print("|---" * (len(toolkits) + 2) + "|")
    for name in options.workloads or WORKLOADS:
        runs = {toolkit: [run] for toolkit in toolkits if (run := measure_apart(toolkit, name))}
        for _ in range(options.rounds - 1):
            for toolkit, results in runs.items():
                results.append(measure_apart(toolkit, name))
        cells = dict.fromkeys([*toolkits, "ratio"], "")
        for toolkit, results in runs.items():
            rate, megabytes = (median(run[key] for run in results) for key in ("rate", "megabytes"))
            cells[toolkit] = f"{rate:,.0f} ({megabytes:,.0f})"
        if "plait" in runs and len(runs) > 1:
            rounds = zip(runs.pop("plait"), *runs.values(), strict=True)
            cells["ratio"] = (
                f"{median(ours['rate'] / max(run['rate'] for run in peers) for ours, *peers in rounds):.1f}"
            )
        print(f"| `{name}` | {' | '.join(cells.values())} |", flush=True)


if __name__ == "__main__":
    main()
