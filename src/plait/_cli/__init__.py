"""The command `plait`: the only place that prints."""

import gc
import signal
import sys
from typing import NoReturn

import typer

from plait._cli.app import app_for
from plait._cli.streams import say, show_warnings, use_utf8
from plait._errors import InputError
from plait._ranks import ECHO


def main() -> NoReturn:
    """Runs a command. Typer ends an interrupt with 130, and a closed pipe quietly."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    gc.set_threshold(50_000)  # By default, importing and tracing would set off collections that find nothing.
    use_utf8()
    show_warnings()
    try:
        arguments = sys.argv[1:] or ["--help"]
        sys.exit(app_for(arguments)(arguments, prog_name="plait", standalone_mode=False))
    except typer.TyperException as error:
        _fail(f"{error.format_message()} (see --help)", status=2)
    except InputError as error:
        _fail(str(error), status=2)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), status=1)
    except FloatingPointError as error:
        _fail(str(error), status=1)
    except MemoryError:
        _fail("there is not enough memory; try a smaller batch_size or a smaller network", status=1)


def _fail(message: str, status: int) -> NoReturn:
    if ECHO not in getattr(sys.exception(), "__notes__", ()):
        say(f"plait: {message}")
    sys.exit(status)
