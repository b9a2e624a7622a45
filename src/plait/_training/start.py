"""What a run starts from: nothing, or a base that it goes on from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from plait._errors import InputError
from plait._training.descent import DescentSettings
from plait._training.settings import COLUMN_OPTIONS, Settings
from plait._training.task import Task
from plait.formats import WordVectors

_OF_ONE_RUN = {*Settings.names() - {"arch", "batch_size"}, *COLUMN_OPTIONS, "token_column", "tag_column"}


class Start(NamedTuple):
    task_type: type[Task[Any]]
    create: Callable[[Any, Sequence[Any], WordVectors | None], Task[Any]]
    defaults: Mapping[str, Any] = {}
    """They come between the architecture's and the user's."""
    base: Task[Any] | None = None

    def choices(self, given: Mapping[str, Any]) -> dict[str, Any]:
        chosen = {name: value for name, value in given.items() if value is not None}
        return {
            name: own for name, own in self.defaults.items() if name != "epochs" or "minutes" not in chosen
        } | chosen


def afresh(task_type: type[Task[Any]]) -> Start:
    return Start(task_type, task_type.create)


def growing(base: Task[Any]) -> Start:
    """It keeps the base's settings, but for its budget and its columns. The first steps are gentler."""
    defaults = {name: value for name, value in base.settings.saved().items() if name not in _OF_ONE_RUN}
    if isinstance(base.settings, DescentSettings) and base.settings.descends() and not base.settings.base:
        defaults |= {"lr": base.settings.lr / 2, "warmup": max(base.settings.warmup, 0.05)}

    def create(settings: Settings, examples: Sequence[Any], vectors: WordVectors | None) -> Task[Any]:
        if vectors is not None:
            raise InputError("the base has its vectors already, so leave --vectors out")
        _check_same_network(base, settings)
        (task := type(base)(settings, base.grown_config(examples))).adopt(base)
        return task

    return Start(type(base), create, defaults, base)


def _check_same_network(base: Task[Any], settings: Settings) -> None:
    def shapes(task: Task[Any]) -> dict[str, Any]:
        return {key: weights.shape for key, weights in task._keyed_parameters().items()}

    for name, value in base.settings.saved().items():
        if name in _OF_ONE_RUN or isinstance(value, float) or (new := getattr(settings, name)) == value:
            continue
        is_of_learning = name in DescentSettings.names() - {"arch"} or name == "min_count"
        if not is_of_learning and (
            not isinstance(value, int)
            or name.endswith(("size", "grams"))
            or shapes(type(base)(replace(base.settings, **{name: new}), dict(base.config))) != shapes(base)
        ):
            raise InputError(f"the base has {name} {value}, so it cannot go on with {new}; leave that setting out")
