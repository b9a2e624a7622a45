"""Who may ask, how much, and what becomes of work that is under way."""

import asyncio
import contextlib
import itertools
import json
import socket
import threading
import time

import httpx
import pytest

import plait
from fixtures.serving import MODELS, serving
from plait import _core
from plait._serve.worker import Worker
from running import run

MODEL, TOKEN = MODELS / "classify-linear-1.plait", "a secret that is long enough"
BODY = json.dumps({"inputs": ["rain"]}).encode()


def post(address, **options):
    return httpx.post(f"{address}/predict", **{"content": BODY} | options, trust_env=False)


@contextlib.contextmanager
def begun(address, length, body=b"", path="/predict"):
    """A connection on which a request's body may be still to come."""
    with socket.create_connection(("127.0.0.1", httpx.URL(address).port), timeout=60) as connection:
        connection.sendall(
            f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n".encode() + body
        )
        yield connection


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_other_sites_are_refused_and_so_is_a_request_with_no_token():
    with serving(MODEL, PLAIT_TOKEN=TOKEN) as (address, _):
        known = {"Authorization": f"Bearer {TOKEN}"}
        for headers, status in [
            ({}, 401),
            ({"Authorization": b"Bearer \xe9"}, 401),
            (known, 200),
            (known | {"Origin": address}, 200),
            (known | {"Host": "localhost:1"}, 200),
            (known | {"Host": "elsewhere.invalid"}, 403),
            (known | {"Host": "localhost.elsewhere.invalid"}, 403),
            (known | {"Origin": "http://elsewhere.invalid"}, 403),
            (known | {"Origin": "http://127.0.0.1:1"}, 403),
            (known | {"Origin": "null"}, 403),
        ]:
            assert post(address, headers=headers).status_code == status, headers
        assert [httpx.get(address + path, trust_env=False).status_code for path in ("/", "/v1/models")] == [200, 401]


def test_it_does_not_start_on_an_open_address_with_no_token_or_on_a_port_in_use(tmp_path):
    assert "need a token" in run(tmp_path, f"serve {MODEL} --host 0.0.0.0")[2]
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "cannot listen on port" in run(tmp_path, f"serve {MODEL} --port {taken.getsockname()[1]}")[2]


def test_a_large_body_and_a_full_queue_are_refused_and_a_client_that_leaves_frees_its_place():
    with serving(MODEL, "--queue", 1, "--max-megabytes", 0.01) as (address, _):
        with begun(address, 10**9) as connection:
            assert b" 413 " in connection.recv(100)
        assert post(address, content=iter([b" " * 8_000] * 2)).status_code == 413
        with begun(address, 100):
            until(lambda: post(address).status_code == 429)
        until(lambda: post(address).status_code == 200)


def test_a_client_that_leaves_stops_its_work():
    body = json.dumps({"inputs": ["eins zwei drei " * 300] * 5_000, "beam": 50}).encode()  # It would take hours.
    with serving(MODELS / "translate-gru-1.plait", "--queue", 1) as (address, _):
        with begun(address, len(body), body):
            until(lambda: post(address).status_code == 429)
        until(lambda: post(address).status_code == 200)


def test_sigterm_finishes_what_was_accepted():
    def is_closed():
        with contextlib.suppress(httpx.TransportError):
            return not post(address)
        return True

    with serving(MODEL, "--queue", 1) as (address, process), begun(address, len(BODY)) as connection:
        until(lambda: post(address).status_code == 429)
        process.terminate()
        until(is_closed)
        connection.sendall(BODY)
        assert b'"label": "weather"' in connection.makefile("rb").read() and process.wait(60) == 143


def test_jobs_that_wait_share_a_call_and_one_that_is_cancelled_stops():
    calls, is_free, has_stopped = [], threading.Event(), threading.Event()

    def doubled(numbers):
        calls.append(numbers)
        return [2 // number * number for number in numbers]

    def endless():
        try:
            yield from (plait.sum(plait.ones(3) * count).item() for count in itertools.count())
        finally:
            has_stopped.set()

    async def main(worker):
        stream = worker.stream(endless)
        assert [await anext(stream), await anext(stream)] == [0, 3]
        jobs = [worker.result(is_free.wait), *(worker.answers(doubled, [n], "a kind") for n in (1, 0, 2))]
        results = asyncio.gather(*jobs, return_exceptions=True)
        await asyncio.sleep(0)
        is_free.set()
        _, first, second, third = await results
        assert (first, type(second), third, calls[0]) == ([2], ZeroDivisionError, [2], [1, 0, 2])
        assert not has_stopped.is_set()
        await stream.aclose()
        assert await asyncio.to_thread(has_stopped.wait, 60)

    with Worker() as worker:
        asyncio.run(main(worker))


def test_a_job_that_runs_out_of_memory_fails_alone(monkeypatch):
    evaluate = _core.evaluate

    def run_out_once():
        monkeypatch.setattr(_core, "evaluate", evaluate)
        raise MemoryError

    def vast():
        monkeypatch.setattr(_core, "evaluate", run_out_once)
        return plait.sum(plait.ones(1000, 1) * plait.ones(1, 1000)).item()

    async def main(worker):
        is_free = threading.Event()
        jobs = map(worker.result, [is_free.wait, lambda: plait.sum(plait.ones(3)).item(), vast])
        results = asyncio.gather(*jobs, return_exceptions=True)
        await asyncio.sleep(0)
        is_free.set()
        return await results

    with Worker() as worker:
        _, small, large = asyncio.run(main(worker))
    assert small == 3 and isinstance(large, MemoryError)


def test_python_s_call_needs_a_model():
    with pytest.raises(plait.InputError, match="name one model or more"):
        plait.serve(port=0)
