"""A language model's text: its subwords, the marks that start and end it, and the template of a conversation."""

import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from plait._arrays import Array
from plait._errors import InputError
from plait.pretrained._chat import Message, rendered
from plait.pretrained._files import Files
from plait.pretrained._subwords import Subwords
from plait.pretrained._tokenizer_files import mark_in

_BREAK = "\ufdd0"  # Unicode keeps it for a program's own use.


def _ids_in(value: int | list[int] | None) -> list[int]:
    return [] if value is None else [value] if isinstance(value, int) else value


class Tokenizer:
    def __init__(self, subwords: Subwords, config: Mapping[str, Any], files: Files) -> None:
        self.subwords, self._settings = subwords, files.json("tokenizer_config.json")
        own = {role: mark_in(self._settings, role) for role in ("bos_token", "eos_token")}
        starts, ends = (
            [i for i in _ids_in(config.get(f"{role}_id")) if 0 <= i < config["vocab_size"]]
            or _ids_in(subwords.id_of(mark))
            for role, mark in own.items()
        )
        if not starts + ends:
            raise InputError("its config.json has no bos_token_id and no eos_token_id, so no text can start")
        self.start = (starts + ends)[0]
        self.ends = _ids_in(files.json("generation_config.json").get("eos_token_id")) or ends
        self._boundaries = {*ends, *self.ends}
        template = self._settings.get("chat_template")
        if isinstance(template, list):
            template = {named["name"]: named["template"] for named in template}.get("default")
        self.template: str = template or files.text("chat_template.jinja")

    def of_conversation(self, messages: Sequence[Message], awaits_reply: bool = True) -> list[int]:
        """Only the template's marks are marks. Any in a message is broken while the template is filled in."""
        if not self.template:
            raise InputError("this model has no template for a chat; leave out --chat, or name an instruct model")
        marks = self.subwords.special_marks()
        pattern = re.compile("(" + ("|".join(map(re.escape, sorted(marks, key=len, reverse=True))) or "(?!)") + ")")
        guarded = [{**m, "content": pattern.sub(lambda mark: _BREAK.join(mark[0]), m["content"])} for m in messages]
        roles = {
            role: mark_in(self._settings, role)
            for role in self._settings
            if role.endswith("_token") and "add_" not in role
        }
        text = rendered(self.template, guarded, roles, awaits_reply)
        if _BREAK not in text:
            return self.subwords.of_text(text)
        ids: list[int] = []
        for part in pattern.split(text):
            ids += (
                [marks[part]]
                if part in marks
                else self.subwords.encoded(part.replace(_BREAK, ""), reads_marks=False).ids
            )
        return ids

    def replies(self, messages: Sequence[Message]) -> Iterator[tuple[list[int], list[int]]]:
        """The ids of a conversation, with the places of the assistant's words and of the marks that end them.

        Some templates write a reply otherwise once another follows it, and then each comes with ids of its own.
        """
        whole, together = self.of_conversation(messages, awaits_reply=False), list[int]()
        for turn in (i for i, message in enumerate(messages) if i and message["role"] == "assistant"):
            prompt, ids = self.of_conversation(messages[:turn]), self.of_conversation(messages[: turn + 1], False)
            first = next((i for i, (a, b) in enumerate(zip(prompt, ids, strict=False)) if a != b), len(prompt))
            last = max((i for i in range(first, len(ids)) if ids[i] in self._boundaries), default=len(ids) - 1)
            if whole[: last + 1] == ids[: last + 1]:
                together += range(first, last + 1)
            else:
                yield ids, list(range(first, last + 1))
        yield whole, together

    def text_after(self, before: Sequence[int], ids: Sequence[int], *, with_marks: bool = False) -> str:
        """Some tokenizers drop the space that starts a text, so it matters whether anything comes before."""
        lead = self._letter if self.subwords.decoded(before[-8:]) else []
        return self.subwords.decoded([*lead, *ids], with_marks=with_marks)[len(self.subwords.decoded(lead)) :]

    @functools.cached_property
    def _letter(self) -> list[int]:
        return self.subwords.of_text("a")

    def ends_a_word(self, count: int) -> Array:
        """For each id, whether it starts with white space or ends the text."""
        spellings = self.subwords.spell(range(count))
        kinds = [
            spelling and (spelling if spelling[0] == "<" else spelling[0]) for spelling in spellings
        ]  # As `<0x0A>`.
        one_of_each = {kind: i for i, kind in enumerate(kinds) if kind}
        spaces = {
            kind for kind, i in one_of_each.items() if re.match(r"\s", self.text_after(self._letter, [i]), re.ASCII)
        }
        return np.array([kind in spaces or i in self._boundaries for i, kind in enumerate(kinds)])
