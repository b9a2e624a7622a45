"""Typed, checked and documented choices. A task adds its own as fields of a subclass."""

import dataclasses
import difflib
import math
import numbers
import typing
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, Self

from plait._errors import InputError
from plait.formats._text import quoted

# What other toolkits and textbooks call some settings, where no spelling would lead to plait's name.
_SYNONYMS = {
    "l2": "weight_decay", "alpha": "weight_decay", "learning_rate": "lr", "units": "hidden_size",
    "hidden": "hidden_size", "clip": "max_grad_norm", "clipping": "max_grad_norm", "batch": "batch_size",
    "label_smoothing": "target_noise", "noise": "target_noise", "solver": "optimizer", "c": "cost",
}  # fmt: skip


def setting(
    default: Any, help: str, *, least: float = 0, below: float = math.inf, choices: Collection[str] = ()
) -> Any:
    """A field with its line of help. A number lies in `[least, below)`; a text is one of any `choices`.

    A field may take both.
    """
    return dataclasses.field(default=default, metadata={"help": help, "range": (least, below), "choices": choices})


def unknown(kind: str, name: str, known: Collection[str]) -> InputError:
    synonym = _SYNONYMS.get(name.lower())
    nearest = [synonym] if synonym in known else difflib.get_close_matches(name, known, n=1)
    advice = f"did you mean {nearest[0]}?" if nearest else f"choose from {', '.join(known)}"
    return InputError(f"there is no {kind} {quoted(name)}; {advice}")


@dataclass(frozen=True, kw_only=True)
class Choices:
    """A record of `setting` fields, each a `bool`, an `int`, a `float` or a `str`, and perhaps `None`.

    A field of type `Any` is left for its task to check.
    """

    @classmethod
    def names(cls) -> set[str]:
        return {field.name for field in dataclasses.fields(cls)}

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        """Takes values as Python gives them, or as the text of a command line."""
        fields = {field.name: field for field in dataclasses.fields(cls)}
        types = typing.get_type_hints(cls)
        values = {}
        for name, value in given.items():
            if name not in fields:
                raise unknown("option", name, fields)
            values[name] = _checked(value, fields[name], typing.get_args(types[name]) or (types[name],))
        return cls(**values)


def _checked(value: Any, field: dataclasses.Field[Any], types: tuple[type, ...]) -> Any:
    if Any in types or (value is None and type(None) in types):
        return value
    if bool in types:
        if str(value).lower() not in ("true", "false"):
            raise InputError(f"{field.name} must be true or false, but it is {quoted(str(value))}")
        return str(value).lower() == "true"
    if str in types and (int not in types or value in field.metadata["choices"]):
        if field.metadata["choices"] and value not in field.metadata["choices"]:
            raise unknown(field.name, str(value), field.metadata["choices"])
        return str(value)

    convert: Callable[[Any], float] = int if int in types else float
    accepted, kind = (numbers.Integral, "whole number") if int in types else (numbers.Real, "number")
    least, below = field.metadata["range"]
    try:
        number = convert(value) if isinstance(value, str | accepted) else math.nan
    except ValueError:
        number = math.nan
    if not least <= number < below:
        bounds = f"of at least {least:,}" + (f" and below {below:,}" if below < math.inf else "")
        bounds += "".join(f", or {choice}" for choice in field.metadata["choices"])
        raise InputError(f"{field.name} must be a {kind} {bounds}, but it is {quoted(str(value))}")
    return number


@dataclass(frozen=True, kw_only=True)
class Options(Choices):
    """How one call reads its data and gives its answers. They are not saved with a model."""

    encoding: str = setting("utf-8", "The encoding of text files")


@dataclass(frozen=True, kw_only=True)
class SheetOptions(Options):
    header: bool | None = setting(None, "Whether a table has a row of names")
    sheet: str | None = setting(None, "The name or number of a workbook's sheet")


@dataclass(frozen=True, kw_only=True)
class TextOptions(SheetOptions):
    """Of a task whose texts come on lines, or in a column of a table."""

    text: str | None = setting(None, "The name or number of the texts' column")
    input: str | None = setting(None, "What a file holds, if that is not clear", choices=("lines", "table"))


@dataclass(frozen=True, kw_only=True)
class Settings(Choices):
    """What is trained, and how. They are saved with a model.

    A file from before a field existed gets its default, so a new field's default must be the old behaviour.
    """

    arch: str = setting("", "The architecture")
    epochs: int | None = setting(None, "The most passes over the data", least=1)
    minutes: float | None = setting(None, "The most wall time")
    seed: int = setting(0, "The seed of every random choice", below=2**63)
    batch_size: int | str = setting(
        32, "Examples in one step: 1 is on-line, and all is full batch", least=1, choices=["all"]
    )
    patience: int = setting(5, "Stop after this many epochs with no better score on dev", least=1)

    def batch_length(self, example_count: int) -> int:
        return self.batch_size if isinstance(self.batch_size, int) else example_count

    def steps_in_epoch(self, amount: int) -> int:
        """`amount` is as the task counts it."""
        return math.ceil(amount / self.batch_length(amount))
