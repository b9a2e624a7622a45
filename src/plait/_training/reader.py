"""How files and Python's objects become a task's examples, and the inputs that it answers."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator
from typing import Any, Generic, TypeVar

from plait.formats._prose import each_text
from plait.formats._tables.sheet import Columns, Hints
from plait.formats._text import FilePath, Line, TextFile, is_frame, is_path
from plait.formats._texts import TEXT_NAMES, TextColumn, open_texts

Example = TypeVar("Example")

Data = FilePath | Iterable[Any]
Source = Any  # A path, `-` for standard input, or a data frame.


class Reader(ABC, Generic[Example]):
    """One is made for each call, with its `options`. `task` is the trained network, or None for the training data.

    A reader of tables sets `columns` to those that it has read. The model remembers them, and its later readers find
    them in their `hints`. Whatever cannot be used raises `plait.InputError`.
    """

    def __init__(self, options: Any, task: Any = None) -> None:
        self.options, self.task = options, task
        self.columns = task.columns_read if task else Columns()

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

    def flaw(self, example: Example) -> str | None:
        """Why an example is skipped, if it is, in words such as `with no label`."""
        return None

    def labels(self, example: Example) -> Iterable[tuple[str, bool]]:
        """An example's labels, each with whether the task knows it, so that a score of zero can be explained."""
        return ()

    # The rest is the same for every reader.

    def examples(self, data: Data) -> Iterable[Example]:
        return self.read(data) if is_path(data) or is_frame(data) else self.convert(data)

    def inputs(self, data: Data) -> Iterable[Any]:
        return self.read_inputs(data) if is_path(data) or is_frame(data) else self.convert_inputs(data)

    @property
    def hints(self) -> Hints:
        """What is known of a table before it is read."""
        options = vars(self.options)
        given = {role: options[role] for role in ("text", "label") if options.get(role)}
        said = {name: options[name] for name in ("encoding", "header", "sheet", "input") if name in options}
        return Hints(**said, given=given, trained=self.columns)

    def open_texts(self, source: Source, names: Collection[str] = TEXT_NAMES) -> TextFile | TextColumn:
        """A file of lines, or a table's column of texts, which by custom has one of these `names`."""
        if isinstance(texts := open_texts(source, self.hints, names), TextColumn):
            self.columns = texts.columns
        return texts

    def texts(self, source: Source, names: Collection[str] = TEXT_NAMES) -> Iterator[Line | None]:
        """Each of those lines or rows, with its number."""
        return each_text(self.open_texts(source, names))
