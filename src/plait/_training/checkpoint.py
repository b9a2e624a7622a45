"""The state of a run after its last finished epoch, or some way into a long one.

A checkpoint is a model file of the best epoch so far, which also holds the latest weights and the learner's state.
"""

import hashlib
import json
import pickle
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from plait._arrays import Arrays
from plait._ranks import training_ranks
from plait._training import storage
from plait._training.learner import Learner
from plait._training.metric import Metric
from plait._training.model import Digests, Epoch, facts_of
from plait._training.storage import PROGRESS, TRAINING_STATE
from plait._training.task import Task

_LATEST, _LEARNER = TRAINING_STATE + "latest/", TRAINING_STATE + "learner/"


@dataclass
class EpochProgress:
    """How far the epoch that is under way has come."""

    steps: int = 0
    seen: int = 0
    loss: float = 0.0


@dataclass
class Run:
    """All that training changes. `seconds` had been spent by the last checkpoint, which lies beside `output`."""

    task: Task[Any]
    learner: Learner
    metric: Metric[Any]
    digests: Digests
    output: Path | None
    history: list[Epoch] = field(default_factory=list)
    best: Arrays = field(default_factory=dict)
    progress: EpochProgress = field(default_factory=EpochProgress)
    seconds: float = 0.0

    def save_checkpoint(self) -> None:
        """Every rank calls it, and only the first touches the file."""
        if self.output is None:
            return
        learner = self.learner.state_dict()
        if not training_ranks.get().is_first:
            return
        latest = self.task.arrays()
        arrays = dict(self.best or latest)
        arrays |= {_LATEST + name: array for name, array in latest.items() if not np.array_equal(array, arrays[name])}
        arrays |= {_LEARNER + name: array for name, array in learner.items()}
        facts = facts_of(self.task, self.history, self.digests)
        facts |= {PROGRESS: asdict(self.progress), "seconds": self.seconds}
        storage.write(checkpoint_path(self.output), arrays, facts, like=self.output)

    def restore(self, arrays: Arrays, facts: dict[str, Any]) -> None:
        """Puts a fresh run into the state that a checkpoint holds."""
        self.history, self.progress, self.seconds = facts["history"], EpochProgress(**facts[PROGRESS]), facts["seconds"]
        model = {name: array for name, array in arrays.items() if not name.startswith(TRAINING_STATE)}
        self.best = model if self.history else {}
        self.task.load_state_dict(model | _under(_LATEST, arrays))
        self.learner.load_state_dict(_under(_LEARNER, arrays))

    def differences(self, saved: dict[str, Any]) -> str:
        """Words for how the data or the settings of a saved run differ from this one's, if they do."""
        if digests := saved.get("digests"):
            found = [f"the {name} are not the same" for name, new in self.digests.items() if digests[name] != new]
        else:  # Without digests, the data is known by what was gathered from it.
            gathered = json.loads(json.dumps(dict(self.task.config)))
            shared = saved["vocabularies"].keys() - {"columns_read", "layout"}
            is_same = all(_is_within(saved["vocabularies"][key], gathered.get(key)) for key in shared)
            found = [] if is_same else ["the training examples are not the same"]
        before = self.task.settings_type().saved() | saved["options"]  # A file may be older than a setting.
        now = self.task.settings.saved()
        found += [f"{name} was {before[name]} and is now {new}" for name, new in now.items() if before[name] != new]
        return ", and ".join(found[:3])


def checkpoint_path(model: Path) -> Path:
    return Path(f"{model}.checkpoint")


def _is_within(old: Any, new: Any) -> bool:
    if isinstance(old, dict) and isinstance(new, dict):
        return all(key in new and _is_within(old[key], new[key]) for key in old.keys() - {"pretrained"})
    return bool(old == new)


def fingerprint(items: Iterable[object]) -> str:
    """A digest of any objects. Pickling only turns them into bytes to hash; nothing is ever unpickled."""
    digest = hashlib.sha256()
    pickler = _Contents(SimpleNamespace(write=digest.update), protocol=5)
    pickler.fast = True  # Equal objects give equal bytes, whichever of their parts are shared.
    for item in items:
        pickler.dump(item)
    return digest.hexdigest()


class _Contents(pickle.Pickler):
    """It leaves out the names of classes, which change between releases of plait and of NumPy."""

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, np.ndarray):
            return tuple, ([obj.shape, obj.tobytes()],)
        return (tuple, ()) if callable(obj) and obj is not tuple else NotImplemented


def _under(prefix: str, arrays: Arrays) -> Arrays:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
