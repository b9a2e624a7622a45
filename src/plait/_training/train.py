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
from plait._ranks import Ranks, training_ranks, world
from plait._training.checkpoint import Checkpoint, Run, fingerprint
from plait._training.destination import Destination
from plait._training.loop import Budget, fit, reseed
from plait._training.model import Digests, Model, facts_of, with_labels_checked
from plait._training.reader import Data, Reader, columns_read
from plait._training.reporter import Reporter, Silent
from plait._training.settings import Settings
from plait._training.task import Task
from plait.formats import WordVectors, read_vectors
from plait.formats._paths import FilePath, is_path, suffix_of
from plait.formats._writing import FOREIGN_SUFFIXES, paths_in

_OBJECTS_BETWEEN_COLLECTIONS = 50_000


@contextmanager
def on_every_rank() -> Iterator[Ranks]:
    """A context in which training is shared with the other ranks of an MPI job, if there are any."""
    ranks = world()
    before = training_ranks.set(ranks)
    try:
        with ranks.together():
            yield ranks
    finally:
        training_ranks.reset(before)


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
    task_type: type[Task[Any]],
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
    start, ranks = time.monotonic(), training_ranks.get()
    reporter = reporter if ranks.is_first else Silent()
    task_type.settings_type.resolve(choices)
    if vectors is not None and not task_type.settings_type.takes_vectors:
        raise InputError(f"the task {task_type.name} has no use for word vectors")
    if resume and output is None:
        raise InputError("resume needs output, since the checkpoint lies beside that file")
    if ranks.count > 1 and any(os.fspath(path) == "-" for data in (train, dev, vectors) for path in paths_in(data)):
        raise InputError("standard input reaches only one of the ranks, so name a file")

    destination = None if output is None else Destination(Path(output), task_type.name, resume, overwrite)
    sources = [train, dev, vectors, choices.get("encoder"), choices.get("lm")]
    with destination.reserved(sources) if destination else nullcontext(), _collecting_seldom():
        if destination and resume:
            open_choices = [name for name in task_type.settings_type.inferred if choices.get(name) is None]
            choices = {**choices, **destination.saved_settings(open_choices)}
        data = _read(task_type, train, dev, choices, lambda: open_vectors(vectors) if is_path(vectors) else vectors)
        task = data.task
        digests = data.digests() if destination or ranks.count > 1 else {}
        data.vectors = None  # They can be large, and the network has its own copy.
        _check_ranks_alike(task, digests)
        run = Run(task, task.learner(), task.metric_type(task, task.settings.for_call({}), in_training=True))
        examples, held_out = run.learner.prepare(data.examples, data.held_out)
        beginning = destination.go_on(run, digests) if destination and resume else None
        if isinstance(beginning, Model):
            reporter.say(f"{output} is finished already, with this data and these settings.")
            return beginning
        for line in filter(None, [*data.remarks(), *_remarks(task.settings, choices), beginning]):
            reporter.say(line)

        run.seconds = run.seconds or ranks.agree(time.monotonic() - start)
        budget, checkpoint = Budget(task.settings, run.seconds), None if output is None else Checkpoint(output, digests)
        fit(run, examples, held_out, budget=budget, checkpoint=checkpoint, reporter=reporter)
        was_held_out = dev is None and data.held_out and data.held_out is not data.examples
        if conclusion := run.learner.conclude(run.history, [*examples, *held_out] if was_held_out else None):
            reporter.say(conclusion)
        model = Model(task, run.history, digests)
        if destination and ranks.is_first:
            _save(model, destination, reporter)
    ranks.gather("saved")
    return model


@dataclass
class _Data:
    """What was read for a run, and the untrained network that was made for it."""

    task: Task[Any]
    examples: list[Any]
    held_out: list[Any]
    amounts: str  # Words for how much there is of each.
    skipped: Counter[str]
    vectors: WordVectors | None

    def digests(self) -> Digests:
        read = {"training examples": self.examples, "dev examples": self.held_out, "word vectors": self.vectors or ()}
        return {name: fingerprint(items) for name, items in read.items()}

    def remarks(self) -> Iterator[str]:
        yield f"Read {self.amounts}: {self.task.describe()}."
        if columns := columns_read(self.task).describe():
            yield f"It takes {columns}."
        if self.skipped:
            yield f"Skipped {', and '.join(f'{count:,} {flaw}' for flaw, count in self.skipped.items())}."


def _read(
    task_type: type[Task[Any]],
    train: Data,
    dev: Data | None,
    choices: Mapping[str, Any],
    open_vectors: Callable[[], Any],
) -> _Data:
    settings, skipped = task_type.settings_type.resolve(choices), Counter[str]()
    reader, random = task_type.reader_type(settings), reseed(settings.seed, epoch=0)
    examples = reader.collect(_usable(reader, train, "training", skipped))
    held_out: list[Any] = []
    origin = ""
    if dev is None and reader.needs_dev():
        examples, held_out, origin = _hold_out(reader, examples, random)
    vectors = open_vectors()
    task = task_type.create(_settings_for(task_type.settings_type, choices, reader.amount(examples)), examples, vectors)
    task.config["columns_read"] = reader.columns._asdict()
    if dev is not None:
        reader = task_type.reader_type(task.settings, task)
        held_out = list(with_labels_checked(reader, _usable(reader, dev, "dev", skipped)))
        origin = f"{len(held_out):,} for dev"
    amounts = f"{reader.tally(examples)} for training{origin and f' and {origin}'}"
    return _Data(task, examples, held_out, amounts, skipped, vectors)


def _remarks(settings: Settings, choices: Mapping[str, Any]) -> Iterator[str]:
    if idle := [name for name in settings.idle() if choices.get(name) is not None]:
        yield f"The architecture {settings.arch} has no use for {', '.join(sorted(idle))}."
    if (ranks := training_ranks.get().count) > 1 and settings.descends():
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


def _settings_for(settings_type: type[Settings], given: Mapping[str, Any], amount: int) -> Settings:
    """Unless a batch's size is given, each rank gets at least as many examples as a lone process would."""
    settings, ranks = settings_type.resolve(given, amount), training_ranks.get().count
    if ranks == 1 or given.get("batch_size") or settings.batch_size == "all" or not settings.descends():
        return settings
    choices = {} if given.get("encoder") else dict(settings.on_ranks.get(settings.arch, {}))
    choices |= {name: value for name, value in given.items() if value is not None}
    choices["batch_size"] = choices.get("batch_size", settings.batch_size) * ranks
    return settings_type.resolve(choices, amount)


def _check_ranks_alike(task: Task[Any], digests: Digests) -> None:
    ranks = training_ranks.get()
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
    reader: Reader[Any], examples: list[Any], random: np.random.Generator
) -> tuple[list[Any], list[Any], str]:
    """The examples less a tenth, that tenth, and words for it."""
    left, chosen = Counter(map(reader.stratum, examples)), set()
    length = max(1, min(reader.held_together, len(examples) // 100))
    runs = random.permutation(len(examples) // length)[: len(examples) // length // 10]
    for i in np.add.outer(runs * length, range(length)).ravel().tolist():
        if left[stratum := reader.stratum(examples[i])] > 1:
            left[stratum] -= 1
            chosen.add(i)
    if len(chosen) < reader.fewest_held_out:
        return examples, examples, "the same for dev, as they are too few to hold any out"
    kept = [example for i, example in enumerate(examples) if i not in chosen]
    return kept, [examples[i] for i in sorted(chosen)], f"{len(chosen):,} held out for dev"
