"""A model's template for conversations. It comes from a stranger, so it runs in Jinja's sandbox."""

import datetime
import functools
import json
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from plait._errors import InputError, needs

Message = Mapping[str, str]  # With a `role` and a `content`.


def rendered(template: str, messages: Sequence[Message], marks: Mapping[str, str], awaits_reply: bool) -> str:
    """The text of the conversation and, if it `awaits_reply`, what comes before the model's answer."""
    with needs("jinja2", "hub", "a chat"):
        from jinja2.sandbox import ImmutableSandboxedEnvironment

    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = functools.partial(json.dumps, ensure_ascii=False)  # Jinja's own is for HTML.
    functions: dict[str, Any] = {"raise_exception": _raise, "strftime_now": datetime.datetime.now().strftime}
    try:
        return environment.from_string(template, functions).render(
            marks, messages=messages, add_generation_prompt=awaits_reply
        )
    except Exception as error:  # A template can raise whatever its expressions do.
        raise InputError(f"the model's template for a chat failed: {error!s:.200}") from None


def _raise(message: str) -> NoReturn:
    raise ValueError(message)
