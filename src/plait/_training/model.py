"""A trained model: what `plait.train` and `plait.load` return."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import plait
from plait._errors import InputError
from plait._training import storage
from plait._training.settings import Options
from plait._training.task import Data, Scores, Task
from plait.formats._text import FilePath, quoted

Epoch = dict[str, Any]  # epoch, steps, seconds, loss, dev (its scores) and best (whether none before it was better).

TRAINING_STATE = "training/"  # A checkpoint is a model file with more arrays, whose names start with this.


class Model:
    """A trained model of any task. Several threads may use one at once.

    Data is a path, or the task's examples as objects. `options` are those of the command, such as `encoding`.
    """

    def __init__(self, task: Task[Any, Any], history: list[Epoch]) -> None:
        task.eval()
        self._task, self._history = task, history

    @property
    def task(self) -> str:
        """The task's name."""
        return self._task.name

    @property
    def options(self) -> dict[str, Any]:
        """Every setting that it was trained with, defaults too."""
        return dataclasses.asdict(self._task.settings)

    @property
    def history(self) -> list[Epoch]:
        """For each epoch: `epoch`, `steps`, `seconds`, `loss`, the scores on `dev`, and whether it was `best` yet."""
        return self._history

    def predict(self, inputs: Data, **options: Any) -> list[Any]:
        """One answer for each input, in order."""
        return list(self._task.answers(inputs, self._task.choose(options)))

    def evaluate(self, data: Data, **options: Any) -> Scores:
        """The task's scores on labelled data. Shares run from 0 to 100."""
        chosen = self._task.choose(options)
        with plait.no_grad():
            return self._task.score(labelled(self._task, data, chosen), chosen)

    def save(self, path: FilePath) -> None:
        """Writes the model as one file. A file that is already there is replaced only by a whole new one."""
        storage.check_writable(Path(path))
        storage.write(Path(path), self._task.state_dict(), facts_of(self._task, self._history))

    def __repr__(self) -> str:
        return f"<plait model for {self.task}: {self._task.settings.arch}, {self._task.describe()}>"


def labelled(task: Task[Any, Any], data: Data, options: Options) -> Iterator[Any]:
    """The examples that can be scored, of which there must be one."""
    examples = (example for example in task.read_labelled(data, options) if not task.flaw(example))
    if not (first := list(itertools.islice(examples, 1))):
        raise InputError("there are no examples to evaluate on")
    return itertools.chain(first, examples)


def facts_of(task: Task[Any, Any], history: list[Epoch]) -> dict[str, Any]:
    """All that a model file holds beside the weights."""
    options = dataclasses.asdict(task.settings)
    return {"task": task.name, "options": options, "vocabularies": dict(task.vocabularies), "history": history}


def best_epoch(history: list[Epoch]) -> Epoch:
    """The epoch whose weights a model has."""
    return next(epoch for epoch in reversed(history) if epoch["best"])


def load_model(path: Path, tasks: Mapping[str, type[Task[Any, Any]]]) -> Model:
    arrays, facts = storage.read(path)
    if facts["task"] not in tasks:
        raise InputError(f"{path}: this plait has no task {quoted(facts['task'])}; upgrade plait")
    task_type = tasks[facts["task"]]
    try:
        task = task_type(task_type.configure(facts["options"]), facts["vocabularies"])
    except InputError as error:
        raise InputError(f"{path}: a newer plait made this model, so upgrade plait ({error})") from None
    task.load_state_dict({name: array for name, array in arrays.items() if not name.startswith(TRAINING_STATE)})
    return Model(task, facts["history"])


def printed_answers(model: Model, inputs: Data, options: Mapping[str, Any]) -> Iterator[str]:
    """`Model.predict` as a stream of text, in flat memory."""
    task = model._task
    chosen = task.choose(options)
    return (task.write(answer, chosen) for answer in task.answers(inputs, chosen))


def summary(model: Model) -> dict[str, str]:
    """The lines of `plait info`."""
    best, last = best_epoch(model.history), model.history[-1]
    unused = model._task.unused.get(model._task.settings.arch, ())
    return {
        "task": model.task,
        "vocabularies": model._task.describe(),
        "weights": f"{sum(array.size for array in model._task.state_dict().values()):,}",
        "trained": f"to epoch {last['epoch']}, in {last['seconds']:.0f} s; epoch {best['epoch']} was kept",
        **{f"dev {name}": f"{score:.2f}" for name, score in best["dev"].items()},
        **{name: str(value) for name, value in model.options.items() if value is not None and name not in unused},
    }
