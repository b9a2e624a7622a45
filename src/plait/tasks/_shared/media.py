"""What `transcribe` and `caption` read: files of sound or pictures, each with its texts."""

from abc import abstractmethod
from collections.abc import Iterable
from typing import Any

from plait._training.reader import Example, Reader, Source
from plait.formats._media import Medium, described_in, read_described, read_undescribed


class MediaReader(Reader[Example]):
    fewest_held_out = 10
    inputs_are_files = True

    @abstractmethod
    def medium(self) -> Medium[Any]:
        """How a file is loaded."""

    @abstractmethod
    def described(self, content: Any, texts: list[str]) -> Iterable[Example]:
        """The examples that a file makes with its texts."""

    @abstractmethod
    def named(self, content: Any, name: str) -> Example:
        """An input. It has a name if it was found in a folder."""

    def read(self, source: Source) -> Iterable[Example]:
        files, self.columns = read_described(source, self.medium(), self.hints)
        return (example for file in files for example in self.described(*file))

    def convert(self, items: Iterable[Any]) -> Iterable[Example]:
        return (example for file in described_in(items, self.medium()) for example in self.described(*file))

    def read_inputs(self, source: Source) -> Iterable[Example | None]:
        return (file and self.named(*file) for file in read_undescribed(source, self.medium(), self.hints))

    def convert_inputs(self, items: Iterable[Any]) -> Iterable[Example]:
        return (self.named(self.medium().load(item), "") for item in items)
