"""From a user's request to a saved model. Whatever can be refused is refused before the loop starts."""

import gc
import json
import os
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

import plait
from plait._errors import InputError
from plait._ranks import Ranks, team, world
from plait._training.checkpoint import Checkpoint, Run, checkpoint_path, fingerprint
from plait._training.loop import Budget, fit, reseed
from plait._training.model import Model, facts_of
from plait._training.reporter import Reporter, Silent
from plait._training.settings import Settings
from plait._training.task import Data, Task
from plait.formats import WordVectors, read_vectors
from plait.formats._parallel import files_of
from plait.formats._text import FilePath, suffix_of
from plait.formats._writing import check_writable

_OBJECTS_BETWEEN_COLLECTIONS = 50_000


@contextmanager
def on_every_rank() -> Iterator[Ranks]:
    """A context in which training is shared with the other ranks of an MPI job, if there are any."""
    ranks = world()
    before = team.set(ranks)
    try:
        with ranks.together():
            yield ranks
    finally:
        team.reset(before)


@contextmanager
def _collecting_seldom() -> Iterator[None]:
    """A corpus is millions of small objects, and Python would search them for cycles again and again as they grow."""
    young, *older = gc.get_threshold()
    gc.set_threshold(young and max(young, _OBJECTS_BETWEEN_COLLECTIONS), *older)
    try:
        yield
    finally:
        gc.set_threshold(young, *older)


@_collecting_seldom()
def train_model(
    task_type: type[Task[Any, Any]],
    train: Data,
    dev: Data | None,
    *,
    output: FilePath | None,
    vectors: FilePath | WordVectors | None,
    resume: bool,
    choices: Mapping[str, Any],
    reporter: Reporter,
    open_vectors: Callable[[FilePath], WordVectors] = read_vectors,
) -> Model:
    """`choices` holds the task's settings and its options together, by name."""
    start, ranks = time.monotonic(), team.get()
    reporter = reporter if ranks.is_first else Silent()
    option_names = task_type.options_type.names()
    only_options = option_names - task_type.settings_type.names()
    options = task_type.options_type.parse({name: choices[name] for name in choices if name in option_names})
    given = {name: choices[name] for name in choices if name not in only_options}
    settings = task_type.configure(given)
    if vectors is not None and not task_type.takes_vectors:
        raise InputError(f"the task {task_type.name} has no use for word vectors")
    if resume and output is None:
        raise InputError("resume needs output, since the checkpoint lies beside that file")
    _check_files(output, [train, dev, vectors])

    random = reseed(settings.seed, epoch=0)
    skipped: Counter[str] = Counter()
    examples = task_type.collect(_usable(task_type, task_type.read(train, options), "training", skipped))
    held_out: list[Any] = []
    origin = ""
    if dev is None and task_type.needs_dev(settings):
        examples, held_out, origin = _hold_out(task_type, examples, random)
    if vectors is not None and not isinstance(vectors, WordVectors):
        vectors = open_vectors(vectors)
    settings = _settings_for(task_type, given, task_type.amount(examples))
    task = task_type.create(settings, examples, vectors)
    if dev is not None:
        held_out = list(_usable(task_type, task.read_labelled(dev, options), "dev", skipped))
        origin = f"{len(held_out):,} for dev"
    lessons, dev_lessons = task.prepare(examples, held_out)
    read = {"training examples": examples, "dev examples": held_out, "word vectors": vectors or ()}
    sources = {name: fingerprint(items) for name, items in read.items() if output is not None or ranks.count > 1}
    del vectors, read  # Vectors can be large, and the network has its own copy.
    _check_ranks_alike(task, sources)
    run = Run(task, task.learner())

    checkpoint = None if output is None else Checkpoint(output, sources)
    beginning = _begin(run, checkpoint, resume) if checkpoint else None

    reporter.say(f"Read {task.tally(examples)} for training{origin and f' and {origin}'}: {task.describe()}.")
    if skipped:
        reporter.say(f"Skipped {', and '.join(f'{count:,} {flaw}' for flaw, count in skipped.items())}.")
    if idle := [name for name in task_type.unused.get(settings.arch, ()) if given.get(name) is not None]:
        reporter.say(f"The architecture {settings.arch} has no use for {', '.join(sorted(idle))}.")
    if ranks.count > 1:
        shared = f"{ranks.count} ranks share each batch of {settings.batch_size}."
        reporter.say(
            shared if task.descends(settings) else f"{task.settings.arch} has no optimiser, so more ranks gain nothing."
        )
    if beginning:
        reporter.say(beginning)
    run.seconds = run.seconds or ranks.agree(time.monotonic() - start)
    budget = Budget(task.settings, run.seconds)
    fit(run, lessons, dev_lessons, options=options, budget=budget, checkpoint=checkpoint, reporter=reporter)
    everything = [*lessons, *dev_lessons] if dev is None and held_out and held_out is not examples else None
    if conclusion := task.conclude(run.history, everything):
        reporter.say(conclusion)

    model = Model(task, run.history)
    if output is not None and ranks.is_first:
        model.save(output)
        checkpoint_path(output).unlink(missing_ok=True)
        reporter.say(f"Saved {os.fspath(output)}.")
        if suffix_of(output) in (".arpa", ".vec"):
            reporter.say("It is a plait model, whatever its name; plait export writes files for other toolkits.")
    ranks.gather("saved")
    return model


def use_threads(threads: int | None) -> None:
    if threads is not None:
        try:
            plait.set_threads(threads)
        except ValueError as error:
            raise InputError(str(error)) from None


def _settings_for(task_type: type[Task[Any, Any]], given: Mapping[str, Any], amount: int) -> Settings:
    """Unless a batch's size is given, each rank gets at least as many examples as a lone process would."""
    settings, ranks = task_type.configure(given, amount), team.get().count
    if ranks == 1 or given.get("batch_size") or settings.batch_size == "all" or not task_type.descends(settings):
        return settings
    choices = {} if given.get("encoder") else dict(task_type.on_ranks.get(settings.arch, {}))
    choices |= {name: value for name, value in given.items() if value is not None}
    return task_type.configure(choices | {"batch_size": choices.get("batch_size", settings.batch_size) * ranks}, amount)


def _check_files(output: FilePath | None, inputs: list[Any]) -> None:
    paths = [path for data in inputs for path in files_of(data)]
    if team.get().count > 1 and any(os.fspath(path) == "-" for path in paths):
        raise InputError("standard input reaches only one of the ranks, so name a file")
    if output is not None and team.get().is_first:
        check_writable(output, paths)
        check_writable(checkpoint_path(output))


def _check_ranks_alike(task: Task[Any, Any], sources: Mapping[str, str]) -> None:
    ranks = team.get()
    if ranks.count > 1 and len(set(ranks.gather(fingerprint([json.dumps([facts_of(task, []), sources])])))) > 1:
        raise InputError("the ranks differ in their data or settings; for each to train on its own, set PLAIT_MPI=0")


def _begin(run: Run, checkpoint: Checkpoint, resume: bool) -> str | None:
    """Restores the run if it should be, and returns any words on that."""
    if not checkpoint.exists():
        return "No checkpoint; starting afresh." if resume else None
    if not resume:
        return f"Starting afresh, which will replace {checkpoint.path}; --resume would go on from it."
    checkpoint.restore(run)
    epochs, steps = len(run.history), run.stride.steps
    return f"Resuming after step {steps:,} of epoch {epochs + 1}." if steps else f"Resuming after epoch {epochs}."


def _usable(task_type: type[Task[Any, Any]], read: Iterable[Any], purpose: str, skipped: Counter[str]) -> Iterator[Any]:
    """The examples with no flaw. The others are counted in `skipped`."""
    found, flaw = False, None
    for example in read:
        if flaw := task_type.flaw(example):
            skipped[flaw] += 1
        else:
            found = True
            yield example
    if not found:
        raise InputError(f"there are no {purpose} examples" + (f" but those {flaw}" if flaw else ""))


def _hold_out(
    task_type: type[Task[Any, Any]], examples: list[Any], random: np.random.Generator
) -> tuple[list[Any], list[Any], str]:
    """The examples less a tenth, that tenth, and words for it."""
    left, chosen = Counter(map(task_type.stratum, examples)), set()
    length = max(1, min(task_type.held_together, len(examples) // 100))
    runs = random.permutation(len(examples) // length)[: len(examples) // length // 10]
    for i in np.add.outer(runs * length, range(length)).ravel().tolist():
        if left[stratum := task_type.stratum(examples[i])] > 1:
            left[stratum] -= 1
            chosen.add(i)
    if len(chosen) < task_type.fewest_held_out:
        return examples, examples, "the same for dev, as they are too few to hold any out"
    kept = [example for i, example in enumerate(examples) if i not in chosen]
    return kept, [examples[i] for i in sorted(chosen)], f"{len(chosen):,} held out for dev"
