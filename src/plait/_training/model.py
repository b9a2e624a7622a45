"""A trained model: what `plait.train` and `plait.load` return."""

import itertools
import logging
import os
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

import plait
from plait._arrays import Array, Arrays
from plait._errors import InputError
from plait._training import answering, searching, storage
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
from plait.formats._writing import check_replaceable

Epoch = dict[str, Any]  # epoch, steps, seconds, loss, dev (its scores) and best (whether none before it was better).
Digests = Mapping[str, str]  # A fingerprint of each thing that training read, by which `resume` knows the same data.

_making = threading.RLock()


class Model:
    """A trained model of any task. Several threads may use one at once.

    Data is a path, or the task's examples as objects. `options` are those of the command, such as `encoding`.
    """

    def __init__(self, task: Task[Any], history: list[Epoch], digests: Digests | None = None) -> None:
        task.eval()
        self._task, self._history, self._digests = task, history, digests or {}
        self._precision: str | None = None  # Of the calls that name none.
        self._made: dict[Any, Task[Any]] = {}  # The task at other precisions, and as an embedder.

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

    @property
    def labels(self) -> list[Any]:
        """The classes, tags or relations that it chooses among, if it has any."""
        return self._task.labels_known()

    def predict(self, inputs: Data, *, output: FilePath | None = None, **options: Any) -> list[Any]:
        """One answer for each input, in order. A string is a path, so put a single text in a list.

        With `json=True`, each is a dict. With `output`, they are written there, as by `-o`, and not returned.
        """
        task, chosen = self._for_call(options)
        if output is None:
            return list(answering.answers(task, _not_a_text(inputs), chosen))
        check_replaceable(output, [inputs], overwrite=True)
        answering.write_answers(task, _not_a_text(inputs), chosen, Path(output))
        return []

    def embed(self, inputs: Data, **options: Any) -> Array:
        """`[inputs, size]`: a pretrained model's vector for each. `prompt` is a text to put first, or its name."""
        embedder, chosen = self._for_embedding(options)
        rows = list(searching.vectors(embedder, _not_a_text(inputs), chosen))
        return np.array(rows, np.float32).reshape(len(rows), embedder.width)

    def search(self, corpus: Data, queries: Data, **options: Any) -> list[dict[str, Any]]:
        """For each `query`, its `top` nearest `hits` in the corpus, each with its `line` from 1, `text` and `score`."""
        embedder, chosen = self._for_embedding(options)
        return list(searching.nearest(embedder, _not_a_text(corpus), _not_a_text(queries), chosen))

    def align(self, sound: Any, text: str, **options: Any) -> dict[str, Any]:
        """The `segments` of a recording's known transcript, each with its `words` and their `start` and `end`."""
        task, chosen = self._for_call(options)
        with plait.no_grad(), chosen.at_precision():
            return task.aligned(sound, text)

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
        task, chosen = self._for_call({"precision": sampling.precision})
        return _at_precision(chosen, task.stream(prompt, sampling))

    def word_vectors(self) -> WordVectors:
        """A copy of its embeddings. Raises `plait.InputError` if it has none."""
        if (vectors := self._task.word_vectors()) is None:
            advice = "; export its n-grams to a name in .arpa" if self._task.arpa() else ""
            raise InputError(f"this {self._task.settings.arch} model for {self.task} has no word vectors{advice}")
        return vectors

    def export(self, path: FilePath, format: str | None = None) -> None:
        """Writes its n-grams as `arpa`, or its embeddings as word2vec `text` or `binary`.

        Without `format`, a name in `.arpa` or `.lm` means the first, and one in `.bin` the last. A name that promises
        another format, such as `.onnx`, is refused, and any other means `text`. The format `transformers` writes a
        folder, from a model that came from one.
        """
        if (format := export_format(path, format)) == "transformers":
            self._task.export_folder(Path(path))
        elif format != "arpa":
            write_vectors(path, self.word_vectors(), binary=format == "binary")
        elif arpa := self._task.arpa():
            write_arpa(path, arpa)
        else:
            raise InputError("this model has no n-grams to write as ARPA; train one for lm with --arch ngram")

    def _for_call(self, given: Mapping[str, Any]) -> tuple[Task[Any], Any]:
        """The task that serves a call, and the call's options."""
        given = {**given, "precision": (precision := self._precision_of(given))}
        task = self._once(precision, self._task.at)
        if (labels := given.pop("labels", None)) is not None:
            prompt = given.pop("prompt", None)
            task = task.labeller(_listed(labels), prompt and str(prompt)).eval()
        return task, task.settings.for_call(given)

    def _for_embedding(self, given: Mapping[str, Any]) -> tuple[Any, Any]:
        embedder = self._once(precision := self._precision_of(given), self._task.embedder)
        return embedder, embedder.settings.for_call({**given, "precision": precision})

    def _precision_of(self, given: Mapping[str, Any]) -> str | None:
        return Settings.parse({"precision": given.get("precision") or self._precision}).precision

    def _once(self, precision: str | None, make: Callable[[str | None], Task[Any]]) -> Task[Any]:
        with _making:
            if (key := (make.__name__, precision)) not in self._made:
                self._made[key] = make(precision).eval()
            return self._made[key]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_made": {}}

    def __repr__(self) -> str:
        return f"<plait model for {self.task}: {self._task.settings.arch}, {self._task.describe()}>"


def _not_a_text(data: Data) -> Data:
    if isinstance(data, str) and data != "-" and not os.path.exists(data):
        raise InputError(f"{quoted(data)}: No such file; to predict for one text, pass it in a list")
    return data


def _listed(labels: Any) -> list[str]:
    given = labels.split(",") if isinstance(labels, str) else labels if isinstance(labels, Iterable) else ()
    listed = [str(label).strip() for label in given]
    if len(set(listed)) < max(2, len(listed)) or not all(listed):
        raise InputError(f"--labels takes two or more different labels, such as sport,politics, not {labels!r:.60}")
    return listed


def evaluated(model: Model, data: Data, given: Mapping[str, Any]) -> Scores:
    task, options = model._for_call(given)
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
    own = {key: array for key, array in arrays.items() if not key.startswith(storage.TRAINING_STATE)}
    task = task_type.restored(task_type.settings_type.resolve(facts["options"]), facts["vocabularies"], own)
    return Model(task, facts["history"], facts.get("digests", {}))


def generated(model: Model, prompt: Any, prompts: Data | None, given: Mapping[str, Any]) -> Iterator[tuple[Any, Any]]:
    """`Model.generate` as a stream, with each sample's prompt."""
    if prompt and prompts is not None:
        raise InputError("give one prompt or a file of prompts, but not both")
    sampling = _sampling(model, given)
    each, again = itertools.tee(
        [prompt] if prompts is None else read_prompts(prompts, sampling.encoding, sampling.text)
    )
    task, options = model._for_call({"precision": sampling.precision})
    samples = _at_precision(options, task.generate(each, sampling))
    return zip((prompt for prompt in again for _ in range(sampling.count)), samples, strict=True)


def _sampling(model: Model, given: Mapping[str, Any]) -> Sampling:
    if (sampling_type := model._task.sampling_type) is None:
        raise InputError(f"a model for {model.task} cannot generate; train one for lm or handwriting")
    return sampling_type.parse({**given, "precision": given.get("precision") or model._precision})


def _at_precision(options: Settings, items: Iterator[Any]) -> Iterator[Any]:
    """The precision holds while each is made, and not while the caller has it."""
    while True:
        with options.at_precision():
            made = list(itertools.islice(items, 1))
        if not made:
            return
        yield from made
