"""A task's settings. Each is declared once, as a field, from which its flag, its help and its check derive."""

import dataclasses
import difflib
import functools
import math
import numbers
import typing
from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import plait
from plait._engine.precision import PRECISIONS
from plait._errors import InputError
from plait.formats._messages import quoted

# What other toolkits and textbooks call some settings, where no spelling would lead to plait's name.
_SYNONYMS = {
    "l2": "weight_decay", "alpha": "weight_decay", "learning_rate": "lr", "units": "hidden_size",
    "hidden": "hidden_size", "clip": "max_grad_norm", "clipping": "max_grad_norm", "batch": "batch_size",
    "label_smoothing": "target_noise", "noise": "target_noise", "solver": "optimizer", "c": "cost",
}  # fmt: skip


TRAINING, PREDICTING, SCORING = ("train",), ("predict",), ("evaluate", "report", "compare")
EMBEDDING, SEARCHING = ("embed", "search"), (*SCORING, *PREDICTING)
READING = (*TRAINING, *SEARCHING, *EMBEDDING)
COLUMN_OPTIONS = "text", "second_text", "label"

_MOST_DEFAULT_EPOCHS = 300


def setting(
    default: Any,
    help: str,
    *,
    least: float = 0,
    below: float = math.inf,
    choices: Collection[str] = (),
    commands: Collection[str] = (),
    metavar: str = "",
    saved: bool = True,
) -> Any:
    """A field of `Settings`. It is a key of `--set` and a keyword of `plait.train`.

    Args:
        default: A `bool`, an `int`, a `float`, a `str` or None, as the field's annotation allows.
        help: One line, with no full stop.
        least: The least that a number may be.
        below: What it must be less than.
        choices: What a text may be. A field may take both numbers and choices.
        commands: Those that have it as a flag, such as `["evaluate", "predict"]`. Their Python calls take it too.
        metavar: What stands for its value in their help.
        saved: Whether the model keeps it. If not, it holds for one call.
    """
    metadata = {"help": help, "range": (least, below), "choices": choices, "commands": commands}
    return dataclasses.field(default=default, metadata=metadata | {"metavar": metavar, "saved": saved})


def option(default: Any, help: str, commands: Collection[str], **rest: Any) -> Any:
    """A `setting` that holds for one call of these commands, and is not saved."""
    return setting(default, help, commands=commands, saved=False, **rest)


def precision_option(commands: Collection[str]) -> Any:
    help = "Of matrix products: float32, or for speed bfloat16 or int8"
    return option(None, help, commands, choices=tuple(PRECISIONS), metavar="P")


def threshold_option(withheld: str) -> Any:
    return option(None, f"Give no {withheld} is under P", PREDICTING, below=1.001, metavar="P")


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
        return cls(**cls._checked(given, cls.names()))

    @classmethod
    def _checked(cls, given: Mapping[str, Any], allowed: Collection[str]) -> dict[str, Any]:
        """Takes values as Python gives them, or as the text of a command line."""
        if isinstance(texts := given.get("text"), list | tuple):
            if not 0 < len(texts) <= 1 + ("second_text" in allowed):
                raise InputError(f"--text is given {len(texts)} times; give it once, or twice for classify's pairs")
            given = {**given, **dict(zip(("text", "second_text"), texts, strict=False))}
        if others := [name for name in given if name not in allowed]:
            raise unknown("option", others[0], sorted(allowed))
        fields, types = {field.name: field for field in dataclasses.fields(cls)}, _type_hints(cls)
        return {name: _checked(value, fields[name], types[name]) for name, value in given.items()}


_type_hints: Callable[[type], dict[str, Any]] = functools.cache(typing.get_type_hints)


def _checked(value: Any, field: dataclasses.Field[Any], annotation: Any) -> Any:
    types = typing.get_args(annotation) or (annotation,)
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
class Settings(Choices):
    """What is trained and how, and the options of each call. A subclass is a frozen dataclass of `setting` fields.

    A file from before a field existed gets its default, so a new field's default must be the old behaviour.
    `architectures` has, for each `--arch`, the defaults that differ from the fields', with `epochs`; the first is the
    default. `unused` has, for an `--arch`, the fields that mean nothing to it. `takes_vectors` allows `--vectors`.
    """

    architectures: ClassVar[Mapping[str, Mapping[str, Any]]] = {"default": {"epochs": 10}}
    unused: ClassVar[Mapping[str, Collection[str]]] = {}
    takes_vectors: ClassVar[bool] = False
    with_encoder: ClassVar[Mapping[str, Any]] = {}  # The defaults that differ with a pretrained encoder.
    on_ranks: ClassVar[Mapping[str, Mapping[str, Any]]] = {}  # Those of an `--arch` on several ranks, for each rank.
    trains_in_int8: ClassVar[bool] = False  # Only frozen weights can be kept so.
    inferred: ClassVar[Collection[str]] = ()  # Those that `create` chooses; a resumed run keeps its own.
    fewest_steps: ClassVar[int] = 0  # Little data gets more epochs by default, to make about this many steps.

    arch: str = setting("", "The architecture", commands=TRAINING)
    base: str | None = setting(
        None, "Go on from this model: plait's own, or one on the hub", commands=TRAINING, metavar="MODEL"
    )
    epochs: int | None = setting(None, "The most passes over the data", least=1, commands=TRAINING)
    minutes: float | None = setting(None, "The most wall time, in place of epochs", commands=TRAINING, metavar="M")
    seed: int = setting(0, "The seed of every random choice", below=2**63, commands=TRAINING)
    batch_size: int | str = setting(
        32, "Examples in one step: 1 is on-line, and all is full batch", least=1, choices=["all"]
    )
    patience: int = setting(5, "Stop after this many epochs with no better score on dev", least=1)
    encoding: str = option("utf-8", "The encoding of the data, such as cp1252", READING)
    precision: str | None = precision_option(READING)
    json: bool = option(False, "Write each answer as a JSON object on a line", (*PREDICTING, "search"))

    @classmethod
    def resolve(cls, given: Mapping[str, Any], amount: int | None = None) -> Self:
        """The user's choices over the architecture's defaults. `amount` is that of the training data."""
        arch = str(given.get("arch") or next(iter(cls.architectures)))
        if arch not in cls.architectures:
            raise unknown("architecture", arch, cls.architectures)
        defaults = {**cls.architectures[arch], **(cls.with_encoder if given.get("encoder") else {})}
        if given.get("minutes") is not None:
            del defaults["epochs"]
        chosen = {name: value for name, value in given.items() if value is not None}
        settings = cls.parse({**defaults, **chosen, "arch": arch})
        if settings.minutes == 0:
            raise InputError("minutes must be above 0")
        if "batch_size" in settings.idle():  # Such a learner takes all the examples at once.
            return dataclasses.replace(settings, batch_size="all")
        if amount and settings.epochs and "epochs" not in chosen:
            enough = min(math.ceil(cls.fewest_steps / settings.steps_in_epoch(amount)), _MOST_DEFAULT_EPOCHS)
            return dataclasses.replace(settings, epochs=max(enough, settings.epochs))
        return settings

    def for_call(self, given: Mapping[str, Any]) -> Self:
        """Those of training, but for these. The columns that training read are remembered by name, and apart."""
        fields = dataclasses.fields(self)
        allowed = {field.name for field in fields if set(field.metadata["commands"]) - {"train"}}
        fresh = [field for field in fields if not field.metadata["saved"] or field.name in COLUMN_OPTIONS]
        defaults: dict[str, Any] = {field.name: field.default for field in fresh}
        return dataclasses.replace(self, **defaults | self._checked(given, allowed))

    def at_precision(self) -> AbstractContextManager[None]:
        """If none was chosen, that of the caller's `plait.precision` holds."""
        return plait.precision(self.precision) if self.precision else nullcontext()

    def saved(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self) if field.metadata["saved"]}

    def idle(self) -> Collection[str]:
        return self.unused.get(self.arch, ())

    def descends(self) -> bool:
        """Learning with an optimiser is what several ranks can share."""
        return hasattr(self, "optimizer") and "optimizer" not in self.idle()

    def batch_length(self, example_count: int) -> int:
        return self.batch_size if isinstance(self.batch_size, int) else example_count

    def steps_in_epoch(self, amount: int) -> int:
        return math.ceil(amount / self.batch_length(amount))

    @classmethod
    def table(cls) -> list[list[str]]:
        """For the help and the docs: a heading, and each key of `--set` with its default for each architecture."""
        defaults, rows = [cls.resolve({"arch": arch}) for arch in cls.architectures], []
        for field in dataclasses.fields(cls):
            if field.metadata["saved"] and ("train" not in field.metadata["commands"] or field.name == "epochs"):
                values = ("-" if field.name in each.idle() else str(getattr(each, field.name)) for each in defaults)
                rows.append([field.name, *values, field.metadata["help"]])
        return [["Key", *cls.architectures, "Meaning"], *rows]


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    """Of a task that reads tables."""

    header: bool | None = option(None, "Whether a table has a row of names, if that is not clear", READING)
    sheet: str | None = option(None, "The name or number of the sheet, if a workbook has several", READING)


@dataclass(frozen=True, kw_only=True)
class TextOptions(TableOptions):
    """Of a task whose texts come on lines, or in a column of a table."""

    text: str | None = setting(None, "The name or number of the texts' column", commands=READING, metavar="COLUMN")
    input: str | None = option(
        None, "What the file holds, if that is not clear: lines or table", READING, choices=("lines", "table")
    )


@dataclass(frozen=True, kw_only=True)
class PairOptions(TextOptions):
    """Of a task that also takes pairs of texts. A second `--text` fills in the field."""

    second_text: str | None = setting(None, "", commands=READING)


@dataclass(frozen=True, kw_only=True)
class LabelOption:
    label: str | None = setting(
        None, "The name or number of the column to predict", commands=(*TRAINING, *SCORING), metavar="COLUMN"
    )
