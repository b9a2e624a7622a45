"""What programs may rely on is listed in `public.txt`. Lines may be added to it, and never taken away.

`python tests/test_public.py > tests/public.txt` writes it afresh.
"""

import dataclasses
import importlib
import inspect
import pkgutil
from pathlib import Path

import typer.main

import plait
from plait._cli.commands import app
from plait.tasks._registry import BUILT_IN

INNER = [f"plait.{module.name}" for module in pkgutil.iter_modules(plait.__path__) if module.name[0] != "_"]
MODULES = list(map(importlib.import_module, ["plait", *INNER]))
NOT_MADE_BY_USERS = {"Comparison", "Encoder", "Model", "Optimizer", "Stack", "Tensor"}


def calls(name, function):
    """A line for each parameter, so that a new one with a default changes no other line."""
    yield name
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        place = f"{position}: " if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD else ""
        default = getattr(parameter.default, "__name__", None) if parameter.default is not parameter.empty else None
        text = f"{parameter.name}={default}" if default else parameter.replace(annotation=parameter.empty)
        if parameter.name not in ("self", "cls"):
            yield f"{name}({place}{text})"


def members(name, cls):
    """Those that it inherits from a public class stand under that class."""
    yield name
    own = {}
    for base in reversed([base for base in cls.__mro__ if base.__module__.startswith("plait")]):
        own |= vars(base)
        if base is not cls and any(base.__name__ in module.__all__ for module in MODULES):
            yield f"{name} is a {base.__name__}"
            own = {}
    hooks = ["__call__", *([] if cls.__name__ in NOT_MADE_BY_USERS else ["__init__", "__new__"])]
    for key, member in sorted(own.items()):
        if not key.startswith(("_", "set")) or key in hooks:  # Matplotlib and scikit-learn add their own setters.
            function = inspect.unwrap(getattr(member, "__func__", member))
            yield from calls(f"{name}.{key}", function) if inspect.isfunction(function) else [f"{name}.{key}"]


def names():
    for module in MODULES:
        for key in sorted(module.__all__):
            name, item = f"{module.__name__}.{key}", getattr(module, key)
            yield from members(name, item) if inspect.isclass(item) else calls(name, item) if callable(item) else [name]


def commands():
    for name, command in typer.main.get_command(app).commands.items():
        yield f"plait {name}"
        for position, parameter in enumerate(command.params):
            for flag in [*parameter.opts, *parameter.secondary_opts]:
                yield f"plait {name} {flag if flag[0] == '-' else f'{position}: {flag.upper()}'}"


def tasks():
    for name, task in sorted(BUILT_IN.items()):
        yield from (f"{name} --arch {arch}" for arch in task.architectures)
        yield from (f"{name} --set {field.name}" for field in dataclasses.fields(task.settings_type))
        yield from (f"{name} option {field.name}" for field in dataclasses.fields(task.options_type))


def public():
    return [*names(), *commands(), *tasks()]


def test_nothing_public_is_lost_or_added_by_chance():
    pinned, found = set(Path(__file__).with_name("public.txt").read_text(encoding="utf-8").splitlines()), set(public())
    assert not pinned - found, "this would break programs that use it"
    assert not found - pinned, "make it private, or add it to public.txt for good"


if __name__ == "__main__":
    print("\n".join(public()))
