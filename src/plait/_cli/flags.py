"""The arguments and flags that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

ModelFile = Annotated[
    Path, Argument(metavar="MODEL", help="A file that plait train wrote, an ARPA file or word vectors.")
]
Encoding = Annotated[str, Option(metavar="NAME", help="The encoding of the data, such as cp1252.")]
Threads = Annotated[int | None, Option(metavar="N", help="How many cores to use.")]
TokenColumn = Annotated[int | None, Option(metavar="N", help="tag: the column of the tokens, from 1.")]
TagColumn = Annotated[int | None, Option(metavar="N", help="tag: the column of the tags, from 1.")]
Label = Annotated[
    str | None, Option(metavar="COLUMN", help="classify, table: the name or number of the labels' column.")
]
Text = Annotated[
    str | None, Option(metavar="COLUMN", help="classify, transcribe, caption: the name or number of the texts' column.")
]
Header = Annotated[bool | None, Option(help="Whether a row of a table names the columns, if it is not clear.")]
LabelledFile = Annotated[str, Argument(metavar="FILE", help="Labelled data, in the form of the training data.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Positive = Annotated[
    str | None, Option(metavar="LABEL", help="classify, table, image: score precision, recall and f1 for this class.")
]
Raw = Annotated[bool, Option("--raw", help="parse: start from the text, and not from the gold words.")]
Carry = Annotated[bool | None, Option(help="lm: whether a network's state goes on from line to line.")]
Target = Annotated[
    str | None, Option(metavar="FILE", help="translate: the translations, if they are in a file of their own.")
]
Beam = Annotated[
    int | None, Option(metavar="K", help="translate, caption, transcribe: how many hypotheses to keep; 1 is greedy.")
]
Lm = Annotated[str | None, Option(metavar="MODEL", help="transcribe: a language model to guide the search.")]
LmWeight = Annotated[float | None, Option(metavar="W", help="transcribe: the weight of that model; without it, 0.5.")]
