"""The commands' flags, which come from the tasks' settings."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Annotated, Any

from typer import Option

Command = Callable[..., None]


def with_flags(command: Command, arguments: Sequence[str]) -> Command:
    """Gives a command every task's flags, as its `**options`.

    Only those that were used are passed, so that a task refuses one that is not its own. Other packages' tasks are
    imported only if the arguments call for more than plait's own have.
    """
    from plait.tasks._registry import BUILT_IN, PRETRAINED, all_tasks

    *own, _ = inspect.signature(command).parameters.values()
    name = "train" if command.__name__ == "crossvalidate" else command.__name__
    flags = _flags(
        name, [PRETRAINED["embed"]] if name in ("embed", "search") else [*BUILT_IN.values(), *PRETRAINED.values()]
    )
    used = {word[2:].partition("=")[0].removeprefix("no-").replace("-", "_") for word in arguments if word[:2] == "--"}
    if used - {*flags, *(parameter.name for parameter in own), "set", "json"} and name not in ("embed", "search"):
        flags = _flags(name, [*all_tasks().values(), *PRETRAINED.values()])

    @functools.wraps(command)
    def run(**values: Any) -> None:
        command(**{name: value for name, value in values.items() if name not in flags or value is not None})

    vars(run)["__signature__"] = inspect.Signature([*own, *flags.values()])
    return run


def _flags(command: str, tasks: Iterable[Any]) -> dict[str, inspect.Parameter]:
    found: dict[str, dict[str, dataclasses.Field[Any]]] = {}  # By the flag's name, and then the task's.
    for task in (tasks := list(tasks)):
        record = task.sampling_type if command == "generate" else task.settings_type
        for field in dataclasses.fields(record) if record else ():
            if command in field.metadata["commands"] and field.metadata["help"]:
                found.setdefault(field.name, {}).setdefault(task.name, field)
    return {name: _parameter(name, fields, len({task.name for task in tasks})) for name, fields in found.items()}


def _parameter(name: str, fields: dict[str, dataclasses.Field[Any]], task_count: int) -> inspect.Parameter:
    """Its value stays text, for the task's settings to check."""
    first, flag = next(iter(fields.values())), "--" + name.replace("_", "-")
    if first.type in (bool, bool | None):
        names = flag if first.default is False else f"{flag}/--no-{flag[2:]}"
        annotation: Any = Annotated[bool | None, Option(names, help=_help(fields, task_count))]
    else:
        kind = list[str] if name == "text" else str  # A pair has two.
        annotation = Annotated[kind | None, Option(flag, metavar=_metavar(first), help=_help(fields, task_count))]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _metavar(field: dataclasses.Field[Any]) -> str:
    by_type = "N" if field.type in (int, int | None) else "X" if field.type in (float, float | None) else ""
    return field.metadata["metavar"] or by_type or ("KIND" if field.metadata["choices"] else "NAME")


def _help(fields: dict[str, dataclasses.Field[Any]], task_count: int) -> str:
    """Each wording once, after the tasks that have it, unless most do."""
    tasks_by_help: dict[str, list[str]] = {}
    for task, field in fields.items():
        is_shown = field.default not in (None, "") and not isinstance(field.default, bool)
        text = field.metadata["help"] + f"; without it, {field.default}" * is_shown
        tasks_by_help.setdefault(text, []).append(task)
    return " ".join(
        f"{text}." if len(tasks) > task_count / 2 else f"{', '.join(tasks)}: {text[0].lower()}{text[1:]}."
        for text, tasks in sorted(tasks_by_help.items(), key=lambda item: -len(item[1]))
    )
