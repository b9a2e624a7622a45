"""`generate --chat` with no prompt: each line of standard input is the user's next turn."""

import sys
from collections.abc import Mapping
from typing import Any

from plait._cli.streams import say, write_pieces
from plait._system import END_OF_INPUT
from plait.formats._lines import read_lines
from plait.tasks import Model


def converse(model: Model, options: Mapping[str, Any]) -> None:
    def invite() -> None:
        if sys.stdin.isatty():
            print("> ", end="", file=sys.stderr, flush=True)

    messages: list[dict[str, str]] = []
    if sys.stdin.isatty():
        say(f"Write a message, and press Enter. To end the chat, press {END_OF_INPUT}.")
    invite()
    for _, line in read_lines("-", options.get("encoding", "utf-8")):
        if line.strip():
            messages.append({"role": "user", "content": line})
            messages.append({"role": "assistant", "content": write_pieces(model.stream(list(messages), **options))})
        invite()
