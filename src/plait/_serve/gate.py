"""What every request passes first: who may ask, how much and how many at once, and whether the asker is still there."""

import asyncio
import hmac
import re

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from plait._serve.messages import failure

_PATIENCE = 20  # Seconds, for the next part of a body.
_LOCAL_NAMES = "localhost", "127.0.0.1", "[::1]"
_OPEN_PATHS = "/", "/page.js", "/views.js", "/page.css", "/health", "/openapi.json"  # They tell nothing of the models.


class Gate:
    """`local_name` is the server's address, if only this machine can reach it."""

    def __init__(self, app: ASGIApp, local_name: str | None, token: str | None, most: int, most_bytes: int) -> None:
        self.app, self.local_name, self.token, self.most, self.most_bytes = app, local_name, token, most, most_bytes
        self.under_way = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if refusal := self._refusal(scope):
            return await refusal(scope, receive, send)
        if scope["method"] != "POST":
            return await self.app(scope, receive, send)
        self.under_way += 1
        try:
            body = bytearray()
            while (message := await _next_part(receive))["type"] == "http.request":
                body += message.get("body", b"")
                if len(body) > self.most_bytes:
                    return await self._too_large()(scope, receive, send)
                if not message.get("more_body"):
                    return await self._while_connected(scope, bytes(body), receive, send)
            if message["type"] == "stalled":
                await failure(408, "the rest of the body did not come", {"Connection": "close"})(scope, receive, send)
        finally:
            self.under_way -= 1

    def _refusal(self, scope: Scope) -> Response | None:
        """A page on another site can make a browser ask this server, by its address or by a name of the site's own."""
        headers = Headers(scope=scope)
        host = headers.get("host", "").lower()
        if self.local_name and re.sub(r":\d+$", "", host) not in (*_LOCAL_NAMES, self.local_name):
            return failure(403, f"this server answers only to the name localhost or {self.local_name}")
        if headers.get("origin", f"http://{host}").lower() not in (f"http://{host}", f"https://{host}"):
            return failure(403, "this server does not answer pages from other sites")
        given, needed = headers.get("authorization", "").encode("latin-1"), f"Bearer {self.token}".encode()
        if self.token and scope["path"] not in _OPEN_PATHS and not hmac.compare_digest(given, needed):
            return failure(
                401, "give the server's token, as Authorization: Bearer TOKEN", {"WWW-Authenticate": "Bearer"}
            )
        if int(headers.get("content-length", 0)) > self.most_bytes:
            return self._too_large()
        if scope["method"] == "POST" and self.under_way >= self.most:
            return failure(429, f"{self.most:,} requests are under way; try again soon", {"Retry-After": "1"})
        return None

    def _too_large(self) -> Response:
        return failure(413, f"the request is larger than {self.most_bytes / 2**20:g} MB, the server's --max-megabytes")

    async def _while_connected(self, scope: Scope, body: bytes, receive: Receive, send: Send) -> None:
        """After the body, the only message that can come says that the client has left."""
        unread = asyncio.Queue[Message]()
        unread.put_nowait({"type": "http.request", "body": body})
        answering, leaving = asyncio.ensure_future(self.app(scope, unread.get, send)), asyncio.ensure_future(receive())
        try:
            await asyncio.wait([answering, leaving], return_when=asyncio.FIRST_COMPLETED)
            if answering.done():
                answering.result()
        finally:
            answering.cancel()
            leaving.cancel()


async def _next_part(receive: Receive) -> Message:
    try:
        async with asyncio.timeout(_PATIENCE):
            return await receive()
    except TimeoutError:
        return {"type": "stalled"}
