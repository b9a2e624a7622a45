"""From a user's request to a saved model. Whatever can be refused is refused before the loop starts."""

import dataclasses
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

import plait
from plait._errors import InputError
from plait._training import storage
from plait._training.checkpoint import Checkpoint, Run, checkpoint_path
from plait._training.loop import Budget, fit, reseed
from plait._training.model import Model
from plait._training.reporter import Reporter
from plait._training.settings import Options
from plait._training.task import Data, Task, is_path
from plait.formats import WordVectors, read_vectors
from plait.formats._text import FilePath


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
) -> Model:
    """`choices` holds the task's settings and its options together, by name."""
    start = time.monotonic()
    option_names = {field.name for field in dataclasses.fields(task_type.options_type)}
    only_options = option_names - {field.name for field in dataclasses.fields(task_type.settings_type)}
    options = task_type.options_type.parse({name: choices[name] for name in choices if name in option_names})
    settings = task_type.configure({name: choices[name] for name in choices if name not in only_options})
    if vectors is not None and not task_type.takes_vectors:
        raise InputError(f"the task {task_type.name} has no use for word vectors")
    if output is not None:
        _check_output(Path(output), [train, dev, vectors])
    elif resume:
        raise InputError("resume needs output, since the checkpoint lies beside that file")

    random = reseed(settings.seed, epoch=0)
    examples = _read(task_type, train, options, "training")
    if dev is None:
        examples, held_out, origin = _hold_out(examples, random)
    else:
        held_out = _read(task_type, dev, options, "dev")
        origin = f"{len(held_out):,} for dev"
    if vectors is not None and not isinstance(vectors, WordVectors):
        vectors = read_vectors(vectors)
    task = task_type.create(settings, examples, vectors)
    run = Run(task, task.learner())

    checkpoint = None
    if output is not None:
        checkpoint = Checkpoint(
            output, {"training examples": examples, "dev examples": held_out, "word vectors": vectors or ()}
        )
        if resume and checkpoint.path.exists():
            checkpoint.restore(run)
    del vectors  # They can be large, and the network has its own copy.

    reporter.say(f"Read {len(examples):,} examples for training and {origin}: {task.describe()}.")
    if resume:
        reporter.say(f"Resuming after epoch {len(run.history)}." if run.history else "No checkpoint; starting afresh.")
    budget = Budget(settings, run.history[-1]["seconds"] if run.history else time.monotonic() - start)
    fit(run, examples, held_out, options=options, budget=budget, checkpoint=checkpoint, reporter=reporter)

    model = Model(task, run.history)
    if output is not None:
        model.save(output)
        checkpoint_path(output).unlink(missing_ok=True)
        reporter.say(f"Saved {os.fspath(output)}.")
    return model


def use_threads(threads: int | None) -> None:
    if threads is not None:
        try:
            plait.set_threads(threads)
        except ValueError as error:
            raise InputError(str(error)) from None


def _check_output(output: Path, inputs: list[Any]) -> None:
    storage.check_writable(output)
    storage.check_writable(checkpoint_path(output))
    if any(is_path(data) and Path(data).resolve() == output.resolve() for data in inputs):
        raise InputError(f"{output}: the model would replace its own data; name another file for it")


def _read(task_type: type[Task[Any, Any]], data: Data, options: Options, purpose: str) -> list[Any]:
    examples = list(task_type.read(data, options))
    if not examples:
        raise InputError(f"there are no {purpose} examples")
    return examples


def _hold_out(examples: list[Any], random: np.random.Generator) -> tuple[list[Any], list[Any], str]:
    """The examples less a tenth, that tenth, and words for it."""
    chosen = set(random.permutation(len(examples))[: len(examples) // 10].tolist())
    if not chosen:
        return examples, examples, "the same for dev, as they are too few to hold any out"
    kept = [example for i, example in enumerate(examples) if i not in chosen]
    return kept, [examples[i] for i in sorted(chosen)], f"{len(chosen):,} held out for dev"
