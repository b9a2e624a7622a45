"""Conversations: JSON Lines with `messages`, as OpenAI and ShareGPT write them, or a table of prompts and replies."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from plait._errors import InputError
from plait.formats._lines import TextFile
from plait.formats._messages import mistake
from plait.formats._tables.cells import plain
from plait.formats._tables.opening import is_named_as_table, open_sheet
from plait.formats._tables.sheet import Hints, Sheet

_LISTS = "messages", "conversations"
_TURNS = ("prompt", "completion"), ("prompt", "response"), ("instruction", "output"), ("question", "answer")
_ROLES = {"human": "user", "gpt": "assistant"}


class Conversation(tuple[Mapping[str, str], ...]):
    """Messages, each with a `role` and a `content`."""

    __slots__ = ()


def as_conversation(item: Any) -> Conversation:
    """A text is a user's message."""
    if isinstance(item, str):
        return Conversation([{"role": "user", "content": item}])
    messages = list(item) if isinstance(item, Sequence) else [item]
    if not all(isinstance(own, Mapping) for own in messages):
        messages = [{}]
    turns = [(own.get("role", own.get("from")), own.get("content", own.get("value"))) for own in messages]
    if not all(isinstance(part, str) for turn in turns for part in turn):
        raise InputError(f"a conversation is a list of dicts, each with a role and a content, not {item!r:.60}")
    return Conversation({"role": _ROLES.get(role, role), "content": content} for role, content in turns)


def read_conversations(data: Any, hints: Hints) -> Iterator[Conversation] | None:
    """From what has been `opened`. None if it has no such columns: then it is still unread."""
    layouts = [*((name,) for name in _LISTS), *_TURNS]
    if "text" in hints.given or hints.input == "lines":
        return None
    if isinstance(data, TextFile):
        first = data.first()[1].lower()
        names = {
            name.strip("\"' ")
            for part in first.replace("\t", ",").replace(";", ",").split(",")
            for name in part.strip("{").split(":")[:1]
        }
        if not (first.startswith("{") or is_named_as_table(data.path)) or not any(map(names.issuperset, layouts)):
            return None
    sheet = open_sheet(data, hints, [name for layout in layouts for name in layout])
    found = ([sheet.find(name) for name in layout] for layout in layouts)
    if (columns := next((own for own in found if None not in own), None)) is None:
        if isinstance(data, TextFile):
            raise sheet.refusal("there is no column of messages", "for plain texts, name their column with --text")
        return None
    more = sheet.find("input") if sheet.find("instruction") == columns[0] else None
    return _conversations(sheet, [column for column in (columns[0], more, *columns[1:]) if column is not None])


def _conversations(sheet: Sheet, columns: list[int]) -> Iterator[Conversation]:
    for line, cells in sheet.rows(columns):
        *asked, last = (own if isinstance(own := plain(cell), list) else f"{cell}" for cell in cells)
        try:
            if not asked:
                yield as_conversation(last)
            elif isinstance(last, list):
                yield Conversation(as_conversation(asked[0]) + as_conversation(last))
            else:
                prompt = asked[0] if isinstance(asked[0], list) else "\n\n".join(filter(None, map(str, asked)))
                yield Conversation([*as_conversation(prompt), *[{"role": "assistant", "content": last}] * bool(last)])
        except InputError as error:
            raise mistake(sheet.source, line, str(error)) from None
