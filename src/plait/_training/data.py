"""Reading the data of a run, holding some of it out, and making the network that suits it."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from plait._errors import InputError
from plait._ranks import training_ranks
from plait._training.checkpoint import fingerprint
from plait._training.loop import reseed
from plait._training.model import Digests, with_labels_checked
from plait._training.reader import Data, Reader, columns_read
from plait._training.settings import Settings
from plait._training.start import Start
from plait.formats import WordVectors
from plait.formats._tables.sheet import Columns

_Opener = Callable[[], WordVectors | None]  # Vectors can take long to read, so the examples are checked first.


class Read(list[Any]):
    """Examples that a reader has given already, from these `columns`."""

    columns = Columns()


class RunData:
    """What is read for a run, and the untrained `task` that is made for it."""

    def __init__(
        self, start: Start, train: Data, dev: Data | None, choices: Mapping[str, Any], vectors: _Opener
    ) -> None:
        task_type = start.task_type
        settings, self.skipped = task_type.settings_type.resolve(choices), Counter[str]()
        reader, random = task_type.reader_type(settings), reseed(settings.seed, epoch=0)
        reader.base = start.base
        self.examples = reader.collect(self._usable(reader, train, "training"))
        self.dev: list[Any] = []
        if dev is None and reader.needs_dev(self.examples):
            self.examples, self.dev = _hold_out(reader, self.examples, random)
        self.is_split = bool(self.dev) and self.dev is not self.examples
        self.vectors = vectors()
        settings = _settings_for(task_type.settings_type, choices, reader.amount(self.examples))
        self.task = start.create(settings, self.examples, self.vectors)
        self.task.config["columns_read"] = reader.columns._asdict()
        if dev is not None:
            reader = task_type.reader_type(self.task.settings, self.task)
            self.dev = list(with_labels_checked(reader, self._usable(reader, dev, "dev")))
        self.tally = reader.tally(self.examples)

    def _usable(self, reader: Reader[Any], data: Data, purpose: str) -> Iterator[Any]:
        """The examples with no flaw. The others are counted in `skipped`."""
        found, flaw = False, None
        if isinstance(data, Read):
            reader.columns = data.columns
        for example in data if isinstance(data, Read) else reader.examples(data):
            if flaw := reader.flaw(example):
                self.skipped[flaw] += 1
            else:
                found = True
                yield example
        if not found:
            raise InputError(f"there are no {purpose} examples" + (f" but those {flaw}" if flaw else ""))

    def digests(self) -> Digests:
        read = {"training examples": self.examples, "dev examples": self.dev, "word vectors": self.vectors or ()}
        return {name: fingerprint(items) for name, items in read.items()}

    def remarks(self) -> Iterator[str]:
        dev = f" and {len(self.dev):,} {'held out ' * self.is_split}for dev" if self.dev else ""
        if self.dev is self.examples:
            dev = " and the same for dev, as they are too few to hold any out"
        yield f"Read {self.tally} for training{dev}: {self.task.describe()}."
        if columns := columns_read(self.task).describe():
            yield f"It takes {columns}."
        are_texts = not self.task.reader_type.inputs_are_files
        if are_texts and self.dev is not self.examples and (count := _count_repeated(self.examples, self.dev)):
            yield f"{count:,} of the {len(self.dev):,} dev texts are in the training data too."
        if self.skipped:
            yield f"Skipped {', and '.join(f'{count:,} {flaw}' for flaw, count in self.skipped.items())}."


def _count_repeated(examples: Sequence[Any], dev: Sequence[Any]) -> int:
    """Only examples that have a `text` can tell."""
    texts = Counter(text.casefold() for example in dev if isinstance(text := getattr(example, "text", None), str))
    seen = {
        text.casefold() for example in examples if texts and isinstance(text := getattr(example, "text", None), str)
    }
    return sum(texts[text] for text in seen if text)


def _settings_for(settings_type: type[Settings], given: Mapping[str, Any], amount: int) -> Settings:
    """Unless a batch's size is given, each rank gets at least as many examples as a lone process would."""
    settings, ranks = settings_type.resolve(given, amount), training_ranks.get().count
    if ranks == 1 or given.get("batch_size") or settings.batch_size == "all" or not settings.descends():
        return settings
    choices = {} if given.get("encoder") else dict(settings.on_ranks.get(settings.arch, {}))
    choices |= {name: value for name, value in given.items() if value is not None}
    choices["batch_size"] = choices.get("batch_size", settings.batch_size) * ranks
    return settings_type.resolve(choices, amount)


def _hold_out(reader: Reader[Any], examples: list[Any], random: np.random.Generator) -> tuple[list[Any], list[Any]]:
    """The examples less a tenth, and that tenth. If they are too few, all of them serve as both."""
    left, chosen = Counter(map(reader.stratum, examples)), set()
    length = max(1, min(reader.held_together, len(examples) // 100))
    runs = random.permutation(len(examples) // length)[: len(examples) // length // 10]
    for i in np.add.outer(runs * length, range(length)).ravel().tolist():
        if left[stratum := reader.stratum(examples[i])] > 1:
            left[stratum] -= 1
            chosen.add(i)
    if len(chosen) < reader.fewest_held_out:
        return examples, examples
    return [example for i, example in enumerate(examples) if i not in chosen], [examples[i] for i in sorted(chosen)]
