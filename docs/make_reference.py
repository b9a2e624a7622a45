"""Print the reference, from the docstrings of the public names: `make reference`."""

import importlib
import inspect
import re
from collections.abc import Iterator
from typing import Any

MODULES = [
    "plait",
    "plait.nn",
    "plait.optim",
    "plait.tasks",
    "plait.formats",
    "plait.pretrained",
    "plait.plots",
    "plait.sklearn",
]


def signature(item: Any, *, is_method: bool = False) -> str:
    """Without annotations, which the source and an editor show."""
    if inspect.isclass(item):
        made_by = [vars(base).get(name) for base in item.__mro__ for name in ("__init__", "__new__")]
        item, is_method = next(filter(inspect.isfunction, map(inspect.unwrap, filter(None, made_by)))), True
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


def members(cls: type, public: set[int]) -> Iterator[str]:
    """Its documented methods and properties, with those that it inherits from private classes."""
    found: dict[str, Any] = {}
    for base in cls.__mro__:
        if base.__module__.startswith("plait") and (base is cls or id(base) not in public):
            found |= {name: member for name, member in vars(base).items() if name not in found}
    for name, member in found.items():
        if name.startswith("_") and name != "__call__":
            continue
        if isinstance(member, property):
            yield f"- `.{name}`: {' '.join(prose(member).split())}"
        elif inspect.isfunction(method := inspect.unwrap(member)):
            call = signature(method, is_method=not isinstance(member, staticmethod))
            text = " ".join((method.__doc__ or "").split())
            if name == "__call__" and call != "()":
                yield f"- Called with `{call}`" + (text and f": {text}")
            elif text:
                yield f"- `.{name}{call}`: {text}"


def reference() -> Iterator[str]:
    yield "# Reference"
    yield "Every public name. `make reference` writes this page from the docstrings."
    modules = list(map(importlib.import_module, MODULES))
    public = {id(getattr(module, name)) for module in modules for name in module.__all__}
    for module in modules:
        yield f"## {module.__name__}"
        yield prose(module)
        for name in sorted(module.__all__, key=str.lower):
            item = getattr(module, name)
            if inspect.ismodule(item) or (module.__name__ == "plait" and name in ("compare", "load", "train")):
                continue
            yield f"### {name}"
            if name not in (
                "Comparison",
                "Encoder",
                "InputError",
                "Model",
                "Optimizer",
                "Stack",
                "Tensor",
            ):  # users do not make these
                yield f"`{module.__name__}.{name}{signature(item)}`"
            yield prose(item)
            if inspect.isclass(item):
                yield "\n".join(members(item, public))


if __name__ == "__main__":
    print("\n\n".join(filter(None, reference())))
