"""Print the reference, from the docstrings of the public names: `make reference`."""

import importlib
import inspect
import re
from collections.abc import Iterator
from types import ModuleType
from typing import Any

MODULES = [
    importlib.import_module(name)
    for name in (
        "plait",
        "plait.nn",
        "plait.nn.init",
        "plait.optim",
        "plait.optim.lr_scheduler",
        "plait.structured",
        "plait.tasks",
        "plait.testing",
        "plait.formats",
        "plait.pretrained",
        "plait.plots",
        "plait.sklearn",
        "plait.spacy",
    )
]
PUBLIC = {id(getattr(module, name)) for module in MODULES for name in module.__all__}

# Users get these from plait or subclass them, so their arguments are not shown.
NOT_MADE_BY_USERS = {
    "Comparison", "Decoder", "DescentSettings", "Distribution", "Encoder", "Fitted", "InputError", "Metric", "Model",
    "Optimizer", "Reader", "Settings", "Stack", "TaskContract", "Tensor",
}  # fmt: skip

# The other methods of these classes serve plait's training loop, and are not for the author of a task.
ONLY_MEMBERS = {
    "Task": "create loss answer batch_loss predict learner describe size printed records cell table_rows labels_known "
    "grown_config adopt word_vectors",
    "Reader": "read convert read_inputs convert_inputs input_of flaw labels stratum needs_dev collect amount tally",
    "Settings": "",
    "DescentSettings": "",
}


def signature(item: Any, *, is_method: bool = False) -> str:
    """Without annotations, which the source and an editor show."""
    if inspect.isclass(item):
        made_by = [vars(base).get(name) for base in item.__mro__ for name in ("__init__", "__new__")]
        makers = filter(inspect.isfunction, map(inspect.unwrap, filter(None, made_by)))
        item, is_method = next(makers, lambda self: None), True
    parameters = list(inspect.signature(item).parameters.values())[is_method:]
    text = str(inspect.Signature([parameter.replace(annotation=parameter.empty) for parameter in parameters]))
    for parameter in parameters:
        if callable(parameter.default) and parameter.default is not parameter.empty:
            text = text.replace(repr(parameter.default), parameter.default.__name__)
    return text.replace("(*args, **kwargs)", "()")


def prose(item: Any) -> str:
    """A section such as `Args:` becomes a list."""
    text = re.sub(r"^    (\S+): ", r"- `\1`: ", inspect.getdoc(item) or "", flags=re.MULTILINE)
    return re.sub(r"^(Args|Raises):\n", r"\1:\n\n", text, flags=re.MULTILINE)


def members(cls: type) -> dict[str, Any]:
    """Its own, and those that it inherits from private classes."""
    found: dict[str, Any] = {}
    for base in cls.__mro__:
        if base.__module__.startswith("plait") and (base is cls or id(base) not in PUBLIC):
            found |= {name: member for name, member in vars(base).items() if name not in found}
    if cls.__name__ in ONLY_MEMBERS:
        return {name: found[name] for name in ONLY_MEMBERS[cls.__name__].split()}
    return {name: member for name, member in found.items() if not name.startswith("_") or name == "__call__"}


def member_lines(cls: type) -> Iterator[str]:
    for name, member in members(cls).items():
        if isinstance(member, property):
            yield f"- `.{name}`: {' '.join(prose(member).split())}"
        elif inspect.isfunction(method := inspect.unwrap(member)):
            call = signature(method, is_method=not isinstance(member, staticmethod))
            text = " ".join((method.__doc__ or "").split())
            if name == "__call__" and call != "()":
                yield f"- Called with `{call}`" + (text and f": {text}")
            elif text:
                yield f"- `.{name}{call}`: {text}"


def entry(module: ModuleType, name: str) -> Iterator[str]:
    item = getattr(module, name)
    yield f"### {name}"
    if name not in NOT_MADE_BY_USERS:
        yield f"`{module.__name__}.{name}{signature(item)}`"
    yield prose(item)
    if inspect.isclass(item):
        yield "\n".join(member_lines(item))


def reference() -> Iterator[str]:
    yield "# Python reference"
    yield "This page lists every public name. `make reference` writes it from the docstrings."
    for module in MODULES:
        yield f"## {module.__name__}"
        yield prose(module)
        for name in sorted(module.__all__, key=str.lower):
            is_under_tasks = module.__name__ == "plait" and name in ("compare", "load", "train")
            if not is_under_tasks and not inspect.ismodule(getattr(module, name)):
                yield from entry(module, name)


if __name__ == "__main__":
    print("\n\n".join(filter(None, reference())))
