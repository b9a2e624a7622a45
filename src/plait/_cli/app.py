"""The commands as one Typer app."""

import inspect
from collections import Counter
from collections.abc import Sequence
from typing import Any

import typer
from typer.core import TyperCommand

from plait._cli.commands import COMMANDS
from plait._cli.flags import with_flags
from plait._errors import InputError


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """It refuses an option that is given twice, of which only the last would count."""
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        if twice := [option for option, count in Counter(given).items() if count > 1 and not option.multiple]:
            raise InputError(f"{twice[0].opts[0]} is given twice; give it once")
        if self.name == "train" and "--help" in args:
            from plait._cli.help import tasks_help

            self.epilog = tasks_help(args)
        return super().parse_args(ctx, args)


def app_for(arguments: Sequence[str]) -> typer.Typer:
    """Only the command that is named gets its flags, since those need the tasks, and `plait --help` should be quick."""
    app = typer.Typer(
        help="Train and use neural networks for language, on the CPU.",
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"max_content_width": 120},
    )
    for command in COMMANDS:
        takes_flags = command.__name__ == arguments[0] and "options" in inspect.signature(command).parameters
        app.command(cls=_Command)(with_flags(command, arguments) if takes_flags else command)
    return app
