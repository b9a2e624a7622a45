"""Questions about passages, each with its answers: a table, or the JSON of SQuAD."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from plait.formats._lines import TextFile
from plait.formats._messages import refusal
from plait.formats._paths import suffix_of
from plait.formats._tables.cells import plain
from plait.formats._tables.opening import open_sheet, opened
from plait.formats._tables.sheet import Hints

_NAMES = {"question": ["question"], "context": ["context", "passage"], "label": ["answers", "answer"]}


class Question(NamedTuple):
    question: str
    context: str
    answers: tuple[str, ...] = ()
    start: int = -1
    """Where in the context the first answer is, or -1."""


def question_of(question: str, context: str, answers: Any = ()) -> Question:
    """`answers` is a text, a list of them, a list of dicts with `text` and `answer_start`, or a dict of such lists."""
    if isinstance(answers, Mapping):
        starts = answers.get("answer_start") or [0] * len(answers["text"])
        answers = [{"text": text, "answer_start": at} for text, at in zip(answers["text"], starts, strict=True)]
    listed = [
        own if isinstance(own, Mapping) else {"text": own}
        for own in ([answers] if isinstance(answers, str) else answers)
    ]
    texts = tuple(text for own in listed if (text := str(own["text"]).strip()))
    if not texts:
        return Question(question, context)
    start = context.find(texts[0], int(listed[0].get("answer_start", 0)))
    return Question(question, context, texts, context.find(texts[0]) if start < 0 else start)


def read_questions(data: Any, hints: Hints, labelled: bool) -> Iterator[Question | None]:
    """An empty row is None."""
    data = opened(data, hints)
    if (
        isinstance(data, TextFile)
        and suffix_of(data.path) == ".json"
        and '"paragraphs"' in "".join(own for _, own in data.start)
    ):
        data = _flattened(data)
    sheet, roles = open_sheet(data, hints, sum(_NAMES.values(), [])), list(_NAMES)[: 2 + labelled]  # noqa: RUF017
    columns = []
    for role in roles:
        if (column := sheet.column_for(role, hints, _NAMES[role])) is None:
            raise sheet.refusal(f"there is no column {_NAMES[role][-1]}", f"name it with --{role}")
        columns.append(column)
    for row in sheet.rows(columns) if labelled else sheet.rows_to_answer(columns):
        yield row and question_of(f"{row[1][0]}", f"{row[1][1]}", *map(_answers_in, row[1][2:]))


def _answers_in(cell: str) -> Any:
    return value if isinstance(value := plain(cell), list | dict) else cell


def _flattened(file: TextFile) -> list[dict[str, Any]]:
    try:
        articles = json.loads("".join(piece for _, piece in file.pieces))["data"]
        return [
            {"question": own["question"], "context": paragraph["context"], "answers": own.get("answers", [])}
            for article in articles
            for paragraph in article["paragraphs"]
            for own in paragraph["qas"]
        ]
    except (ValueError, KeyError, TypeError):
        raise refusal(file.path, "this is not the JSON of SQuAD, or it is cut short") from None
