"""The state of a run after its last finished epoch.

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

from plait._errors import InputError
from plait._training import storage
from plait._training.model import TRAINING_STATE, Epoch, facts_of
from plait._training.task import Arrays, Learner, Task
from plait.formats._text import FilePath

_LATEST, _LEARNER = TRAINING_STATE + "latest/", TRAINING_STATE + "learner/"


@dataclass
class Run:
    """All that training changes."""

    task: Task[Any, Any]
    learner: Learner[Any]
    history: list[Epoch] = field(default_factory=list)
    best: Arrays = field(default_factory=dict)


def checkpoint_path(model: FilePath) -> Path:
    return Path(f"{os.fspath(model)}.checkpoint")


class Checkpoint:
    """The file beside a model that is being trained. `sources` is what the run has read, by name."""

    def __init__(self, model: FilePath, sources: Mapping[str, Iterable[object]]) -> None:
        self.path = checkpoint_path(model)
        self.sources = {name: _fingerprint(items) for name, items in sources.items()}

    def save(self, run: Run) -> None:
        arrays = dict(run.best)
        for name, array in run.task.state_dict().items():
            if not np.array_equal(array, run.best[name]):
                arrays[_LATEST + name] = array
        arrays |= {_LEARNER + name: array for name, array in run.learner.state_dict().items()}
        storage.write(self.path, arrays, facts_of(run.task, run.history) | {"sources": self.sources})

    def restore(self, run: Run) -> None:
        """Puts a fresh run into the saved state. Refuses if the two differ in their data or their settings."""
        arrays, facts = storage.read(self.path)
        if difference := self._difference(facts, run.task):
            raise InputError(f"{self.path}: cannot resume, since {difference}; leave out --resume to start afresh")
        run.history = facts["history"]
        run.best = {name: array for name, array in arrays.items() if not name.startswith(TRAINING_STATE)}
        run.task.load_state_dict(run.best | _under(_LATEST, arrays))
        run.learner.load_state_dict(_under(_LEARNER, arrays))

    def _difference(self, saved: dict[str, Any], task: Task[Any, Any]) -> str | None:
        if "sources" not in saved:
            return "it is a finished model"
        before, now = ({"the task": facts["task"], **facts["options"]} for facts in (saved, facts_of(task, [])))
        before = asdict(type(task.settings)()) | before  # A checkpoint may be older than a setting.
        for name in now:
            if before[name] != now[name]:
                return f"{name} was {before[name]} and is now {now[name]}"
        for name, digest in self.sources.items():
            if saved["sources"].get(name) != digest:
                return f"the {name} are not the same"
        return None


def _fingerprint(items: Iterable[object]) -> str:
    """A digest of any objects. Pickling only turns them into bytes to hash; nothing is ever unpickled."""
    digest = hashlib.sha256()
    for item in items:
        digest.update(pickle.dumps(item, protocol=5))
    return digest.hexdigest()


def _under(prefix: str, arrays: Arrays) -> Arrays:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
