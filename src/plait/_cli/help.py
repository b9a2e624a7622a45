"""The end of `plait train --help`, made from the tasks themselves."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from plait._training.settings import Settings
from plait._training.task import Task
from plait.tasks._registry import TASKS

_FLAGS = {"arch", "minutes", "seed", "encoder", "freeze"}
_VERBATIM = "\b\n"  # Marks a paragraph that is not to be wrapped.


def tasks_help(arguments: Sequence[str]) -> str:
    for argument in arguments:
        if argument in TASKS:
            return _settings_help(TASKS[argument])
    lines = [f"  {name:<12}{task.__doc__}" for name, task in TASKS.items()]
    return _VERBATIM + "\n".join(["Tasks (plait train TASK --help lists a task's settings):", *lines])


def _settings_help(task: type[Task[Any, Any]]) -> str:
    defaults = [task.configure({"arch": arch}) for arch in task.architectures]
    lines = [f"Settings of {task.name} for --set, with their defaults for each --arch (the first is the default):"]
    lines.append(f"  {'':<16}" + "".join(f"{arch:<11}" for arch in task.architectures).rstrip())
    for field in dataclasses.fields(task.settings_type):
        if field.name not in _FLAGS:
            values = "".join(f"{_shown(task, settings, field.name):<11}" for settings in defaults)
            lines.append(f"  {field.name:<16}{values}{field.metadata['help']}")
    if task.with_encoder:
        changed = ", ".join(f"{name}={value}" for name, value in task.with_encoder.items())
        lines += ["", f"With --encoder, these defaults differ: {changed}."]
    return _VERBATIM + "\n".join(lines)


def _shown(task: type[Task[Any, Any]], settings: Settings, name: str) -> str:
    return "-" if name in task.unused.get(settings.arch, ()) else str(getattr(settings, name))
