"""The state of a run after its last finished epoch, or some way into a long one.

A checkpoint is a model file of the best epoch so far, which also holds the latest weights and the learner's state.
"""

import hashlib
import os
import pickle
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from plait._arrays import Arrays
from plait._errors import InputError
from plait._ranks import team
from plait._training import storage
from plait._training.model import TRAINING_STATE, Epoch, facts_of
from plait._training.task import Learner, Task
from plait.formats._text import FilePath

_LATEST, _LEARNER = TRAINING_STATE + "latest/", TRAINING_STATE + "learner/"


@dataclass
class Stride:
    """How far the epoch that is under way has come."""

    steps: int = 0
    seen: int = 0
    loss: float = 0.0


@dataclass
class Run:
    """All that training changes. `seconds` had been spent by the last checkpoint."""

    task: Task[Any, Any]
    learner: Learner[Any]
    history: list[Epoch] = field(default_factory=list)
    best: Arrays = field(default_factory=dict)
    stride: Stride = field(default_factory=Stride)
    seconds: float = 0.0


def checkpoint_path(model: FilePath) -> Path:
    return Path(f"{os.fspath(model)}.checkpoint")


class Checkpoint:
    """The file beside a model that is being trained. `sources` has a `fingerprint` of what was read, by name.

    Every rank calls its methods, and only the first touches the file.
    """

    def __init__(self, model: FilePath, sources: Mapping[str, str]) -> None:
        self.path, self.sources = checkpoint_path(model), sources

    def exists(self) -> bool:
        return team.get().agree(self.path.exists())

    def save(self, run: Run) -> None:
        learner = run.learner.state_dict()
        if not team.get().is_first:
            return
        latest = run.task.state_dict()
        arrays = dict(run.best or latest)
        arrays |= {_LATEST + name: array for name, array in latest.items() if not np.array_equal(array, arrays[name])}
        arrays |= {_LEARNER + name: array for name, array in learner.items()}
        facts = {"sources": self.sources, "stride": asdict(run.stride), "seconds": run.seconds}
        storage.write(self.path, arrays, facts_of(run.task, run.history) | facts)

    def restore(self, run: Run) -> None:
        """Puts a fresh run into the saved state. Refuses if the two differ in their data or their settings."""
        ranks = team.get()
        arrays, facts = ranks.agree(storage.read(self.path) if ranks.is_first else ({}, {}))
        if difference := self._difference(facts, run.task):
            raise InputError(f"{self.path}: cannot resume, since {difference}; leave out --resume to start afresh")
        run.history, run.stride, run.seconds = facts["history"], Stride(**facts["stride"]), facts["seconds"]
        model = {name: array for name, array in arrays.items() if not name.startswith(TRAINING_STATE)}
        run.best = model if run.history else {}
        run.task.load_state_dict(model | _under(_LATEST, arrays))
        run.learner.load_state_dict(_under(_LEARNER, arrays))

    def _difference(self, saved: dict[str, Any], task: Task[Any, Any]) -> str | None:
        if "sources" not in saved:
            return "it is a finished model"
        before, now = ({"the task": facts["task"], **facts["options"]} for facts in (saved, facts_of(task, [])))
        before = asdict(type(task.settings)()) | before  # A checkpoint may be older than a setting.
        differences = [
            f"the {name} are not the same" for name, new in self.sources.items() if saved["sources"][name] != new
        ]
        differences += [
            f"{name} was {before[name]} and is now {new}" for name, new in now.items() if before[name] != new
        ]
        return ", and ".join(differences[:3])


def fingerprint(items: Iterable[object]) -> str:
    """A digest of any objects. Pickling only turns them into bytes to hash; nothing is ever unpickled."""
    digest = hashlib.sha256()
    for item in items:
        digest.update(pickle.dumps(item, protocol=5))
    return digest.hexdigest()


def _under(prefix: str, arrays: Arrays) -> Arrays:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
