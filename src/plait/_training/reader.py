"""How files and Python's objects become a task's examples, and the inputs that it answers."""

import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar

from plait._errors import InputError
from plait.formats._folders import files_in
from plait.formats._lines import Line, TextFile
from plait.formats._paths import FilePath, Several, is_frame, is_path
from plait.formats._prose import each_text
from plait.formats._tables.header import Recogniser
from plait.formats._tables.sheet import Columns, Hints, RowCopy
from plait.formats._texts import TEXT_NAMES, TextColumn, open_texts

Example = TypeVar("Example")

_ROLES = "text", "second_text", "label", "good", "bad", "by", "question", "context"  # The options that name a column.

Data = FilePath | Iterable[Any]
Source = Any  # A path, `-` for standard input, or a data frame.


def columns_read(task: Any) -> Columns:
    """Those of a task's training data, if that had columns."""
    return Columns(**task.config.get("columns_read", {}))


class Reader(ABC, Generic[Example]):
    """Turns files and Python's objects into a task's examples and inputs. Write `read`.

    One is made for each call, with its `options`. `task` is the trained network, or None for the training data.

    Whatever cannot be used raises `plait.InputError`.
    """

    fewest_held_out = 1  # If a tenth of the examples is less, none are held out: so few would choose by chance.
    held_together = 1  # The examples of a running text are held out in runs of this many, to keep their context.
    can_score_its_examples = True  # If not, the task is scored on data of another kind.
    inputs_are_files = False  # As pictures are. Otherwise a list of paths is several files to read.

    def __init__(self, options: Any, task: Any = None) -> None:
        self.options, self.task = options, task
        # A reader of tables sets these. The model remembers them, and its later readers find them in their `hints`.
        self.columns = columns_read(task) if task else Columns()
        self.base: Any = None  # The network that training goes on from, if any.
        self.copy: RowCopy | None = None

    @abstractmethod
    def read(self, source: Source) -> Iterable[Example]:
        """The examples in a file, a folder or a data frame."""

    def convert(self, items: Iterable[Any]) -> Iterable[Example]:
        """The examples that Python gives as objects."""
        return items

    def read_inputs(self, source: Source) -> Iterable[Any]:
        """The inputs to answer, lazily; by default they look like examples. None stands for an empty row."""
        return self.read(source)

    def convert_inputs(self, items: Iterable[Any]) -> Iterable[Any]:
        """The inputs that Python gives as objects."""
        return self.convert(items)

    def input_of(self, example: Example) -> Any:
        """What would be answered, if the example had no label."""
        return example

    def flaw(self, example: Example) -> str | None:
        """Why an example is skipped, if it is, in words such as `with no label`."""
        return None

    def labels(self, example: Example) -> Iterable[tuple[str, bool]]:
        """An example's labels, each with whether the task knows it, so that a score of zero can be explained."""
        return ()

    def stratum(self, example: Example) -> Hashable:
        """Holding out leaves an example of each stratum, such as each class, for training."""
        return None

    def needs_dev(self, examples: Sequence[Any]) -> bool:
        """If not, and no dev data is given, nothing is held out and the last epoch is kept."""
        return True

    def reads_whole(self, folder: FilePath, labelled: bool) -> bool:
        """Whether this folder goes to `read` or `read_inputs` as it is. If not, each file in it does."""
        return self.inputs_are_files

    def collect(self, examples: Iterable[Example]) -> list[Any]:
        """What stands for the training examples while training lasts. They may be kept on disk."""
        return list(examples)

    @staticmethod
    def amount(examples: Sequence[Any]) -> int:
        """What the loss and the speed are counted by: examples, or such as their words."""
        return len(examples)

    def tally(self, examples: Sequence[Any]) -> str:
        """Words for how much was read."""
        return f"{len(examples):,} examples"

    # The rest is the same for every reader.

    def examples(self, data: Data) -> Iterable[Example]:
        if files := self.files_in(data, labelled=True):
            return self._examples_in(files)
        return self.read(data) if _is_source(data) else self.convert(data)  # type: ignore[arg-type]

    def _examples_in(self, files: Several) -> Iterator[Example]:
        """Each file is read as if it were the only one. A model remembers the columns of the first."""
        before, found = self.columns, []
        for file in files:
            self.columns = before
            yield from self.read(file)
            found.append(self.columns)
        self.columns = found[0]

    def files_in(self, data: Data, labelled: bool) -> Several | None:
        """If it stands for several. To predict for, a string in a list is always a text."""
        if is_path(data):
            is_parts = os.path.isdir(data) and not self.reads_whole(data, labelled)
            return Several(Path(data, name) for name in files_in(data)) if is_parts else None
        if not isinstance(data, Several | list) or not data:
            return None
        if labelled:
            are_files = all(isinstance(item, os.PathLike) or (is_path(item) and os.path.exists(item)) for item in data)
        else:
            are_files = not self.inputs_are_files and all(isinstance(item, os.PathLike) for item in data)
        if not are_files and not isinstance(data, Several):
            return None
        return Several(file for own in data for file in self.files_in(own, labelled) or [own])

    def inputs(self, data: Data) -> Iterable[Any]:
        return self.read_inputs(data) if _is_source(data) else self.convert_inputs(data)  # type: ignore[arg-type]

    @property
    def hints(self) -> Hints:
        """What is known of a table before it is read."""
        options = vars(self.options)
        given = {role.replace("_", " "): options[role] for role in _ROLES if options.get(role)}
        said = {name: options[name] for name in ("encoding", "header", "sheet", "input") if name in options}
        return Hints(**said, given=given, trained=self.columns, copy=self.copy)

    def open_texts(
        self, source: Source, names: Collection[str] = TEXT_NAMES, is_header: Recogniser | None = None
    ) -> TextFile | TextColumn:
        """A file of lines, or a table's column of texts, which by custom has one of these `names`."""
        if isinstance(texts := open_texts(source, self.hints, names, (), is_header), TextColumn):
            self.columns = texts.columns
        return texts

    def texts(self, source: Source, names: Collection[str] = TEXT_NAMES) -> Iterator[Line | None]:
        """Each of those lines or rows, with its number."""
        return each_text(self.open_texts(source, names))


def _is_source(data: object) -> bool:
    if is_path(data) or is_frame(data):
        return True
    if isinstance(data, Mapping | bytes) or not isinstance(data, Iterable):
        expected = "a path, a list or a data frame"
        raise InputError(f"expected {expected}, but this is one {type(data).__name__}; put it in a list")
    return False
