"""A trained model: what `plait.train` and `plait.load` return."""

import dataclasses
import itertools
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import plait
from plait._errors import InputError, MissingPackage
from plait._training import storage
from plait._training.settings import Options, unknown
from plait._training.task import Data, Scores, Task
from plait.formats._arpa import write_arpa
from plait.formats._ink import draw_ink
from plait.formats._text import FilePath, quoted, suffix_of
from plait.formats._vectors import WordVectors, write_vectors
from plait.formats._writing import check_writable, replacing

Epoch = dict[str, Any]  # epoch, steps, seconds, loss, dev (its scores) and best (whether none before it was better).

TRAINING_STATE = "training/"  # A checkpoint is a model file with more arrays, whose names start with this.

_FORMATS, _FORMAT_OF_SUFFIX = ("arpa", "text", "binary"), {".arpa": "arpa", ".lm": "arpa", ".bin": "binary"}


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
        return [answer for _, answer in self._task.answered(inputs, self._task.choose(options))]

    def evaluate(self, data: Data, **options: Any) -> Scores:
        """The task's scores on labelled data. Shares run from 0 to 100."""
        chosen = self._task.choose(options)
        with plait.no_grad():
            return self._task.score(labelled(self._task, data, chosen), chosen)

    def save(self, path: FilePath) -> None:
        """Writes the model as one file. A file that is already there is replaced only by a whole new one."""
        check_writable(path)
        storage.write(Path(path), self._task.state_dict(), facts_of(self._task, self._history))

    def generate(self, prompt: str = "", **options: Any) -> list[Any]:
        """Lines that a language model samples, each starting with `prompt`; or, for `handwriting`, `prompt` as `Ink`.

        The options are `count` and `seed`; for `lm`, `temperature` and `max_length`; for `handwriting`, `neatness`.
        """
        return list(generated(self, prompt, options))

    def word_vectors(self) -> WordVectors:
        """A copy of its embeddings. Raises `plait.InputError` if it has none."""
        if (vectors := self._task.word_vectors()) is None:
            advice = "; export its n-grams to a name in .arpa" if self._task.arpa() else ""
            raise InputError(f"this {self._task.settings.arch} model for {self.task} has no word vectors{advice}")
        return vectors

    def export(self, path: FilePath, format: str | None = None) -> None:
        """Writes its n-grams as `arpa`, or its embeddings as word2vec `text` or `binary`.

        Without `format`, a name in `.arpa` or `.lm` means the first, one in `.bin` the last, and any other `text`.
        """
        format = format or _FORMAT_OF_SUFFIX.get(suffix_of(path), "text")
        if format not in _FORMATS:
            raise unknown("format", format, _FORMATS)
        if os.fspath(path) == "-":
            raise InputError("an export is written to a file, and not to standard output; name one")
        check_writable(path)
        if format != "arpa":
            write_vectors(path, self.word_vectors(), binary=format == "binary")
        elif arpa := self._task.arpa():
            write_arpa(path, arpa)
        else:
            raise InputError("this model has no n-grams to write as ARPA; train one for lm with --arch ngram")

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
    except MissingPackage:
        raise
    except InputError as error:
        raise InputError(f"{path}: a newer plait made this model, so upgrade plait ({error})") from None
    task.load_state_dict({name: array for name, array in arrays.items() if not name.startswith(TRAINING_STATE)})
    return Model(task, facts["history"])


def printed_answers(model: Model, inputs: Data, options: Mapping[str, Any]) -> Iterator[str]:
    """`Model.predict` as a stream of text, in flat memory."""
    task = model._task
    chosen = task.choose(options)
    return task.printed(task.answered(inputs, chosen), chosen)


def generated(model: Model, prompt: str, options: Mapping[str, Any]) -> Iterator[Any]:
    """`Model.generate` as a stream."""
    return model._task.generate(prompt, options)


def save_samples(model: Model, prompt: str, options: Mapping[str, Any], path: Path) -> None:
    """A line for each or, for a name in `.svg`, a drawing of them all."""
    suffix, draws = suffix_of(path), model.task == "handwriting"
    if suffix in (".png", ".jpg", ".jpeg", ".pdf") or (suffix == ".svg" and not draws):
        written = "a drawing in .svg, or strokes in .jsonl" if draws else "text"
        raise InputError(f"{path}: a model for {model.task} writes {written}; name such a file")
    check_writable(path)
    samples = generated(model, prompt, options)
    with replacing(path) as stream:
        for text in [draw_ink(samples)] if suffix == ".svg" else samples:
            stream.write(f"{text}\n".encode(errors="backslashreplace"))


def summary(model: Model) -> dict[str, str]:
    """The lines of `plait info`."""
    lines = {
        "task": model.task,
        "vocabularies": model._task.describe(),
        "weights": f"{sum(array.size for array in model._task.state_dict().values()):,}",
    }
    if not model.history:  # It came from an ARPA file or a file of vectors.
        return lines
    best, last = best_epoch(model.history), model.history[-1]
    unused = model._task.unused.get(model._task.settings.arch, ())
    return lines | {
        "trained": f"to epoch {last['epoch']}, in {last['seconds']:.0f} s; epoch {best['epoch']} was kept",
        **{f"dev {name}": f"{score:.2f}" for name, score in best["dev"].items()},
        **{name: str(value) for name, value in model.options.items() if value is not None and name not in unused},
    }
