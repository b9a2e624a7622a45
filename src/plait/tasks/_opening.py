"""Opening a model, or another toolkit's file that stands for one. A file is known by its first bytes."""

from pathlib import Path

from plait._training import storage
from plait._training.model import Model, load_model
from plait.formats._arpa import read_arpa, starts_like_arpa
from plait.formats._lines import open_bytes
from plait.formats._paths import FilePath, suffix_of
from plait.formats._vectors import WordVectors, read_vectors, starts_like_vectors
from plait.tasks._builtin.lm.task import LanguageModel
from plait.tasks._builtin.vectors.task import Vectors
from plait.tasks._registry import task_named


def open_model(path: FilePath) -> Model:
    if storage.is_foreign(Path(path)):
        with open_bytes(path) as stream:
            start = stream.read(2**16)
        if starts_like_arpa(start) or suffix_of(path) == ".arpa":
            return Model(LanguageModel.from_arpa(read_arpa(path)), [])
        if starts_like_vectors(start):
            return Model(Vectors.from_vectors(read_vectors(path)), [])
    return load_model(Path(path), task_named)


def open_vectors(path: FilePath) -> WordVectors:
    """Those of a file of vectors, or a model's embeddings."""
    if Path(path).is_file() and not storage.is_foreign(Path(path)):
        return open_model(path).word_vectors()
    return read_vectors(path)
