"""A trained model: what `plait.train` and `plait.load` return."""

import itertools
import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import plait
from plait._arrays import Arrays
from plait._errors import InputError
from plait._training import storage
from plait._training.exporting import export_format
from plait._training.metric import Scores, score
from plait._training.reader import Data, Reader
from plait._training.sampling import Sampling, read_prompts
from plait._training.scores import flat
from plait._training.settings import Settings
from plait._training.task import Task
from plait.formats._arpa import write_arpa
from plait.formats._messages import listing, quoted
from plait.formats._paths import FilePath
from plait.formats._vectors import WordVectors, write_vectors

Epoch = dict[str, Any]  # epoch, steps, seconds, loss, dev (its scores) and best (whether none before it was better).
Digests = Mapping[str, str]  # A fingerprint of each thing that training read, by which `resume` knows the same data.


class Model:
    """A trained model of any task. Several threads may use one at once.

    Data is a path, or the task's examples as objects. `options` are those of the command, such as `encoding`.
    """

    def __init__(self, task: Task[Any], history: list[Epoch], digests: Digests | None = None) -> None:
        task.eval()
        self._task, self._history, self._digests = task, history, digests or {}
        self._precision: str | None = None  # Of the calls that name none.

    @property
    def task(self) -> str:
        """The task's name."""
        return self._task.name

    @property
    def options(self) -> dict[str, Any]:
        """Every setting that it was trained with, defaults too."""
        return self._task.settings.saved()

    @property
    def history(self) -> list[Epoch]:
        """For each epoch: `epoch`, `steps`, `seconds`, `loss`, the scores on `dev`, and whether it was `best` yet."""
        return self._history

    def predict(self, inputs: Data, **options: Any) -> list[Any]:
        """One answer for each input, in order. A string is a path, so put a single text in a list."""
        if isinstance(inputs, str) and inputs != "-" and not os.path.exists(inputs):
            raise InputError(f"{quoted(inputs)}: No such file; to predict for one text, pass it in a list")
        return [answer for _, answer in self._task.answered(inputs, self._for_call(options))]

    def evaluate(self, data: Data, **options: Any) -> dict[str, float]:
        """The task's scores on labelled data. Shares run from 0 to 100."""
        return flat(evaluated(self, data, options))

    def save(self, path: FilePath) -> None:
        """Writes the model as one file. A file that is already there is replaced only by a whole new one."""
        storage.write(Path(path), self._task.arrays(), facts_of(self._task, self._history, self._digests))

    def generate(self, prompt: Any = "", *, prompts: Data | None = None, **options: Any) -> list[Any]:
        """Texts that a language model samples, each starting with `prompt`; or, for `handwriting`, `prompt` as `Ink`.

        `prompts` is a list or a file of several, which are batched. The options are `count` and `seed`; for `lm`,
        `temperature`, `top_k`, `top_p`, `max_length` and `chat`; for `handwriting`, `neatness`. With `chat`, a sample
        is a reply, and a prompt may be a conversation: a list of dicts, each with a `role` and a `content`.
        """
        return [sample for _, sample in generated(self, prompt, prompts, options)]

    def stream(self, prompt: Any = "", **options: Any) -> Iterator[str]:
        """The text of `generate`'s first sample, in pieces as a model from the hub writes them."""
        sampling = _sampling(self, options)
        return _at_precision(self, sampling, self._task.stream(prompt, sampling))

    def word_vectors(self) -> WordVectors:
        """A copy of its embeddings. Raises `plait.InputError` if it has none."""
        if (vectors := self._task.word_vectors()) is None:
            advice = "; export its n-grams to a name in .arpa" if self._task.arpa() else ""
            raise InputError(f"this {self._task.settings.arch} model for {self.task} has no word vectors{advice}")
        return vectors

    def export(self, path: FilePath, format: str | None = None) -> None:
        """Writes its n-grams as `arpa`, or its embeddings as word2vec `text` or `binary`.

        Without `format`, a name in `.arpa` or `.lm` means the first, and one in `.bin` the last. A name that promises
        another format, such as `.onnx`, is refused, and any other means `text`.
        """
        if (format := export_format(path, format)) != "arpa":
            write_vectors(path, self.word_vectors(), binary=format == "binary")
        elif arpa := self._task.arpa():
            write_arpa(path, arpa)
        else:
            raise InputError("this model has no n-grams to write as ARPA; train one for lm with --arch ngram")

    def _for_call(self, given: Mapping[str, Any]) -> Settings:
        return self._task.settings.for_call({**given, "precision": given.get("precision") or self._precision})

    def __repr__(self) -> str:
        return f"<plait model for {self.task}: {self._task.settings.arch}, {self._task.describe()}>"


def evaluated(model: Model, data: Data, given: Mapping[str, Any]) -> Scores:
    task, options = model._task, model._for_call(given)
    with plait.no_grad(), options.at_precision():
        return score(task.metric_type(task, options), labelled(task, data, options))


def labelled(task: Task[Any], data: Data, options: Settings) -> Iterator[Any]:
    """The examples that can be scored, of which there must be one."""
    reader = task.reader_type(options, task)
    examples = (example for example in reader.examples(data) if not reader.flaw(example))
    if not (first := list(itertools.islice(examples, 1))):
        raise InputError("there are no examples to evaluate on")
    return with_labels_checked(reader, itertools.chain(first, examples))


def with_labels_checked(reader: Reader[Any], examples: Iterable[Any]) -> Iterator[Any]:
    """After the last example, it tells of the labels that training never saw, and refuses data that has no others."""
    tally = Counter[tuple[str, bool]]()
    for example in examples:
        tally.update(reader.labels(example))
        yield example
    if unseen := {label: count for (label, is_known), count in tally.most_common() if not is_known}:
        shown = listing(map(quoted, unseen), 3)
        if len(unseen) == len(tally):
            raise InputError(f"the model never saw any of the data's labels ({shown}); it has {reader.task.describe()}")
        share = f"{sum(unseen.values()):,} of the {tally.total():,} labels"
        logging.getLogger("plait").warning(f"The model never saw {share} ({shown}), so they count as mistakes.")


def facts_of(task: Task[Any], history: list[Epoch], digests: Digests) -> dict[str, Any]:
    """All that a model file holds beside the weights."""
    facts = {"task": task.name, "options": task.settings.saved(), "vocabularies": dict(task.config)}
    return facts | {"history": history, "digests": digests}


def best_epoch(history: list[Epoch]) -> Epoch:
    """The epoch whose weights a model has."""
    return next(epoch for epoch in reversed(history) if epoch["best"])


def model_from(task_type: type[Task[Any]], arrays: Arrays, facts: Mapping[str, Any]) -> Model:
    task = task_type(task_type.settings_type.resolve(facts["options"]), facts["vocabularies"])
    task.load_state_dict({key: array for key, array in arrays.items() if not key.startswith(storage.TRAINING_STATE)})
    return Model(task, facts["history"], facts.get("digests", {}))


def generated(model: Model, prompt: Any, prompts: Data | None, given: Mapping[str, Any]) -> Iterator[tuple[Any, Any]]:
    """`Model.generate` as a stream, with each sample's prompt."""
    if prompt and prompts is not None:
        raise InputError("give one prompt or a file of prompts, but not both")
    sampling = _sampling(model, given)
    each, again = itertools.tee(
        [prompt] if prompts is None else read_prompts(prompts, sampling.encoding, sampling.text)
    )
    samples = _at_precision(model, sampling, model._task.generate(each, sampling))
    return zip((prompt for prompt in again for _ in range(sampling.count)), samples, strict=True)


def _sampling(model: Model, given: Mapping[str, Any]) -> Sampling:
    if (sampling_type := model._task.sampling_type) is None:
        raise InputError(f"a model for {model.task} cannot generate; train one for lm or handwriting")
    return sampling_type.parse({**given, "precision": given.get("precision") or model._precision})


def _at_precision(model: Model, sampling: Sampling, items: Iterator[Any]) -> Iterator[Any]:
    """The precision holds while each is made, and not while the caller has it."""
    options = model._for_call({"precision": sampling.precision})
    while True:
        with options.at_precision():
            made = list(itertools.islice(items, 1))
        if not made:
            return
        yield from made
