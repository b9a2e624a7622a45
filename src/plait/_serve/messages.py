"""Requests and responses in JSON, and the files that requests hold."""

import base64
import contextlib
import json
import os
import re
import tempfile
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from plait._errors import InputError
from plait._training.settings import unknown

_POSTSCRIPT = b"%!PS", b"\xc5\xd0\xd3\xc6"  # Pillow would have Ghostscript run it.


def reply(content: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(json.dumps(content, default=str), status, headers, "application/json")


def failure(status: int, cause: str, headers: Mapping[str, str] | None = None) -> Response:
    """In the form that OpenAI's clients read."""
    kind = "server_error" if status >= 500 else "invalid_request_error"
    return reply({"error": {"message": cause, "type": kind}}, status, headers)


async def fields_of(request: Request, needed: Collection[str], optional: Collection[str]) -> dict[str, Any]:
    try:
        fields = json.loads(await request.body())
        json.dumps(fields, ensure_ascii=False).encode()  # Half of a surrogate pair is no text.
    except (ValueError, RecursionError) as error:
        raise InputError(f"the body is not JSON in UTF-8 ({error})") from None
    return checked(fields, needed, optional)


def checked(fields: Any, needed: Collection[str], optional: Collection[str]) -> dict[str, Any]:
    """A field that is null counts as left out."""
    given = {key: value for key, value in fields.items() if value is not None} if isinstance(fields, Mapping) else {}
    if lacking := [key for key in needed if key not in given]:
        raise InputError(f"the body must be an object with the field {lacking[0]}")
    if others := [key for key in given if key not in needed and key not in optional]:
        raise unknown("field", others[0], [*needed, *optional])
    return given


def decoded(text: Any, name: str) -> bytes:
    """From base64, perhaps as a `data:` address."""
    try:
        return base64.b64decode(re.sub(r"^data:[^,]*;base64,|\s", "", text), validate=True)
    except (ValueError, TypeError):
        raise InputError(f"{name} must be a file's content in base64; the server opens no path or address") from None


@contextlib.contextmanager
def as_files(contents: Mapping[str, bytes]) -> Iterator[list[Path]]:
    """Under these names, which the server chooses. A message about one does not give its folder away."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        for name, content in contents.items():
            if content.startswith(_POSTSCRIPT):
                raise InputError(f"{name}: PostScript cannot be read; save it as PNG")
            Path(folder, name).write_bytes(content)
        try:
            yield [Path(folder, name) for name in contents]
        except InputError as error:
            raise InputError(str(error).replace(folder + os.sep, "")) from None
