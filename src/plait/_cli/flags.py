"""The arguments and flags that several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

Command = Callable[..., None]

_BY_NAME = inspect.Parameter.KEYWORD_ONLY

ModelFile = Annotated[
    Path, Argument(metavar="MODEL", help="A file that plait train wrote, an ARPA file or word vectors.")
]
LabelledFile = Annotated[str, Argument(metavar="FILE", help="Labelled data, in the form of the training data.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace whatever is there, unless it is being read.")]


def _valued(kind: Any, metavar: str, help: str) -> Any:
    return Annotated[kind | None, Option(metavar=metavar, help=help)]


def _switch(names: str, help: str) -> Any:
    return Annotated[bool | None, Option(names, help=help)]


_FLAGS = {
    "arch": _valued(str, "NAME", "The architecture."),
    "epochs": _valued(int, "N", "The most passes over the data."),
    "minutes": _valued(float, "M", "The most wall time, in place of epochs."),
    "encoder": _valued(str, "NAME", "classify, tag, parse: start from this encoder, on the hub or in a folder."),
    "freeze": _switch("--freeze", "Keep that encoder as it is."),
    "threads": _valued(int, "N", "How many cores to use."),
    # How data is read.
    "encoding": _valued(str, "NAME", "The encoding of the data, such as cp1252; without it, utf-8."),
    "token_column": _valued(int, "N", "tag: the column of the tokens, from 1."),
    "tag_column": _valued(int, "N", "tag: the column of the tags, from 1."),
    "label": _valued(str, "COLUMN", "The name or number of the column to predict."),
    "text": _valued(str, "COLUMN", "The name or number of the texts' column, in a table."),
    "header": _switch("--header/--no-header", "Whether a row of a table names the columns, if it is not clear."),
    "sheet": _valued(str, "NAME", "The name or number of the sheet, if a workbook has several."),
    "decimal": _valued(str, "MARK", "table: point or comma, if the numbers do not show which marks decimals."),
    "dates": _valued(str, "ORDER", "table: day-first or month-first, if the dates do not show it."),
    "objective": _valued(str, "KIND", "table: classification or regression; without it, as the labels suggest."),
    "tokens": _valued(str, "KIND", "lm, translate, caption: words, characters or, but for lm, subwords."),
    "target": _valued(str, "FILE", "translate: the translations, if they are in a file of their own."),
    "dev_target": _valued(str, "FILE", "translate: those of the dev file."),
    "input": _valued(
        str,
        "KIND",
        "What the file holds, if that is not clear: lines (a text a line) or table. For parse, also conllu, "
        "text (running prose) or tokens (a tokenised sentence a line). For tag, columns, tokens or table.",
    ),
    # How answers are found and scored.
    "raw": _switch("--raw", "parse: start from the text, and not from the gold words."),
    "positive": _valued(str, "LABEL", "classify, table, image: score precision, recall and f1 for this class."),
    "carry": _switch("--carry/--no-carry", "lm: whether a network's state goes on from line to line."),
    "beam": _valued(int, "K", "translate, caption, transcribe: how many hypotheses to keep; 1 is greedy."),
    "lm": _valued(str, "MODEL", "transcribe: a language model to guide the search."),
    "lm_weight": _valued(float, "W", "transcribe: the weight of that model; without it, 0.5."),
    # What is written.
    "probabilities": _switch("--probabilities", "classify, table, image: add each label's probability."),
    "words": _switch("--words", "lm: write a table of each word's surprisal, in bits."),
    "kenlm": _switch("--kenlm", "lm: give an unknown word the probability of all of them together, as KenLM does."),
    "next": _valued(int, "K", "lm: write the K likeliest words after each line."),
    "top": _valued(int, "K", "vectors: how many words to write; without it, 10."),
    "nbest": _valued(int, "K", "translate, caption: write the K best texts, each with its score."),
    # How samples are drawn.
    "count": _valued(int, "N", "How many samples; without it, one."),
    "temperature": _valued(float, "T", "lm: below 1 is safer, above 1 wilder, and 0 takes the likeliest word."),
    "neatness": _valued(float, "B", "handwriting: 0 is as varied as the data, and 5 very neat; without it, 1."),
    "seed": _valued(int, "N", "Makes the samples repeat."),
    "max_length": _valued(int, "N", "lm: the most tokens added; without it, 500."),
}

TABLES = ("header", "sheet", "decimal", "dates")
READING = ("encoding", "input", "token_column", "tag_column", "label", "text", *TABLES, "target")
SEARCHING = ("beam", "lm", "lm_weight")
SCORING = (*READING, "positive", "carry", *SEARCHING)


def with_flags(*names: str) -> Callable[[Command], Command]:
    """Gives a command these flags, as its `**options`.

    Only those that were used are passed, so that a task refuses one that is not its own.
    """

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**values: Any) -> None:
            command(**{name: value for name, value in values.items() if name not in names or value is not None})

        *own, _ = inspect.signature(command).parameters.values()
        added = [inspect.Parameter(name, _BY_NAME, default=None, annotation=_FLAGS[name]) for name in names]
        vars(run)["__signature__"] = inspect.Signature([*own, *added])
        return run

    return decorate
