"""What every task shares whose network is one that `transformers` knows.

Its model file holds that library's files, with the weights under their own names. Its checkpoints hold only the weights
that learn, and name the base from which the rest come.
"""

import math
import os
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, NoReturn, Self

import numpy as np

import plait
from plait import nn
from plait._arrays import BFLOAT16, Arrays
from plait._errors import InputError
from plait._training import storage
from plait._training.descent import Descent, DescentSettings
from plait._training.learner import Learner
from plait._training.reader import Example
from plait._training.settings import SEARCHING, option, setting
from plait._training.task import Task
from plait.formats._arrivals import groups_of
from plait.formats._paths import FilePath
from plait.pretrained import _tuning
from plait.pretrained._files import Files, is_pretrained
from plait.pretrained._loading import open_files
from plait.pretrained._weights import Blueprint
from plait.tasks._shared.tuning import TUNING, rate_at_width

_SUBWORDS_AT_ONCE = 600  # In training.
_LORA_RATE, _HEAD_RATE = 5e-4, 1e-3


@dataclass(frozen=True, kw_only=True)
class PretrainedSettings(DescentSettings):
    architectures: ClassVar = {"pretrained": TUNING | {"epochs": 3, "batch_size": 16, "lr": 0.0}}
    inferred: ClassVar = ["lora", "lr"]
    trains_in_int8: ClassVar = True

    lora: int | None = setting(None, "The rank of LoRA; 0 tunes the whole network; without it, by size", below=1_025)


@dataclass(frozen=True, kw_only=True)
class ZeroShotOptions:
    labels: Any = option(None, "Classify among these, with no training", SEARCHING, metavar="A,B")  # noqa: RUF009
    prompt: str | None = option(None, "With --labels, a sentence in which {} is a label", SEARCHING, metavar="TEXT")

    def __post_init__(self) -> None:
        if self.prompt is not None:
            raise InputError("with this model, --prompt goes with --labels")


class PretrainedTask(Task[Example]):
    """A subclass says how files become its `network` and its `config`, and how a base's files suit some examples."""

    files: Files
    network: Any
    precision: str | None = None  # That of its frozen weights.
    is_finished = False
    full_rate: ClassVar = 1e-4  # The learning rate of a whole network that is 384 wide. A wider one gets less.

    by_name: ClassVar[dict[str, type["PretrainedTask[Any]"]]] = {}

    @abstractmethod
    def blueprint(self, files: Files) -> Blueprint[Any]: ...

    @classmethod
    def config_of(cls, files: Files) -> dict[str, Any]:
        """That of a finished model."""
        return {}

    @classmethod
    def config_for(
        cls, files: Files, earlier: Mapping[str, Any], settings: Any, examples: Sequence[Any]
    ) -> dict[str, Any]:
        """That with which to train on from some files. `earlier` is their own, if they are of this task."""
        return {}

    @classmethod
    def defaults_for(cls, files: Files) -> Mapping[str, Any]:
        """The settings that differ with such a base."""
        return {}

    def adapted(self, files: Files) -> Files:
        """A base's files, with what the `config` asks for, such as a head."""
        return files

    # Opening.

    @classmethod
    def opened(cls, files: Files, precision: str | None) -> Self:
        with files.explaining():
            task = cls(cls.settings_type.resolve({}), cls.config_of(files))
        return task._frozen(files, precision)

    def _frozen(self, files: Files, precision: str | None) -> Self:
        self.files, self.precision = files, None if precision == "float32" else precision
        self.network, self.is_finished = self.blueprint(files).built(self.precision or True), True
        return self

    def at(self, precision: str | None) -> Self:
        if self.precision == (None if precision == "float32" else precision):
            return self
        vars(other := object.__new__(type(self))).update(vars(self))
        return other._frozen(self.files, precision)

    @classmethod
    def restored(cls, settings: Any, config: dict[str, Any], arrays: Arrays, precision: str | None = None) -> Self:
        task = cls(settings, config)
        if files := files_held(arrays, settings.base or "the model"):
            task.load_state_dict({key: array for key, array in arrays.items() if "/" not in key})
            return task._frozen(files, precision)
        if _tuning.digest_of(files := base_files(config["base"]["name"])) != config["base"]["digest"]:
            raise InputError(f"this checkpoint goes on from {files.name}, which has changed since; put that back")
        task._tune(files, None).load_state_dict(arrays)
        return task.finish(precision)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.restored, (self.settings, dict(self.config), self.arrays(), self.precision)

    # Training.

    @classmethod
    def create(cls, settings: Any, examples: Sequence[Example], vectors: Any) -> NoReturn:
        raise InputError(f"the task {cls.name} goes on from a pretrained model; name one with --base")

    @classmethod
    def going_on(cls, files: Files, earlier: Mapping[str, Any], settings: Any, examples: Sequence[Any]) -> Self:
        name = os.path.abspath(files.name) if os.path.exists(files.name) else files.name
        with files.explaining():
            base = {"name": name, "digest": _tuning.digest_of(files)}
        task = cls(settings, cls.config_for(files, earlier, settings, examples) | {"base": base})
        return task._tune(files, settings.precision)

    def _tune(self, base: Files, precision: str | None) -> Self:
        self.files = self.adapted(base)
        blueprint, settings = self.blueprint(self.files), self.settings
        assert isinstance(settings, PretrainedSettings)
        rank = _tuning.suitable_rank(blueprint) if settings.lora is None else settings.lora
        self.network = _tuning.tunable(blueprint, rank, True if precision in (None, "float32") else precision)
        usual_rate = _LORA_RATE if rank else rate_at_width(self.full_rate, self.network.size)
        self.settings = replace(settings, lora=rank, lr=settings.lr or usual_rate)
        return self

    def learner(self) -> Learner:
        return PretrainedDescent(self)

    def finish(self, precision: str | None) -> Self:
        """What has been learnt goes into the files, and the network is made from those, as it is from a model file."""
        files = _tuning.tuned_files(self.blueprint(self.files), self.network)
        del self.network
        return self._frozen(files, precision)

    def _keyed_parameters(self) -> dict[str, plait.Parameter]:
        return {key: weights for key, weights in super()._keyed_parameters().items() if weights.requires_grad}

    # The model file.

    def arrays(self) -> Arrays:
        if not self.is_finished:
            return super().arrays()
        weights = self.files.weights().arrays.items()
        arrays = {f"weights/{name}": own.view(np.uint16) if own.dtype == BFLOAT16 else own for name, own in weights}
        arrays |= {f"files/{name}": np.frombuffer(content, np.uint8) for name, content in self.files.contents.items()}
        return super().arrays() | arrays | {f"adapters/{key}": array for key, array in self.files.adapters.items()}

    def without_adapters(self, files: Files) -> Files:
        return _tuning.merged(self.blueprint(files))

    def export_folder(self, folder: Path) -> None:
        _tuning.export(self.blueprint(self.files), folder)

    def weight_count(self) -> int:
        return sum(math.prod(weights.shape) for weights in self.network._keyed_parameters().values())

    def describe(self) -> str:
        network = f"a {self.files.config['model_type']} of {self.weight_count():,} weights"
        return network if getattr(self.settings, "lora", None) is None else f"{network}, {self.tuning()}"

    def tuning(self) -> str:
        return f"tuned by LoRA of rank {rank}" if (rank := getattr(self.settings, "lora", 0)) else "tuned whole"


class PretrainedDescent(Descent):
    """A head's output layer has a rate of its own."""

    def apart(self) -> tuple[nn.Module, float]:
        output = getattr(getattr(self.task.network, "head", None), "output", None)
        return output or nn.Module(), max(self.task.settings.lr, _HEAD_RATE)

    def pieces(self, batch: Sequence[Any]) -> Iterator[Sequence[Any]]:
        return groups_of(batch, len(batch), self.task.size, _SUBWORDS_AT_ONCE)

    def conclude(self, history: Sequence[Mapping[str, Any]], everything: Sequence[Any] | None) -> None:
        self.optimizers, self.parameters = {}, []
        self.task.finish(None)


def files_held(arrays: Arrays, name: str) -> Files | None:
    """Those in a model file's arrays."""

    def under(prefix: str) -> Arrays:
        return {key.removeprefix(prefix): array for key, array in arrays.items() if key.startswith(prefix)}

    if not (contents := {file: array.tobytes() for file, array in under("files/").items()}):
        return None
    weights = {key: own.view(BFLOAT16) if own.dtype == np.uint16 else own for key, own in under("weights/").items()}
    return Files(name, contents, weights, under("adapters/"))


def base_files(name: FilePath) -> Files:
    """Those on the hub, in a folder, or in a finished model of such a task, with what LoRA has learnt merged in."""
    if is_pretrained(name):
        return open_files(name)
    if not os.path.exists(name):
        raise InputError(f"this checkpoint goes on from {os.fspath(name)}, which is no longer there; put that back")
    arrays, facts = storage.read(Path(name))
    if not (files := files_held(arrays, os.fspath(name))):
        raise InputError(f"{os.fspath(name)}: this is a checkpoint; finish its run with --resume, and name the model")
    task_type = PretrainedTask.by_name[facts["task"]]
    return task_type(task_type.settings_type.resolve(facts["options"]), facts["vocabularies"]).without_adapters(files)
