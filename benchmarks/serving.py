"""Times `plait serve` with one client and with many, checks that they get the same answers, and watches its memory.

python benchmarks/serving.py MODEL TEXTS [--clients 32] [--requests 2000]

Each request has one line of TEXTS. A client asks again as soon as it is answered.
"""

import argparse
import asyncio
import itertools
import json
import re
import subprocess
import sys
import time
from pathlib import Path


async def client(port: int, texts: "itertools.islice[str]", answers: dict[str, bytes]) -> None:
    """It speaks HTTP by itself, since a library's client would take as much time as the server."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    for text in texts:
        body = json.dumps({"inputs": [text]}).encode()
        writer.write(b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))
        head = await reader.readuntil(b"\r\n\r\n")
        answer = await reader.readexactly(int(re.findall(rb"content-length: (\d+)", head)[0]))
        if b" 200 " not in head or answers.setdefault(text, answer) != answer:
            sys.exit(f"{text!r} got another answer: {answer.decode()}")
    writer.close()


async def rate(port: int, texts: list[str], clients: int, requests: int, answers: dict[str, bytes]) -> float:
    shared, start = itertools.islice(itertools.cycle(texts), requests), time.perf_counter()
    await asyncio.gather(*(client(port, shared, answers) for _ in range(clients)))
    return requests / (time.perf_counter() - start)


def megabytes(process: subprocess.Popen[str]) -> int:
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(process.pid)])) // 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("texts", type=Path)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--requests", type=int, default=2_000, help="from the many clients, in all")
    arguments = parser.parse_args()

    texts, answers = arguments.texts.read_text(encoding="utf-8").splitlines()[: min(500, arguments.requests)], {}
    command = [sys.executable, "-m", "plait", "serve", arguments.model, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            port = int(server.stderr.readline().rpartition(":")[2])
            asyncio.run(rate(port, texts, arguments.clients, len(texts), answers))
            alone, before = asyncio.run(rate(port, texts, 1, len(texts), answers)), megabytes(server)
            together = asyncio.run(rate(port, texts, arguments.clients, arguments.requests, answers))
            print(f"requests a second: {alone:.0f} from one client, {together:.0f} from {arguments.clients}")
            print(
                f"gain {together / alone:.2f}; {before} MB before {arguments.requests:,} and {megabytes(server)} after"
            )
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
