"""Where a run saves its model: what it may replace there, and what it goes on from."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from plait._errors import InputError
from plait._ranks import training_ranks
from plait._training import storage
from plait._training.checkpoint import Run, checkpoint_path
from plait._training.model import Model, model_from
from plait.formats._writing import check_replaceable, reserving


@dataclass(frozen=True)
class Destination:
    """Every rank calls its methods, and only the first touches the files."""

    path: Path
    task: str
    resume: bool
    overwrite: bool

    @property
    def checkpoint(self) -> Path:
        return checkpoint_path(self.path)

    @contextmanager
    def reserved(self, sources: Iterable[object]) -> Iterator[None]:
        """Refuses, before any work, to destroy what is there; and keeps other runs away while this one lasts."""
        if not training_ranks.get().is_first:
            yield
            return
        with reserving(self.path), reserving(self.checkpoint):
            check_replaceable(self.path, sources, self.overwrite, lambda path: self._kind(path) == "model")
            is_stopped = self._kind(self.checkpoint) == "checkpoint"
            if is_stopped and not self.resume and not self.overwrite:
                advice = "say --resume to go on from it, or --overwrite to start afresh"
                raise InputError(f"{self.checkpoint}: this is the checkpoint of a run that was stopped; {advice}")
            check_replaceable(self.checkpoint, sources, self.overwrite, lambda path: is_stopped)
            yield

    def _kind(self, path: Path) -> str | None:
        """That of a file of this task."""
        facts = storage.read_header(path)
        return None if facts.get("task") != self.task else "checkpoint" if storage.PROGRESS in facts else "model"

    def _saved(self) -> Path | None:
        """The file that a resumed run goes on from. Only the first rank finds one."""
        return next(filter(self._kind, (self.checkpoint, self.path)), None) if training_ranks.get().is_first else None

    def saved_settings(self, names: Collection[str], defaults: dict[str, Any]) -> dict[str, Any]:
        """A file may be older than a setting, and then it has the default."""
        saved = self._saved()
        settings: Any = training_ranks.get().agree(defaults | storage.read_header(saved)["options"] if saved else {})
        return {name: settings[name] for name in names if name in settings}

    def go_on(self, run: Run) -> Model | str:
        """Returns the model, if it is finished. Otherwise it restores the run if it can, and returns words on that."""
        saved = self._saved()
        found: Any = training_ranks.get().agree(saved and (saved, *storage.read(saved)))
        if not found:
            return "No checkpoint; starting afresh."
        path, arrays, facts = found
        is_finished = storage.PROGRESS not in facts
        if difference := run.differences(facts):
            if self.overwrite:
                return f"Starting afresh, since {difference}."
            cause = "this model is finished, and would be replaced" if is_finished else "cannot resume"
            raise InputError(f"{path}: {cause}, since {difference}; say --overwrite to start afresh")
        if is_finished:
            return model_from(type(run.task), arrays, facts)
        run.restore(arrays, facts)
        epochs, steps = len(run.history), run.progress.steps
        return f"Resuming after step {steps:,} of epoch {epochs + 1}." if steps else f"Resuming after epoch {epochs}."
