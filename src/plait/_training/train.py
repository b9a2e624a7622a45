"""From a user's request to a saved model. Whatever can be refused is refused before the loop starts."""

import gc
import json
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import plait
from plait import _core
from plait._errors import InputError
from plait._ranks import Ranks, training_ranks, world
from plait._training.checkpoint import Run, fingerprint
from plait._training.data import RunData
from plait._training.destination import Destination
from plait._training.loop import fit
from plait._training.model import Digests, Model, facts_of
from plait._training.reader import Data
from plait._training.reporter import Reporter, Silent
from plait._training.settings import Settings
from plait._training.start import Start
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
    start: Start,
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
    began, ranks, task_type = time.monotonic(), training_ranks.get(), start.task_type
    given, choices = (
        choices,
        start.choices(choices),
    )
    reporter = reporter if ranks.is_first else Silent()
    requested = task_type.settings_type.resolve(choices)
    if vectors is not None and not task_type.settings_type.takes_vectors:
        raise InputError(f"the task {task_type.name} has no use for word vectors")
    if requested.precision == "int8" and not requested.trains_in_int8:
        raise InputError("weights that learn cannot be in int8; train in float32 or bfloat16, and predict in int8")
    if resume and output is None:
        raise InputError("resume needs output, since the checkpoint lies beside that file")
    if ranks.count > 1 and any(os.fspath(path) == "-" for data in (train, dev, vectors) for path in paths_in(data)):
        raise InputError("standard input reaches only one of the ranks, so name a file")

    path = None if output is None else Path(output)
    destination = path and Destination(path, task_type.name, resume, overwrite)
    sources = [train, dev, vectors, choices.get("encoder"), choices.get("lm"), choices.get("base")]
    reserved = destination.reserved(sources) if destination else nullcontext()
    with reserved, _collecting_seldom(), requested.at_precision():
        if destination and resume and not overwrite:  # A run that starts afresh makes its own choices.
            open_choices = [name for name in task_type.settings_type.inferred if choices.get(name) is None]
            choices = {**choices, **destination.saved_settings(open_choices, task_type.settings_type().saved())}
        data = RunData(start, train, dev, choices, lambda: open_vectors(vectors) if is_path(vectors) else vectors)
        task = data.task
        digests = data.digests() if destination or ranks.count > 1 else {}
        data.vectors = None  # They can be large, and the network has its own copy.
        _check_ranks_alike(task, digests)
        metric = task.metric_type(task, task.settings.for_call({}), in_training=True)
        run = Run(task, task.learner(), metric, digests, path)
        examples, held_out = run.learner.prepare(data.examples, data.dev)
        beginning = destination.go_on(run) if destination and resume else None
        if isinstance(beginning, Model):
            reporter.say(f"{output} is finished already, with this data and these settings.")
            return beginning
        for line in filter(None, [*data.remarks(), *_remarks(task.settings, given), beginning]):
            reporter.say(line)

        run.seconds = run.seconds or ranks.agree(time.monotonic() - began)
        fit(run, examples, held_out, reporter)
        if conclusion := run.learner.conclude(run.history, [*examples, *held_out] if data.is_split else None):
            reporter.say(conclusion)
        if held_out:
            with plait.no_grad():
                task.eval().calibrate(held_out)
        model = Model(task, run.history, digests)
        if destination and ranks.is_first:
            _save(model, destination, reporter)
    ranks.gather("saved")
    return model


def _remarks(settings: Settings, choices: Mapping[str, Any]) -> Iterator[str]:
    if idle := [name for name in settings.idle() if choices.get(name) is not None]:
        yield f"The architecture {settings.arch} has no use for {', '.join(sorted(idle))}."
    if settings.precision == "bfloat16" and _core.BFLOAT16_ISA == "none":
        yield "plait has no bfloat16 kernels for this processor, so it trains in float32."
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


def _check_ranks_alike(task: Task[Any], digests: Digests) -> None:
    ranks = training_ranks.get()
    if ranks.count > 1 and len(set(ranks.gather(fingerprint([json.dumps(facts_of(task, [], digests))])))) > 1:
        raise InputError("the ranks differ in their data or settings; for each to train on its own, set PLAIT_MPI=0")
