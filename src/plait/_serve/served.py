"""A model as the server offers it: under a name, and with the kind of input that it takes."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from plait._errors import InputError
from plait.formats._messages import listing, quoted
from plait.formats._paths import FilePath
from plait.tasks import Model, load


class NoSuchModel(InputError):
    pass


class Served(NamedTuple):
    name: str
    model: Model
    given: str
    """As the command line has it. A request may use this too."""

    @property
    def takes_files(self) -> bool:
        return self.model._task.reader_type.inputs_are_files

    def description(self) -> dict[str, Any]:
        """What OpenAI's clients expect, and then what the page needs."""
        task, card = self.model._task, {"id": self.name, "object": "model", "created": 0, "owned_by": "plait"}
        return card | {"task": task.name, "labels": self.model.labels, "chats": task.chats} | self._input()

    def _input(self) -> dict[str, Any]:
        """An `input` is a `text`, a `picture`, a `sound`, a `list` of the `fields` or an `object` that has them."""
        task: Any = self.model._task
        if self.takes_files:
            return {"input": "sound" if task.name == "transcribe" else "picture", "fields": []}
        if task.name == "table":
            layout = task.layout
            if layout.has_header:
                return {
                    "input": "object",
                    "fields": [layout.names[i] for i in sorted(layout.numbers + layout.categories)],
                }
            return {
                "input": "list",
                "fields": [f"column {i + 1}" for i in range(len(layout.names)) if i != layout.label],
            }
        if task.name == "answer":
            return {"input": "list", "fields": ["question", "context"]}
        if "pairs" in task.config:
            return {"input": "list", "fields": ["first text", "second text"]}
        may_be_pair = task.name == "classify" and task.settings.arch == "pretrained"
        return {"input": "text", "fields": ["text", "second text, if it takes pairs"][: 1 + may_be_pair]}


def served_from(models: Sequence[Model | FilePath], precision: str | None) -> list[Served]:
    """A file or a folder is known by its own name, less `.plait`, and a model in memory by its task."""
    served = []
    for model in models:
        if isinstance(model, Model):
            served.append(Served(model.task, model, model.task))
        else:
            given = os.fspath(model)
            name = Path(given).absolute().name.removesuffix(".plait") if os.path.exists(given) else given
            served.append(Served(name, load(model, precision=precision), given))
    names = [own.name for own in served]
    served = [own._replace(name=own.given) if names.count(own.name) > 1 else own for own in served]
    if not served or len({own.name for own in served}) < len(served):
        raise InputError("name one model or more to serve, each of them once")
    return served


def chosen(served: Sequence[Served], name: Any) -> Served:
    """A name only chooses among those that are being served."""
    names = listing([own.name for own in served], 10)
    if name is None and len(served) > 1:
        raise InputError(f"several models are served, so name one as model: {names}")
    for own in served:
        if name in (None, own.name, own.given):
            return own
    raise NoSuchModel(f"no model {quoted(str(name))} is served; there is {names}")
