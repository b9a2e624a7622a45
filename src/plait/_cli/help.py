"""The end of `plait train --help`, made from the tasks themselves."""

from collections.abc import Sequence
from typing import Any

from plait._training.task import Task
from plait.tasks._registry import all_tasks

_VERBATIM = "\b\n"  # Marks a paragraph that is not to be wrapped.


def tasks_help(arguments: Sequence[str]) -> str:
    tasks = all_tasks()
    for argument in arguments:
        if argument in tasks:
            return _settings_help(tasks[argument])
    lines = [f"  {name:<12}{(task.__doc__ or '').strip().partition(chr(10))[0]}" for name, task in tasks.items()]
    return _VERBATIM + "\n".join(["Tasks (plait train TASK --help lists a task's settings):", *lines])


def _settings_help(task: type[Task[Any]]) -> str:
    heading, *rows = task.settings_type.table()
    lines = [f"Settings of {task.name} for --set, with their defaults for each --arch (the first is the default):"]
    for name, *values, help in [["", *heading[1:-1], ""], *rows]:
        lines.append(f"  {name:<16}{''.join(f'{value:<11}' for value in values)}{help}".rstrip())
    if task.settings_type.with_encoder:
        changed = ", ".join(f"{name}={value}" for name, value in task.settings_type.with_encoder.items())
        lines += ["", f"With --encoder, these defaults differ: {changed}."]
    return _VERBATIM + "\n".join(lines)
