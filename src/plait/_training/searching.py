"""Inputs as vectors: in an array or a file, and the nearest lines of a corpus to a query."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from plait._arrays import Array
from plait._errors import InputError
from plait._training.answering import answers, text_of
from plait._training.reader import Data
from plait.formats._paths import FilePath, name_of
from plait.formats._writing import drafting


def vectors(embedder: Any, data: Data, options: Any) -> Iterator[Array]:
    """An empty row gets zeros."""
    zeros = np.zeros(embedder.width, np.float32)
    return (zeros if vector is None else vector for vector in answers(embedder, data, options))


def write_array(path: FilePath, rows: Iterable[Array], width: int) -> None:
    """As NumPy's `.npy`, a row at a time. Its header has room for any count of them."""
    with drafting(path) as draft, draft.open("wb") as file:

        def write_header(count: int) -> None:
            file.seek(0)
            np.lib.format.write_array_header_1_0(
                file, {"descr": "<f4", "fortran_order": False, "shape": (count, width)}
            )

        write_header(0)
        write_header(sum(file.write(row.astype("<f4").tobytes()) > 0 for row in rows))


def nearest(embedder: Any, corpus: Data, queries: Data, options: Any) -> Iterator[dict[str, Any]]:
    """For each query, the `hits`. The options about columns are the corpus's, and a prompt is the queries'."""
    if all(isinstance(data, str) and data == "-" for data in (corpus, queries)):
        raise InputError("the queries come from standard input, so name a file as the corpus")
    of_corpus = replace(options, json=False, prompt=embedder.prompt_for("document", "passage", "corpus"))
    files = embedder.reader_type(of_corpus, embedder).files_in(corpus, labelled=False)
    entries, rows = [], []
    for source in files or [corpus]:
        for line, (input, vector) in enumerate(embedder.answered(source, of_corpus), 1):
            if (text := getattr(input, "name", None) or text_of(input)).strip() or not isinstance(input, str | None):
                entries.append({"line": line, "text": text} | ({"file": name_of(source)} if files else {}))
                rows.append(vector)
    if not rows:
        raise InputError("the corpus has no texts")
    documents, prompt = np.array(rows), options.prompt or embedder.prompt_for("query")
    asked = embedder.answered(queries, embedder.settings.for_call({"prompt": prompt, "precision": options.precision}))
    similarities = embedder.similarities_to(documents)
    for input, vector in asked:
        scores = (
            np.zeros(0) if input is None or (isinstance(input, str) and not input.strip()) else similarities(vector)
        )
        best = np.argsort(-scores, kind="stable")[: options.top].tolist()
        yield {
            "query": getattr(input, "name", None) or text_of(input),
            "hits": [entries[i] | {"score": float(scores[i])} for i in best],
        }
