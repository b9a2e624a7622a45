"""`plait serve`: models behind HTTP, with a page. Only this module can be imported without the extra `serve`."""

import ipaddress
import logging
import os
import socket

from plait._errors import InputError, needs
from plait._serve.served import served_from
from plait.formats._paths import FilePath
from plait.tasks import Model

TOKEN_VARIABLE = "PLAIT_TOKEN"
_SHORTEST_TOKEN = 16


def serve(
    *models: Model | FilePath,
    port: int = 8000,
    host: str = "127.0.0.1",
    token: str | None = None,
    precision: str | None = None,
    queue: int = 256,
    max_megabytes: float = 32,
) -> None:
    """Answers requests [over HTTP](serve.md), as `plait serve` does, until Ctrl-C or SIGTERM.

    Args:
        models: Models, or what `plait.load` takes.
        port: With 0 the system chooses one. The logger `plait.serve` gives the address.
        host: The address to listen on. Any that other machines can reach needs a token.
        token: What requests must give as `Authorization: Bearer TOKEN`; by default, the variable `PLAIT_TOKEN`.
        precision: Of the models that it loads.
        queue: The most requests that may be under way at once.
        max_megabytes: The largest body of a request.
    """
    with needs("starlette, uvicorn and python-multipart", "serve", "serving"):
        import python_multipart  # noqa: F401 (Starlette imports it only for the first upload)
        import uvicorn

        from plait._serve.app import application
        from plait._serve.gate import Gate
        from plait._serve.worker import Worker

    token, is_local = token or os.environ.get(TOKEN_VARIABLE) or None, _is_loopback(host)
    if not is_local and len(token or "") < _SHORTEST_TOKEN:
        advice = f"set {TOKEN_VARIABLE} to a secret of at least {_SHORTEST_TOKEN} characters"
        raise InputError(f"other machines could reach {host}, so requests need a token; {advice}")
    if not (0 <= port < 2**16 and queue > 0 and max_megabytes > 0):
        raise InputError("--port must be from 0 to 65535, and --queue and --max-megabytes above 0")
    with _listening(host, port) as listener, Worker() as worker:
        served = served_from(models, precision)
        name = f"[{host}]" if ":" in host else host
        gate = Gate(application(served, worker), name if is_local else None, token, queue, int(max_megabytes * 2**20))
        address = f"http://{name}:{listener.getsockname()[1]}"
        logging.getLogger("plait.serve").info(f"Serving {', '.join(own.name for own in served)} at {address}")
        config = uvicorn.Config(gate, lifespan="off", ws="none", log_config=None, access_log=False, proxy_headers=False)
        uvicorn.Server(config).run([listener])


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _listening(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(f"cannot listen on port {port} of {host} ({error.strerror}); choose another") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)  # Or a body waits 40 ms behind its headers.
    return listener
