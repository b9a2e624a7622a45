"""The server's own routes, and its page."""

import base64
import functools
import itertools
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import resources
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from plait._errors import InputError
from plait._serve.messages import as_files, decoded, failure, fields_of, reply
from plait._serve.openai import OpenAI
from plait._serve.served import NoSuchModel, Served, chosen
from plait._serve.worker import Worker, pausing
from plait._training import answering
from plait._training.settings import unknown
from plait.formats._tables.cells import cell_of
from plait.formats._tables.writing import write_table

# The flags of `predict` that a request may give. None of them names a file, or makes a copy of a model.
OPTIONS = [
    "top",
    "threshold",
    "probabilities",
    "explain",
    "labels",
    "prompt",
    "input",
    "words",
    "next",
    "language",
    "into",
    "beam",
    "nbest",
    "max_length",
]

_TABLE_OPTIONS = "text", "header", "sheet", "encoding", "decimal", "dates", "question", "context"
_TABLE_FORMATS = "csv", "tsv", "xlsx", "jsonl"
_ROWS_SHOWN = 20
_LONGEST_JOINED = 10_000  # Characters. A longer request would hold up those that it was joined to.
_FILES = {
    "/": ("index.html", "text/html"),
    "/page.js": ("page.js", "text/javascript"),
    "/views.js": ("views.js", "text/javascript"),
    "/page.css": ("page.css", "text/css"),
    "/openapi.json": ("openapi.json", "application/json"),
}
_POLICY = "default-src 'self'; img-src blob: data:; media-src blob:; frame-ancestors 'none'; base-uri 'none'"


@dataclass
class _Predicting:
    served: Sequence[Served]
    worker: Worker

    async def predict(self, request: Request) -> Response:
        options = await fields_of(request, ["inputs"], ["model", *OPTIONS])
        own, inputs = chosen(self.served, options.pop("model", None)), options.pop("inputs")
        if not isinstance(inputs, list):
            raise InputError("inputs must be a list, even of one")
        kind = (own.name, json.dumps(options, sort_keys=True)) if _may_be_joined(own, inputs) else None
        return reply({"answers": await self.worker.answers(functools.partial(_answers, own, options), inputs, kind)})

    async def table(self, request: Request) -> Response:
        options = await fields_of(request, ["file", "format"], ["model", *OPTIONS, *_TABLE_OPTIONS])
        own, kind = chosen(self.served, options.pop("model", None)), options.pop("format")
        if kind not in _TABLE_FORMATS:
            raise unknown("format", str(kind), _TABLE_FORMATS)
        if own.takes_files:
            raise InputError("a table for this model would name files, which the server does not open; send each one")
        content = decoded(options.pop("file"), "file")
        return reply(await self.worker.result(lambda: _with_answers(own, options, kind, content)))


def _may_be_joined(own: Served, inputs: list[Any]) -> bool:
    """Rows are not, since how one's cells are read may turn on the others."""
    texts = [part for input in inputs for part in (input if isinstance(input, list) else [input])]
    are_texts = not own.takes_files and own.model.task != "table" and all(isinstance(text, str) for text in texts)
    return are_texts and sum(map(len, texts)) <= _LONGEST_JOINED


def _answers(own: Served, options: dict[str, Any], inputs: list[Any]) -> Iterator[Any]:
    task, chosen = own.model._for_call(options | {"json": True})
    if own.takes_files:
        with as_files({(name := f"input {i}"): decoded(item, name) for i, item in enumerate(inputs, 1)}) as paths:
            yield from answering.answers(task, paths, chosen)
        return
    keys = [input.keys() if isinstance(input, dict) else None for input in inputs]
    if odd := [number for number, own in enumerate(keys, 1) if own != keys[0]]:
        raise InputError(f"input {odd[0]} has other keys than the first; give null for a value that is missing")
    empty = itertools.repeat(dict[str, Any]())  # For empty rows at the end.
    yield from itertools.islice(itertools.chain(answering.answers(task, inputs, chosen), empty), len(inputs))


def _with_answers(own: Served, options: dict[str, Any], kind: str, content: bytes) -> dict[str, Any]:
    task, chosen = own.model._for_call(options)
    with as_files({f"table.{kind}": content, f"answers.{kind}": b""}) as (table, answers):
        rows = list(pausing(answering.rows(task, table, chosen)))
        if not rows:
            raise InputError("the table has no rows under its header")
        write_table(answers, pausing(rows))
        return {
            "file": base64.b64encode(answers.read_bytes()).decode(),
            "count": len(rows),
            "columns": list(rows[0]),
            "rows": [list(map(cell_of, row.values())) for row in rows[:_ROWS_SHOWN]],
        }


async def _file(request: Request) -> Response:
    name, kind = _FILES[request.scope["path"]]
    content = resources.files(__package__).joinpath("static", name).read_bytes()
    return Response(content, 200, {"Content-Security-Policy": _POLICY, "X-Content-Type-Options": "nosniff"}, kind)


async def _health(request: Request) -> Response:
    return reply({"status": "ok"})


async def _failed(request: Request, error: Exception) -> Response:
    match error:
        case HTTPException():
            return failure(error.status_code, error.detail, error.headers)
        case InputError():
            return failure(404 if isinstance(error, NoSuchModel) else 400, str(error))
        case MemoryError():
            return failure(413, "there is not enough memory for this request; send less at a time")
    cause = f"plait failed with {type(error).__name__}; the server's log has the details"
    return failure(500, cause, {"Connection": "close"})  # uvicorn closes it, once it has logged the exception.


def application(served: Sequence[Served], worker: Worker) -> Starlette:
    own, openai = _Predicting(served, worker), OpenAI(served, worker)
    gets = dict.fromkeys(_FILES, _file) | {"/health": _health, "/v1/models": openai.models}
    gets["/v1/models/{name:path}"] = openai.model
    posts = {
        "/predict": own.predict,
        "/table": own.table,
        "/v1/embeddings": openai.embeddings,
        "/v1/chat/completions": openai.chat,
        "/v1/audio/transcriptions": openai.transcription,
    }
    routes = [Route(path, call, methods=["POST" if path in posts else "GET"]) for path, call in (gets | posts).items()]
    failures = HTTPException, InputError, MemoryError, Exception
    return Starlette(routes=routes, exception_handlers=dict.fromkeys(failures, _failed))
