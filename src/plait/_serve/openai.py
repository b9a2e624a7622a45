"""The routes that OpenAI's clients know: models, embeddings, chats and transcripts."""

import base64
import functools
import json
import time
import uuid
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from starlette.datastructures import UploadFile
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response, StreamingResponse

from plait._errors import InputError
from plait._serve.messages import as_files, checked, fields_of, reply
from plait._serve.served import Served, chosen
from plait._serve.worker import Worker
from plait._training.searching import vectors
from plait._training.settings import unknown
from plait.formats._subtitles import subtitle_lines

_SAMPLING = {
    "temperature": "temperature", "top_p": "top_p", "top_k": "top_k", "seed": "seed",
    "max_tokens": "max_length", "max_completion_tokens": "max_length",
}  # fmt: skip
# plait has no other values of these, and clients often send them.
_NEUTRAL_FOR_CHATS = {
    "n": 1, "frequency_penalty": 0, "presence_penalty": 0, "logprobs": False, "logit_bias": {}, "store": False,
    "tools": [], "tool_choice": "none", "response_format": {"type": "text"},
}  # fmt: skip
_NEUTRAL_FOR_SOUND = {"temperature": "0", "stream": "false", "prompt": ""}
_TRANSCRIPTS = "json", "text", "verbose_json", "srt", "vtt"
_MOST_JOINED = 64  # Texts.


@dataclass
class OpenAI:
    served: Sequence[Served]
    worker: Worker

    async def models(self, request: Request) -> Response:
        return reply({"object": "list", "data": [own.description() for own in self.served]})

    async def model(self, request: Request) -> Response:
        return reply(chosen(self.served, request.path_params["name"]).description())

    async def embeddings(self, request: Request) -> Response:
        fields = await fields_of(request, ["input"], ["model", "encoding_format", "user"])
        own, form = chosen(self.served, fields.get("model")), fields.get("encoding_format", "float")
        texts = fields["input"] if isinstance(fields["input"], list) else [fields["input"]]
        if own.takes_files or not all(isinstance(text, str) for text in texts):
            raise InputError("this route takes texts, and a model that reads them; it takes no ids of tokens")
        if form not in ("float", "base64"):
            raise unknown("encoding_format", str(form), ["float", "base64"])
        kind = (own.name, "embeddings") if len(texts) <= _MOST_JOINED else None
        found = await self.worker.answers(functools.partial(_embedded, own), texts, kind)
        encoded = (
            row.tolist() if form == "float" else base64.b64encode(row.astype("<f4")).decode() for row, _ in found
        )
        data = [{"object": "embedding", "index": i, "embedding": row} for i, row in enumerate(encoded)]
        usage = dict.fromkeys(["prompt_tokens", "total_tokens"], sum(count for _, count in found))
        return reply({"object": "list", "data": data, "model": own.name, "usage": usage})

    async def chat(self, request: Request) -> Response:
        others = ["model", "stream", "stream_options", "stop", "user", *_SAMPLING, *_NEUTRAL_FOR_CHATS]
        _check_neutral(fields := await fields_of(request, ["messages"], others), _NEUTRAL_FOR_CHATS)
        chat = _Chat(chosen(self.served, fields.get("model")), fields)
        if fields.get("stream"):
            pieces = self.worker.stream(chat.pieces)
            first = await anext(pieces, "")  # A mistake shows by now, while there is still a status to give.
            return StreamingResponse(chat.events(first, pieces), media_type="text/event-stream")
        message = {"role": "assistant", "content": await self.worker.result(lambda: "".join(chat.pieces()))}
        choice = {"index": 0, "message": message, "finish_reason": chat.finish_reason}
        return reply(chat.heading | {"object": "chat.completion", "choices": [choice], "usage": chat.usage})

    async def transcription(self, request: Request) -> Response:
        async with request.form() as form:
            others = ["model", "language", "response_format", "timestamp_granularities[]", *_NEUTRAL_FOR_SOUND]
            fields = checked(form, ["file"], others)
            _check_neutral({key: str(own).removesuffix(".0") for key, own in fields.items()}, _NEUTRAL_FOR_SOUND)
            if not isinstance(fields["file"], UploadFile):
                raise InputError("file must be an upload; the server opens no path or address")
            content = await fields["file"].read()
        own, kind = chosen(self.served, fields.get("model")), fields.get("response_format", "json")
        if own.model.task != "transcribe":
            raise InputError(f"{own.name} is a model for {own.model.task}, and not for transcribe")
        if kind not in _TRANSCRIPTS:
            raise unknown("response_format", str(kind), _TRANSCRIPTS)

        def transcribed() -> Any:
            options = {"language": fields["language"]} if "language" in fields else {}
            with as_files({"file": content}) as paths:
                return own.model.predict(paths, json=kind not in ("json", "text"), **options)[0]

        return _transcript(await self.worker.result(transcribed), kind)


def _check_neutral(fields: dict[str, Any], neutral: dict[str, Any]) -> None:
    if asked := [key for key, value in neutral.items() if fields.get(key, value) != value]:
        raise InputError(f"plait does not implement {asked[0]}, so leave that out")


def _embedded(own: Served, texts: list[str]) -> Iterator[tuple[Any, int]]:
    embedder, options = own.model._for_embedding({})
    return zip(vectors(embedder, texts, options), map(embedder.subword_count, texts), strict=True)


def _transcript(answer: Any, kind: str) -> Response:
    if isinstance(answer, str):
        return reply({"text": answer}) if kind == "json" else PlainTextResponse(f"{answer}\n")
    if "segments" not in answer:
        raise InputError("this model gives no times, so response_format must be json or text")
    if kind != "verbose_json":
        return PlainTextResponse("".join(f"{line}\n" for line in subtitle_lines(f".{kind}", answer)))
    segments = [{"id": i} | segment for i, segment in enumerate(answer["segments"])]
    return reply(answer | {"segments": segments, "words": [word for own in segments for word in own["words"]]})


class _Chat:
    """One reply. `usage` and `finish_reason` hold once its pieces have all been made."""

    def __init__(self, served: Served, fields: dict[str, Any]) -> None:
        self.model, self.messages = served.model, _messages(fields["messages"])
        if not self.model._task.chats:
            raise InputError(f"{served.name} cannot chat; that takes a language model that has a template for it")
        self.sampling = {name: fields[key] for key, name in _SAMPLING.items() if key in fields}
        self.stops = stops if isinstance(stops := fields.get("stop", []), list) else [stops]
        if not all(isinstance(stop, str) and stop for stop in self.stops):
            raise InputError("stop must be a text, or a list of them")
        self.tells_usage = isinstance(asked := fields.get("stream_options"), dict) and asked.get("include_usage")
        self.heading = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time()), "model": served.name}
        self.usage, self.finish_reason = dict[str, int](), "stop"

    def pieces(self) -> Iterator[str]:
        """Whatever may be the start of a stop is held back."""
        task: Any = self.model._task
        asked, held, made = task.subword_count(self.messages), "", 0
        longest = min(task.sampling_type.parse(self.sampling).max_length, task.network.window + 1 - asked)
        for made, piece in enumerate(self.model.stream(self.messages, chat=True, **self.sampling)):
            held += piece
            if stops := [held.index(stop) for stop in self.stops if stop in held]:
                held, made = held[: min(stops)], made + 1
                break
            ready = next(i for i in range(len(held) + 1) if i == len(held) or self._may_stop(held[i:]))
            yield held[:ready]
            held = held[ready:]
        else:  # There was a piece for each subword, and then one more.
            self.finish_reason = "length" if made >= longest else "stop"
        self.usage = {"prompt_tokens": asked, "completion_tokens": made, "total_tokens": asked + made}
        yield held

    def _may_stop(self, text: str) -> bool:
        return any(stop.startswith(text) for stop in self.stops)

    async def events(self, first: str, rest: AsyncIterator[str]) -> AsyncIterator[str]:
        def event(delta: dict[str, str] | None, reason: str | None = None, **more: Any) -> str:
            choices = [] if delta is None else [{"index": 0, "delta": delta, "finish_reason": reason}]
            return (
                f"data: {json.dumps(self.heading | {'object': 'chat.completion.chunk', 'choices': choices} | more)}\n\n"
            )

        yield event({"role": "assistant", "content": first})
        try:
            async for piece in rest:
                if piece:
                    yield event({"content": piece})
        except MemoryError:
            yield event(None, error={"message": "there is not enough memory", "type": "server_error"})
            return
        yield event({}, self.finish_reason)
        if self.tells_usage:
            yield event(None, usage=self.usage)
        yield "data: [DONE]\n\n"


def _messages(given: Any) -> list[dict[str, str]]:
    """A message's content is a text, or a list of parts that are texts."""

    def text_of(content: Any) -> str:
        return content if isinstance(content, str) else "".join(part["text"] for part in content)

    try:
        messages = [
            {"role": own["role"].replace("developer", "system"), "content": text_of(own["content"])} for own in given
        ]
    except (TypeError, KeyError, AttributeError):
        messages = []
    if not messages:
        raise InputError("messages must be a list of objects, each with a role and a content that is text")
    return messages
