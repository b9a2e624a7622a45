"""`public.txt` lists what the user docs show, so that none of it is lost or added by accident.

A line is taken out only where users gain, and the changelog then gives the upgrade step. What is not listed may change
freely. `python tests/test_public.py > tests/public.txt` writes the list afresh.
"""

import dataclasses
import inspect
import pkgutil
import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import typer.main

import plait
from plait._cli.app import app_for
from plait._cli.commands import COMMANDS
from plait.tasks._registry import BUILT_IN

DOCS = Path(__file__).parents[1] / "docs"
reference = SimpleNamespace(**runpy.run_path(str(DOCS / "make_reference.py")))
PAGES = [page for page in DOCS.rglob("*.md") if page.stem not in ("architecture", "adding-a-task", "reference")]
USED_ATTRIBUTES = set(re.findall(r"\.([a-z]\w*)", "".join(page.read_text(encoding="utf-8") for page in PAGES)))


def calls(name, function):
    """A line for each parameter, so that a new one with a default changes no other line."""
    yield name
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        place = f"{position}: " if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD else ""
        default = getattr(parameter.default, "__name__", None) if parameter.default is not parameter.empty else None
        text = f"{parameter.name}={default}" if default else parameter.replace(annotation=parameter.empty)
        if parameter.name not in ("self", "cls"):
            yield f"{name}({place}{text})"


def members(name, cls, entry):
    """Those that its entry in the reference names, or a page uses. What it inherits stands under its public bases."""
    yield name
    bases = [base for base in cls.__mro__[1:] if id(base) in reference.PUBLIC]
    yield from (f"{name} is a {base.__name__}" for base in bases)
    shown = {"__call__", *re.findall(r"`\.?(\w+)[`(]", entry)}
    if cls.__name__ not in reference.ONLY_MEMBERS:
        shown |= USED_ATTRIBUTES
    if cls.__name__ not in reference.NOT_MADE_BY_USERS and (arguments := re.findall(r"\w+", reference.signature(cls))):
        shown |= {"__init__", "__new__", *arguments}  # A record's arguments are its fields.
    own = {}
    for base in reversed(cls.__mro__):
        if base.__module__.startswith("plait") and not any(issubclass(public, base) for public in bases):
            own |= inspect.get_annotations(base) | vars(base)
    for key in sorted(own.keys() & shown):
        function = inspect.unwrap(getattr(own[key], "__func__", own[key]))
        yield from calls(f"{name}.{key}", function) if inspect.isfunction(function) else [f"{name}.{key}"]


def names():
    for module in reference.MODULES:
        for key in sorted(module.__all__):
            name, item = f"{module.__name__}.{key}", getattr(module, key)
            if inspect.isclass(item):
                yield from members(name, item, "\n".join(reference.entry(module, key)))
            else:
                yield from calls(name, item) if callable(item) else [name]


def commands():
    for name in (command.__name__ for command in COMMANDS):
        yield f"plait {name}"
        for position, parameter in enumerate(typer.main.get_command(app_for([name])).commands[name].params):
            for flag in [*parameter.opts, *parameter.secondary_opts]:
                yield f"plait {name} {flag if flag[0] == '-' else f'{position}: {flag.upper()}'}"


def tasks():
    for name, task in sorted(BUILT_IN.items()):
        _, *keys = task.settings_type.table()
        yield from (f"{name} --arch {arch}" for arch in task.settings_type.architectures)
        yield from (f"{name} --set {key}" for key, *_ in keys)
        for record in filter(None, [task.settings_type, task.sampling_type]):
            for field in dataclasses.fields(record):
                yield from (f"{name} {command} option {field.name}" for command in field.metadata["commands"])


def public():
    return [*names(), *commands(), *tasks()]


def test_nothing_public_is_lost_or_added_by_chance():
    pinned, found = set(Path(__file__).with_name("public.txt").read_text(encoding="utf-8").splitlines()), set(public())
    assert not pinned - found, "this breaks programs; if users gain by it, give the upgrade step in the changelog"
    assert not found - pinned, "make it private, or add it to public.txt"


def test_the_reference_has_every_public_module():
    found = {module.name for module in pkgutil.walk_packages(plait.__path__, "plait.") if "._" not in module.name}
    assert {"plait", *found} == {module.__name__ for module in reference.MODULES}


def test_the_docs_show_every_flag():
    text = "".join((DOCS / page).read_text(encoding="utf-8") for page in ("commands.md", "settings.md"))
    flags = {line.split()[-1] for line in commands() if " -" in line}
    assert not flags - set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", text))


if __name__ == "__main__":
    print("\n".join(public()))
