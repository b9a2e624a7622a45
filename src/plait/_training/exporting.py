"""The format in which a model, its n-grams or its embeddings are exported."""

import os

from plait._errors import InputError
from plait._training.settings import unknown
from plait.formats._paths import FilePath, suffix_of
from plait.formats._writing import FOREIGN_SUFFIXES

_FORMATS, _FORMAT_OF_SUFFIX = (
    ("arpa", "text", "binary", "transformers"),
    {".arpa": "arpa", ".lm": "arpa", ".bin": "binary"},
)
_NOT_EXPORTED = FOREIGN_SUFFIXES | {".csv", ".tsv", ".json", ".jsonl", ".plait", ".html", ".svg"}


def export_format(path: FilePath, format: str | None) -> str:
    """The one that is named, or else the one that the file's name promises."""
    if os.fspath(path) == "-":
        raise InputError("an export is written to a file, and not to standard output; name one")
    suffix = suffix_of(path)
    if format is None and suffix in _NOT_EXPORTED:
        written = "n-grams in .arpa, and word vectors in .txt, .vec or .bin"
        raise InputError(f"{os.fspath(path)}: plait does not export {suffix}, but only {written}")
    format = format or _FORMAT_OF_SUFFIX.get(suffix, "text")
    if format not in _FORMATS:
        raise unknown("format", format, _FORMATS)
    return format
