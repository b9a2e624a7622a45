"""The commands. Each imports what it needs when it runs, so that `--help` is quick."""

import functools
import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option
from typer.core import TyperCommand

from plait._cli.flags import READING, SCORING, SEARCHING, TABLES, Json, LabelledFile, ModelFile, Overwrite, with_flags
from plait._cli.streams import check_apart_from, write
from plait._cli.tables import comparison_table, score_tables, table
from plait._errors import InputError

if TYPE_CHECKING:
    from plait.tasks import Model

app = typer.Typer(
    help="Train and use neural networks for language, on the CPU.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"max_content_width": 120},
)


class _Command(TyperCommand):
    """It refuses an option that is given twice, of which only the last would count."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        if twice := [option for option, count in Counter(given).items() if count > 1 and not option.multiple]:
            raise InputError(f"{twice[0].opts[0]} is given twice; give it once")
        return super().parse_args(ctx, args)


command = functools.partial(app.command, cls=_Command)


class _TrainCommand(_Command):
    """Its help ends with the tasks, or with the settings of the one that is named."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if "--help" in args:
            from plait._cli.help import tasks_help

            self.epilog = tasks_help(args)
        return super().parse_args(ctx, args)


@command(cls=_TrainCommand)
@with_flags("arch", "epochs", "minutes", "encoder", "freeze", "threads", *READING, "dev_target", "objective", "tokens")
def train(
    task: Annotated[str, Argument(metavar="TASK", help="What to learn, such as parse.")],
    data: Annotated[str, Argument(metavar="TRAIN", help="The training data.")],
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="Where to save the model.")],
    dev: Annotated[
        str | None, Option(metavar="FILE", help="Data that chooses the best epoch; without it, a tenth of TRAIN.")
    ] = None,
    vectors: Annotated[
        str | None, Option(metavar="FILE", help="Word vectors: GloVe, word2vec, .vec or a model.")
    ] = None,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting; may be repeated.")
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Go on from MODEL.checkpoint, if it is there.")] = False,
    overwrite: Overwrite = False,
    seed: Annotated[int | None, Option(metavar="N", help="The seed of every random choice; without it, 0.")] = None,
    **options: Any,
) -> None:
    """Train a model for a task."""
    from plait._cli.progress import progress
    from plait._training.checkpoint import checkpoint_path
    from plait._training.train import on_every_rank, train_model, use_threads
    from plait.tasks._opening import open_vectors
    from plait.tasks._registry import find_task

    threads, target, dev_target = (options.pop(name, None) for name in ("threads", "target", "dev_target"))
    choices = _with_settings(options if seed is None else options | {"seed": seed}, settings or [])
    if dev_target and not dev:
        raise InputError("--dev-target has the translations of the file that --dev names, so give that too")
    with on_every_rank() as ranks, progress(bar=ranks.count == 1) as reporter:
        use_threads(threads)
        try:
            train_model(
                find_task(task),
                _with_targets(data, target, task),
                dev and _with_targets(dev, dev_target, task),
                output=output,
                vectors=vectors,
                open_vectors=open_vectors,
                resume=resume,
                overwrite=overwrite,
                choices=choices,
                reporter=reporter,
            )
        except (KeyboardInterrupt, SystemExit, FloatingPointError, OSError):
            if ranks.is_first and (checkpoint := checkpoint_path(output)).exists():
                reporter.say(
                    f"Stopped. {checkpoint} is a model of the best epoch so far, and --resume goes on from it."
                )
            raise


@command()
@with_flags("threads", "raw", *SCORING)
def evaluate(model: ModelFile, file: LabelledFile, as_json: Json = False, **options: Any) -> None:
    """Score a model on labelled data."""
    loaded = _load(model, options.pop("threads", None))
    data = _with_targets(file, options.pop("target", None), loaded.task)
    check_apart_from([model, data])
    scores = loaded.evaluate(data, **options)
    write(json.dumps(scores) if as_json else score_tables(scores))


@command()
@with_flags("threads", "raw", *SCORING)
def report(
    model: ModelFile,
    file: LabelledFile,
    output: Annotated[Path, Option("--output", "-o", metavar="PAGE", help="Where to write.")] = Path("report.html"),
    overwrite: Overwrite = False,
    **options: Any,
) -> None:
    """Write a web page of a model's scores, pictures and mistakes."""
    from plait.plots._report import write_report

    loaded = _load(model, options.pop("threads", None))
    data = _with_targets(file, options.pop("target", None), loaded.task)
    write_report(loaded, model, data, output, overwrite, options)


@command()
@with_flags("threads", *SCORING)
def compare(
    a: Annotated[Path, Argument(metavar="A", help="A model.")],
    b: Annotated[Path, Argument(metavar="B", help="Another model of the same task.")],
    file: LabelledFile,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Test whether two models really differ on labelled data."""
    from plait import tasks

    first = _load(a, options.pop("threads", None))
    data = _with_targets(file, options.pop("target", None), first.task)
    check_apart_from([a, b, data])
    comparison = tasks.compare(first, _load(b), data, **options)
    write(json.dumps(comparison._asdict()) if as_json else comparison_table(comparison, str(a), str(b)))


@command()
@with_flags(
    *("threads", "encoding", "input", "token_column", "text", *TABLES),
    *("probabilities", "words", "next", "kenlm", "top", "nbest", *SEARCHING),
)
def predict(
    model: ModelFile,
    file: Annotated[str, Argument(metavar="[FILE]", help="The inputs; - is standard input.")] = "-",
    **options: Any,
) -> None:
    """Write a model's answer for each input, in order."""
    from plait._training.model import printed_answers

    check_apart_from([model, file])
    loaded = _load(model, options.pop("threads", None))
    for answer in printed_answers(loaded, file, options):
        write(answer)


@command()
@with_flags("count", "temperature", "neatness", "seed", "max_length", "threads")
def generate(
    model: ModelFile,
    prompt: Annotated[str, Option(metavar="TEXT", help="lm: the start of each line. handwriting: what to write.")] = "",
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Where to write. A name in .svg draws handwriting.")
    ] = None,
    overwrite: Overwrite = False,
    **options: Any,
) -> None:
    """Sample text from a language model, or handwriting."""
    from plait._training.exporting import write_samples
    from plait._training.model import generated

    loaded = _load(model, options.pop("threads", None))
    samples = generated(loaded, prompt, options)
    if output is None or output == Path("-"):
        check_apart_from([model])
        for sample in samples:
            write(str(sample))
    else:
        with _replacing(output, [model], overwrite):
            write_samples(output, loaded.task, samples)


@command()
def export(
    model: ModelFile,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="Where to write.")],
    format: Annotated[
        str | None,
        Option(metavar="KIND", help="arpa, text or binary; without it, .arpa and .bin mean those, and any other text."),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a model's n-grams as ARPA, or its embeddings for word2vec."""
    from plait._training.exporting import export_format, format_of

    format = export_format(output, format)
    with _replacing(output, [model], overwrite, lambda path: format_of(path) == format):
        _load(model).export(output, format)


@command()
def info(model: ModelFile) -> None:
    """Show what a model is and how it was trained."""
    from plait._training.model import summary

    write(table(summary(_load(model)).items()))


@command()
def demo() -> None:
    """Train a small Tree-LSTM, and see what batching gains."""
    from plait._cli.demo import run_demo

    run_demo()


def _load(model: Path, threads: int | None = None) -> "Model":
    from plait._training.train import use_threads
    from plait.tasks import load

    use_threads(threads)
    return load(model)


@contextmanager
def _replacing(
    path: Path, sources: Iterable[object], overwrite: bool, is_own_kind: Callable[[Path], bool] | None = None
) -> Iterator[None]:
    from plait.formats._writing import check_replaceable, reserving

    with reserving(path):
        check_replaceable(path, sources, overwrite, is_own_kind)
        yield


def _with_targets(file: str, targets: str | None, task: str) -> str | tuple[str, str]:
    if targets is not None and task != "translate":
        raise InputError(f"a file of targets is for the task translate, and not for {task}")
    return file if targets is None else (file, targets)


def _with_settings(choices: dict[str, Any], settings: list[str]) -> dict[str, Any]:
    for setting in settings:
        key, equals, value = setting.partition("=")
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, such as dropout=0.3, but got {setting!r}")
        if key in choices:
            raise InputError(f"{key} is given twice; give it once")
        choices = choices | {key: value}
    return choices
