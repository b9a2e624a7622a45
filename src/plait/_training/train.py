"""From a user's request to a saved model. Whatever can be refused is refused before the loop starts."""

import gc
import json
import os
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import plait
from plait._errors import InputError
from plait._ranks import Ranks, team, world
from plait._training.checkpoint import Checkpoint, Run, fingerprint
from plait._training.destination import Destination
from plait._training.loop import Budget, fit, reseed
from plait._training.model import Digests, Model, facts_of, with_labels_checked
from plait._training.reader import Data, Reader
from plait._training.reporter import Reporter, Silent
from plait._training.settings import Options, Settings
from plait._training.task import Task
from plait.formats import WordVectors, read_vectors
from plait.formats._text import FilePath, is_path, suffix_of
from plait.formats._writing import FOREIGN_SUFFIXES, paths_in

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


def train_model(
    task_type: type[Task[Any, Any]],
    train: Data,
    dev: Data | None,
    *,
    output: FilePath | None = None,
    vectors: FilePath | WordVectors | None = None,
    resume: bool = False,
    overwrite: bool = False,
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
    task_type.configure(given)
    if vectors is not None and not task_type.takes_vectors:
        raise InputError(f"the task {task_type.name} has no use for word vectors")
    if resume and output is None:
        raise InputError("resume needs output, since the checkpoint lies beside that file")
    if ranks.count > 1 and any(os.fspath(path) == "-" for data in (train, dev, vectors) for path in paths_in(data)):
        raise InputError("standard input reaches only one of the ranks, so name a file")

    destination = None if output is None else Destination(Path(output), task_type.name, resume, overwrite)
    sources = [train, dev, vectors, given.get("encoder"), choices.get("lm")]
    with destination.reserved(sources) if destination else nullcontext(), _collecting_seldom():
        if destination and resume:
            given |= destination.saved_settings([name for name in task_type.inferred if given.get(name) is None])
        data = _read(
            task_type, train, dev, options, given, lambda: open_vectors(vectors) if is_path(vectors) else vectors
        )
        task = data.task
        digests = data.digests() if destination or ranks.count > 1 else {}
        data.vectors = None  # They can be large, and the network has its own copy.
        lessons, dev_lessons = task.prepare(data.examples, data.held_out)
        _check_ranks_alike(task, digests)
        run = Run(task, task.learner())
        beginning = destination.go_on(run, digests) if destination and resume else None
        if isinstance(beginning, Model):
            reporter.say(f"{output} is finished already, with this data and these settings.")
            return beginning
        for line in filter(None, [*data.remarks(), *_remarks(task, given), beginning]):
            reporter.say(line)

        run.seconds = run.seconds or ranks.agree(time.monotonic() - start)
        budget, checkpoint = Budget(task.settings, run.seconds), None if output is None else Checkpoint(output, digests)
        fit(run, lessons, dev_lessons, options=options, budget=budget, checkpoint=checkpoint, reporter=reporter)
        was_held_out = dev is None and data.held_out and data.held_out is not data.examples
        if conclusion := task.conclude(run.history, [*lessons, *dev_lessons] if was_held_out else None):
            reporter.say(conclusion)
        model = Model(task, run.history, digests)
        if destination and ranks.is_first:
            _save(model, destination, reporter)
    ranks.gather("saved")
    return model


@dataclass
class _Data:
    """What was read for a run, and the untrained network that was made for it."""

    task: Task[Any, Any]
    examples: list[Any]
    held_out: list[Any]
    origin: str  # Words for where the dev examples come from.
    skipped: Counter[str]
    vectors: WordVectors | None

    def digests(self) -> Digests:
        read = {"training examples": self.examples, "dev examples": self.held_out, "word vectors": self.vectors or ()}
        return {name: fingerprint(items) for name, items in read.items()}

    def remarks(self) -> Iterator[str]:
        dev = self.origin and f" and {self.origin}"
        yield f"Read {self.task.tally(self.examples)} for training{dev}: {self.task.describe()}."
        if columns := self.task.columns_read.describe():
            yield f"It takes {columns}."
        if self.skipped:
            yield f"Skipped {', and '.join(f'{count:,} {flaw}' for flaw, count in self.skipped.items())}."


def _read(
    task_type: type[Task[Any, Any]],
    train: Data,
    dev: Data | None,
    options: Options,
    given: Mapping[str, Any],
    open_vectors: Callable[[], Any],
) -> _Data:
    settings, reader, skipped = task_type.configure(given), task_type.reader(options), Counter[str]()
    random = reseed(settings.seed, epoch=0)
    examples = task_type.collect(_usable(reader, train, "training", skipped))
    held_out: list[Any] = []
    origin = ""
    if dev is None and task_type.needs_dev(settings):
        examples, held_out, origin = _hold_out(task_type, examples, random)
    vectors = open_vectors()
    task = task_type.create(_settings_for(task_type, given, task_type.amount(examples)), examples, vectors)
    task.vocabularies["columns_read"] = reader.columns._asdict()
    if dev is not None:
        reader = task_type.reader(options, task)
        held_out = list(with_labels_checked(reader, _usable(reader, dev, "dev", skipped)))
        origin = f"{len(held_out):,} for dev"
    return _Data(task, examples, held_out, origin, skipped, vectors)


def _remarks(task: Task[Any, Any], given: Mapping[str, Any]) -> Iterator[str]:
    settings, ranks = task.settings, team.get().count
    if idle := [name for name in task.unused.get(settings.arch, ()) if given.get(name) is not None]:
        yield f"The architecture {settings.arch} has no use for {', '.join(sorted(idle))}."
    if ranks > 1 and task.descends(settings):
        yield f"{ranks} ranks share each batch of {settings.batch_size}."
    elif ranks > 1:
        yield f"{settings.arch} has no optimiser, so more ranks gain nothing."


def _save(model: Model, destination: Destination, reporter: Reporter) -> None:
    model.save(destination.path)
    destination.checkpoint.unlink(missing_ok=True)
    reporter.say(f"Saved {destination.path}.")
    if suffix_of(destination.path) in {".arpa", ".vec", *FOREIGN_SUFFIXES} - {".safetensors"}:
        reporter.say("It is a plait model, whatever its name; plait export writes files for other toolkits.")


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


def _check_ranks_alike(task: Task[Any, Any], digests: Digests) -> None:
    ranks = team.get()
    if ranks.count > 1 and len(set(ranks.gather(fingerprint([json.dumps(facts_of(task, [], digests))])))) > 1:
        raise InputError("the ranks differ in their data or settings; for each to train on its own, set PLAIT_MPI=0")


def _usable(reader: Reader[Any], data: Data, purpose: str, skipped: Counter[str]) -> Iterator[Any]:
    """The examples with no flaw. The others are counted in `skipped`."""
    found, flaw = False, None
    for example in reader.examples(data):
        if flaw := reader.flaw(example):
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
