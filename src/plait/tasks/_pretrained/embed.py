"""A pretrained model whose answers are vectors."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from plait._arrays import Array
from plait._errors import InputError
from plait._training.metric import Metric
from plait._training.reader import Reader, Source
from plait._training.settings import EMBEDDING, SEARCHING, TextOptions, option
from plait._training.task import Task
from plait.formats._corpus import as_line
from plait.formats._messages import quoted
from plait.formats._texts import TEXT_NAMES
from plait.pretrained._embedder import Embedder, embedder_in
from plait.pretrained._files import Files
from plait.pretrained._weights import Blueprint
from plait.tasks._pretrained import zero_shot
from plait.tasks._pretrained.base import PretrainedSettings, PretrainedTask, base_files


@dataclass(frozen=True, kw_only=True)
class EmbedSettings(TextOptions, PretrainedSettings):
    labels: Any = option(None, "Classify among these, with no training", SEARCHING, metavar="A,B")  # noqa: RUF009
    prompt: str | None = option(
        None,
        "What to put before each text, or the name of one of the model's prompts",
        (*SEARCHING, *EMBEDDING),
        metavar="TEXT",
    )
    top: int = option(5, "How many of the nearest to write", ["search"], least=1, metavar="K")


class LineReader(Reader[str]):
    def read(self, source: Source) -> NoReturn:
        raise InputError(
            "this model gives vectors, which have no score; say --labels, or train a task with it as --base"
        )

    def convert(self, items: Iterable[Any]) -> NoReturn:
        self.read(items)

    def read_inputs(self, source: Source) -> Iterable[str | None]:
        return (row and row[1] for row in self.texts(source, (*TEXT_NAMES, "query", "question")))

    def convert_inputs(self, items: Iterable[Any]) -> Iterable[str]:
        return map(as_line, items)


class Vectors(PretrainedTask[Any]):
    """Its `network` has their `size`, and names the `similarity` by which they are to be compared."""

    name = "embed"
    settings_type = EmbedSettings
    metric_type = Metric

    @property
    def width(self) -> int:
        return int(self.network.size)

    def prompt_for(self, *names: str) -> str | None:
        return None

    def similarities_to(self, documents: Array) -> Callable[[Array], Array]:
        match self.network.similarity:
            case "cosine":
                directions = _unit(documents)
                return lambda query: directions @ _unit(query)
            case "dot" | "dot_product":
                return lambda query: documents @ query
            case "euclidean" | "manhattan" as name:
                return lambda query: -np.linalg.norm(documents - query, 1 + (name == "euclidean"), axis=1)
        raise InputError(f"{self.files.name}: plait does not implement its similarity, {self.network.similarity}")

    def records(self, inputs: Sequence[Any], options: Any) -> list[dict[str, Any]]:
        return [{"vector": vector.tolist()} for vector in self.predict(inputs, options)]

    def printed(self, answered: Iterable[tuple[Any, Any]], options: Any) -> Iterator[str]:
        return ("" if vector is None else "\t".join(f"{x:.7g}" for x in vector.tolist()) for _, vector in answered)

    def embedder(self, precision: str | None) -> Task[Any]:
        return self.at(precision)

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopened, (type(self), self.files.name, self.precision)

    def arrays(self) -> NoReturn:
        raise InputError(f"{self.files.name} is used as it is, so there is nothing to save; load it by that name")

    def export_folder(self, folder: Any) -> NoReturn:
        self.arrays()


def _reopened(task_type: type[Vectors], name: str, precision: str | None) -> Vectors:
    return task_type.opened(base_files(name), precision)


def _unit(vectors: Array) -> Array:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12))


class Embed(Vectors):
    """Give each text a vector."""

    reader_type = LineReader
    group_length = 256
    network: Embedder
    has_told_of_cutting = False

    def blueprint(self, files: Files) -> Blueprint[Embedder]:
        return embedder_in(files)

    def size(self, example: str) -> int:
        return 3 * min(len(example), 4 * self.network.window)

    def prompt_for(self, *names: str) -> str | None:
        """The first of these that the model has."""
        return next((name for name in names if self.network.prompts.get(name)), None)

    def subword_count(self, text: str) -> int:
        return min(len(self.network._ids(text)), self.network.window)

    def predict(self, inputs: Sequence[str], options: EmbedSettings) -> list[Array]:
        prompts, given = self.network.prompts, options.prompt
        prompt = self.network.default_prompt if given is None else prompts.get(given, given)
        vectors, are_cut = zip(*(self.network(text, prompt) for text in inputs), strict=True)
        if any(are_cut) and not self.has_told_of_cutting:
            self.has_told_of_cutting, example = True, quoted(inputs[are_cut.index(True)])
            limit = f"{self.files.name} reads only the first {self.network.window:,} subwords"
            logging.getLogger("plait").warning(f"{limit} of a longer text, such as {example}.")
        return [vector.numpy() for vector in vectors]

    def labeller(self, labels: list[str], prompt: str | None) -> Task[Any]:
        return zero_shot.by_embedding(self.network, labels, prompt)


class ReadingText(PretrainedTask[Any]):
    """Any model that reads text can also give it a vector."""

    def embedder(self, precision: str | None) -> Task[Any]:
        return Embed.opened(self.files, precision)
