"""Opening a model, or another toolkit's file that stands for one. A file is known by its first bytes."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from plait._errors import InputError, MissingPackage
from plait._training import storage
from plait._training.model import Model, model_from
from plait._training.settings import Settings
from plait._training.start import Start, afresh, growing
from plait.formats._arpa import read_arpa, starts_like_arpa
from plait.formats._messages import quoted
from plait.formats._paths import FilePath, suffix_of
from plait.formats._vectors import WordVectors, read_vectors, starts_like_vectors
from plait.formats._writing import start_of
from plait.pretrained._files import Files, is_pretrained
from plait.pretrained._loading import open_files
from plait.tasks._builtin.lm.task import LanguageModel
from plait.tasks._builtin.vectors.task import Vectors
from plait.tasks._pretrained.base import PretrainedTask, base_files
from plait.tasks._pretrained.choosing import PRETRAINED, task_for, task_of
from plait.tasks._registry import find_task, task_named


def load(path: FilePath, *, precision: str | None = None) -> Model:
    """Opens a model file, or the best epoch of a checkpoint. Raises `plait.InputError` if it is not whole.

    A file of word vectors opens as a model for `vectors`, and an ARPA file as one for `lm`. A folder of `transformers`,
    or `"OWNER/MODEL"` or `"OWNER/MODEL@REVISION"` on the hub, opens as one for [the task of its head](hub.md#models).
    `precision`, such as `"int8"`, is that of the model's matrix products, wherever a call names no other.
    """
    checked = Settings.parse({"precision": precision})
    if is_pretrained(path):
        model = Model(task_of(files := open_files(path)).opened(files, checked.precision), [])
    else:
        model = _open(path)
    model._precision = checked.precision
    return model


def _open(path: FilePath) -> Model:
    if storage.is_foreign(Path(path)):
        start = start_of(path)
        if starts_like_arpa(start) or suffix_of(path) == ".arpa":
            return Model(LanguageModel.from_arpa(read_arpa(path)), [])
        if starts_like_vectors(start):
            return Model(Vectors.from_vectors(read_vectors(path)), [])
    arrays, facts = storage.read(path := Path(path))
    if facts["options"].get("arch") == "pretrained" and facts["task"] in PRETRAINED:
        return model_from(PRETRAINED[facts["task"]], arrays, facts)
    if (task_type := task_named(facts["task"])) is None:
        advice = "upgrade plait, or install the package that adds it"
        raise InputError(f"{path}: this plait has no task {quoted(facts['task'])}; {advice}")
    try:
        return model_from(task_type, arrays, facts)
    except MissingPackage:
        raise
    except InputError as error:
        raise InputError(f"{path}: a newer plait made this model, so upgrade plait ({error})") from None


def start_of_run(name: str, choices: Mapping[str, Any]) -> tuple[Start, dict[str, Any]]:
    """What a task's training starts from, and the choices with the name of any `base` in place of a model."""
    task_type, choices = find_task(name), dict(choices)
    if (base := choices.get("base")) is None:
        return afresh(task_type), choices
    if choices.get("encoder") or choices.get("freeze"):
        raise InputError("--encoder starts a new model, and --base goes on from one; give one or the other")
    choices["base"] = "a model in memory" if isinstance(base, Model) else os.fspath(base)
    if not isinstance(base, Model) and is_pretrained(base):
        if name == "parse":  # No model on the hub has such a head.
            return afresh(task_type), choices | {"encoder": choices["base"], "base": None}
        own_type = task_of(files := open_files(base))
        with files.explaining():
            earlier = own_type.config_of(files) if own_type.name == name else {}
        return _from_files(name, files, earlier), choices
    task = (base if isinstance(base, Model) else _open(base))._task
    if isinstance(task, PretrainedTask):
        files = task.without_adapters(task.files) if isinstance(base, Model) else base_files(base)
        return _from_files(name, files, task.config if task.name == name else {}), choices
    if task.name != name:
        raise InputError(f"the base is a model for {task.name}, and not for {name}")
    return growing(task), choices


def _from_files(name: str, files: Files, earlier: Mapping[str, Any]) -> Start:
    task_type = task_for(name, files)
    return Start(
        task_type,
        lambda settings, examples, _: task_type.going_on(files, earlier, settings, examples),
        task_type.defaults_for(files),
    )


def open_vectors(path: FilePath) -> WordVectors:
    """Those of a file of vectors, or a model's embeddings."""
    if Path(path).is_file() and not storage.is_foreign(Path(path)):
        return load(path).word_vectors()
    return read_vectors(path)
