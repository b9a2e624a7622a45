"""Print the page of settings and flags, from the tasks' declarations of them: `make reference`."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from plait._training.settings import EMBEDDING
from plait.tasks import Task
from plait.tasks._registry import BUILT_IN, PRETRAINED

INTRODUCTION = """\
# Settings and flags

This page lists each task's flags, and its keys for `plait train --set KEY=VALUE`. `plait train TASK --help` prints the
same keys. [Commands](commands.md) has the commands' own options, such as `--dev` and `--threads`. `make reference`
writes this page from the source.

In Python, flags and keys are both keyword arguments, so `--lm-weight 0.3` is `lm_weight=0.3`.

A table of keys has a column of defaults for each `--arch`, and the first is the default architecture. A `-` marks a
key that the architecture does not use, and training tells you if you set it."""


def table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (heading, *rows)]
    return "\n".join([lines[0], "|---" * len(heading) + "|", *lines[1:]])


def spelt(value: Any) -> str:
    """As it is typed on a command line."""
    text = str(value)
    return text.lower() if text in ("True", "False", "None") else text.removesuffix(".0")


def assignments(values: Mapping[str, Any]) -> str:
    return ", ".join(f"`{key}={spelt(value)}`" for key, value in values.items())


def flag_row(field: dataclasses.Field[Any], embeds: bool) -> tuple[str, ...]:
    flag, is_switch = field.name.replace("_", "-"), field.type in (bool, bool | None)
    names = f"`--{flag}`, `--no-{flag}`" if is_switch and field.default is not False else f"`--{flag}`"
    default = "" if is_switch or field.default in (None, "") else spelt(field.default)
    commands = [name for name in field.metadata["commands"] if embeds or name not in EMBEDDING]
    return names, ", ".join(commands), default, field.metadata["help"]


def flag_rows(task: type[Task[Any]]) -> list[tuple[str, ...]]:
    records = filter(None, [task.settings_type, task.sampling_type])
    fields = (field for record in records for field in dataclasses.fields(record))
    return [
        flag_row(field, task.name == "embed")
        for field in fields
        if field.metadata["commands"] and field.metadata["help"]
    ]


def flag_table(rows: Iterable[Sequence[str]]) -> str:
    return table(["Flag", "Commands", "Default", "Meaning"], rows)


def section(task: type[Task[Any]], shared: Sequence[tuple[str, ...]]) -> Iterator[str]:
    settings = task.settings_type
    yield f"## {task.name}"
    yield f"{task.__doc__} See [`{task.name}`]({task.name}.md)."
    if own := [row for row in flag_rows(task) if row not in shared]:
        yield flag_table(own)

    (_, *architectures, _), *keys = settings.table()
    rows = [[f"`{key}`", *map(spelt, defaults), meaning] for key, *defaults, meaning in keys]
    yield table(["Key", *(f"`{name}`" for name in architectures), "Meaning"], rows)

    if settings.fewest_steps:
        yield f"With little data the default `epochs` is raised, to make about {settings.fewest_steps:,} steps."
    if settings.with_encoder:
        yield f"With `--encoder`, these defaults differ: {assignments(settings.with_encoder)}."
    for architecture, defaults in settings.on_ranks.items():
        yield f"On several MPI ranks, `{architecture}` has these defaults for each rank: {assignments(defaults)}."


def from_the_hub(shared: Sequence[tuple[str, ...]]) -> Iterator[str]:
    yield "## With a base from the hub"
    yield "A [model from the hub](hub.md) has these flags beside those of its task, and only these keys."
    flags, keys = dict[tuple[str, ...], list[str]](), dict[tuple[str, str], dict[str, str]]()
    for name, task in PRETRAINED.items():
        for row in flag_rows(task):
            known = flag_rows(BUILT_IN[name]) if name in BUILT_IN else ()
            if row not in known and all(row[0] != flag for flag, *_ in shared):
                flags.setdefault(row, []).append(f"`{name}`")
        for key, default, meaning in task.settings_type.table()[1:] if name != "embed" else ():
            keys.setdefault((key, meaning), {})[name] = spelt(default)
    rows = ([flag, ", ".join(names), *rest] for (flag, *rest), names in flags.items())
    yield table(["Flag", "Tasks", "Commands", "Default", "Meaning"], rows)
    names = [name for name in PRETRAINED if name != "embed"]
    rows = ([f"`{key}`", *(own.get(name, "-") for name in names), meaning] for (key, meaning), own in keys.items())
    yield table(["Key", *(f"`{name}`" for name in names), "Meaning"], rows)
    yield "An `lr` of 0 is chosen by the network's width, and by whether it is tuned whole."


def page() -> Iterator[str]:
    first, *others = map(flag_rows, BUILT_IN.values())
    shared = [row for row in first if all(row in rows for rows in others)]
    yield INTRODUCTION
    yield "## Every task"
    yield flag_table(shared)
    for task in BUILT_IN.values():
        yield from section(task, shared)
    yield from from_the_hub(shared)


if __name__ == "__main__":
    print("\n\n".join(page()))
