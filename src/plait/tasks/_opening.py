"""Opening a model, or another toolkit's file that stands for one. A file is known by its first bytes."""

from pathlib import Path

from plait._errors import InputError, MissingPackage
from plait._training import storage
from plait._training.model import Model, model_from
from plait._training.settings import Settings
from plait.formats._arpa import read_arpa, starts_like_arpa
from plait.formats._messages import quoted
from plait.formats._paths import FilePath, suffix_of
from plait.formats._vectors import WordVectors, read_vectors, starts_like_vectors
from plait.formats._writing import start_of
from plait.pretrained._files import is_pretrained
from plait.tasks._builtin.lm.pretrained import PretrainedModel
from plait.tasks._builtin.lm.task import LanguageModel
from plait.tasks._builtin.vectors.task import Vectors
from plait.tasks._registry import task_named


def load(path: FilePath, *, precision: str | None = None) -> Model:
    """Opens a model file, or the best epoch of a checkpoint. Raises `plait.InputError` if it is not whole.

    A file of word vectors opens as a model for `vectors`. An ARPA file opens as one for `lm`, and so does a pretrained
    language model: a folder of `transformers`, or `"OWNER/MODEL"` or `"OWNER/MODEL@REVISION"` on the hub. `precision`,
    such as `"bfloat16"`, is that of the model's matrix products, wherever a call names no other.
    """
    checked = Settings.parse({"precision": precision})
    model = Model(PretrainedModel(path, checked.precision), []) if is_pretrained(path) else _open(path)
    model._precision = checked.precision
    return model


def _open(path: FilePath) -> Model:
    if storage.is_foreign(Path(path)):
        start = start_of(path)
        if starts_like_arpa(start) or suffix_of(path) == ".arpa":
            return Model(LanguageModel.from_arpa(read_arpa(path)), [])
        if starts_like_vectors(start):
            return Model(Vectors.from_vectors(read_vectors(path)), [])
    arrays, facts = storage.read(path := Path(path))
    if (task_type := task_named(facts["task"])) is None:
        advice = "upgrade plait, or install the package that adds it"
        raise InputError(f"{path}: this plait has no task {quoted(facts['task'])}; {advice}")
    try:
        return model_from(task_type, arrays, facts)
    except MissingPackage:
        raise
    except InputError as error:
        raise InputError(f"{path}: a newer plait made this model, so upgrade plait ({error})") from None


def open_vectors(path: FilePath) -> WordVectors:
    """Those of a file of vectors, or a model's embeddings."""
    if Path(path).is_file() and not storage.is_foreign(Path(path)):
        return load(path).word_vectors()
    return read_vectors(path)
