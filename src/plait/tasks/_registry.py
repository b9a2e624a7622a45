"""The tasks, by the names that commands and model files know them by.

Another package adds one as an entry point in the group `plait.tasks`. A name only ever chooses among those that are
installed, so a model file cannot have a module imported by naming it.
"""

import logging
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from plait._errors import InputError
from plait._training.settings import unknown
from plait._training.task import Task
from plait.tasks._builtin.caption import Caption
from plait.tasks._builtin.classify.task import Classify
from plait.tasks._builtin.handwriting.task import Handwriting
from plait.tasks._builtin.image import Image
from plait.tasks._builtin.lm.task import LanguageModel
from plait.tasks._builtin.parse.task import Parse
from plait.tasks._builtin.table.task import Table
from plait.tasks._builtin.tag.task import Tag
from plait.tasks._builtin.transcribe.task import Transcribe
from plait.tasks._builtin.translate import Translate
from plait.tasks._builtin.trees import Trees
from plait.tasks._builtin.vectors.task import Vectors
from plait.tasks._pretrained.choosing import PRETRAINED as PRETRAINED

_GROUP = "plait.tasks"

BUILT_IN: dict[str, type[Task[Any]]] = {
    task.name: task
    for task in (
        Parse,
        Tag,
        Trees,
        Classify,
        Table,
        Image,
        LanguageModel,
        Vectors,
        Translate,
        Transcribe,
        Caption,
        Handwriting,
    )
}


def task_named(name: str) -> type[Task[Any]] | None:
    if name in BUILT_IN:
        return BUILT_IN[name]
    if name == "answer":
        return PRETRAINED[name]
    return next(map(_loaded, entry_points(group=_GROUP, name=name)), None)


def find_task(name: str) -> type[Task[Any]]:
    if (task := task_named(name)) is None:
        raise unknown("task", name, [*BUILT_IN, "answer", *entry_points(group=_GROUP).names])
    return task


def all_tasks() -> dict[str, type[Task[Any]]]:
    """Another package's task that cannot be loaded is left out, so that it does not stop the others."""
    tasks = BUILT_IN | {"answer": PRETRAINED["answer"]}
    for entry in entry_points(group=_GROUP):
        try:
            tasks.setdefault(entry.name, _loaded(entry))
        except InputError as error:
            logging.getLogger("plait").warning(f"Left out: {error}.")
    return tasks


def _loaded(entry: EntryPoint) -> type[Task[Any]]:
    try:
        task = entry.load()
    except (ImportError, AttributeError) as error:
        raise InputError(f"the task {entry.name} cannot be imported from {entry.value} ({error})") from None
    if not isinstance(task, type) or not issubclass(task, Task) or getattr(task, "name", None) != entry.name:
        raise InputError(f"{entry.value} is not a subclass of plait.tasks.Task whose name is {entry.name}")
    return task
