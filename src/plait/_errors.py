"""The error for mistakes that are the user's to mend."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """A file, an example or an option that cannot be used. The message is one line: where, what, and what to do."""


class MissingPackage(InputError):
    """An optional package is not installed."""


@contextmanager
def needs(package: str, extra: str, purpose: str) -> Iterator[None]:
    """Surrounds the import of an optional package."""
    try:
        yield
    except ModuleNotFoundError:
        raise MissingPackage(f"{purpose} needs {package}; pip install {package}, or plait's extra {extra}") from None
